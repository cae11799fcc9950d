//! The metrics of a step, and their mean, median, p95 and p99 within each sample.

use std::collections::HashMap;

use anyhow::Result;

use super::difference::BySample;
use super::groups::Variant;
use super::{Depth, PerSample, SampleColumn, Statistics};
use crate::settings::Quantiles;
use crate::steps::{Field, Groups, PREFILL_WITHOUT_VISION_MS, Role, Status, Steps};
use crate::threads;

const COUNTS: [Field; 4] = [Field::LInstr, Field::LInput, Field::MultimodalSeqLen, Field::Truncated];

enum Formula<'a> {
    Column(&'a str),
    /// Without a numerator, 1.
    Ratio {
        scale: f64,
        numerator: Option<Field>,
        denominator: Field,
    },
    /// A column less a part of it.
    Without {
        whole: Field,
        part: Field,
    },
}

struct Metric<'a> {
    name: &'a str,
    formula: Formula<'a>,
}

impl<'a> Metric<'a> {
    fn column(name: &'a str) -> Self {
        Self { name, formula: Formula::Column(name) }
    }

    fn ratio(name: &'a str, scale: f64, numerator: Option<Field>, denominator: Field) -> Self {
        Self { name, formula: Formula::Ratio { scale, numerator, denominator } }
    }

    /// Those of every summary, and of the rest those that were measured.
    fn all(steps: &'a Steps, depth: Depth) -> Vec<Self> {
        let mut names = Field::IN_EVERY_SUMMARY.map(Field::name).to_vec();
        for column in steps.columns() {
            if column.role != Role::Label && !names.contains(&column.name.as_str()) {
                names.push(&column.name);
            }
        }
        let is_full = depth == Depth::Full;
        let mut metrics: Vec<Self> = names.iter().copied().map(Self::column).collect();
        if !names.contains(&PREFILL_WITHOUT_VISION_MS) {
            let formula = Formula::Without { whole: Field::PrefillMs, part: Field::VisionMs };
            metrics.push(Self { name: PREFILL_WITHOUT_VISION_MS, formula });
        }
        if is_full {
            metrics.push(Self::ratio(
                "tokenize_us_per_token",
                1000.0,
                Some(Field::TokenizeMs),
                Field::LInput,
            ));
        }
        metrics.push(Self::ratio(
            "decode_tokens_per_sec",
            1000.0,
            Some(Field::DecodeTokens),
            Field::DecodeMs,
        ));
        if is_full {
            metrics.push(Self::ratio("action_chunks_per_sec", 1000.0, None, Field::E2eMs));
        }
        if steps.has(Field::KvTransferMs) {
            metrics.push(Self::ratio(
                "kv_transfer_percent_of_prefill",
                100.0,
                Some(Field::KvTransferMs),
                Field::PrefillMs,
            ));
        }
        metrics
    }

    fn is_measured(&self, steps: &Steps) -> bool {
        match self.formula {
            Formula::Column(name) => !steps.values(name).is_empty(),
            Formula::Ratio { numerator, denominator, .. } => {
                numerator.is_none_or(|field| steps.has(field)) && steps.has(denominator)
            }
            Formula::Without { whole, part } => steps.has(whole) && steps.has(part),
        }
    }

    /// A value for each of `rows`, with NaN for a failed step; `None` if nothing measured it.
    fn values(&self, steps: &Steps, rows: &[usize]) -> Option<Vec<f64>> {
        let each = |value_of_row: &dyn Fn(usize) -> f64| rows.iter().map(|&row| value_of_row(row)).collect();
        let measured = |name: &str| Some(steps.values(name)).filter(|values| !values.is_empty());
        let known = |row: usize, value: f64| {
            if value.is_finite() && steps.status(row) == Status::Ok { value } else { f64::NAN }
        };
        Some(match self.formula {
            Formula::Column(name) => {
                let own_peaks_mb =
                    steps.own_peaks_mb.as_deref().filter(|_| name == Field::PeakHostMemoryMb.name());
                let values = own_peaks_mb.or(measured(name))?;
                each(&|row| known(row, values[row]))
            }
            Formula::Ratio { scale, numerator: None, denominator } => {
                let below = measured(denominator.name())?;
                each(&|row| known(row, scale / below[row]))
            }
            Formula::Ratio { scale, numerator: Some(numerator), denominator } => {
                let (above, below) = (measured(numerator.name())?, measured(denominator.name())?);
                // A step that decodes no token has no rate of tokens.
                let has_rate = |row: usize| numerator != Field::DecodeTokens || above[row] != 0.0;
                each(&|row| {
                    if has_rate(row) { known(row, scale * above[row] / below[row]) } else { f64::NAN }
                })
            }
            Formula::Without { whole, part } => {
                // A log may time its towers beside prefill, and not inside it.
                steps
                    .columns()
                    .iter()
                    .find(|column| column.name == part.name() && column.is_inside(whole.name()))?;
                let (whole, part) = (measured(whole.name())?, measured(part.name())?);
                each(&|row| known(row, whole[row] - part[row]))
            }
        })
    }

    /// For each variant, the statistics of its samples, and its tail if that is over all calls.
    fn aggregate(
        &self,
        steps: &Steps,
        groups: &Groups,
        variants: &[Variant],
        depth: Depth,
        quantiles: Quantiles,
    ) -> Result<Vec<(Statistics<SampleColumn>, Option<Tail>)>> {
        let Some(values) = self.values(steps, groups.all_rows()) else {
            return Ok(vec![Default::default(); variants.len()]);
        };
        let mut tails = vec![None; variants.len()];
        if quantiles == Quantiles::AllCalls {
            for (tail, variant) in tails.iter_mut().zip(variants) {
                *tail = Some(groups.pooled_tail(&values, variant.groups.clone())?);
            }
        }
        Ok(within_samples(values, groups, variants, depth)?.into_iter().zip(tails).collect())
    }
}

/// For each variant, the statistics of its samples.
fn within_samples(
    values: Vec<f64>,
    groups: &Groups,
    variants: &[Variant],
    depth: Depth,
) -> Result<Vec<Statistics<SampleColumn>>> {
    let own = |values: &[f64], variant: &Variant| {
        SampleColumn::from(values.get(variant.groups.clone()).unwrap_or_default())
    };
    if !groups.has_repeats() {
        // Each statistic of a single step is that step's value.
        let shared = |only: SampleColumn| Statistics::<()>::default().map(|()| only.clone());
        return Ok(variants.iter().map(|variant| shared(own(&values, variant))).collect());
    }
    let statistics = match depth {
        Depth::Full => groups.statistics(values)?,
        Depth::Causes | Depth::Verdicts => {
            Statistics { median: groups.medians(values)?, ..Statistics::default() }
        }
    };
    Ok(variants.iter().map(|variant| statistics.map(|values| own(values, variant))).collect())
}

/// The p95 and the p99 of all of a variant's calls.
type Tail = [Option<f64>; 2];

/// One variant's per-sample rows.
pub struct SampleTable<'a> {
    pub steps: &'a Steps,
    pub variant: &'a Variant,
    pub per_sample: PerSample,
    /// By metric. It is empty with `--quantiles per-sample`.
    pub tails: HashMap<String, Tail>,
}

impl<'a> SampleTable<'a> {
    /// One for each variant.
    pub fn all(
        steps: &'a Steps,
        groups: &Groups,
        variants: &'a [Variant],
        depth: Depth,
        quantiles: Quantiles,
    ) -> Result<Vec<Self>> {
        let mut tables = Vec::new();
        for variant in variants {
            let sizes = variant.groups.clone().map(|group| groups.rows(group).len() as f64).collect();
            tables.push(Self {
                steps,
                variant,
                per_sample: PerSample { steps: sizes, ..PerSample::default() },
                tails: HashMap::new(),
            });
        }
        let metrics = Metric::all(steps, depth);
        let aggregate = |metrics: &[Metric]| -> Result<Vec<_>> {
            metrics.iter().map(|metric| metric.aggregate(steps, groups, variants, depth, quantiles)).collect()
        };
        // Only the measured metrics take time, so the two threads get half of those each.
        let measured: Vec<usize> =
            (0..metrics.len()).filter(|&place| metrics[place].is_measured(steps)).collect();
        let (first_half, second_half) =
            metrics.split_at(measured.get(measured.len() / 2).copied().unwrap_or(0));
        let (first_half, second_half) = threads::both(|| aggregate(first_half), || aggregate(second_half));
        for (metric, by_variant) in metrics.iter().zip(first_half?.into_iter().chain(second_half?)) {
            for (table, (statistics, tail)) in tables.iter_mut().zip(by_variant) {
                table.per_sample.metrics.insert(metric.name.into(), statistics);
                table.tails.extend(tail.map(|tail| (metric.name.into(), tail)));
            }
        }
        for field in COUNTS {
            let values = Metric::column(field.name()).values(steps, groups.all_rows());
            let by_variant = match values {
                Some(values) => within_samples(values, groups, variants, Depth::Verdicts)?,
                None => vec![Statistics::default(); variants.len()],
            };
            for (table, statistics) in tables.iter_mut().zip(by_variant) {
                table.per_sample.counts.push((field, statistics.median));
            }
        }
        Ok(tables)
    }

    pub fn medians(&self, metric: &str) -> BySample {
        self.variant
            .sample_keys
            .iter()
            .copied()
            .zip(self.per_sample.medians(metric).iter().copied())
            .collect()
    }

    /// The metric's value in each call that has one, in time order, and the samples of those calls.
    pub fn calls(&self, metric: &str) -> (Vec<f64>, Vec<u32>) {
        let Variant { rows_in_time_order, sample_of_step, .. } = self.variant;
        let metric = Metric::all(self.steps, Depth::Full).into_iter().find(|known| known.name == metric);
        let values = metric.and_then(|metric| metric.values(self.steps, rows_in_time_order));
        let calls = values.unwrap_or_default().into_iter().zip(sample_of_step.iter().copied());
        calls.filter(|(value, _)| !value.is_nan()).unzip()
    }

    pub fn truncated(&self) -> Option<bool> {
        let flags = self.per_sample.count(Field::Truncated);
        flags.iter().any(|flag| !flag.is_nan()).then(|| flags.iter().any(|&flag| flag > 0.0))
    }
}
