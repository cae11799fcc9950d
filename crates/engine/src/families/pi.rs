//! pi0 and pi0.5, in LeRobot's layout: PaliGemma as the prefix, and a small Gemma as the expert.

use anyhow::Result;

use super::config::{LLAMA, SIGLIP_SO400M};
use super::{ASSUMED_SIZES, Family, Preset, Published, lerobot};
use crate::Purpose;
use crate::design::{Design, FlowKind, LanguageDesign};
use crate::frontend::{
    ImageDesign, Limit, Padding, Prompter, Readout, Resize, Scaling, Template, Vocabulary,
};
use crate::kernels::{Activation, Heads};
use crate::layers::{DecoderSizes, NormKind, VisionDesign, VitSizes};
use crate::weights::Checkpoint;

pub(super) const FAMILY: Family = Family {
    presets: &[
        Preset {
            name: "pi0",
            family: "pi0",
            description: "50 actions by flow matching",
            hub_id: Some("lerobot/pi0_base"),
            from_backbone: None,
            is_in_lerobot: true,
            design: pi0,
        },
        Preset {
            name: "pi05",
            family: "pi05",
            description: "50 actions by flow matching",
            hub_id: Some("lerobot/pi05_base"),
            from_backbone: None,
            is_in_lerobot: true,
            design: pi05,
        },
    ],
    architectures: &["pi0", "pi05"],
    read,
};

const TOWER: &str = "paligemma_with_expert.paligemma.model.vision_tower";
const LANGUAGE: &str = "paligemma_with_expert.paligemma.model.language_model";
const EXPERT: &str = "paligemma_with_expert.gemma_expert.model";
const GEMMA_2B: DecoderSizes = DecoderSizes {
    width: 2048,
    layers: 18,
    heads: Heads { query: 8, key_value: 1, size: 256 },
    mlp: 16_384,
    activation: Activation::GeluTanh,
    norm: NormKind::RmsPlusOne,
    ..LLAMA
};
const GEMMA_300M: DecoderSizes = DecoderSizes { width: 1024, mlp: 4096, ..GEMMA_2B };
const VOCABULARY: usize = 257_152;

fn design(
    kind: FlowKind,
    tower: VitSizes,
    [sizes, expert]: [DecoderSizes; 2],
    vocabulary: Vocabulary,
) -> Design {
    let (family, template, tokens, norm) = match kind {
        FlowKind::Pi05 => ("pi05", Template::Pi05, 200, NormKind::Adaptive),
        _ => ("pi0", Template::Pi0, 48, expert.norm),
    };
    // The base checkpoints store the tied embedding only under the name of the output layer.
    let embedding = "paligemma_with_expert.paligemma.lm_head".into();
    Design {
        family,
        prompter: Prompter {
            vocabulary,
            template,
            limit: Some(Limit { tokens, drops_the_start: false, pads: true }),
        },
        images: ImageDesign::symmetric(Resize::Fit(Padding::Centred)),
        vision: VisionDesign {
            towers: vec![(TOWER.into(), tower)],
            shuffle: 1,
            projector: vec![(
                "paligemma_with_expert.paligemma.model.multi_modal_projector.linear".into(),
                sizes.width,
            )],
            projector_has_bias: true,
        },
        language: LanguageDesign {
            prefix: LANGUAGE.into(),
            sizes,
            embedding,
            vocabulary: VOCABULARY,
            max_positions: 8192,
        },
        head: lerobot::flow(
            kind,
            EXPERT,
            DecoderSizes { norm, layers: sizes.layers, heads: sizes.heads, ..expert },
        ),
        readout: Readout::Values,
        state: Scaling::identity(32),
        actions: Scaling::identity(32),
        knobs: lerobot::KNOBS,
        unused: vec![(
            "paligemma_with_expert.gemma_expert.lm_head.weight".into(),
            vec![VOCABULARY, expert.width],
        )],
        notes: Vec::new(),
        prompt_limit_note: None,
        may_be_oft: false,
        played_actions: None,
    }
}

pub fn pi0() -> Result<Design> {
    Ok(design(FlowKind::Pi0, SIGLIP_SO400M, [GEMMA_2B, GEMMA_300M], Vocabulary::embedded()?))
}

pub fn pi05() -> Result<Design> {
    Ok(design(FlowKind::Pi05, SIGLIP_SO400M, [GEMMA_2B, GEMMA_300M], Vocabulary::embedded()?))
}

/// The config names only variants, so the sizes come from the tensors.
pub fn read(published: &Published) -> Result<(Design, Checkpoint)> {
    lerobot::refuse_unsupported_options(&published.config)?;
    published.config.require("image_resolution", &[vec![SIGLIP_SO400M.image_side; 2].into()])?;
    let vocabulary = published.vocabulary(Some(
        lerobot::tokenizer_step(published)?.text("tokenizer_name").unwrap_or("google/paligemma-3b-pt-224"),
    ))?;
    let kind = if published.config.text("type") == Some("pi05") { FlowKind::Pi05 } else { FlowKind::Pi0 };
    let mut checkpoint = lerobot::open_weights(published)?;
    if checkpoint.is_empty() && published.purpose == Purpose::Sizing {
        published.config.require("paligemma_variant", &["gemma_2b".into()])?;
        published.config.require("action_expert_variant", &["gemma_300m".into()])?;
        let mut design = design(kind, SIGLIP_SO400M, [GEMMA_2B, GEMMA_300M], vocabulary);
        design.notes.push(ASSUMED_SIZES.into());
        lerobot::apply(published, &mut design)?;
        return Ok((design, checkpoint));
    }
    // Up to LeRobot 0.6 the tower's names have one more level.
    checkpoint.replace_prefix(&format!("{TOWER}.vision_model."), &format!("{TOWER}."));
    let tower_mlp = format!("{TOWER}.encoder.layers.0.mlp.fc1.weight");
    let blocks = checkpoint.count_layers(&format!("{TOWER}.encoder.layers"))?;
    let tower = VitSizes {
        width: checkpoint.size(&tower_mlp, 1)?,
        mlp: checkpoint.size(&tower_mlp, 0)?,
        blocks,
        ..SIGLIP_SO400M
    };
    let gemma = |prefix: &str| {
        let size =
            |name: &str, axis: usize| checkpoint.size(&format!("{prefix}.layers.0.{name}.weight"), axis);
        anyhow::Ok(DecoderSizes {
            width: size("mlp.up_proj", 1)?,
            layers: checkpoint.count_layers(&format!("{prefix}.layers"))?,
            heads: Heads { size: size("self_attn.k_proj", 0)?, ..GEMMA_2B.heads },
            mlp: size("mlp.up_proj", 0)?,
            ..GEMMA_2B
        })
    };
    let decoders = [gemma(LANGUAGE)?, gemma(EXPERT)?];
    // LeRobot loads the time MLP of either model under either name.
    match kind {
        FlowKind::Pi05 => checkpoint.replace_prefix("action_time_mlp_", "time_mlp_"),
        _ => checkpoint.replace_prefix("time_mlp_", "action_time_mlp_"),
    }
    let mut design = design(kind, tower, decoders, vocabulary);
    if checkpoint.has(&format!("{LANGUAGE}.embed_tokens.weight")) {
        design.language.embedding = format!("{LANGUAGE}.embed_tokens");
    }
    design.language.vocabulary = checkpoint.size(&format!("{}.weight", design.language.embedding), 0)?;
    lerobot::apply(published, &mut design)?;
    Ok((design, checkpoint))
}
