//! The steps in stretches of time, and what changes from the first to the last.

use serde::Serialize;
use vlaprof_verdict::stats::sequence::robust_slope;
use vlaprof_verdict::stats::{mean, median};

use super::evidence::AtRate;
use super::schedule::Timeline;
use crate::steps::Field;

/// The steps in time order, for a timeline.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    pub all: Vec<TimeWindow>,
    /// Without start times, the windows can be placed only by their steps.
    pub has_clock: bool,
    /// Times count from when each step was due.
    pub is_scheduled: bool,
    /// When ticks were due that never came; a selection, if they are many.
    pub missing_ticks_s: Vec<f64>,
}

/// A stretch of the timeline.
#[derive(Clone, Debug, Serialize)]
pub struct TimeWindow {
    pub start_s: f64,
    pub steps: u64,
    pub misses: u64,
    pub e2e_ms_mean: Option<f64>,
    pub response_ms_max: Option<f64>,
    pub host_memory_mb: Option<f64>,
}

/// A change from the first tenth of the soak to the last.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Drift {
    pub at_start: f64,
    pub at_end: f64,
    pub change: f64,
    /// The Theil-Sen slope of the timeline, with its 95% interval.
    pub per_minute: Option<f64>,
    pub ci95_low: Option<f64>,
    pub ci95_high: Option<f64>,
}

const MOST_POINTS: usize = 256;
const DRIFT_STRETCHES: usize = 32;

/// `clock_ms` has the time of each step.
pub fn find(timeline: Timeline, at_rate: &AtRate, clock_ms: &[f64], period_ms: f64) -> Windows {
    let Timeline { steps, rows, .. } = timeline;
    let size = rows.len().div_ceil(MOST_POINTS).next_power_of_two();
    let window = |(index, rows): (usize, &[usize])| {
        let latencies_ms: Vec<f64> = rows.iter().filter_map(|&row| steps.latency_ms(row)).collect();
        let responses_ms = || rows.iter().map(|&row| at_rate.responses_ms[row]);
        TimeWindow {
            start_s: clock_ms[index * size] / 1000.0,
            steps: rows.len() as u64,
            misses: rows.iter().filter(|&&row| at_rate.is_miss(row)).count() as u64,
            e2e_ms_mean: mean(&latencies_ms),
            response_ms_max: responses_ms().filter(|ms| ms.is_finite()).reduce(f64::max),
            host_memory_mb: rows
                .iter()
                .filter_map(|&row| steps.get(Field::PeakHostMemoryMb, row))
                .reduce(f64::max),
        }
    };
    let mut missing_ticks_s = Vec::new();
    let stride = (clock_ms[rows.len()] / period_ms / MOST_POINTS as f64).ceil().max(1.0);
    for &(place, ticks) in at_rate.as_loop.iter().flat_map(|found| &found.gaps) {
        for tick in (1..=ticks).step_by(stride as usize).take(MOST_POINTS) {
            let due_s = (clock_ms[place] + tick as f64 * period_ms) / 1000.0;
            if missing_ticks_s
                .last()
                .is_none_or(|last_s| 1000.0 * (due_s - last_s) > (stride - 0.5) * period_ms)
            {
                missing_ticks_s.push(due_s);
            }
        }
    }
    Windows {
        all: rows.chunks(size).enumerate().map(window).collect(),
        has_clock: steps.has(Field::StartMs),
        is_scheduled: timeline.is_scheduled(),
        missing_ticks_s,
    }
}

pub fn drift(windows: &[TimeWindow], value: impl Fn(&TimeWindow) -> Option<f64>) -> Option<Drift> {
    let stretch = |windows: &[TimeWindow]| {
        Some((windows[0].start_s / 60.0, mean(&windows.iter().filter_map(&value).collect::<Vec<_>>())?))
    };
    let by_minute: Vec<(f64, f64)> =
        windows.chunks(windows.len().div_ceil(DRIFT_STRETCHES)).filter_map(stretch).collect();
    let values: Vec<f64> = by_minute.iter().map(|(_, value)| *value).collect();
    let tenth = values.len().div_ceil(10);
    let at_start = median(values[..tenth].to_vec())?;
    let at_end = median(values[values.len() - tenth..].to_vec())?;
    let (per_minute, interval) = robust_slope(&by_minute).unzip();
    let (ci95_low, ci95_high) = interval.flatten().unzip();
    Some(Drift { at_start, at_end, change: at_end - at_start, per_minute, ci95_low, ci95_high })
}
