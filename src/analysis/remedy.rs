//! After a failure: where the time goes, and the chunk that would hold the rate.

use crate::schema::{ControlLoop, Field, Mode, Remedy, Stage, Summary, VariantSummary, Verdict};

/// `passing_budget_ms` is the smallest budget that passes. Without one, the slowest step stands in.
pub fn find(summary: &Summary, passing_budget_ms: Option<f64>) -> Option<Remedy> {
    let latency_ms = |row: &VariantSummary| row.median("e2e_ms").unwrap_or(0.0);
    let failing = summary.variants.iter().filter(|row| row.verdict == Verdict::Fail);
    let slowest = failing.max_by(|a, b| latency_ms(a).total_cmp(&latency_ms(b)))?;
    let outside_stages = [Field::UnaccountedMs, Field::EncodeMs, Field::ServerMs, Field::TransportMs];
    let parts = Stage::ALL.map(Stage::field).into_iter().chain(outside_stages);
    let largest = parts
        .filter_map(|field| Some((field, slowest.median(field.name())?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));

    // No chunk makes up for a failed step or for one beyond --max-latency-ms.
    let is_curable = |row: &VariantSummary| {
        row.failed_steps == Some(0)
            && summary.max_latency_ms.is_none_or(|limit| row.e2e_ms_max <= Some(limit))
    };
    let slowest_step_ms = || summary.variants.iter().filter_map(|row| row.e2e_ms_max).reduce(f64::max);
    let needed_ms =
        passing_budget_ms.or_else(|| summary.variants.iter().all(is_curable).then(slowest_step_ms)?);
    let holding = needed_ms.and_then(|needed_ms| smallest_holding_loop(&summary.control_loop, needed_ms));
    Some(Remedy {
        variant_id: slowest.variant_id.clone(),
        largest_stage: largest.map(|(field, _)| field.name().trim_end_matches("_ms").to_owned()),
        largest_stage_share: largest
            .map(|(_, ms)| ms / latency_ms(slowest))
            .filter(|share| share.is_finite()),
        smallest_chunk: holding.and_then(|control| control.chunk),
        smallest_chunk_horizon: holding.and_then(|control| control.horizon),
    })
}

fn smallest_holding_loop(control: &ControlLoop, needed_ms: f64) -> Option<ControlLoop> {
    const LONGEST_CHUNK: u32 = 100_000;
    let ticks = ((needed_ms + control.overhead_ms) / control.period_ms() - 1e-9).ceil().max(1.0) as u32;
    let (mode, horizon) = match control.mode {
        Mode::Rtc => (Mode::Rtc, control.horizon.max(Some(ticks.saturating_add(control.slack_ticks)))),
        _ => (Mode::Async, None),
    };
    let candidates =
        (2..=LONGEST_CHUNK).map(|chunk| ControlLoop { mode, horizon, chunk: Some(chunk), ..*control });
    candidates.into_iter().find(|candidate| candidate.budget_ticks() >= ticks)
}
