//! What a policy says of itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::{Arithmetic, KernelChoice, KernelSet, WeightsKind};

use crate::findings::Finding;
use crate::lerobot::LeRobotPolicy;
use crate::text::listed;

/// Where a policy's work happens, which decides whose memory and CPU time are its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Location {
    #[default]
    ThisProcess,
    Child(u32),
    Server,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyInfo {
    pub model: String,
    pub family: String,
    pub revision: Option<String>,
    pub weights: Option<WeightsKind>,
    /// Those that take part in a step.
    pub parameters: Option<u64>,
    pub backend: String,
    pub device: Option<String>,
    pub precision: Option<String>,
    /// Whose kernels ran the engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<KernelSet>,
    /// What the engine multiplied in on a CPU, and with which instructions.
    pub arithmetic: Option<Arithmetic>,
    pub cpu_instructions: Option<String>,
    pub gpu: Option<String>,
    pub gpu_driver: Option<String>,
    /// What compiled the engine's CUDA kernels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_compiler: Option<String>,
    pub cameras: usize,
    pub state_size: usize,
    /// Those that it runs, where that is known; in a sweep over them, the most.
    pub denoise_steps: Option<usize>,
    /// The width and height that frames are given, before any timing.
    pub image_size: Option<[u32; 2]>,
    /// For a server, the largest request, without the headers of its transport.
    pub sent_bytes_per_call: Option<usize>,
    /// Where they are known.
    pub threads: Option<usize>,
    /// The GPU failed its kernel check, and the run was told to go on.
    pub has_wrong_kernels: bool,
    /// The kernels that the engine chose for this GPU.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_choices: Vec<KernelChoice>,
    /// A mock driver ran the GPU's kernels on the CPU.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_emulated: bool,
    /// It ran as plain OpenVLA from a hub repository that could not be listed, and so may hide an OFT head.
    pub may_be_oft: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lerobot: Option<LeRobotPolicy>,
    /// It never reads the instruction, as ACT does not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_no_text: bool,
    /// It encodes an instruction only when that changes, so an untimed call comes before each new one.
    #[serde(skip)]
    pub keeps_its_instruction: bool,
    /// A dataset may decide the cameras and the state's size.
    #[serde(skip)]
    pub takes_any_inputs: bool,
    /// What the figures do and do not show; repeated in every report.
    pub notes: Vec<String>,
    /// The one of them that tells how prompts are padded or cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_limit_note: Option<String>,
    #[serde(skip)]
    pub location: Location,
    /// The NVIDIA GPU that it uses.
    #[serde(skip)]
    pub cuda_index: Option<usize>,
}

impl PolicyInfo {
    /// Why what ran may not be the model that was named.
    pub fn doubts(&self) -> Vec<Finding> {
        let doubts = [
            self.is_emulated.then_some(Finding::Emulated),
            self.has_wrong_kernels.then_some(Finding::WrongKernels),
            self.may_be_oft.then_some(Finding::MayBeOft),
        ];
        doubts.into_iter().flatten().collect()
    }
}

/// By their names.
pub type SourceModules = BTreeMap<String, SourceFile>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    /// It is relative if it lies under the folder of the policy's file, so that both can move together.
    pub path: PathBuf,
    /// The beginning of its SHA-256.
    pub revision: String,
}

pub fn note_on_compiled_stages(stages: &[String]) -> Option<String> {
    let names: Vec<&str> = stages.iter().map(String::as_str).collect();
    (!names.is_empty()).then(|| {
        format!(
            "These stages are inside torch.compile, so they are not timed: {}. Mark them around the compiled call.",
            listed(&names)
        )
    })
}
