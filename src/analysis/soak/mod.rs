//! A soak's summary, built step by step in memory that does not grow with its length.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::warnings;
use crate::schema::*;
use crate::seeds::stream;
use crate::stats::binomial::{fewest_to_certify, lower_bound, upper_bound};
use crate::stats::fit::{Line, Point};
use crate::stats::histogram::Histogram;
use crate::stats::{median, sequence::trend_z};
use crate::text::escape::excerpt;
use crate::text::number::{counted, percent, plain, short};

/// When the timeline has this many windows, neighbours are merged.
const MOST_WINDOWS: usize = 256;
/// Queue pops and cached repeats are looked for in this many first steps.
const KEPT_STEPS: usize = 5000;
/// Bursts are judged over this many stretches of the soak.
const BLOCKS: usize = 32;

#[derive(Clone, Copy, Default)]
struct Window {
    start_ms: f64,
    steps: u64,
    misses: u64,
    successes: u64,
    latency_total_ms: f64,
    worst_response_ms: Option<f64>,
    memory_mb: Option<f64>,
}

fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

fn smaller(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::min)
}

impl Window {
    fn merged(self, later: &Window) -> Window {
        Window {
            start_ms: self.start_ms,
            steps: self.steps + later.steps,
            misses: self.misses + later.misses,
            successes: self.successes + later.successes,
            latency_total_ms: self.latency_total_ms + later.latency_total_ms,
            worst_response_ms: larger(self.worst_response_ms, later.worst_response_ms),
            memory_mb: larger(self.memory_mb, later.memory_mb),
        }
    }
}

fn merge_all(windows: &[Window]) -> Window {
    windows[1..].iter().fold(windows[0], Window::merged)
}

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
        let response_ms = latency_ms.map(|ms| ms + (start_ms - due_ms).max(0.0));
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

    pub fn finish(self, manifest: &Manifest, settings: &Settings) -> Result<SoakSummary> {
        ensure!(!self.windows.is_empty(), "the soak ended before its first measured step");
        let whole = merge_all(&self.windows);
        let calls_due = manifest.soak.map_or(0, |soak| soak.calls_due).max(whole.steps);
        let (never_started, failed_steps) = (calls_due - whole.steps, whole.steps - whole.successes);
        let (misses, longest_miss_run) =
            (whole.misses + never_started, self.longest_miss_run.max(self.miss_run + never_started));

        // Misses that cluster in time, or on some inputs, are less evidence than their number.
        let blocks: Vec<Window> =
            self.windows.chunks(self.windows.len().div_ceil(BLOCKS)).map(merge_all).collect();
        let dispersion = overdispersion(blocks.iter().map(|block| (block.steps, block.misses)))
            .max(overdispersion(self.by_sample.values().copied()));
        let (miss_rate_low, miss_rate_high) = (
            lower_bound(misses as f64 / dispersion, calls_due as f64 / dispersion),
            upper_bound(misses as f64 / dispersion, calls_due as f64 / dispersion),
        );
        let window = |window: &Window| SoakWindow {
            start_s: window.start_ms / 1000.0,
            steps: window.steps,
            misses: window.misses,
            e2e_ms_mean: (window.successes > 0).then(|| window.latency_total_ms / window.successes as f64),
            response_ms_max: window.worst_response_ms,
            host_memory_mb: window.memory_mb,
        };
        let stretches: Vec<SoakWindow> = blocks.iter().map(window).collect();
        let (latency_drift, memory_drift) = (
            drift(&stretches, |window| window.e2e_ms_mean, settings),
            drift(&stretches, |window| window.host_memory_mb, settings),
        );
        let mut summary = SoakSummary {
            format_version: FORMAT_VERSION,
            verdict: Verdict::Inconclusive,
            verdict_reason: String::new(),
            status: manifest.status,
            safeguard_triggered: manifest.status == RunStatus::Safeguard,
            target_control_hz: settings.target_hz,
            budget_ms: self.budget_ms,
            control_loop: ControlLoop::new(settings)?,
            duration_s: (self.end_ms - self.first_due_ms.unwrap_or(0.0)) / 1000.0,
            calls_due,
            n_steps: whole.steps,
            calls_never_started: never_started,
            failed_steps,
            deadline_misses: misses,
            miss_rate: misses as f64 / calls_due as f64,
            miss_rate_low,
            miss_rate_high,
            longest_miss_run,
            largest_gap_ms: larger(
                self.gaps_ms.max,
                self.last_result_ms.map(|last_ms| self.end_ms - last_ms).filter(|&ms| ms > 0.0),
            ),
            jitter_ms: self
                .gap_squares
                .mean()
                .zip(self.gaps_ms.mean())
                .map(|(square, mean)| (square - mean * mean).max(0.0).sqrt()),
            e2e_ms_mean: self.latencies_ms.mean(),
            e2e_ms_pooled_p50: self.latencies_ms.quantile(0.5),
            e2e_ms_pooled_p95: self.latencies_ms.quantile(0.95),
            e2e_ms_pooled_p99: self.latencies_ms.quantile(0.99),
            e2e_ms_max: self.latencies_ms.max,
            response_ms_p99: self.responses_ms.quantile(0.99),
            response_ms_max: self.responses_ms.max,
            latency_drift_ms: latency_drift.map(|(drift, _)| drift),
            memory_drift_mb: memory_drift.map(|(drift, _)| drift),
            resources: self.resources.clone(),
            notes: [&manifest.policy.notes[..], &manifest.notes[..]].concat(),
            warnings: warnings::of_manifest(manifest),
            policy: manifest.policy.clone(),
            environment: manifest.environment.clone(),
            timeline: self.windows.iter().map(window).collect(),
        };
        let moved = |found: Option<(Drift, bool)>, least: f64| {
            found.filter(|(drift, is_trend)| {
                *is_trend && drift.change.abs() > least.max(0.05 * drift.at_start)
            })
        };
        let between = |(drift, _): (Drift, bool), what: &str, unit: &str| {
            format!(
                "{what} went from {} to {} {unit} over the soak.",
                short(drift.at_start),
                short(drift.at_end)
            )
        };
        let found = [
            (
                WarningCode::Drift,
                moved(latency_drift, 0.0).map(|found| between(found, "The mean latency", "ms")),
            ),
            (
                WarningCode::MemoryGrowth,
                moved(memory_drift, 16.0)
                    .filter(|(drift, _)| drift.change > 0.0)
                    .map(|found| between(found, "The policy's memory", "MiB")),
            ),
            (
                WarningCode::FailedSteps,
                self.first_error.as_ref().map(|error| {
                    format!(
                        "{} failed, the first with: {}",
                        counted(failed_steps as usize, "step"),
                        excerpt(error, 400)
                    )
                }),
            ),
            (
                WarningCode::Truncation,
                self.is_truncated.then(|| "The policy truncated some instructions.".into()),
            ),
            (
                WarningCode::Safeguard,
                summary
                    .safeguard_triggered
                    .then(|| "The soak was stopped early, because the host's memory was running out.".into()),
            ),
        ];
        summary
            .warnings
            .extend(found.into_iter().filter_map(|(code, message)| Some(Warning::new(code, message?))));
        let patterns = super::analyse(
            &self.first_steps,
            &Settings { bootstrap: 1, reference: None, ..settings.clone() },
        )?
        .summary
        .warnings;
        summary.warnings.extend(patterns.into_iter().filter(is_no_inference));
        (summary.verdict, summary.verdict_reason) = self.judge(&summary, settings);
        Ok(summary)
    }

    fn judge(&self, summary: &SoakSummary, settings: &Settings) -> (Verdict, String) {
        let (low, high, allowed) = (summary.miss_rate_low, summary.miss_rate_high, settings.max_miss_rate);
        let seen = format!("{} of {} calls missed", summary.deadline_misses, summary.calls_due);
        let rate =
            |bounds: String| format!("{seen}, so the miss rate is {bounds} ({} allowed)", percent(allowed));
        let is_over = |limit_ms: &f64| summary.failed_steps > 0 || summary.response_ms_max > Some(*limit_ms);
        if let Some(limit_ms) = settings.max_latency_ms.filter(is_over) {
            (
                Verdict::Fail,
                format!("a call failed or took longer than --max-latency-ms, {}", plain(limit_ms)),
            )
        } else if let Some(limit) =
            settings.max_consecutive_misses.filter(|&limit| summary.longest_miss_run > limit as u64)
        {
            (
                Verdict::Fail,
                format!(
                    "{} calls in a row missed, and --max-consecutive-misses is {limit}",
                    summary.longest_miss_run
                ),
            )
        } else if low > allowed * (1.0 + 1e-9) {
            (Verdict::Fail, rate(format!("at least {}", percent(low))))
        } else if high > allowed {
            (
                Verdict::Inconclusive,
                rate(format!("{} to {}", percent(low), percent(high))) + "; soak for longer",
            )
        } else if summary.status != RunStatus::Complete {
            (Verdict::Inconclusive, format!("{seen}, but the soak was stopped early"))
        } else if summary.warnings.iter().any(is_no_inference) {
            (Verdict::Inconclusive, format!("{seen}, but most calls look like queue pops or cached answers"))
        } else if self.is_truncated {
            (Verdict::Inconclusive, format!("{seen}, but the policy cut instructions short"))
        } else if !settings.fixed_inputs && (self.by_sample.len() as u64) < fewest_to_certify(allowed) {
            (
                Verdict::Inconclusive,
                format!(
                    "{seen}, but over too few distinct inputs; use --samples {} or --fixed-inputs",
                    fewest_to_certify(allowed)
                ),
            )
        } else {
            (Verdict::Pass, rate(format!("at most {}", percent(high))))
        }
    }
}

fn is_no_inference(warning: &Warning) -> bool {
    matches!(warning.code, WarningCode::QueuePops | WarningCode::CachedRepeats)
}

/// How many times more the groups' miss counts vary than independent steps would make them; at least 1.
fn overdispersion(groups: impl Iterator<Item = (u64, u64)> + Clone) -> f64 {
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
fn drift(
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
