//! From `--model` to a design and its weights. Each family is one file that fills in a [`Design`].

mod config;
mod lerobot;
mod oft;
mod openvla;
mod pi;
mod smolvla;
mod smolvlm;

use anyhow::{Context, Result, bail, ensure};
use vlaprof_text::suggestion;

use super::Purpose;
use super::design::{Design, HeadDesign};
use super::frontend::{Readout, Vocabulary};
use super::weights::{Checkpoint, Source};
use crate::hub::Repository;
use crate::{Axis, ModelRequest, PaddingChoice, Progress, Silent, WeightsKind};

/// A new family is a file with a `FAMILY`, and its entry here.
const FAMILIES: &[Family] = &[openvla::FAMILY, oft::FAMILY, smolvla::FAMILY, pi::FAMILY, smolvlm::FAMILY];

/// The preset that runs if no model is named.
pub const DEFAULT_MODEL: &str = FAMILIES[0].presets[0].name;

struct Family {
    presets: &'static [Preset],
    /// The values of `type` or `model_type` in the `config.json` of the checkpoints that `read` takes.
    architectures: &'static [&'static str],
    /// It opens the weights last, so that a gated tokenizer or an unsupported option costs no download.
    read: fn(&Published) -> Result<(Design, Checkpoint)>,
}

pub struct Preset {
    pub name: &'static str,
    /// The `family` of its design.
    pub family: &'static str,
    pub description: &'static str,
    /// Where its trained weights are published. A scaled-down model has none.
    pub hub_id: Option<&'static str>,
    /// Where the published weights are only those of its backbone, this turns the backbone's design into its own.
    pub from_backbone: Option<fn(&mut Design) -> Result<()>>,
    /// LeRobot has code of its own for it.
    pub is_in_lerobot: bool,
    /// The published shapes, with the embedded tokenizer.
    pub design: fn() -> Result<Design>,
}

pub fn presets() -> impl Iterator<Item = &'static Preset> + Clone {
    FAMILIES.iter().flat_map(|family| family.presets)
}

/// What a family reads a published checkpoint from.
pub struct Published<'a> {
    pub repository: &'a Repository<'a>,
    pub config: config::Config,
    pub request: &'a ModelRequest,
    pub purpose: Purpose,
}

impl Published<'_> {
    /// `--tokenizer` wins over the one that the checkpoint names.
    fn vocabulary(&self, repository_name: Option<&str>) -> Result<Vocabulary> {
        match (&self.request.tokenizer, repository_name) {
            _ if self.purpose == Purpose::Sizing => Vocabulary::embedded(),
            (Some(file), _) if std::path::Path::new(file).is_file() => Vocabulary::read(file.as_ref()),
            (Some(name), _) => Vocabulary::read(&self.repository.related_file(name, "tokenizer.json")?),
            (None, Some(name)) => self
                .repository
                .related_file(name, "tokenizer.json")
                .and_then(|file| Vocabulary::read(&file))
                .context("cannot get its tokenizer (--tokenizer names another)"),
            (None, None) => Vocabulary::read(&self.repository.file("tokenizer.json")?),
        }
    }

    /// For sizing, a folder whose weights cannot be read gives an empty checkpoint.
    fn weights(&self) -> Result<Checkpoint> {
        match Checkpoint::open(self.repository) {
            Err(_) if self.purpose == Purpose::Sizing => Ok(Checkpoint::default()),
            opened => opened,
        }
    }
}

/// What the note on a folder without weights says.
const ASSUMED_SIZES: &str =
    "The folder has no weights that can be read, so the sizes are those of the published model.";

pub struct Found {
    pub design: Design,
    pub source: Source,
    pub revision: Option<String>,
}

/// `fits` is asked before a preset's weights are downloaded.
pub fn find(
    request: &ModelRequest,
    purpose: Purpose,
    fits: &dyn Fn(&Design) -> Result<()>,
    progress: &dyn Progress,
) -> Result<Found> {
    let name = request.model.as_str();
    let preset = presets().find(|preset| preset.name.eq_ignore_ascii_case(name));
    let is_seeded = request.weights.map_or(preset.is_some_and(|preset| preset.hub_id.is_none()), |weights| {
        weights == WeightsKind::Seeded
    });
    let mut found = match preset {
        Some(preset) if is_seeded => {
            ensure!(
                request.tokenizer.is_none(),
                "a preset with seeded weights has its own tokenizer; drop --tokenizer"
            );
            Found { design: (preset.design)()?, source: Source::Seeded(request.seed), revision: None }
        }
        Some(preset) => {
            let hub_id = preset.hub_id.with_context(|| {
                format!("{name} has no checkpoint; drop --weights, or use --weights seeded")
            })?;
            fits(&(preset.design)()?)?;
            let found = read_published(hub_id, request, purpose, progress);
            let mut found = found.with_context(|| {
                format!("cannot load {name} (with --weights seeded it needs no download)")
            })?;
            if let Some(from_backbone) = preset.from_backbone {
                from_backbone(&mut found.design)?;
            }
            found
        }
        None if std::path::Path::new(name).exists() || name.contains(['/', '\\']) => {
            read_published(name, request, purpose, progress).with_context(|| format!("cannot load {name}"))?
        }
        None => bail!(unknown_model(name)),
    };
    if is_seeded {
        found.source = Source::Seeded(request.seed);
        if let Readout::Bins { only_action_ids, .. } = &mut found.design.readout {
            *only_action_ids = true;
        }
        found.design.notes.push(
            "The model has seeded random weights: the times are real for these shapes, but the actions mean nothing."
                .into(),
        );
    }
    adjust(&mut found.design, request)?;
    Ok(found)
}

/// Of a preset, by its name or its hub id, or of a folder. Nothing is fetched. With it comes whether it has weights here.
pub fn find_design(request: &ModelRequest) -> Result<(Design, bool)> {
    let name = request.model.as_str();
    let has_hub_id = |preset: &Preset| preset.hub_id == Some(name) && preset.from_backbone.is_none();
    let preset = presets().find(|preset| preset.name.eq_ignore_ascii_case(name) || has_hub_id(preset));
    let (mut design, has_weights) = match preset {
        Some(preset) => ((preset.design)()?, false),
        None if std::path::Path::new(name).exists() => {
            let found = read_published(name, request, Purpose::Sizing, &Silent);
            let Found { design, source, .. } =
                found.with_context(|| format!("cannot read the shapes of {name}"))?;
            (design, matches!(source, Source::Checkpoint(checkpoint) if !checkpoint.is_empty()))
        }
        None if name.contains(['/', '\\', ':']) => bail!(
            "there is no folder {name}, and an estimate uses no network; give a preset, or a folder that holds the \
             checkpoint's JSON files"
        ),
        None => bail!(unknown_model(name)),
    };
    adjust(&mut design, request)?;
    design.notes.retain(|note| Some(note) != design.prompt_limit_note.as_ref());
    Ok((design, has_weights))
}

fn unknown_model(name: &str) -> String {
    let names = presets().map(|preset| preset.name);
    let (hint, listed) = (suggestion(name, names.clone()), names.collect::<Vec<_>>().join(", "));
    format!("--model {name:?} is not a preset, a folder or a hub id.{hint} The presets: {listed}")
}

fn read_published(
    name: &str,
    request: &ModelRequest,
    purpose: Purpose,
    progress: &dyn Progress,
) -> Result<Found> {
    let repository = Repository::open(name, progress)?;
    let config = config::Config::new(repository.json("config.json")?, "config.json");
    let architecture = config.text("type").or(config.text("model_type")).unwrap_or("unnamed");
    let Some(Family { read, .. }) =
        FAMILIES.iter().find(|family| family.architectures.contains(&architecture))
    else {
        ensure!(
            purpose != Purpose::Sizing,
            "its architecture, {architecture:?}, is not one that the engine knows, so it has no estimate; \
             measure it with `vlaprof run`"
        );
        let known: Vec<&str> = FAMILIES.iter().flat_map(|family| family.architectures).copied().collect();
        bail!(
            "its architecture, {architecture:?}, is unsupported by the built-in engine, which runs {}; \
             use --model transformers:{name}, lerobot:{name} or python:FILE",
            known.join(", ")
        );
    };
    let (design, checkpoint) = read(&Published { repository: &repository, config, request, purpose })?;
    Ok(Found {
        design,
        source: Source::Checkpoint(checkpoint),
        revision: repository.revision().map(str::to_owned),
    })
}

/// Applies the flags that change a model's work.
fn adjust(design: &mut Design, request: &ModelRequest) -> Result<()> {
    for axis in Axis::ALL {
        request.shapes.knob(axis).map(|value| design.set(axis, value)).transpose()?;
    }
    let Some(limit) = &mut design.prompter.limit else {
        ensure!(
            request.shapes.max_prompt_tokens.is_none(),
            "--max-prompt-tokens does not apply: {} neither pads nor truncates",
            design.family
        );
        return Ok(());
    };
    limit.tokens = request.shapes.max_prompt_tokens.unwrap_or(limit.tokens);
    if request.shapes.padding == PaddingChoice::None {
        limit.pads = false;
        if let HeadDesign::Flow(flow) = &mut design.head {
            flow.masked_cameras = 0;
        }
    }
    let tokens = limit.tokens;
    let note = if limit.pads {
        format!(
            "This model pads or truncates every prompt to {tokens} tokens, \
             so its latency does not depend on the instruction's length; --padding none drops the padding."
        )
    } else {
        format!(
            "Prompts are not padded, and are truncated at {tokens} tokens; --max-prompt-tokens changes that limit."
        )
    };
    design.prompt_limit_note = Some(note.clone());
    design.notes.push(note);
    Ok(())
}
