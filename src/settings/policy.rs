//! What is measured.

use clap::Args;
use clap::builder::{EnumValueParser, TypedValueParser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::{
    Arithmetic, DEFAULT_MODEL, Decoding, KernelSet, ModelRequest, Precision, Shapes, WeightsKind,
};

use super::{RobotChoice, RobotName, Span};

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The policy")]
pub struct PolicySettings {
    /// A preset (see `vlaprof models`), a checkpoint folder or a hub id; or python:FILE, transformers:ID,
    /// lerobot:PATH, lerobot-server:tcp/HOST:PORT, openpi:ws://HOST:PORT, openvla:http://HOST:PORT, gr00t:tcp://HOST:PORT
    #[arg(long, default_value = DEFAULT_MODEL)]
    pub model: String,
    /// `seeded` uses random weights of the true shapes, with no download [default: by model]
    #[arg(long, ignore_case = true)]
    pub weights: Option<WeightsKind>,
    /// cpu, cuda[:N] or wgpu[:N]; it never falls back to another
    #[arg(long, default_value = "cpu")]
    pub device: String,
    /// The format that the weights are stored in. A GPU also multiplies in it [default: as --arithmetic; on CUDA bf16,
    /// or f16 on a card without it]
    #[arg(long, ignore_case = true)]
    pub precision: Option<Precision>,
    /// The format that a CPU multiplies in. --precision alone makes the weights smaller, and this also makes the
    /// multiplications faster, on a CPU that has the format
    #[arg(long, ignore_case = true, default_value = "f32")]
    pub arithmetic: Arithmetic,
    /// Whose kernels run the built-in engine
    #[arg(long, ignore_case = true, default_value = "own")]
    pub kernels: KernelSet,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    #[command(flatten)]
    #[serde(flatten)]
    pub shapes: Shapes,
    /// The dataset whose statistics un-normalise OpenVLA's actions
    #[arg(long, value_name = "KEY")]
    pub unnorm_key: Option<String>,
    /// The tokenizer to count with: a tokenizer.json, its folder or a hub id
    #[arg(long, value_name = "PATH")]
    pub tokenizer: Option<String>,
    /// How tokens are decoded
    #[arg(long, ignore_case = true, default_value = "greedy")]
    pub decode: Decoding,
    /// Decode on this device, or on a second instance of the same one, after handing over the KV cache
    #[arg(long, value_name = "DEVICE")]
    pub decode_device: Option<String>,
    /// The interpreter of Python policies [default: that of vlaprof's own environment, or the active one]
    #[arg(long, value_name = "PATH")]
    pub python: Option<String>,
    /// A keyword for the load() of a python: policy; repeat it for each
    #[arg(long, value_name = "NAME=VALUE")]
    #[schemars(with = "Value", extend("type" = ["string", "array", "object"]))]
    pub param: Vec<String>,
    /// Run a transformers: or lerobot: model through torch.compile
    #[arg(long)]
    pub compile: bool,
    /// The observation that a server or a Python policy expects; a sweep file can give a [robot] table
    #[arg(long, ignore_case = true, value_parser = EnumValueParser::<RobotName>::new().map(RobotChoice::Named))]
    pub robot: Option<RobotChoice>,
    /// The deployment of a lerobot-server: model
    #[arg(long, value_name = "NAME")]
    pub deployment: Option<String>,
    /// Send a gr00t: server the warmup request that it asks for. That fixes its CUDA graph to these input sizes
    #[arg(long)]
    pub warm_up_server: bool,
    /// How long a Python policy or a server may take to answer
    #[arg(long, value_name = "SPAN", default_value = "60s")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub timeout: Span,
    /// The timeout of the first call, which may have to compile [default: ten times --timeout]
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub first_timeout: Option<Span>,
}

impl PolicySettings {
    /// `None` leaves the choice to the device.
    pub fn asked_precision(&self) -> Option<Precision> {
        self.precision.or(self.arithmetic.implied_precision())
    }
}

/// All that loading a policy needs to know.
#[derive(Clone, Debug)]
pub struct PolicyRequest {
    /// A swept setting has its largest value.
    pub settings: PolicySettings,
    pub seed: u64,
    pub longest_instruction_tokens: usize,
    /// Only a policy in LeRobot's own code has it.
    pub wants_rtc_guidance: bool,
}

impl PolicyRequest {
    pub fn for_the_engine(&self) -> ModelRequest {
        let settings = self.settings.clone();
        ModelRequest {
            precision: settings.asked_precision(),
            model: settings.model,
            weights: settings.weights,
            device: settings.device,
            arithmetic: settings.arithmetic,
            kernels: settings.kernels,
            shapes: settings.shapes,
            unnorm_key: settings.unnorm_key,
            tokenizer: settings.tokenizer,
            decode: settings.decode,
            decode_device: settings.decode_device,
            seed: self.seed,
            longest_instruction_tokens: self.longest_instruction_tokens,
        }
    }
}
