//! Loading the steps of a run folder, also one that was cut off in the middle of a write.

use std::path::Path;

use anyhow::{Result, ensure};

use super::commands::{COMMANDS, read_commands};
use super::folder::read_manifest;
use super::samples::{SAMPLES, Samples, read_samples};
use super::{Manifest, Recording, RunStatus};
use crate::internals::Field;
use crate::run::OwnPeaks;
use crate::steps::{Cadence, Commands, Status, StepKind, Steps, StepsBuilder, Timings};
use crate::text::escape::excerpt;
use crate::text::number::counted;

pub fn load_timings(folder: &Path) -> Result<Timings> {
    let mut manifest = read_manifest(folder)?;
    let Samples { mut steps, is_torn, .. } = read_samples(folder, &manifest)?;
    let measured: Vec<usize> = (0..steps.len()).filter(|&row| steps.is_measured(row)).collect();
    let shown = folder.display();
    if let Some(recording) = &manifest.recording {
        ensure!(
            !measured.is_empty(),
            "{shown} has no tick after the warm-up; the loop has not got that far, or its body is not inside \
             `with loop.tick()`"
        );
        let (commands, mut notes) = recorded_commands(folder, recording);
        if recording.hides_frame_ages {
            notes.push("Only cameras that tell when they took a frame are checked for old frames, and this robot may have others.".into());
        }
        return Ok(Timings {
            manifest: Some(manifest),
            commands,
            notes,
            ..Timings::new(steps.finish()?, Cadence::of_a_loop(StepKind::Tick))
        });
    }
    let mut notes = Vec::new();
    if is_torn {
        notes.push(format!("The last line of {SAMPLES} is incomplete, and is left out."));
    }
    if manifest.soak.is_some() {
        ensure!(!measured.is_empty(), "the soak ended before its first measured call");
    } else {
        ensure!(
            !measured.is_empty(),
            "{shown} has no measured call yet; give the command that started it again, with --resume"
        );
        notes.extend(drop_unfinished_sample(&mut steps, &measured, &mut manifest));
    }
    let mut steps = steps.finish()?;
    if manifest.settings.workload.variants().len() > 1 && steps.has(Field::PeakHostMemoryMb) {
        steps.own_peaks_mb = Some(own_peaks_by_row(&steps, &manifest.own_peaks_mb));
    }
    Ok(Timings { manifest: Some(manifest), notes, ..Timings::new(steps, Cadence::OWN_CALLS) })
}

/// A process keeps the memory of its largest variant, so the peaks of the measured calls do not tell the variants apart.
fn own_peaks_by_row(steps: &Steps, peaks_mb: &OwnPeaks) -> Vec<f64> {
    let own_mb = |row: usize| {
        let sample: usize = steps.sample_id(row)?.parse().ok()?;
        peaks_mb.get(steps.variant_id(row))?.get(sample).copied()
    };
    (0..steps.len()).map(|row| own_mb(row).unwrap_or(f64::NAN)).collect()
}

/// With notes for the report. The verdict does not rest on the commands, so it is given without them too.
fn recorded_commands(folder: &Path, recording: &Recording) -> (Commands, Vec<String>) {
    let mut notes = Vec::new();
    if let Some(fault) = &recording.commands_fault {
        notes.push(format!("Not every command was recorded, since {}.", excerpt(fault, 300)));
    }
    match recording.has_commands.then(|| read_commands(folder)).transpose() {
        Ok(commands) => (commands.unwrap_or_default(), notes),
        Err(error) => {
            notes.push(format!(
                "Jumps between chunks were not looked for, since {COMMANDS} cannot be read ({error:#}). Restore it."
            ));
            (Commands::default(), notes)
        }
    }
}

/// An unfinished sample would weigh on some variants and not others. A failure in it must still count.
/// Returns a note for the report.
fn drop_unfinished_sample(
    steps: &mut StepsBuilder,
    measured: &[usize],
    manifest: &mut Manifest,
) -> Option<String> {
    let workload = &manifest.settings.workload;
    let steps_per_sample = workload.calls_per_sample();
    let planned_samples = manifest.watch.map_or(workload.first_samples(), |watch| watch.planned_samples);
    if manifest.status == RunStatus::Complete && measured.len() < steps_per_sample * planned_samples {
        manifest.status = RunStatus::Running;
    }
    if measured.len() < steps_per_sample {
        return Some("No sample was finished, so variants may be missing.".into());
    }
    let mut samples = measured.chunk_by(|&a, &b| steps.sample(a) == steps.sample(b));
    // A sample that is measured again may follow itself.
    let last_sample =
        samples.next_back().unwrap_or_default().chunks(steps_per_sample).next_back().unwrap_or_default();
    let is_unfinished = manifest.status != RunStatus::Complete && last_sample.len() < steps_per_sample;
    let has_failure = last_sample.iter().any(|&row| steps.statuses[row] != Status::Ok);
    if !is_unfinished || has_failure {
        return None;
    }
    steps.retain(|row| row < last_sample[0]);
    Some(format!("The unfinished last sample ({}) is left out.", counted(last_sample.len(), "call")))
}
