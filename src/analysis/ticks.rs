//! A control loop's log, and the ticks that never came.

use super::schedule::Timeline;
use crate::schema::Field;
use crate::stats::{mean, median};
use crate::steps::LogKind;

/// Calls whose median interval is within this factor of the call period are a control loop's.
const MOST_PERIOD_RATIO: f64 = 1.25;
/// A loop whose usual interval is this many periods is not keeping the rate, gaps or none.
pub const SLOW_LOOP_PERIODS: f64 = 1.1;
/// A recorded loop is known to aim at the rate, so it is allowed only what a sleep may overshoot.
const SLOW_RECORDED_LOOP_PERIODS: f64 = 1.03;
/// Keeps the counts of a log with a wild timestamp from overflowing.
const MOST_TICKS_IN_A_GAP: f64 = 1e11;

/// A log as a loop of one period.
#[derive(Clone, Debug)]
pub struct Loop {
    pub mean_interval_ms: f64,
    /// The median interval, in periods.
    pub usual_periods: f64,
    /// The places in the timeline after which ticks are missing, and how many.
    pub gaps: Vec<(usize, usize)>,
}

impl Loop {
    /// `None` where pauses between calls mean nothing.
    pub fn find(timeline: Timeline, period_ms: f64) -> Option<Self> {
        let intervals_ms = intervals_ms(timeline);
        let usual_periods = median(intervals_ms.iter().copied())? / period_ms;
        let is_near_the_rate = (1.0 / MOST_PERIOD_RATIO..=MOST_PERIOD_RATIO).contains(&usual_periods);
        if timeline.kind == LogKind::Calls && !is_near_the_rate {
            return None;
        }
        let gaps = if timeline.kind == LogKind::Recorded {
            recorded_gaps(timeline, &intervals_ms, period_ms)
        } else {
            gaps(
                &intervals_ms,
                period_ms,
                timeline.kind == LogKind::Loop && usual_periods > SLOW_LOOP_PERIODS,
            )
        };
        Some(Self { mean_interval_ms: mean(&intervals_ms)?, usual_periods, gaps })
    }

    pub fn missing_ticks(&self) -> usize {
        self.gaps.iter().map(|(_, ticks)| ticks).sum()
    }

    pub fn missing_after(&self, place: usize) -> usize {
        self.gaps.binary_search_by_key(&place, |gap| gap.0).map_or(0, |gap| self.gaps[gap].1)
    }
}

/// Calls that are surely a loop's, and steadily too far apart, lose a tick every so often: it `falls_behind`.
fn gaps(intervals_ms: &[f64], period_ms: f64, falls_behind: bool) -> Vec<(usize, usize)> {
    let (mut gaps, mut carried_periods) = (Vec::new(), 0.0);
    for (place, interval_ms) in intervals_ms.iter().enumerate().filter(|(_, ms)| !ms.is_nan()) {
        let periods = interval_ms / period_ms + carried_periods;
        if falls_behind {
            carried_periods = (periods - periods.round().max(1.0)).max(-0.5);
        }
        if periods.round() >= 2.0 {
            gaps.push((place, periods.round().min(MOST_TICKS_IN_A_GAP) as usize - 1));
        }
    }
    gaps
}

/// Lateness adds up until it makes a tick, unless the loop catches up first.
fn recorded_gaps(timeline: Timeline, intervals_ms: &[f64], period_ms: f64) -> Vec<(usize, usize)> {
    let periods_after =
        |place: usize| intervals_ms.get(place).map(|ms| ms / period_ms).filter(|periods| !periods.is_nan());
    let (mut gaps, mut lag_periods) = (Vec::new(), 0.0f64);
    for (place, &row) in timeline.rows.iter().enumerate() {
        // No tick follows the last of an episode, but it may have hung for many periods.
        let own_periods = || (timeline.steps.get(Field::E2eMs, row).unwrap_or(0.0) / period_ms).max(1.0);
        let periods = periods_after(place).unwrap_or_else(own_periods);
        let is_made_up_at_once = periods < 2.0
            && periods_after(place + 1).is_some_and(|next| periods + next < 2.0 * SLOW_RECORDED_LOOP_PERIODS);
        if periods < 1.0 {
            // A fast stretch earns no credit against a slow one.
            lag_periods = (lag_periods + periods - 1.0).max(lag_periods.min(0.0));
        } else if periods > SLOW_RECORDED_LOOP_PERIODS && !is_made_up_at_once {
            lag_periods += periods - 1.0;
        }
        let lost = lag_periods.round();
        if lost >= 1.0 {
            gaps.push((place, lost.min(MOST_TICKS_IN_A_GAP) as usize));
            lag_periods -= lost;
        }
        if periods_after(place).is_none() {
            lag_periods = 0.0;
        }
    }
    gaps
}

/// From each step to the next, by the schedule if there is one; NaN where the loop was not meant to go on.
fn intervals_ms(timeline: Timeline) -> Vec<f64> {
    let Timeline { steps, rows, kind, .. } = timeline;
    let clock = if steps.has(Field::ScheduledMs) { Field::ScheduledMs } else { Field::StartMs };
    match kind {
        LogKind::Ticks { .. } => {
            return rows.iter().map(|&row| steps.get(Field::E2eMs, row).unwrap_or(f64::NAN)).collect();
        }
        LogKind::Measured => return Vec::new(),
        _ if !steps.has(clock) => return Vec::new(),
        _ => {}
    }
    let mut last_row_of_variant = vec![0; steps.variant_ids.len()];
    rows.iter().for_each(|&row| last_row_of_variant[steps.variant(row) as usize] = row);
    let interval_ms = |&[a, b]: &[usize; 2]| {
        // Variants that are measured one after the other are runs of their own.
        let goes_on =
            steps.episode(a) == steps.episode(b) && last_row_of_variant[steps.variant(a) as usize] != a;
        let interval_ms = steps.get(clock, b)? - steps.get(clock, a)?;
        (goes_on && interval_ms >= 0.0).then_some(interval_ms)
    };
    rows.array_windows().map(|pair| interval_ms(pair).unwrap_or(f64::NAN)).collect()
}
