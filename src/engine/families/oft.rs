//! OpenVLA-OFT: OpenVLA with several cameras, the robot's state, and a regression head for a whole chunk.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{Published, openvla};
use crate::engine::design::{Design, HeadDesign, Knobs};
use crate::engine::frontend::{Readout, Scaling};
use crate::engine::weights::Checkpoint;
use crate::hub::Repository;

/// The training steps in the file names of the published checkpoints, since the hub is not listed.
const PUBLISHED_STEPS: [u32; 3] = [150_000, 50_000, 300_000];

/// Upstream keeps the chunk and the cameras in its code, by robot. These are LIBERO's.
fn parallel(base: Design, state: Scaling) -> Design {
    let output_layer = (
        "language_model.lm_head.weight".to_owned(),
        vec![base.language.vocabulary, base.language.sizes.width],
    );
    Design {
        family: "openvla-oft",
        head: HeadDesign::Regression,
        readout: Readout::Values,
        state: Scaling { clips: true, ..state },
        knobs: Knobs { cameras: 2, chunk: 8, ..Knobs::SINGLE },
        unused: vec![output_layer],
        ..base
    }
}

pub fn full_size() -> Result<Design> {
    Ok(parallel(openvla::full_size()?, Scaling::identity(8)))
}

/// The two share a config; only an action head beside the shards tells them apart.
pub fn read_either(published: &Published, checkpoint: &mut Checkpoint) -> Result<Design> {
    let (base, statistics) = openvla::read(published, checkpoint)?;
    let Some(head) = find_part(published.repository, "action_head")? else { return Ok(base) };
    ensure!(
        find_part(published.repository, "vision_backbone")?.is_none(),
        "it was trained with FiLM, which is unsupported by the built-in engine; \
         time it with --model python:FILE"
    );
    checkpoint.add_pytorch(&head, "action_head")?;
    let projector = find_part(published.repository, "proprio_projector")?;
    projector.iter().try_for_each(|path| checkpoint.add_pytorch(path, "proprio_projector"))?;

    let is_aloha = base.actions.size() == 14;
    let bounds = if is_aloha { ["min", "max"] } else { ["q01", "q99"] };
    let state = projector.map(|_| openvla::scaling(&statistics.section("proprio"), bounds)).transpose()?;
    let mut design = Design {
        actions: openvla::scaling(&statistics.section("action"), bounds)?,
        ..parallel(base, state.unwrap_or_default())
    };
    if is_aloha {
        (design.knobs.cameras, design.knobs.chunk) = (3, 25);
    }
    let (Knobs { cameras, chunk, .. }, settings) = (design.knobs, published.settings);
    if settings.cameras.is_none() || settings.model_chunk.is_none() {
        design.notes.push(format!(
            "An OFT checkpoint states neither its cameras nor its chunk; \
             unless --cameras and --model-chunk say otherwise, they are {cameras} and {chunk}."
        ));
    }
    Ok(design)
}

/// The file named `{part}--{step}_checkpoint.pt`.
fn find_part(repository: &Repository, part: &str) -> Result<Option<PathBuf>> {
    let mut names = repository.local_names();
    names.retain(|name| name.starts_with(&format!("{part}--")) && name.ends_with(".pt"));
    match &names[..] {
        [] => PUBLISHED_STEPS
            .iter()
            .find_map(|step| repository.optional_file(&format!("{part}--{step}_checkpoint.pt")).transpose())
            .transpose(),
        [name] => repository.file(name).map(Some),
        _ => bail!(
            "it holds several {part} files ({}); keep only the one that belongs to the shards",
            names.join(", ")
        ),
    }
}
