//! The figures of several robots that share one server.

use anyhow::{Context, Result};
use serde::Serialize;
use vlaprof_verdict::stats::median;

use crate::Verdict;
use crate::findings::Warning;
use crate::findings::WarningCode;
use crate::soak::SoakSummary;
use crate::steps::Steps;
use crate::steps::{Field, Phase};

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

/// The parts of measured calls, from one run or several.
#[derive(Default)]
pub struct RoundTrips {
    whole_ms: Vec<f64>,
    server_ms: Vec<f64>,
    outside_ms: Vec<f64>,
}

impl RoundTrips {
    pub fn add(&mut self, steps: &Steps) {
        for row in (0..steps.len()).filter(|&row| steps.phase(row) == Phase::Measure) {
            self.whole_ms.extend(steps.get(Field::RoundTripMs, row));
            self.server_ms.extend(steps.get(Field::ServerMs, row));
            self.outside_ms.extend(steps.get(Field::TransportMs, row));
        }
    }

    fn medians_ms(self) -> [Option<f64>; 3] {
        [self.whole_ms, self.server_ms, self.outside_ms].map(median)
    }
}

/// The soak of the client with the worst verdict, with what the others add.
pub fn worst_client(
    soaks: Vec<SoakSummary>,
    shared: RoundTrips,
    alone: RoundTrips,
    warnings_alone: Vec<Warning>,
) -> Result<SoakSummary> {
    let summarise = |(soak, client): (&SoakSummary, usize)| ClientSummary {
        client,
        verdict: soak.sweep.verdict,
        calls_due: soak.calls_due,
        miss_rate: soak.miss_rate,
        e2e_ms_pooled_p50: soak.e2e_ms_pooled_p50,
        response_ms_p99: soak.response_ms_p99,
    };
    let (by_client, clients) = (soaks.iter().zip(1..).map(summarise).collect(), soaks.len());
    let badness = |soak: &SoakSummary| (soak.sweep.verdict, soak.miss_rate, soak.response_ms_p99);
    let worst = soaks
        .into_iter()
        .zip(1..)
        .reduce(|worst, next| if badness(&next.0) > badness(&worst.0) { next } else { worst });
    let (mut soak, worst_client) = worst.context("the soak has no client")?;

    let [round_trip_ms, server_ms, outside_ms] = shared.medians_ms();
    let [alone_round_trip_ms, alone_server_ms, network_ms] = alone.medians_ms();
    let with_and_without = outside_ms.zip(network_ms).or(round_trip_ms.zip(alone_round_trip_ms));
    soak.shared_server = Some(SharedServer {
        clients,
        worst_client,
        round_trip_ms,
        alone_round_trip_ms,
        server_ms,
        alone_server_ms,
        network_ms,
        queue_ms: with_and_without.map(|(shared_ms, alone_ms)| (shared_ms - alone_ms).max(0.0)),
        by_client,
    });
    // The clients warm up at once, so their slow first calls show only the queue.
    let is_of_first_calls =
        |warning: &Warning| matches!(warning.code, WarningCode::ColdStart | WarningCode::NewLengthStall);
    soak.sweep.warnings.retain(|warning| !is_of_first_calls(warning));
    soak.sweep.warnings.extend(warnings_alone.into_iter().filter(is_of_first_calls));
    soak.verdict_reason = format!("for the worst of {clients} clients, {}", soak.verdict_reason);
    if let Some(link) = &mut soak.sweep.link {
        link.steady_mbit_per_sec *= clients as f64;
        link.needed_mbit_per_sec =
            link.needed_mbit_per_sec.map(|needed| needed.max(link.steady_mbit_per_sec));
    }
    Ok(soak)
}
