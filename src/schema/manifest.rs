//! `run.json`: what was measured, how and where.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::{Arithmetic, KernelChoice, WeightsKind};

use super::{
    Doubt, LayerPass, Layered, LeRobotPolicy, Mode, Overrides, Recording, SoakRecord, Warning, WarningCode,
    WorkloadSettings,
};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// Still measuring, or killed before it could say otherwise.
    Running,
    Complete,
    /// It stopped early, because its fail was clear.
    Settled,
    Interrupted,
    /// It used up its time, or its round.
    TimeLimit,
    /// A soak was stopped before the host's memory ran out.
    Safeguard,
    Failed,
}

impl RunStatus {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Complete | Self::Settled)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub status: RunStatus,
    pub created_utc: String,
    pub host: Option<String>,
    /// The git state of the policy's file, or else of the working folder.
    pub source_commit: Option<String>,
    pub source_is_modified: Option<bool>,
    /// The user's own Python modules that the policy imported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub source_modules: SourceModules,
    /// Kept by key, so that a later release can add settings and still read this one.
    pub settings: Overrides,
    pub policy: PolicyInfo,
    /// Without any download.
    pub load_time_ms: Option<f64>,
    /// Covers every instruction, frame and state, so that a resumed run cannot mix two workloads.
    pub workload_sha256: String,
    /// What the reader should know about the workload.
    pub notes: Vec<String>,
    pub environment: Environment,
    /// The average number of cores that other programs kept busy.
    pub other_busy_cores: Option<f64>,
    pub device_limits: Option<DeviceLimits>,
    pub resident_memory: ResidentMemory,
    pub rounds: Vec<Round>,
    /// Only a sweep has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Watch>,
    pub soak: Option<SoakRecord>,
    pub recording: Option<Recording>,
    pub layers: Option<LayerPass>,
    /// How often the policy was lost and started again.
    #[serde(default)]
    pub restarts: usize,
}

impl Manifest {
    /// It sorts in time order, also within one second.
    pub fn start_time(&self) -> (String, Option<u64>) {
        (self.created_utc.clone(), self.rounds.first().map(|round| round.started_unix_ms))
    }

    pub fn workload(&self) -> anyhow::Result<WorkloadSettings> {
        WorkloadSettings::defaults().with_own(&self.settings)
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

/// How many calls a sweep makes after a pause, before it may pass.
pub const PACED_CALLS: usize = 12;

/// What a sweep decided while it ran, so that a resumed one goes on in the same way.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    /// How many samples it is to measure at least. A sample that is measured again counts again.
    pub planned_samples: usize,
    pub doublings: u32,
    /// The time that it had been watched before the first doubling.
    pub doubled_after_s: Option<f64>,
    /// The time between a robot's calls that its paced calls stand for.
    pub paced_interval_ms: Option<f64>,
}

/// One process's share of a run: a scenario's turn, or a resumption.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Round {
    pub first_sample: usize,
    pub started_unix_ms: u64,
    pub load_time_ms: Option<f64>,
    #[serde(default)]
    pub resident_memory: ResidentMemory,
}

/// A card's rated peaks, or else the best rates seen on the device, outside the steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceLimits {
    pub gemm_gflop_per_sec: f64,
    pub memory_gb_per_sec: f64,
    /// So much of each pass over the weights may come from the cache instead.
    pub cache_gb: f64,
    #[serde(default)]
    pub is_rated: bool,
    /// Where there is none and the rates are not rated, they are those of the engine's own kernels.
    pub cpu_ceiling: Option<CpuCeiling>,
    /// The time of a product in the run's `--arithmetic`, over its time in f32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_over_f32: Option<f64>,
}

/// The rates are the CPU's own: of a loop that never leaves the registers, and of a plain read of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuCeiling {
    /// The fastest for weights of the run's precision.
    pub unit: String,
    pub threads: usize,
    /// These may be faster still.
    pub unprobed_units: Vec<String>,
}

/// Of the process that holds the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResidentMemory {
    pub before_load_mb: Option<f64>,
    pub after_load_mb: Option<f64>,
    pub after_run_mb: Option<f64>,
}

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
}

impl PolicyInfo {
    /// How many of the `returned` actions a robot plays in this mode.
    pub fn played_actions(&self, mode: Mode, returned: u32) -> u32 {
        let played = self.lerobot.as_ref().and_then(|lerobot| lerobot.played_actions);
        match (mode, played) {
            (Mode::Sync | Mode::Lerobot, Some(played)) => played.min(returned),
            _ => returned,
        }
    }

    /// Why what ran may not be the model that was named.
    pub fn doubts(&self) -> Vec<(Warning, Doubt)> {
        let mut doubts = Vec::new();
        if self.is_emulated {
            let code = WarningCode::Emulated;
            let message = "The GPU is emulated on the CPU, so these times say nothing about a real card.";
            doubts.push((Warning::new(code, message), Doubt::new(code, "the GPU is emulated")));
        }
        if self.has_wrong_kernels {
            let code = WarningCode::WrongKernels;
            let message = "The device's kernels disagree with the CPU's, so these times and outputs cannot be trusted \
                 as the model's.";
            doubts.push((Warning::new(code, message), Doubt::new(code, "the device's kernels are wrong")));
        }
        if self.may_be_oft {
            let code = WarningCode::UnverifiedCheckpoint;
            let message =
                "It ran as plain OpenVLA, but the hub did not list its files, so it may have an OFT head.";
            doubts.push((Warning::new(code, message), Doubt::new(code, "the checkpoint may be OFT's")));
        }
        doubts
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Environment {
    pub tool_version: String,
    pub tool_commit: Option<String>,
    pub build_profile: String,
    pub os: String,
    pub cpu: String,
    pub cpu_features: Vec<String>,
    pub cpu_cores: usize,
    pub cpu_governor: Option<String>,
    pub threads: Option<usize>,
    pub gpu: Option<String>,
    pub gpu_driver: Option<String>,
    pub backend: String,
    pub precision: Option<String>,
    pub model_id: String,
    pub model_revision: Option<String>,
    pub seeded_weights: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jetson: Option<super::Jetson>,
}
