//! Sweep files: the flags as TOML keys, and named scenarios.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use schemars::schema_for;
use serde_json::{Value, json};

use crate::compare::grid;
use crate::compare::scenarios::ScenarioOptions;
use crate::report::exports::CiFiles;
use crate::search::limit::SearchOptions;
use crate::search::tune::TuneOptions;
use crate::settings::{Layered, Overrides, RunOptions, Settings, WorkloadSettings};
use crate::soak::SoakOptions;
use crate::sweep::SweepOptions;
use crate::text::number::parse_share;
use crate::text::{self, MIB, suggestion};

pub const SCENARIOS: &str = "scenario";
/// What `vlaprof init` writes.
pub const TEMPLATE: &str = include_str!("../variants/default.toml");
const SCENARIO_KEYS: [&str; 5] = ["name", "baseline", "duration", "min_free_memory_mb", "env"];
/// The keys whose values are words from a fixed list, in any letter case.
const WORD_KEYS: &[&str] = &[
    "weights",
    "device",
    "precision",
    "arithmetic",
    "padding",
    "decode",
    "decode_device",
    "mode",
    "robot",
    "quantiles",
];

/// The JSON Schema of each key that steers a command, and is not a setting of a run.
fn command_keys() -> Overrides {
    let groups = [
        schema_for!(RunOptions),
        schema_for!(ScenarioOptions),
        schema_for!(SweepOptions),
        schema_for!(CiFiles),
        schema_for!(TuneOptions),
        schema_for!(SearchOptions),
        schema_for!(SoakOptions),
    ];
    groups
        .iter()
        .filter_map(|group| group.get("properties")?.as_object())
        .flatten()
        .map(|(key, schema)| (key.clone(), schema.clone()))
        .collect()
}

pub fn read(path: &Path) -> Result<Overrides> {
    ensure!(
        !path.is_dir(),
        "{} is a folder, not a sweep file; to finish the run in it, add --resume",
        path.display()
    );
    parse(&text::read(path, MIB)?, path.parent().unwrap_or(Path::new("")))
        .with_context(|| format!("cannot use the sweep file {}", path.display()))
}

/// Paths in the text are relative to `base`. The scenarios come back as a list of keys under [`SCENARIOS`].
pub fn parse(text: &str, base: &Path) -> Result<Overrides> {
    // Text pasted from a page or a word processor often carries no-break spaces.
    let table: toml::Table = text
        .replace('\u{a0}', " ")
        .parse()
        .map_err(|error: toml::de::Error| anyhow!(error.to_string().trim_end().to_owned()))?;
    let (scenarios, plain): (toml::Table, toml::Table) =
        table.into_iter().partition(|(key, _)| key.to_lowercase().trim_end_matches('s') == SCENARIOS);
    let mut keys = normalise(plain, &command_keys().keys().map(String::as_str).collect::<Vec<_>>(), base)?;
    let mut listed = Vec::new();
    for (_, group) in scenarios {
        // Either a list of tables with names inside, or a table of tables by name.
        let named: Vec<(Option<String>, toml::Value)> = match group {
            toml::Value::Array(items) => items.into_iter().map(|item| (None, item)).collect(),
            toml::Value::Table(items) => items.into_iter().map(|(name, item)| (Some(name), item)).collect(),
            other => vec![(None, other)],
        };
        for (name, item) in named {
            let toml::Value::Table(table) = item else {
                bail!("write each scenario as a [[scenario]] table with a name")
            };
            let mut scenario = normalise(table, &SCENARIO_KEYS, base)
                .with_context(|| format!("scenario {} is not valid", listed.len() + 1))?;
            let name = scenario.entry("name").or_insert(name.into());
            ensure!(
                name.as_str().is_some_and(|name| !name.is_empty()),
                "scenario {} has no name; add one",
                listed.len() + 1
            );
            listed.push(scenario);
        }
    }
    keys.extend((!listed.is_empty()).then(|| (SCENARIOS.to_owned(), listed.into())));
    Ok(keys)
}

/// Parses the value as a sweep file would, except that a word needs no quotes.
pub fn parse_setting(key: &str, value: &str) -> Result<(String, Value)> {
    let quoted = |text: &str| toml::Value::from(text.trim()).to_string();
    let is_literal = value.trim().parse::<toml::Value>().is_ok();
    let line = format!("{} = {}", quoted(key), if is_literal { value.into() } else { quoted(value) });
    let (key, value) =
        parse(&line, &std::env::current_dir()?)?.into_iter().next().context("it names no setting")?;
    ensure!(Settings::defaults().to_overrides().contains_key(&key), "{key} is not a setting of a run");
    Ok((key, value))
}

/// Each layer overrides those before it. Only a policy's parameters add up.
pub fn merged<const N: usize>(layers: [&Overrides; N]) -> Overrides {
    let mut keys = Overrides::new();
    for (key, value) in layers.into_iter().flatten() {
        match (keys.get_mut(key), value) {
            (Some(Value::Array(known)), Value::Array(more)) if key == "param" => {
                known.retain(|parameter| !more.contains(parameter));
                known.extend(more.iter().cloned());
            }
            _ => drop(keys.insert(key.clone(), value.clone())),
        }
    }
    keys
}

/// Keys may be spelled as flags are, and in any letter case.
fn normalise(table: toml::Table, other_keys: &[&str], base: &Path) -> Result<Overrides> {
    let settings = Settings::defaults().to_overrides();
    let known = || settings.keys().map(String::as_str).chain(other_keys.iter().copied());
    let mut keys = Overrides::new();
    for (typed, value) in table {
        let key = typed.trim().trim_start_matches('-').to_lowercase().replace(['-', ' '], "_");
        if !known().any(|known| known == key) {
            bail!(
                "{typed:?} is not a key here; the keys are the flags of `vlaprof run`.{}",
                suggestion(&key, known().chain([SCENARIOS]))
            );
        }
        ensure!(value.as_float().is_none_or(f64::is_finite), "{key} must be a finite number");
        let value = match value {
            toml::Value::String(word) if WORD_KEYS.contains(&key.as_str()) => {
                word.trim().to_lowercase().into()
            }
            toml::Value::String(name) if ["only", "try", "param"].contains(&key.as_str()) => {
                json!([name.trim()])
            }
            toml::Value::Table(own) if key == "param" => {
                own.iter().map(|(name, value)| format!("{name}={}", json!(value))).collect()
            }
            toml::Value::String(codes) if key == "accept" => codes.split(',').map(str::trim).collect(),
            toml::Value::String(text) if text.ends_with('%') && key != "name" => {
                parse_share(&text).map_or(text.into(), Value::from)
            }
            toml::Value::String(text) => text.trim().into(),
            toml::Value::Integer(length) if key == "reference" => length.to_string().into(),
            other => serde_json::to_value(other)?,
        };
        ensure!(
            keys.insert(key.clone(), value).is_none(),
            "{key} is given twice, in two spellings; keep one"
        );
    }
    anchor_paths(&mut keys, base)?;
    grid::expand(&keys)?;
    Ok(keys)
}

/// Makes input paths absolute, so that a run can be resumed from any folder. They are relative to `base`.
pub fn anchor_paths(keys: &mut Overrides, base: &Path) -> Result<()> {
    for (key, value) in keys {
        let Some(text) = value.as_str() else { continue };
        if WorkloadSettings::PATH_KEYS.contains(&key.as_str()) {
            let path: std::path::PathBuf = std::path::absolute(base.join(text))
                .with_context(|| format!("{key} is not a usable path"))?
                .components()
                .collect();
            *value = serde_json::to_value(path)?;
        } else if matches!(key.as_str(), "model" | "tokenizer" | "python") {
            // These may be names instead, and stay as typed unless they are found beside the sweep file.
            let (kind, location) = text.split_at(text.find(':').map_or(0, |colon| colon + 1));
            if base.join(location).exists() && !location.is_empty() {
                *value = format!("{kind}{}", base.join(location).display()).into();
            }
        }
    }
    Ok(())
}

/// The JSON Schema of a sweep file, from the type of its settings.
pub fn json_schema() -> Value {
    let mut schema = schema_for!(Settings).to_value();
    let mut scenario = json!({
        "type": "object",
        "properties": schema["properties"],
        "required": ["name"],
        "additionalProperties": false,
    });
    for (key, of_key) in command_keys() {
        schema["properties"][key] = of_key;
    }
    for key in SCENARIO_KEYS {
        scenario["properties"][key] =
            schema["properties"].get(key).cloned().unwrap_or(json!({"type": "string"}));
    }
    scenario["properties"]["env"] = json!({"type": "object"});
    schema["properties"][SCENARIOS] = json!({"type": "array", "items": scenario});
    (schema["title"], schema["required"]) = ("vlaprof sweep file".into(), json!([]));
    schema["description"] = "The keys are the flags' names, with `_` for `-`.".into();
    schema["additionalProperties"] = false.into();
    schema
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Layered;

    #[test]
    fn the_template_states_the_defaults() {
        assert_eq!(
            Settings::defaults().with(&parse(TEMPLATE, Path::new("")).unwrap()).unwrap(),
            Settings::defaults()
        );
    }
}
