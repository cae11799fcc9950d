//! The metrics of a step, and their mean, median, p95 and p99 within each sample.

use std::sync::Arc;

use anyhow::Result;

use super::Depth;
use super::difference::BySample;
use super::groups::Variant;
use crate::schema::{Field, PREFILL_WITHOUT_VISION_MS, Role, Status};
use crate::steps::{Groups, Steps};
use crate::threads;

pub const STATISTICS: [&str; 4] = ["mean", "median", "p95", "p99"];
pub const MEDIAN: usize = 1;
pub const P95: usize = 2;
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
        if is_full && !names.contains(&PREFILL_WITHOUT_VISION_MS) {
            let formula = Formula::Without { whole: Field::PrefillMs, part: Field::VisionMs };
            metrics.push(Self { name: PREFILL_WITHOUT_VISION_MS, formula });
        }
        metrics.extend(
            is_full.then(|| {
                Self::ratio("tokenize_us_per_token", 1000.0, Some(Field::TokenizeMs), Field::LInput)
            }),
        );
        metrics.push(Self::ratio(
            "decode_tokens_per_sec",
            1000.0,
            Some(Field::DecodeTokens),
            Field::DecodeMs,
        ));
        metrics.extend(is_full.then(|| Self::ratio("action_chunks_per_sec", 1000.0, None, Field::E2eMs)));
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

    /// Group by group, with NaN for a failed step; `None` if nothing measured it.
    fn values(&self, steps: &Steps, groups: &Groups) -> Option<Vec<f64>> {
        let measured = |name: &str| Some(steps.values(name)).filter(|values| !values.is_empty());
        let known = |row: usize, value: f64| {
            if value.is_finite() && steps.status(row) == Status::Ok { value } else { f64::NAN }
        };
        Some(match self.formula {
            Formula::Column(name) => {
                let values = measured(name)?;
                groups.values(|row| known(row, values[row]))
            }
            Formula::Ratio { scale, numerator: None, denominator } => {
                let below = measured(denominator.name())?;
                groups.values(|row| known(row, scale / below[row]))
            }
            Formula::Ratio { scale, numerator: Some(numerator), denominator } => {
                let (above, below) = (measured(numerator.name())?, measured(denominator.name())?);
                // A step that decodes no token has no rate of tokens.
                let has_rate = |row: usize| numerator != Field::DecodeTokens || above[row] != 0.0;
                groups.values(|row| {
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
                groups.values(|row| known(row, whole[row] - part[row]))
            }
        })
    }

    /// For each variant, the [`STATISTICS`] of its samples.
    fn within_samples(
        &self,
        steps: &Steps,
        groups: &Groups,
        variants: &[Variant],
        depth: Depth,
    ) -> Result<Vec<[SampleColumn; 4]>> {
        let Some(values) = self.values(steps, groups) else {
            return Ok(vec![Default::default(); variants.len()]);
        };
        let own = |values: &[f64], variant: &Variant| {
            SampleColumn::from(values.get(variant.groups.clone()).unwrap_or_default())
        };
        if !groups.has_repeats() {
            let shared = |only: SampleColumn| std::array::from_fn(|_| only.clone());
            return Ok(variants.iter().map(|variant| shared(own(&values, variant))).collect());
        }
        let mut statistics: [Vec<f64>; 4] = Default::default();
        match depth {
            Depth::Full => {
                statistics[0] = groups.means(values.clone())?;
                statistics[MEDIAN..].swap_with_slice(&mut groups.quantiles(values, &[0.5, 0.95, 0.99])?);
            }
            Depth::Verdicts | Depth::Settling => {
                statistics[MEDIAN] = groups.quantiles(values, &[0.5])?.remove(0)
            }
        }
        Ok(variants.iter().map(|variant| statistics.each_ref().map(|values| own(values, variant))).collect())
    }
}

/// One value for each sample of a variant, NaN where a sample has none; empty if nothing measured it.
pub type SampleColumn = Arc<[f64]>;

/// One variant's per-sample rows.
pub struct SampleTable<'a> {
    pub steps: &'a Steps,
    pub variant: &'a Variant,
    sizes: SampleColumn,
    metrics: Vec<(&'a str, [SampleColumn; 4])>,
    counts: Vec<(Field, SampleColumn)>,
}

impl<'a> SampleTable<'a> {
    /// One for each variant.
    pub fn all(
        steps: &'a Steps,
        groups: &Groups,
        variants: &'a [Variant],
        depth: Depth,
    ) -> Result<Vec<Self>> {
        let empty = |variant: &'a Variant| {
            let sizes = variant.groups.clone().map(|group| groups.rows(group).len() as f64).collect();
            Self { steps, variant, sizes, metrics: Vec::new(), counts: Vec::new() }
        };
        let mut tables: Vec<Self> = variants.iter().map(empty).collect();
        let metrics = Metric::all(steps, depth);
        let every_other = |first: usize| -> Result<Vec<_>> {
            metrics
                .iter()
                .skip(first)
                .step_by(2)
                .map(|metric| metric.within_samples(steps, groups, variants, depth))
                .collect()
        };
        let (even, odd) = threads::both(|| every_other(0), || every_other(1));
        let mut halves = [even?.into_iter(), odd?.into_iter()];
        for (index, metric) in metrics.iter().enumerate() {
            for (table, columns) in tables.iter_mut().zip(halves[index % 2].next().unwrap_or_default()) {
                table.metrics.push((metric.name, columns));
            }
        }
        for field in COUNTS {
            let by_variant =
                Metric::column(field.name()).within_samples(steps, groups, variants, Depth::Verdicts)?;
            for (table, columns) in tables.iter_mut().zip(by_variant) {
                table.counts.push((field, columns[MEDIAN].clone()));
            }
        }
        Ok(tables)
    }

    pub fn statistics(&self) -> &[(&'a str, [SampleColumn; 4])] {
        &self.metrics
    }

    pub fn column(&self, metric: &str, statistic: usize) -> &[f64] {
        let found = self.metrics.iter().find(|(name, _)| *name == metric);
        found.map_or(&[], |(_, columns)| &columns[statistic])
    }

    pub fn medians(&self, metric: &str) -> BySample {
        self.variant.sample_keys.iter().copied().zip(self.column(metric, MEDIAN).iter().copied()).collect()
    }

    /// Each sample's token count, or its truncation flag.
    pub fn count(&self, field: Field) -> &[f64] {
        self.counts.iter().find(|(known, _)| *known == field).map_or(&[], |(_, column)| column)
    }

    pub fn truncated(&self) -> Option<bool> {
        let flags = self.count(Field::Truncated);
        flags.iter().any(|flag| !flag.is_nan()).then(|| flags.iter().any(|&flag| flag > 0.0))
    }

    /// The columns of `per_sample.csv`.
    pub fn columns(&self) -> Vec<(String, SampleColumn)> {
        let mut all = vec![("n_steps".to_owned(), self.sizes.clone())];
        all.extend(self.counts.iter().map(|(field, column)| (field.name().to_owned(), column.clone())));
        for (metric, columns) in &self.metrics {
            all.extend(
                STATISTICS
                    .iter()
                    .zip(columns)
                    .map(|(name, column)| (format!("{metric}_{name}"), column.clone())),
            );
        }
        all
    }
}
