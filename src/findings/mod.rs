//! Reasons to doubt a figure. The codes are stable: scripts match on them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum WarningCode {
    ColdStart,
    NewLengthStall,
    Drift,
    Bursty,
    QueuePops,
    CachedRepeats,
    Truncation,
    Padding,
    UnaccountedTime,
    FailedSteps,
    BusyMachine,
    DebugBuild,
    Outliers,
    Unpaired,
    IncompleteRun,
    ChunkMismatch,
    SummaryOnly,
    MemoryGrowth,
    Safeguard,
    OutputsDiffer,
    Mismatch,
    Restarts,
    Gaps,
    MixedRows,
    WrongKernels,
    GarbageCollection,
    OtherRate,
    UnknownRate,
    LightLoad,
    UnverifiedCheckpoint,
    MissingVariant,
    UnreadEvidence,
    Emulated,
    SlowArithmetic,
    LowClocks,
    UntimedGuidance,
    PingLogLength,
    ActionJumps,
    SlowAfterIdle,
    ShortWarmup,
}

impl WarningCode {
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::ColdStart => "Call the policy before the robot starts to move.",
            Self::NewLengthStall => {
                "Pad prompts to one length, or warm up every length before the robot moves."
            }
            Self::Drift => {
                "Look for thermal throttling, a leak or other programs. Measure for as long as the robot will run."
            }
            Self::Bursty => {
                "Look for what slows the machine from time to time. Run `vlaprof soak` for long enough to see many \
                 bursts."
            }
            Self::QueuePops => {
                "If the fast calls only take an action from a queue, time the call that predicts a chunk (in LeRobot, \
                 predict_action_chunk), and judge it with --mode async --chunk N. If it is a pause, say so with \
                 --accept queue_pops."
            }
            Self::CachedRepeats => {
                "Turn the cache off, or measure with --repeats 1: a robot never sees an input twice."
            }
            Self::Truncation => "Shorten the instructions, or raise the policy's prompt limit.",
            Self::Padding => "Shorter instructions will not help; a shorter padded length may help.",
            Self::UnaccountedTime => {
                "Mark the remaining work as stages, and wait for the device to finish before each stage ends."
            }
            Self::FailedSteps => "Fix the cause and measure again.",
            Self::BusyMachine => "Stop the other work and measure again, unless the robot runs it too.",
            Self::DebugBuild => "Build with --release and measure again.",
            Self::Outliers => {
                "Look for what interrupts the policy: garbage collection, paging, other processes."
            }
            Self::Unpaired => {
                "Log a sample_id that is the same across variants to get paired differences, which are more precise."
            }
            Self::IncompleteRun => "Finish it with `vlaprof run --resume --out DIR`.",
            Self::ChunkMismatch => "Give --chunk the number of actions that one call returns.",
            Self::MemoryGrowth => "Look for a leak, such as a cache or a history that keeps growing.",
            Self::Safeguard => "Look for a leak, or lower --min-free-memory-mb.",
            Self::OutputsDiffer => {
                "Check the task's success before you trust this set-up. A policy that draws its actions at random \
                 always differs."
            }
            Self::Mismatch => {
                "For a fair comparison, measure the same inputs, as the scenarios of one sweep file do."
            }
            Self::Restarts => {
                "Read the errors of the failed calls. If the policy's first calls are slow, raise --timeout."
            }
            Self::Gaps => {
                "Find what stopped the loop. If it paused on purpose, log an episode column that changes there."
            }
            Self::MixedRows => "Choose the rows that time the policy's call with --where COLUMN=VALUE.",
            Self::WrongKernels => "See `vlaprof devices --check`, and measure on a device that passes it.",
            Self::GarbageCollection => {
                "Call gc.freeze() before the loop, or gc.disable() and collect between episodes."
            }
            Self::OtherRate => "Give the rate that the loop aims at with --target-hz.",
            Self::UnknownRate => "Call new_episode() only before a pause.",
            Self::LightLoad => {
                "Soak again with a --refill-s that is as long as the slowest calls, and shorter than half the chunk's \
                 play time."
            }
            Self::UnverifiedCheckpoint => {
                "Load it once while the hub can be reached, or give its folder. If it is plain OpenVLA, give \
                 --accept unverified_checkpoint."
            }
            Self::MissingVariant => "Measure both runs with the same --lengths or --sweep.",
            Self::UnreadEvidence => "See how the file was read with --explain.",
            Self::Emulated => "Measure on a real GPU.",
            Self::SlowArithmetic => "Compare it with a run that has --precision in place of --arithmetic.",
            Self::LowClocks => "To raise the clocks, run: sudo jetson_clocks",
            Self::UntimedGuidance => "Record the real loop with `vlaprof record -- lerobot-rollout ...`.",
            Self::PingLogLength => {
                "Ping at least once for each call, as in: ping -c 1000 -i 0.2 HOST > ping.txt"
            }
            Self::ActionJumps => {
                "Skip the actions that fell due while the call ran, and blend the old chunk into the new one, as \
                 real-time chunking and temporal ensembling do."
            }
            Self::SlowAfterIdle => {
                "Measure with --paced, which pauses before every call. On a GPU, lock the clocks to keep it fast."
            }
            Self::ShortWarmup => "Measure again with a longer --warmup.",
            Self::SummaryOnly => "Give the run folder or its per-call times to get a full verdict.",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    pub advice: String,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), advice: code.advice().to_owned() }
    }
}

/// A reason to think that the measured times do not represent the real work, or not all of it. It turns a pass into
/// inconclusive.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    /// The warning that gives the details, and that `--accept` names.
    pub code: WarningCode,
    pub reason: String,
    /// The more general code that an earlier release used for this doubt. `--accept` takes that too.
    pub former_code: Option<WarningCode>,
}

impl Doubt {
    pub fn new(code: WarningCode, reason: impl Into<String>) -> Self {
        use WarningCode::*;
        let was_a_mismatch =
            matches!(code, OtherRate | UnknownRate | LightLoad | UnverifiedCheckpoint | MissingVariant);
        Self { code, reason: reason.into(), former_code: was_a_mismatch.then_some(Mismatch) }
    }

    /// The code in `accept` that overrules this doubt. A doubt about an emulated GPU can never be overruled.
    pub fn accepted_as(&self, accept: &[WarningCode]) -> Option<WarningCode> {
        if self.code == WarningCode::Emulated {
            return None;
        }
        accept.iter().copied().find(|&code| code == self.code || Some(code) == self.former_code)
    }

    /// The warning that reports this doubt. The reason must be a clause.
    pub fn warning(&self, advice: &str) -> Warning {
        let message = format!("The verdict cannot be a pass, because {}.", self.reason);
        Warning { code: self.code, message, advice: advice.into() }
    }
}
