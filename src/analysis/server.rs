//! What the requests to a policy server ask of the network.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::Mode;

use super::{Summary, VariantSummary};
use crate::steps::Field;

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

/// How often the robot would call. LeRobot's client asks earlier, and so more often, the slower its calls are.
pub fn asking_interval_ms(summary: &Summary) -> f64 {
    let control = &summary.control_loop;
    let replayed_ms = |row: &VariantSummary| {
        let intervals =
            row.n_steps?.checked_sub(1).filter(|&count| count > 0 && control.mode == Mode::Lerobot)?;
        Some(row.queue.as_ref()?.ticks as f64 * control.period_ms() / intervals as f64).filter(|&ms| ms > 0.0)
    };
    summary.variants.iter().filter_map(replayed_ms).fold(control.call_interval_ms(), f64::min)
}

pub fn link(summary: &Summary) -> Option<Link> {
    let sent_bytes_per_call = summary.policy.as_ref()?.sent_bytes_per_call?;
    let mbit_per_sec_within = |ms: f64| 8.0 * sent_bytes_per_call as f64 / (1000.0 * ms);
    // Without the server's own time, the sending that was measured stays in, which asks for too much.
    let modelled_sending_ms = summary.modelled_link.and_then(|link| link.sending_ms);
    let rest_ms = |row: &VariantSummary| {
        Some(
            row.median(Field::E2eMs)? - modelled_sending_ms.or(row.median(Field::TransportMs)).unwrap_or(0.0),
        )
    };
    let left_ms = summary.budget_ms - summary.variants.iter().filter_map(rest_ms).reduce(f64::max)?;
    let steady_mbit_per_sec = mbit_per_sec_within(asking_interval_ms(summary));
    Some(Link {
        sent_bytes_per_call,
        steady_mbit_per_sec,
        needed_mbit_per_sec: (left_ms > 0.0).then(|| mbit_per_sec_within(left_ms).max(steady_mbit_per_sec)),
    })
}
