//! Warnings on how a run ended. A run that its user cut short is a valid smaller one; one that broke off is not.

use super::{Run, everywhere};
use crate::analysis::Summary;
use crate::findings::{Finding, Found};
use crate::run::{Manifest, RunStatus};
use crate::steps::Status;

/// One error may fall on the last step by chance. A hang shows as a single time-out, so that is enough.
const LEAST_FINAL_FAILURES: usize = 2;
const RESTARTS_OF_A_LOOP: usize = 3;

pub fn find(run: &Run) -> Vec<Found> {
    let Some(manifest) = &run.timings.manifest else { return everywhere([final_failures(run)]) };
    let mut findings = if manifest.soak.is_some() {
        vec![stopped_soak(manifest, run.summary)]
    } else if manifest.recording.is_some() {
        vec![stopped_recording(manifest.status)]
    } else {
        stopped_sweep(manifest, run.summary)
    };
    findings.extend([final_failures(run), restarts(manifest)]);
    everywhere(findings)
}

fn stopped_sweep(manifest: &Manifest, summary: &Summary) -> Vec<Option<Finding>> {
    let status = manifest.status;
    if status.is_finished() {
        return Vec::new();
    }
    let planned = &manifest.settings.workload;
    let samples = summary.variants.iter().filter_map(|row| row.n_samples).max().unwrap_or(0);
    let watched_s = summary.watched_s.unwrap_or(0.0);
    let doubt = match status {
        RunStatus::Interrupted | RunStatus::TimeLimit => {
            (summary.variants.len() < planned.variants().len()).then_some(Finding::UnmeasuredVariants)
        }
        _ => Some(Finding::BrokenSweep { status }),
    };
    vec![Some(Finding::ShortSweep { status, samples, planned: planned.samples, watched_s }), doubt]
}

/// Ctrl-C is how a robot's loop usually ends. After any other break, what the loop did next is not known.
fn stopped_recording(status: RunStatus) -> Option<Finding> {
    (!status.is_finished() && status != RunStatus::Interrupted).then_some(Finding::BrokenRecording { status })
}

/// A soak's verdict is about its whole duration, so any early end turns a pass into inconclusive.
fn stopped_soak(manifest: &Manifest, summary: &Summary) -> Option<Finding> {
    let planned_variants = manifest.settings.workload.variants().len();
    match manifest.status {
        RunStatus::Safeguard => Some(Finding::LowMemory),
        status if status.is_finished() && summary.variants.len() >= planned_variants => None,
        status => Some(Finding::ShortSoak { status }),
    }
}

/// How long the policy stayed down after the last step is not known.
fn final_failures(run: &Run) -> Option<Finding> {
    let timeline = run.observed.timeline;
    let count =
        timeline.rows.iter().rev().take_while(|&&row| timeline.steps.latency_ms(row).is_none()).count();
    let has_hung = timeline.rows.last().is_some_and(|&row| timeline.steps.status(row) == Status::Timeout);
    (count >= LEAST_FINAL_FAILURES || has_hung).then_some(Finding::FinalFailures { count })
}

fn restarts(manifest: &Manifest) -> Option<Finding> {
    (manifest.restarts > 0).then_some(Finding::Restarts {
        count: manifest.restarts,
        may_be_a_loop: manifest.restarts >= RESTARTS_OF_A_LOOP,
        has_warm_up: manifest.settings.workload.warmup > 0,
    })
}
