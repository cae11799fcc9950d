//! Warnings on a control loop's log.

use super::{Found, Run};
use crate::findings::{Doubt, Warning, WarningCode};
use crate::text::number::{counted, short};

/// Ticks this many times as frequent as the calls should be are more likely a wrong column or unit.
const MOST_TICKS_IN_A_PERIOD: f64 = 200.0;

pub fn find(run: &Run, found: &mut Found) {
    if let Some(message) = gaps(run) {
        found.warnings.push(Warning { code: WarningCode::Gaps, message, advice: advice_on_gaps(run) });
    }
    if let Some(warning) = cold_episodes(run) {
        // It explains more than the other warnings on slow calls.
        found.warnings.insert(0, warning);
        found.has_cold_episodes = true;
    }
    let period_ms = run.summary.control_loop.call_interval_ms();
    if let (Some(pace), Some(_)) = (&run.observed.pace, run.timings.cadence.jitter())
        && pace.usual_ms * MOST_TICKS_IN_A_PERIOD < period_ms
    {
        let reason =
            format!("the loop ran at {} Hz, which is not the target rate", short(1000.0 / pace.mean_ms));
        let advice = "Check the column and --unit. If they are right, say so with --accept other_rate.";
        let doubt = Doubt::new(WarningCode::OtherRate, reason);
        found.withhold(doubt.warning(advice), doubt);
    }
}

/// A log may join several runs of a program, each with its own cold start.
fn cold_episodes(run: &Run) -> Option<Warning> {
    const COLD_FACTOR: f64 = 3.0;
    let (steps, rows) = (&run.timings.steps, run.observed.timeline.rows);
    let episodes = || rows.chunk_by(|&a, &b| steps.episode(a) == steps.episode(b));
    let later_ms = episodes().flat_map(|rows| &rows[1..]).filter_map(|&row| steps.latency_ms(row));
    let least_ms = COLD_FACTOR * later_ms.reduce(f64::max)?;
    let firsts = episodes().skip(1).map(|rows| rows[0]).filter(|&row| run.at_rate.is_miss(row));
    let cold_ms: Vec<f64> =
        firsts.filter_map(|row| steps.latency_ms(row)).filter(|&ms| ms > least_ms).collect();
    let message = format!(
        "The slowest calls, of up to {} ms, are each the first call of an episode or an appended run ({}).",
        short(cold_ms.iter().copied().reduce(f64::max)?),
        counted(cold_ms.len(), "call")
    );
    let advice =
        "If the robot makes such a call before it moves, mark it as warmup in a phase column.".into();
    Some(Warning { code: WarningCode::ColdStart, message, advice })
}

fn advice_on_gaps(run: &Run) -> String {
    const MOST_TICKS: f64 = 0.75;
    let between_ticks = if run.is_lerobots_loop() {
        "Time was lost between ticks, where LeRobot sleeps: look for a busy core, or a thread that holds Python's lock."
    } else if run.timings.recording().is_some() {
        "Time was lost between ticks: look for too long a sleep, or work outside tick(). Before a pause on purpose, \
         call loop.new_episode()."
    } else {
        WarningCode::Gaps.advice()
    };
    // Start times alone do not show where the time went.
    if run.timings.cadence.jitter().is_some() {
        return between_ticks.into();
    }
    let causes = || run.at_rate.gap_causes.iter();
    let inside: usize = causes().filter(|cause| cause.is_inside_step).map(|cause| cause.missing_ticks).sum();
    let share_inside = inside as f64 / causes().map(|cause| cause.missing_ticks).sum::<usize>() as f64;
    if share_inside >= MOST_TICKS {
        "The time was lost inside slow ticks, so make those shorter.".into()
    } else if share_inside > 1.0 - MOST_TICKS {
        format!("Slow ticks account for {inside} of them, and not for the rest. {between_ticks}")
    } else {
        between_ticks.into()
    }
}

fn gaps(run: &Run) -> Option<String> {
    let found = run.at_rate.as_loop.as_ref()?;
    let longest = found.gaps.iter().map(|(_, ticks)| *ticks).max()?;
    Some(format!(
        "{} never came, in {}; the longest lasted {} s. Each counts as a miss.",
        counted(found.missing_ticks(), "tick"),
        counted(found.gaps.len(), "gap"),
        short(longest as f64 * run.summary.control_loop.call_interval_ms() / 1000.0)
    ))
}
