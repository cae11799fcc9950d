//! How settings are laid over each other: flags over a sweep file, over a stored run, over the defaults. Only here, and
//! in the files that store them, are settings looked up by key.

use std::marker::PhantomData;

use anyhow::{Result, anyhow, bail};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::text::escape::shell;

/// Some settings by key, to be laid over others. The keys are the flags' names, with `_` for `-`.
pub type Overrides = Map<String, Value>;

/// A group of settings, over whose defaults a stored run, a sweep file and flags are laid.
pub trait Layered: Args + Clone + Serialize + DeserializeOwned {
    fn defaults() -> Self {
        let no_flags = Self::augment_args(Command::new("vlaprof")).get_matches_from(["vlaprof"]);
        Self::from_arg_matches(&no_flags).expect("every setting has a default or is optional")
    }

    fn to_overrides(&self) -> Overrides {
        match serde_json::to_value(self) {
            Ok(Value::Object(keys)) => keys,
            _ => Overrides::new(),
        }
    }

    /// The keys that differ from their defaults.
    fn changed_keys(&self) -> Overrides {
        let defaults = Self::defaults().to_overrides();
        self.to_overrides().into_iter().filter(|(key, value)| defaults[key] != *value).collect()
    }

    /// These settings with `overrides` on top, every one of which must be theirs.
    fn with(&self, overrides: &Overrides) -> Result<Self> {
        let own = self.to_overrides();
        if let Some(key) = overrides.keys().find(|key| !own.contains_key(*key)) {
            bail!("{key} is not a setting here; remove it");
        }
        self.with_own(overrides)
    }

    /// These settings with those of `overrides` that are theirs. Keys go in one by one, so that an error can name
    /// its key.
    fn with_own(&self, overrides: &Overrides) -> Result<Self> {
        let mut merged = self.to_overrides();
        let mut settings = self.clone();
        // These two say the same thing, so either one replaces both.
        let mut overrides = overrides.clone();
        if overrides.contains_key("mode") || overrides.contains_key("inference_type") {
            overrides.entry("mode").or_insert("auto".into());
            overrides.entry("inference_type").or_insert(Value::Null);
        }
        for (key, value) in &overrides {
            let Some(own) = merged.get_mut(key).filter(|own| *own != value) else { continue };
            *own = value.clone();
            settings = serde_json::from_value(Value::Object(merged.clone()))
                .map_err(|error| anyhow!("{key} = {value} is not valid: {error}"))?;
        }
        Ok(settings)
    }
}

impl<Group: Args + Clone + Serialize + DeserializeOwned> Layered for Group {}

/// `--cameras 2 --precision int8`.
pub fn flags_of(settings: &Overrides) -> String {
    let flag = |(key, value): (&String, &Value)| match (key.replace('_', "-"), value) {
        (name, Value::Bool(true)) => format!("--{name}"),
        (name, Value::Bool(false)) => format!("without --{name}"),
        (name, Value::Number(number)) if number.is_f64() => {
            format!("--{name} {}", number.as_f64().unwrap_or_default())
        }
        (name, Value::Array(items)) if name == "param" => {
            let each =
                items.iter().map(|item| format!("--param {}", shell(item.as_str().unwrap_or_default())));
            each.collect::<Vec<_>>().join(" ")
        }
        (name, Value::String(text)) => format!("--{name} {}", shell(text)),
        (name, other) => format!("--{name} {}", other.to_string().replace(['"', '[', ']'], "")),
    };
    settings.iter().map(flag).collect::<Vec<_>>().join(" ")
}

/// Of a group of settings, those that were typed: a default must not override a sweep file or a stored run.
#[derive(Clone)]
pub struct Given<Group> {
    keys: Overrides,
    group: PhantomData<Group>,
}

impl<Group: Layered> Given<Group> {
    pub fn nothing() -> Self {
        Self { keys: Overrides::new(), group: PhantomData }
    }

    /// Those of `settings` that differ from their defaults.
    pub fn changed(settings: &Group) -> Self {
        Self { keys: settings.changed_keys(), group: PhantomData }
    }

    pub fn over(&self, base: &Group) -> Result<Group> {
        base.with(&self.keys)
    }

    pub fn keys(&self) -> &Overrides {
        &self.keys
    }
}

impl<Group: Args + Serialize> FromArgMatches for Given<Group> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut keys: Overrides = serde_json::to_value(Group::from_arg_matches(matches)?)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::raw(ErrorKind::InvalidUtf8, error))?;
        keys.retain(|key, _| matches.value_source(key) == Some(ValueSource::CommandLine));
        Ok(Self { keys, group: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<Group: Args + Serialize> Args for Given<Group> {
    fn augment_args(command: Command) -> Command {
        Group::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Group::augment_args_for_update(command)
    }
}
