//! What changes over a soak: bursts of misses, and drift.

use crate::schema::{Drift, Settings, SoakWindow};
use crate::seeds::stream;
use crate::stats::fit::{Line, Point};
use crate::stats::median;
use crate::stats::sequence::trend_z;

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

/// The change over the soak, and whether it is a trend.
pub fn drift(
    stretches: &[SoakWindow],
    value: impl Fn(&SoakWindow) -> Option<f64>,
    settings: &Settings,
) -> Option<(Drift, bool)> {
    let point = |(window, cluster): (&SoakWindow, u32)| {
        Some(Point { cluster, x: window.start_s / 60.0, y: value(window)? })
    };
    let points: Vec<Point> = stretches.iter().zip(0..).filter_map(point).collect();
    let (values, tenth): (Vec<f64>, _) =
        (points.iter().map(|point| point.y).collect(), points.len().div_ceil(10));
    let (at_start, at_end) =
        (median(values[..tenth].to_vec())?, median(values[values.len() - tenth..].to_vec())?);
    let line = Line::through(&points);
    let interval = line.as_ref().and_then(|line| {
        line.slope_interval(settings.bootstrap, &mut stream(settings.seed, &["soak drift"]))
    });
    let (ci95_low, ci95_high) = interval.unzip();
    Some((
        Drift {
            at_start,
            at_end,
            change: at_end - at_start,
            per_minute: line.map(|line| line.slope),
            ci95_low,
            ci95_high,
        },
        trend_z(&values).abs() > 2.58,
    ))
}
