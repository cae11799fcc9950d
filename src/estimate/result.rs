//! Estimates of a model's latency on devices that were not measured.

use serde::{Deserialize, Serialize};
use vlaprof_verdict::ControlLoop;

use crate::estimate::{NumberFormat, Placement, PublishedLatency};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::AsRefStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outlook {
    /// Even the floor is over the budget.
    Impossible,
    /// All of the range is over the budget, or the model does not fit.
    Unlikely,
    Borderline,
    /// All of the range is within the budget.
    Likely,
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
