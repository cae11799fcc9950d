//! Latency and memory that change over a run.

use vlaprof_verdict::stats::median;
use vlaprof_verdict::stats::sequence::trend_z;

use crate::findings::Finding;

/// The test uses medians of blocks, because neighbouring calls are correlated.
const BLOCKS: usize = 20;
const LEAST_MEMORY_GROWTH_MB: f64 = 16.0;

/// The level at the start and at the end, if a trend (Mann-Kendall, p < 0.01) has moved it by over 5%.
fn trend(in_time_order: &[f64], blocks: usize) -> Option<(f64, f64)> {
    let edge = |block: usize| block * in_time_order.len() / blocks;
    let block_median = |block: usize| median(in_time_order[edge(block)..edge(block + 1)].iter().copied());
    let levels: Vec<f64> = (0..blocks).map(block_median).collect::<Option<_>>()?;
    let at_start = median(levels.first_chunk::<3>()?.iter().copied())?;
    let at_end = median(levels.last_chunk::<3>()?.iter().copied())?;
    let has_moved = at_start > 0.0 && (at_end / at_start - 1.0).abs() > 0.05;
    (has_moved && trend_z(&levels).abs() > 2.58).then_some((at_start, at_end))
}

/// `slowdowns` are the latencies as multiples of their variants' medians.
pub fn drift(slowdowns: &[f64]) -> Option<Finding> {
    let (at_start, at_end) = trend(slowdowns, BLOCKS)?;
    Some(Finding::Drift { change: at_end / at_start - 1.0 })
}

pub fn memory_growth(memory_mb: &[f64]) -> Option<Finding> {
    // A fast leak ends a soak after a few steps.
    let (start_mb, end_mb) = trend(memory_mb, BLOCKS.min(memory_mb.len()))?;
    (end_mb - start_mb > LEAST_MEMORY_GROWTH_MB).then_some(Finding::MemoryGrowth { start_mb, end_mb })
}
