//! What a log leaves unexplained. If that could change the verdict, it turns a pass into inconclusive.

use vlaprof_logs::{Effect, Unread};

use super::{Found, Run};
use crate::analysis::ticks::{ON_TIME_PERIODS, Pace};
use crate::findings::{Doubt, WarningCode};
use crate::judge::{ControlLoop, Mode, Verdict};
use crate::text::number::{counted, short};

const IF_A_BENCHMARK: &str = "If the file is a benchmark and not a control loop, give --calls-only.";

pub fn find(run: &Run, found: &mut Found) {
    weigh_unread(run, found);
    if let Some(pace) = &run.observed.pace {
        weigh_pauses(run, pace, found);
        weigh_rounding(run, pace, found);
    }
}

/// A robot that plays chunks may ask for them later than its mode assumes, as long as one lasts until the next.
fn longest_interval_ms(control: &ControlLoop) -> f64 {
    let ticks = if control.mode == Mode::Step { 1.0 } else { f64::from(control.chunk_actions()) };
    control.call_interval_ms().max(ticks * control.period_ms())
}

/// Whether the calls would still pass if `unknown` more of them had missed.
fn passes_with_misses(run: &Run, unknown: usize) -> bool {
    // The unknown ones may be among the calls that were read, so they are scaled up to keep their share.
    let calls = run.observed.timeline.rows.len();
    let misses = unknown * calls / calls.saturating_sub(unknown).max(1);
    unknown == 0 || run.observed.verdict_with(run.at_rate, None, misses, run.settings) == Verdict::Pass
}

fn weigh_unread(run: &Run, found: &mut Found) {
    let all = &run.timings.unread;
    let misses = |unread: &Unread| match unread.effect {
        Effect::Misses(count) | Effect::OtherRows(count) => count,
        _ => 0,
    };
    let has_room = passes_with_misses(run, all.iter().map(misses).sum());
    for unread in all.iter().filter(|unread| misses(unread) == 0 || !has_room) {
        let code = match unread.effect {
            Effect::OtherRows(_) => WarningCode::MixedRows,
            Effect::Silence => WarningCode::IncompleteRun,
            _ => WarningCode::UnreadEvidence,
        };
        let without = match run.observed.verdict_with(run.at_rate, None, 0, run.settings) {
            Verdict::Pass => "pass",
            Verdict::Inconclusive => "be inconclusive",
            Verdict::Fail => "fail",
        };
        let doubt = Doubt::new(code, &unread.reason);
        found.withhold(doubt.warning(&format!("What was read would {without}. {}", unread.advice)), doubt);
    }
}

/// Pauses between a benchmark's calls are harmless. In a control loop, the same pauses would be missed ticks.
fn weigh_pauses(run: &Run, pace: &Pace, found: &mut Found) {
    if !pace.may_be_a_benchmark {
        return;
    }
    let counted_ticks = run.at_rate.as_loop.as_ref().map_or(0, |as_loop| as_loop.missing_ticks());
    let ticks_that_matter = |period_ms: f64| {
        let gaps = pace.lost_ticks(period_ms);
        let ticks: usize = gaps.iter().map(|(_, ticks)| ticks).sum();
        let verdict = |gaps| run.observed.verdict_with(run.at_rate, gaps, 0, run.settings);
        let matters = ticks > counted_ticks && verdict(Some(&gaps)) > verdict(None);
        matters.then_some(ticks)
    };
    let period_ms = longest_interval_ms(&run.summary.control_loop);
    let mean_hz = short(1000.0 / pace.mean_ms);
    let is_slower = pace.usual_ms > ON_TIME_PERIODS * period_ms && !pace.is_back_to_back;
    // A benchmark that states its own schedule is replayed at the rate in question.
    let is_replayed = run.at_rate.as_loop.is_none() && run.observed.timeline.stretch_for(period_ms).is_some();
    if is_slower && !is_replayed && ticks_that_matter(period_ms).is_some() {
        let reason = format!("the calls came at {mean_hz} Hz, which is below the target rate");
        let advice = format!(
            "If this control loop logged every call, it does not meet the rate, and the time is lost between \
                its calls, as in too long a sleep. {IF_A_BENCHMARK}"
        );
        let doubt = Doubt::new(WarningCode::OtherRate, reason);
        found.withhold(doubt.warning(&advice), doubt);
    }
    if let Some(ticks) = ticks_that_matter(if is_slower { pace.usual_ms } else { period_ms }) {
        let reason = format!("a control loop would have lost {} between these calls", counted(ticks, "tick"));
        let advice = format!("If the loop paused on purpose, log an episode column. {IF_A_BENCHMARK}");
        let doubt = Doubt::new(WarningCode::UnreadEvidence, reason);
        found.withhold(doubt.warning(&advice), doubt);
    }
}

fn weigh_rounding(run: &Run, pace: &Pace, found: &mut Found) {
    let unknown = run.at_rate.late_by_rounding;
    if !passes_with_misses(run, unknown) {
        let reason = format!(
            "the timestamps are rounded to {} ms, so {} may have been late",
            short(pace.resolution_ms),
            counted(unknown, "tick")
        );
        let advice = "Log the timestamps with more digits, or allow a tick more delay with --jitter.";
        let doubt = Doubt::new(WarningCode::UnreadEvidence, reason);
        found.withhold(doubt.warning(advice), doubt);
    }
}
