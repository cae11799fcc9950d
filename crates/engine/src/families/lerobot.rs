//! What LeRobot's checkpoints have in common: features, processors and statistics.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Published;
use super::config::Config;
use crate::Purpose;
use crate::design::{Design, FlowDesign, FlowKind, HeadDesign, Knobs};
use crate::frontend::Scaling;
use crate::layers::DecoderSizes;
use crate::weights::Checkpoint;

const STATE: &str = "observation.state";
pub const KNOBS: Knobs = Knobs { cameras: 3, chunk: 50, denoise_steps: 10, ..Knobs::SINGLE };

/// LeRobot's defaults.
pub fn flow(kind: FlowKind, expert_prefix: &str, expert: DecoderSizes) -> HeadDesign {
    let masked_cameras = if kind == FlowKind::SmolVla { 0 } else { usize::MAX };
    let expert_prefix = expert_prefix.to_owned();
    HeadDesign::Flow(FlowDesign {
        kind,
        expert_prefix,
        expert,
        padded_state_size: 32,
        padded_action_size: 32,
        periods: (0.004, 4.0),
        masked_cameras,
        camera_slots: 0,
    })
}

pub fn refuse_unsupported_options(config: &Config) -> Result<()> {
    let options = [
        "adapt_to_pi_aloha",
        "add_image_special_tokens",
        "use_relative_actions",
        "use_peft",
        "use_visual_memory",
        "use_proprioceptive_memory",
    ];
    options.into_iter().try_for_each(|option| config.require(option, &[false.into()]))
}

pub fn open_weights(published: &Published) -> Result<Checkpoint> {
    let mut checkpoint = published.weights()?;
    checkpoint.replace_prefix("model.", "");
    Ok(checkpoint)
}

/// One step of `policy_preprocessor.json` or `policy_postprocessor.json`.
fn optional_step(published: &Published, file: &str, name: &str) -> Result<Option<Value>> {
    let pipeline = published.repository.optional_json(file)?;
    if pipeline.is_none() && published.purpose == Purpose::Sizing {
        // Such a step has LeRobot's defaults.
        return Ok(Some(Value::Null));
    }
    let pipeline = pipeline.with_context(|| {
        format!(
            "it has no {file}; migrate a checkpoint of LeRobot 0.3 with LeRobot's \
             migrate_policy_normalization"
        )
    })?;
    let mut steps = pipeline["steps"].as_array().into_iter().flatten();
    Ok(steps.find(|step| step["registry_name"] == name).cloned())
}

fn processor_step(published: &Published, file: &str, name: &str) -> Result<Value> {
    optional_step(published, file, name)?.with_context(|| format!("{file} has no step {name}"))
}

pub fn tokenizer_step(published: &Published) -> Result<Config> {
    let step = processor_step(published, "policy_preprocessor.json", "tokenizer_processor")?;
    Ok(Config::new(step["config"].clone(), "policy_preprocessor.json"))
}

/// Lays the checkpoint's own settings and statistics over a design with LeRobot's defaults.
pub fn apply(published: &Published, design: &mut Design) -> Result<()> {
    let config = &published.config;
    let normaliser = Normaliser::read(published, "policy_preprocessor.json", "normalizer_processor")?;
    let restorer = Normaliser::read(published, "policy_postprocessor.json", "unnormalizer_processor")?;
    let features = config.value["input_features"].as_object().into_iter().flatten();
    let slots: Vec<&str> =
        features.filter(|(_, feature)| feature["type"] == "VISUAL").map(|(key, _)| key.as_str()).collect();
    let cameras = trained_cameras(published, &slots, &normaliser)?;
    design.knobs = Knobs {
        cameras: if cameras.is_empty() { KNOBS.cameras } else { cameras.len() },
        chunk: config.size("chunk_size", KNOBS.chunk)?,
        denoise_steps: config.size("num_steps", config.size("num_inference_steps", KNOBS.denoise_steps)?)?,
        ..KNOBS
    };
    design.played_actions = Some(config.size("n_action_steps", KNOBS.chunk)?);
    let tokenizer = tokenizer_step(published)?;
    if let Some(limit) = &mut design.prompter.limit {
        limit.tokens = tokenizer.size("max_length", limit.tokens)?;
        limit.pads = tokenizer.text("padding") != Some("longest");
    }
    let HeadDesign::Flow(flow) = &mut design.head else { return Ok(()) };
    flow.padded_state_size = config.size("max_state_dim", flow.padded_state_size)?;
    flow.padded_action_size = config.size("max_action_dim", flow.padded_action_size)?;
    flow.periods = (config.number("min_period", flow.periods.0), config.number("max_period", flow.periods.1));
    flow.masked_cameras = flow.masked_cameras.max(config.number("empty_cameras", 0.0) as usize);
    if cameras.len() < slots.len() {
        flow.camera_slots = slots.len();
        design.notes.push(format!(
            "Of the {} cameras in its config, it was trained with {}, in this order: {}.",
            slots.len(),
            cameras.len(),
            cameras.join(", ")
        ));
    }

    let size = |group: &str, feature: &str, trained: Option<usize>, padded: usize| {
        let stated = config.value[group][feature]["shape"][0].as_u64().map(|size| size as usize);
        let size = trained.or(stated).unwrap_or(padded);
        ensure!(
            (1..=padded).contains(&size),
            "{feature} has {size} values, and the model has room for {padded}"
        );
        Ok(size)
    };
    // A fine-tune's config keeps its base's state, and only its statistics have its own.
    let state_size = size("input_features", STATE, normaliser.size_of(STATE), flow.padded_state_size)?;
    let action_size = size("output_features", "action", None, flow.padded_action_size)?;
    if published.purpose == Purpose::Sizing {
        (design.state, design.actions) = (Scaling::identity(state_size), Scaling::identity(action_size));
        return Ok(());
    }
    design.state = normaliser.scaling((STATE, "STATE"), state_size, &mut design.notes)?;
    design.actions = restorer.scaling(("action", "ACTION"), action_size, &mut design.notes)?;
    Ok(())
}

/// A fine-tune's config keeps its base's cameras. Its own were renamed onto some of them, or else have statistics.
fn trained_cameras<'a>(
    published: &Published,
    slots: &[&'a str],
    normaliser: &Normaliser,
) -> Result<Vec<&'a str>> {
    let renamer = optional_step(published, "policy_preprocessor.json", "rename_observations_processor")?;
    let renames =
        renamer.and_then(|step| step["config"]["rename_map"].as_object().cloned()).unwrap_or_default();
    let is_trained = |key: &&str| {
        renames.values().any(|target| target == key)
            || (normaliser.size_of(key).is_some() && !renames.contains_key(*key))
    };
    let real: Vec<&str> = slots.iter().copied().filter(|key| !key.contains(".empty_camera_")).collect();
    let trained: Vec<&str> = real.iter().copied().filter(is_trained).collect();
    Ok(if trained.is_empty() { real } else { trained })
}

/// A processor step that scales features, with the statistics of the training data.
struct Normaliser {
    modes: Value,
    statistics: Checkpoint,
}

impl Normaliser {
    fn read(published: &Published, file: &str, name: &str) -> Result<Self> {
        let (step, mut statistics) = (processor_step(published, file, name)?, Checkpoint::default());
        if let Some(file) = step["state_file"].as_str() {
            let read = published.repository.file(file).and_then(|path| statistics.add_safetensors(&path));
            if published.purpose != Purpose::Sizing {
                read?;
            }
        }
        Ok(Self { modes: step["config"]["norm_map"].clone(), statistics })
    }

    fn statistic(&self, feature: &str, name: &str) -> Option<Vec<f64>> {
        self.statistics.values(&format!("{feature}.{name}"))
    }

    fn size_of(&self, feature: &str) -> Option<usize> {
        ["mean", "min", "q01", "q10"].iter().find_map(|name| Some(self.statistic(feature, name)?.len()))
    }

    fn scaling(
        &self,
        (feature, kind): (&str, &str),
        size: usize,
        notes: &mut Vec<String>,
    ) -> Result<Scaling> {
        let mode = self.modes[kind].as_str().unwrap_or("IDENTITY");
        let names = match mode {
            "IDENTITY" => return Ok(Scaling::identity(size)),
            "MEAN_STD" => ["mean", "std"],
            "MIN_MAX" => ["min", "max"],
            "QUANTILES" => ["q01", "q99"],
            "QUANTILE10" => ["q10", "q90"],
            other => bail!(
                "its normalisation {other:?} is unsupported by the built-in engine; use --model lerobot:PATH"
            ),
        };
        let [Some(first), Some(second)] = names.map(|name| self.statistic(feature, name)) else {
            notes.push(format!(
                "The checkpoint has no statistics for {feature}, so it passes through unscaled, as in LeRobot."
            ));
            return Ok(Scaling::identity(size));
        };
        ensure!(
            first.len() == size && second.len() == size,
            "the statistics of {feature} have the wrong shape: {} values for {size}",
            first.len()
        );
        Ok(match mode {
            "MEAN_STD" => Scaling {
                offset: first,
                scale: second.iter().map(|deviation| deviation + 1e-8).collect(),
                clips: false,
            },
            _ => Scaling::between(&first, &second),
        })
    }
}
