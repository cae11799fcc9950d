//! The rated peaks of devices, and the published latencies, from the files in assets/estimates.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::NumberFormat;
use crate::estimate::RuntimeClass;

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

/// A row of devices.csv. The peaks are dense.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct RatedDevice {
    pub name: String,
    /// What its driver or its board calls it, separated by `|`.
    pub reported_names: String,
    /// What `--device` takes for it. Without one, it is `cuda`.
    pub backend: Option<String>,
    /// Its CPU launches kernels several times more slowly than a desktop's does.
    pub has_slow_cpu: bool,
    pub memory_gb: Option<f64>,
    pub memory_gbps: Option<f64>,
    pub f32_tflops: Option<f64>,
    pub tf32_tflops: Option<f64>,
    pub bf16_tflops: Option<f64>,
    pub f16_tflops: Option<f64>,
    pub fp8_tflops: Option<f64>,
    pub int8_tops: Option<f64>,
    pub fp4_tflops: Option<f64>,
    pub source: Option<String>,
}

impl RatedDevice {
    /// One that a user describes, with one peak for whichever format is asked.
    pub fn described(tflops: f64, memory_gbps: Option<f64>, memory_gb: Option<f64>) -> Self {
        let peak = Some(tflops);
        Self {
            name: "device that you described".into(),
            memory_gb,
            memory_gbps,
            f32_tflops: peak,
            bf16_tflops: peak,
            f16_tflops: peak,
            fp8_tflops: peak,
            int8_tops: peak,
            fp4_tflops: peak,
            ..Self::default()
        }
    }

    pub fn backend(&self) -> &str {
        self.backend.as_deref().unwrap_or("cuda")
    }

    pub fn multiplies(&self, format: NumberFormat) -> bool {
        let own_peak = match format {
            NumberFormat::F32 => self.f32_tflops,
            NumberFormat::Bf16 => self.bf16_tflops,
            NumberFormat::F16 => self.f16_tflops,
            NumberFormat::Fp8 => self.fp8_tflops,
            NumberFormat::Int8 => self.int8_tops,
            NumberFormat::Int4 => self.fp4_tflops.or(self.int8_tops),
        };
        own_peak.is_some()
    }

    /// The highest at which weights of this format can be multiplied. A device without the format widens them first.
    pub fn peak_tflops(&self, format: NumberFormat) -> Option<f64> {
        match format {
            // PyTorch and JAX may round f32 products to TF32.
            NumberFormat::F32 => self.tf32_tflops.or(self.f32_tflops),
            NumberFormat::Bf16 => self.bf16_tflops.or(self.f16_tflops),
            NumberFormat::F16 => self.f16_tflops,
            NumberFormat::Fp8 => self.fp8_tflops.or(self.f16_tflops),
            NumberFormat::Int8 => self.int8_tops.or(self.f16_tflops),
            // Where tensor cores take 4-bit integers, they do so at twice the rate of int8.
            NumberFormat::Int4 => {
                self.fp4_tflops.or(self.int8_tops.map(|tops| 2.0 * tops)).or(self.f16_tflops)
            }
        }
    }
}

pub struct Tables {
    /// With those that only a published latency names.
    pub devices: Vec<RatedDevice>,
    pub latencies: Vec<PublishedLatency>,
}

impl Tables {
    pub fn read() -> Result<Self> {
        let mut devices: Vec<RatedDevice> =
            rows(include_str!("../../assets/estimates/devices.csv")).context("devices.csv is not valid")?;
        let latencies: Vec<PublishedLatency> = rows(include_str!("../../assets/estimates/latencies.csv"))
            .context("latencies.csv is not valid")?;
        for latency in &latencies {
            if devices.iter().all(|device| device.name != latency.device) {
                devices.push(RatedDevice { name: latency.device.clone(), ..RatedDevice::default() });
            }
        }
        Ok(Self { devices, latencies })
    }

    /// `model` may leave out a version, as `gr00t` does.
    pub fn of_model(&self, model: &str) -> Vec<&PublishedLatency> {
        let is_of_it = |latency: &&PublishedLatency| {
            latency.model == model || (model == "gr00t" && latency.model.starts_with("gr00t-"))
        };
        self.latencies.iter().filter(is_of_it).collect()
    }
}

fn rows<Row: DeserializeOwned>(text: &str) -> csv::Result<Vec<Row>> {
    csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes()).deserialize().collect()
}
