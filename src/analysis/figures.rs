//! One variant's figures over its samples, and its differences from another variant.

use std::sync::Arc;

use rayon::prelude::*;

use super::difference::{Difference, Matched};
use super::metrics::{MEDIAN, P95, STATISTICS, SampleTable};
use crate::schema::{Field, IntervalMethod, PREFILL_WITHOUT_VISION_MS, VariantSummary, VerdictSettings};
use crate::seeds::stream;
use crate::stats::level::median_level;
use crate::stats::{self, median};

/// The metrics that get intervals, deltas and slopes. Programs may know the slopes by their places, so a new one
/// goes last.
pub const HEADLINE: [&str; 5] = [
    Field::PrefillMs.name(),
    Field::E2eMs.name(),
    Field::PeakGpuMemoryMb.name(),
    Field::PeakHostMemoryMb.name(),
    PREFILL_WITHOUT_VISION_MS,
];

pub fn summarise(table: &SampleTable, settings: &VerdictSettings) -> VariantSummary {
    let variant = table.variant;
    let over_samples = |field: Field| median(table.count(field).iter().copied());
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
    for (metric, columns) in table.statistics() {
        let mut value = stats::mean(&columns[0]);
        for (index, (statistic, column)) in STATISTICS.iter().zip(columns).enumerate() {
            // Without repeats the three quantiles are one column, whose median is found once.
            if index == MEDIAN || (index > MEDIAN && !Arc::ptr_eq(column, &columns[MEDIAN])) {
                value = median(column.iter().copied());
            }
            row.set_figure(format!("{metric}_{statistic}"), value);
        }
    }
    set_target(&mut row, settings.target_hz);
    row
}

pub fn add_intervals(row: &mut VariantSummary, table: &SampleTable, settings: &VerdictSettings) {
    for metric in HEADLINE {
        for statistic in [MEDIAN, P95] {
            let name = format!("{metric}_{}", STATISTICS[statistic]);
            let mut rng = stream(settings.seed, &[&table.variant.id, &name]);
            let level = median_level(table.column(metric, statistic), settings.bootstrap, &mut rng);
            row.set_interval(&name, level.map(|level| level.bounds));
            if let Some(level) = level.filter(|_| metric.ends_with("_ms")) {
                let method = if level.is_widened {
                    IntervalMethod::EffectiveSizeBootstrap
                } else {
                    IntervalMethod::Bootstrap
                };
                row.interval_method = row.interval_method.max(Some(method));
            }
        }
    }
}

pub fn set_target(row: &mut VariantSummary, target_hz: f64) {
    row.target_control_hz = target_hz;
    row.meets_target_control_hz_median = row.figure("e2e_ms_median").map(|ms| ms <= 1000.0 / target_hz);
    row.meets_target_control_hz_p95 = row.figure("e2e_ms_p95").map(|ms| ms <= 1000.0 / target_hz);
}

pub fn add_deltas(
    rows: &mut [VariantSummary],
    tables: &[SampleTable],
    reference: &SampleTable,
    settings: &VerdictSettings,
) {
    for metric in HEADLINE {
        let name = format!("delta_{metric}");
        let baseline =
            median(reference.column(metric, MEDIAN).iter().copied()).filter(|&baseline| baseline != 0.0);
        let matched: Vec<Matched> = tables
            .iter()
            .map(|table| Matched::by_sample(reference.medians(metric), table.medians(metric)))
            .collect();
        rows.par_iter_mut().zip(matched).for_each(|(row, matched)| {
            let difference =
                matched.difference(settings.bootstrap, &mut stream(settings.seed, &[&row.variant_id, &name]));
            let estimate = difference.as_ref().map(|difference| difference.estimate);
            row.set_figure(&name, estimate);
            row.set_interval(&name, difference.as_ref().and_then(Difference::interval));
            row.set_figure(
                format!("{name}_percent"),
                estimate.zip(baseline).map(|(delta, baseline)| 100.0 * delta / baseline),
            );
            if metric == Field::E2eMs.name() && row.variant_id != reference.variant.id {
                row.deltas_paired = estimate.map(|_| matches!(matched, Matched::Paired(_)));
            }
        });
    }
}
