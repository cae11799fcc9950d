//! One run's own figures in a comparison, over all its variants.

use vlaprof_seeds::stream;
use vlaprof_verdict::stats::level::{Pooled, median_level};
use vlaprof_verdict::stats::{Estimate, mean, median, quantile, student};

use super::samples::{by_sample, pooled_steps};
use super::{Against, CompareOptions, ComparedRun, Estimates, Side, VariantFigures, agreement};
use crate::analysis::{Analysis, VariantSummary};
use crate::run::{Round, RunStatus};
use crate::steps::{Field, PREFILL_WITHOUT_VISION_MS};
use crate::text::number::counted;

const DERIVED: [&str; 3] =
    [PREFILL_WITHOUT_VISION_MS, "decode_tokens_per_sec", "kv_transfer_percent_of_prefill"];

/// The median of one value for each sample, and how many independent samples it rests on if drift widened it.
fn median_of(
    analysis: &Analysis,
    variants: &[usize],
    metric: &str,
    options: &CompareOptions,
) -> Option<(Estimate, Option<f64>)> {
    let values = by_sample(analysis, variants, metric).values;
    // The stream is that of the run's own report, so that both print the same interval.
    let variant_id = &analysis.summary.variants[variants[0]].variant_id;
    let level = median_level(
        &values,
        options.draws,
        &mut stream(options.seed, &[variant_id, &format!("{metric}_median")]),
    );
    Some((
        Estimate::new(median(values)?, level.map(|level| level.bounds)),
        level.and_then(|level| level.independent_values),
    ))
}

fn medians(analysis: &Analysis, variants: &[usize], options: &CompareOptions) -> Estimates {
    let estimate =
        |metric: &str| Some((metric.to_owned(), median_of(analysis, variants, metric, options)?.0));
    analysis
        .summary
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .chain(DERIVED)
        .filter_map(estimate)
        .collect()
}

/// The mean, the median and the p95 of all steps.
fn pooled_figures(side: &Side, variants: &[usize], options: &CompareOptions) -> [Option<Estimate>; 3] {
    let (latencies_ms, samples) = pooled_steps(side, variants, None);
    let steps = Pooled::allowing_for_drift(latencies_ms, &samples);
    let mut rng = stream(options.seed, &["pooled"]);
    let [p50, p95] = [0.5, 0.95].map(|share| {
        Some(Estimate::new(
            quantile(steps.sorted(), share)?,
            steps.quantile_interval(share, options.draws, &mut rng),
        ))
    });
    [mean(steps.sorted()).map(|ms| Estimate::new(ms, steps.mean_interval(ms))), p50, p95]
}

/// A comparison sees long calls in the latencies, so it leaves out the calls that fell due during them.
fn lost_ticks(row: &VariantSummary) -> Option<usize> {
    Some(row.calls_never_started? - row.calls_due_during_long_calls?)
}

pub fn describe(side: &Side, rank: usize, against: Option<Against>, options: &CompareOptions) -> ComparedRun {
    let (summary, manifest) = (&side.analysis.summary, side.timings.manifest.as_ref());
    let policy = summary.policy.as_ref();
    let all_variants: Vec<usize> = (0..summary.variants.len()).collect();
    let [e2e_ms_mean, pooled_p50, e2e_ms_pooled_p95] = pooled_figures(side, &all_variants, options);
    let (median_ms, independent_samples) =
        median_of(&side.analysis, &all_variants, Field::E2eMs.name(), options).unzip();
    // Without repeats the two medians are one figure, which must not have two intervals.
    let is_the_same = median_ms.map(|ms| ms.value) == pooled_p50.map(|ms| ms.value);
    let overall = medians(&side.analysis, &all_variants, options);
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
        axis_value: row.axis_value,
        n_samples: row.n_samples.unwrap_or(0),
        verdict: row.verdict,
        medians: if all_variants.len() == 1 {
            overall.clone()
        } else {
            medians(&side.analysis, &[index], options)
        },
    };
    ComparedRun {
        name: side.name.clone(),
        rank,
        verdict: summary.verdict,
        verdict_reason: summary.reason(),
        target_control_hz: summary.target_control_hz,
        swept: side.swept.clone(),
        is_finished: summary.status.is_none_or(RunStatus::is_finished),
        accepted: summary.accepted.clone(),
        watched_s: summary.watched_s,
        run_id: manifest.map(|manifest| format!("{}-{}", manifest.created_utc, side.name)),
        created_utc: manifest.map(|manifest| manifest.created_utc.clone()),
        source_commit: manifest.and_then(|manifest| manifest.source_commit.clone()),
        source_is_modified: manifest.and_then(|manifest| manifest.source_is_modified),
        machine: summary.environment.as_ref().map(|found| {
            let gpu = found.gpu.as_ref().map(|gpu| format!(", and {gpu}")).unwrap_or_default();
            format!("{} with {}{gpu}", found.cpu, counted(found.cpu_cores, "core"))
        }),
        host: manifest.and_then(|manifest| manifest.host.clone()),
        model: policy.map(|policy| policy.model.clone()),
        backend: policy.map(|policy| policy.backend.clone()),
        device: policy.and_then(|policy| policy.device.clone()),
        precision: policy.and_then(|policy| policy.precision.clone()),
        arithmetic: policy.and_then(|policy| policy.arithmetic),
        weights: policy.and_then(|policy| policy.weights),
        is_emulated: policy.is_some_and(|policy| policy.is_emulated),
        n_steps: summary.variants.iter().filter_map(|row| row.n_steps).sum(),
        failed_steps: summary.variants.iter().filter_map(|row| row.failed_steps).sum(),
        calls_never_started: summary.variants.iter().filter_map(lost_ticks).sum(),
        columns: summary.columns.clone(),
        e2e_ms_mean,
        independent_samples: independent_samples.flatten(),
        e2e_ms_pooled_p50: if is_the_same { median_ms } else { pooled_p50 },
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
        variants: summary.variants.iter().enumerate().map(variant).collect(),
        medians: overall,
        outputs_sha256: agreement::outputs_sha256(&side.stored),
        against,
    }
}
