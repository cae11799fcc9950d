//! One run's own figures in a comparison, over all its variants.

use std::collections::BTreeMap;

use rand::Rng;

use super::{CompareOptions, Side, agreement};
use crate::schema::*;
use crate::seeds::stream;
use crate::stats::bootstrap::{MIN_SAMPLES, median_interval, percentile_interval};
use crate::stats::{mean, quantile, select_quantile, sorted, student};

const METRICS: [&str; 12] = [
    "e2e_ms",
    "tokenize_ms",
    "image_preprocess_ms",
    "prefill_ms",
    "first_token_ms",
    "decode_ms",
    "decode_tokens_per_sec",
    "max_token_gap_ms",
    "draft_acceptance",
    "kv_cache_mb",
    "kv_transfer_ms",
    "kv_transfer_percent_of_prefill",
];
/// Bounds the values drawn for the pooled figures' intervals.
const MAX_DRAWN_VALUES: usize = 20_000_000;

pub type BySample = BTreeMap<String, f64>;

/// For each sample that all of `variants` measured, the mean over them of its median.
pub fn by_sample(analysis: &Analysis, variants: impl Iterator<Item = usize>, metric: &str) -> BySample {
    let (name, mut totals, mut count) =
        (format!("{metric}_median"), BTreeMap::<String, (f64, usize)>::new(), 0);
    for detail in variants.map(|variant| &analysis.details[variant]) {
        count += 1;
        let values = detail
            .per_sample
            .iter()
            .filter(|(column, _)| *column == name)
            .flat_map(|(_, values)| values.iter());
        for (place, value) in values.enumerate().filter(|(_, value)| !value.is_nan()) {
            let total = totals
                .entry(detail.sample_ids.get(place).cloned().unwrap_or_else(|| place.to_string()))
                .or_default();
            *total = (total.0 + value, total.1 + 1);
        }
    }
    totals
        .into_iter()
        .filter(|(_, total)| total.1 == count)
        .map(|(id, total)| (id, total.0 / count as f64))
        .collect()
}

fn medians(analysis: &Analysis, variants: std::ops::Range<usize>, options: &CompareOptions) -> Figures {
    let estimate = |metric: &str| {
        let values = sorted(by_sample(analysis, variants.clone(), metric).into_values());
        Some((
            metric.to_owned(),
            Estimate::new(
                quantile(&values, 0.5)?,
                median_interval(&values, options.draws, &mut stream(options.seed, &[metric])),
            ),
        ))
    };
    METRICS.into_iter().filter_map(estimate).collect()
}

/// The mean, the median and the p95 of all steps, with intervals from resampling whole samples.
fn pooled(steps: &Steps, options: &CompareOptions) -> [Option<Estimate>; 3] {
    let mut samples: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for row in (0..steps.len()).filter(|&row| steps.phases[row] == Phase::Measure) {
        steps.latency_ms(row).inspect(|&ms| samples.entry(steps.samples[row]).or_default().push(ms));
    }
    let samples: Vec<Vec<f64>> = samples.into_values().collect();
    let figures = |mut values: Vec<f64>| {
        [mean(&values), select_quantile(&mut values, 0.5), select_quantile(&mut values, 0.95)]
    };
    let (all, mut rng) = (samples.concat(), stream(options.seed, &["pooled"]));
    let draws = Some(options.draws.min(MAX_DRAWN_VALUES / all.len().max(1)))
        .filter(|&draws| samples.len() >= MIN_SAMPLES && draws >= options.draws.min(200));
    let mut resample =
        || (0..samples.len()).flat_map(|_| &samples[rng.random_range(0..samples.len())]).copied().collect();
    let drawn: Vec<[Option<f64>; 3]> = (0..draws.unwrap_or(0)).map(|_| figures(resample())).collect();
    let values = figures(all);
    std::array::from_fn(|figure| {
        Some(Estimate::new(
            values[figure]?,
            percentile_interval(&mut drawn.iter().filter_map(|draw| draw[figure]).collect::<Vec<_>>()),
        ))
    })
}

pub fn describe(side: &Side, rank: usize, against: Option<Against>, options: &CompareOptions) -> ComparedRun {
    let (summary, manifest) = (&side.analysis.summary, side.timings.manifest.as_ref());
    let policy = summary.policy.as_ref();
    let [e2e_ms_mean, e2e_ms_pooled_p50, e2e_ms_pooled_p95] = pooled(&side.timings.steps, options);
    let over_rounds = |figure: fn(&Round) -> Option<f64>| {
        let values: Vec<f64> = manifest?.rounds.iter().filter_map(figure).collect();
        let value = mean(&values)?;
        Some(Estimate::new(
            value,
            student::margin(&values).map(|margin| ((value - margin).max(0.0), value + margin)),
        ))
    };
    let resident = [
        ("before_load_mb", over_rounds(|round| round.resident_memory.before_load_mb)),
        ("after_load_mb", over_rounds(|round| round.resident_memory.after_load_mb)),
        ("after_run_mb", over_rounds(|round| round.resident_memory.after_run_mb)),
    ];
    let variant = |(index, row): (usize, &VariantSummary)| VariantFigures {
        variant_id: row.variant_id.clone(),
        verdict: row.verdict,
        medians: medians(&side.analysis, index..index + 1, options),
    };
    ComparedRun {
        name: side.name.clone(),
        rank,
        verdict: summary.verdict,
        run_id: manifest.map(|manifest| format!("{}-{}", manifest.created_utc, side.name)),
        host: manifest.and_then(|manifest| manifest.host.clone()),
        model: policy.map(|policy| policy.model.clone()),
        backend: policy.map(|policy| policy.backend.clone()),
        device: policy.and_then(|policy| policy.device.clone()),
        precision: policy.and_then(|policy| policy.precision.clone()),
        weights: policy.and_then(|policy| policy.weights),
        n_steps: summary.variants.iter().filter_map(|row| row.n_steps).sum(),
        failed_steps: summary.variants.iter().filter_map(|row| row.failed_steps).sum(),
        e2e_ms_mean,
        e2e_ms_pooled_p50,
        e2e_ms_pooled_p95,
        calls_per_sec: e2e_ms_mean.map(|ms| {
            Estimate::new(1000.0 / ms.value, ms.interval().map(|(low, high)| (1000.0 / high, 1000.0 / low)))
        }),
        load_time_ms: over_rounds(|round| round.load_time_ms),
        resident_memory: summary.resident_memory,
        resident_memory_over_rounds: resident
            .into_iter()
            .filter_map(|(key, mb)| Some((key.into(), mb?)))
            .collect(),
        medians: medians(&side.analysis, 0..summary.variants.len(), options),
        variants: summary.variants.iter().enumerate().map(variant).collect(),
        outputs_sha256: agreement::outputs_sha256(&side.evidence),
        against,
    }
}
