//! The flags that are settings. Each is optional here, so that it overrides a sweep file only when given.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::*;
use crate::text::number::{parse_finite, parse_share};

/// The flags that were given, by key.
pub fn overrides(flags: &impl Serialize) -> Result<Overrides> {
    let mut keys: Overrides = serde_json::from_value(serde_json::to_value(flags)?)?;
    keys.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
    Ok(keys)
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "The policy")]
pub struct PolicyFlags {
    /// A preset (see `vlaprof models`), a checkpoint folder or a hub id; or python:FILE, transformers:ID,
    /// lerobot:PATH, openpi:ws://HOST:PORT, openvla:http://HOST:PORT, gr00t:tcp://HOST:PORT [default:
    /// openvla-nano]
    #[arg(long)]
    model: Option<String>,
    /// `seeded` builds the true shapes from the seed, with no download [default: by model]
    #[arg(long, ignore_case = true)]
    weights: Option<WeightsKind>,
    /// cpu, cuda[:N] or wgpu[:N]; it never falls back to another [default: cpu]
    #[arg(long)]
    device: Option<String>,
    /// How the weights are held [default: f32, and f16 on CUDA]
    #[arg(long, ignore_case = true)]
    precision: Option<Precision>,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Tokens to generate, for models that decode tokens [default: 7, or the model's]
    #[arg(long, value_name = "N")]
    action_tokens: Option<usize>,
    /// Images in an observation [default: the model's]
    #[arg(long, value_name = "N")]
    cameras: Option<usize>,
    /// Euler steps of a flow model [default: the model's]
    #[arg(long, value_name = "N")]
    denoise_steps: Option<usize>,
    /// Actions that the model predicts in a call [default: the model's]
    #[arg(long, value_name = "N")]
    model_chunk: Option<usize>,
    /// The dataset whose statistics un-normalise OpenVLA's actions
    #[arg(long, value_name = "KEY")]
    unnorm_key: Option<String>,
    /// Whether a flow model's prompt is padded [default: model]
    #[arg(long, ignore_case = true)]
    padding: Option<PaddingChoice>,
    /// The tokenizer to count with: a tokenizer.json, its folder or a hub id
    #[arg(long, value_name = "PATH")]
    tokenizer: Option<String>,
    /// The prompt length beyond which the policy truncates
    #[arg(long, value_name = "N")]
    max_prompt_tokens: Option<usize>,
    /// How tokens are decoded [default: greedy]
    #[arg(long, ignore_case = true)]
    decode: Option<Decoding>,
    /// Decode on this device, or on a second instance of the same one, after handing over the KV cache
    #[arg(long, value_name = "DEVICE")]
    decode_device: Option<String>,
    /// The interpreter of Python policies [default: the active one]
    #[arg(long, value_name = "PATH")]
    python: Option<String>,
    /// Run a transformers: or lerobot: model through torch.compile
    #[arg(long)]
    compile: bool,
    /// The observation that a server or a Python policy expects; a sweep file can give a [robot] table
    #[arg(long, ignore_case = true)]
    robot: Option<RobotName>,
    /// How long a Python policy or a server may take to answer [default: 60s]
    #[arg(long, value_name = "SPAN")]
    timeout: Option<Span>,
    /// The same for its first call, which may compile [default: ten times --timeout]
    #[arg(long, value_name = "SPAN")]
    first_timeout: Option<Span>,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "The workload")]
pub struct WorkloadFlags {
    /// Instruction lengths in tokens: a list, or from:to:step [default: 16:128:16]
    #[arg(long)]
    lengths: Option<Lengths>,
    /// Vary cameras, denoise-steps, model-chunk or action-tokens instead of the length
    #[arg(long, value_name = "AXIS=VALUES")]
    sweep: Option<Sweep>,
    /// Distinct inputs for each variant; a pass at 5% needs 59 [default: 64]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    /// Steps for each sample and variant [default: 3]
    #[arg(long, value_name = "N")]
    repeats: Option<usize>,
    /// Warm-up steps for each variant [default: 3]
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// An image, or a folder of them [default: embedded frames]
    #[arg(long, value_name = "PATH")]
    images: Option<PathBuf>,
    /// Base instructions: one on each line, or CSV or JSON with an instruction column [default: embedded]
    #[arg(long, value_name = "FILE")]
    instructions: Option<PathBuf>,
    /// A LeRobot dataset, v2.1 or v3.0, whose frames, states and tasks are sampled
    #[arg(long, value_name = "DIR")]
    dataset: Option<PathBuf>,
    /// Call the policy at the control rate instead of back to back; lateness then counts
    #[arg(long)]
    paced: bool,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "The verdict")]
pub struct JudgeFlags {
    /// The control rate [default: 10]
    #[arg(long, value_name = "HZ", value_parser = parse_finite)]
    target_hz: Option<f64>,
    /// The share of steps that may miss the deadline [default: 0.05]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    max_miss_rate: Option<f64>,
    /// Camera and actuator time, taken off the budget [default: 0]
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    overhead_ms: Option<f64>,
    /// Fail if any one step takes longer
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    max_latency_ms: Option<f64>,
    /// Fail if more steps than this miss in a row
    #[arg(long, value_name = "N")]
    max_consecutive_misses: Option<usize>,
    /// The robot sees no inputs but these, so few samples may certify the rate
    #[arg(long)]
    fixed_inputs: bool,
    /// Overrule a warning that withholds a pass, such as queue_pops; the report says so
    #[arg(long, value_name = "CODE", value_delimiter = ',', ignore_case = true, hide_possible_values = true)]
    accept: Option<Vec<WarningCode>>,
    /// How the robot executes actions, which sets the budget [default: step]
    #[arg(long, ignore_case = true)]
    mode: Option<Mode>,
    /// The actions that one call returns
    #[arg(long, value_name = "N")]
    chunk: Option<u32>,
    /// async: the share of the chunk left when the next is requested [default: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    threshold: Option<f64>,
    /// rtc: the actions executed between calls
    #[arg(long, value_name = "N")]
    horizon: Option<u32>,
    /// sync: the longest pause allowed between chunks [default: one period]
    #[arg(long, value_name = "MS", value_parser = parse_finite)]
    max_pause_ms: Option<f64>,
    /// async and rtc: ticks that the client loses; LeRobot's loses 1 [default: 0]
    #[arg(long, value_name = "N")]
    slack_ticks: Option<u32>,
    /// The variant that deltas are taken against [default: the shortest]
    #[arg(long, value_name = "VARIANT")]
    reference: Option<String>,
    /// Resamples behind each interval [default: 5000]
    #[arg(long, value_name = "N")]
    bootstrap: Option<usize>,
    /// The seed of the workload, the order, seeded weights and the bootstrap [default: 7]
    #[arg(long)]
    seed: Option<u64>,
}

/// What steers a command without changing what it measures.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[command(next_help_heading = "The run")]
#[serde(default)]
pub struct Control {
    /// The run folder [default: runs/<time>-<model>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Finish the run in --out, with the settings that it began with
    #[arg(long)]
    pub resume: bool,
    /// Stop measuring after this long, as in 10m, and report what is finished
    #[arg(long, value_name = "SPAN")]
    pub time_limit: Option<Span>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}
