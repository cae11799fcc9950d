//! How near each stage comes to the device's limits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Stage;

use super::VariantSummary;
use crate::measure::DeviceLimits;
use crate::policy::LayerTime;
use crate::steps::Field;

/// One stage beside the least time that the device's measured rates allow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StageLimit {
    pub stage: String,
    pub gflop: f64,
    pub gb: f64,
    pub least_ms: f64,
    pub share_of_limit: f64,
    /// `compute` or `memory`.
    pub bound_by: String,
}

pub fn stages(row: &VariantSummary, limits: &DeviceLimits) -> Vec<StageLimit> {
    let limit = |(stage, passes): (Stage, Option<f64>)| {
        let figure = |unit: &str| row.median(format!("{}_{unit}", stage.as_ref()));
        let (gflop, gb) = (figure("gflop").filter(|&gflop| gflop > 0.0)?, figure("gb")?);
        let compute_ms = 1000.0 * gflop / limits.gemm_gflop_per_sec;
        // Whatever could stay in the cache is given for free, so that this remains a lower bound.
        let memory_ms = 1000.0 * (gb - passes? * limits.cache_gb).max(0.0) / limits.memory_gb_per_sec;
        let (least_ms, bound_by) =
            if compute_ms >= memory_ms { (compute_ms, "compute") } else { (memory_ms, "memory") };
        Some(StageLimit {
            stage: stage.as_ref().into(),
            gflop,
            gb,
            least_ms,
            share_of_limit: least_ms / figure("ms")?,
            bound_by: bound_by.into(),
        })
    };
    [(Stage::Prefill, Some(1.0)), (Stage::Decode, row.median(Field::DecodePasses))]
        .into_iter()
        .filter_map(limit)
        .collect()
}

/// Gives each row its share of its stage, and where its work is counted, of the device's limits.
pub fn add_layer_shares(rows: &mut [LayerTime], limits: Option<&DeviceLimits>) {
    for stage in rows.chunk_by_mut(|a, b| a.stage == b.stage) {
        let stage_ms: f64 = stage.iter().map(|row| row.ms).sum();
        for row in stage.iter_mut().filter(|row| row.ms > 0.0) {
            row.share = row.ms / stage_ms;
            let Some((limits, (gflop, gb))) = limits.zip(row.gflop.zip(row.gb)) else { continue };
            let least_ms = 1000.0 * (gflop / limits.gemm_gflop_per_sec).max(gb / limits.memory_gb_per_sec);
            row.roofline_share = Some(least_ms / row.ms);
        }
    }
}
