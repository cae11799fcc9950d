//! What an analysis gives beside the summary. None of it is stored.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Statistics, Summary};
use crate::analysis::queue::QueueTick;
use crate::analysis::windows::Windows;
use crate::findings::Finding;
use crate::steps::{Field, SentCommand};

/// A summary, with the detail that only tables and plots use.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub summary: Summary,
    /// In the order of the summary's variants; empty when only a summary was given.
    pub details: Vec<VariantDetail>,
    /// The measured rows of all variants, in time order.
    pub rows: Vec<usize>,
    /// By sample key; empty when every row is its own sample.
    pub sample_ids: Arc<[Arc<str>]>,
    pub windows: Windows,
    /// The dimension that jumps most, around its largest jump.
    pub jump_trace: Vec<(SentCommand, f64)>,
    /// The verdict is a fail that is clear enough to stop a run on.
    pub is_settled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct VariantDetail {
    /// Each sample's number in the steps.
    pub sample_keys: Vec<u32>,
    /// The measured rows, in time order.
    pub rows: Vec<usize>,
    /// Also those that `--accept` overrules.
    pub doubts: Vec<Finding>,
    pub per_sample: PerSample,
    pub sorted_latencies_ms: Vec<f64>,
    /// The start of the queue replay, tick by tick.
    pub queue_trace: Vec<QueueTick>,
}

/// One value for each sample of a variant, NaN where a sample has none; empty if nothing measured it.
pub type SampleColumn = Arc<[f64]>;

/// A variant's rows of `per_sample.csv`.
#[derive(Clone, Debug, Default)]
pub struct PerSample {
    pub steps: SampleColumn,
    /// The token counts, and the flag of truncation.
    pub counts: Vec<(Field, SampleColumn)>,
    pub metrics: IndexMap<String, Statistics<SampleColumn>>,
}

impl PerSample {
    pub fn medians(&self, metric: &str) -> &[f64] {
        self.metrics.get(metric).map_or(&[], |statistics| &statistics.median)
    }

    pub fn count(&self, field: Field) -> &[f64] {
        self.counts.iter().find(|(known, _)| *known == field).map_or(&[], |(_, column)| column)
    }
}

impl Analysis {
    /// [`Summary::deciding_variant`], with its detail.
    pub fn deciding_variant(&self) -> Option<(&super::VariantSummary, &VariantDetail)> {
        let id = &self.summary.deciding_variant()?.variant_id;
        self.summary.variants.iter().zip(&self.details).find(|(row, _)| row.variant_id == *id)
    }
}
