//! Gathers what the judge needs from the steps, and asks it: at the target rate, and for the highest that passes.

use rayon::prelude::*;

use super::groups::Variant;
use super::schedule::Timeline;
use crate::judge::deadline::{self, Evidence, Judgement};
use crate::judge::{self, Calls, Criteria};
use crate::schema::{ControlLoop, Doubt, Verdict, VerdictSettings};

/// The steps of a run, which can be judged at any rate.
pub struct Observed<'a> {
    pub timeline: Timeline<'a>,
    pub variants: &'a [Variant],
    /// The calls that fell due after the last step.
    pub never_made: usize,
}

/// The evidence at one rate.
pub struct AtRate {
    /// By row.
    pub responses_ms: Vec<f64>,
    calls: Vec<Calls>,
}

impl Observed<'_> {
    pub fn at(&self, call_interval_ms: f64) -> AtRate {
        let responses_ms = self.timeline.response_times_ms(call_interval_ms);
        let calls_of = |(index, variant): (usize, &Variant)| {
            let own_ms = variant.rows_in_time_order.iter().map(|&row| responses_ms[row]).collect();
            // The variants take turns, so they share the calls that were never made.
            let never_made = (self.never_made + index) / self.variants.len();
            Calls::new(own_ms, &variant.sample_of_step, never_made)
        };
        let calls = self.variants.par_iter().enumerate().map(calls_of).collect();
        AtRate { responses_ms, calls }
    }

    /// One for each variant. `doubts` has a list for each too, or is empty.
    pub fn judge(&self, at_rate: &AtRate, doubts: &[Vec<Doubt>], criteria: &Criteria) -> Vec<Judgement> {
        let miss_runs = self
            .timeline
            .is_scheduled()
            .then(|| self.timeline.miss_runs(&at_rate.responses_ms, criteria.budget_ms, self.never_made));
        let judge_variant = |(index, variant): (usize, &Variant)| {
            let evidence = Evidence {
                calls: &at_rate.calls[index],
                doubts: doubts.get(index).map_or(&[], Vec::as_slice),
                scheduled_miss_run: miss_runs.as_ref().map(|runs| runs[variant.number as usize]),
            };
            deadline::judge(evidence, criteria)
        };
        self.variants.par_iter().enumerate().map(judge_variant).collect()
    }

    /// The smallest budget that passes where no call waits for the one before.
    pub fn smallest_passing_budget_ms(&self, at_rate: &AtRate, criteria: &Criteria) -> Option<f64> {
        if self.timeline.is_scheduled() {
            deadline::smallest_passing_budget_ms(&self.at(f64::INFINITY).calls, criteria)
        } else {
            deadline::smallest_passing_budget_ms(&at_rate.calls, criteria)
        }
    }

    /// The highest rate that passes, given the smallest budget that does.
    pub fn highest_hz(
        &self,
        budget_ms: f64,
        control: &ControlLoop,
        settings: &VerdictSettings,
    ) -> Option<f64> {
        let without_backlog_hz = control.highest_hz_with(budget_ms)?;
        let passes = |target_hz: f64| {
            let control = ControlLoop { target_hz, ..*control };
            let at_rate = self.at(control.call_interval_ms());
            let judgements = self.judge(&at_rate, &[], &Criteria::new(settings, &control));
            judge::worst(judgements.iter().map(|judgement| judgement.ruling.verdict)) == Verdict::Pass
        };
        if !self.timeline.is_scheduled() || passes(without_backlog_hz) {
            return Some(without_backlog_hz);
        }
        // A slow call makes the next ones late too, so on a schedule the rate may have to be lower.
        let mut too_high_hz = without_backlog_hz;
        let mut passing_hz = control.target_hz;
        if passing_hz >= too_high_hz || !passes(passing_hz) {
            too_high_hz = too_high_hz.min(control.target_hz);
            passing_hz = (1..=16).map(|halvings| too_high_hz / 2f64.powi(halvings)).find(|&hz| passes(hz))?;
        }
        while too_high_hz > 1.002 * passing_hz {
            let middle_hz = (too_high_hz * passing_hz).sqrt();
            if passes(middle_hz) { passing_hz = middle_hz } else { too_high_hz = middle_hz }
        }
        Some(passing_hz)
    }
}
