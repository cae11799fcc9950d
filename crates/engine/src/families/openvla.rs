//! OpenVLA: DINOv2 and SigLIP towers, a projector, Llama 2, and a token for each dimension of the action.
//! Upstream also runs each tower's last block and discards it; that is left out here.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::config::{Config, LLAMA, SIGLIP_SO400M};
use super::{ASSUMED_SIZES, Family, Preset, Published};
use crate::Purpose;
use crate::design::{Design, HeadDesign, Knobs, LanguageDesign};
use crate::frontend::{
    ACTION_IDS_END, Filter, ImageDesign, Prompter, Readout, Resize, Scaling, Template, Vocabulary,
};
use crate::kernels::Heads;
use crate::layers::{DecoderSizes, VisionDesign, VitLayout, VitSizes};
use crate::weights::Checkpoint;

pub(super) const FAMILY: Family = Family {
    presets: &[
        Preset {
            name: "openvla-nano",
            family: "openvla",
            description: "OpenVLA scaled down; shows the method",
            hub_id: None,
            from_backbone: None,
            is_in_lerobot: false,
            design: nano,
        },
        Preset {
            name: "openvla-7b",
            family: "openvla",
            description: "7 action tokens",
            hub_id: Some("openvla/openvla-7b"),
            from_backbone: None,
            is_in_lerobot: false,
            design: full_size,
        },
    ],
    architectures: &["openvla"],
    read: super::oft::read_either,
};

const TOWERS: [&str; 2] = ["vision_backbone.featurizer", "vision_backbone.fused_featurizer"];
const DINO: VitSizes =
    VitSizes { layout: VitLayout::TimmDinoV2, width: 1024, blocks: 24, mlp: 4096, ..SIGLIP_SO400M };
const SIGLIP: VitSizes = VitSizes { layout: VitLayout::TimmSiglip, ..SIGLIP_SO400M };
/// ImageNet's, rounded to bf16 as the published processor holds them.
const DINO_NORMALISATION: ([f32; 3], [f32; 3]) =
    ([0.484_375, 0.455_078_13, 0.406_25], [0.228_515_63, 0.223_632_81, 0.224_609_38]);

fn design(towers: [VitSizes; 2], sizes: DecoderSizes, vocabulary: Vocabulary) -> Design {
    let projector =
        [("fc1", 4 * (towers[0].width + towers[1].width)), ("fc2", sizes.width), ("fc3", sizes.width)];
    Design {
        family: "openvla",
        prompter: Prompter { vocabulary, template: Template::OpenVla, limit: None },
        images: ImageDesign {
            resize: Resize::Stretch(Filter::CatmullRom),
            normalisations: vec![DINO_NORMALISATION, ([0.5; 3], [0.5; 3])],
        },
        vision: VisionDesign {
            towers: TOWERS.map(str::to_owned).into_iter().zip(towers).collect(),
            shuffle: 1,
            projector: projector.map(|(name, outputs)| (format!("projector.{name}"), outputs)).into(),
            projector_has_bias: true,
        },
        language: LanguageDesign {
            prefix: "language_model.model".into(),
            sizes,
            embedding: "language_model.model.embed_tokens".into(),
            vocabulary: 32_064,
            max_positions: 2048,
        },
        head: HeadDesign::Tokens { output_layer: "language_model.lm_head".into() },
        readout: Readout::Bins { edges: 256, only_action_ids: false },
        state: Scaling::default(),
        actions: Scaling::identity(7),
        knobs: Knobs::SINGLE,
        unused: Vec::new(),
        notes: Vec::new(),
        prompt_limit_note: None,
        may_be_oft: false,
        played_actions: None,
    }
}

pub fn full_size() -> Result<Design> {
    Ok(design([DINO, SIGLIP], LLAMA, Vocabulary::embedded()?))
}

pub fn nano() -> Result<Design> {
    let towers = [DINO, SIGLIP].map(|tower| VitSizes { width: 96, blocks: 3, heads: 2, mlp: 384, ..tower });
    let sizes = DecoderSizes {
        width: 128,
        layers: 4,
        heads: Heads { query: 4, key_value: 4, size: 32 },
        mlp: 352,
        ..LLAMA
    };
    let note = "openvla-nano is OpenVLA's architecture scaled down: it shows the method, \
         and does not predict OpenVLA-7B.";
    Ok(Design { notes: vec![note.into()], ..design(towers, sizes, Vocabulary::embedded()?) })
}

/// The design, its weights, and the statistics of the chosen dataset.
pub fn read(published: &Published) -> Result<(Design, Checkpoint, Config)> {
    let Published { repository, config, .. } = published;
    config.require(
        "timm_model_ids",
        &[json!(["vit_large_patch14_reg4_dinov2.lvd142m", "vit_so400m_patch14_siglip_224"])],
    )?;
    config.require("image_resize_strategy", &["resize-naive".into()])?;
    let (vocabulary, processor) = (published.vocabulary(None)?, repository.json("preprocessor_config.json")?);
    let mut notes = Vec::new();
    let statistics = choose_dataset(published, &mut notes)?;
    let checkpoint = published.weights()?;
    let assumes_sizes = checkpoint.is_empty() && published.purpose == Purpose::Sizing;
    if assumes_sizes {
        notes.push(ASSUMED_SIZES.into());
    }
    // The config holds no tower sizes.
    let tower = |prefix: &str, sizes: VitSizes| {
        if assumes_sizes {
            return Ok(sizes);
        }
        let (width, mlp) = (
            checkpoint.size(&format!("{prefix}.pos_embed"), 2)?,
            checkpoint.size(&format!("{prefix}.blocks.0.mlp.fc1.weight"), 0)?,
        );
        anyhow::Ok(VitSizes {
            width,
            mlp,
            blocks: checkpoint.count_layers(&format!("{prefix}.blocks"))?,
            ..sizes
        })
    };
    let text = config.section("text_config");
    let mut design =
        design([tower(TOWERS[0], DINO)?, tower(TOWERS[1], SIGLIP)?], text.llama(&LLAMA)?, vocabulary);
    design.language.vocabulary = text.size("vocab_size", design.language.vocabulary)?;
    design.language.max_positions = text.size("max_position_embeddings", design.language.max_positions)?;
    let edges = config.size("n_action_bins", 256)? as u32;
    ensure!(
        design.language.vocabulary.checked_sub(config.size("pad_to_multiple_of", 64)?)
            == Some(ACTION_IDS_END as usize)
            && (2..ACTION_IDS_END).contains(&edges),
        "config.json: its vocab_size and n_action_bins are not those of a Llama 2 OpenVLA, \
         and are unsupported"
    );
    design.readout = Readout::Bins { edges, only_action_ids: false };

    for (index, normalisation) in design.images.normalisations.iter_mut().enumerate() {
        let terms = Config::new(
            processor["tvf_normalize_params"][index].clone(),
            "preprocessor_config.json tvf_normalize_params",
        );
        let channels = |key: &str| {
            <[f64; 3]>::try_from(terms.numbers(key)?)
                .ok()
                .context("an image normalisation needs three channels")
        };
        *normalisation =
            (channels("mean")?.map(|value| value as f32), channels("std")?.map(|value| value as f32));
    }
    design.notes.extend(notes);
    design.actions = scaling(&statistics.section("action"), ["q01", "q99"])?;
    design.knobs.action_tokens = design.actions.size();
    Ok((design, checkpoint, statistics))
}

fn choose_dataset(published: &Published, notes: &mut Vec<String>) -> Result<Config> {
    // A fine-tune's own statistics replace those of its base.
    let datasets = published
        .repository
        .optional_json("dataset_statistics.json")?
        .unwrap_or_else(|| published.config.value["norm_stats"].clone());
    let names: Vec<&str> =
        datasets.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let name = match (published.request.unnorm_key.as_deref(), &names[..]) {
        (_, []) => bail!(
            "it has no action statistics: neither norm_stats in config.json nor dataset_statistics.json"
        ),
        (Some(name), _) if names.contains(&name) => name,
        (Some(name), _) => bail!("--unnorm-key {name:?} is not one of its datasets: {}", names.join(", ")),
        (None, [only]) => only,
        (None, [first, ..]) if published.purpose == Purpose::Sizing => first,
        (None, _) if published.purpose != Purpose::Timing => {
            bail!("it was trained on several datasets; choose with --unnorm-key from: {}", names.join(", "))
        }
        (None, [first, ..]) => {
            notes.push(format!(
                "Actions are un-normalised for {first}; --unnorm-key chooses another dataset, which does not \
                 change the latency."
            ));
            first
        }
    };
    Ok(Config::new(datasets[name].clone(), &format!("the statistics of {name}:")))
}

/// Dimensions whose mask is false, such as the gripper, pass through.
pub fn scaling(statistics: &Config, [low, high]: [&str; 2]) -> Result<Scaling> {
    let mut scaling = Scaling::between(&statistics.numbers(low)?, &statistics.numbers(high)?);
    for index in (0..scaling.size()).filter(|&index| statistics.value["mask"][index] == false) {
        (scaling.scale[index], scaling.offset[index]) = (1.0, 0.0);
    }
    Ok(scaling)
}
