//! Warnings on how a run ended. A run that its user cut short is a valid smaller one; one that broke off is not.

use super::{Found, Run};
use crate::analysis::Summary;
use crate::findings::{Warning, WarningCode};
use crate::run::{Manifest, RunStatus};
use crate::settings::{Layered, WorkloadSettings};
use crate::steps::Status;
use crate::text::number::{counted, plain};

/// One error may fall on the last step by chance. A hang shows as a single time-out, so that is enough.
const LEAST_FINAL_FAILURES: usize = 2;
const RESTARTS_OF_A_LOOP: usize = 3;

pub fn find(run: &Run, found: &mut Found) {
    let manifest = run.timings.manifest.as_ref();
    match manifest {
        Some(manifest) if manifest.soak.is_some() => stopped_soak(manifest, found),
        Some(manifest) if manifest.recording.is_some() => stopped_recording(manifest, found),
        Some(manifest) => stopped_sweep(manifest, run.summary, found),
        None => {}
    }
    final_failures(run, found);
    found.warn(WarningCode::Restarts, manifest.and_then(restarts));
}

fn cause(status: RunStatus) -> Option<&'static str> {
    match status {
        RunStatus::Complete | RunStatus::Settled => None,
        RunStatus::Running => Some("was killed or is still going"),
        RunStatus::Interrupted => Some("was interrupted"),
        RunStatus::TimeLimit => Some("reached its time limit"),
        RunStatus::Failed | RunStatus::Safeguard => Some("stopped on an error"),
    }
}

fn stopped_sweep(manifest: &Manifest, summary: &Summary, found: &mut Found) {
    let rows = &summary.variants;
    let Some(cause) = cause(manifest.status) else { return };
    let planned = manifest.workload().unwrap_or_else(|_| WorkloadSettings::defaults());
    let samples = rows.iter().filter_map(|row| row.n_samples).max().unwrap_or(0);
    let message = match planned.samples {
        Some(planned) => format!("The run {cause}; this covers {samples} of its {planned} samples."),
        None => {
            let (samples, watched_s) = (counted(samples, "sample"), plain(summary.watched_s.unwrap_or(0.0)));
            format!("The run {cause}; this covers {samples}, in {watched_s} s.")
        }
    };
    found.warn(WarningCode::IncompleteRun, Some(message));
    if !matches!(manifest.status, RunStatus::Interrupted | RunStatus::TimeLimit) {
        found.doubt_all(WarningCode::IncompleteRun, &format!("the run {cause}"));
    } else if rows.len() < planned.variants().len() {
        found.doubt_all(WarningCode::IncompleteRun, "the run stopped before it had measured every variant");
    }
}

/// Ctrl-C is how a robot's loop usually ends. After any other break, what the loop did next is not known.
fn stopped_recording(manifest: &Manifest, found: &mut Found) {
    let Some(cause) = cause(manifest.status).filter(|_| manifest.status != RunStatus::Interrupted) else {
        return;
    };
    found.warnings.push(Warning {
        advice: "To judge the ticks that were recorded, give --accept incomplete_run.".into(),
        ..Warning::new(WarningCode::IncompleteRun, format!("The recording {cause}."))
    });
    found.doubt_all(WarningCode::IncompleteRun, &format!("the recording {cause}"));
}

/// A soak's verdict is about its whole duration, so any early end turns a pass into inconclusive.
fn stopped_soak(manifest: &Manifest, found: &mut Found) {
    let planned_variants = manifest.workload().map_or(0, |planned| planned.variants().len());
    let reason = match cause(manifest.status) {
        Some(_) if manifest.status == RunStatus::Safeguard => {
            let message = "The soak was stopped early, because the host's memory was running out.";
            found.warn(WarningCode::Safeguard, Some(message.into()));
            return found
                .doubt_all(WarningCode::Safeguard, "the soak was stopped before the host's memory ran out");
        }
        Some(cause) => format!("soak {cause}"),
        None if found.doubts.len() < planned_variants => {
            "soak ended before it had measured every variant".into()
        }
        None => return,
    };
    found.warnings.push(Warning {
        advice: "Soak again with a long enough --duration, and let it finish.".into(),
        ..Warning::new(WarningCode::IncompleteRun, format!("The {reason}."))
    });
    found.doubt_all(WarningCode::IncompleteRun, &format!("the {reason}"));
}

/// How long the policy stayed down after the last step is not known.
fn final_failures(run: &Run, found: &mut Found) {
    let timeline = run.observed.timeline;
    let failures =
        timeline.rows.iter().rev().take_while(|&&row| timeline.steps.latency_ms(row).is_none()).count();
    let has_hung = timeline.rows.last().is_some_and(|&row| timeline.steps.status(row) == Status::Timeout);
    if failures < LEAST_FINAL_FAILURES && !has_hung {
        return;
    }
    let steps = counted(failures, "failure");
    found.doubt_all(WarningCode::IncompleteRun, &format!("the run ended with {steps} in a row"));
    if found.warnings.iter().all(|warning| warning.code != WarningCode::IncompleteRun) {
        let message =
            format!("The run ended with {steps} in a row, and the policy was not seen to work again.");
        found.warnings.push(Warning {
            advice: WarningCode::FailedSteps.advice().into(),
            ..Warning::new(WarningCode::IncompleteRun, message)
        });
    }
}

fn restarts(manifest: &Manifest) -> Option<String> {
    let times = counted(manifest.restarts, "time");
    let warmth = match manifest.settings.get("warmup") {
        Some(warmup) if *warmup == 0 => "With --warmup 0, its cold calls count as measured",
        _ => "It was warmed up again each time",
    };
    match manifest.restarts {
        0 => None,
        1..RESTARTS_OF_A_LOOP => Some(format!("The policy was lost and restarted {times}. {warmth}.")),
        _ => {
            Some(format!("The policy was lost and restarted {times}, which may be a restart loop. {warmth}."))
        }
    }
}
