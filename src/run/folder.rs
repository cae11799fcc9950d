//! Reading a run folder, also one that was cut off in the middle of a write.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::samples::{SAMPLES, read_steps};
use crate::schema::*;
use crate::steps::{LogKind, Timings};
use crate::text::{self, number::counted};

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

pub fn load_timings(folder: &Path) -> Result<Timings> {
    let mut manifest = read_manifest(folder)?;
    if manifest.recording.is_some() {
        return super::recording::load(folder, manifest);
    }
    let settings = manifest.workload()?;
    let (mut steps, is_torn) = read_steps(folder)?;
    let mut notes =
        Vec::from_iter(is_torn.then(|| format!("The last line of {SAMPLES} is torn, and is left out.")));
    let measured: Vec<usize> = (0..steps.len()).filter(|&row| steps.is_measured(row)).collect();
    ensure!(manifest.soak.is_none() || !measured.is_empty(), "the soak ended before its first measured step");
    let &last = measured.last().with_context(|| {
        format!(
            "{0} holds no measured step yet; go on with `vlaprof run --resume --out {0}`",
            folder.display()
        )
    })?;
    let steps_per_sample = settings.variants().len() * settings.repeats;
    if manifest.soak.is_some() {
        return Ok(Timings {
            manifest: Some(manifest),
            notes,
            ..Timings::new(steps.finish()?, LogKind::Measured)
        });
    }
    if manifest.status == RunStatus::Complete && measured.len() < steps_per_sample * settings.samples {
        manifest.status = RunStatus::Running;
    }

    notes.extend(
        (measured.len() < steps_per_sample)
            .then(|| "Not one sample was finished, so variants may be missing.".into()),
    );
    // An unfinished sample would weigh on some variants and not others. A failure in it must still count.
    let unfinished = &measured
        [measured.iter().rposition(|&row| steps.sample(row) != steps.sample(last)).map_or(0, |at| at + 1)..];
    let all_ok = unfinished.iter().all(|&row| steps.statuses[row] == Status::Ok);
    if manifest.status != RunStatus::Complete
        && unfinished.len() < steps_per_sample.min(measured.len())
        && all_ok
    {
        notes
            .push(format!("The unfinished last sample ({}) is left out.", counted(unfinished.len(), "step")));
        steps.retain(|row| row < unfinished[0]);
    }
    Ok(Timings { manifest: Some(manifest), notes, ..Timings::new(steps.finish()?, LogKind::Measured) })
}
