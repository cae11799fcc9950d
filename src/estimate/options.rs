//! What an estimate is asked for.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::text::number::parse_positive;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display, strum::AsRefStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
    #[arg(long, value_name = "N", default_value_t = 16)]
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
