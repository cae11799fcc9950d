//! A search's folder: the keys that it was asked with, a run folder for each trial, and a tuning's winner.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::atomic::write_atomically;
use super::folder::{LIMIT_KEYS, Resumable, TUNING};
use super::lock::holds_runs;
use crate::schema::Overrides;
use crate::text::unused_name;

pub fn write_search(folder: &Path, command: Resumable, keys: &Overrides) -> Result<()> {
    let name = if command == Resumable::Tune { TUNING } else { LIMIT_KEYS };
    write_atomically(&folder.join(name), &serde_json::to_vec_pretty(keys)?)
}

/// Renames a trial's folder, if there is one, so that the trial can start again and nothing is lost.
pub fn set_aside(folder: &Path) -> Result<()> {
    let Some(name) = folder.file_name().filter(|_| folder.exists()) else { return Ok(()) };
    let name =
        unused_name(&format!("{}-unfinished", name.display()), |name| folder.with_file_name(name).exists());
    std::fs::rename(folder, folder.with_file_name(name))
        .with_context(|| format!("cannot rename {}", folder.display()))
}

/// A limit search that never got as far as a run leaves nothing behind.
pub fn forget_empty_limit(folder: &Path) {
    if !holds_runs(folder) {
        let _ = std::fs::remove_file(folder.join(LIMIT_KEYS));
    }
}

/// Without a winner, the file of an earlier one is removed.
pub fn write_winner(folder: &Path, keys: Option<&Overrides>) -> Result<Option<PathBuf>> {
    let path = folder.join("best.toml");
    let Some(keys) = keys else {
        let _ = std::fs::remove_file(path);
        return Ok(None);
    };
    write_atomically(&path, toml::to_string(keys)?.as_bytes())?;
    Ok(Some(path))
}
