//! A policy server's link, and several robots that share it.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict;

/// Each has a thread, a connection and its own frames.
const MAX_CLIENTS: u32 = 128;

/// `--clients 4`, or for a search `--clients 1,16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Clients {
    pub fewest: Option<u32>,
    pub most: u32,
}

impl FromStr for Clients {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |part: &str| part.trim().parse().ok().filter(|count| (1..=MAX_CLIENTS).contains(count));
        match text.split(',').map(count).collect::<Option<Vec<u32>>>().as_deref() {
            Some(&[most]) => Ok(Self { fewest: None, most }),
            Some(&[one, other]) => Ok(Self { fewest: Some(one.min(other)), most: one.max(other) }),
            _ => Err(format!("give a number from 1 to {MAX_CLIENTS}, or for `limit` two, as in 1,16")),
        }
    }
}

impl TryFrom<Value> for Clients {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.to_string().trim_matches(['"', '[', ']']).parse()
    }
}

impl From<Clients> for Value {
    fn from(clients: Clients) -> Value {
        clients.fewest.into_iter().chain([clients.most]).collect()
    }
}

/// What the requests ask of the network, from the robots to the server.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub sent_bytes_per_call: usize,
    /// What all clients send, on average over time.
    pub steady_mbit_per_sec: f64,
    /// Enough for that, and to send a request in what the rest of a median step leaves of the budget. `None` if
    /// it leaves nothing.
    pub needed_mbit_per_sec: Option<f64>,
}

/// The link that the calls are judged over. It was not measured.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelledLink {
    pub rtt_ms: Option<f64>,
    pub mbit_per_sec: Option<f64>,
    /// The time that a request takes at that speed.
    pub sending_ms: Option<f64>,
    /// In the whole ping log.
    pub pings: Option<usize>,
    pub lost_pings: Option<usize>,
    /// Where the verdict is no pass, the largest request with which it would be one.
    pub passing_bytes: Option<usize>,
}

/// The times are medians over the calls of all clients, or `alone_`, of one before the others came.
#[derive(Clone, Debug, Serialize)]
pub struct SharedServer {
    pub clients: usize,
    /// From 1. The soak's own figures are this client's.
    pub worst_client: usize,
    pub round_trip_ms: Option<f64>,
    pub alone_round_trip_ms: Option<f64>,
    pub server_ms: Option<f64>,
    pub alone_server_ms: Option<f64>,
    /// What one client alone spends outside the server's own clock.
    pub network_ms: Option<f64>,
    /// What the others add to that, or for a server without a clock to the round trip.
    pub queue_ms: Option<f64>,
    pub by_client: Vec<ClientSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientSummary {
    pub client: usize,
    pub verdict: Verdict,
    pub calls_due: u64,
    pub miss_rate: f64,
    pub e2e_ms_pooled_p50: Option<f64>,
    pub response_ms_p99: Option<f64>,
}

/// When the clients of a shared server called, for a report.
pub fn timing_of_clients(is_staggered: bool) -> &'static str {
    if is_staggered {
        "Their calls were evenly staggered, which is the best case. It holds only for robots that are synchronised."
    } else {
        "They called at the same moment, which is the worst case. For robots that are synchronised to take turns, \
         give --stagger."
    }
}
