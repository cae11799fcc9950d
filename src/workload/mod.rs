//! The samples of a sweep: frames, state, and instructions grown to a token length.

mod dataset;
mod drawing;
mod frames;
mod growth;
mod inputs;
mod instructions;
mod noise;

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};
use vlaprof_engine::{Axis, Frame, Observation};
use vlaprof_seeds::stream;

pub use self::frames::{read_frame, resized};
use self::growth::Grower;
pub use self::inputs::Inputs;
pub use self::noise::SensorNoise;
use crate::policy::{PolicyInfo, TokenCounter};
use crate::settings::{VariantPlan, WorkloadSettings};
use crate::text::number::counted;

/// One frame for each camera.
pub struct Scene {
    names: Vec<String>,
    sha256: String,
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
    /// For a policy that cannot say so itself.
    pub truncated: Option<bool>,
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
    seed: u64,
    /// `None` if it cannot make samples beyond the first ones.
    tasks: Option<Vec<String>>,
}

impl Workload {
    pub fn build(
        inputs: &Inputs,
        settings: &WorkloadSettings,
        seed: u64,
        policy: &PolicyInfo,
        counter: &dyn TokenCounter,
    ) -> Result<Self> {
        let scenes = inputs.scenes(settings.first_samples(), policy)?;
        let variant = |plan: VariantPlan| {
            let cameras = if plan.axis == Some(Axis::Cameras) {
                plan.axis_value as usize
            } else {
                scenes[0].frames.len()
            };
            Variant { plan, cameras, prompts: Vec::new() }
        };
        let variants = settings.variants().into_iter().map(variant).collect();
        let tasks = inputs.tasks_for_more_samples(settings);
        let mut workload = Self { scenes, samples: Vec::new(), variants, notes: Vec::new(), seed, tasks };

        let mut shortened = 0;
        for index in 0..settings.first_samples() {
            let state = inputs.state(index, policy, &mut stream(seed, &["state", &index.to_string()]));
            shortened += workload.add_sample(inputs.task(index).to_owned(), state, counter)?;
        }
        if shortened > 0 {
            workload.notes.push(format!(
                "In {} the base task was longer than its variant's target, and was cut to fit.",
                counted(shortened, "case")
            ));
        }
        workload.notes.extend(inputs.mismatch(policy));
        Ok(workload)
    }

    /// Returns how many of its prompts had to cut the task short. After an error, nothing has been added.
    fn add_sample(&mut self, task: String, state: Vec<f32>, counter: &dyn TokenCounter) -> Result<usize> {
        let index = self.samples.len();
        let grower = Grower::new(&task, counter, &mut stream(self.seed, &["clauses", &index.to_string()]));
        let mut prompts = Vec::new();
        for variant in &self.variants {
            let (instruction, instruction_tokens) = grower.grow_to(variant.plan.target_tokens as usize)?;
            let input_tokens = counter
                .input_tokens(&instruction, &state, variant.cameras)
                .with_context(|| format!("cannot build the variant {}", variant.plan.id))?;
            let truncated = counter.truncates_beyond().map(|limit| instruction_tokens > limit);
            prompts.push(Prompt { instruction, instruction_tokens, input_tokens, truncated });
        }
        let shortened =
            prompts.iter().filter(|prompt| !prompt.instruction.starts_with(grower.task())).count();
        for (variant, prompt) in self.variants.iter_mut().zip(prompts) {
            variant.prompts.push(prompt);
        }
        self.samples.push(Sample { task, scene: index % self.scenes.len(), state });
        Ok(shortened)
    }

    /// Adds samples until there are `count`, if its inputs allow new ones.
    pub fn grow_to(&mut self, count: usize, counter: &dyn TokenCounter) -> Result<()> {
        for index in self.samples.len()..count {
            let Some(tasks) = &self.tasks else { break };
            let mut rng = stream(self.seed, &["state", &index.to_string()]);
            let state = inputs::random_state(self.samples[0].state.len(), &mut rng);
            self.add_sample(tasks[index % tasks.len()].clone(), state, counter)?;
        }
        Ok(())
    }

    /// One sample of one variant, without the noise that a measured step gets.
    pub fn observation(&self, sample: usize, variant: usize) -> Observation<'_> {
        let (Sample { scene, state, .. }, variant) = (&self.samples[sample], &self.variants[variant]);
        let images = &self.scenes[*scene].frames[..variant.cameras];
        Observation { instruction: &variant.prompts[sample].instruction, images, state }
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
                "frames_sha256": self.scenes[sample.scene].sha256,
            "state": sample.state,
            });
            format!("{record}\n")
        };
        self.samples.iter().zip(&variant.prompts).enumerate().map(line).collect()
    }

    pub fn sha256(&self) -> String {
        let mut hash = Sha256::new();
        self.variants.iter().for_each(|variant| hash.update(self.describe(variant)));

        format!("{:x}", hash.finalize())
    }
}
