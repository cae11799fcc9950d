//! A soak: the analysis of a sweep, with figures against the clock.

use anyhow::{Context, Result};
use vlaprof_verdict::stats::{larger, mean, quantile, sorted};

use super::{ResourceExtremes, SoakSummary};
use crate::analysis::windows::drift;
use crate::analysis::{Analysis, Depth, analyse_with};
use crate::findings::WarningCode;
use crate::measure::ResourceReading;
use crate::run::RunStatus;
use crate::settings::VerdictSettings;
use crate::steps::{Field, Timings};

pub fn analyse_soak(
    timings: &Timings,
    readings: &[ResourceReading],
    settings: &VerdictSettings,
) -> Result<SoakSummary> {
    let (steps, settings) = (&timings.steps, VerdictSettings { reference: None, ..settings.clone() });
    let (analysis, (misses, responses_ms)) =
        analyse_with(timings, &settings, Depth::Causes, |observed, at_rate| {
            (observed.misses_of_all_variants(&at_rate, &settings), at_rate.responses_ms)
        })?;
    let Analysis { summary: mut sweep, rows, windows, .. } = analysis;
    sweep.warnings.retain(|warning| warning.code != WarningCode::Padding);

    let end_ms =
        |row: usize| Some(steps.get(Field::StartMs, row)? + steps.get(Field::E2eMs, row).unwrap_or(0.0));
    let first_due_ms =
        steps.get(Field::ScheduledMs, rows[0]).context("the soak's calls have no scheduled_ms")?;
    let last_end_ms = end_ms(rows[rows.len() - 1]).context("the soak's calls have no start_ms")?;
    let successes = || rows.iter().copied().filter(|&row| steps.latency_ms(row).is_some());
    let results_ms: Vec<f64> = successes().filter_map(end_ms).collect();
    let gaps_ms: Vec<f64> = results_ms.array_windows().map(|[a, b]| (b - a).max(0.0)).collect();
    let final_gap_ms = results_ms.last().map(|ms| last_end_ms - ms).filter(|&ms| ms > 0.0);
    let latencies_ms = sorted(successes().filter_map(|row| steps.latency_ms(row)));
    let sorted_responses_ms = sorted(successes().map(|row| responses_ms[row]));

    Ok(SoakSummary {
        verdict_reason: sweep.reason(),
        safeguard_triggered: sweep.status == Some(RunStatus::Safeguard),
        duration_s: (last_end_ms - first_due_ms) / 1000.0,
        calls_due: misses.calls as u64,
        n_steps: rows.len() as u64,
        calls_never_started: (misses.calls - rows.len()) as u64,
        failed_steps: (rows.len() - latencies_ms.len()) as u64,
        deadline_misses: misses.count as u64,
        miss_rate: misses.count as f64 / misses.calls as f64,
        miss_rate_low: misses.bounds().low,
        miss_rate_high: misses.bounds().high,
        longest_miss_run: misses.longest_run as u64,
        largest_gap_ms: larger(gaps_ms.iter().copied().reduce(f64::max), final_gap_ms),
        jitter_ms: standard_deviation(&gaps_ms),
        e2e_ms_mean: mean(&latencies_ms),
        e2e_ms_pooled_p50: quantile(&latencies_ms, 0.5),
        e2e_ms_pooled_p95: quantile(&latencies_ms, 0.95),
        e2e_ms_pooled_p99: quantile(&latencies_ms, 0.99),
        e2e_ms_max: latencies_ms.last().copied(),
        response_ms_p99: quantile(&sorted_responses_ms, 0.99),
        response_ms_max: sorted_responses_ms.last().copied(),
        latency_drift_ms: drift(&windows.all, |window| window.e2e_ms_mean),
        memory_drift_mb: drift(&windows.all, |window| window.host_memory_mb),
        shared_server: None,
        resources: extremes(readings),
        timeline: windows.all,
        sweep,
    })
}

fn standard_deviation(values: &[f64]) -> Option<f64> {
    let center = mean(values)?;
    mean(&values.iter().map(|value| (value - center).powi(2)).collect::<Vec<_>>()).map(f64::sqrt)
}

fn extremes(readings: &[ResourceReading]) -> ResourceExtremes {
    type Reading = fn(&ResourceReading) -> Option<f64>;
    let least = |value: Reading| readings.iter().filter_map(value).reduce(f64::min);
    let most = |value: Reading| readings.iter().filter_map(value).reduce(f64::max);
    ResourceExtremes {
        samples: readings.len() as u64,
        min_host_available_mb: least(|reading| reading.host_available_mb),
        min_cpu_frequency_mhz: least(|reading| reading.cpu_frequency_mhz),
        max_cpu_temperature_c: most(|reading| reading.cpu_temperature_c),
        max_gpu_memory_mb: most(|reading| reading.gpu_memory_mb),
        min_gpu_clock_mhz: least(|reading| reading.gpu_clock_mhz),
        max_gpu_temperature_c: most(|reading| reading.gpu_temperature_c),
        oom_kills: most(|reading| reading.oom_kills),
    }
}
