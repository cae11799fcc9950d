//! Estimates of a model's latency on devices that were not measured.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ControlLoop;
use crate::text::number::parse_positive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum NumberFormat {
    F32,
    Bf16,
    F16,
    Fp8,
    Int8,
    /// Any format of four bits
    Int4,
}

impl NumberFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
            Self::Fp8 => "fp8",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
        }
    }

    pub fn bytes(self) -> f64 {
        match self {
            Self::F32 => 4.0,
            Self::Bf16 | Self::F16 => 2.0,
            Self::Fp8 | Self::Int8 => 1.0,
            Self::Int4 => 0.5,
        }
    }
}

#[derive(Clone, Debug, Args)]
pub struct EstimateOptions {
    /// Only this device, such as "RTX 4060" or "orin nano"; repeat it for several [default: all]
    #[arg(long, value_name = "NAME")]
    pub on: Vec<String>,
    /// The format of the weights and of the arithmetic
    #[arg(long, ignore_case = true, default_value = "bf16")]
    pub precision: NumberFormat,
    /// The length of the instruction, in tokens
    #[arg(long, visible_alias = "lengths", value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub instruction_tokens: u32,
    /// A latency that you measured on that one device; the answer says whether it is normal
    #[arg(long, value_name = "MS", value_parser = parse_positive)]
    pub measured_ms: Option<f64>,
    /// For a device that is not listed: its dense peak TFLOPS in this precision
    #[arg(long, value_name = "N", value_parser = parse_positive, requires = "memory_gbps")]
    pub peak_tflops: Option<f64>,
    /// For a device that is not listed: its memory bandwidth, in gigabytes a second
    #[arg(long, value_name = "N", value_parser = parse_positive, requires = "peak_tflops")]
    pub memory_gbps: Option<f64>,
    /// For a device that is not listed: the size of its memory
    #[arg(long, value_name = "N", value_parser = parse_positive, requires = "peak_tflops")]
    pub memory_gb: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeClass {
    Eager,
    Compiled,
    Tuned,
}

impl RuntimeClass {
    pub const ALL: [Self; 3] = [Self::Eager, Self::Compiled, Self::Tuned];

    pub fn words(self) -> &'static str {
        match self {
            Self::Eager => "eager PyTorch",
            Self::Compiled => "a compiled runtime",
            Self::Tuned => "a hand-tuned runtime",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ByRuntime<T> {
    pub eager: T,
    pub compiled: T,
    pub tuned: T,
}

impl<T> ByRuntime<T> {
    pub fn new(of: impl Fn(RuntimeClass) -> T) -> Self {
        let [eager, compiled, tuned] = RuntimeClass::ALL.map(of);
        Self { eager, compiled, tuned }
    }

    pub fn get(&self, class: RuntimeClass) -> &T {
        match class {
            RuntimeClass::Eager => &self.eager,
            RuntimeClass::Compiled => &self.compiled,
            RuntimeClass::Tuned => &self.tuned,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outlook {
    /// Even the floor is over the budget.
    Impossible,
    /// All of the range is over the budget, or the model does not fit.
    Unlikely,
    Borderline,
    /// All of the range is within the budget.
    Likely,
}

impl Outlook {
    pub fn name(self) -> &'static str {
        match self {
            Self::Impossible => "impossible",
            Self::Unlikely => "unlikely",
            Self::Borderline => "borderline",
            Self::Likely => "likely",
        }
    }
}

/// An 80% range.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExpectedLatency {
    pub low_ms: f64,
    pub mid_ms: f64,
    pub high_ms: f64,
    pub outlook: Outlook,
    /// Too few published measurements are like this one to tell the error.
    pub is_widened: bool,
}

/// A row of assets/estimates/latencies.csv.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PublishedLatency {
    pub model: String,
    pub device: String,
    pub runtime: String,
    pub runtime_class: RuntimeClass,
    pub precision: Option<NumberFormat>,
    pub cameras: Option<usize>,
    pub prompt_tokens: Option<usize>,
    pub chunk: Option<usize>,
    pub denoise_steps: Option<usize>,
    pub statistic: Option<String>,
    pub total_ms: f64,
    /// It is false where the model that was timed is not the usual one, or may not be.
    pub is_fitted: bool,
    pub source: String,
    pub notes: Option<String>,
}

impl PublishedLatency {
    /// Whether it is of the usual model, with weights as wide as these.
    pub fn is_like(&self, format: NumberFormat) -> bool {
        self.is_fitted && self.precision.is_none_or(|own| own.bytes() == format.bytes())
    }
}

/// One stage at a device's rated peaks.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct StageAtPeak {
    pub stage: &'static str,
    pub compute_ms: f64,
    pub memory_ms: f64,
    pub layers: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct DeviceEstimate {
    pub name: String,
    /// Of its rated peaks.
    pub source: Option<String>,
    pub memory_gb: Option<f64>,
    pub fits: Option<bool>,
    pub is_memory_tight: bool,
    /// It has no arithmetic of the precision that was asked, and has to widen the weights.
    pub lacks_precision: bool,
    pub floor_ms: Option<f64>,
    pub expected: Option<ByRuntime<ExpectedLatency>>,
    /// What each range is made from.
    pub stages_at_peak: Option<ByRuntime<[StageAtPeak; 3]>>,
    pub published: Vec<PublishedLatency>,
}

/// The errors on measurements whose device was left out of the fit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Validation {
    pub measurements: usize,
    pub devices: usize,
    pub median_error_factor: f64,
    pub eager_median_error_factor: f64,
    pub share_in_range: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    BelowFloor,
    FasterThanExpected,
    AsExpected,
    SlowerThanExpected,
}

/// Where a measured latency lies among the estimates, or else among the published times.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    pub device: String,
    pub measured_ms: f64,
    pub position: Position,
    pub sentence: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct LatencyEstimate {
    /// Always true: nothing here was measured by vlaprof.
    pub is_estimate: bool,
    pub model: String,
    pub precision: NumberFormat,
    pub cameras: Option<usize>,
    pub prompt_tokens: Option<usize>,
    pub denoise_steps: Option<usize>,
    pub needed_memory_gb: Option<f64>,
    pub budget_ms: f64,
    pub control_loop: ControlLoop,
    pub devices: Vec<DeviceEstimate>,
    pub measured: Option<Placement>,
    pub validation: Validation,
    pub notes: Vec<String>,
    /// It measures the real thing.
    pub measure_command: String,
}
