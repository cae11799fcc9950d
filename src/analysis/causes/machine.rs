//! What other programs and a GPU's own limits cost a call.

use super::matters;
use crate::findings::{Cause, CauseCode};
use crate::measure::Throttling;
use crate::run::Manifest;
use crate::text::listed;
use crate::text::number::short;

/// `None` if they cost too little to name, and `Some(None)` if their cost is not known.
pub fn cost_of_other_programs_ms(manifest: &Manifest, usual_ms: f64) -> Option<Option<f64>> {
    // A policy with too many threads waits for its own, so others cost at most the share of the cores that they took.
    let taken_share = manifest.other_busy_cores? / manifest.environment.cpu_cores as f64;
    match manifest.cpu_wait_share.map(|share| share.min(taken_share)) {
        Some(share) => matters(share * usual_ms, usual_ms).then_some(Some(share * usual_ms)),
        None => Some(None),
    }
}

pub fn throttling(readings: &Throttling, usual_ms: f64) -> Option<Cause> {
    /// A card that works hard is nearly always a little below its top clock.
    const MOST_SHARE_OF_THE_TOP_CLOCK: f64 = 0.9;
    const LEAST_SHARE_OF_READINGS: f64 = 0.1;
    let &Throttling { readings: all, throttled, summed_mhz, top_mhz, ref reasons } = readings;
    let clock_mhz = summed_mhz / throttled as f64;
    let is_throttled = throttled > 0
        && throttled as f64 >= LEAST_SHARE_OF_READINGS * all as f64
        && clock_mhz <= MOST_SHARE_OF_THE_TOP_CLOCK * top_mhz;
    is_throttled.then(|| {
        let cost_ms = usual_ms * (1.0 - clock_mhz / top_mhz);
        let reasons: Vec<&str> = reasons.iter().map(String::as_str).collect();
        let message = format!(
            "In {throttled} of {all} readings, the GPU was slowed down by {}, to {clock_mhz:.0} of {top_mhz:.0} MHz. \
             That costs up to {} ms of a call. This analysis is untested on a real card.",
            listed(&reasons),
            short(cost_ms)
        );
        let advice = "Check the cooling and the power limit with `nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE`.";
        Cause::new(CauseCode::Throttling, Some(cost_ms), message, advice)
    })
}
