//! Gathers every reason why a run is slow, and ranks them by their cost.

mod loops;
mod machine;

use super::Summary;
use crate::findings::{Cause, CauseCode, Finding, Found};
use crate::run::{Compilations, Manifest};
use crate::steps::{Field, Timings};
use crate::text::number::{counted, short};

/// A smaller cost is not worth a user's time.
const LEAST_SHARE_OF_A_CALL: f64 = 0.1;
const LEAST_COST_MS: f64 = 1.0;

/// The costliest comes first, and those of unknown cost come last.
pub fn find(summary: &Summary, timings: &Timings, found: &[Found]) -> Vec<Cause> {
    let manifest = timings.manifest.as_ref();
    let usual_ms = summary.deciding_variant().and_then(|row| row.median(Field::E2eMs)).unwrap_or(0.0);
    let mut causes = Vec::new();
    if let Some(manifest) = manifest {
        causes.extend(manifest.diagnosis.iter().flatten().cloned());
        causes.extend(manifest.recording.iter().flat_map(|recording| &recording.causes).cloned());
        causes.extend(machine::throttling(&manifest.throttling, usual_ms));
    }
    causes.extend(found.iter().filter_map(|found| of_a_finding(&found.finding, summary, manifest, usual_ms)));
    if causes.iter().all(|cause| cause.code != CauseCode::Recompiles) {
        causes.extend(manifest.and_then(|manifest| recompiles(manifest.compilations)));
    }
    causes.extend(network(summary, usual_ms));
    causes.extend(loops::find(summary, &timings.steps));
    causes.sort_by(|a, b| {
        b.cost_ms.unwrap_or(f64::NEG_INFINITY).total_cmp(&a.cost_ms.unwrap_or(f64::NEG_INFINITY))
    });
    // These cost no time, so their rank depends on their share of the misses.
    let stale_ticks = summary.cameras.iter().map(|camera| camera.stale_ticks).max().unwrap_or(0);
    causes.sort_by_key(|cause| match cause.code {
        CauseCode::FailedCalls => false,
        CauseCode::StaleFrames => !are_most_misses(stale_ticks, summary),
        _ => true,
    });
    causes
}

fn are_most_misses(count: usize, summary: &Summary) -> bool {
    2 * count > summary.variants.iter().filter_map(|row| row.deadline_misses).sum()
}

fn matters(cost_ms: f64, usual_ms: f64) -> bool {
    cost_ms >= LEAST_COST_MS.max(LEAST_SHARE_OF_A_CALL * usual_ms)
}

/// Some warnings name a cause, and it then has their words.
fn of_a_finding(
    finding: &Finding,
    summary: &Summary,
    manifest: Option<&Manifest>,
    usual_ms: f64,
) -> Option<Cause> {
    let (code, cost_ms) = match *finding {
        Finding::BusyMachine { .. } => {
            (CauseCode::BusyMachine, machine::cost_of_other_programs_ms(manifest?, usual_ms)?)
        }
        Finding::WaitsForACore { mean_ms, .. } => (CauseCode::BusyMachine, Some(mean_ms)),
        Finding::GarbageCollection { mean_ms, .. } => (CauseCode::GarbageCollection, Some(mean_ms)),
        Finding::NewLengthStall { stall_ms, .. } => (CauseCode::Recompiles, Some(stall_ms)),
        Finding::SlowAfterIdle { .. } => (CauseCode::SlowAfterIdle, summary.slowdown_after_idle_ms),
        Finding::SlowArithmetic { time_over_f32, .. } => {
            (CauseCode::Precision, Some(usual_ms * (1.0 - 1.0 / time_over_f32)))
        }
        Finding::StaleFrames { .. } | Finding::MostlyStaleFrames { .. } => (CauseCode::StaleFrames, None),
        // A recorded tick also fails when it has no action to send, which has a cause of its own.
        Finding::FailedCalls { count, .. }
            if are_most_misses(count, summary) && manifest.is_some_and(|own| own.recording.is_none()) =>
        {
            (CauseCode::FailedCalls, None)
        }
        Finding::LowClocks { .. } => (CauseCode::Throttling, None),
        // It is many times slower, so nearly the whole call is its cost.
        Finding::DebugBuild if manifest?.policy.arithmetic.is_some() => {
            (CauseCode::DebugBuild, Some(usual_ms))
        }
        _ => return None,
    };
    let warning = finding.warning();
    Some(Cause::new(code, cost_ms, warning.message, warning.advice))
}

fn recompiles(Compilations { warm_up_calls, measured_calls, total_ms }: Compilations) -> Option<Cause> {
    /// A compiler makes a graph for the first shape, and often a general one for the next.
    const MOST_HEALTHY_CALLS: usize = 3;
    let calls = warm_up_calls + measured_calls;
    (measured_calls > 0 || calls > MOST_HEALTHY_CALLS).then(|| {
        let mean_ms = total_ms / calls as f64;
        let message = format!(
            "The model was compiled in {} and {}, for {} ms each on average.",
            counted(warm_up_calls, "warm-up call"),
            counted(measured_calls, "measured call"),
            short(mean_ms)
        );
        let advice = "Pad the inputs to one shape, and call torch.compile or jax.jit only once. To see what changes, \
            set TORCH_LOGS=recompiles or JAX_EXPLAIN_CACHE_MISSES=1.";
        Cause::new(CauseCode::Recompiles, Some(mean_ms), message, advice)
    })
}

fn network(summary: &Summary, usual_ms: f64) -> Option<Cause> {
    let measured_ms = summary.deciding_variant()?.median(Field::TransportMs);
    let modelled_ms =
        summary.modelled_link.map(|link| link.rtt_ms.unwrap_or(0.0) + link.sending_ms.unwrap_or(0.0));
    let cost_ms = measured_ms.unwrap_or(0.0) + modelled_ms.unwrap_or(0.0);
    let kind = if modelled_ms.is_some() { "modelled network" } else { "network" };
    let message = format!(
        "Of a call of {} ms, {} ms are spent outside the server, on the {kind}.",
        short(usual_ms),
        short(cost_ms)
    );
    let advice = "Send smaller or compressed images, use a cable, or move the server nearer to the robot.";
    matters(cost_ms, usual_ms).then(|| Cause::new(CauseCode::Network, Some(cost_ms), message, advice))
}
