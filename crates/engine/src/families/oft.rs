//! OpenVLA-OFT: OpenVLA with several cameras, the robot's state, and a regression head for a whole chunk.

use anyhow::{Result, bail, ensure};

use super::{Family, Preset, Published, openvla};
use crate::Purpose;
use crate::design::{Design, HeadDesign, Knobs};
use crate::frontend::{Readout, Scaling};
use crate::weights::Checkpoint;

pub(super) const FAMILY: Family = Family {
    presets: &[Preset {
        name: "openvla-oft",
        family: "openvla-oft",
        description: "8 actions in one parallel pass",
        hub_id: Some("moojink/openvla-7b-oft-finetuned-libero-spatial"),
        from_backbone: None,
        is_in_lerobot: false,
        design: full_size,
    }],
    architectures: &[],
    read: read_either,
};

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
pub fn read_either(published: &Published) -> Result<(Design, Checkpoint)> {
    let (repository, listed) = (published.repository, published.repository.file_names()?);
    let is_listed = listed.is_some();
    let names = listed.map_or_else(|| repository.names_on_disk(), Ok)?;
    ensure!(
        find_part(&names, "vision_backbone")?.is_none(),
        "it was trained with FiLM, which is unsupported by the built-in engine; \
         time it with --model python:FILE"
    );
    ensure!(
        find_part(&names, "noisy_action_projector")?.is_none(),
        "its head is a diffusion model, which is unsupported by the built-in engine; \
         time it with --model python:FILE"
    );
    let (head, projector) = (find_part(&names, "action_head")?, find_part(&names, "proprio_projector")?);
    let (base, mut checkpoint, statistics) = openvla::read(published)?;
    let Some(head) = head else {
        let is_the_original =
            ["openvla-7b", "openvla/openvla-7b"].contains(&published.request.model.as_str());
        return Ok((Design { may_be_oft: !is_listed && !is_the_original, ..base }, checkpoint));
    };
    if published.purpose != Purpose::Sizing {
        checkpoint.add_pytorch(&repository.file(head)?, "action_head")?;
        if let Some(projector) = projector {
            checkpoint.add_pytorch(&repository.file(projector)?, "proprio_projector")?;
        }
    }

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
    let (Knobs { cameras, chunk, .. }, shapes) = (design.knobs, &published.request.shapes);
    if shapes.cameras.is_none() || shapes.model_chunk.is_none() {
        design.notes.push(format!(
            "An OFT checkpoint does not state its number of cameras or its chunk size. The defaults are \
             --cameras {cameras} and --model-chunk {chunk}."
        ));
    }
    Ok((design, checkpoint))
}

/// The file named `{part}--{step}_checkpoint.pt`.
fn find_part<'a>(all_names: &'a [String], part: &str) -> Result<Option<&'a str>> {
    let is_part = |name: &&str| name.starts_with(&format!("{part}--")) && name.ends_with(".pt");
    let names: Vec<&str> = all_names.iter().map(String::as_str).filter(is_part).collect();
    match names[..] {
        [] => Ok(None),
        [name] => Ok(Some(name)),
        _ => bail!(
            "it contains several {part} files ({}); keep only the one that belongs to the shards",
            names.join(", ")
        ),
    }
}
