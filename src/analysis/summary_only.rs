//! Judges a `summary.json` that comes without its steps, as far as it allows.

use anyhow::{Result, ensure};
use vlaprof_verdict::Criteria;
use vlaprof_verdict::deadline::{BareFigures, judge_bare_figures};

use super::{Analysis, Summary, VariantSummary, concluded, figures, judged_summary, remedy};
use crate::findings::{Finding, WarningCode};
use crate::settings::{LENGTH_AXIS, VerdictSettings};
use crate::steps::Field;

pub fn recheck(stored: Summary, settings: &VerdictSettings) -> Result<Analysis> {
    ensure!(
        settings.reference.as_ref().is_none_or(|wanted| *wanted == stored.reference_variant),
        "a summary's deltas are fixed against {:?}; --reference needs the run folder",
        stored.reference_variant
    );
    let mut summary = Summary {
        notes: stored.notes,
        warnings: stored.warnings,
        causes: stored.causes,
        axis: if stored.axis.is_empty() { LENGTH_AXIS.into() } else { stored.axis },
        reference_variant: stored.reference_variant,
        aggregation: stored.aggregation,
        bootstrap: stored.bootstrap,
        plot: stored.plot,
        watched_s: stored.watched_s,
        paced: stored.paced,
        modelled_link: stored.modelled_link,
        load_time_ms: stored.load_time_ms,
        cold_start_ms: stored.cold_start_ms,
        peak_host_memory_mb: stored.peak_host_memory_mb,
        resident_memory: stored.resident_memory,
        device_limits: stored.device_limits.clone(),
        policy: stored.policy,
        environment: stored.environment,
        slopes: stored.slopes,
        cliffs: stored.cliffs,
        slopes_between_cliffs: stored.slopes_between_cliffs,
        columns: stored.columns,
        variants: stored.variants,
        ..judged_summary(settings, &settings.control_loop()?)
    };
    if summary.columns.is_empty() {
        let has_figures =
            |field: &&Field| summary.variants.iter().any(|row| row.median(field.name()).is_some());
        summary.columns = Field::ALL.iter().filter(has_figures).map(|field| field.info()).collect();
    }
    let criteria = settings.criteria(&summary.control_loop, summary.variants.len());
    for row in &mut summary.variants {
        rejudge(row, &criteria, settings);
    }
    summary.variants.sort_by(|a, b| {
        a.axis_value.unwrap_or(f64::INFINITY).total_cmp(&b.axis_value.unwrap_or(f64::INFINITY))
    });
    summary.warnings.retain(|warning| warning.code != WarningCode::SummaryOnly);
    summary.warnings.push(Finding::SummaryOnly.warning());
    let mut summary = concluded(summary);
    summary.remedy = remedy::find(&summary, false, None);
    Ok(Analysis { summary, ..Analysis::default() })
}

fn rejudge(row: &mut VariantSummary, criteria: &Criteria, settings: &VerdictSettings) {
    row.axis_value = row.axis_value.or(row.target_instruction_tokens).or(row.instruction_tokens);
    figures::set_target(row, settings.control.target_hz);
    // These were counted against the budget of the day, and cannot be counted again.
    (row.deadline_misses, row.longest_miss_run, row.more_samples_needed) = (None, None, None);
    (row.miss_rate, row.miss_rate_low, row.miss_rate_high, row.intraclass_correlation) =
        (None, None, None, None);
    (row.calls_never_started, row.calls_due_during_long_calls, row.independent_steps) = (None, None, None);
    (row.queue, row.pause_ms, row.effective_hz) = (None, None, None);
    if let Some(chunk) = settings.control.chunk {
        row.actions_per_sec = row.calls_per_sec.map(|calls| calls * f64::from(chunk));
    }
    let step_ms = row.metric(Field::E2eMs).over_samples;
    let figures = BareFigures {
        median_low_ms: step_ms.median.and_then(|median| median.interval()).map(|(low_ms, _)| low_ms),
        slowest_known_ms: row.e2e_ms_max.or(step_ms.p99.or(step_ms.median).map(|ms| ms.value)),
    };
    let ruling = judge_bare_figures(&figures, criteria);
    (row.verdict, row.verdict_reason) = (ruling.verdict, ruling.reason);
}
