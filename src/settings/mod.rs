//! Every setting, by concern. Each is declared once, with its default, and is both a flag and a key of sweep files.

mod axis;
mod given;
mod image_size;
mod lengths;
mod policy;
mod robot;
mod run_options;
mod span;
mod verdict;
mod workload;

use anyhow::{Result, bail, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Axis;
use vlaprof_verdict::lerobot::InferenceType;

pub use self::axis::{LENGTH_AXIS, Sweep, VariantPlan};
pub use self::given::{Given, Layered, Overrides, flags_of};
pub use self::image_size::ImageSize;
pub use self::lengths::{Lengths, MAX_VARIANTS};
pub use self::policy::{PolicyRequest, PolicySettings};
pub use self::robot::{Robot, RobotChoice, RobotName, StatePart};
pub use self::run_options::RunOptions;
pub use self::span::{Span, milliseconds};
pub use self::verdict::{DEFAULT_SEED, Quantiles, VerdictSettings};
pub use self::workload::WorkloadSettings;
use crate::policy::{PolicyKind, PolicySpec};

/// The most steps of one run, and the most rows of one table.
pub const MAX_ROWS: usize = vlaprof_logs::MAX_ROWS;

/// The settings of a run, as `run.json` keeps them.
#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    #[command(flatten)]
    #[serde(flatten)]
    pub policy: PolicySettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub workload: WorkloadSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub verdict: VerdictSettings,
}

impl Settings {
    /// From the keys that a user gave, of which any others are left alone.
    pub fn from_given(keys: &Overrides) -> Result<Self> {
        let mut settings = Self::defaults().with_own(keys)?;
        settings.workload.leaves_out_cut_lengths = !keys.contains_key("lengths");
        Ok(settings)
    }

    pub fn policy_request(&self) -> PolicyRequest {
        let mut settings = self.policy.clone();
        if let Some(sweep) = &self.workload.sweep {
            settings.shapes.set_knob(sweep.axis, sweep.values.last().map(|&value| value as usize));
        }
        let longest_instruction_tokens = self.workload.lengths.range().1 as usize;
        let wants_rtc_guidance = self.verdict.control.asked_inference_type() == Some(InferenceType::Rtc);
        PolicyRequest { settings, seed: self.verdict.seed, longest_instruction_tokens, wants_rtc_guidance }
    }

    /// Checks everything that can be checked before a model loads, and tells what kind of policy it is.
    pub fn check(&self) -> Result<PolicyKind> {
        self.validate()?;
        let kind = PolicySpec::of(&self.policy_request().settings)?.kind;
        if !matches!(kind, PolicyKind::Lerobot | PolicyKind::LerobotServer) {
            let mut verdict = self.verdict.clone();
            verdict.control.chunk.get_or_insert(u32::MAX);
            verdict.for_policy(None, None)?.control_loop()?;
        }
        ensure!(
            self.verdict.max_frame_age_ms.is_none(),
            "--max-frame-age-ms is for a recorded loop, and this command uses no camera; drop it"
        );
        Ok(kind)
    }

    /// Every setting that differs and could change a measurement.
    pub fn differences(&self, other: &Settings) -> Vec<String> {
        let theirs = other.to_overrides();
        let changed = self
            .to_overrides()
            .into_iter()
            .filter(|(key, value)| theirs[key] != *value && !key.ends_with("timeout") && key != "accept");
        changed
            .map(|(key, value)| format!("--{} was {value}, now {}", key.replace('_', "-"), theirs[&key]))
            .collect()
    }

    /// Checks everything that can be checked without a model or a file.
    pub fn validate(&self) -> Result<()> {
        let (policy, workload) = (self.policy_request().settings, &self.workload);
        let counts = [
            ("samples", workload.samples, MAX_ROWS),
            ("repeats", Some(workload.repeats), MAX_ROWS),
            ("threads", policy.threads, 1024),
            ("max-prompt-tokens", policy.shapes.max_prompt_tokens, 1 << 20),
        ];
        let knobs = Axis::ALL.map(|axis| (axis.flag(), policy.shapes.knob(axis), axis.most()));
        for (flag, value, most) in counts.into_iter().chain(knobs) {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                bail!("--{flag} is {value}; give a number from 1 to {most}");
            }
        }
        let steps_per_variant = (workload.first_samples() * workload.repeats).saturating_add(workload.warmup);
        ensure!(
            steps_per_variant.saturating_mul(workload.variants().len()) <= MAX_ROWS,
            "that is over the limit of {MAX_ROWS} calls; lower --samples, --repeats, --warmup or --lengths"
        );
        self.verdict.validate()
    }
}
