//! `run.json`: what was measured, how and where.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use vlaprof_verdict::watch::Watch;

use super::Recording;
use crate::findings::Cause;
use crate::measure::{DeviceLimits, Environment, ResidentMemory, Throttling};
use crate::policy::{LayerPass, PolicyInfo, SourceModules};
use crate::settings::{Layered, Overrides, Settings};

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
    #[serde(deserialize_with = "over_defaults")]
    pub settings: Settings,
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
    /// The share of the calls' time for which the policy's busiest thread waited for a core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_wait_share: Option<f64>,
    #[serde(default)]
    pub throttling: Throttling,
    #[serde(default)]
    pub compilations: Compilations,
    /// What the extra calls of a Python policy showed, if they were made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Vec<Cause>>,
    pub device_limits: Option<DeviceLimits>,
    pub resident_memory: ResidentMemory,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub own_peaks_mb: OwnPeaks,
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

/// By variant, the peak host memory of a call by itself, for each of the first samples.
pub type OwnPeaks = BTreeMap<String, Vec<f64>>;

/// A recording, or a run of an earlier release, does not have every setting.
fn over_defaults<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Settings, D::Error> {
    Settings::defaults().with(&Overrides::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl Manifest {
    /// It sorts in time order, also within one second.
    pub fn start_time(&self) -> (String, Option<u64>) {
        (self.created_utc.clone(), self.rounds.first().map(|round| round.started_unix_ms))
    }
}

/// One process's share of a run: a scenario's turn, or a resumption.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Round {
    pub first_sample: usize,
    pub started_unix_ms: u64,
    pub load_time_ms: Option<f64>,
    #[serde(default)]
    pub resident_memory: ResidentMemory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub together: Option<Together>,
}

/// The processes that have this in common were loaded together, and took short turns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Together {
    pub started_unix_ms: u64,
    /// How many rounds their samples are cut into, with those that were measured before.
    pub rounds: usize,
}

impl Together {
    /// A policy may wait for something that its previous call began, such as a request. A turn's first call is spared
    /// that wait, so most calls must not be the first.
    pub const CALLS_PER_TURN: usize = 4;

    /// A request that spans several calls shows only in a longer turn. The last 16 of every 64 samples are one.
    pub fn is_in_a_long_turn(sample: usize) -> bool {
        sample % 64 >= 48
    }

    /// `calls` were measured before this one.
    pub fn begins_a_turn(calls: usize, calls_per_sample: usize) -> bool {
        let is_long = |call: usize| Self::is_in_a_long_turn(call / calls_per_sample);
        calls.is_multiple_of(Self::CALLS_PER_TURN) && !(is_long(calls) && is_long(calls - 1))
    }
}

/// What marks a run folder as a soak's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SoakRecord {
    pub duration_ms: f64,
    /// The calls that were due before it ended, whether or not the policy got to them.
    pub calls_due: u64,
    /// Other clients called the same server meanwhile.
    #[serde(default)]
    pub shares_its_server: bool,
}

/// The calls in which torch.compile or JAX compiled, apart from the first call of a process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Compilations {
    pub warm_up_calls: usize,
    pub measured_calls: usize,
    pub total_ms: f64,
}
