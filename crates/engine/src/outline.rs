//! What a model would ask of a device, known with no weights, no device and no network.

use anyhow::{Result, ensure};

use super::cost::{self, StepInputs};
use super::frontend::{NumberGrammar, Readout};
use super::weights::Role;
use super::{Design, HeadDesign, families, fit, presets, take_census};
use crate::families::Preset;
use crate::{Axis, ModelRequest, Shapes, StageWork};

/// What a model would ask of any device.
#[derive(Clone, Debug)]
pub struct ModelOutline {
    pub family: &'static str,
    /// A scaled-down model has none, and published times of its family say nothing of it.
    pub full_size_preset: Option<&'static str>,
    pub has_weights: bool,
    /// LeRobot has code of its own for this family.
    pub is_in_lerobot: bool,
    /// The settings that this model can vary.
    pub axes: Vec<Axis>,
    pub parameters: u64,
    /// Beside the weights.
    pub working_bytes: u64,
    pub cameras: usize,
    /// With the template and any padding.
    pub prompt_tokens: usize,
    pub denoise_steps: Option<usize>,
    pub returned_actions: u32,
    pub played_actions: Option<u32>,
    /// Without the template, padding, masked cameras, and what can be worked out in advance.
    pub least_work: [StageWork; 3],
    /// As the model's own code does it.
    pub usual_work: [StageWork; 3],
    pub notes: Vec<String>,
}

pub fn outline(model: &str, shapes: &Shapes, instruction_tokens: usize) -> Result<ModelOutline> {
    let request = ModelRequest { model: model.into(), shapes: shapes.clone(), ..ModelRequest::default() };
    let (mut design, has_weights) = families::find_design(&request)?;
    let (knobs, census) = (design.knobs, take_census(&design)?);
    let limit = design.prompter.limit;
    let state = vec![0.0; design.state.size()];
    let template_tokens = design.prompter.encode("", &state, knobs.cameras)?.unpadded_tokens;
    let cut = |tokens: usize| limit.map_or(tokens, |limit| tokens.min(limit.tokens));
    let prompt_tokens = match limit {
        Some(limit) if limit.pads => limit.tokens,
        _ => cut(template_tokens + instruction_tokens),
    };
    let (positions, most_positions) =
        (prompt_tokens + design.positions_beyond_text(), design.language.max_positions);
    ensure!(
        positions <= most_positions,
        "such a call needs {positions} positions, and the model's context has {most_positions}; \
         give fewer cameras or a shorter instruction"
    );
    if cut(instruction_tokens) < instruction_tokens {
        design.notes.push(format!(
            "This model cuts its prompt at {prompt_tokens} tokens, so a longer instruction takes no more time."
        ));
    }
    let least = StepInputs {
        images: knobs.cameras,
        text_tokens: cut(instruction_tokens),
        runs_adaptive_norms: false,
    };
    let images = knobs.cameras + design.masked_images(knobs.cameras);
    let usual = StepInputs { images, text_tokens: prompt_tokens, runs_adaptive_norms: true };
    let parameters = census.parameters(&[Role::Matrix, Role::Vector]);
    Ok(ModelOutline {
        family: design.family,
        full_size_preset: full_size_preset(design.family, parameters)?,
        has_weights,
        is_in_lerobot: presets().any(|preset| preset.family == design.family && preset.is_in_lerobot),
        axes: Axis::ALL.into_iter().filter(|&axis| design.clone().set(axis, 2).is_ok()).collect(),
        parameters,
        working_bytes: fit::working_bytes(&design, prompt_tokens),
        cameras: knobs.cameras,
        prompt_tokens,
        denoise_steps: matches!(design.head, HeadDesign::Flow(_)).then_some(knobs.denoise_steps),
        returned_actions: returned_actions(&design) as u32,
        played_actions: design.played_actions.map(|actions| actions as u32),
        least_work: cost::of_step(&design, least),
        usual_work: cost::of_step(&design, usual),
        notes: design.notes,
    })
}

fn returned_actions(design: &Design) -> usize {
    match design.readout {
        Readout::Numbers(_) => {
            design.knobs.action_tokens / (design.actions.size() * NumberGrammar::TOKENS_PER_NUMBER)
        }
        _ => design.knobs.chunk,
    }
}

/// The preset of a published model of this family and about this size. A scaled-down model has none.
pub fn full_size_preset(family: &str, parameters: u64) -> Result<Option<&'static str>> {
    let is_it = |preset: &&Preset| preset.family == family && preset.hub_id.is_some();
    let Some(preset) = presets().find(is_it) else { return Ok(None) };
    let census = take_census(&(preset.design)()?)?;
    // Other code also counts the tensors that no step uses.
    let fewest = 0.9 * census.parameters(&[Role::Matrix, Role::Vector]) as f64;
    let most = 1.2 * census.parameters(&[Role::Matrix, Role::Vector, Role::Unused]) as f64;
    Ok((fewest..=most).contains(&(parameters as f64)).then_some(preset.name))
}
