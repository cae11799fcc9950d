//! Misses that come at a regular interval, as when a loop does some other work every so often.

use super::evidence::{AtRate, Observed};
use crate::stats::median;

const FEWEST_INTERVALS: usize = 4;
/// An interval is regular if it is within this share of the usual one.
const TOLERANCE: f64 = 0.1;
const LEAST_REGULAR_SHARE: f64 = 0.8;

/// The time from one stall of a loop to the next, where that is regular. Misses in a row are one stall.
pub fn period_s(observed: &Observed, at_rate: &AtRate) -> Option<f64> {
    let as_loop = at_rate.as_loop.as_ref()?;
    let (rows, clock_ms) = (observed.timeline.rows, observed.timeline.clock_ms(true));
    let has_missed = |place: usize| at_rate.is_miss(rows[place]) || as_loop.missing_after(place) > 0;
    let begins_a_stall = |&place: &usize| has_missed(place) && (place == 0 || !has_missed(place - 1));
    let stalls_ms: Vec<f64> = (0..rows.len()).filter(begins_a_stall).map(|place| clock_ms[place]).collect();
    let intervals_ms: Vec<f64> = stalls_ms.array_windows().map(|[before, after]| after - before).collect();
    let usual_ms = median(intervals_ms.iter().copied()).filter(|_| intervals_ms.len() >= FEWEST_INTERVALS)?;
    let regular = intervals_ms.iter().filter(|&&ms| (ms - usual_ms).abs() <= TOLERANCE * usual_ms).count();
    (regular as f64 >= LEAST_REGULAR_SHARE * intervals_ms.len() as f64).then_some(usual_ms / 1000.0)
}
