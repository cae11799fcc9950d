//! A reason why calls are slow, with what it costs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CauseCode {
    PythonCode,
    Autograd,
    Threads,
    Recompiles,
    NoKvCache,
    Precision,
    HostBound,
    DeviceWaits,
    Gil,
    Throttling,
    BusyMachine,
    DebugBuild,
    SlowAfterIdle,
    GarbageCollection,
    Network,
    Starved,
    StaleFrames,
    FailedCalls,
    RegularStall,
    SlowStage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub code: CauseCode,
    /// What it adds to a call or a tick that it affects.
    pub cost_ms: Option<f64>,
    /// The remedy was applied and timed, so the cost is a measured gain.
    pub is_tried: bool,
    /// A file and a line.
    pub location: Option<String>,
    pub message: String,
    pub advice: String,
}

impl Cause {
    pub fn new(code: CauseCode, cost_ms: Option<f64>, message: String, advice: impl Into<String>) -> Self {
        Self { code, cost_ms, is_tried: false, location: None, message, advice: advice.into() }
    }
}
