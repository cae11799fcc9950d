//! A run that has no measured call holds nothing to lose, so it may start again with other code or settings.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};

use super::folder::{Folder, MANIFEST, OUTPUTS, VARIANTS};
use super::in_flight::{CallInFlight, IN_FLIGHT};
use super::samples::SAMPLES;

/// A file that cannot be read may have one.
pub fn has_measured_call(folder: &Path) -> bool {
    let has_line_with = |name: &str, text: &str| match File::open(folder.join(name)) {
        Ok(file) => BufReader::new(file).lines().any(|line| line.map_or(true, |line| line.contains(text))),
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    has_line_with(SAMPLES, ",measure,")
        || has_line_with(OUTPUTS, "\"measure\"")
        || CallInFlight::read(folder).is_some()
}

pub fn may_start_again(folder: &Path) -> bool {
    matches!(Folder::open(folder), Ok(Folder::Sweep(manifest)) if !manifest.status.is_finished())
        && !has_measured_call(folder)
}

/// Removes the run's own files, and the manifest last, so that a kill leaves a run that may still start again.
pub fn remove_if_unmeasured(folder: &Path) -> Result<()> {
    if !may_start_again(folder) {
        return Ok(());
    }
    let variants = super::read_manifest(folder)?.settings.workload.variants();
    for variant in variants {
        let _ = fs::remove_file(folder.join(VARIANTS).join(format!("{}.jsonl", variant.id)));
    }
    let _ = fs::remove_dir(folder.join(VARIANTS));
    for path in [SAMPLES, OUTPUTS, IN_FLIGHT, MANIFEST]
        .map(|name| folder.join(name))
        .iter()
        .filter(|path| path.exists())
    {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}
