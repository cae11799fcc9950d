//! A search's folder: the keys that it was asked with, a run folder for each trial, and a tuning's winner.

use std::path::Path;

use anyhow::{Context, Result};

use super::atomic::write_atomically;
use super::folder::{Folder, LIMIT_KEYS, Resumable, TUNING};
use super::lock::holds_runs;
use crate::settings::Overrides;
use crate::text::unused_name;

pub fn write_search(folder: &Path, command: Resumable, keys: &Overrides) -> Result<()> {
    let name = if command == Resumable::Tune { TUNING } else { LIMIT_KEYS };
    write_atomically(&folder.join(name), &serde_json::to_vec_pretty(keys)?)
}

/// Renames the folder of a soak that was cut off, so that the soak can start again and nothing is lost.
pub fn set_aside(folder: &Path) -> Result<()> {
    let is_ours = Folder::open(folder)?.is_soak() || holds_runs(folder);
    let Some(name) = folder.file_name().filter(|_| is_ours) else { return Ok(()) };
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
