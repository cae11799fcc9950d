//! Warnings on a control loop's log.

use super::{Found, Run};
use crate::schema::{Doubt, Warning, WarningCode};
use crate::text::number::{counted, short};

/// Ticks this many times as frequent as the calls should be are more likely a wrong column or unit.
const MOST_TICKS_IN_A_PERIOD: f64 = 200.0;

pub fn find(run: &Run, found: &mut Found) {
    if let Some(message) = gaps(run) {
        let mut warning = Warning::new(WarningCode::Gaps, message);
        if run.timings.recording().is_some() {
            warning.advice = advice_on_recorded_gaps(run).into();
        }
        found.warnings.push(warning);
    }
    let period_ms = run.summary.control_loop.call_interval_ms();
    if let (Some(pace), Some(_)) = (&run.observed.pace, run.timings.cadence.jitter())
        && pace.usual_ms * MOST_TICKS_IN_A_PERIOD < period_ms
    {
        let reason =
            format!("the loop ran at {} Hz, which is not the rate in question", short(1000.0 / pace.mean_ms));
        let advice = "Check the column and --unit. If they are right, say so with --accept other_rate.";
        let doubt = Doubt::new(WarningCode::OtherRate, reason);
        found.withhold(doubt.warning(advice), doubt);
    }
}

fn advice_on_recorded_gaps(run: &Run) -> &'static str {
    let follows_a_late_tick =
        |&(place, _): &(usize, usize)| run.at_rate.is_miss(run.observed.timeline.rows[place]);
    if run.at_rate.as_loop.iter().flat_map(|found| &found.gaps).all(follows_a_late_tick) {
        "They fell due while a slow tick was still running."
    } else {
        "Time was lost between ticks: look for too long a sleep, or work outside tick(). Before a pause on purpose, \
         call loop.new_episode()."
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
