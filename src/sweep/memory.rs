//! Measures the host memory that each variant needs by itself. In the measured calls, a process still holds what the
//! largest variant needed. So this happens after them, in calls that are not timed.

use std::path::Path;

use anyhow::Result;
use vlaprof_engine::Progress;

use super::Session;
use crate::measure::PeakMemory;
use crate::policy::Location;
use crate::run::{self, OwnPeaks};
use crate::settings::Settings;
use crate::steps::{Field, Phase, Steps};

const SAMPLES: usize = 3;
/// The share of the variants' difference that a Python process may fail to give back.
const MOST_KEPT_SHARE: f64 = 0.15;
/// A process grows by about this much for reasons of its own.
const NOISE_MB: f64 = 4.0;

pub fn add_to_run(
    session: &mut Session,
    settings: &Settings,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let Some((mut peaks_mb, first_variant_mb)) = measure(session, settings, progress) else { return Ok(()) };
    let steps = run::load_timings(folder)?.steps;
    let is_own_process = session.policy.info().location == Location::ThisProcess;
    if !is_own_process && has_given_back(&steps, first_variant_mb) != Some(true) {
        return Ok(());
    }
    // The process has grown since its first calls, as by judging them. Their peak is the largest variant's own.
    let first_rows = steps.measured(0..steps.len()).into_iter().take(SAMPLES * peaks_mb.len());
    let measured_mb =
        first_rows.filter_map(|row| steps.get(Field::PeakHostMemoryMb, row)).fold(f64::NAN, f64::max);
    let growth_mb = peaks_mb.values().flatten().map(|mb| mb - measured_mb).fold(0.0, f64::max);
    peaks_mb.values_mut().flatten().for_each(|mb| *mb -= growth_mb);
    let mut manifest = run::read_manifest(folder)?;
    manifest.own_peaks_mb = peaks_mb;
    run::write_manifest(folder, &manifest)
}

/// Also the highest peak of the first variant.
fn measure(session: &mut Session, settings: &Settings, progress: &dyn Progress) -> Option<(OwnPeaks, f64)> {
    let location = session.policy.info().location;
    let (mut memory, (workload, _)) = (PeakMemory::of(location)?, session.plan(settings).ok()?);
    let mut peaks_mb = OwnPeaks::new();
    for sample in 0..SAMPLES.min(workload.samples.len()) {
        for (index, variant) in workload.variants.iter().enumerate() {
            if progress.interrupted() || !session.policy.release_memory() {
                return None;
            }
            memory.reset();
            session.try_step(&workload, sample, index).ok()?;
            peaks_mb.entry(variant.plan.id.clone()).or_default().push(memory.read_mb()?);
        }
    }
    let first_mb = peaks_mb[&workload.variants[0].plan.id].iter().copied().reduce(f64::max)?;
    Some((peaks_mb, first_mb))
}

/// A library may have an allocator of its own, which keeps its memory. The first variant's warm-up shows what that
/// variant needed before any other had run.
fn has_given_back(steps: &Steps, first_variant_mb: f64) -> Option<bool> {
    let peaks_mb = steps.values(Field::PeakHostMemoryMb.name());
    let is_first_warm_up =
        |&row: &usize| steps.phase(row) == Phase::Warmup && steps.variant(row) == steps.variant(0);
    let alone_mb = *peaks_mb.get((0..steps.len()).take_while(is_first_warm_up).last()?)?;
    let largest_mb = peaks_mb.iter().copied().fold(alone_mb, f64::max);
    Some(first_variant_mb - alone_mb <= NOISE_MB.max(MOST_KEPT_SHARE * (largest_mb - alone_mb)))
}
