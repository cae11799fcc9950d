//! Drives a policy at its control rate for a long time.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Session;
use super::sweep::FailureCount;
use crate::analysis::SoakTally;
use crate::engine::device::Device;
use crate::measure::{
    Harness, LoadWatch, Pace, Planned, ResourceProbe, host_available_mb, resident_mb, schedule,
};
use crate::run::{self, Claim, ResourceLog, RunWriter};
use crate::schema::*;
use crate::workload::Inputs;

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const READING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct SoakPlan {
    pub duration: Span,
    /// The safeguard stops the soak before the host's available memory falls below this.
    pub min_free_memory_mb: f64,
}

/// Measures into `folder`. A soak that loses its policy ends with the error beside what it measured.
pub fn run(settings: &Settings, folder: &Path, plan: SoakPlan, progress: &dyn Progress) -> Result<()> {
    let settings = &Settings { paced: true, ..settings.clone() };
    settings.validate()?;
    crate::policy::check(settings)?;
    let claim = Claim::take(folder, false)?;
    let mut session = Session::open(Inputs::load(settings)?, settings, progress)?;
    let (mut workload, mut manifest) = session.plan(settings)?;
    manifest.soak = Some(SoakRecord { duration_ms: milliseconds(plan.duration.0), calls_due: 0 });
    let (mut writer, done) = RunWriter::open(claim.folder(), &manifest)?;
    workload
        .variants
        .iter()
        .try_for_each(|variant| writer.write_variant(&variant.plan.id, &workload.describe(variant)))?;
    let steps = schedule(&workload, &Settings { repeats: 1, ..settings.clone() }, &done);
    let (warm_up, measured) = steps.split_at(steps.partition_point(|planned| planned.phase == Phase::Warmup));

    let load = LoadWatch::start(session.policy.info().location);
    let gpu_index = if let Ok(Device::Cuda(index)) = settings.device.parse() { index as u32 } else { 0 };
    let mut soak = Soak {
        harness: Harness::new(&mut *session.policy, &mut workload, settings.seed, &done),
        writer: &mut writer,
        failures: FailureCount::default(),
        control: ControlLoop::new(settings)?,
        probe: ResourceProbe::new(gpu_index),
        log: ResourceLog::create(folder)?,
        calls_due: 0,
        progress,
    };
    let outcome = soak.warm_up(warm_up).and_then(|()| soak.drive(measured, plan));
    progress.finish();
    manifest.soak = manifest.soak.map(|record| SoakRecord { calls_due: soak.calls_due, ..record });
    manifest.status = *outcome.as_ref().unwrap_or(&RunStatus::Failed);
    let location = session.policy.info().location;
    (manifest.other_busy_cores, manifest.resident_memory.after_run_mb) =
        (load.other_busy_cores(location), resident_mb(location));
    writer.finish(&manifest)?;
    outcome.map(drop).context("the soak stopped")
}

struct Soak<'a> {
    harness: Harness<'a>,
    writer: &'a mut RunWriter,
    failures: FailureCount,
    control: ControlLoop,
    probe: ResourceProbe,
    log: ResourceLog,
    calls_due: u64,
    progress: &'a dyn Progress,
}

impl Soak<'_> {
    fn step(&mut self, planned: Planned, due: Option<Instant>) -> Result<()> {
        let (row, outcome) = self.harness.step(planned, due);
        if outcome.is_err() && self.progress.interrupted() {
            return Ok(());
        }
        self.writer.append(&row, outcome.as_ref().ok())?;
        self.progress.advance(1);
        self.failures.note(outcome.as_ref().err(), self.progress)
    }

    fn warm_up(&mut self, steps: &[Planned]) -> Result<()> {
        self.progress.begin("Warming up", steps.len() as u64, ProgressUnit::Steps);
        steps
            .iter()
            .take_while(|_| !self.progress.interrupted())
            .try_for_each(|&planned| self.step(planned, None))
    }

    /// Goes round the workload, sample after sample, so that even a short soak meets many inputs.
    fn drive(&mut self, steps: &[Planned], plan: SoakPlan) -> Result<RunStatus> {
        let samples: Vec<&[Planned]> = steps.chunk_by(|a, b| a.sample == b.sample).collect();
        let total_calls =
            (milliseconds(plan.duration.0) / self.control.call_interval_ms() - 1e-9).ceil().max(1.0) as u64;
        self.progress.begin("Soaking", total_calls, ProgressUnit::Steps);
        let (mut pace, began) = (Pace::new(&self.control), Instant::now());
        let (mut next_check, mut next_reading, mut last_free_mb) = (began, began, host_available_mb());
        // A call that is still waiting when its budget has passed has missed, and need not be made.
        let grace = Duration::from_secs_f64(self.control.budget_ms() / 1000.0) + MEMORY_CHECK_INTERVAL;
        for call in 0..total_calls as usize {
            let now = Instant::now();
            if now > began + plan.duration.0 + grace {
                break;
            }
            if now >= next_check {
                let free_mb = host_available_mb();
                // Room is kept for a few more drops like the last, since a leak goes on until the next check.
                let is_running_out = free_mb.zip(last_free_mb).is_some_and(|(free_mb, last_mb)| {
                    free_mb - 3.0 * (last_mb - free_mb).max(0.0) < plan.min_free_memory_mb
                });
                if now >= next_reading || is_running_out {
                    self.log.append(&self.probe.read(milliseconds(now - began)))?;
                    next_reading = now + READING_INTERVAL;
                }
                if is_running_out && call > 0 {
                    return Ok(RunStatus::Safeguard);
                }
                (next_check, last_free_mb) = (now + MEMORY_CHECK_INTERVAL, free_mb);
            }
            let due = pace.approach_next(self.progress);
            if self.progress.interrupted() {
                return Ok(RunStatus::Interrupted);
            }
            let (lap, variants) = (call / samples.len(), samples[call % samples.len()]);
            let stepped = self
                .step(Planned { repeat: lap / variants.len(), ..variants[lap % variants.len()] }, Some(due));
            let overdue_ms = milliseconds(began.elapsed().saturating_sub(grace));
            self.calls_due = total_calls.min((overdue_ms / self.control.call_interval_ms()) as u64);
            stepped?;
        }
        self.calls_due = total_calls;
        self.failures.require_a_success().map(|()| RunStatus::Complete)
    }
}

pub fn is_soak(folder: &Path) -> bool {
    run::read_manifest(folder).is_ok_and(|manifest| manifest.soak.is_some())
}

/// The summary of a soak's folder; `flags` override what it was made with.
pub fn review(folder: &Path, flags: &Overrides) -> Result<SoakSummary> {
    let manifest = run::read_manifest(folder)?;
    let measured = Settings::default().with(&manifest.settings)?;
    let settings = measured.with(flags)?;
    settings.validate()?;
    let control = ControlLoop::new(&settings)?;
    anyhow::ensure!(
        control.call_interval_ms() == ControlLoop::new(&measured)?.call_interval_ms(),
        "a soak holds only for the rate that it was driven at, {} Hz in its mode; soak again for another",
        measured.target_hz
    );
    let mut tally = SoakTally::new(control.budget_ms());
    run::for_each_step(folder, |row| tally.add_step(row))?;
    run::for_each_reading(folder, |reading| tally.add_reading(reading))?;
    tally.finish(&manifest, &settings)
}
