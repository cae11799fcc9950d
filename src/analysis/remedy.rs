//! After a failure: where the time goes, and the chunk that would meet the rate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::stats::{mean, median};
use vlaprof_verdict::{ControlLoop, Mode, Verdict};

use super::evidence::{AtRate, Observed};
use super::ticks::GapCause;
use super::{Summary, VariantSummary};
use crate::steps::{ColumnInfo, Field, pieces_of_a_step};

/// What to change after a failure.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remedy {
    /// Of the variants that fail, the one that misses most, or else the slowest.
    pub variant_id: String,
    pub largest_stage: Option<String>,
    pub largest_stage_share: Option<f64>,
    /// The stage that grew most in the calls or ticks that missed, and by how much on average.
    pub stage_behind_misses: Option<String>,
    pub stage_behind_misses_growth_ms: Option<f64>,
    /// No deadline would have been missed if that stage had taken its usual time.
    #[serde(default)]
    pub is_stage_behind_every_miss: bool,
    /// The time from one stall of a loop to the next, where that is regular.
    pub stall_period_s: Option<f64>,
    /// The same in calls or ticks. A log without timestamps has this too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_period_steps: Option<f64>,
    /// How long such a stall usually lasts, and the stage that it happens in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_stage: Option<String>,
    /// The shortest chunk whose budget would do: in rtc or lerobot mode if that was asked for, else in async mode.
    pub smallest_chunk: Option<u32>,
    pub smallest_chunk_horizon: Option<u32>,
    pub smallest_chunk_refill_s: Option<f64>,
    /// If false, there are too few calls for a pass, or a warning puts them in doubt.
    #[serde(default)]
    pub does_smallest_chunk_pass: bool,
    /// `--chunk`, or what the policy returned if that is fewer. The next two are the ends of what passes with it.
    pub chunk: Option<u32>,
    pub passing_thresholds: Option<[f64; 2]>,
    pub passing_horizons: Option<[u32; 2]>,
}

impl Remedy {
    /// The loop that `smallest_chunk` is for.
    pub fn smallest_loop(&self, given: &ControlLoop) -> Option<ControlLoop> {
        let chunk = Some(self.smallest_chunk?);
        Some(match (self.smallest_chunk_refill_s, self.smallest_chunk_horizon) {
            (Some(refill_s), _) => {
                ControlLoop { chunk: chunk.max(given.chunk), refill_s: Some(refill_s), ..*given }
            }
            (None, Some(horizon)) => ControlLoop { chunk, horizon: Some(horizon), ..*given },
            (None, None) => ControlLoop { mode: Mode::Async, chunk, ..*given },
        })
    }
}

/// With fewer steps on time, a stage's usual time is its median over all.
const FEWEST_USUAL_STEPS: usize = 5;
/// Growth below this share of the budget explains no miss.
const LEAST_GROWTH_SHARE: f64 = 0.02;
/// Nor does growth below this share of what the missed steps lie beyond it, as when every step is far too slow.
const LEAST_SHARE_OF_EXCESS: f64 = 0.25;

/// `passing_budget_ms` is the smallest budget that passes. Without one, the slowest step stands in.
pub fn find(summary: &Summary, explains_any_miss: bool, passing_budget_ms: Option<f64>) -> Option<Remedy> {
    let latency_ms = |row: &VariantSummary| row.median(Field::E2eMs).unwrap_or(0.0);
    let has_stuttered =
        |row: &&VariantSummary| explains_any_miss && row.deadline_misses.is_some_and(|count| count > 0);
    let slowest =
        summary.deciding_variant().filter(|row| row.verdict == Verdict::Fail || has_stuttered(row))?;
    let largest = pieces_of_a_step(&summary.columns)
        .into_iter()
        .filter(|piece| !piece.occasional)
        .filter_map(|piece| Some((piece, slowest.median(&piece.name)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));

    // No chunk makes up for a failed step or for one beyond --max-latency-ms.
    let is_curable = |row: &VariantSummary| {
        row.failed_steps == Some(0)
            && summary.max_latency_ms.is_none_or(|limit| row.e2e_ms_max.is_none_or(|ms| ms <= limit))
    };
    let slowest_step_ms = || summary.variants.iter().filter_map(|row| row.e2e_ms_max).reduce(f64::max);
    let needed_ms =
        passing_budget_ms.or_else(|| summary.variants.iter().all(is_curable).then(slowest_step_ms)?);
    let holding = needed_ms.and_then(|needed_ms| smallest_holding_loop(&summary.control_loop, needed_ms));
    Some(Remedy {
        variant_id: slowest.variant_id.clone(),
        largest_stage: largest.map(|(piece, _)| piece.stem().to_owned()),
        largest_stage_share: largest
            .map(|(_, ms)| ms / latency_ms(slowest))
            .filter(|share| share.is_finite()),
        smallest_chunk: holding.and_then(|control| control.chunk),
        smallest_chunk_horizon: holding.and_then(|control| control.horizon),
        smallest_chunk_refill_s: holding
            .filter(|control| control.mode == Mode::Lerobot)
            .map(|control| control.refill_s()),
        ..Remedy::default()
    })
}

/// The largest stage is often a steady one, and some small one's stalls are what miss the deadline.
pub fn name_stage_behind_misses(remedy: &mut Remedy, observed: &Observed, at_rate: &AtRate) {
    let steps = observed.timeline.steps;
    let Some(variant) = observed.variants.iter().find(|variant| variant.id == remedy.variant_id) else {
        return;
    };
    let successes = variant.rows_in_time_order.iter().copied().filter(|&row| steps.latency_ms(row).is_some());
    let (mut missed, mut usual): (Vec<usize>, Vec<usize>) = successes.partition(|&row| at_rate.is_late(row));
    // A few slow steps do not explain a run that mostly failed, or lost its ticks between steps.
    let failed = variant.rows_in_time_order.len() - missed.len() - usual.len();
    let gaps = at_rate.gap_causes.iter();
    let is_between_steps = |cause: &&GapCause| !at_rate.is_late(observed.timeline.rows[cause.place]);
    let (other_misses, all_missed) = (failed + gaps.filter(is_between_steps).count(), missed.len());
    if other_misses > all_missed {
        return;
    }
    if usual.len() < FEWEST_USUAL_STEPS {
        usual.extend(&missed);
    }
    // Steps that only waited behind a slow one say nothing of the cause.
    let is_slow = |row: &usize| steps.latency_ms(*row).is_some_and(|ms| ms > at_rate.budget_ms);
    if missed.iter().any(is_slow) {
        missed.retain(is_slow);
    }
    let growth_of = |piece: &ColumnInfo| growth_ms(steps.values(&piece.name), &missed, &usual);
    let missed_ms: Vec<f64> = missed.iter().filter_map(|&row| steps.latency_ms(row)).collect();
    let excess_ms = mean(&missed_ms).unwrap_or(0.0) - at_rate.budget_ms;
    let grown =
        pieces_of_a_step(steps.columns()).into_iter().filter_map(|piece| Some((piece, growth_of(piece)?)));
    if let Some((piece, growth_ms)) = grown.max_by(|a, b| a.1.total_cmp(&b.1))
        && growth_ms > (LEAST_GROWTH_SHARE * at_rate.budget_ms).max(LEAST_SHARE_OF_EXCESS * excess_ms)
    {
        remedy.stage_behind_misses = Some(piece.stem().to_owned());
        remedy.stage_behind_misses_growth_ms = Some(growth_ms);
        let values = steps.values(&piece.name);
        let usual_ms = median(usual.iter().map(|&row| values[row].max(0.0))).unwrap_or(0.0);
        let fits_without_it = |&row: &usize| {
            steps.latency_ms(row).is_some_and(|ms| ms - (values[row] - usual_ms) <= at_rate.budget_ms)
        };
        remedy.is_stage_behind_every_miss =
            other_misses == 0 && missed.len() == all_missed && missed.iter().all(fits_without_it);
    }
}

/// How much longer a stage took in the `slow` rows, on average, than it does in the `usual` ones.
pub fn growth_ms(stage_ms: &[f64], slow: &[usize], usual: &[usize]) -> Option<f64> {
    // A stage that a step did not run took none of its time.
    let of_rows = |rows: &[usize]| -> Vec<f64> { rows.iter().map(|&row| stage_ms[row].max(0.0)).collect() };
    Some(mean(&of_rows(slow))? - median(of_rows(usual))?)
}

fn smallest_holding_loop(control: &ControlLoop, needed_ms: f64) -> Option<ControlLoop> {
    const LONGEST_CHUNK: u32 = 100_000;
    let ticks = ((needed_ms + control.overhead_ms) / control.period_ms() - 1e-9).ceil().max(1.0) as u32;
    let (mode, horizon) = match control.mode {
        Mode::Rtc => (Mode::Rtc, control.horizon.max(Some(ticks.saturating_add(control.slack_ticks)))),
        Mode::Lerobot => (Mode::Lerobot, None),
        _ => (Mode::Async, None),
    };
    // Rounded up to a hundredth, so that it can be typed.
    let needed_s =
        (f64::from(ticks.saturating_add(control.slack_ticks)) * control.period_ms() / 10.0).ceil() / 100.0;
    let refill_s = Some(control.refill_s().max(needed_s));
    let candidates = (2..=LONGEST_CHUNK).map(|chunk| ControlLoop {
        mode,
        horizon,
        refill_s,
        chunk: Some(chunk),
        ..*control
    });
    candidates.into_iter().find(|candidate| candidate.budget_ticks() >= ticks)
}
