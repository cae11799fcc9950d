//! What a policy gives back.

use crate::steps::{Readings, Status};

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// The prompt's token ids, without padding.
    pub input_ids: Vec<u32>,
    /// The generated token ids.
    pub tokens: Vec<u32>,
    /// The generated text, for a model that does not act.
    pub text: Option<String>,
    /// One row for each time step of the chunk.
    pub actions: Vec<Vec<f64>>,
    /// What only the policy knows: token counts, device memory, or times from a clock nearer the work.
    pub readings: Readings,
    /// The part of the call that torch.compile or JAX spent on compiling.
    pub compile_ms: f64,
}

/// Why a step gave no actions.
#[derive(Clone, Debug)]
pub struct StepFailure {
    pub status: Status,
    pub message: String,
    /// The policy is out of reach, rather than unhappy with this one input.
    pub lost: bool,
}

impl From<anyhow::Error> for StepFailure {
    fn from(error: anyhow::Error) -> Self {
        Self { status: Status::Error, message: format!("{error:#}"), lost: false }
    }
}
