//! What a measuring command was asked for: flags, over a sweep file, over a resumed run, over the defaults.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::flags::{Control, MeasureArgs, overrides};
use crate::run;
use crate::schema::{Overrides, ScenarioEntry, Settings, Span};
use crate::study::default_folder;
use crate::study::scenarios::Scenario;
use crate::study::soak::SoakPlan;
use crate::sweep_file::{self, SCENARIOS, setting_keys};

const DEFAULT_MIN_FREE_MEMORY_MB: f64 = 512.0;

pub struct Request {
    pub settings: Settings,
    pub control: Control,
    pub folder: PathBuf,
    file_keys: Overrides,
    flags: Overrides,
}

fn key<T: DeserializeOwned>(keys: &Overrides, name: &str) -> Result<Option<T>> {
    keys.get(name)
        .map(|value| T::deserialize(value).with_context(|| format!("{name} = {value} is not valid")))
        .transpose()
}

impl Request {
    /// `own_flags` are the command's own, which a sweep file may also give.
    pub fn resolve(arguments: &MeasureArgs, own_flags: &impl serde::Serialize) -> Result<Self> {
        let resumed_folder =
            arguments.sweep_file.as_ref().filter(|path| arguments.control.resume && path.is_dir());
        let file_keys = match &arguments.sweep_file {
            _ if resumed_folder.is_some() => {
                Overrides::from_iter([("out".to_owned(), serde_json::to_value(resumed_folder)?)])
            }
            Some(path) => sweep_file::read(path)?,
            None => Overrides::new(),
        };
        let groups = [
            overrides(&arguments.control)?,
            overrides(&arguments.policy)?,
            overrides(&arguments.workload)?,
            overrides(&arguments.judge)?,
            overrides(own_flags)?,
        ];
        let mut flags: Overrides = groups.into_iter().flatten().collect();
        sweep_file::anchor_paths(&mut flags, Path::new(""))?;
        let keys: Overrides = file_keys.clone().into_iter().chain(flags.clone()).collect();

        let control: Control = serde_json::from_value(keys.clone().into())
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
            ensure!(
                keys.contains_key(SCENARIOS) || run::read_scenarios(folder)?.is_none(),
                "{} holds scenarios; resume it with its sweep file",
                folder.display()
            );
            if run::holds_run(folder) {
                settings = settings.with(&run::read_manifest(folder)?.settings)?;
            } else {
                // Otherwise the default model would be measured in the place of the one that never started.
                ensure!(
                    keys.contains_key("model")
                        || (arguments.sweep_file.is_some() && resumed_folder.is_none()),
                    "there is no run to resume in {}: none got as far as its first step. \
                     Start it again with its own command",
                    folder.display()
                );
            }
        }
        let settings = settings.with(&setting_keys(&keys))?;
        let study_name = arguments
            .sweep_file
            .as_ref()
            .and_then(|path| path.file_stem()?.to_str())
            .filter(|_| keys.contains_key(SCENARIOS));
        let folder =
            control.out.clone().unwrap_or_else(|| default_folder(study_name.unwrap_or(&settings.model)));
        Ok(Self { settings, control, folder, file_keys, flags })
    }

    /// One of the command's own flags, or else its key in the sweep file.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        key(if self.flags.contains_key(name) { &self.flags } else { &self.file_keys }, name)
    }

    /// The scenarios that `--only` names, which a sweep file may give as one name or a list.
    pub fn only(&self) -> Result<Vec<String>> {
        self.option::<String>("only")
            .map(Vec::from_iter)
            .or_else(|_| self.option("only").map(Option::unwrap_or_default))
    }

    pub fn soak_plan(&self, duration: Span, own_keys: &Overrides) -> Result<SoakPlan> {
        let min_free_memory_mb = key(own_keys, "min_free_memory_mb")?
            .or(self.option("min_free_memory_mb")?)
            .unwrap_or(DEFAULT_MIN_FREE_MEMORY_MB);
        Ok(SoakPlan { duration, min_free_memory_mb })
    }

    /// A scenario overrides the rest of its file, and a flag overrides both.
    pub fn scenarios(&self) -> Result<Vec<Scenario>> {
        let scenario = |keys: &Overrides| {
            let layers = [&self.file_keys, keys, &self.flags];
            let settings = layers
                .into_iter()
                .try_fold(Settings::default(), |settings, layer| settings.with(&setting_keys(layer)))?;
            let entry = ScenarioEntry {
                name: key(keys, "name")?.unwrap_or_default(),
                baseline: key(keys, "baseline")?,
            };
            let duration = key::<Span>(keys, "duration")?
                .map(|own| anyhow::Ok(key(&self.flags, "duration")?.unwrap_or(own)))
                .transpose()?;
            Ok(Scenario {
                entry,
                settings,
                soak: duration.map(|duration| self.soak_plan(duration, keys)).transpose()?,
            })
        };
        self.file_keys
            .get(SCENARIOS)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_object)
            .map(scenario)
            .collect()
    }
}
