//! A tuning's folder: the keys that it was asked with, a run folder for each trial, and the winner's sweep file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::atomic::write_atomically;
use super::folder::TUNING;
use crate::schema::Overrides;

pub fn write_tuning(folder: &Path, keys: &Overrides) -> Result<()> {
    write_atomically(&folder.join(TUNING), &serde_json::to_vec_pretty(keys)?)
}

pub fn write_winner(folder: &Path, keys: &Overrides) -> Result<PathBuf> {
    let path = folder.join("best.toml");
    write_atomically(&path, toml::to_string(keys)?.as_bytes()).map(|()| path)
}
