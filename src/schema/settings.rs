//! Every setting of a run, and how flags, sweep files and defaults are layered.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Axis, ControlLoop, LENGTH_AXIS, Lengths, Mode, RobotChoice, Span, Sweep, VariantPlan, WarningCode,
    length_variant_id,
};

pub const DEFAULT_SWEEP: &str = include_str!("../../variants/default.toml");
pub const MAX_BOOTSTRAP: usize = 1_000_000;
/// The most steps of one run, and the most rows of one table.
pub const MAX_ROWS: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum WeightsKind {
    Checkpoint,
    Seeded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    F16,
    Bf16,
    Int8,
}

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::Int8 => "int8",
        }
    }

    /// Of one weight.
    pub fn bytes(self) -> u64 {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::Int8 => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PaddingChoice {
    /// As the model's own code does
    Model,
    /// No padded text and no masked cameras
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// One token for each pass
    Greedy,
    /// Draft several tokens and verify them in one pass; the tokens are the same
    Speculative,
}

/// The keys are the flags' names, with `_` for `-`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub model: String,
    pub weights: Option<WeightsKind>,
    pub device: String,
    pub precision: Option<Precision>,
    pub threads: Option<usize>,
    pub action_tokens: Option<usize>,
    pub cameras: Option<usize>,
    pub denoise_steps: Option<usize>,
    pub model_chunk: Option<usize>,
    pub unnorm_key: Option<String>,
    pub padding: PaddingChoice,
    pub tokenizer: Option<String>,
    pub max_prompt_tokens: Option<usize>,
    pub decode: Decoding,
    pub decode_device: Option<String>,
    pub python: Option<String>,
    pub compile: bool,
    pub robot: Option<RobotChoice>,
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub timeout: Span,
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub first_timeout: Option<Span>,

    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub lengths: Lengths,
    #[schemars(with = "Option<String>")]
    pub sweep: Option<Sweep>,
    pub paced: bool,
    pub samples: usize,
    pub repeats: usize,
    pub warmup: usize,
    pub images: Option<PathBuf>,
    pub instructions: Option<PathBuf>,
    pub dataset: Option<PathBuf>,
    pub seed: u64,

    pub bootstrap: usize,
    pub reference: Option<String>,
    pub target_hz: f64,
    pub max_miss_rate: f64,
    pub fixed_inputs: bool,
    pub overhead_ms: f64,
    pub max_latency_ms: Option<f64>,
    pub max_consecutive_misses: Option<usize>,
    pub mode: Mode,
    pub chunk: Option<u32>,
    pub threshold: f64,
    pub horizon: Option<u32>,
    pub max_pause_ms: Option<f64>,
    pub slack_ticks: u32,
    pub accept: Vec<WarningCode>,
}

/// Some settings by key, to be laid over others.
pub type Overrides = Map<String, Value>;

impl Default for Settings {
    fn default() -> Self {
        toml::from_str(DEFAULT_SWEEP).expect("the embedded sweep file is valid")
    }
}

impl Settings {
    /// The keys whose values are paths.
    pub const PATH_KEYS: &[&str] = &["images", "instructions", "dataset"];

    /// Along the axis. A sweep over anything else uses the shortest of the lengths.
    pub fn variants(&self) -> Vec<VariantPlan> {
        let Some(Sweep { axis, values }) = &self.sweep else {
            let by_length = |&tokens: &u32| VariantPlan {
                id: length_variant_id(tokens.into()),
                axis_value: tokens,
                target_tokens: tokens,
                axis: None,
            };
            return self.lengths.tokens().iter().map(by_length).collect();
        };
        let target_tokens = self.lengths.range().0;
        let by_value = |&axis_value: &u32| VariantPlan {
            id: format!("{}-{axis_value}", axis.flag()),
            axis_value,
            target_tokens,
            axis: Some(*axis),
        };
        values.iter().map(by_value).collect()
    }

    pub fn axis_name(&self) -> String {
        self.sweep.as_ref().map_or(LENGTH_AXIS.into(), |sweep| sweep.axis.key())
    }

    /// The value that a model is loaded with: the largest of a sweep, else the flag's.
    pub fn knob(&self, axis: Axis) -> Option<usize> {
        let swept =
            self.sweep.as_ref().filter(|sweep| sweep.axis == axis).and_then(|sweep| sweep.values.last());
        swept.map(|&value| value as usize).or(match axis {
            Axis::Cameras => self.cameras,
            Axis::DenoiseSteps => self.denoise_steps,
            Axis::ModelChunk => self.model_chunk,
            Axis::ActionTokens => self.action_tokens,
        })
    }

    pub fn to_overrides(&self) -> Overrides {
        match serde_json::to_value(self) {
            Ok(Value::Object(keys)) => keys,
            _ => Overrides::new(),
        }
    }

    /// These settings with `overrides` on top. Keys go in one by one, so that an error can name its key.
    pub fn with(&self, overrides: &Overrides) -> Result<Settings> {
        let mut merged = self.to_overrides();
        let mut settings = self.clone();
        for (key, value) in overrides {
            merged.insert(key.clone(), value.clone());
            settings = serde_json::from_value(Value::Object(merged.clone()))
                .map_err(|error| anyhow!("{key} = {value} is not valid: {error}"))?;
        }
        Ok(settings)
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
        let counts = [
            ("samples", Some(self.samples), MAX_ROWS),
            ("repeats", Some(self.repeats), MAX_ROWS),
            ("bootstrap", Some(self.bootstrap), MAX_BOOTSTRAP),
            ("threads", self.threads, 1024),
            ("max-prompt-tokens", self.max_prompt_tokens, 1 << 20),
        ];
        for (flag, value, most) in
            counts.into_iter().chain(Axis::ALL.map(|axis| (axis.flag(), self.knob(axis), axis.most())))
        {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                bail!("--{flag} is {value}; give a number from 1 to {most}");
            }
        }
        let steps_per_variant = (self.samples * self.repeats).saturating_add(self.warmup);
        ensure!(
            steps_per_variant.saturating_mul(self.variants().len()) <= MAX_ROWS,
            "that is over the limit of {MAX_ROWS} steps; lower --samples, --repeats, --warmup or --lengths"
        );
        ensure!(
            self.max_miss_rate > 0.0 && self.max_miss_rate < 1.0,
            "--max-miss-rate is {}; give a share between 0 and 1, such as 0.05 for 5%. \
             To allow no miss at all, use --max-consecutive-misses 0",
            self.max_miss_rate
        );
        ensure!(self.max_latency_ms.is_none_or(|ms| ms > 0.0), "--max-latency-ms must be above 0");
        ControlLoop::new(self).map(drop)
    }
}
