//! The model that is asked for, and how it is to run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arithmetic, Precision, Shapes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum WeightsKind {
    Checkpoint,
    Seeded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// One token for each pass
    #[default]
    Greedy,
    /// Draft several tokens and verify them in one pass; the tokens are the same
    Speculative,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum KernelSet {
    /// vlaprof's own kernels, on burn's tensors
    #[default]
    Own,
    /// burn's own operations, such as its matmul and softmax
    Burn,
}

/// Whether the actions are wanted for their values, or only for their time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Timing,
    Acting,
    /// No time is reported, so an arithmetic that the CPU lacks may run on its twin.
    Untimed,
    /// Only the shapes are wanted, so nothing is fetched, and the weights may be absent.
    Sizing,
}

#[derive(Clone, Debug, Default)]
pub struct ModelRequest {
    /// A preset's name, a checkpoint's folder or a hub id.
    pub model: String,
    pub weights: Option<WeightsKind>,
    pub device: String,
    /// `None` leaves the choice to the device.
    pub precision: Option<Precision>,
    pub arithmetic: Arithmetic,
    pub kernels: KernelSet,
    pub shapes: Shapes,
    pub unnorm_key: Option<String>,
    pub tokenizer: Option<String>,
    pub decode: Decoding,
    pub decode_device: Option<String>,
    pub seed: u64,
    pub longest_instruction_tokens: usize,
}
