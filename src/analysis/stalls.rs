//! Misses that come periodically, as when a loop does some other work every so often.

use std::collections::BTreeMap;
use std::ops::Range;

use vlaprof_verdict::stats::{median, sorted};

use super::evidence::{AtRate, Observed};
use super::remedy::{Remedy, growth_ms};
use super::schedule::Timeline;
use crate::steps::{Field, pieces_of_a_step};

const FEWEST_INTERVALS: usize = 4;
/// This few stalls are enough if they are exactly alike and continue through the whole run.
const FEWEST_EXACT_INTERVALS: usize = 2;
/// An interval is regular if it is within this share of the usual one.
const TOLERANCE: f64 = 0.1;
const LEAST_REGULAR_SHARE: f64 = 0.8;

pub struct RegularStall {
    /// A log without a clock has only the next.
    period_s: Option<f64>,
    period_steps: f64,
    length_ms: f64,
    stage: Option<String>,
}

impl RegularStall {
    pub fn add_to(&self, remedy: &mut Remedy) {
        (remedy.stall_period_s, remedy.stall_period_steps) = (self.period_s, Some(self.period_steps));
        (remedy.stall_ms, remedy.stall_stage) = (Some(self.length_ms), self.stage.clone());
    }
}

/// Misses in a row, as places in the timeline.
type Stall = Range<usize>;

pub fn find(observed: &Observed, at_rate: &AtRate) -> Option<RegularStall> {
    let timeline = observed.timeline;
    // Where vlaprof made the calls, or variants take turns, a rhythm is that of the inputs.
    let is_logged_stream = timeline.has_unstated_pace() && observed.variants.len() == 1;
    if at_rate.as_loop.is_none() && !is_logged_stream {
        return None;
    }
    let clock_ms = timeline.clock_ms(true);
    let length_ms = |stall: &Stall| {
        let (first_row, span_ms) = (timeline.rows[stall.start], clock_ms[stall.end] - clock_ms[stall.start]);
        if at_rate.is_late(first_row) {
            // A step may outlast the start of the next, where the log's times are those of a schedule.
            span_ms.max(timeline.steps.latency_ms(first_row).unwrap_or(0.0))
        } else {
            span_ms - observed.pace.as_ref().map_or(0.0, |pace| pace.usual_ms)
        }
    };
    // Misses of other causes may lie between the regular ones.
    let all = all_stalls(timeline, at_rate);
    let third_longest_ms = *sorted(all.iter().map(length_ms)).iter().nth_back(2)?;
    let long: Vec<Stall> =
        all.iter().filter(|stall| length_ms(stall) >= 0.6 * third_longest_ms).cloned().collect();
    let with_period = |stalls: Vec<Stall>| Some((period(timeline, &stalls, &clock_ms)?, stalls));
    let in_step = on_the_commonest_beat(&all);
    let ((period_ms, period_steps), stalls) = [all, long, in_step].into_iter().find_map(with_period)?;
    let has_clock = timeline.steps.has(Field::StartMs) || at_rate.as_loop.is_some();
    let stall_ms = median(stalls.iter().map(length_ms))?;
    Some(RegularStall {
        period_s: has_clock.then_some(period_ms / 1000.0),
        period_steps,
        length_ms: stall_ms,
        stage: stage(timeline, &stalls, stall_ms - at_rate.budget_ms),
    })
}

fn all_stalls(timeline: Timeline, at_rate: &AtRate) -> Vec<Stall> {
    let mut has_missed: Vec<bool> = timeline.rows.iter().map(|&row| at_rate.is_late(row)).collect();
    for cause in &at_rate.gap_causes {
        has_missed[cause.place] = true;
    }
    let (mut stalls, mut start) = (Vec::new(), 0);
    for run in has_missed.chunk_by(|a, b| a == b) {
        if run[0] {
            stalls.push(start..start + run.len());
        }
        start += run.len();
    }
    stalls
}

/// Those that have another stall the commonest number of steps before or after them, if most do.
fn on_the_commonest_beat(stalls: &[Stall]) -> Vec<Stall> {
    const MOST_STRAYS_IN_A_PERIOD: usize = 2;
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    for (index, stall) in stalls.iter().enumerate() {
        for later in stalls[index + 1..].iter().take(MOST_STRAYS_IN_A_PERIOD + 1) {
            *counts.entry(later.start - stall.start).or_default() += 1;
        }
    }
    let commonest = counts.into_iter().rev().max_by_key(|&(_, count)| count);
    let Some((beat, _)) = commonest.filter(|&(_, count)| count >= FEWEST_INTERVALS) else {
        return Vec::new();
    };
    let is_a_start = |place: usize| stalls.binary_search_by_key(&place, |stall| stall.start).is_ok();
    let has_partner = |stall: &&Stall| {
        is_a_start(stall.start + beat) || stall.start.checked_sub(beat).is_some_and(is_a_start)
    };
    let in_step: Vec<Stall> = stalls.iter().filter(has_partner).cloned().collect();
    if 2 * in_step.len() > stalls.len() { in_step } else { Vec::new() }
}

/// In milliseconds and in steps, if it is regular. Each episode starts its own count.
fn period(timeline: Timeline, stalls: &[Stall], clock_ms: &[f64]) -> Option<(f64, f64)> {
    let episode = |stall: &Stall| timeline.steps.episode(timeline.rows[stall.start]);
    let pairs = || stalls.array_windows().filter(|[before, after]| episode(before) == episode(after));
    let intervals_ms: Vec<f64> =
        pairs().map(|[before, after]| clock_ms[after.start] - clock_ms[before.start]).collect();
    let intervals_steps: Vec<usize> = pairs().map(|[before, after]| after.start - before.start).collect();
    let usual_ms = median(intervals_ms.iter().copied())?;
    let usual_steps = median(intervals_steps.iter().map(|&steps| steps as f64))?;
    let is_regular = if intervals_ms.len() >= FEWEST_INTERVALS {
        let regular =
            intervals_ms.iter().filter(|&&ms| (ms - usual_ms).abs() <= TOLERANCE * usual_ms).count();
        regular as f64 >= LEAST_REGULAR_SHARE * intervals_ms.len() as f64
    } else {
        let steps_at_an_end = stalls[0].start.max(timeline.rows.len() - stalls[stalls.len() - 1].end);
        intervals_steps.len() >= FEWEST_EXACT_INTERVALS
            && intervals_steps.iter().all(|&steps| steps == intervals_steps[0])
            && steps_at_an_end <= intervals_steps[0]
    };
    is_regular.then_some((usual_ms, usual_steps))
}

/// The stage that accounts for most of a stall's extra time.
fn stage(timeline: Timeline, stalls: &[Stall], excess_ms: f64) -> Option<String> {
    let Timeline { steps, rows, .. } = timeline;
    let stalled: Vec<usize> = stalls.iter().map(|stall| rows[stall.start]).collect();
    // Work between two ticks is stored with the second.
    let following: Vec<usize> =
        stalls.iter().filter_map(|stall| rows.get(stall.start + 1).copied()).collect();
    let inside = pieces_of_a_step(steps.columns()).into_iter().map(|column| (column, &stalled));
    let between = steps.columns().iter().filter(|column| column.name.ends_with("_between_ticks_ms"));
    let grown = inside.chain(between.map(|column| (column, &following))).filter_map(|(column, own_rows)| {
        Some((column, growth_ms(steps.values(&column.name), own_rows, rows)?))
    });
    let (column, growth_ms) = grown.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (growth_ms > 0.5 * excess_ms.max(0.0)).then(|| column.stem().to_owned())
}
