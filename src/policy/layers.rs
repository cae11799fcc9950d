//! A step split by module and operation, from a pass of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// All calls of one operation in one module, over a step. Numbered layers are pooled, with `*` for their number.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LayerTime {
    pub stage: String,
    pub module: String,
    pub operation: String,
    pub calls: u64,
    pub ms: f64,
    /// Of its stage, in this pass.
    pub share: f64,
    /// For the engine's products and attention.
    pub gflop: Option<f64>,
    pub gb: Option<f64>,
    pub roofline_share: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LayerPass {
    pub variant_id: String,
    /// Stage by stage, and in the order of first use.
    pub rows: Vec<LayerTime>,
}

impl LayerPass {
    /// Each stage, with the sum of its rows.
    pub fn stages_ms(&self) -> Vec<(&str, f64)> {
        let stages = self.rows.chunk_by(|a, b| a.stage == b.stage);
        stages.map(|rows| (rows[0].stage.as_str(), rows.iter().map(|row| row.ms).sum())).collect()
    }
}

/// Adds to the row of the same stage, module and operation, and keeps each stage's rows together.
pub fn pool_layer_time(rows: &mut Vec<LayerTime>, time: LayerTime) {
    let is_same = |row: &&mut LayerTime| {
        (&row.stage, &row.module, &row.operation) == (&time.stage, &time.module, &time.operation)
    };
    let Some(row) = rows.iter_mut().find(is_same) else {
        let place = rows.iter().rposition(|row| row.stage == time.stage).map_or(rows.len(), |last| last + 1);
        return rows.insert(place, time);
    };
    let sum = |own: Option<f64>, more: Option<f64>| own.into_iter().chain(more).reduce(|a, b| a + b);
    (row.calls, row.ms) = (row.calls + time.calls, row.ms + time.ms);
    (row.gflop, row.gb) = (sum(row.gflop, time.gflop), sum(row.gb, time.gb));
}
