//! Each variant's figures over its samples, and its differences from the others.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use vlaprof_seeds::stream;
use vlaprof_verdict::stats::level::{Pooled, drift_share, median_level, with_drift};
use vlaprof_verdict::stats::{self, Estimate, median};

use super::difference::Matched;
use super::metrics::SampleTable;
use super::{
    Depth, HEADLINE_METRICS, IntervalMethod, MetricFigures, SampleColumn, Statistics, VariantSummary, cliffs,
    find_reference, queue, roofline, slopes, tail,
};
use crate::analysis::Summary;
use crate::analysis::{PlotScale, VariantDetail};
use crate::settings::{LENGTH_AXIS, Quantiles, VerdictSettings};
use crate::steps::Field;
use crate::steps::Timings;

/// `summary` with the figures of `tables`, and the detail of each variant.
pub fn describe(
    summary: Summary,
    timings: &Timings,
    tables: &[SampleTable],
    settings: &VerdictSettings,
    depth: Depth,
) -> Result<(Summary, Vec<VariantDetail>)> {
    let names = tables.iter().map(|table| (table.variant.id.as_str(), table.variant.axis_value));
    let reference = &tables[find_reference(names, settings)?];
    let (mut variants, details): (Vec<_>, Vec<_>) =
        tables.par_iter().map(|table| describe_variant(&summary, timings, table, settings, depth)).unzip();
    if depth == Depth::Full {
        add_deltas(&mut variants, tables, reference, settings);
    }
    let is_by_length = summary.axis == LENGTH_AXIS;
    // Any slope over a text that the policy never reads would be noise.
    let is_axis_unread = is_by_length && summary.policy.as_ref().is_some_and(|policy| policy.takes_no_text);
    let (slopes, (cliffs, slopes_between_cliffs)) = if depth == Depth::Full && !is_axis_unread {
        rayon::join(
            || slopes::overall(tables, is_by_length, settings),
            || cliffs::find(tables, is_by_length, settings),
        )
    } else {
        Default::default()
    };
    let summary = Summary {
        reference_variant: reference.variant.id.clone(),
        plot: plot_scale(&variants),
        variants,
        slopes,
        cliffs,
        slopes_between_cliffs,
        ..summary
    };
    Ok((summary, details))
}

fn describe_variant(
    summary: &Summary,
    timings: &Timings,
    table: &SampleTable,
    settings: &VerdictSettings,
    depth: Depth,
) -> (VariantSummary, VariantDetail) {
    let variant = table.variant;
    let mut row = summarise(table, settings);
    if depth == Depth::Full {
        add_intervals(&mut row, table, settings);
    }
    let queue_trace = queue::describe(&mut row, timings, variant, &summary.control_loop);
    row.roofline =
        summary.device_limits.as_ref().map(|limits| roofline::stages(&row, limits)).unwrap_or_default();
    let sorted_latencies_ms = tail::describe(&mut row, &timings.steps, &variant.rows_in_time_order, depth);
    let detail = VariantDetail {
        sample_keys: variant.sample_keys.clone(),
        rows: variant.rows_in_time_order.clone(),
        doubts: Vec::new(),
        per_sample: table.per_sample.clone(),
        sorted_latencies_ms,
        queue_trace,
    };
    (row, detail)
}

fn summarise(table: &SampleTable, settings: &VerdictSettings) -> VariantSummary {
    let variant = table.variant;
    let over_samples = |field: Field| median(table.per_sample.count(field).iter().copied());
    let mut row = VariantSummary {
        variant_id: variant.id.clone(),
        axis_value: variant.axis_value,
        target_instruction_tokens: variant.median_of(table.steps, Field::TargetLInstr),
        instruction_tokens: over_samples(Field::LInstr),
        input_tokens: over_samples(Field::LInput),
        multimodal_seq_len: over_samples(Field::MultimodalSeqLen),
        truncated: table.truncated(),
        n_samples: Some(variant.sample_keys.len()),
        ..VariantSummary::default()
    };
    for (metric, columns) in &table.per_sample.metrics {
        let middle = median(columns.median.iter().copied());
        // Without repeats the three quantiles are one column, whose median is found once.
        let middle_of = |column: &SampleColumn| {
            if Arc::ptr_eq(column, &columns.median) { middle } else { median(column.iter().copied()) }
        };
        let [p95, p99] = match table.tails.get(metric) {
            Some(&of_all_calls) => of_all_calls,
            None => [middle_of(&columns.p95), middle_of(&columns.p99)],
        };
        let values = Statistics { mean: stats::mean(&columns.mean), median: middle, p95, p99 };
        let over_samples = values.map(|value| value.map(|value| Estimate::new(value, None)));
        row.figures
            .by_metric
            .insert(metric.clone(), MetricFigures { over_samples, ..MetricFigures::default() });
    }
    set_target(&mut row, settings.control.target_hz);
    row
}

fn add_intervals(row: &mut VariantSummary, table: &SampleTable, settings: &VerdictSettings) {
    for metric in HEADLINE_METRICS {
        let Some(figures) = row.figures.by_metric.get_mut(metric) else { continue };
        let (columns, own) = (&table.per_sample.metrics[metric], &mut figures.over_samples);
        let mut over_samples = vec![("median", &columns.median, &mut own.median)];
        if settings.quantiles == Quantiles::PerSample {
            over_samples.push(("p95", &columns.p95, &mut own.p95));
        } else if let Some(p95) = &mut own.p95 {
            let (values, samples) = table.calls(metric);
            *p95 = Estimate::new(p95.value, Pooled::allowing_for_drift(values, &samples).tail_interval(0.95));
        }
        for (statistic, column, estimate) in over_samples {
            let mut rng = stream(settings.seed, &[&table.variant.id, &format!("{metric}_{statistic}")]);
            let Some(level) = median_level(column, settings.bootstrap, &mut rng) else { continue };
            *estimate = estimate.map(|estimate| Estimate::new(estimate.value, Some(level.bounds)));
            if metric.ends_with("_ms") {
                let method = match level.independent_values {
                    Some(_) => IntervalMethod::EffectiveSizeBootstrap,
                    None => IntervalMethod::Bootstrap,
                };
                row.interval_method = row.interval_method.max(Some(method));
                row.independent_samples =
                    row.independent_samples.into_iter().chain(level.independent_values).reduce(f64::min);
            }
        }
    }
}

pub fn set_target(row: &mut VariantSummary, target_hz: f64) {
    let step_ms = row.metric(Field::E2eMs).over_samples;
    row.target_control_hz = target_hz;
    row.meets_target_control_hz_median = step_ms.median.map(|ms| ms.value <= 1000.0 / target_hz);
    row.meets_target_control_hz_p95 = step_ms.p95.map(|ms| ms.value <= 1000.0 / target_hz);
}

fn add_deltas(
    rows: &mut [VariantSummary],
    tables: &[SampleTable],
    reference: &SampleTable,
    settings: &VerdictSettings,
) {
    for metric in HEADLINE_METRICS {
        let name = format!("delta_{metric}");
        let baseline =
            median(reference.per_sample.medians(metric).iter().copied()).filter(|&baseline| baseline != 0.0);
        let drift = drift_share(reference.per_sample.medians(metric));
        let matched: Vec<Matched> = tables
            .iter()
            .map(|table| Matched::by_sample(reference.medians(metric), table.medians(metric)))
            .collect();
        rows.par_iter_mut().zip(matched).for_each(|(row, matched)| {
            let difference =
                matched.difference(settings.bootstrap, &mut stream(settings.seed, &[&row.variant_id, &name]));
            let Some(difference) = difference else { return };
            let figures = row.figures.by_metric.entry(metric.into()).or_default();
            let interval = difference.interval().map(|own| with_drift(difference.estimate, own, drift));
            figures.delta = Some(Estimate::new(difference.estimate, interval));
            figures.delta_percent = baseline.map(|baseline| 100.0 * difference.estimate / baseline);
            if metric == Field::E2eMs.name() && row.variant_id != reference.variant.id {
                row.deltas_paired = Some(matches!(matched, Matched::Paired(_)));
            }
        });
    }
}

/// A logarithmic axis suits values that spread widely and crowd at the low end.
fn plot_scale(variants: &[VariantSummary]) -> PlotScale {
    let values: Option<Vec<f64>> = variants.iter().map(|variant| variant.axis_value).collect();
    let x_range = values.as_ref().map(|values| [values[0], values[values.len() - 1]]);
    let middle = values.and_then(median).unwrap_or(0.0);
    let is_log = x_range.is_some_and(|[low, high]| low > 0.0 && high >= 16.0 * low && middle < 0.3 * high);
    PlotScale {
        x_scale: if is_log { "log" } else { "linear" }.into(),
        log_base: is_log.then_some(2.0),
        x_range,
    }
}
