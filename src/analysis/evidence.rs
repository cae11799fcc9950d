//! Gathers what the judge needs from the steps, and asks it: at the target rate, and for the highest that passes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use vlaprof_verdict::back_to_back::{self, BackToBack};
use vlaprof_verdict::deadline::{self, Evidence, Judgement};
use vlaprof_verdict::{Calls, ControlLoop, Criteria, Doubt, Misses, Mode, Verdict, settling};

use super::groups::Variant;
use super::schedule::Timeline;
use super::ticks::{GapCause, Gaps, Loop, Pace};
use super::{VariantSummary, queue};
use crate::settings::VerdictSettings;
use crate::steps::Groups;

/// Missing ticks beyond these are counted, and have no place in the order of the calls.
const MOST_PLACED_TICKS: usize = 2_000_000;

/// The steps of a run, which can be judged at any rate.
pub struct Observed<'a> {
    pub timeline: Timeline<'a>,
    pub pace: Option<Pace>,
    pub variants: &'a [Variant],
    pub groups: &'a Groups,
    /// The ticks that used too old a frame.
    pub stale_rows: Vec<usize>,
    pub needs_action_ages: bool,
    /// The calls that fell due after the last step.
    pub never_made: usize,
    pub back_to_back: Option<Arc<BackToBack>>,
}

/// The evidence at one rate.
pub struct AtRate {
    pub budget_ms: f64,
    /// By row.
    pub responses_ms: Vec<f64>,
    pub as_loop: Option<Loop>,
    /// One for each of the loop's gaps.
    pub gap_causes: Vec<GapCause>,
    /// The queue ran dry during their calls.
    starved_rows: HashSet<usize>,
    /// The rows that missed even within the budget: the starved ones, and those whose frame was too old.
    other_misses: HashSet<usize>,
    /// The ticks that look late by less than their clock's rounding. They do not count as misses.
    pub late_by_rounding: usize,
    control: ControlLoop,
    calls: Vec<Calls>,
}

impl AtRate {
    fn criteria(&self, settings: &VerdictSettings) -> Criteria {
        Criteria { budget_ms: self.budget_ms, ..settings.criteria(&self.control, self.calls.len()) }
    }

    /// For calls that were counted anew, and so have no ages.
    fn criteria_on_time(&self, settings: &VerdictSettings) -> Criteria {
        Criteria { max_action_age_ms: None, ..self.criteria(settings) }
    }

    /// Whether the fail of any variant is clear enough to stop a run on.
    pub fn has_clear_fail(&self, rows: &[VariantSummary], settings: &VerdictSettings) -> bool {
        let mut failing = rows.iter().zip(&self.calls).filter(|(row, _)| row.verdict == Verdict::Fail);
        failing.any(|(_, calls)| settling::is_clear_fail(calls, &self.criteria(settings)))
    }

    /// Whether a variant's calls after a pause are slower by enough to take its pass away.
    pub fn is_slow_after_idle(&self, variant: usize, settings: &VerdictSettings) -> bool {
        back_to_back::is_slow_after_idle(&self.calls[variant], &self.criteria(settings))
    }

    /// Whether it missed by its time.
    pub fn is_late(&self, row: usize) -> bool {
        self.responses_ms[row] > self.budget_ms || self.starved_rows.contains(&row)
    }

    pub fn is_miss(&self, row: usize) -> bool {
        self.is_late(row) || self.other_misses.contains(&row)
    }
}

impl Observed<'_> {
    pub fn at(&self, control: &ControlLoop) -> AtRate {
        let (timeline, period_ms) = (self.timeline, control.call_interval_ms());
        let mut responses_ms = timeline.response_times_ms(period_ms);
        let as_loop = self.pace.as_ref().and_then(|pace| Loop::find(pace, period_ms));
        let gaps = as_loop.as_ref().map_or(&[][..], |found| &found.gaps);
        let (mut budget_ms, mut starved_rows, mut late_by_rounding) =
            (control.budget_ms(), HashSet::new(), 0);
        if let Some(jitter) = timeline.cadence.jitter() {
            budget_ms = period_ms * (1.0 + jitter);
            // The ticks that never came take their periods with them, so that a gap does not count twice.
            for &(place, ticks) in gaps {
                responses_ms[timeline.rows[place]] -= ticks as f64 * period_ms;
            }
            let resolution_ms = self.pace.as_ref().map_or(0.0, |pace| pace.resolution_ms);
            if resolution_ms > jitter * period_ms {
                let is_unsure = |ms: f64| ms > budget_ms && ms < budget_ms + resolution_ms;
                for response_ms in responses_ms.iter_mut().filter(|ms| is_unsure(**ms)) {
                    *response_ms = budget_ms;
                    late_by_rounding += 1;
                }
            }
        } else {
            starved_rows = queue::starved_rows(timeline.steps, self.variants, control);
        }
        let other_misses: HashSet<usize> = starved_rows.iter().chain(&self.stale_rows).copied().collect();
        let loop_gaps = as_loop.as_ref().map(|found| &found.gaps);
        let mut calls = self.calls(&responses_ms, loop_gaps, 0, &other_misses, budget_ms);
        if self.needs_action_ages {
            for (calls, variant) in calls.iter_mut().zip(self.variants) {
                calls.oldest_action_ms = queue::oldest_action_ms(timeline, variant, control);
            }
        }
        let gap_causes = self.pace.as_ref().map(|pace| pace.gap_causes(gaps, period_ms)).unwrap_or_default();
        let control = *control;
        AtRate {
            budget_ms,
            control,
            calls,
            responses_ms,
            as_loop,
            gap_causes,
            starved_rows,
            other_misses,
            late_by_rounding,
        }
    }

    /// The verdict, apart from any doubt, had the loop had these `gaps`, and each variant `more_misses`.
    pub fn verdict_with(
        &self,
        at_rate: &AtRate,
        gaps: Option<&Gaps>,
        more_misses: usize,
        settings: &VerdictSettings,
    ) -> Verdict {
        let own_gaps = at_rate.as_loop.as_ref().map(|found| &found.gaps);
        let gaps = gaps.or(own_gaps);
        let all =
            self.calls(&at_rate.responses_ms, gaps, more_misses, &at_rate.other_misses, at_rate.budget_ms);
        let verdict = |calls: &Calls| {
            // Nothing says that the further misses did not come in a row.
            let evidence =
                Evidence { calls, doubts: &[], is_scheduled: false, miss_run_in_loop: Some(more_misses) };
            deadline::judge(evidence, &at_rate.criteria_on_time(settings)).ruling.verdict
        };
        vlaprof_verdict::worst(all.iter().map(verdict))
    }

    /// `gaps` are given where the steps are judged as a loop's.
    fn calls(
        &self,
        responses_ms: &[f64],
        gaps: Option<&Gaps>,
        more_misses: usize,
        other_misses: &HashSet<usize>,
        budget_ms: f64,
    ) -> Vec<Calls> {
        // A loop's gaps already have the ticks that passed during its calls. A benchmark's gaps do not.
        let is_back_to_back = self.pace.as_ref().is_some_and(|pace| pace.is_back_to_back);
        let counts_overruns = self.timeline.hides_overruns && (gaps.is_none() || is_back_to_back);
        let gaps = gaps.map_or(&[][..], Vec::as_slice);
        let missing_after: HashMap<usize, usize> =
            gaps.iter().map(|&(place, ticks)| (self.timeline.rows[place], ticks)).collect();
        let most_placed = MOST_PLACED_TICKS.div_ceil(gaps.len().max(1));
        let calls_of = |(index, variant): (usize, &Variant)| {
            // The variants take turns, so they share the calls that a soak never made.
            let mut never_made = (self.never_made + index) / self.variants.len() + more_misses;
            let (mut own_ms, mut inputs, mut starved) = (Vec::new(), Vec::new(), Vec::new());
            let mut busy_ms = Vec::new();
            let mut unseen_inputs = variant.sample_keys.len() as u32..;
            for (row, &sample) in variant.rows_in_time_order.iter().zip(&variant.sample_of_step) {
                if other_misses.contains(row) {
                    starved.push(own_ms.len());
                }
                own_ms.push(responses_ms[*row]);
                inputs.push(sample);
                if let Some(&ticks) = missing_after.get(row) {
                    let placed = ticks.min(most_placed);
                    own_ms.extend(std::iter::repeat_n(f64::INFINITY, placed));
                    inputs.extend(unseen_inputs.by_ref().take(placed));
                    never_made += ticks - placed;
                }
                if counts_overruns {
                    busy_ms.push(self.timeline.busy_ms(*row));
                    busy_ms.resize(own_ms.len(), 0.0);
                }
            }
            let mut calls = Calls::with_other_misses(own_ms, &inputs, never_made, &starved, budget_ms);
            calls.busy_ms = busy_ms;
            calls.back_to_back.clone_from(&self.back_to_back);
            calls
        };
        self.variants.par_iter().enumerate().map(calls_of).collect()
    }

    /// One for each variant. `doubts` has a list for each too, or is empty.
    pub fn judge(
        &self,
        at_rate: &AtRate,
        doubts: &[Vec<Doubt>],
        settings: &VerdictSettings,
    ) -> Vec<Judgement> {
        let is_scheduled = self.timeline.is_scheduled();
        let miss_runs = (is_scheduled || at_rate.as_loop.is_some()).then(|| self.miss_runs(at_rate));
        let judge_variant = |(index, variant): (usize, &Variant)| {
            let evidence = Evidence {
                calls: &at_rate.calls[index],
                doubts: doubts.get(index).map_or(&[], Vec::as_slice),
                is_scheduled,
                miss_run_in_loop: miss_runs.as_ref().map(|runs| runs[variant.number as usize]),
            };
            deadline::judge(evidence, &at_rate.criteria(settings))
        };
        self.variants.par_iter().enumerate().map(judge_variant).collect()
    }

    pub fn verdict_at(
        &self,
        control: &ControlLoop,
        doubts: &[Vec<Doubt>],
        settings: &VerdictSettings,
    ) -> Verdict {
        vlaprof_verdict::worst(
            self.judge(&self.at(control), doubts, settings).iter().map(|judgement| judgement.ruling.verdict),
        )
    }

    /// Of the calls in the order that they came, whatever their variants.
    pub fn misses_of_all_variants(&self, at_rate: &AtRate, settings: &VerdictSettings) -> Misses {
        let Timeline { steps, rows, .. } = self.timeline;
        let samples: Vec<u32> = rows.iter().map(|&row| steps.sample(row)).collect();
        let starved: Vec<usize> =
            (0..rows.len()).filter(|&place| at_rate.other_misses.contains(&rows[place])).collect();
        let responses_ms = rows.iter().map(|&row| at_rate.responses_ms[row]).collect();
        let calls =
            Calls::with_other_misses(responses_ms, &samples, self.never_made, &starved, at_rate.budget_ms);
        let mut misses = calls.misses(&Criteria { variants: 1, ..at_rate.criteria(settings) });
        misses.longest_run = self.miss_runs(at_rate).into_iter().max().unwrap_or(0);
        misses
    }

    /// For each variant's number, the longest run of misses among all calls that it took part in.
    fn miss_runs(&self, at_rate: &AtRate) -> Vec<usize> {
        let Timeline { steps, rows, .. } = self.timeline;
        let mut longest = vec![self.never_made; steps.variant_ids.len()];
        let (mut length, mut taking_part) = (0, Vec::new());
        let mut end_run = |length: usize, taking_part: &mut Vec<usize>| {
            for variant in taking_part.drain(..) {
                longest[variant] = longest[variant].max(length);
            }
        };
        for (place, &row) in rows.iter().enumerate() {
            if at_rate.is_miss(row) {
                length += 1;
            } else {
                end_run(length, &mut taking_part);
                length = 0;
            }
            length += at_rate.as_loop.as_ref().map_or(0, |found| found.missing_after(place));
            if length > 0 {
                taking_part.push(steps.variant(row) as usize);
            }
        }
        end_run(length + self.never_made, &mut taking_part);
        longest
    }

    /// The smallest budget that passes where no call waits for the one before, and none starves.
    pub fn smallest_passing_budget_ms(&self, at_rate: &AtRate, settings: &VerdictSettings) -> Option<f64> {
        let criteria = at_rate.criteria_on_time(settings);
        if !self.timeline.is_scheduled() && at_rate.other_misses.is_empty() && at_rate.as_loop.is_none() {
            return deadline::smallest_passing_budget_ms(&at_rate.calls, &criteria);
        }
        // At another rate, other ticks would pass during a long call.
        let gaps =
            at_rate.as_loop.as_ref().map(|found| &found.gaps).filter(|_| !self.timeline.hides_overruns);
        let responses_ms = self.timeline.response_times_ms(f64::INFINITY);
        let calls = self.calls(&responses_ms, gaps, 0, &HashSet::new(), at_rate.budget_ms);
        deadline::smallest_passing_budget_ms(&calls, &criteria)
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
            self.verdict_at(&ControlLoop { target_hz, ..*control }, &[], settings) == Verdict::Pass
        };
        let calls_interact =
            self.timeline.depends_on_the_rate() || control.mode == Mode::Lerobot || self.needs_action_ages;
        if !calls_interact || passes(without_backlog_hz) {
            return Some(without_backlog_hz);
        }
        // A slow call makes the next ones late too, so in a loop the rate may have to be lower.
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
