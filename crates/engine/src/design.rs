//! A model as data. A family's file fills this in, and the shared layers do the rest.

use anyhow::{Result, bail, ensure};

use super::frontend::{ImageDesign, NumberGrammar, Prompter, Readout, Scaling, Template};
use super::layers::{DecoderSizes, VisionDesign};
use crate::Axis;

#[derive(Clone)]
pub struct Design {
    pub family: &'static str,
    pub prompter: Prompter,
    pub images: ImageDesign,
    pub vision: VisionDesign,
    pub language: LanguageDesign,
    pub head: HeadDesign,
    pub readout: Readout,
    /// Empty for a model that takes no state.
    pub state: Scaling,
    pub actions: Scaling,
    pub knobs: Knobs,
    /// Tensors of the published checkpoint that no layer asks for.
    pub unused: Vec<(String, Vec<usize>)>,
    pub notes: Vec<String>,
    pub prompt_limit_note: Option<String>,
    /// It was read as plain OpenVLA from only some of its files.
    pub may_be_oft: bool,
    /// A LeRobot checkpoint's `n_action_steps`.
    pub played_actions: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct LanguageDesign {
    pub prefix: String,
    pub sizes: DecoderSizes,
    pub embedding: String,
    pub vocabulary: usize,
    pub max_positions: usize,
}

/// The three ways from a prompt to actions.
#[derive(Clone, Debug)]
pub enum HeadDesign {
    /// Token by token, through the output layer of this name.
    Tokens { output_layer: String },
    /// One parallel pass over placeholders, then a regression head.
    Regression,
    /// Flow matching, by an action expert over a cached prefix.
    Flow(FlowDesign),
}

#[derive(Clone, Debug)]
pub struct FlowDesign {
    pub kind: FlowKind,
    pub expert_prefix: String,
    pub expert: DecoderSizes,
    pub padded_state_size: usize,
    pub padded_action_size: usize,
    /// The shortest and the longest period of the time embedding.
    pub periods: (f64, f64),
    /// How many absent cameras are run as black, masked images.
    pub masked_cameras: usize,
    /// The cameras in a checkpoint's config, where it was trained with fewer; the others are absent.
    pub camera_slots: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowKind {
    /// The state ends the prefix; actions attend causally.
    SmolVla,
    /// The state is the expert's first token.
    Pi0,
    /// The state is in the prompt, and the time enters through the norms.
    Pi05,
}

/// What can change between steps without loading the model again.
#[derive(Clone, Copy, Debug)]
pub struct Knobs {
    pub cameras: usize,
    pub chunk: usize,
    pub action_tokens: usize,
    pub denoise_steps: usize,
}

impl Knobs {
    /// One camera, and one action of seven tokens.
    pub const SINGLE: Self = Self { cameras: 1, chunk: 1, action_tokens: 7, denoise_steps: 1 };
}

impl Design {
    pub fn set(&mut self, axis: Axis, value: usize) -> Result<()> {
        let is_text_actions = matches!(self.readout, Readout::Numbers(_));
        match (axis, &self.head) {
            (Axis::Cameras, HeadDesign::Tokens { .. }) if self.prompter.template == Template::OpenVla => {
                ensure!(value == 1, "OpenVLA takes one camera; openvla-oft takes several");
            }
            (Axis::Cameras, _) => self.knobs.cameras = value,
            (Axis::ActionTokens, HeadDesign::Tokens { .. }) => self.knobs.action_tokens = value,
            (Axis::DenoiseSteps, HeadDesign::Flow(_)) => self.knobs.denoise_steps = value,
            (Axis::ModelChunk, HeadDesign::Flow(_) | HeadDesign::Regression) => self.knobs.chunk = value,
            (Axis::ModelChunk, _) if is_text_actions => {
                self.knobs.action_tokens = value * self.actions.size() * NumberGrammar::TOKENS_PER_NUMBER + 1;
            }
            _ => bail!(
                "{} has no setting {}; docs/reference/models.md lists what each family can vary",
                self.family,
                axis.flag()
            ),
        }
        Ok(())
    }

    /// The black images that are run after `given` real ones.
    pub fn masked_images(&self, given: usize) -> usize {
        let HeadDesign::Flow(flow) = &self.head else { return 0 };
        flow.masked_cameras.min(flow.camera_slots.max(self.knobs.cameras) - given)
    }

    /// The positions that a step takes besides its text.
    pub fn positions_beyond_text(&self) -> usize {
        let Knobs { cameras, chunk, action_tokens, .. } = self.knobs;
        (cameras + self.masked_images(cameras)) * self.vision.tokens_per_image()
            + match self.head {
                HeadDesign::Tokens { .. } => action_tokens,
                HeadDesign::Regression => chunk * self.actions.size() + 2,
                HeadDesign::Flow(_) => chunk + 1,
            }
    }
}
