//! Python's garbage collections in a recorded loop.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The collections during a tick. Their time is also in whatever stage they stopped.
pub const GC_COLUMN: &str = "gc_ms";
/// Those since the tick before.
pub const GC_BEFORE_COLUMN: &str = "gc_between_ticks_ms";
pub const GC_STAGE: &str = "gc";

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GarbageCollection {
    /// Those with any collection.
    pub ticks: usize,
    pub longest_ms: f64,
    /// Of any cause, with the ticks that never came.
    pub misses: usize,
    /// Those that would have been on time without their collection.
    pub misses_caused: usize,
    pub mean_ms_in_misses: Option<f64>,
}

impl GarbageCollection {
    pub fn is_behind_most_misses(&self) -> bool {
        2 * self.misses_caused > self.misses
    }
}
