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

pub use self::frames::{read_frame, resized};
use self::growth::Grower;
pub use self::inputs::Inputs;
pub use self::noise::SensorNoise;
use crate::schema::*;
use crate::seeds::stream;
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
}

impl Workload {
    pub fn build(
        inputs: &Inputs,
        settings: &WorkloadSettings,
        seed: u64,
        policy: &PolicyInfo,
        counter: &dyn TokenCounter,
    ) -> Result<Self> {
        let scenes = inputs.scenes(settings.samples, policy)?;
        let sample = |index: usize| {
            let state = inputs.state(index, policy, &mut stream(seed, &["state", &index.to_string()]));
            Sample { task: inputs.task(index).to_owned(), scene: index % scenes.len(), state }
        };
        let samples: Vec<Sample> = (0..settings.samples).map(sample).collect();
        let variant = |plan: VariantPlan| {
            let cameras = if plan.axis == Some(Axis::Cameras) {
                plan.axis_value as usize
            } else {
                scenes[0].frames.len()
            };
            Variant { plan, cameras, prompts: Vec::new() }
        };
        let mut variants: Vec<Variant> = settings.variants().into_iter().map(variant).collect();

        let mut shortened = 0;
        for (index, sample) in samples.iter().enumerate() {
            let grower =
                Grower::new(&sample.task, counter, &mut stream(seed, &["clauses", &index.to_string()]));
            for variant in &mut variants {
                let (instruction, instruction_tokens) =
                    grower.grow_to(variant.plan.target_tokens as usize)?;
                shortened += usize::from(!instruction.starts_with(grower.task()));
                let input_tokens = counter.input_tokens(&instruction, &sample.state, variant.cameras);
                let input_tokens =
                    input_tokens.with_context(|| format!("cannot build the variant {}", variant.plan.id))?;
                let truncated = counter.truncates_beyond().map(|limit| instruction_tokens > limit);
                variant.prompts.push(Prompt { instruction, instruction_tokens, input_tokens, truncated });
            }
        }
        let note = || {
            format!(
                "In {} the base task was longer than its variant's target, and was cut to fit.",
                counted(shortened, "case")
            )
        };
        Ok(Self {
            scenes,
            samples,
            variants,
            notes: (shortened > 0).then(note).into_iter().chain(inputs.mismatch(policy)).collect(),
        })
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
