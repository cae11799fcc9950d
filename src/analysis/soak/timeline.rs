//! A soak in stretches of time, and what changes from the first to the last.

use crate::analysis::schedule::Timeline;
use crate::schema::{Drift, Field, SoakWindow};
use crate::stats::sequence::robust_slope;
use crate::stats::{mean, median};

/// Up to `most` windows of equal numbers of steps. `responses_ms` is by row.
pub fn windows(timeline: Timeline, responses_ms: &[f64], budget_ms: f64, most: usize) -> Vec<SoakWindow> {
    let Timeline { steps, rows, .. } = timeline;
    let origin_ms = steps.get(Field::ScheduledMs, rows[0]).unwrap_or(0.0);
    let window = |rows: &[usize]| {
        let latencies_ms: Vec<f64> = rows.iter().filter_map(|&row| steps.latency_ms(row)).collect();
        let responses_ms = || rows.iter().map(|&row| responses_ms[row]);
        SoakWindow {
            start_s: (steps.get(Field::StartMs, rows[0]).unwrap_or(origin_ms) - origin_ms) / 1000.0,
            steps: rows.len() as u64,
            misses: responses_ms().filter(|&ms| ms > budget_ms).count() as u64,
            e2e_ms_mean: mean(&latencies_ms),
            response_ms_max: responses_ms().filter(|ms| ms.is_finite()).reduce(f64::max),
            host_memory_mb: rows
                .iter()
                .filter_map(|&row| steps.get(Field::PeakHostMemoryMb, row))
                .reduce(f64::max),
        }
    };
    rows.chunks(rows.len().div_ceil(most).next_power_of_two()).map(window).collect()
}

pub fn drift(windows: &[SoakWindow], value: impl Fn(&SoakWindow) -> Option<f64>) -> Option<Drift> {
    let by_minute: Vec<(f64, f64)> =
        windows.iter().filter_map(|window| Some((window.start_s / 60.0, value(window)?))).collect();
    let values: Vec<f64> = by_minute.iter().map(|(_, value)| *value).collect();
    let tenth = values.len().div_ceil(10);
    let at_start = median(values[..tenth].to_vec())?;
    let at_end = median(values[values.len() - tenth..].to_vec())?;
    let (per_minute, interval) = robust_slope(&by_minute).unzip();
    let (ci95_low, ci95_high) = interval.flatten().unzip();
    Some(Drift { at_start, at_end, change: at_end - at_start, per_minute, ci95_low, ci95_high })
}
