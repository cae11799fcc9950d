//! What the policy is given, and how often.

use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ImageSize, LENGTH_AXIS, Lengths, Sweep, VariantPlan};
use crate::text::length_variant_id;

/// A few more than the 59 that a pass needs.
const FEWEST_SAMPLES: usize = 64;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The workload")]
pub struct WorkloadSettings {
    /// Instruction lengths in tokens: a list, or from:to:step. By default, those that the model would cut are left out
    #[arg(long, default_value = "16:128:16")]
    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub lengths: Lengths,
    /// The settings to vary, each as KEY=A,B,C. A run itself varies at most one, and only an axis of the model
    #[arg(skip)]
    #[schemars(with = "Value", extend("type" = ["string", "array"]))]
    pub sweep: Option<Sweep>,
    /// Distinct inputs per variant; a pass at 5% misses needs 59 [default: enough for 60 s, and at least 64]
    #[arg(long, value_name = "N")]
    pub samples: Option<usize>,
    /// Calls for each sample and variant
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub repeats: usize,
    /// Warm-up calls for each variant
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub warmup: usize,
    /// An image, or a folder of them [default: embedded frames]
    #[arg(long, value_name = "PATH")]
    pub images: Option<PathBuf>,
    /// The frames' size in pixels, as in 224 or 640x480 [default: by policy]
    #[arg(long, value_name = "SIZE")]
    #[schemars(with = "Value", extend("type" = ["string", "integer"]))]
    pub image_size: Option<ImageSize>,
    /// Base instructions: one on each line, or CSV or JSON with an instruction column [default: embedded]
    #[arg(long, value_name = "FILE")]
    pub instructions: Option<PathBuf>,
    /// A LeRobot dataset, v2.1 or v3.0, whose frames, states and tasks are sampled
    #[arg(long, value_name = "DIR")]
    pub dataset: Option<PathBuf>,
    /// Call the policy at the control rate instead of back to back; a late start then counts against the budget
    #[arg(long)]
    pub paced: bool,
    /// True if the user did not give `lengths`. The run then stores only the lengths that the model does not cut.
    #[arg(skip)]
    #[serde(skip)]
    pub leaves_out_cut_lengths: bool,
}

impl WorkloadSettings {
    /// The keys whose values are paths.
    pub const PATH_KEYS: &[&str] = &["images", "instructions", "dataset"];

    /// The samples that a run begins with. Without `--samples` it may add more.
    pub fn first_samples(&self) -> usize {
        self.samples.unwrap_or(FEWEST_SAMPLES)
    }

    /// The calls of all variants and repeats.
    pub fn calls_per_sample(&self) -> usize {
        self.variants().len() * self.repeats
    }

    /// Along the axis. A sweep over anything else uses the shortest of the lengths.
    pub fn variants(&self) -> Vec<VariantPlan> {
        let Some(Sweep { axis, values }) = &self.sweep else {
            let by_length = |&tokens: &u32| VariantPlan {
                id: length_variant_id(tokens.into()),
                axis_value: tokens,
                target_tokens: tokens,
                axis: None,
            };
            return self.lengths.tokens().iter().map(by_length).collect();
        };
        let target_tokens = self.lengths.range().0;
        let by_value = |&axis_value: &u32| VariantPlan {
            id: format!("{}-{axis_value}", axis.flag()),
            axis_value,
            target_tokens,
            axis: Some(*axis),
        };
        values.iter().map(by_value).collect()
    }

    pub fn axis_name(&self) -> String {
        self.sweep.as_ref().map_or(LENGTH_AXIS.into(), |sweep| sweep.axis.key())
    }
}
