//! What LeRobot's checkpoints have in common: features, processors and statistics.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Published;
use super::config::Config;
use crate::engine::design::{Design, FlowDesign, FlowKind, HeadDesign, Knobs};
use crate::engine::frontend::Scaling;
use crate::engine::layers::DecoderSizes;
use crate::engine::weights::Checkpoint;

pub const KNOBS: Knobs = Knobs { cameras: 3, chunk: 50, denoise_steps: 10, ..Knobs::SINGLE };

/// LeRobot's defaults.
pub fn flow(kind: FlowKind, expert_prefix: &str, expert: DecoderSizes) -> HeadDesign {
    let masked_cameras = if kind == FlowKind::SmolVla { 0 } else { usize::MAX };
    let expert_prefix = expert_prefix.to_owned();
    HeadDesign::Flow(FlowDesign {
        kind,
        expert_prefix,
        expert,
        padded_state_size: 32,
        padded_action_size: 32,
        periods: (0.004, 4.0),
        masked_cameras,
    })
}

/// One step of `policy_preprocessor.json` or `policy_postprocessor.json`.
fn processor_step(published: &Published, file: &str, name: &str) -> Result<Value> {
    let pipeline = published.repository.optional_json(file)?;
    let pipeline = pipeline.with_context(|| {
        format!(
            "it has no {file}; migrate a checkpoint of LeRobot 0.3 with LeRobot's \
             migrate_policy_normalization"
        )
    })?;
    let mut steps = pipeline["steps"].as_array().into_iter().flatten();
    steps
        .find(|step| step["registry_name"] == name)
        .cloned()
        .with_context(|| format!("{file} has no step {name}"))
}

pub fn tokenizer_step(published: &Published) -> Result<Config> {
    let step = processor_step(published, "policy_preprocessor.json", "tokenizer_processor")?;
    Ok(Config::new(step["config"].clone(), "policy_preprocessor.json"))
}

/// Lays the checkpoint's own settings and statistics over a design with LeRobot's defaults.
pub fn apply(published: &Published, design: &mut Design) -> Result<()> {
    let config = &published.config;
    for option in ["adapt_to_pi_aloha", "add_image_special_tokens", "use_relative_actions", "use_peft"] {
        config.require(option, &[false.into()])?;
    }
    let features = config.value["input_features"].as_object().into_iter().flatten();
    let cameras = features.filter(|(_, feature)| feature["type"] == "VISUAL").count();
    design.knobs = Knobs {
        cameras: if cameras > 0 { cameras } else { KNOBS.cameras },
        chunk: config.size("chunk_size", KNOBS.chunk)?,
        denoise_steps: config.size("num_steps", config.size("num_inference_steps", KNOBS.denoise_steps)?)?,
        ..KNOBS
    };
    let tokenizer = tokenizer_step(published)?;
    if let Some(limit) = &mut design.prompter.limit {
        limit.tokens = tokenizer.size("max_length", limit.tokens)?;
        limit.pads = tokenizer.text("padding") != Some("longest");
    }
    let HeadDesign::Flow(flow) = &mut design.head else { return Ok(()) };
    flow.padded_state_size = config.size("max_state_dim", flow.padded_state_size)?;
    flow.padded_action_size = config.size("max_action_dim", flow.padded_action_size)?;
    flow.periods = (config.number("min_period", flow.periods.0), config.number("max_period", flow.periods.1));
    flow.masked_cameras = flow.masked_cameras.max(config.number("empty_cameras", 0.0) as usize);

    let size = |group: &str, feature: &str, padded: usize| {
        let size = config.value[group][feature]["shape"][0].as_u64().map_or(padded, |size| size as usize);
        ensure!(
            (1..=padded).contains(&size),
            "config.json: {feature} has {size} values, and the model has room for {padded}"
        );
        Ok(size)
    };
    let (state_size, action_size) = (
        size("input_features", "observation.state", flow.padded_state_size)?,
        size("output_features", "action", flow.padded_action_size)?,
    );
    let normaliser = processor_step(published, "policy_preprocessor.json", "normalizer_processor")?;
    let restorer = processor_step(published, "policy_postprocessor.json", "unnormalizer_processor")?;
    design.state =
        scaling(published, &normaliser, ("observation.state", "STATE"), state_size, &mut design.notes)?;
    design.actions = scaling(published, &restorer, ("action", "ACTION"), action_size, &mut design.notes)?;
    Ok(())
}

fn scaling(
    published: &Published,
    step: &Value,
    (feature, kind): (&str, &str),
    size: usize,
    notes: &mut Vec<String>,
) -> Result<Scaling> {
    let mode = step["config"]["norm_map"][kind].as_str().unwrap_or("IDENTITY");
    let names = match mode {
        "IDENTITY" => return Ok(Scaling::identity(size)),
        "MEAN_STD" => ["mean", "std"],
        "MIN_MAX" => ["min", "max"],
        "QUANTILES" => ["q01", "q99"],
        "QUANTILE10" => ["q10", "q90"],
        other => bail!(
            "its normalisation {other:?} is unsupported by the built-in engine; use --model lerobot:PATH"
        ),
    };
    let mut statistics = Checkpoint::default();
    if let Some(file) = step["state_file"].as_str() {
        statistics.add_safetensors(&published.repository.file(file)?)?;
    }
    let [Some(first), Some(second)] = names.map(|name| statistics.values(&format!("{feature}.{name}")))
    else {
        notes.push(format!(
            "The checkpoint has no statistics for {feature}, so it passes through unscaled, as in LeRobot."
        ));
        return Ok(Scaling::identity(size));
    };
    ensure!(
        first.len() == size && second.len() == size,
        "the statistics of {feature} have the wrong shape: {} values for {size}",
        first.len()
    );
    Ok(match mode {
        "MEAN_STD" => Scaling {
            offset: first,
            scale: second.iter().map(|deviation| deviation + 1e-8).collect(),
            clips: false,
        },
        _ => Scaling::between(&first, &second),
    })
}
