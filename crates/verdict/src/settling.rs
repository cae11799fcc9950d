//! Whether a run may stop early with a fail. If a 95% bound is checked again and again, it is crossed far more often
//! than 5% of the time. So stopping uses a likelihood ratio, whose bound stays valid however often it is checked.
//!
//! A pass never stops early, because a short run is likely to fall between two stalls.

use super::deadline::breaches_a_gate;
use super::{Calls, Criteria};

/// Three samples that all miss are just enough.
const ODDS_TO_FAIL: f64 = 1000.0;
/// The miss rates that are too high, as fractions of the way from the allowed rate to 100%.
const BAD_SHARES: [f64; 3] = [0.95, 0.5, 0.15];

/// The verdict is checked after every sample at first, and later after every 3% or so, because a check reads all the
/// calls.
pub fn is_time_to_look(samples: usize) -> bool {
    samples <= 128 || samples.is_multiple_of((samples / 64).next_power_of_two())
}

/// Whether a fail of these calls is clear enough to stop on.
pub fn is_clear_fail(calls: &Calls, criteria: &Criteria) -> bool {
    let (allowed, count) = (criteria.max_miss_rate, calls.plain_count(criteria.budget_ms));
    // So few inputs hardly show how alike their repeats are, so each counts as one call.
    let inputs = calls.inputs() as f64;
    let missed = inputs * count.misses / count.calls;
    let odds = BAD_SHARES.map(|share| {
        let rate = allowed + share * (1.0 - allowed);
        (missed * (rate / allowed).ln() + (inputs - missed) * (1.0 - share).ln()).exp()
    });
    odds.iter().sum::<f64>() / odds.len() as f64 >= ODDS_TO_FAIL || breaches_a_gate(calls, criteria)
}
