//! A control loop's log, and the ticks that never came. Tables, printed logs, bags and recordings share one rule.

use vlaprof_verdict::stats::{mean, median, robust_deviation};

use super::schedule::Timeline;
use crate::steps::{Cadence, Due, Field, StepKind};

/// An interval of up to this many periods is on time, since a sleep overshoots a little.
pub const ON_TIME_PERIODS: f64 = 1.03;
/// Keeps the counts of a log with a wild timestamp from overflowing.
const MOST_TICKS_IN_A_GAP: f64 = 1e11;

/// The places in the timeline after which ticks are missing, and how many.
pub type Gaps = Vec<(usize, usize)>;

/// A log that is surely a loop's, as a loop of one period.
#[derive(Clone, Debug)]
pub struct Loop {
    pub gaps: Gaps,
}

/// Where the time of one gap went.
#[derive(Clone, Copy)]
pub struct GapCause {
    /// The step that lost most of it, in the timeline. Delays add up, so the gap itself may come later.
    pub place: usize,
    pub missing_ticks: usize,
    /// Or else the time was lost after the step.
    pub is_inside_step: bool,
}

impl Loop {
    /// `None` where pauses between calls mean nothing, or may mean nothing.
    pub fn find(pace: &Pace, period_ms: f64) -> Option<Self> {
        if !pace.may_be_a_benchmark || pace.keeps(period_ms) {
            return Some(Self { gaps: pace.lost_ticks(period_ms) });
        }
        // A loop near the rate may be slower on purpose, so only its stalls are sure.
        let is_near_the_rate = (pace.usual_ms / period_ms).round() == 1.0;
        (is_near_the_rate && pace.waits_for_a_timer)
            .then(|| Self { gaps: pace.lost_ticks(period_ms.max(pace.usual_ms)) })
    }

    pub fn missing_ticks(&self) -> usize {
        self.gaps.iter().map(|(_, ticks)| ticks).sum()
    }

    pub fn missing_after(&self, place: usize) -> usize {
        self.gaps.binary_search_by_key(&place, |gap| gap.0).map_or(0, |gap| self.gaps[gap].1)
    }
}

/// When the calls of a log came, whatever rate they are judged at.
pub struct Pace {
    /// Nothing but its clock says that it is a loop.
    pub may_be_a_benchmark: bool,
    /// From each step to the next; NaN where the loop was not meant to go on.
    intervals_ms: Vec<f64>,
    /// How long each step kept the loop waiting.
    busy_ms: Vec<f64>,
    /// The step of the clock's rounding.
    pub resolution_ms: f64,
    pub mean_ms: f64,
    /// The interval, apart from stalls.
    pub usual_ms: f64,
    /// The intervals are steadier than the calls in them.
    waits_for_a_timer: bool,
    pub is_back_to_back: bool,
}

impl Pace {
    /// `None` without a clock, and for the calls that vlaprof made itself.
    pub fn of(timeline: Timeline, resolution_ms: f64) -> Option<Self> {
        /// A benchmark's own work between two calls is at most this share of a call, and a millisecond.
        const MOST_IDLE_SHARE: f64 = 0.1;
        let Timeline { steps, rows, cadence, .. } = timeline;
        let intervals_ms = intervals_ms(timeline);
        let (mean_ms, median_ms) = (mean(&intervals_ms)?, median(intervals_ms.iter().copied())?);
        // The median of rounded intervals is rounded too, and their mean is not.
        let near_ms: Vec<f64> =
            intervals_ms.iter().copied().filter(|ms| (ms - median_ms).abs() < 1.5 * resolution_ms).collect();
        let usual_ms = mean(&near_ms).unwrap_or(median_ms);

        let blocks_the_loop = cadence.step != StepKind::Delay && !timeline.is_concurrent();
        let own_ms = |&row: &usize| steps.get(Field::E2eMs, row).filter(|_| blocks_the_loop).unwrap_or(0.0);
        let busy_ms: Vec<f64> = rows.iter().map(own_ms).collect();
        let call_ms = median(busy_ms.iter().copied())?;
        let waits_for_a_timer = 2.0 * robust_deviation(&intervals_ms, median_ms)?
            < robust_deviation(&busy_ms, call_ms)?
            && median_ms > resolution_ms;
        let is_back_to_back = cadence == Cadence::LOGGED_CALLS
            && !waits_for_a_timer
            && usual_ms < (1.0 + MOST_IDLE_SHARE) * mean_of_usual(&busy_ms, call_ms) + 1.0;
        Some(Self {
            may_be_a_benchmark: cadence.due == Due::Unknown,
            intervals_ms,
            busy_ms,
            resolution_ms,
            mean_ms,
            usual_ms,
            waits_for_a_timer,
            is_back_to_back,
        })
    }

    /// From a step's start to the next one's. The last of an episode has only its own time.
    pub fn span_ms(&self, place: usize) -> f64 {
        self.intervals_ms.get(place).copied().filter(|ms| !ms.is_nan()).unwrap_or(self.busy_ms[place])
    }

    /// The ticks that came in a second. An episode's last tick counts too, and so does one that never ended.
    pub fn loop_hz(&self, hang_ms: f64) -> f64 {
        let count = self.busy_ms.len();
        let mut overrun_ms = 0.0;
        for (place, &busy_ms) in self.busy_ms.iter().enumerate() {
            if self.intervals_ms.get(place).is_none_or(|ms| ms.is_nan()) {
                let span_ms = if place + 1 == count { busy_ms.max(hang_ms) } else { busy_ms };
                overrun_ms += (span_ms - self.mean_ms).max(0.0);
            }
        }
        1000.0 / (self.mean_ms + overrun_ms / count as f64)
    }

    pub fn gap_causes(&self, gaps: &[(usize, usize)], period_ms: f64) -> Vec<GapCause> {
        let (mut causes, mut first_place) = (Vec::new(), 0);
        for &(gap_place, missing_ticks) in gaps {
            let longest =
                (first_place..=gap_place).max_by(|&a, &b| self.span_ms(a).total_cmp(&self.span_ms(b)));
            let place = longest.unwrap_or(gap_place);
            let (overrun_ms, idle_ms) =
                (self.busy_ms[place] - period_ms, self.span_ms(place) - self.busy_ms[place]);
            // After an overrun, a loop may wait for the next beat of its timer.
            let is_inside_step = overrun_ms > 0.0 && idle_ms <= overrun_ms.max(period_ms);
            causes.push(GapCause { place, missing_ticks, is_inside_step });
            first_place = gap_place + 1;
        }
        causes
    }

    /// Whether so many calls come one period apart that only a loop at that rate explains it.
    fn keeps(&self, period_ms: f64) -> bool {
        const LEAST_SHARE_OF_CALLS: f64 = 0.25;
        const TOLERANCE: f64 = 0.05;
        // A very coarse clock shows the period only in the mean.
        if 2.0 * self.resolution_ms > period_ms {
            return (self.usual_ms / period_ms - 1.0).abs() <= TOLERANCE && !self.is_back_to_back;
        }
        let tolerance_ms = (TOLERANCE * period_ms).max(self.resolution_ms / 2.0);
        let known = || self.intervals_ms.iter().filter(|ms| !ms.is_nan());
        let on_the_beat = known().filter(|ms| (*ms - period_ms).abs() <= tolerance_ms).count();
        on_the_beat as f64 >= LEAST_SHARE_OF_CALLS * known().count() as f64
    }

    /// Small delays add up, unless the loop catches up first. The delay, rounded to whole periods, is the missed ticks.
    pub fn lost_ticks(&self, period_ms: f64) -> Gaps {
        // A fast stretch earns no credit against a slow one, beyond what the clock's rounding explains.
        let rounding_periods = self.resolution_ms / period_ms;
        let first_lag_periods = if rounding_periods > 1.0 { -rounding_periods } else { 0.0 };
        let periods_after = |place: usize| {
            // The judge counts the deadlines that pass during a benchmark's slow call, as one event.
            let overrun_ms = if self.is_back_to_back { self.busy_ms.get(place)? - period_ms } else { 0.0 };
            let interval_ms = self.intervals_ms.get(place).filter(|ms| !ms.is_nan())?;
            Some((interval_ms - overrun_ms.max(0.0)) / period_ms)
        };
        let (mut gaps, mut lag_periods, mut is_making_up) = (Vec::new(), first_lag_periods, false);
        for (place, busy_ms) in self.busy_ms.iter().enumerate() {
            if std::mem::take(&mut is_making_up) {
                continue;
            }
            // No tick follows the last of an episode, but it may have hung for many periods.
            let own_periods = if self.is_back_to_back { 1.0 } else { (busy_ms / period_ms).max(1.0) };
            let mut late_periods = periods_after(place).unwrap_or(own_periods) - 1.0;
            let next_periods = periods_after(place).and(periods_after(place + 1));
            if let Some(next_periods) = next_periods
                && (ON_TIME_PERIODS - 1.0..1.0).contains(&late_periods)
                && 1.0 + late_periods + next_periods < 2.0 * ON_TIME_PERIODS
            {
                // The next tick makes up for this one at once, so the two count together.
                is_making_up = true;
                late_periods = (late_periods + next_periods - 1.0).min(0.0);
            }
            if late_periods < 0.0 {
                lag_periods = (lag_periods + late_periods).max(lag_periods.min(-rounding_periods));
            } else if late_periods > ON_TIME_PERIODS - 1.0 {
                lag_periods += late_periods;
            }
            let lost = lag_periods.round();
            if lost >= 1.0 {
                gaps.push((place, lost.min(MOST_TICKS_IN_A_GAP) as usize));
                lag_periods -= lost;
            }
            if periods_after(place).is_none() {
                lag_periods = first_lag_periods;
            }
        }
        gaps
    }
}

/// The mean of the calls that are no stalls.
fn mean_of_usual(calls_ms: &[f64], median_ms: f64) -> f64 {
    let usual_ms: Vec<f64> = calls_ms.iter().copied().filter(|&ms| ms <= 2.0 * median_ms).collect();
    mean(&usual_ms).unwrap_or(median_ms).max(median_ms)
}

/// By the schedule, if there is one.
fn intervals_ms(timeline: Timeline) -> Vec<f64> {
    let Timeline { steps, rows, cadence, .. } = timeline;
    if cadence.jitter().is_some() {
        return rows.iter().map(|&row| steps.get(Field::E2eMs, row).unwrap_or(f64::NAN)).collect();
    }
    let clock = if steps.has(Field::ScheduledMs) { Field::ScheduledMs } else { Field::StartMs };
    if cadence.due == Due::AsMade || !steps.has(clock) {
        return Vec::new();
    }
    let interval_ms = |&[a, b]: &[usize; 2]| {
        let interval_ms = steps.get(clock, b)? - steps.get(clock, a)?;
        (steps.episode(a) == steps.episode(b) && interval_ms >= 0.0).then_some(interval_ms)
    };
    rows.array_windows().map(|pair| interval_ms(pair).unwrap_or(f64::NAN)).collect()
}
