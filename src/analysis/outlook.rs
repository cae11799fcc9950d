//! Beyond the target rate: the highest rate that passes, and after a failure the remedy.

use vlaprof_verdict::{Doubt, Verdict};

use super::evidence::{AtRate, Observed};
use super::remedy::{self, Remedy};
use super::stalls::RegularStall;
use super::{Summary, chunked};
use crate::settings::VerdictSettings;

pub struct Judged<'a> {
    pub summary: &'a Summary,
    pub observed: &'a Observed<'a>,
    pub at_rate: &'a AtRate,
    /// A list for each variant.
    pub doubts: &'a [Vec<Doubt>],
    pub settings: &'a VerdictSettings,
}

impl Judged<'_> {
    /// With `has_cold_episodes`, the slowest calls are cold starts, so a chunk that covers them is no remedy.
    pub fn highest_rate_and_remedy(
        &self,
        is_recorded: bool,
        stall: Option<RegularStall>,
        has_cold_episodes: bool,
    ) -> (Option<f64>, Option<Remedy>) {
        let Self { summary, observed, at_rate, doubts, settings } = *self;
        // Ticks alone, or a loop that stopped, do not show what another rate or a longer chunk would give.
        let has_gaps = at_rate.as_loop.as_ref().is_some_and(|found| !found.gaps.is_empty());
        let shows_other_rates =
            !observed.timeline.cadence.has_whole_ticks() && (!has_gaps || summary.verdict == Verdict::Pass);
        let passing_budget_ms = if shows_other_rates && doubts.iter().all(Vec::is_empty) {
            observed.smallest_passing_budget_ms(at_rate, settings)
        } else {
            None
        };
        let max_hz = passing_budget_ms
            .and_then(|budget_ms| observed.highest_hz(budget_ms, &summary.control_loop, settings));
        // A robot that stutters now and then has a cause too, even within the allowed rate.
        let explains_any_miss = is_recorded || stall.is_some();
        let Some(mut remedy) = remedy::find(summary, explains_any_miss, passing_budget_ms) else {
            return (max_hz, None);
        };
        if let Some(stall) = &stall {
            stall.add_to(&mut remedy);
        }
        remedy::name_stage_behind_misses(&mut remedy, observed, at_rate);
        if let Some((kind, found)) = summary.interruption_behind_misses() {
            remedy.stage_behind_misses = Some(kind.stage.into());
            remedy.is_stage_behind_every_miss = false;
            remedy.stage_behind_misses_growth_ms = found.mean_ms_in_misses;
        }
        if shows_other_rates && !has_cold_episodes {
            chunked::add_passing_settings(&mut remedy, summary, observed, doubts, settings);
        } else {
            remedy = Remedy {
                smallest_chunk: None,
                smallest_chunk_horizon: None,
                smallest_chunk_refill_s: None,
                ..remedy
            };
        }
        (max_hz, Some(remedy))
    }
}
