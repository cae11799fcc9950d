//! What changes over a soak: bursts of misses, and drift.

use crate::analysis::rules;
use crate::schema::{Drift, SoakWindow};
use crate::stats::median;
use crate::stats::sequence::robust_slope;

/// How many times more the groups' miss counts vary than independent steps would make them; at least 1.
pub fn overdispersion(groups: impl Iterator<Item = (u64, u64)> + Clone) -> f64 {
    let (count, steps, misses) = groups.clone().fold((0.0, 0.0, 0.0), |(count, steps, misses), group| {
        (count + 1.0, steps + group.0 as f64, misses + group.1 as f64)
    });
    let rate = misses / steps;
    let pearson: f64 = groups
        .map(|(steps, misses)| {
            (misses as f64 - rate * steps as f64).powi(2) / (steps as f64 * rate * (1.0 - rate))
        })
        .sum();
    Some(pearson / (count - 1.0)).filter(|ratio| ratio.is_finite()).unwrap_or(1.0).max(1.0)
}

/// The change over the soak, and whether it is drift.
pub fn drift(stretches: &[SoakWindow], value: impl Fn(&SoakWindow) -> Option<f64>) -> Option<(Drift, bool)> {
    let by_minute: Vec<(f64, f64)> =
        stretches.iter().filter_map(|window| Some((window.start_s / 60.0, value(window)?))).collect();
    let values: Vec<f64> = by_minute.iter().map(|(_, value)| *value).collect();
    let tenth = values.len().div_ceil(10);
    let (at_start, at_end) =
        (median(values[..tenth].to_vec())?, median(values[values.len() - tenth..].to_vec())?);
    let (per_minute, interval) = robust_slope(&by_minute).unzip();
    let ((ci95_low, ci95_high), change) = (interval.flatten().unzip(), at_end - at_start);
    let drift = Drift { at_start, at_end, change, per_minute, ci95_low, ci95_high };
    Some((drift, rules::is_drift(&values, change / at_start)))
}
