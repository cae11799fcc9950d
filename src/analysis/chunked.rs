//! How the same calls would do if the policy's chunk went into a queue. The judge has passed every setting that is
//! advised here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::stats::search::first_holding;
use vlaprof_verdict::{ControlLoop, Doubt, Mode, Verdict};

use super::Summary;
use super::evidence::Observed;
use super::remedy::Remedy;
use crate::settings::VerdictSettings;

/// A chunked policy's verdict in async mode, where it was judged in step mode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnderAsync {
    pub chunk: u32,
    pub budget_ms: f64,
    pub verdict: Verdict,
}

/// For a chunked policy that is judged in step mode.
pub fn under_async(
    summary: &Summary,
    observed: &Observed,
    doubts: &[Vec<Doubt>],
    settings: &VerdictSettings,
) -> Option<UnderAsync> {
    if summary.control_loop.mode != Mode::Step || !observed.timeline.can_be_rescheduled() {
        return None;
    }
    let chunk = summary.returned_actions?;
    let control = summary.control_loop.in_async_mode(chunk)?;
    Some(UnderAsync {
        chunk,
        budget_ms: control.budget_ms(),
        verdict: observed.verdict_at(&control, doubts, settings),
    })
}

/// The least threshold of so many digits at which `actions` are left.
fn threshold_for(actions: u32, chunk: u32) -> f64 {
    let scale = 10f64.powi(chunk.ilog10() as i32 + 1).max(100.0);
    (f64::from(actions) / f64::from(chunk) * scale - 1e-9).ceil() / scale
}

/// The stretch of `1..=most` around `best` that passes, if `best` does.
fn passing_range(best: u32, most: u32, passes: impl Fn(u32) -> bool) -> Option<[u32; 2]> {
    passes(best).then(|| {
        let lowest = first_holding(0, best as usize, |value| passes(value as u32));
        let beyond = first_holding(best as usize, most as usize + 1, |value| !passes(value as u32));
        [lowest as u32, beyond as u32 - 1]
    })
}

pub fn add_passing_settings(
    remedy: &mut Remedy,
    summary: &Summary,
    observed: &Observed,
    doubts: &[Vec<Doubt>],
    settings: &VerdictSettings,
) {
    let given = summary.control_loop;
    let passes = |control: ControlLoop| {
        control
            .checked()
            .is_ok_and(|control| observed.verdict_at(&control, doubts, settings) == Verdict::Pass)
    };
    remedy.does_smallest_chunk_pass = remedy.smallest_loop(&given).is_some_and(passes);
    remedy.chunk = summary.returned_actions.into_iter().chain(given.chunk).min();
    let Some(chunk) = remedy.chunk.filter(|&chunk| chunk >= 2) else { return };
    // Both have their longest budget at half the chunk.
    let with_chunk = ControlLoop { chunk: Some(chunk), ..given };
    let refilling_at = |actions: u32| {
        passes(ControlLoop { mode: Mode::Async, threshold: threshold_for(actions, chunk), ..with_chunk })
    };
    remedy.passing_thresholds = passing_range(chunk / 2, chunk, refilling_at)
        .map(|ends| ends.map(|actions| threshold_for(actions, chunk)));
    let with_horizon =
        |horizon: u32| passes(ControlLoop { mode: Mode::Rtc, horizon: Some(horizon), ..with_chunk });
    remedy.passing_horizons = passing_range(chunk / 2, chunk - 1, with_horizon);
}
