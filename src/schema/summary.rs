//! `summary.json`. Keys are never renamed; `docs/reference/formats.md` defines each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ActionJumps, BusyProcess, CPU_WAIT, ColumnInfo, ControlLoop, DeviceLimits, Environment, Estimate, Field,
    Figures, GARBAGE_COLLECTION, Interruption, Interruptions, LENGTH_AXIS, LayerPass, Link, MetricFigures,
    Mode, ModelledLink, PREFILL_WITHOUT_VISION_MS, Placement, PolicyInfo, ResidentMemory, RunStatus,
    UnderLeRobot, Warning, WarningCode,
};

/// Whether a policy meets its control rate; ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The miss rate is shown to be within what is allowed.
    Pass,
    /// Neither is shown.
    #[default]
    Inconclusive,
    /// The miss rate is shown to be too high, or a gate was breached.
    Fail,
}

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    pub format_version: u32,
    pub verdict: Verdict,
    /// Of a run folder.
    pub status: Option<RunStatus>,
    pub budget_ms: f64,
    pub target_control_hz: f64,
    pub max_miss_rate: f64,
    pub max_latency_ms: Option<f64>,
    pub max_consecutive_misses: Option<usize>,
    pub fixed_inputs: bool,
    /// The warnings that would have turned a pass into inconclusive, but that `--accept` overruled.
    pub accepted: Vec<WarningCode>,
    /// The time that the measured calls or ticks cover.
    pub watched_s: Option<f64>,
    /// What the pause between a robot's calls usually adds to a call, if that is clearly more than nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowdown_after_idle_ms: Option<f64>,
    /// Whether the calls kept a schedule, and did not come back to back.
    pub paced: bool,
    /// For a control loop's log, the ticks that came in a second.
    pub loop_hz: Option<f64>,
    /// No timestamps were read, so a pass says that the calls fit the budget, and not that a loop met its rate.
    pub calls_only: bool,
    /// The log has a clock and a pace of its own, so `max_hz` is the rate that passes with `--calls-only`.
    pub max_hz_is_of_calls_only: bool,
    pub control_loop: ControlLoop,
    pub max_passing_length: Option<f64>,
    pub max_passing_value: Option<f64>,
    pub max_hz: Option<f64>,
    pub remedy: Option<Remedy>,
    /// The fewest that a call returned.
    pub returned_actions: Option<u32>,
    pub under_async: Option<UnderAsync>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub under_lerobot: Vec<UnderLeRobot>,
    pub layers: Option<LayerPass>,
    pub link: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modelled_link: Option<ModelledLink>,
    pub garbage_collection: Option<Interruptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_wait: Option<Interruptions>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub busy_processes: Vec<BusyProcess>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_jumps: Option<ActionJumps>,
    /// Where the run's median lies among the estimates for its device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_estimate: Option<Placement>,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
    pub axis: String,
    pub reference_variant: String,
    pub aggregation: String,
    pub bootstrap: BootstrapSettings,
    pub plot: PlotScale,
    pub load_time_ms: Option<f64>,
    pub cold_start_ms: Option<f64>,
    pub resident_memory: Option<ResidentMemory>,
    pub device_limits: Option<DeviceLimits>,
    pub policy: Option<PolicyInfo>,
    pub environment: Option<Environment>,
    pub slopes: Vec<Slope>,
    pub cliffs: Vec<Cliff>,
    pub slopes_between_cliffs: Vec<Stretch>,
    /// The columns that were measured and have figures.
    pub columns: Vec<ColumnInfo>,
    #[serde(rename = "summary")]
    pub variants: Vec<VariantSummary>,
}

impl Summary {
    /// Those that a recording measured.
    pub fn interruptions(&self) -> impl Iterator<Item = (&'static Interruption, Interruptions)> {
        let both = [(&GARBAGE_COLLECTION, self.garbage_collection), (&CPU_WAIT, self.cpu_wait)];
        both.into_iter().filter_map(|(kind, found)| Some((kind, found?)))
    }

    pub fn interruption_behind_misses(&self) -> Option<(&'static Interruption, Interruptions)> {
        let behind_most = self.interruptions().filter(|(_, found)| found.is_behind_most_misses());
        behind_most.max_by_key(|(_, found)| found.misses_caused)
    }

    /// The variant that sets the verdict: the first that fails, else the one with the most doubt.
    fn deciding_variant(&self) -> Option<&VariantSummary> {
        let mut rows = self.variants.iter().filter(|row| row.verdict == self.verdict);
        let doubt = |row: &VariantSummary| (row.miss_rate_high, row.e2e_ms_pooled_p95);
        match self.verdict {
            Verdict::Fail => rows.next(),
            _ => rows.reduce(|worst, row| if doubt(row) > doubt(worst) { row } else { worst }),
        }
    }

    /// What shows the axis's effect on prefill best. On any axis but the length, the towers may be what changes.
    pub fn leading_prefill_metric(&self) -> &'static str {
        let is_known = self.variants.iter().any(|row| row.median(PREFILL_WITHOUT_VISION_MS).is_some());
        if is_known && self.axis == LENGTH_AXIS { PREFILL_WITHOUT_VISION_MS } else { Field::PrefillMs.name() }
    }

    pub fn slope_of(&self, metric: &str) -> Option<&Slope> {
        self.slopes.iter().find(|slope| slope.metric.strip_suffix("_median") == Some(metric))
    }

    /// ` at L016`, or nothing where there is no other variant.
    pub fn place_of(&self, variant_id: &str) -> String {
        if self.variants.len() > 1 { format!(" at {variant_id}") } else { String::new() }
    }

    /// The reason of the variant that sets the verdict.
    pub fn reason(&self) -> String {
        match self.deciding_variant() {
            Some(row) if self.variants.len() > 1 => {
                format!("at {:.60}, {}", row.variant_id, row.verdict_reason)
            }
            Some(row) => row.verdict_reason.clone(),
            None => "nothing was measured".into(),
        }
    }
}

/// How the intervals of a variant's medians were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IntervalMethod {
    /// The samples are resampled as independent.
    Bootstrap,
    /// The samples are serially correlated, so each resample has only as many as they are worth.
    EffectiveSizeBootstrap,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BootstrapSettings {
    pub unit: String,
    pub iterations: usize,
    pub seed: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlotScale {
    pub x_scale: String,
    pub log_base: Option<f64>,
    pub x_range: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Slope {
    pub metric: String,
    pub per_token: Option<f64>,
    pub per_100_tokens: Option<f64>,
    pub n: usize,
    pub per_unit: Option<f64>,
    pub intercept: Option<f64>,
    pub r2: Option<f64>,
    pub ci95_low: Option<f64>,
    pub ci95_high: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cliff {
    pub metric: String,
    pub from_variant: String,
    pub to_variant: String,
    pub excess_ms: f64,
    pub ci95_low: f64,
    pub ci95_high: f64,
}

/// A run of variants with no cliff inside.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub from_variant: String,
    pub to_variant: String,
    #[serde(flatten)]
    pub slope: Slope,
}

/// What to change after a failure.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remedy {
    /// The slowest variant that fails.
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
            (Some(refill_s), _) => ControlLoop { chunk: chunk.max(given.chunk), refill_s, ..*given },
            (None, Some(horizon)) => ControlLoop { chunk, horizon: Some(horizon), ..*given },
            (None, None) => ControlLoop { mode: Mode::Async, chunk, ..*given },
        })
    }
}

/// A chunked policy's verdict in async mode, where it was judged in step mode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnderAsync {
    pub chunk: u32,
    pub budget_ms: f64,
    pub verdict: Verdict,
}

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

/// The measured latencies, replayed through the robot's action queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueReplay {
    pub ticks: u64,
    pub idle_ticks: u64,
    /// In lerobot mode, the calls during which the queue ran dry. They are misses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starved_calls: Option<usize>,
    pub action_age_ms_mean: Option<f64>,
    pub action_age_ms_max: Option<f64>,
    /// Of the first few calls.
    pub request_ticks: Vec<u64>,
    pub merge_ticks: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VariantSummary {
    pub variant_id: String,
    pub axis_value: Option<f64>,
    #[serde(rename = "target_L_instr")]
    pub target_instruction_tokens: Option<f64>,
    #[serde(rename = "L_instr")]
    pub instruction_tokens: Option<f64>,
    #[serde(rename = "L_input")]
    pub input_tokens: Option<f64>,
    pub multimodal_seq_len: Option<f64>,
    pub truncated: Option<bool>,
    pub n_samples: Option<usize>,
    pub n_steps: Option<usize>,
    pub failed_steps: Option<usize>,
    /// A loop's ticks that never came, and the calls that fell due during a long call. They are misses, and not among
    /// the steps.
    pub calls_never_started: Option<usize>,
    /// Those of them that fell due during a long call of a run or a benchmark. Their number depends on the rate.
    pub calls_due_during_long_calls: Option<usize>,

    pub verdict: Verdict,
    pub verdict_reason: String,
    pub deadline_misses: Option<usize>,
    pub miss_rate: Option<f64>,
    pub miss_rate_low: Option<f64>,
    pub miss_rate_high: Option<f64>,
    pub intraclass_correlation: Option<f64>,
    /// The effective sample size for a pass, allowing for shared inputs and autocorrelation.
    pub independent_steps: Option<f64>,
    pub more_samples_needed: Option<u64>,
    pub longest_miss_run: Option<usize>,
    pub target_control_hz: f64,
    pub meets_target_control_hz_median: Option<bool>,
    pub meets_target_control_hz_p95: Option<bool>,

    pub e2e_ms_pooled_p50: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    pub e2e_ms_pooled_p95_ci95_low: Option<f64>,
    pub e2e_ms_pooled_p95_ci95_high: Option<f64>,
    pub e2e_ms_pooled_p99: Option<f64>,
    pub e2e_ms_pooled_p99_ci95_low: Option<f64>,
    pub e2e_ms_pooled_p99_ci95_high: Option<f64>,
    pub e2e_ms_max: Option<f64>,
    pub outliers: Option<usize>,
    pub calls_per_sec: Option<f64>,
    pub actions_per_sec: Option<f64>,
    pub pause_ms: Option<f64>,
    pub effective_hz: Option<f64>,
    pub queue: Option<QueueReplay>,
    pub deltas_paired: Option<bool>,
    /// Of the step's and prefill's times.
    pub interval_method: Option<IntervalMethod>,
    /// How many independent samples the variant is worth, if drift has widened those intervals.
    pub independent_samples: Option<f64>,
    pub roofline: Vec<StageLimit>,

    /// Figures named by rule: `X_mean`, `X_median`, `X_p95`, `X_p99`, `delta_X`, and their intervals.
    #[serde(flatten)]
    #[schemars(with = "std::collections::BTreeMap<String, Option<f64>>")]
    pub figures: Figures,
}

impl VariantSummary {
    /// All `None` for a metric that was not measured.
    pub fn metric(&self, name: impl AsRef<str>) -> MetricFigures {
        self.figures.by_metric.get(name.as_ref()).copied().unwrap_or_default()
    }

    pub fn median_estimate(&self, metric: impl AsRef<str>) -> Option<Estimate> {
        self.metric(metric).over_samples.median
    }

    pub fn median(&self, metric: impl AsRef<str>) -> Option<f64> {
        self.median_estimate(metric).map(|median| median.value)
    }

    /// The shortest possible time of a call at the device's measured rates.
    pub fn least_ms(&self) -> Option<f64> {
        self.roofline.iter().map(|stage| stage.least_ms).reduce(|a, b| a + b)
    }

    pub fn pooled_p95(&self) -> Option<Estimate> {
        let (ci95_low, ci95_high) = (self.e2e_ms_pooled_p95_ci95_low, self.e2e_ms_pooled_p95_ci95_high);
        Some(Estimate { value: self.e2e_ms_pooled_p95?, ci95_low, ci95_high })
    }

    pub fn pooled_p99(&self) -> Option<Estimate> {
        let (ci95_low, ci95_high) = (self.e2e_ms_pooled_p99_ci95_low, self.e2e_ms_pooled_p99_ci95_high);
        Some(Estimate { value: self.e2e_ms_pooled_p99?, ci95_low, ci95_high })
    }
}
