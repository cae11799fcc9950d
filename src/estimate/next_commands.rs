//! The commands that an estimate advises.

use std::path::Path;

use vlaprof_engine::Shapes;

use super::subject::Subject;
use super::{EstimateOptions, NumberFormat};
use crate::settings::Layered;
use crate::settings::{Settings, flags_of};
use crate::text::escape::shell;

pub struct NextCommands<'a> {
    pub subject: &'a Subject,
    /// Without any `lerobot:` before it.
    pub model: &'a str,
    pub backend: &'a str,
    pub options: &'a EstimateOptions,
    pub settings: &'a Settings,
}

/// The flags that set `group`, each after a space.
fn flags(group: &impl Layered) -> String {
    let keys = group.changed_keys();
    if keys.is_empty() { String::new() } else { format!(" {}", flags_of(&keys)) }
}

impl NextCommands<'_> {
    fn folder(&self) -> Option<&str> {
        Path::new(self.model).is_dir().then_some(self.model)
    }

    /// Of the settings that change a model's work, LeRobot's own code takes only these.
    fn lerobots_shapes(&self) -> Shapes {
        let Shapes { cameras, denoise_steps, .. } = self.settings.policy.shapes;
        Shapes { cameras, denoise_steps, ..Shapes::default() }
    }

    /// No engine on a GPU, and no LeRobot policy, takes a narrower one.
    fn precision(&self) -> String {
        match self.options.precision {
            format @ (NumberFormat::F32 | NumberFormat::F16) => format!(" --precision {}", format),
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
            _ if self.subject.outline.as_ref().is_some_and(|outline| outline.is_in_lerobot) => {
                format!(
                    "vlaprof run --model {policy}{device}{}{}",
                    self.precision(),
                    flags(&self.lerobots_shapes())
                )
            }
            name if name.starts_with("gr00t") => "vlaprof run --model gr00t:tcp://HOST:PORT".into(),
            _ => format!(
                "vlaprof run --model python:FILE{}",
                flags(&Shapes { denoise_steps: None, ..self.lerobots_shapes() })
            ),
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
        !is_lerobots || self.settings.policy.shapes != self.lerobots_shapes()
    }

    pub fn to_measure(&self) -> String {
        let command = match &self.subject.outline {
            Some(outline) if self.measures_the_engine() => {
                let mut model = shell(self.model);
                let mut shapes = self.settings.policy.shapes.clone();
                if let Some(preset) = outline.full_size_preset.filter(|_| !outline.has_weights) {
                    model = preset.into();
                    // The preset has none of the folder's own settings.
                    if self.folder().is_some() {
                        shapes.cameras = Some(outline.cameras);
                        shapes.denoise_steps = outline.denoise_steps;
                        if outline.denoise_steps.is_some() {
                            shapes.model_chunk = Some(outline.returned_actions as usize);
                        }
                    }
                }
                let shapes = flags(&shapes);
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
            flags(&self.settings.verdict.control)
        )
    }
}
