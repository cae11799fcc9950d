//! One variant's figures over its samples, and its differences from another variant.

use rand::Rng;

use super::metrics::{MEDIAN, P95, STATISTICS, SampleTable};
use crate::schema::{Field, Settings, VariantSummary};
use crate::seeds::stream;
use crate::stats::bootstrap::{
    difference_of_medians, median_interval, percentile_interval, resampled_medians,
};
use crate::stats::{self, median, quantile, sorted};

/// The metrics that get intervals, deltas and slopes.
pub const HEADLINE: [Field; 4] =
    [Field::PrefillMs, Field::E2eMs, Field::PeakGpuMemoryMb, Field::PeakHostMemoryMb];

pub fn summarise(table: &SampleTable, reference: &SampleTable, settings: &Settings) -> VariantSummary {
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
        for (index, (statistic, column)) in STATISTICS.iter().zip(columns).enumerate() {
            let value = if index == 0 { stats::mean(column) } else { median(column.iter().copied()) };
            row.set_figure(format!("{}_{statistic}", metric.name()), value);
        }
    }
    for field in HEADLINE {
        for statistic in [MEDIAN, P95] {
            let name = format!("{}_{}", field.name(), STATISTICS[statistic]);
            let values = sorted(table.column(field, statistic).iter().copied());
            let mut rng = stream(settings.seed, &[&variant.id, &name]);
            row.set_interval(&name, median_interval(&values, settings.bootstrap, &mut rng));
        }
    }
    for field in HEADLINE {
        add_delta(&mut row, field, table, reference, settings);
    }
    set_target(&mut row, settings.target_hz);
    row
}

pub fn set_target(row: &mut VariantSummary, target_hz: f64) {
    row.target_control_hz = target_hz;
    row.meets_target_control_hz_median = row.figure("e2e_ms_median").map(|ms| ms <= 1000.0 / target_hz);
    row.meets_target_control_hz_p95 = row.figure("e2e_ms_p95").map(|ms| ms <= 1000.0 / target_hz);
}

fn add_delta(
    row: &mut VariantSummary,
    field: Field,
    table: &SampleTable,
    reference: &SampleTable,
    settings: &Settings,
) {
    let name = format!("delta_{}", field.name());
    let mut rng = stream(settings.seed, &[&table.variant.id, &name]);
    let mut difference = Difference::between(reference, table, field, settings.bootstrap, &mut rng);
    let estimate = difference.as_ref().map(|difference| difference.estimate);
    let baseline =
        median(reference.column(field, MEDIAN).iter().copied()).filter(|&baseline| baseline != 0.0);
    row.set_figure(&name, estimate);
    row.set_interval(&name, difference.as_mut().and_then(|found| percentile_interval(found.draws.as_mut()?)));
    row.set_figure(
        format!("{name}_percent"),
        estimate.zip(baseline).map(|(delta, baseline)| 100.0 * delta / baseline),
    );
    if field == Field::E2eMs && table.variant.id != reference.variant.id {
        row.deltas_paired = difference.map(|difference| difference.paired);
    }
}

/// How far one variant's per-sample medians lie above another's.
pub struct Difference {
    pub estimate: f64,
    /// Bootstrap draws of the estimate; `None` with too few samples.
    pub draws: Option<Vec<f64>>,
    pub paired: bool,
}

impl Difference {
    /// The median of the differences over shared samples; with none shared, the difference of the medians.
    pub fn between(
        from: &SampleTable,
        to: &SampleTable,
        field: Field,
        draws: usize,
        rng: &mut impl Rng,
    ) -> Option<Self> {
        let (before, after) = (from.column(field, MEDIAN), to.column(field, MEDIAN));
        let rise = |(key, value): (&u32, &f64)| {
            Some(value - before.get(from.variant.sample_keys.binary_search(key).ok()?)?)
        };
        let rises = sorted(to.variant.sample_keys.iter().zip(after).filter_map(rise));
        if let Some(estimate) = quantile(&rises, 0.5) {
            return Some(Self { estimate, draws: resampled_medians(&rises, draws, rng), paired: true });
        }
        let (before, after) = (sorted(before.iter().copied()), sorted(after.iter().copied()));
        let (estimate, draws) = difference_of_medians(&before, &after, draws, rng)?;
        Some(Self { estimate, draws, paired: false })
    }
}
