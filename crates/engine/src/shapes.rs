//! The settings that change how much work a model does.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A setting that can take the place of the instruction's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Cameras,
    DenoiseSteps,
    ModelChunk,
    ActionTokens,
}

impl Axis {
    pub const ALL: [Axis; 4] = [Self::Cameras, Self::DenoiseSteps, Self::ModelChunk, Self::ActionTokens];

    pub fn flag(self) -> &'static str {
        match self {
            Self::Cameras => "cameras",
            Self::DenoiseSteps => "denoise-steps",
            Self::ModelChunk => "model-chunk",
            Self::ActionTokens => "action-tokens",
        }
    }

    pub fn key(self) -> String {
        self.flag().replace('-', "_")
    }

    pub fn most(self) -> usize {
        match self {
            Self::Cameras => 32,
            Self::DenoiseSteps | Self::ModelChunk => 1000,
            Self::ActionTokens => 65_536,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PaddingChoice {
    /// As the model's own code does
    #[default]
    Model,
    /// No padded text and no masked cameras
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct Shapes {
    /// Images in an observation [default: the model's]
    #[arg(long, value_name = "N")]
    pub cameras: Option<usize>,
    /// Denoising steps of a flow model [default: the model's]
    #[arg(long, value_name = "N")]
    pub denoise_steps: Option<usize>,
    /// The actions that the model predicts in a call. Unlike --chunk, this changes the model's work [default: the model's]
    #[arg(long, value_name = "N")]
    pub model_chunk: Option<usize>,
    /// Tokens to generate, for models that decode tokens [default: 7, or the model's]
    #[arg(long, value_name = "N")]
    pub action_tokens: Option<usize>,
    /// Whether a flow model's prompt is padded
    #[arg(long, ignore_case = true, default_value = "model")]
    pub padding: PaddingChoice,
    /// The prompt length beyond which the policy truncates
    #[arg(long, value_name = "N")]
    pub max_prompt_tokens: Option<usize>,
}

impl Shapes {
    pub fn knob(&self, axis: Axis) -> Option<usize> {
        match axis {
            Axis::Cameras => self.cameras,
            Axis::DenoiseSteps => self.denoise_steps,
            Axis::ModelChunk => self.model_chunk,
            Axis::ActionTokens => self.action_tokens,
        }
    }

    pub fn set_knob(&mut self, axis: Axis, value: Option<usize>) {
        match axis {
            Axis::Cameras => self.cameras = value,
            Axis::DenoiseSteps => self.denoise_steps = value,
            Axis::ModelChunk => self.model_chunk = value,
            Axis::ActionTokens => self.action_tokens = value,
        }
    }
}
