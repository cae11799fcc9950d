//! SmolVLA: the first layers of SmolVLM2 as a prefix, and a narrower expert that alternates cross- and
//! self-attention.

use anyhow::{Result, ensure};

use super::config::Config;
use super::{Family, Preset, Published, lerobot, smolvlm};
use crate::Purpose;
use crate::design::{Design, FlowKind};
use crate::frontend::{
    ImageDesign, Limit, Padding, Prompter, Readout, Resize, Scaling, Template, Vocabulary,
};
use crate::layers::DecoderSizes;
use crate::weights::Checkpoint;

pub(super) const FAMILY: Family = Family {
    presets: &[Preset {
        name: "smolvla",
        family: "smolvla",
        description: "50 actions by flow matching",
        hub_id: Some("lerobot/smolvla_base"),
        from_backbone: None,
        is_in_lerobot: true,
        design: full_size,
    }],
    architectures: &["smolvla"],
    read,
};

const USUAL_BACKBONE: &str = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct";
const BACKBONE_ROOT: &str = "vlm_with_expert.vlm.";

fn design(mut backbone: Design, config: &Config) -> Result<Design> {
    let sizes = &mut backbone.language.sizes;
    // LeRobot applies its own rotation, whatever base the backbone's config states.
    sizes.rope_base = 10_000.0;
    if config.number("num_vlm_layers", 16.0) > 0.0 {
        sizes.layers = config.size("num_vlm_layers", 16)?.min(sizes.layers);
    }
    config.require("attention_mode", &["cross_attn".into(), "self_attn".into()])?;
    config.require("num_expert_layers", &[(-1).into(), 0.into(), sizes.layers.into()])?;
    config.require("prefix_length", &[(-1).into(), 0.into()])?;
    let width = (sizes.width as f64 * config.number("expert_width_multiplier", 0.75)) as usize;
    ensure!(
        (4..=4 * sizes.width).contains(&width) && width.is_multiple_of(2),
        "config.json: expert_width_multiplier gives an unusable width of {width}"
    );
    let self_attention_every = if config.text("attention_mode") == Some("self_attn") {
        1
    } else {
        config.size("self_attn_every_n_layers", 2)?
    };
    let expert = DecoderSizes {
        width,
        mlp: (4 * (2 * width / 3)).next_multiple_of(256),
        self_attention_every,
        ..*sizes
    };
    let limit = Some(Limit { tokens: 48, drops_the_start: true, pads: true });
    Ok(Design {
        family: "smolvla",
        unused: vec![(
            format!("{BACKBONE_ROOT}lm_head.weight"),
            vec![backbone.language.vocabulary, backbone.language.sizes.width],
        )],
        prompter: Prompter { template: Template::SmolVla, limit, ..backbone.prompter },
        images: ImageDesign::symmetric(Resize::Fit(Padding::LeftAndTop)),
        head: lerobot::flow(FlowKind::SmolVla, "vlm_with_expert.lm_expert", expert),
        readout: Readout::Values,
        state: Scaling::identity(6),
        actions: Scaling::identity(6),
        knobs: lerobot::KNOBS,
        ..backbone
    })
}

pub fn full_size() -> Result<Design> {
    design(
        smolvlm::design(BACKBONE_ROOT, None, Vocabulary::embedded()?)?,
        &Config::new(serde_json::Value::Null, ""),
    )
}

/// `None` stands for the usual backbone, whose sizes are known here.
fn backbone_config(published: &Published, name: &str) -> Result<Option<Config>> {
    if published.purpose == Purpose::Sizing && !published.repository.is_related_on_disk(name) {
        ensure!(
            name.contains("SmolVLM2-500M") || name.contains("SmolVLM-500M"),
            "its backbone, {name}, is not in a folder here, and an estimate uses no network; put that backbone's \
             config.json in the subfolder {name}"
        );
        return Ok(None);
    }
    let file = published.repository.related_file(name, "config.json")?;
    Ok(Some(Config::new(vlaprof_text::read_json(&file)?, "the backbone's config.json")))
}

pub fn read(published: &Published) -> Result<(Design, Checkpoint)> {
    lerobot::refuse_unsupported_options(&published.config)?;
    let config = &published.config;
    // The sizes and the tokenizer are in the backbone's repository.
    let backbone_name = config.text("vlm_model_name").unwrap_or(USUAL_BACKBONE);
    let backbone_config = backbone_config(published, backbone_name)?;
    let vocabulary = published.vocabulary(Some(
        lerobot::tokenizer_step(published)?.text("tokenizer_name").unwrap_or(backbone_name),
    ))?;
    let mut design = design(smolvlm::design(BACKBONE_ROOT, backbone_config.as_ref(), vocabulary)?, config)?;
    config.require("resize_imgs_with_padding", &[vec![design.vision.towers[0].1.image_side; 2].into()])?;
    lerobot::apply(published, &mut design)?;
    Ok((design, lerobot::open_weights(published)?))
}
