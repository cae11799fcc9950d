//! A study's folder: a list of scenarios, and for each a run folder or the reason why it was skipped.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::folder::{holds_run, write_atomically};
use crate::schema::ScenarioEntry;
use crate::text::{self, escape};

const LIST: &str = "scenarios.json";

pub fn scenario_folder(study: &Path, name: &str) -> PathBuf {
    study.join(escape::file_name(name))
}

fn skip_file(study: &Path, name: &str) -> PathBuf {
    study.join(format!("{}.skipped.txt", escape::file_name(name)))
}

/// `None` if the folder is no study's.
pub fn read_scenarios(study: &Path) -> Result<Option<Vec<ScenarioEntry>>> {
    study.join(LIST).is_file().then(|| text::read_json(&study.join(LIST))).transpose()
}

/// Several processes may share a study, each with `--only`, as long as they agree on its scenarios.
pub fn write_scenarios(study: &Path, entries: &[ScenarioEntry]) -> Result<()> {
    let is_ours = !holds_run(study) && read_scenarios(study)?.is_none_or(|earlier| earlier == entries);
    ensure!(
        is_ours,
        "{} already holds another run or other scenarios; choose another --out",
        study.display()
    );
    std::fs::create_dir_all(study)
        .with_context(|| format!("cannot write to {}; choose another --out", study.display()))?;
    write_atomically(&study.join(LIST), serde_json::to_string_pretty(entries)?.as_bytes())
}

pub fn write_skip(study: &Path, name: &str, reason: Option<&str>) -> Result<()> {
    let _ = std::fs::remove_file(skip_file(study, name));
    reason.map_or(Ok(()), |reason| write_atomically(&skip_file(study, name), reason.as_bytes()))
}

pub fn read_skip(study: &Path, name: &str) -> Option<String> {
    std::fs::read_to_string(skip_file(study, name)).ok()
}
