//! A variant's figures over all its steps, and what the judge made of them.

use vlaprof_verdict::deadline::Judgement;
use vlaprof_verdict::stats::level::Pooled;
use vlaprof_verdict::stats::{quantile, robust_deviation, sorted};

use super::{Depth, VariantSummary};
use crate::steps::Steps;

/// `rows` are in time order. Returns the sorted latencies of those that did not fail.
pub fn describe(row: &mut VariantSummary, steps: &Steps, rows: &[usize], depth: Depth) -> Vec<f64> {
    let successes = rows.iter().filter_map(|&row| Some((steps.latency_ms(row)?, steps.sample(row))));
    let (latencies_ms, samples): (Vec<f64>, Vec<u32>) = successes.unzip();
    let sorted_latencies_ms = if depth == Depth::Full && !latencies_ms.is_empty() {
        let pooled = Pooled::allowing_for_drift(latencies_ms, &samples);
        (row.e2e_ms_pooled_p95_ci95_low, row.e2e_ms_pooled_p95_ci95_high) =
            pooled.tail_interval(0.95).unzip();
        (row.e2e_ms_pooled_p99_ci95_low, row.e2e_ms_pooled_p99_ci95_high) =
            pooled.tail_interval(0.99).unzip();
        pooled.into_sorted()
    } else {
        sorted(latencies_ms)
    };
    count_and_rank(row, &sorted_latencies_ms, rows.len());
    sorted_latencies_ms
}

fn count_and_rank(row: &mut VariantSummary, sorted_latencies_ms: &[f64], steps: usize) {
    row.n_steps = Some(steps);
    row.failed_steps = Some(steps - sorted_latencies_ms.len());
    [row.e2e_ms_pooled_p50, row.e2e_ms_pooled_p95, row.e2e_ms_pooled_p99, row.e2e_ms_max] =
        [0.5, 0.95, 0.99, 1.0].map(|share| quantile(sorted_latencies_ms, share));
    row.outliers = row.e2e_ms_pooled_p50.and_then(|median_ms| {
        let fence_ms =
            (median_ms + 10.0 * robust_deviation(sorted_latencies_ms, median_ms)?).max(1.5 * median_ms);
        Some(sorted_latencies_ms.len() - sorted_latencies_ms.partition_point(|&ms| ms <= fence_ms))
    });
}

pub fn with_judgement((row, judgement): (VariantSummary, Judgement)) -> VariantSummary {
    let Judgement { ruling, misses, more_samples_needed } = judgement;
    let bounds = misses.bounds();
    VariantSummary {
        verdict: ruling.verdict,
        verdict_reason: ruling.reason,
        more_samples_needed,
        calls_due_during_long_calls: Some(misses.deadlines - misses.calls),
        deadline_misses: Some(misses.count),
        calls_never_started: row.n_steps.map(|steps| misses.deadlines - steps),
        miss_rate: Some(misses.count as f64 / misses.deadlines as f64),
        miss_rate_low: Some(bounds.low),
        miss_rate_high: Some(bounds.high),
        intraclass_correlation: Some(misses.correlation),
        independent_steps: Some(misses.independent_calls()),
        longest_miss_run: Some(misses.longest_run),
        ..row
    }
}
