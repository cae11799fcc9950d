//! SmolVLM as a chat model, and VLA-0-Smol, which makes it write actions as digits.
//! Frames are resized once and never tiled.

use anyhow::Result;

use super::config::{Config, LLAMA};
use super::{Family, Preset, Published};
use crate::Axis;
use crate::design::{Design, HeadDesign, Knobs, LanguageDesign};
use crate::frontend::{
    Filter, ImageDesign, NumberGrammar, Prompter, Readout, Resize, Scaling, Template, Vocabulary,
};
use crate::kernels::Heads;
use crate::layers::{DecoderSizes, VisionDesign, VitLayout, VitSizes};
use crate::weights::Checkpoint;

pub(super) const FAMILY: Family = Family {
    presets: &[Preset {
        name: "vla0-smol",
        family: "vla0-smol",
        description: "8 actions as 225 text tokens",
        hub_id: Some("HuggingFaceTB/SmolVLM2-500M-Video-Instruct"),
        from_backbone: Some(act_in_text),
        is_in_lerobot: false,
        design: vla0,
    }],
    architectures: &["smolvlm", "idefics3"],
    read,
};

const TOWER: VitSizes = VitSizes {
    layout: VitLayout::Siglip,
    width: 768,
    blocks: 12,
    heads: 12,
    mlp: 3072,
    patch_side: 16,
    image_side: 512,
};
const TEXT_500M: DecoderSizes = DecoderSizes {
    width: 960,
    heads: Heads { query: 15, key_value: 5, size: 64 },
    mlp: 2560,
    norm_epsilon: 1e-5,
    rope_base: 100_000.0,
    ..LLAMA
};

/// The model's tensors lie under `root`. Without a config, the sizes are SmolVLM2-500M's.
pub fn design(root: &str, config: Option<&Config>, vocabulary: Vocabulary) -> Result<Design> {
    let empty = Config::new(serde_json::Value::Null, "");
    let text = config.unwrap_or(&empty).section("text_config");
    let sizes = if config.is_some() { text.llama(&LLAMA)? } else { TEXT_500M };
    let config = config.unwrap_or(&empty);
    let embedding = format!("{root}model.text_model.embed_tokens");
    let is_tied = config.value["tie_word_embeddings"] == true;
    Ok(Design {
        family: "smolvlm",
        prompter: Prompter { vocabulary, template: Template::SmolVlmChat, limit: None },
        images: ImageDesign::symmetric(Resize::Stretch(Filter::Lanczos3)),
        vision: VisionDesign {
            towers: vec![(
                format!("{root}model.vision_model"),
                config.section("vision_config").siglip(&TOWER)?,
            )],
            shuffle: config.size("scale_factor", 4)?,
            projector: vec![(format!("{root}model.connector.modality_projection.proj"), sizes.width)],
            projector_has_bias: false,
        },
        head: HeadDesign::Tokens {
            output_layer: if is_tied { embedding.clone() } else { format!("{root}lm_head") },
        },
        language: LanguageDesign {
            prefix: format!("{root}model.text_model"),
            sizes,
            embedding,
            vocabulary: text.size("vocab_size", 49_280)?,
            max_positions: text.size("max_position_embeddings", 8192)?,
        },
        readout: Readout::Text,
        state: Scaling::default(),
        actions: Scaling::default(),
        knobs: Knobs::SINGLE,
        unused: Vec::new(),
        notes: Vec::new(),
        prompt_limit_note: None,
        may_be_oft: false,
        played_actions: None,
    })
}

pub fn read(published: &Published) -> Result<(Design, Checkpoint)> {
    let note = "SmolVLM was not trained to act: it is the backbone of SmolVLA and VLA-0-Smol, \
         and its tokens are text, not actions.";
    let design = design("", Some(&published.config), published.vocabulary(None)?)?;
    Ok((Design { notes: vec![note.into()], ..design }, published.weights()?))
}

pub fn vla0() -> Result<Design> {
    let mut design = design("", None, Vocabulary::embedded()?)?;
    act_in_text(&mut design)?;
    Ok(design)
}

/// VLA-0-Smol's LIBERO set-up: two cameras, eight state values, and eight actions of seven numbers.
pub fn act_in_text(design: &mut Design) -> Result<()> {
    design.family = "vla0-smol";
    design.prompter.template = Template::Vla0;
    design.images.resize = Resize::Stretch(Filter::CatmullRom);
    design.readout = Readout::Numbers(NumberGrammar::new(&design.prompter.vocabulary)?);
    (design.state, design.actions) = (Scaling::identity(8), Scaling::identity(7));
    design.notes.push(
        "Every number is decoded with three digits, which is the longest output; \
         a trained policy may stop sooner."
            .into(),
    );
    design.set(Axis::Cameras, 2)?;
    design.set(Axis::ModelChunk, 8)
}
