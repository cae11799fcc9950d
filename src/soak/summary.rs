//! A soak: the policy driven at its control rate for a long time.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::shared_server::SharedServer;
use crate::analysis::Summary;
use crate::analysis::windows::{Drift, TimeWindow};

#[derive(Clone, Debug, Default, Serialize)]
pub struct ResourceExtremes {
    pub samples: u64,
    pub min_host_available_mb: Option<f64>,
    pub min_cpu_frequency_mhz: Option<f64>,
    pub max_cpu_temperature_c: Option<f64>,
    pub max_gpu_memory_mb: Option<f64>,
    pub min_gpu_clock_mhz: Option<f64>,
    pub max_gpu_temperature_c: Option<f64>,
    pub oom_kills: Option<f64>,
}

/// The keys of a sweep's summary that `soak.json` has too. The others speak of other rates, or of slopes.
const SWEEP_KEYS: [&str; 16] = [
    "format_version",
    "verdict",
    "accepted",
    "status",
    "target_control_hz",
    "budget_ms",
    "control_loop",
    "watched_s",
    "max_action_age_ms",
    "action_age_ms_mean",
    "action_age_ms_max",
    "link",
    "notes",
    "warnings",
    "policy",
    "environment",
];
const VARIANT_KEYS: [&str; 10] = [
    "variant_id",
    "verdict",
    "verdict_reason",
    "n_steps",
    "deadline_misses",
    "miss_rate",
    "miss_rate_low",
    "miss_rate_high",
    "e2e_ms_pooled_p50",
    "e2e_ms_pooled_p99",
];

fn write_sweep_keys<S: Serializer>(sweep: &Summary, serializer: S) -> Result<S::Ok, S::Error> {
    let only = |keys: &[&str], all: Value| -> Map<String, Value> {
        keys.iter().map(|&key| (key.to_owned(), all[key].clone())).collect()
    };
    let mut keys = only(&SWEEP_KEYS, json!(sweep));
    keys.insert(
        "variants".into(),
        sweep.variants.iter().map(|row| only(&VARIANT_KEYS, json!(row))).collect(),
    );
    keys.serialize(serializer)
}

/// A sweep's summary with figures against the clock. Its verdict is that of the worst variant, and its counts and
/// bounds are over all calls.
#[derive(Clone, Debug, Serialize)]
pub struct SoakSummary {
    #[serde(flatten, serialize_with = "write_sweep_keys")]
    pub sweep: Summary,
    pub verdict_reason: String,
    pub safeguard_triggered: bool,
    pub duration_s: f64,
    pub calls_due: u64,
    pub n_steps: u64,
    pub calls_never_started: u64,
    pub failed_steps: u64,
    pub deadline_misses: u64,
    pub miss_rate: f64,
    pub miss_rate_low: f64,
    pub miss_rate_high: f64,
    pub longest_miss_run: u64,
    /// The longest time between two results.
    pub largest_gap_ms: Option<f64>,
    /// The standard deviation of the time between results.
    pub jitter_ms: Option<f64>,
    pub e2e_ms_mean: Option<f64>,
    pub e2e_ms_pooled_p50: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    pub e2e_ms_pooled_p99: Option<f64>,
    pub e2e_ms_max: Option<f64>,
    /// From when a call was due to its result.
    pub response_ms_p99: Option<f64>,
    pub response_ms_max: Option<f64>,
    pub latency_drift_ms: Option<Drift>,
    pub memory_drift_mb: Option<Drift>,
    pub shared_server: Option<SharedServer>,
    pub resources: ResourceExtremes,
    pub timeline: Vec<TimeWindow>,
}
