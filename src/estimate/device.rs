//! One model on one device: its memory, its floor, and its ranges.

use vlaprof_engine::{ModelOutline, StageWork};

use super::ranges::{Fit, stages_at_peak};
use super::subject::Subject;
use super::tables::{RatedDevice, Tables};
use super::{ByRuntime, DeviceEstimate, ExpectedLatency, NumberFormat, Outlook, StageAtPeak};

const GIB: f64 = (1u64 << 30) as f64;
/// Error correction, or a Jetson's firmware, takes about a sixteenth of the memory that a device is sold with.
const USABLE_SHARE: f64 = 0.93;
const CUDA_CONTEXT_GIB: f64 = 0.5;
/// Beyond this share of the free memory, a desktop or a wasteful loader is enough to run out.
const TIGHT_SHARE: f64 = 0.85;
/// No listed device has a larger cache. So much of each pass may stay in it.
const MOST_CACHE_BYTES: f64 = 128.0 * (1u64 << 20) as f64;

#[derive(Clone, Copy)]
pub struct Peaks {
    pub tflops: f64,
    pub memory_gbps: f64,
    pub format: NumberFormat,
}

impl Peaks {
    pub fn of(device: &RatedDevice, format: NumberFormat) -> Option<Self> {
        Some(Self { tflops: device.peak_tflops(format)?, memory_gbps: device.memory_gbps?, format })
    }

    pub fn stage(&self, work: &StageWork, cached_bytes: f64) -> StageAtPeak {
        let read_bytes = work.repeats as f64 * (work.weights * self.format.bytes() - cached_bytes).max(0.0);
        StageAtPeak {
            stage: work.name,
            compute_ms: work.gflop() / self.tflops,
            memory_ms: read_bytes / 1e6 / self.memory_gbps,
            layers: work.repeats * work.layers,
        }
    }

    /// The stages follow one another, and each is bound by its arithmetic or by reading its weights.
    fn floor_ms(&self, outline: &ModelOutline) -> f64 {
        let stages = outline.least_work.iter().map(|work| self.stage(work, MOST_CACHE_BYTES));
        stages.map(|stage| stage.compute_ms.max(stage.memory_ms)).sum()
    }
}

pub fn needed_gib(outline: &ModelOutline, format: NumberFormat) -> f64 {
    (outline.parameters as f64 * format.bytes() + outline.working_bytes as f64) / GIB
}

pub struct Estimator<'a> {
    pub tables: &'a Tables,
    pub fit: &'a Fit,
    pub subject: &'a Subject,
    pub format: NumberFormat,
    pub budget_ms: f64,
}

impl Estimator<'_> {
    pub fn on(&self, device: &RatedDevice) -> DeviceEstimate {
        let of_model = self.subject.published_as.iter().flat_map(|model| self.tables.of_model(model));
        let mut published: Vec<_> =
            of_model.filter(|latency| latency.device == device.name).cloned().collect();
        published.sort_by(|a, b| a.total_ms.total_cmp(&b.total_ms));
        let mut estimate = DeviceEstimate {
            name: device.name.clone(),
            source: device.source.clone(),
            memory_gb: device.memory_gb,
            fits: None,
            is_memory_tight: false,
            lacks_precision: false,
            floor_ms: None,
            expected: None,
            stages_at_peak: None,
            published,
        };
        let Some(outline) = &self.subject.outline else { return estimate };
        let Some(peaks) = Peaks::of(device, self.format) else { return estimate };
        let free_gib = device.memory_gb.map(|gib| USABLE_SHARE * gib - CUDA_CONTEXT_GIB);
        estimate.fits = free_gib.map(|gib| needed_gib(outline, self.format) <= gib);
        estimate.is_memory_tight =
            free_gib.is_some_and(|gib| (TIGHT_SHARE * gib..=gib).contains(&needed_gib(outline, self.format)));
        estimate.lacks_precision = !device.multiplies(self.format);
        let floor_ms = peaks.floor_ms(outline);
        let stages = ByRuntime::new(|class| stages_at_peak(class, outline, device, peaks));
        estimate.expected = Some(ByRuntime::new(|class| {
            let mid_ms = self.fit.mid_ms(class, stages.get(class), device).max(floor_ms);
            let (factor, is_widened) = self.fit.range_factor(class, self.subject, self.format, device);
            let (low_ms, high_ms) = (floor_ms.max(mid_ms / factor), mid_ms * factor);
            let outlook = match self.budget_ms {
                budget_ms if floor_ms > budget_ms => Outlook::Impossible,
                budget_ms if low_ms > budget_ms || estimate.fits == Some(false) => Outlook::Unlikely,
                budget_ms if high_ms > budget_ms => Outlook::Borderline,
                _ => Outlook::Likely,
            };
            ExpectedLatency { low_ms, mid_ms, high_ms, outlook, is_widened }
        }));
        DeviceEstimate { floor_ms: Some(floor_ms), stages_at_peak: Some(stages), ..estimate }
    }
}
