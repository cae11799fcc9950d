//! The number formats of weights and of multiplications.

use burn::tensor::DType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::AsRefStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    F32,
    F16,
    Bf16,
    Int8,
}

impl Precision {
    /// int8 is no type of burn's floats. Only the CPU's own kernels have it.
    pub(crate) fn float_type(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
            Self::F32 | Self::Int8 => DType::F32,
        }
    }

    /// The size of one weight.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::Int8 => 1,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Default,
    clap::ValueEnum,
    strum::Display,
    strum::AsRefStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arithmetic {
    #[default]
    F32,
    Bf16,
    Int8,
}

impl Arithmetic {
    pub const ALL: [Self; 3] = [Self::F32, Self::Bf16, Self::Int8];

    pub const fn precision(self) -> Precision {
        match self {
            Self::F32 => Precision::F32,
            Self::Bf16 => Precision::Bf16,
            Self::Int8 => Precision::Int8,
        }
    }

    /// An arithmetic narrower than f32 also sets the precision.
    pub fn implied_precision(self) -> Option<Precision> {
        (self != Self::F32).then_some(self.precision())
    }

    /// How many values fit in a word of four bytes.
    pub const fn values_per_word(self) -> usize {
        4 / self.precision().bytes() as usize
    }
}
