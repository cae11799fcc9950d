//! The latency that a runtime is expected to reach, by the parameters that scripts/fit_estimates.py has fitted.

use anyhow::{Context, Result};
use serde::Deserialize;
use vlaprof_engine::ModelOutline;

use super::device::Peaks;
use super::subject::Subject;
use super::tables::RatedDevice;
use super::{ByRuntime, NumberFormat, RuntimeClass, StageAtPeak, Validation};

#[derive(Deserialize)]
pub struct Fit {
    memory_factor: f64,
    slow_cpu_factor: f64,
    /// A range that could not be tested has its factor raised to this power.
    widening_power: f64,
    classes: ByRuntime<ClassFit>,
    pub validation: Validation,
}

#[derive(Deserialize)]
struct ClassFit {
    compute_factor: f64,
    launch_ms_per_layer: f64,
    /// A range reaches from its middle divided by this to its middle times this.
    range_factor: f64,
    /// The models, and the bits of a weight, that were measured on several devices.
    tested_models: Vec<String>,
    tested_bits: Vec<f64>,
}

impl Fit {
    pub fn read() -> Result<Self> {
        serde_json::from_str(include_str!("../../assets/estimates/fit.json")).context("fit.json is not valid")
    }

    /// The CPU launches a stage's kernels while the GPU runs them, so the slower of the two sets its time.
    pub fn mid_ms(&self, class: RuntimeClass, stages: &[StageAtPeak], device: &RatedDevice) -> f64 {
        let own = self.classes.get(class);
        let launch_ms_per_layer =
            own.launch_ms_per_layer * if device.has_slow_cpu { self.slow_cpu_factor } else { 1.0 };
        let stage_ms = |stage: &StageAtPeak| {
            let gpu_ms = own.compute_factor * stage.compute_ms + self.memory_factor * stage.memory_ms;
            gpu_ms.max(launch_ms_per_layer * stage.layers as f64)
        };
        stages.iter().map(stage_ms).sum()
    }

    /// With whether it was widened.
    pub fn range_factor(
        &self,
        class: RuntimeClass,
        subject: &Subject,
        format: NumberFormat,
        device: &RatedDevice,
    ) -> (f64, bool) {
        let own = self.classes.get(class);
        let is_tested = subject.published_as.as_ref().is_some_and(|model| own.tested_models.contains(model))
            && own.tested_bits.contains(&(8.0 * format.bytes()))
            && device.multiplies(format);
        (own.range_factor.powf(if is_tested { 1.0 } else { self.widening_power }), !is_tested)
    }
}

/// The work that such a runtime does, at the peak that it can use. `rated` are those of the floor.
pub fn stages_at_peak(
    class: RuntimeClass,
    outline: &ModelOutline,
    device: &RatedDevice,
    rated: Peaks,
) -> [StageAtPeak; 3] {
    // Eager PyTorch gains no speed from narrow weights.
    let format = if class == RuntimeClass::Eager && rated.format.bytes() < 2.0 {
        NumberFormat::Bf16
    } else {
        rated.format
    };
    let tflops = match format {
        // PyTorch leaves TF32 off by default.
        NumberFormat::F32 if class == RuntimeClass::Eager => device.f32_tflops,
        // A card without bf16 widens it to f32.
        NumberFormat::Bf16 => device.bf16_tflops.or(device.f32_tflops),
        // Runtimes sum in f32, which halves a GeForce's f16 rate to that of bf16.
        NumberFormat::F16 => device.bf16_tflops,
        _ => None,
    };
    let peaks = Peaks { tflops: tflops.unwrap_or(rated.tflops), format, ..rated };
    let work = if class == RuntimeClass::Tuned { &outline.least_work } else { &outline.usual_work };
    work.each_ref().map(|work| peaks.stage(work, 0.0))
}
