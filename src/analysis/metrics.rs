//! The metrics of a step, and their mean, median, p95 and p99 within each sample.

use std::sync::Arc;

use rayon::prelude::*;

use super::difference::BySample;
use super::groups::Variant;
use crate::schema::{Field, Status, Steps};
use crate::stats;

pub const STATISTICS: [&str; 4] = ["mean", "median", "p95", "p99"];
pub const MEDIAN: usize = 1;
pub const P95: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Read(Field),
    TokenizeUsPerToken,
    DecodeTokensPerSec,
    ActionChunksPerSec,
    KvTransferPercentOfPrefill,
}

impl Metric {
    /// Those of every summary, and of the rest those that were measured.
    fn all(steps: &Steps) -> impl Iterator<Item = Metric> {
        let always = Field::TokenizeMs as usize..=Field::KvCacheMb as usize;
        let is_metric = move |field: &&Field| {
            always.contains(&(**field as usize)) || (**field as usize > *always.end() && steps.has(**field))
        };
        let derived = [Self::TokenizeUsPerToken, Self::DecodeTokensPerSec, Self::ActionChunksPerSec];
        Field::ALL
            .iter()
            .filter(is_metric)
            .map(|&field| Self::Read(field))
            .chain(derived)
            .chain(steps.has(Field::KvTransferMs).then_some(Self::KvTransferPercentOfPrefill))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read(field) => field.name(),
            Self::TokenizeUsPerToken => "tokenize_us_per_token",
            Self::DecodeTokensPerSec => "decode_tokens_per_sec",
            Self::ActionChunksPerSec => "action_chunks_per_sec",
            Self::KvTransferPercentOfPrefill => "kv_transfer_percent_of_prefill",
        }
    }

    fn source(self) -> Field {
        match self {
            Self::Read(field) => field,
            Self::TokenizeUsPerToken => Field::TokenizeMs,
            Self::DecodeTokensPerSec => Field::DecodeMs,
            Self::ActionChunksPerSec => Field::E2eMs,
            Self::KvTransferPercentOfPrefill => Field::KvTransferMs,
        }
    }

    fn value(self, steps: &Steps, row: usize) -> Option<f64> {
        let source = steps.get(self.source(), row).filter(|_| steps.statuses[row] == Status::Ok)?;
        let value = match self {
            Self::Read(_) => source,
            Self::TokenizeUsPerToken => 1000.0 * source / steps.get(Field::LInput, row)?,
            Self::DecodeTokensPerSec => {
                1000.0 * steps.get(Field::DecodeTokens, row).filter(|&n| n > 0.0)? / source
            }
            Self::ActionChunksPerSec => 1000.0 / source,
            Self::KvTransferPercentOfPrefill => 100.0 * source / steps.get(Field::PrefillMs, row)?,
        };
        value.is_finite().then_some(value)
    }
}

/// One value for each sample of a variant, NaN where a sample has none; empty if nothing measured it.
pub type SampleColumn = Arc<[f64]>;

/// One variant's per-sample rows.
pub struct SampleTable<'a> {
    pub steps: &'a Steps,
    pub variant: &'a Variant,
    metrics: Vec<(Metric, [SampleColumn; 4])>,
    counts: Vec<(Field, SampleColumn)>,
}

impl<'a> SampleTable<'a> {
    pub fn new(steps: &'a Steps, variant: &'a Variant) -> Self {
        let metrics: Vec<Metric> = Metric::all(steps).collect();
        let metrics =
            metrics.into_par_iter().map(|metric| (metric, within_samples(steps, variant, metric))).collect();
        let counts = [Field::LInstr, Field::LInput, Field::MultimodalSeqLen, Field::Truncated];
        let counts =
            counts.map(|field| (field, within_samples(steps, variant, Metric::Read(field))[MEDIAN].clone()));
        Self { steps, variant, metrics, counts: counts.into() }
    }

    pub fn statistics(&self) -> &[(Metric, [SampleColumn; 4])] {
        &self.metrics
    }

    pub fn column(&self, field: Field, statistic: usize) -> &[f64] {
        let found = self.metrics.iter().find(|(metric, _)| *metric == Metric::Read(field));
        found.map_or(&[], |(_, columns)| &columns[statistic])
    }

    pub fn medians(&self, field: Field) -> BySample {
        self.variant.sample_keys.iter().copied().zip(self.column(field, MEDIAN).iter().copied()).collect()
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
        let sizes = self.variant.samples().map(|rows| rows.len() as f64).collect();
        let counts = self.counts.iter().map(|(field, column)| (field.name().to_owned(), column.clone()));
        let named = self.metrics.iter().flat_map(|(metric, columns)| {
            STATISTICS
                .iter()
                .zip(columns)
                .map(|(name, column)| (format!("{}_{name}", metric.name()), column.clone()))
        });
        std::iter::once(("n_steps".to_owned(), sizes)).chain(counts).chain(named).collect()
    }
}

fn within_samples(steps: &Steps, variant: &Variant, metric: Metric) -> [SampleColumn; 4] {
    if !steps.has(metric.source()) {
        return Default::default();
    }
    if !variant.has_repeats() {
        let only: SampleColumn =
            variant.samples().map(|rows| metric.value(steps, rows[0]).unwrap_or(f64::NAN)).collect();
        return std::array::from_fn(|_| only.clone());
    }
    let mut columns: [Vec<f64>; 4] = std::array::from_fn(|_| Vec::with_capacity(variant.sample_keys.len()));
    let mut repeats = Vec::new();
    for rows in variant.samples() {
        repeats.clear();
        repeats.extend(rows.iter().filter_map(|&row| metric.value(steps, row)));
        repeats.sort_unstable_by(f64::total_cmp);
        columns[0].push(repeats.iter().sum::<f64>() / repeats.len() as f64);
        for (column, share) in columns[1..].iter_mut().zip([0.5, 0.95, 0.99]) {
            column.push(stats::quantile(&repeats, share).unwrap_or(f64::NAN));
        }
    }
    columns.map(SampleColumn::from)
}
