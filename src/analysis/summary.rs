//! `summary.json`. Keys are never renamed; `docs/reference/formats.md` defines each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::ControlLoop;
use vlaprof_verdict::stats::Estimate;

use super::ages::CameraFigures;
use super::interruptions::Interruptions;
use super::jumps::ActionJumps;
use super::server::Link;
use super::{Figures, MetricFigures};
use crate::Verdict;
use crate::analysis::chunked::UnderAsync;
use crate::analysis::cliffs::{Cliff, Stretch};
use crate::analysis::queue::QueueReplay;
use crate::analysis::remedy::Remedy;
use crate::analysis::roofline::StageLimit;
use crate::analysis::slopes::Slope;
use crate::estimate::Placement;
use crate::findings::{Cause, Warning, WarningCode};
use crate::lerobot::UnderLeRobot;
use crate::measure::{DeviceLimits, Environment, ResidentMemory};
use crate::policy::{LayerPass, PolicyInfo};
use crate::run::{BusyProcess, CPU_WAIT, GARBAGE_COLLECTION, Interruption, RunStatus};
use crate::settings::LENGTH_AXIS;
use crate::steps::{ColumnInfo, Field, ModelledLink, PREFILL_WITHOUT_VISION_MS};
use crate::text::variant_name;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    pub format_version: u32,
    pub verdict: Verdict,
    /// Of a run folder.
    pub status: Option<RunStatus>,
    pub created_utc: Option<String>,
    /// The command that measures the same again, if vlaprof made the calls itself.
    #[serde(skip)]
    pub command: Option<String>,
    /// The name of the log that the times came from.
    #[serde(skip)]
    pub log_name: Option<String>,
    pub budget_ms: f64,
    pub target_control_hz: f64,
    pub max_miss_rate: f64,
    pub max_latency_ms: Option<f64>,
    pub max_consecutive_misses: Option<usize>,
    pub max_action_age_ms: Option<f64>,
    /// The time from an observation to the sending of an action that came from it, as recorded or as replayed. Each
    /// is that of the worst variant.
    pub action_age_ms_mean: Option<f64>,
    pub action_age_ms_max: Option<f64>,
    /// Those whose frames a recorded loop reported.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cameras: Vec<CameraFigures>,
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
    /// Why it is slow, the costliest first.
    pub causes: Vec<Cause>,
    /// After a fail, a search among the settings that could make this policy faster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tune_command: Option<String>,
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
    /// The most that the policy's process held during any measured call.
    pub peak_host_memory_mb: Option<f64>,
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

    /// The row of LeRobot's table that is the verdict.
    pub fn judged_row(&self) -> Option<&UnderLeRobot> {
        self.under_lerobot.iter().find(|row| Some(row.inference_type) == self.control_loop.inference_type)
    }

    pub fn is_refused_by_lerobot(&self) -> bool {
        self.judged_row().is_some_and(|row| row.budget_ms.is_none())
    }

    pub fn has_too_old_actions(&self) -> bool {
        self.action_age_ms_max.zip(self.max_action_age_ms).is_some_and(|(age_ms, limit_ms)| age_ms > limit_ms)
    }

    /// Whether more samples are likely to turn its inconclusive verdict into a pass.
    pub fn is_promising(&self) -> bool {
        let highest_miss_rate =
            self.variants.iter().map(|row| row.miss_rate.unwrap_or(1.0)).fold(0.0, f64::max);
        self.verdict == Verdict::Inconclusive
            && self.variants.iter().any(|row| row.more_samples_needed.is_some())
            && vlaprof_verdict::watch::is_promising(highest_miss_rate, self.max_miss_rate)
    }

    /// The variant that a report speaks of. Among those with the run's verdict, it misses most, or else is the slowest.
    pub fn deciding_variant(&self) -> Option<&VariantSummary> {
        let badness = |row: &VariantSummary| (row.miss_rate, row.median(Field::E2eMs));
        let rows = self.variants.iter().filter(|row| row.verdict == self.verdict);
        rows.reduce(|worst, row| if badness(row) > badness(worst) { row } else { worst })
    }

    /// What shows the axis's effect on prefill best. On any axis but the length, the towers may be what changes.
    pub fn leading_prefill_metric(&self) -> &'static str {
        let is_known = self.variants.iter().any(|row| row.median(PREFILL_WITHOUT_VISION_MS).is_some());
        if is_known && self.axis == LENGTH_AXIS { PREFILL_WITHOUT_VISION_MS } else { Field::PrefillMs.name() }
    }

    pub fn slope_of(&self, metric: &str) -> Option<&Slope> {
        self.slopes.iter().find(|slope| slope.metric.strip_suffix("_median") == Some(metric))
    }

    /// ` at 16 tokens`, or nothing where there is no other variant.
    pub fn place_of(&self, variant_id: &str) -> String {
        if self.variants.len() > 1 { format!(" at {}", variant_name(variant_id)) } else { String::new() }
    }

    /// The reason of the variant that sets the verdict.
    pub fn reason(&self) -> String {
        match self.deciding_variant() {
            Some(row) if self.variants.len() > 1 => {
                format!("at {:.60}, {}", row.name(), row.verdict_reason)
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
    pub fn name(&self) -> String {
        variant_name(&self.variant_id)
    }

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
