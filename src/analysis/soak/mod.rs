//! A soak's tally, kept step by step in memory that does not grow with its length.

mod summary;
mod trends;
mod window;

use std::collections::BTreeMap;

use self::window::{Window, merge_all};
use crate::schema::*;
use crate::stats::histogram::Histogram;
use crate::stats::{larger, smaller};

/// When the timeline has this many windows, neighbours are merged.
const MOST_WINDOWS: usize = 256;
/// Queue pops and cached repeats are looked for in this many first steps.
const KEPT_STEPS: usize = 5000;

#[derive(Default)]
pub struct SoakTally {
    budget_ms: f64,
    windows: Vec<Window>,
    first_steps: Timings,
    doublings: u32,
    by_sample: BTreeMap<String, (u64, u64)>,
    latencies_ms: Histogram,
    responses_ms: Histogram,
    gaps_ms: Histogram,
    gap_squares: Histogram,
    last_result_ms: Option<f64>,
    first_due_ms: Option<f64>,
    end_ms: f64,
    miss_run: u64,
    longest_miss_run: u64,
    is_truncated: bool,
    first_error: Option<String>,
    resources: ResourceExtremes,
}

impl SoakTally {
    pub fn new(budget_ms: f64) -> Self {
        Self { budget_ms, ..Self::default() }
    }

    pub fn add_step(&mut self, row: &Row) {
        let (Phase::Measure, Some(due_ms), Some(start_ms)) =
            (row.phase, row.readings[Field::ScheduledMs], row.readings[Field::StartMs])
        else {
            return;
        };
        if self.first_steps.steps.len() < KEPT_STEPS {
            self.first_steps.steps.push(row);
        }
        let first_due_ms = *self.first_due_ms.get_or_insert(due_ms);
        self.end_ms = start_ms + row.readings[Field::E2eMs].unwrap_or(0.0);
        let latency_ms = row.readings[Field::E2eMs].filter(|_| row.status == Status::Ok);
        let response_ms = latency_ms.map(|ms| ms + wait_ms(Some(due_ms), Some(start_ms)));
        let missed = u64::from(response_ms.is_none_or(|ms| ms > self.budget_ms));
        if let Some((latency_ms, response_ms)) = latency_ms.zip(response_ms) {
            self.latencies_ms.add(latency_ms);
            self.responses_ms.add(response_ms);
            if let Some(gap_ms) =
                self.last_result_ms.replace(self.end_ms).map(|last_ms| (self.end_ms - last_ms).max(0.0))
            {
                self.gaps_ms.add(gap_ms);
                self.gap_squares.add(gap_ms * gap_ms);
            }
        } else {
            self.first_error.get_or_insert_with(|| row.error.clone());
        }
        self.miss_run = missed * (self.miss_run + 1);
        self.longest_miss_run = self.longest_miss_run.max(self.miss_run);
        self.is_truncated |= row.readings[Field::Truncated] == Some(1.0);
        let (steps, misses) = self.by_sample.entry(row.sample_id.clone()).or_default();
        (*steps, *misses) = (*steps + 1, *misses + missed);

        let step = Window {
            start_ms: start_ms - first_due_ms,
            steps: 1,
            misses: missed,
            successes: latency_ms.is_some().into(),
            latency_total_ms: latency_ms.unwrap_or(0.0),
            worst_response_ms: response_ms,
            memory_mb: row.readings[Field::PeakHostMemoryMb],
        };
        if let Some(window) = self.windows.last_mut().filter(|window| window.steps < 1 << self.doublings) {
            return *window = window.merged(&step);
        }
        if self.windows.len() == MOST_WINDOWS {
            (self.windows, self.doublings) =
                (self.windows.chunks(2).map(merge_all).collect(), self.doublings + 1);
        }
        self.windows.push(step);
    }

    pub fn add_reading(&mut self, reading: &ResourceReading) {
        let seen = &self.resources;
        self.resources = ResourceExtremes {
            samples: seen.samples + 1,
            min_host_available_mb: smaller(seen.min_host_available_mb, reading.host_available_mb),
            min_cpu_frequency_mhz: smaller(seen.min_cpu_frequency_mhz, reading.cpu_frequency_mhz),
            max_cpu_temperature_c: larger(seen.max_cpu_temperature_c, reading.cpu_temperature_c),
            max_gpu_memory_mb: larger(seen.max_gpu_memory_mb, reading.gpu_memory_mb),
            min_gpu_clock_mhz: smaller(seen.min_gpu_clock_mhz, reading.gpu_clock_mhz),
            max_gpu_temperature_c: larger(seen.max_gpu_temperature_c, reading.gpu_temperature_c),
            oom_kills: larger(seen.oom_kills, reading.oom_kills),
        };
    }
}
