//! What steers a command without changing what it measures. A sweep file may give these too.

use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{Clients, Span};
use crate::text::number::{parse_finite, parse_share};

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The run")]
pub struct RunOptions {
    /// The run folder [default: runs/<time>-<model>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Finish the run in --out, with the settings that it began with. If there is none, start the one that this
    /// command describes
    #[arg(long)]
    pub resume: bool,
    /// Stop measuring after this long, as in 10m, and report what is finished
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub time_limit: Option<Span>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The run")]
pub struct SweepOptions {
    /// Load and warm up, print the number of calls and their expected time, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Stop as soon as a fail is clear. A pass always takes the whole run
    #[arg(long)]
    pub until_settled: bool,
    /// After the run, time each module and operation of each stage, in separate calls
    #[arg(long)]
    pub layers: bool,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct TuneOptions {
    /// A setting and its values, from most to least preferred; repeat it for each setting
    #[arg(id = "try", long = "try", value_name = "KEY=A,B,C")]
    #[serde(rename = "try")]
    pub tries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Scenarios")]
pub struct ScenarioOptions {
    /// Run only this scenario of the sweep file; `compare` can join such runs later
    #[arg(long, value_name = "NAME")]
    #[schemars(with = "Value", extend("type" = ["string", "array"]))]
    pub only: Vec<String>,
    /// How many rounds to measure; in each round, every scenario has one turn
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub rounds: usize,
    /// The duration of each scenario that is a soak
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Option<Span>,
    #[command(flatten)]
    #[serde(flatten)]
    pub gate: GateOptions,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct GateOptions {
    /// Exit with 1 if a run is shown to be slower than its baseline by more than this, as in 5%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    #[schemars(with = "Value", extend("type" = ["number", "string"]))]
    pub fail_if_slower: Option<f64>,
    /// How much two steady runs of the same set-up may differ by chance, if they did not take turns
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value = "10%")]
    // A higher default would hide most real regressions. A noisy machine's own drift is added to it.
    #[schemars(with = "Value", extend("type" = ["number", "string"]))]
    pub noise_floor: f64,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct SearchOptions {
    /// Search for the most robots that one server can serve, as in 1,16, instead of the longest instruction
    #[arg(long, value_name = "FEWEST,MOST")]
    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub clients: Option<Clients>,
    /// With --clients, space the clients' calls evenly. Without it they call at the same moment
    #[arg(long)]
    pub stagger: bool,
    /// With --clients, how long to soak each number of clients [default: until each has made --samples x --repeats
    /// calls, and 60 s to confirm the answer]
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Option<Span>,
    /// The most calls that the search may plan; with --clients, the most for each client. The calls that a run adds
    /// before a pass do not count
    #[arg(long, value_name = "N", default_value_t = 3000)]
    pub max_steps: usize,
    /// Stop once the limit is known to within this many tokens, or clients
    #[arg(long, value_name = "TOKENS", default_value_t = 1)]
    pub resolution: u32,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct SoakOptions {
    /// How long to keep calling the policy
    #[arg(long, value_name = "SPAN", default_value = "10m")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Span,
    /// The number of robots on one server, each with its own connection; the verdict is for the worst one
    #[arg(long, value_name = "N")]
    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub clients: Option<Clients>,
    /// With --clients, space the clients' calls evenly. Without it they call at the same moment
    #[arg(long)]
    pub stagger: bool,
    /// Stop, with a report, before the host's available memory falls below this
    #[arg(long, value_name = "MIB", value_parser = parse_finite, default_value_t = 512.0)]
    pub min_free_memory_mb: f64,
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "A modelled link")]
pub struct LinkOptions {
    /// Judge the calls as if each had also crossed a network link with this round-trip time
    #[arg(long, value_name = "MS", value_parser = parse_finite, conflicts_with = "link_ping")]
    pub link_rtt_ms: Option<f64>,
    /// Add the time to send a request at this speed, in Mbit/s
    #[arg(long, value_name = "N", value_parser = parse_finite)]
    pub link_mbit: Option<f64>,
    /// Replay the round trips in this output of ping, in order; a lost packet is a miss
    #[arg(long, value_name = "FILE")]
    pub link_ping: Option<PathBuf>,
}

impl LinkOptions {
    pub fn is_given(&self) -> bool {
        self.link_rtt_ms.is_some() || self.link_mbit.is_some() || self.link_ping.is_some()
    }
}
