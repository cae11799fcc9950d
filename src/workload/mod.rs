//! The samples of a sweep: frames, state, and instructions grown to a token length.

mod drawing;
mod frames;
mod growth;
mod instructions;
mod noise;

use anyhow::{Context, Result};
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::json;
use sha2::{Digest, Sha256};

use self::frames::NamedFrame;
pub use self::frames::read_frame;
use self::growth::Grower;
pub use self::noise::SensorNoise;
use crate::schema::*;
use crate::seeds::stream;
use crate::text::number::counted;

/// What the user's files hold. It is read before the model loads, so that a bad file fails at once.
#[derive(Clone)]
pub struct Inputs {
    tasks: Vec<String>,
    frames: Vec<NamedFrame>,
}

impl Inputs {
    pub fn load(settings: &Settings) -> Result<Self> {
        let mut tasks = instructions::load(settings.instructions.as_deref())?;
        tasks.shuffle(&mut stream(settings.seed, &["tasks"]));
        let frames = match &settings.images {
            Some(path) => frames::load(path, settings.samples, settings.seed)?,
            None => drawing::embedded_frames(),
        };
        Ok(Self { tasks, frames })
    }

    /// The first task and frames, for one step outside a sweep.
    pub fn first_scene(&self, cameras: usize) -> (&str, Vec<Frame>) {
        (&self.tasks[0], self.scene(0, cameras).frames)
    }

    fn scene(&self, index: usize, cameras: usize) -> Scene {
        let views = (0..cameras).map(|camera| self.frames[(index + camera) % self.frames.len()].clone());
        let (names, frames) = views.map(|view| (view.name, view.frame)).unzip();
        Scene { names, frames }
    }
}

/// One frame for each camera.
pub struct Scene {
    names: Vec<String>,
    pub frames: Vec<Frame>,
}

/// What stays the same across variants.
pub struct Sample {
    task: String,
    pub scene: usize,
    pub state: Vec<f32>,
}

pub struct Prompt {
    pub instruction: String,
    pub instruction_tokens: usize,
    pub input_tokens: Option<usize>,
}

pub struct Variant {
    pub plan: VariantPlan,
    /// How many of a scene's frames it takes.
    pub cameras: usize,
    /// One for each sample.
    pub prompts: Vec<Prompt>,
}

pub struct Workload {
    pub scenes: Vec<Scene>,
    pub samples: Vec<Sample>,
    pub variants: Vec<Variant>,
    pub notes: Vec<String>,
}

impl Workload {
    pub fn build(
        inputs: &Inputs,
        settings: &Settings,
        policy: &PolicyInfo,
        counter: &dyn TokenCounter,
    ) -> Result<Self> {
        let scenes: Vec<Scene> = (0..inputs.frames.len().min(settings.samples))
            .map(|index| inputs.scene(index, policy.cameras))
            .collect();
        let sample = |index: usize| {
            let mut rng = stream(settings.seed, &["state", &index.to_string()]);
            let state = (0..policy.state_size).map(|_| rng.random_range(-1.0..1.0)).collect();
            Sample {
                task: inputs.tasks[index % inputs.tasks.len()].clone(),
                scene: index % scenes.len(),
                state,
            }
        };
        let samples: Vec<Sample> = (0..settings.samples).map(sample).collect();
        let variant = |plan: VariantPlan| {
            let cameras =
                if plan.axis == Some(Axis::Cameras) { plan.axis_value as usize } else { policy.cameras };
            Variant { plan, cameras, prompts: Vec::new() }
        };
        let mut variants: Vec<Variant> = settings.variants().into_iter().map(variant).collect();

        let mut shortened = 0;
        for (index, sample) in samples.iter().enumerate() {
            let grower = Grower::new(
                &sample.task,
                counter,
                &mut stream(settings.seed, &["clauses", &index.to_string()]),
            );
            for variant in &mut variants {
                let (instruction, instruction_tokens) =
                    grower.grow_to(variant.plan.target_tokens as usize)?;
                shortened += usize::from(!instruction.starts_with(grower.task()));
                let input_tokens = counter.input_tokens(&instruction, &sample.state, variant.cameras);
                let input_tokens =
                    input_tokens.with_context(|| format!("cannot build the variant {}", variant.plan.id))?;
                variant.prompts.push(Prompt { instruction, instruction_tokens, input_tokens });
            }
        }
        let note = || {
            format!(
                "In {} the base task was longer than its variant's target, and was cut to fit.",
                counted(shortened, "case")
            )
        };
        Ok(Self { scenes, samples, variants, notes: Vec::from_iter((shortened > 0).then(note)) })
    }

    /// A variant's exact inputs as JSON Lines, one for each sample.
    pub fn describe(&self, variant: &Variant) -> String {
        let line = |(index, (sample, prompt)): (usize, (&Sample, &Prompt))| {
            let record = json!({
                "sample_id": index,
                "variant_id": variant.plan.id,
                "target_L_instr": variant.plan.target_tokens,
                "L_instr": prompt.instruction_tokens,
                "task": sample.task,
                "instruction": prompt.instruction,
                "frames": self.scenes[sample.scene].names[..variant.cameras],
                "state": sample.state,
            });
            format!("{record}\n")
        };
        self.samples.iter().zip(&variant.prompts).enumerate().map(line).collect()
    }

    pub fn sha256(&self) -> String {
        let mut hash = Sha256::new();
        self.variants.iter().for_each(|variant| hash.update(self.describe(variant)));
        self.scenes.iter().flat_map(|scene| &scene.frames).for_each(|frame| hash.update(&frame.rgb));
        format!("{:x}", hash.finalize())
    }
}
