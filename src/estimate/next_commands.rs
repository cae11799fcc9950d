//! The commands that an estimate advises.

use std::path::Path;

use super::subject::Subject;
use super::{EstimateOptions, NumberFormat};
use crate::text::escape::shell;

/// Of the flags that set a model's work, LeRobot's own code takes only these.
const LEROBOT_SHAPES: [&str; 2] = ["--cameras", "--denoise-steps"];
const ENGINE_SHAPES: [&str; 4] = ["--model-chunk", "--action-tokens", "--padding", "--max-prompt-tokens"];

pub struct NextCommands<'a> {
    pub subject: &'a Subject,
    /// As it was typed.
    pub model: &'a str,
    pub backend: &'a str,
    pub options: &'a EstimateOptions,
    /// Each flag that was given, and then its value.
    pub typed_flags: &'a [String],
}

impl NextCommands<'_> {
    fn folder(&self) -> Option<&str> {
        Some(self.model.strip_prefix("lerobot:").unwrap_or(self.model))
            .filter(|folder| Path::new(folder).is_dir())
    }

    fn typed(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let pairs = self.typed_flags.chunks_exact(2).filter(|pair| is_wanted(&pair[0]));
        pairs.map(|pair| format!(" {} {}", pair[0], shell(&pair[1]))).collect()
    }

    /// No engine on a GPU, and no LeRobot policy, takes a narrower one.
    fn precision(&self) -> String {
        match self.options.precision {
            format @ (NumberFormat::F32 | NumberFormat::F16) => format!(" --precision {}", format.name()),
            _ => String::new(),
        }
    }

    /// Runs the code that a user would deploy, with the flags that this kind of policy takes.
    fn own_runtime(&self) -> String {
        let family = self
            .subject
            .outline
            .as_ref()
            .map(|outline| outline.family)
            .or(self.subject.published_as.as_deref());
        let has_weights = self.subject.outline.as_ref().is_none_or(|outline| outline.has_weights);
        let policy = shell(format!("lerobot:{}", self.folder().filter(|_| has_weights).unwrap_or("PATH")));
        // PyTorch has no wgpu.
        let device = if self.backend == "cuda" { " --device cuda" } else { "" };
        match family.unwrap_or_default() {
            "act" => format!("vlaprof run --model {policy}{device}"),
            "smolvla" | "pi0" | "pi05" => {
                format!(
                    "vlaprof run --model {policy}{device}{}{}",
                    self.precision(),
                    self.typed(|flag| LEROBOT_SHAPES.contains(&flag))
                )
            }
            name if name.starts_with("gr00t") => "vlaprof run --model gr00t:tcp://HOST:PORT".into(),
            _ => format!("vlaprof run --model python:FILE{}", self.typed(|flag| flag == "--cameras")),
        }
    }

    /// A server has no layers to time, and a run of it still splits a call into its stages.
    pub fn to_find_the_cause(&self) -> String {
        let command = self.own_runtime();
        if command.contains("gr00t:") { command } else { command + " --layers" }
    }

    /// Whether [`Self::to_measure`] times the built-in engine.
    pub fn measures_the_engine(&self) -> bool {
        let Some(outline) = &self.subject.outline else { return false };
        let is_lerobots = outline.has_weights && outline.played_actions.is_some();
        !is_lerobots || !self.typed(|flag| ENGINE_SHAPES.contains(&flag)).is_empty()
    }

    pub fn to_measure(&self) -> String {
        let is_a_shape = |flag: &str| LEROBOT_SHAPES.contains(&flag) || ENGINE_SHAPES.contains(&flag);
        let command = match &self.subject.outline {
            Some(outline) if self.measures_the_engine() => {
                let (mut model, mut shapes) =
                    (shell(self.folder().unwrap_or(self.model)), self.typed(is_a_shape));
                if let Some(preset) = outline.full_size_preset.filter(|_| !outline.has_weights) {
                    model = preset.into();
                    let steps = outline.denoise_steps.map(|steps| ("--denoise-steps", steps));
                    let chunk =
                        outline.denoise_steps.map(|_| ("--model-chunk", outline.returned_actions as usize));
                    // The preset has none of the folder's own settings.
                    let own = [Some(("--cameras", outline.cameras)), steps, chunk].into_iter().flatten();
                    for (flag, value) in own.filter(|_| self.folder().is_some()) {
                        if !shapes.contains(flag) {
                            shapes += &format!(" {flag} {value}");
                        }
                    }
                }
                let weights = if outline.has_weights { "" } else { " --weights seeded" };
                format!(
                    "vlaprof run --model {model}{weights} --device {}{}{shapes}",
                    self.backend,
                    self.precision()
                )
            }
            _ => self.own_runtime(),
        };
        format!(
            "{command} --lengths {}{}",
            self.options.instruction_tokens,
            self.typed(|flag| !is_a_shape(flag))
        )
    }
}
