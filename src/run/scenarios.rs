//! A study's folder: a list of scenarios, and for each a run folder or the reason why it was skipped.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::atomic::write_atomically;
use super::folder::{Folder, SCENARIOS};
use crate::settings::Overrides;
use crate::text::escape;

/// `scenarios.json`: the scenarios of a study, each in the subfolder of its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScenarioEntry {
    pub name: String,
    /// The scenario that it is compared against, if not the first.
    pub baseline: Option<String>,
    /// Its values in a grid, by key.
    #[serde(default, skip_serializing_if = "Overrides::is_empty")]
    pub swept: Overrides,
    /// Its environment variables may be secret, and a study must still not go on with others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_sha256: Option<String>,
}

pub fn scenario_folder(study: &Path, name: &str) -> PathBuf {
    study.join(escape::file_name(name))
}

fn skip_file(study: &Path, name: &str) -> PathBuf {
    study.join(format!("{}.skipped.txt", escape::file_name(name)))
}

/// Whether the study needs this name for a file or folder of its own.
pub fn is_reserved(name: &str) -> bool {
    ["reports", "plots", SCENARIOS].contains(&escape::file_name(name).as_str())
}

/// Several processes may share a study, each with `--only`, as long as they agree on its scenarios.
pub fn write_scenarios(study: &Path, entries: &[ScenarioEntry]) -> Result<()> {
    let is_ours = match Folder::open(study)? {
        Folder::Scenarios(earlier) => earlier == entries,
        other => {
            if let Some(file) =
                entries.iter().map(|entry| skip_file(study, &entry.name)).find(|file| file.exists())
            {
                bail!("that would overwrite {}; move it, or choose another --out", file.display());
            }
            other.contents().is_none()
        }
    };
    ensure!(
        is_ours,
        "{} already contains another run or other scenarios; choose another --out",
        study.display()
    );
    std::fs::create_dir_all(study)
        .with_context(|| format!("cannot write to {}; choose another --out", study.display()))?;
    write_atomically(&study.join(SCENARIOS), serde_json::to_string_pretty(entries)?.as_bytes())
}

pub fn write_skip(study: &Path, name: &str, reason: Option<&str>) -> Result<()> {
    let _ = std::fs::remove_file(skip_file(study, name));
    reason.map_or(Ok(()), |reason| write_atomically(&skip_file(study, name), reason.as_bytes()))
}

pub fn read_skip(study: &Path, name: &str) -> Option<String> {
    std::fs::read_to_string(skip_file(study, name)).ok()
}
