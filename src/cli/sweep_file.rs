//! Sweep files, and the layering of flags over them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::flags::{Control, MeasureArgs, overrides};
use crate::run;
use crate::schema::{Overrides, Settings};
use crate::text::{self, MIB, suggestion};

/// The keys of the flags that are not settings of a run.
const COMMAND_KEYS: &[&str] = &["out", "resume", "time_limit", "json", "max_steps", "resolution"];
/// The keys whose values are words from a fixed list, in any letter case.
const WORD_KEYS: &[&str] = &["weights", "device", "precision", "padding", "decode", "decode_device", "mode"];

/// What a measuring command was asked for.
pub struct Request {
    pub settings: Settings,
    pub control: Control,
    command_keys: Overrides,
}

impl Request {
    /// A flag overrides the sweep file, which overrides the run being resumed, which overrides the default.
    pub fn resolve(arguments: &MeasureArgs) -> Result<Self> {
        let resumed_folder =
            arguments.sweep_file.as_ref().filter(|path| arguments.control.resume && path.is_dir());
        let mut keys = match &arguments.sweep_file {
            _ if resumed_folder.is_some() => {
                Overrides::from_iter([("out".to_owned(), serde_json::to_value(resumed_folder)?)])
            }
            Some(path) => read(path)?,
            None => Overrides::new(),
        };
        let mut flags = overrides(&arguments.control)?;
        flags.extend(
            [overrides(&arguments.policy)?, overrides(&arguments.workload)?, overrides(&arguments.judge)?]
                .into_iter()
                .flatten(),
        );
        anchor_paths(&mut flags, Path::new(""))?;
        keys.extend(flags);

        let (command_keys, setting_keys): (Overrides, Overrides) =
            keys.into_iter().partition(|(key, _)| COMMAND_KEYS.contains(&key.as_str()));
        let control: Control = serde_json::from_value(command_keys.clone().into())
            .context("the sweep file's out, resume, time_limit or json is not valid")?;
        let mut settings = Settings::default();
        if control.resume {
            let folder =
                control.out.as_ref().context("--resume needs --out, the folder of the run to finish")?;
            ensure!(
                folder.is_dir(),
                "there is no run to resume in {}; check --out, or drop --resume",
                folder.display()
            );
            if run::holds_run(folder) {
                settings = settings.with(&run::read_manifest(folder)?.settings)?;
            }
        }
        Ok(Self { settings: settings.with(&setting_keys)?, control, command_keys })
    }

    /// One of a command's own flags, or else its key in the sweep file.
    pub fn or_key<T: DeserializeOwned>(&self, flag: Option<T>, key: &str) -> Result<Option<T>> {
        let from_file = || {
            self.command_keys
                .get(key)
                .map(|value| T::deserialize(value).with_context(|| format!("{key} = {value} is not valid")))
        };
        flag.map(Ok).or_else(from_file).transpose()
    }
}

fn read(path: &Path) -> Result<Overrides> {
    ensure!(
        !path.is_dir(),
        "{} is a folder, not a sweep file; to finish the run in it, add --resume",
        path.display()
    );
    // Text pasted from a page or a word processor often carries no-break spaces.
    let text = text::read(path, MIB)?.replace('\u{a0}', " ");
    let parse = || {
        let table: toml::Table = text
            .parse()
            .map_err(|error: toml::de::Error| anyhow!(error.to_string().trim_end().to_owned()))?;
        let mut keys = normalise(table)?;
        anchor_paths(&mut keys, path.parent().unwrap_or(Path::new("")))?;
        Settings::default().with(
            &keys.clone().into_iter().filter(|(key, _)| !COMMAND_KEYS.contains(&key.as_str())).collect(),
        )?;
        anyhow::Ok(keys)
    };
    parse().with_context(|| format!("cannot use the sweep file {}", path.display()))
}

/// Keys may be spelled as flags are, and in any letter case.
fn normalise(table: toml::Table) -> Result<Overrides> {
    let known = Settings::default().to_overrides();
    let known = || known.keys().map(String::as_str).chain(COMMAND_KEYS.iter().copied());
    let mut keys = Overrides::new();
    for (typed, value) in table {
        let key = typed.trim().trim_start_matches('-').to_lowercase().replace(['-', ' '], "_");
        if !known().any(|known| known == key) {
            bail!(
                "{typed:?} is not a key; the keys are the flags of `vlaprof run`.{}",
                suggestion(&key, known())
            );
        }
        ensure!(value.as_float().is_none_or(f64::is_finite), "{key} must be a finite number");
        let value = match value {
            toml::Value::String(word) if WORD_KEYS.contains(&key.as_str()) => {
                word.trim().to_lowercase().into()
            }
            toml::Value::String(text) if text.ends_with('%') => {
                super::flags::share(&text).map_or(text.into(), Value::from)
            }
            toml::Value::String(text) => text.trim().into(),
            other => serde_json::to_value(other)?,
        };
        ensure!(
            keys.insert(key.clone(), value).is_none(),
            "{key} is given twice, in two spellings; keep one"
        );
    }
    Ok(keys)
}

/// Makes input paths absolute, so that a run can be resumed from any folder. They are relative to `base`.
fn anchor_paths(keys: &mut Overrides, base: &Path) -> Result<()> {
    for (key, value) in keys {
        let Some(text) = value.as_str() else { continue };
        if Settings::PATH_KEYS.contains(&key.as_str()) {
            let path: PathBuf = std::path::absolute(base.join(text))
                .with_context(|| format!("{key} is not a usable path"))?
                .components()
                .collect();
            *value = serde_json::to_value(path)?;
        } else if matches!(key.as_str(), "model" | "tokenizer") {
            // These may be names instead, and stay as typed unless they are found beside the sweep file.
            let (kind, location) = text.split_at(text.find(':').map_or(0, |colon| colon + 1));
            if base.join(location).exists() && !location.is_empty() {
                *value = format!("{kind}{}", base.join(location).display()).into();
            }
        }
    }
    Ok(())
}
