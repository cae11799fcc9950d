//! From when each call was due to its result, at the rate being judged.

use vlaprof_verdict::stats::{mean, median};

use crate::steps::{Cadence, Due, Field, StepKind, Steps};

/// Timestamps are often rounded to this.
const CLOCK_RESOLUTION_MS: f64 = 1.0;

/// The measured steps of all variants, in time order.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    pub steps: &'a Steps,
    pub cadence: Cadence,
    pub rows: &'a [usize],
    /// The time from one call to the next that the steps were driven at, if they kept a schedule.
    pub driven_interval_ms: Option<f64>,
    /// Each call held up the next, and no schedule shows the deadlines that passed meanwhile.
    pub hides_overruns: bool,
}

impl<'a> Timeline<'a> {
    pub fn new(steps: &'a Steps, cadence: Cadence, rows: &'a [usize]) -> Self {
        let mut timeline = Self { steps, cadence, rows, driven_interval_ms: None, hides_overruns: false };
        if timeline.is_scheduled() {
            let gaps_ms: Vec<f64> = timeline.gaps_ms(Field::ScheduledMs).filter(|&ms| ms > 0.0).collect();
            // The median leaves out pauses, and the mean of what is near it undoes the rounding of timestamps.
            let usual_ms = median(gaps_ms.iter().copied()).unwrap_or(0.0);
            let near: Vec<f64> =
                gaps_ms.into_iter().filter(|ms| (ms / usual_ms - 1.0).abs() < 0.25).collect();
            timeline.driven_interval_ms = mean(&near);
        } else if cadence.step == StepKind::Call {
            timeline.hides_overruns = timeline.can_be_rescheduled() || !timeline.is_concurrent();
        }
        timeline
    }

    pub fn is_scheduled(&self) -> bool {
        self.steps.has(Field::ScheduledMs) && self.steps.has(Field::StartMs)
    }

    /// Whether the calls could have come at any other time, since vlaprof chose when to make them.
    pub fn can_be_rescheduled(&self) -> bool {
        self.cadence.due == Due::AsMade
    }

    /// Whether the calls came at a pace of their own, which no schedule states.
    pub fn has_unstated_pace(&self) -> bool {
        self.cadence == Cadence::LOGGED_CALLS && !self.is_scheduled()
    }

    /// Whether another rate changes more than the budget: a backlog, or the ticks that are due.
    pub fn depends_on_the_rate(&self) -> bool {
        self.is_scheduled() || self.cadence.step == StepKind::Delay
    }

    fn gaps_ms(&self, field: Field) -> impl Iterator<Item = f64> {
        self.rows
            .array_windows()
            .filter_map(move |&[a, b]| Some(self.steps.get(field, b)? - self.steps.get(field, a)?))
    }

    pub fn busy_ms(&self, row: usize) -> f64 {
        self.steps.get(Field::E2eMs, row).unwrap_or(0.0)
    }

    fn measured_wait_ms(&self, row: usize) -> f64 {
        let times_ms = self.steps.get(Field::ScheduledMs, row).zip(self.steps.get(Field::StartMs, row));
        times_ms.map_or(0.0, |(due_ms, start_ms)| (start_ms - due_ms).max(0.0))
    }

    /// Where calls often overlap they do not wait for each other, so what they waited for is not known.
    pub fn is_concurrent(&self) -> bool {
        let overlaps = |&[a, b]: &[usize; 2]| {
            let gap_ms = self.steps.get(Field::StartMs, b)? - self.steps.get(Field::StartMs, a)?;
            Some(gap_ms >= 0.0 && gap_ms + CLOCK_RESOLUTION_MS < self.busy_ms(a))
        };
        4 * self.rows.array_windows().filter(|pair| overlaps(pair) == Some(true)).count() > self.rows.len()
    }

    /// How far the schedule stretches for calls `interval_ms` apart; `None` if the measured waits stand.
    pub fn stretch_for(&self, interval_ms: f64) -> Option<f64> {
        let stretch = interval_ms / self.driven_interval_ms?;
        let is_another_rate = (stretch - 1.0).abs() > 1e-4;
        (is_another_rate && !self.is_concurrent()).then_some(stretch)
    }

    /// By row, with infinity for a failed step: it is later than any deadline.
    ///
    /// How long a call waited for earlier calls depends on the rate. So for another rate the waits are recalculated,
    /// and each call keeps only the part of its lateness that earlier calls did not cause.
    pub fn response_times_ms(&self, interval_ms: f64) -> Vec<f64> {
        let stretch = self.stretch_for(interval_ms);
        let mut responses_ms = vec![f64::NAN; self.steps.len()];
        let mut previous: Option<(usize, f64)> = None;
        for &row in self.rows {
            let mut waited_ms = self.measured_wait_ms(row);
            if let Some(stretch) = stretch
                && let Some((before, its_wait_ms)) = previous
                && let Some(gap_ms) = self.due_gap_ms(before, row)
            {
                let measured_backlog_ms = self.measured_wait_ms(before) + self.busy_ms(before) - gap_ms;
                let backlog_ms = its_wait_ms + self.busy_ms(before) - stretch * gap_ms;
                waited_ms = (waited_ms - measured_backlog_ms.max(0.0)).max(0.0) + backlog_ms.max(0.0);
            }
            responses_ms[row] = self.steps.latency_ms(row).map_or(f64::INFINITY, |ms| ms + waited_ms);
            previous = Some((row, waited_ms));
        }
        responses_ms
    }

    fn due_gap_ms(&self, before: usize, row: usize) -> Option<f64> {
        let gap_ms = self.steps.get(Field::ScheduledMs, row)? - self.steps.get(Field::ScheduledMs, before)?;
        (gap_ms > 0.0 && self.steps.episode(before) == self.steps.episode(row)).then_some(gap_ms)
    }

    /// For calls that are not a loop's, or that kept a schedule.
    pub fn watched_ms(&self) -> f64 {
        self.clock_ms(self.is_scheduled())[self.rows.len()]
    }

    /// How long the steps had been watched when each began, and then when the last had ended. Without start times
    /// that is the sum of their own. A long pause counts only in a loop, which should not have made it.
    pub fn clock_ms(&self, is_loop: bool) -> Vec<f64> {
        let usual_gap_ms = median(self.gaps_ms(Field::StartMs)).unwrap_or(0.0).max(0.0);
        let longest_idle_ms = if is_loop { f64::INFINITY } else { 10.0 * usual_gap_ms };
        let gap_ms = |row: usize, next: usize| {
            let gap_ms = self.steps.get(Field::StartMs, next)? - self.steps.get(Field::StartMs, row)?;
            // A clock that mostly stands still is too coarse to tell a gap from idling.
            let is_known = gap_ms >= 0.0 && (is_loop || usual_gap_ms > 0.0);
            (is_known && self.steps.episode(row) == self.steps.episode(next)).then_some(gap_ms)
        };
        let mut clock_ms = vec![0.0];
        for (place, &row) in self.rows.iter().enumerate() {
            let covered_ms = match self.rows.get(place + 1).and_then(|&next| gap_ms(row, next)) {
                // vlaprof's own calls never overlap, so each covers at least its own latency.
                Some(gap_ms) if self.can_be_rescheduled() && gap_ms < self.busy_ms(row) => self.busy_ms(row),
                Some(gap_ms) => gap_ms.min(self.busy_ms(row) + longest_idle_ms),
                None => self.busy_ms(row),
            };
            clock_ms.push(clock_ms[place] + covered_ms);
        }
        clock_ms
    }
}
