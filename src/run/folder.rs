//! Reading a run folder, also one that was cut off in the middle of a write.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::samples::SAMPLES;
use crate::schema::*;
use crate::text;

pub const MANIFEST: &str = "run.json";
pub const OUTPUTS: &str = "outputs.jsonl";
pub const VARIANTS: &str = "variants";

pub fn holds_run(folder: &Path) -> bool {
    folder.join(MANIFEST).exists()
}

pub fn read_manifest(folder: &Path) -> Result<Manifest> {
    let path = folder.join(MANIFEST);
    ensure!(
        !folder.join("limit.json").exists(),
        "{} holds a limit search, whose result is limit.json; give one of its probes' folders",
        folder.display()
    );
    ensure!(
        !folder.join(super::TUNING).exists(),
        "{} holds a tuning, whose result is reports/tune.json; give one of its trials' folders",
        folder.display()
    );
    ensure!(
        !folder.join(super::CLIENTS).exists(),
        "{} holds a soak of several clients; give one client's folder",
        folder.display()
    );
    ensure!(
        path.exists(),
        "{} is not a run folder: it has no {MANIFEST}. For a timing table, give the file",
        folder.display()
    );
    let value: Value = text::read_json(&path)?;
    let version = value["format_version"]
        .as_u64()
        .with_context(|| format!("{} has no format_version", path.display()))?;
    ensure!(
        version <= u64::from(FORMAT_VERSION),
        "{} is of format {version}, and this vlaprof reads formats up to {FORMAT_VERSION}; upgrade vlaprof",
        folder.display()
    );
    serde_json::from_value(value).with_context(|| format!("{} is not valid", path.display()))
}

/// Whether `path` is one of the files that hold a run's measurements.
pub fn is_raw_data(path: &Path) -> bool {
    let path = path.canonicalize().unwrap_or_default();
    let is_named = path.file_name().is_some_and(|name| {
        [MANIFEST, SAMPLES, OUTPUTS, super::resources::RESOURCES].iter().any(|raw| name == *raw)
    });
    is_named && path.parent().is_some_and(holds_run)
}

/// Replaces a file so that a crash or a full disk leaves the old one whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_atomically(path, |file| Ok(file.write_all(bytes)?))
}

pub fn replace_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replace = || {
        // Made as any other file is, since a temporary one would be private to its owner.
        let mut partial =
            tempfile::Builder::new().make_in(path.with_file_name(""), |path| File::create_new(path))?;
        write(partial.as_file_mut())?;
        partial.as_file().sync_all()?;
        anyhow::Ok(partial.persist(path)?)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

pub fn is_soak(folder: &Path) -> bool {
    folder.join(super::CLIENTS).is_file()
        || read_manifest(folder).is_ok_and(|manifest| manifest.soak.is_some())
}

pub fn is_recording(folder: &Path) -> bool {
    read_manifest(folder).is_ok_and(|manifest| manifest.recording.is_some())
}
