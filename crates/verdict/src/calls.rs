//! The evidence on one variant, the same from a sweep, a soak or a table, and its misses against a budget.

use std::sync::Arc;

use super::Criteria;
use super::back_to_back::BackToBack;
use super::bounds::MissCount;
use super::misses::Misses;
use crate::stats::binomial::ALPHA;
use crate::stats::correlation::ranks_and_sorted;
use crate::stats::dependence::{Dependence, Layout};

/// Keeps the counts of a log with a wild latency from overflowing.
const MOST_DEADLINES_IN_A_CALL: f64 = 1e11;

pub struct Calls {
    /// Each call's time from when it was due, in time order. A failed call counts as infinitely late.
    response_ms: Vec<f64>,
    sorted_ms: Vec<f64>,
    slowest_ms: Option<f64>,
    layout: Layout,
    /// A run without misses cannot show how misses cluster. The autocorrelation of the latencies' ranks still can.
    of_ranks: Dependence,
    /// Calls that were never made, and have no place among the others.
    never_made: usize,
    /// How long each call kept its caller waiting, even if it failed. It is empty where a schedule or a loop's clock
    /// already shows the deadlines that passed meanwhile.
    pub busy_ms: Vec<f64>,
    /// The longest time from an observation to the sending of an action that came from it.
    pub oldest_action_ms: Option<f64>,
    /// Only for calls that vlaprof made without a schedule.
    pub back_to_back: Option<Arc<BackToBack>>,
}

/// The further deadlines that pass during long calls.
#[derive(Default)]
struct Overruns {
    deadlines: usize,
    /// How much they add to the sum of the squares of each call's missed deadlines.
    squares: f64,
    /// The most misses in a row, with these.
    longest_run: usize,
}

impl Calls {
    /// `input_of_call` tells which calls had the same input.
    pub fn new(response_ms: Vec<f64>, input_of_call: &[u32], never_made: usize) -> Self {
        let layout = Layout::new(input_of_call);
        let (ranks, sorted_ms) = ranks_and_sorted(&response_ms);
        let of_ranks = layout.dependence(&ranks);
        Self {
            slowest_ms: sorted_ms.last().copied(),
            sorted_ms,
            response_ms,
            layout,
            of_ranks,
            never_made,
            busy_ms: Vec::new(),
            oldest_action_ms: None,
            back_to_back: None,
        }
    }

    /// The same, where the calls at the places `missed` have missed even if they are within `budget_ms`.
    pub fn with_other_misses(
        mut response_ms: Vec<f64>,
        input_of_call: &[u32],
        never_made: usize,
        missed: &[usize],
        budget_ms: f64,
    ) -> Self {
        let slowest_ms = response_ms.iter().copied().reduce(f64::max);
        for &place in missed {
            response_ms[place] = response_ms[place].max(budget_ms.next_up());
        }
        Self { slowest_ms, ..Self::new(response_ms, input_of_call, never_made) }
    }

    pub(super) fn slowest_ms(&self) -> Option<f64> {
        self.slowest_ms
    }

    pub fn inputs(&self) -> usize {
        self.layout.inputs()
    }

    pub(super) fn never_made(&self) -> usize {
        self.never_made
    }

    pub(super) fn response_ms(&self) -> &[f64] {
        &self.response_ms
    }

    pub(super) fn sorted_ms(&self) -> &[f64] {
        &self.sorted_ms
    }

    pub(super) fn median_ms(&self) -> f64 {
        self.sorted_ms.get(self.sorted_ms.len() / 2).copied().unwrap_or(f64::INFINITY)
    }

    /// The budget for which `response_ms` lies halfway between the median and that budget.
    pub(super) fn budget_with_halfway_at(&self, response_ms: f64) -> f64 {
        let mut budget_ms = (2.0 * response_ms - self.median_ms()).max(response_ms);
        // Rounding may leave the middle a hair short.
        while self.halfway_ms(budget_ms) < response_ms {
            budget_ms = budget_ms.next_up();
        }
        budget_ms
    }

    fn halfway_ms(&self, budget_ms: f64) -> f64 {
        budget_ms.midpoint(self.median_ms()).min(budget_ms)
    }

    fn count_beyond(&self, limit_ms: f64) -> usize {
        self.never_made + self.sorted_ms.len() - self.sorted_ms.partition_point(|&ms| ms <= limit_ms)
    }

    /// The misses as if every call were independent, which is the most favourable count.
    pub(super) fn plain_count(&self, limit_ms: f64) -> MissCount {
        MissCount::independent(self.count_beyond(limit_ms), self.sorted_ms.len() + self.never_made)
    }

    fn dependence_beyond(&self, limit_ms: f64) -> Dependence {
        let is_beyond: Vec<f64> = self.response_ms.iter().map(|&ms| f64::from(ms > limit_ms)).collect();
        self.layout.dependence(&is_beyond)
    }

    /// A call that lasts n whole intervals misses n deadlines.
    fn overruns(&self, criteria: &Criteria) -> Overruns {
        let (mut overruns, mut run) = (Overruns::default(), 0);
        for (call, &response_ms) in self.response_ms.iter().enumerate() {
            if response_ms <= criteria.budget_ms {
                run = 0;
                continue;
            }
            let busy_ms = self.busy_ms.get(call).map_or(0.0, |ms| ms + criteria.overhead_ms);
            // The nudge keeps 100 ms at 30 Hz from rounding down to two intervals.
            let missed = (busy_ms / criteria.interval_ms + 1e-9).floor().clamp(1.0, MOST_DEADLINES_IN_A_CALL);
            overruns.deadlines += missed as usize - 1;
            overruns.squares += missed * missed - 1.0;
            run += missed as usize;
            overruns.longest_run = overruns.longest_run.max(run);
        }
        overruns
    }

    /// The deadlines of the calls beyond `limit_ms`. Those of one call are one event, so they count as fewer
    /// independent ones, by Kish's design effect.
    fn deadlines_beyond(&self, limit_ms: f64, overruns: &Overruns) -> MissCount {
        let MissCount { misses, calls, .. } = self.plain_count(limit_ms);
        let further = overruns.deadlines as f64;
        let calls_per_independent = ((misses + overruns.squares) / (misses + further).max(1.0)).max(1.0);
        MissCount { misses: misses + further, calls: calls + further, calls_per_independent }
    }

    pub fn misses(&self, criteria: &Criteria) -> Misses {
        let (budget_ms, overruns) = (criteria.budget_ms, self.overruns(criteria));
        let halfway_ms = self.halfway_ms(budget_ms);
        let (of_misses, of_halfway) = (self.dependence_beyond(budget_ms), self.dependence_beyond(halfway_ms));
        let deadlines = self.deadlines_beyond(budget_ms, &overruns);
        let near_deadlines = self.deadlines_beyond(halfway_ms, &overruns);
        let allowing_for = |count: MissCount, of_own: f64, of_ranks: f64| MissCount {
            calls_per_independent: (count.calls_per_independent * of_own).max(of_ranks),
            ..count
        };
        let in_stalls = allowing_for(deadlines, of_misses.overall, 1.0);
        Misses {
            count: deadlines.misses as usize,
            deadlines: deadlines.calls as usize,
            calls: self.response_ms.len() + self.never_made,
            longest_run: overruns.longest_run,
            correlation: of_misses.correlation.max(self.of_ranks.correlation),
            chance_of_a_false_fail: ALPHA / criteria.variants as f64,
            late_calls: allowing_for(self.plain_count(budget_ms), of_misses.by_input, self.of_ranks.by_input),
            in_this_run: allowing_for(deadlines, of_misses.by_input, self.of_ranks.by_input),
            with_dependence: allowing_for(deadlines, of_misses.overall, self.of_ranks.overall),
            beyond_halfway: allowing_for(near_deadlines, of_halfway.overall, self.of_ranks.by_input),
            in_stalls,
            misses_of_a_stall: in_stalls.calls_per_independent - of_misses.by_input,
        }
    }
}
