//! What a measuring command was asked for: flags, over a sweep file, over a resumed run, over the defaults.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::flags::MeasureArgs;
use crate::compare::scenarios::Scenario;
use crate::run::{Folder, ScenarioEntry, default_folder};
use crate::settings::{Layered, Overrides, RunOptions, Settings};
use crate::soak::SoakOptions;
use crate::sweep_file::{self, SCENARIOS};

pub struct Request {
    pub settings: Settings,
    pub control: RunOptions,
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
    pub fn resolve(arguments: &MeasureArgs, own_flags: &Overrides) -> Result<Self> {
        let resumed_folder = arguments
            .sweep_file
            .as_ref()
            .filter(|path| arguments.options.keys.contains_key("resume") && path.is_dir());
        let mut file_keys = match &arguments.sweep_file {
            _ if resumed_folder.is_some() => {
                Overrides::from_iter([("out".to_owned(), serde_json::to_value(resumed_folder)?)])
            }
            Some(path) => sweep_file::read(path)?,
            None => Overrides::new(),
        };
        let groups = [&arguments.options.keys, &arguments.settings.keys, own_flags];
        let mut flags: Overrides = groups.into_iter().flat_map(Overrides::clone).collect();
        sweep_file::anchor_paths(&mut flags, Path::new(""))?;
        let given: Overrides = file_keys.clone().into_iter().chain(flags.clone()).collect();
        let RunOptions { out, resume, .. } = RunOptions::defaults().with_own(&given)?;
        let mut settings = Settings::defaults();
        if resume {
            let folder = out.context("--resume needs --out, the folder of the run to finish")?;
            let shown = folder.display();
            match Folder::open(&folder)? {
                Folder::Tuning(asked) | Folder::Limit(Some(asked)) => {
                    file_keys = asked.into_iter().chain(file_keys).collect()
                }
                Folder::Scenarios(_) => {
                    ensure!(
                        given.contains_key(SCENARIOS),
                        "{shown} contains scenarios; resume it with its sweep file"
                    )
                }
                Folder::Sweep(manifest) => settings = settings.with(&manifest.settings)?,
                // A job that is queued again starts here too. Without a model, the default one would be measured.
                Folder::Other => ensure!(
                    given.contains_key("model")
                        || (arguments.sweep_file.is_some() && resumed_folder.is_none()),
                    "there is no run to resume in {shown}; check --out, or give --model or a sweep file to start one"
                ),
                other => {
                    let contents = other.contents().unwrap_or("a bag");
                    bail!("{shown} contains {contents}, which cannot be resumed; choose another --out")
                }
            }
        }
        let keys: Overrides = file_keys.clone().into_iter().chain(flags.clone()).collect();
        let control = RunOptions::defaults().with_own(&keys)?;
        let mut settings = settings.with_own(&keys)?;
        settings.workload.leaves_out_cut_lengths = !keys.contains_key("lengths");
        let study_name = arguments
            .sweep_file
            .as_ref()
            .and_then(|path| path.file_stem()?.to_str())
            .filter(|_| keys.contains_key(SCENARIOS));
        let folder = control
            .out
            .clone()
            .unwrap_or_else(|| default_folder(study_name.unwrap_or(&settings.policy.model)));
        Ok(Self { settings, control, folder, file_keys, flags })
    }

    /// The flags over the sweep file's keys.
    pub fn given_keys(&self) -> Overrides {
        self.file_keys.clone().into_iter().chain(self.flags.clone()).collect()
    }

    /// A group of the command's own flags, over their keys in the sweep file.
    pub fn options<Group: Layered>(&self) -> Result<Group> {
        Group::defaults().with_own(&self.file_keys)?.with_own(&self.flags)
    }

    /// A scenario overrides the rest of its file, and a flag overrides both.
    pub fn scenarios(&self) -> Result<Vec<Scenario>> {
        let scenario = |keys: &Overrides| {
            let layers = [&self.file_keys, keys, &self.flags];
            let merged: Overrides = layers.into_iter().flat_map(Overrides::clone).collect();
            let entry = ScenarioEntry {
                name: key(keys, "name")?.unwrap_or_default(),
                baseline: key(keys, "baseline")?,
            };
            let soak = keys.contains_key("duration").then(|| SoakOptions::defaults().with_own(&merged));
            ensure!(
                !merged.contains_key("clients"),
                "scenarios have one client each; use `vlaprof soak --clients`"
            );
            Ok(Scenario { entry, settings: Settings::from_given(&merged)?, soak: soak.transpose()? })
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
