//! The criteria that calls are judged by, and how they are analysed.

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use vlaprof_verdict::lerobot::InferenceType;
use vlaprof_verdict::{ControlLoop, Criteria, Mode};

use super::{Given, Layered};
use crate::findings::WarningCode;
use crate::lerobot::LeRobotPolicy;
use crate::text::number::{parse_finite, parse_share};

pub const DEFAULT_SEED: u64 = 7;
const MAX_BOOTSTRAP: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Quantiles {
    /// Over all calls of a variant
    AllCalls,
    /// Within each sample's repeats, and then the median over the samples
    PerSample,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The verdict")]
pub struct VerdictSettings {
    #[command(flatten)]
    #[serde(flatten)]
    pub control: ControlLoop,
    /// The fraction of calls or ticks that may miss their deadline
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value_t = 0.05)]
    pub max_miss_rate: f64,
    /// Fail if any one call or tick takes longer than this
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    pub max_latency_ms: Option<f64>,
    /// Fail if more than this many deadlines are missed in a row
    #[arg(long, value_name = "N")]
    pub max_consecutive_misses: Option<usize>,
    /// Fail if an action is sent later than this after the observation that it came from
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    pub max_action_age_ms: Option<f64>,
    /// In a recorded loop, a tick that uses an older camera frame is a miss [default: two periods, and at least 100]
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    pub max_frame_age_ms: Option<f64>,
    /// The robot sees only these inputs, so a few samples can be enough for a pass
    #[arg(long)]
    pub fixed_inputs: bool,
    /// Overrule a warning that turns a pass into inconclusive, such as queue_pops; the report says so
    #[arg(long, value_name = "CODE", value_delimiter = ',', ignore_case = true, hide_possible_values = true)]
    #[arg(value_parser = acceptable_code())]
    pub accept: Vec<WarningCode>,
    /// The variant that the others are compared with [default: the shortest]
    #[arg(long, value_name = "VARIANT")]
    pub reference: Option<String>,
    /// How figures such as e2e_ms_p95 and prefill_ms_p99 are computed
    #[arg(long, ignore_case = true, default_value = "all-calls")]
    pub quantiles: Quantiles,
    /// Bootstrap resamples for each confidence interval
    #[arg(long, value_name = "N", default_value_t = 5000)]
    pub bootstrap: usize,
    /// The seed of the workload, the order of calls, seeded random weights and the bootstrap
    #[arg(long, default_value_t = DEFAULT_SEED)]
    pub seed: u64,
}

fn acceptable_code() -> impl TypedValueParser<Value = WarningCode> {
    let codes = WarningCode::VARIANTS.iter().filter(|code| code.can_be_accepted());
    PossibleValuesParser::new(codes.map(<&str>::from)).try_map(|name| name.parse())
}

impl VerdictSettings {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            (1..=MAX_BOOTSTRAP).contains(&self.bootstrap),
            "--bootstrap is {}; give a number from 1 to {MAX_BOOTSTRAP}",
            self.bootstrap
        );
        ensure!(
            self.max_miss_rate > 0.0 && self.max_miss_rate < 1.0,
            "--max-miss-rate is {}; give a fraction between 0 and 1, such as 0.05 for 5%. To allow no miss at all, \
             use --max-consecutive-misses 0",
            self.max_miss_rate
        );
        let limits_ms = [
            ("latency", self.max_latency_ms),
            ("action-age", self.max_action_age_ms),
            ("frame-age", self.max_frame_age_ms),
        ];
        for (name, limit_ms) in limits_ms {
            ensure!(limit_ms.is_none_or(|ms| ms > 0.0), "--max-{name}-ms must be above 0");
        }
        let ControlLoop { mode, inference_type, chunk, horizon, .. } = self.control;
        if let Some(inference_type) = inference_type {
            let agrees = match mode {
                Mode::Auto => true,
                Mode::Step | Mode::Async => false,
                Mode::Sync => inference_type == InferenceType::Sync,
                Mode::Rtc => inference_type.runs_in_a_thread(),
                Mode::Lerobot => inference_type != InferenceType::Sync,
            };
            ensure!(
                agrees,
                "this --mode is not how LeRobot runs --inference-type {inference_type}; drop --mode"
            );
        }
        // The policy may yet tell its chunk, and LeRobot's RTC needs no horizon.
        let control =
            ControlLoop { chunk: chunk.or(Some(u32::MAX)), horizon: horizon.or(Some(1)), ..self.control };
        control.resolved().checked().map(drop)
    }

    /// What a soak or a whole study keeps of these flags.
    pub fn only_accept(&self) -> Given<Self> {
        Given::changed(&Self { accept: self.accept.clone(), ..Self::defaults() })
    }

    /// `variants` is how many are judged together.
    pub fn criteria(&self, control: &ControlLoop, variants: usize) -> Criteria {
        Criteria {
            budget_ms: control.budget_ms(),
            interval_ms: control.call_interval_ms(),
            overhead_ms: control.overhead_ms,
            variants,
            max_miss_rate: self.max_miss_rate,
            max_latency_ms: self.max_latency_ms,
            max_consecutive_misses: self.max_consecutive_misses,
            max_action_age_ms: self.max_action_age_ms,
            fixed_inputs: self.fixed_inputs,
            allows_slow_after_idle: self.accept.contains(&WarningCode::SlowAfterIdle),
        }
    }

    pub fn lacks_its_chunk(&self) -> bool {
        self.control.resolved().mode != Mode::Step && self.control.chunk.is_none()
    }

    /// With the inference type and the chunk that follow from the policy, and from the actions that a call returned.
    pub fn for_policy(&self, lerobot: Option<&LeRobotPolicy>, returned_actions: Option<u32>) -> Result<Self> {
        let inference_type = lerobot.and_then(|lerobot| lerobot.judged_type(&self.control));
        ensure!(
            inference_type.is_some() || self.control.inference_type.is_none(),
            "--inference-type is for calls that were timed in LeRobot 0.7, with --model lerobot:PATH; give --mode instead"
        );
        let settings = self.with_inference_type(inference_type, lerobot, returned_actions);
        if let Some(actions) = settings.control.chunk.filter(|_| self.control.chunk.is_none()) {
            settings.control_loop().with_context(|| format!("the policy returns a chunk of {actions}"))?;
        }
        Ok(settings)
    }

    /// A chunked mode without `--chunk` takes the actions that the robot plays of a call. RTC always plays all.
    pub fn with_inference_type(
        &self,
        inference_type: Option<InferenceType>,
        lerobot: Option<&LeRobotPolicy>,
        returned_actions: Option<u32>,
    ) -> Self {
        let mut settings = Self { control: ControlLoop { inference_type, ..self.control }, ..self.clone() };
        if inference_type == Some(InferenceType::Rtc) {
            settings.control.chunk = returned_actions.or(self.control.chunk);
        } else if settings.lacks_its_chunk() {
            let played = lerobot.and_then(|lerobot| lerobot.played_in(&settings.control));
            settings.control.chunk =
                returned_actions.map(|returned| returned.min(played.unwrap_or(returned)));
        }
        settings
    }

    pub fn control_loop(&self) -> Result<ControlLoop> {
        self.control.resolved().checked()
    }

    /// A camera at the loop's own rate sometimes repeats a frame, which is then up to two periods old.
    pub fn frame_age_limit_ms(&self) -> f64 {
        const LEAST_DEFAULT_MS: f64 = 100.0;
        self.max_frame_age_ms.unwrap_or((2.0 * self.control.period_ms()).max(LEAST_DEFAULT_MS))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn control(keys: serde_json::Value) -> Result<ControlLoop> {
        VerdictSettings::defaults().with(keys.as_object().unwrap())?.control_loop()
    }

    #[test]
    fn each_mode_has_its_budget() {
        for (keys, budget_ms) in [
            (json!({"overhead_ms": 15}), 85.0),
            (json!({"mode": "async", "chunk": 50, "target_hz": 50}), 500.0),
            (
                json!({"mode": "async", "chunk": 50, "threshold": 0.7, "target_hz": 50, "slack_ticks": 1}),
                480.0,
            ),
            (json!({"mode": "async", "chunk": 100, "threshold": 0.29}), 2900.0),
            (json!({"mode": "rtc", "chunk": 50, "horizon": 40}), 1000.0),
            (json!({"mode": "rtc", "chunk": 50, "horizon": 8}), 800.0),
            (json!({"mode": "lerobot", "chunk": 50, "target_hz": 30}), 800.0),
            (json!({"mode": "sync", "chunk": 50}), 100.0),
            (json!({"mode": "sync", "chunk": 50, "max_pause_ms": 250, "overhead_ms": 10}), 240.0),
        ] {
            assert_eq!(control(keys.clone()).unwrap().budget_ms(), budget_ms, "{keys}");
        }
    }

    #[test]
    fn impossible_loops_name_their_flag() {
        for (keys, flag) in [
            (json!({"mode": "async"}), "--chunk"),
            (json!({"mode": "async", "chunk": 1}), "--chunk"),
            (json!({"mode": "rtc", "chunk": 8, "horizon": 8}), "--horizon"),
            (json!({"overhead_ms": 100}), "--overhead-ms"),
            (json!({"target_hz": 0}), "--target-hz"),
        ] {
            assert!(control(keys).unwrap_err().to_string().contains(flag));
        }
    }
}
