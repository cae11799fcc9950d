//! From a soak's tally to its figures, warnings and verdict.

use anyhow::{Result, ensure};

use super::SoakTally;
use super::trends::{drift, overdispersion};
use super::window::{Window, merge_all};
use crate::analysis::rules::{self, MissBounds};
use crate::schema::*;
use crate::stats::larger;
use crate::text::escape::excerpt;
use crate::text::number::{counted, short};

/// Bursts and drift are judged over this many stretches of the soak.
const BLOCKS: usize = 32;
const LEAST_MEMORY_GROWTH_MB: f64 = 16.0;

impl SoakTally {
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
        let bounds = MissBounds::new(misses as f64, calls_due as f64, 1.0 / dispersion);

        let stretches: Vec<SoakWindow> = blocks.iter().map(Window::shown).collect();
        let (latency_drift, memory_drift) = (
            drift(&stretches, |window| window.e2e_ms_mean),
            drift(&stretches, |window| window.host_memory_mb),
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
            miss_rate_low: bounds.low,
            miss_rate_high: bounds.high,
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
            warnings: crate::analysis::warnings::of_manifest(manifest),
            policy: manifest.policy.clone(),
            environment: manifest.environment.clone(),
            timeline: self.windows.iter().map(Window::shown).collect(),
        };
        summary.warnings.extend(drift_warnings(latency_drift, memory_drift));
        summary.warnings.extend(self.faults(&summary));
        summary.warnings.extend(self.patterns(settings)?);
        (summary.verdict, summary.verdict_reason) = self.judge(&summary, bounds, settings);
        Ok(summary)
    }

    fn faults(&self, summary: &SoakSummary) -> Vec<Warning> {
        let mut found = Vec::new();
        if let Some(error) = &self.first_error {
            let (steps, error) = (counted(summary.failed_steps as usize, "step"), excerpt(error, 400));
            found.push(Warning::new(
                WarningCode::FailedSteps,
                format!("{steps} failed, the first with: {error}"),
            ));
        }
        if self.is_truncated {
            found.push(Warning::new(WarningCode::Truncation, "The policy truncated some instructions."));
        }
        if summary.safeguard_triggered {
            let message = "The soak was stopped early, because the host's memory was running out.";
            found.push(Warning::new(WarningCode::Safeguard, message));
        }
        found
    }

    /// Queue pops and cached repeats, as a sweep's analysis finds them in the first steps.
    fn patterns(&self, settings: &Settings) -> Result<Vec<Warning>> {
        let settings = Settings { bootstrap: 1, reference: None, ..settings.clone() };
        let mut found = crate::analysis::analyse(&self.first_steps, &settings)?.summary.warnings;
        found.retain(|warning| matches!(warning.code, WarningCode::QueuePops | WarningCode::CachedRepeats));
        Ok(found)
    }

    fn judge(&self, summary: &SoakSummary, bounds: MissBounds, settings: &Settings) -> (Verdict, String) {
        let slowest_ms =
            summary.response_ms_max.filter(|_| summary.failed_steps == 0).unwrap_or(f64::INFINITY);
        if let Some(reason) = rules::breached_gate(slowest_ms, summary.longest_miss_run as usize, settings) {
            return (Verdict::Fail, reason);
        }
        let seen = format!("{} of {} calls missed", summary.deadline_misses, summary.calls_due);
        let (rate, inputs) =
            (format!("{seen}, so {}", bounds.words(settings)), rules::fewest_inputs(settings));
        let stopped = match summary.status {
            RunStatus::Complete => None,
            RunStatus::Safeguard => Some("the soak was stopped before the host's memory ran out"),
            _ => Some("the soak was stopped early"),
        };
        let too_few = ((self.by_sample.len() as u64) < inputs)
            .then(|| format!("over too few distinct inputs; use --samples {inputs} or --fixed-inputs"));
        let doubt = stopped.or(rules::doubt(&summary.warnings, self.is_truncated)).or(too_few.as_deref());
        match (bounds.verdict(settings), doubt) {
            (Verdict::Inconclusive, _) => {
                (Verdict::Inconclusive, format!("{rate}; {}", stopped.unwrap_or("soak for longer")))
            }
            (Verdict::Pass, Some(doubt)) => (Verdict::Inconclusive, format!("{seen}, but {doubt}")),
            (verdict, _) => (verdict, rate),
        }
    }
}

fn drift_warnings(latency: Option<(Drift, bool)>, memory: Option<(Drift, bool)>) -> Vec<Warning> {
    let trend = |found: Option<(Drift, bool)>| found.and_then(|(drift, is_drift)| is_drift.then_some(drift));
    let warning = |code: WarningCode, what: &str, unit: &str, drift: Drift| {
        let (start, end) = (short(drift.at_start), short(drift.at_end));
        Warning::new(code, format!("{what} went from {start} to {end} {unit} over the soak."))
    };
    let slower = trend(latency).map(|drift| warning(WarningCode::Drift, "The mean latency", "ms", drift));
    let growth = trend(memory).filter(|drift| drift.change > LEAST_MEMORY_GROWTH_MB);
    let larger = growth.map(|drift| warning(WarningCode::MemoryGrowth, "The policy's memory", "MiB", drift));
    slower.into_iter().chain(larger).collect()
}
