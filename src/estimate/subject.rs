//! The model that an estimate is for.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use vlaprof_engine::{ModelOutline, Shapes};

use super::tables::Tables;
use crate::text::read_json;

pub struct Subject {
    /// Its name among the published latencies. A scaled-down model has none.
    pub published_as: Option<String>,
    /// `None` for a model that the engine does not know.
    pub outline: Option<ModelOutline>,
}

impl Subject {
    pub fn find(model: &str, shapes: &Shapes, instruction_tokens: usize, tables: &Tables) -> Result<Self> {
        let config = Path::new(model).join("config.json");
        let mut stated_type = model.to_owned();
        if config.is_file() {
            let config: Value = read_json(&config)?;
            let name =
                config["type"].as_str().or(config["model_type"].as_str()).unwrap_or_default().to_lowercase();
            // NVIDIA spells the versions of GR00T in several ways.
            stated_type = if name.starts_with("gr00t") { "gr00t".into() } else { name };
        }
        if let Some(name) = only_published(&stated_type, tables) {
            return Ok(Self { published_as: Some(name), outline: None });
        }
        let outline = vlaprof_engine::outline(model, shapes, instruction_tokens)?;
        Ok(Self {
            published_as: outline.full_size_preset.map(|_| outline.family.into()),
            outline: Some(outline),
        })
    }
}

/// The published name of a model that the engine does not run. LeRobot spells GR00T with letters.
pub fn only_published(name: &str, tables: &Tables) -> Option<String> {
    let name = name.to_lowercase().replace("groot", "gr00t");
    let is_the_engines = vlaprof_engine::presets().any(|preset| preset.family == name || preset.name == name);
    (!is_the_engines && !tables.of_model(&name).is_empty()).then_some(name)
}
