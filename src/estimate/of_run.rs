//! Places a run's median among the estimates for its device.

use vlaprof_engine::{Axis, Shapes};

use super::device::Estimator;
use super::ranges::Fit;
use super::subject::{Subject, only_published};
use super::tables::Tables;
use super::{NumberFormat, Placement, names, placement};
use crate::analysis::Summary;
use crate::measure::Jetson;
use crate::run::Manifest;
use crate::settings::LENGTH_AXIS;
use crate::steps::Field;

const USUAL_INSTRUCTION_TOKENS: f64 = 16.0;

/// `None` unless both the device and the model are known.
pub fn place_run(summary: &Summary, manifest: &Manifest) -> Option<Placement> {
    let (policy, tables) = (&manifest.policy, Tables::read().ok()?);
    let device =
        names::of_run(&tables.devices, policy, &manifest.environment).filter(|_| !policy.is_emulated)?;
    // In a sweep of cameras or steps, the policy's own figures are those of the last variant.
    let row = if summary.axis == LENGTH_AXIS { summary.variants.first() } else { summary.variants.last() }?;
    let subject = match only_published(&policy.family, &tables) {
        Some(name) => Subject { published_as: Some(name), outline: None },
        None => {
            let instruction_tokens = row.instruction_tokens.unwrap_or(USUAL_INSTRUCTION_TOKENS) as usize;
            let (preset, shapes) = as_a_preset(summary, manifest)?;
            Subject::find(preset, &shapes, instruction_tokens, &tables).ok()?
        }
    };
    let format = number_format(policy.precision.as_deref()?)?;
    let estimator = Estimator {
        tables: &tables,
        fit: &Fit::read().ok()?,
        subject: &subject,
        format,
        budget_ms: summary.budget_ms,
    };
    let mut found = placement::place(
        &estimator.on(device),
        format,
        row.median(Field::E2eMs)?,
        "the same command with --layers",
    )?;
    if manifest.environment.jetson.as_ref().is_some_and(Jetson::is_in_a_slower_mode) {
        found.sentence =
            format!("This run had a slower power mode than the estimate assumes. {}", found.sentence);
    }
    if summary.variants.len() > 1 {
        found.sentence = format!("{}: {}", row.name(), found.sentence);
    }
    Some(found)
}

/// The preset of the run's model, with the shapes that ran.
fn as_a_preset(summary: &Summary, manifest: &Manifest) -> Option<(&'static str, Shapes)> {
    let policy = &manifest.policy;
    let preset = vlaprof_engine::full_size_preset(&policy.family, policy.parameters?).ok()??;
    let axes = vlaprof_engine::outline(preset, &Shapes::default(), 1).ok()?.axes;
    let mut shapes = manifest.settings.policy_request().settings.shapes;
    shapes.cameras = Some(policy.cameras);
    if axes.contains(&Axis::DenoiseSteps) {
        shapes.denoise_steps = policy.denoise_steps;
    }
    if axes.contains(&Axis::ModelChunk) {
        shapes.model_chunk = shapes.model_chunk.or(summary.returned_actions.map(|actions| actions as usize));
    }
    Some((preset, shapes))
}

/// A Python policy may have several, as in `bf16+f32`. Its large matrices are in the narrowest.
fn number_format(precision: &str) -> Option<NumberFormat> {
    let words = precision.split(|letter: char| !letter.is_alphanumeric());
    let formats = words.filter_map(|word| <NumberFormat as clap::ValueEnum>::from_str(word, false).ok());
    formats.min_by(|a, b| a.bytes().total_cmp(&b.bytes()))
}
