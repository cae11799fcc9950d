//! What a log leaves unexplained. If that could change the verdict, it turns a pass into inconclusive.

use vlaprof_logs::{Effect, Unread};
use vlaprof_verdict::{ControlLoop, Mode, Verdict};

use super::Run;
use crate::analysis::ticks::{ON_TIME_PERIODS, Pace};
use crate::findings::{Finding, Found};

pub fn find(run: &Run) -> Vec<Found> {
    let mut findings = unread_parts(run);
    if let Some(pace) = &run.observed.pace {
        findings.extend(pauses(run, pace));
        let ticks = run.at_rate.late_by_rounding;
        if !passes_with_misses(run, ticks) {
            findings.push(Finding::RoundedClock { resolution_ms: pace.resolution_ms, ticks });
        }
    }
    findings.into_iter().map(Found::from).collect()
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

fn unread_parts(run: &Run) -> Vec<Finding> {
    let all = &run.timings.unread;
    let misses = |unread: &Unread| match unread.effect {
        Effect::Misses(count) | Effect::OtherRows(count) => count,
        _ => 0,
    };
    let has_room = passes_with_misses(run, all.iter().map(misses).sum());
    let relevant: Vec<&Unread> = all.iter().filter(|unread| misses(unread) == 0 || !has_room).collect();
    if relevant.is_empty() {
        return Vec::new();
    }
    let without_it = run.observed.verdict_with(run.at_rate, None, 0, run.settings);
    let finding = |unread: Unread| match unread.effect {
        Effect::OtherRows(_) => Finding::RowsWithoutATime { unread, without_it },
        Effect::Silence => Finding::SilentLog { unread, without_it },
        _ => Finding::UnreadPart { unread, without_it },
    };
    relevant.into_iter().cloned().map(finding).collect()
}

/// Pauses between a benchmark's calls are harmless. In a control loop, the same pauses would be missed ticks.
fn pauses(run: &Run, pace: &Pace) -> Vec<Finding> {
    if !pace.may_be_a_benchmark {
        return Vec::new();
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
    let is_slower = pace.usual_ms > ON_TIME_PERIODS * period_ms && !pace.is_back_to_back;
    // A benchmark that states its own schedule is replayed at the rate in question.
    let is_replayed = run.at_rate.as_loop.is_none() && run.observed.timeline.stretch_for(period_ms).is_some();
    let mut findings = Vec::new();
    if is_slower && !is_replayed && ticks_that_matter(period_ms).is_some() {
        findings.push(Finding::SlowLog { hz: 1000.0 / pace.mean_ms });
    }
    if let Some(lost_ticks) = ticks_that_matter(if is_slower { pace.usual_ms } else { period_ms }) {
        findings.push(Finding::PausesInALog { lost_ticks });
    }
    findings
}
