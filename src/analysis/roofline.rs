//! How near each stage comes to the device's limits.

use crate::schema::{DeviceLimits, Stage, StageLimit, VariantSummary};

pub fn stages(row: &VariantSummary, limits: &DeviceLimits) -> Vec<StageLimit> {
    let limit = |(stage, passes): (Stage, Option<f64>)| {
        let figure = |unit: &str| row.median(&format!("{}_{unit}", stage.name()));
        let (gflop, gb) = (figure("gflop").filter(|&gflop| gflop > 0.0)?, figure("gb")?);
        let compute_ms = 1000.0 * gflop / limits.gemm_gflop_per_sec;
        // Whatever could stay in the cache is given for free, so that this remains a lower bound.
        let memory_ms = 1000.0 * (gb - passes? * limits.cache_gb).max(0.0) / limits.memory_gb_per_sec;
        let (least_ms, bound_by) =
            if compute_ms >= memory_ms { (compute_ms, "compute") } else { (memory_ms, "memory") };
        // A stage that beat the probe has shown a better limit.
        let least_ms = least_ms.min(figure("ms")?);
        Some(StageLimit {
            stage: stage.name().into(),
            gflop,
            gb,
            least_ms,
            share_of_limit: least_ms / figure("ms")?,
            bound_by: bound_by.into(),
        })
    };
    [(Stage::Prefill, Some(1.0)), (Stage::Decode, row.median("decode_passes"))]
        .into_iter()
        .filter_map(limit)
        .collect()
}
