//! How much a metric grows with each token.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_seeds::stream;
use vlaprof_verdict::stats::fit::{Line, Point};
use vlaprof_verdict::stats::level::{drift_share, with_drift};

use super::metrics::SampleTable;
use super::{HEADLINE_METRICS, PerSample};
use crate::settings::VerdictSettings;
use crate::steps::Field;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Slope {
    pub metric: String,
    pub per_token: Option<f64>,
    pub per_100_tokens: Option<f64>,
    pub n: usize,
    pub per_unit: Option<f64>,
    pub intercept: Option<f64>,
    pub r2: Option<f64>,
    pub ci95_low: Option<f64>,
    pub ci95_high: Option<f64>,
}

impl Slope {
    /// Whether its confidence interval leaves out zero.
    pub fn is_clear(&self) -> bool {
        self.ci95_low.zip(self.ci95_high).is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }
}

pub fn overall(tables: &[SampleTable], is_by_length: bool, settings: &VerdictSettings) -> Vec<Slope> {
    let tables: Vec<&SampleTable> = tables.iter().collect();
    HEADLINE_METRICS.par_iter().map(|metric| fit(&tables, metric, "", is_by_length, settings)).collect()
}

/// What a fit needs of one variant.
#[derive(Clone, Copy)]
pub struct SlopeSamples<'a> {
    pub keys: &'a [u32],
    pub per_sample: &'a PerSample,
    pub axis_value: Option<f64>,
}

/// The line through the per-sample medians of `tables`. `scope` names their random stream.
pub fn fit(
    tables: &[&SampleTable],
    metric: &str,
    scope: &str,
    is_by_length: bool,
    settings: &VerdictSettings,
) -> Slope {
    let variants: Vec<SlopeSamples> = tables
        .iter()
        .map(|table| SlopeSamples {
            keys: &table.variant.sample_keys,
            per_sample: &table.per_sample,
            axis_value: table.variant.axis_value,
        })
        .collect();
    let name = format!("{metric}_median");
    let (by_tokens, by_axis) = (points(&variants, metric, true), points(&variants, metric, false));
    // On another axis the prompt's length is no cause, and the fit's details are those of the line per unit.
    let n = if is_by_length { by_tokens.len() } else { by_axis.len() };
    let (token_line, axis_line) =
        (Line::through(&by_tokens).filter(|_| is_by_length), Line::through(&by_axis));
    let line = if is_by_length { &token_line } else { &axis_line }.as_ref();
    let interval =
        line.and_then(|line| interval(line, &variants, metric, scope, settings.bootstrap, settings.seed));
    Slope {
        metric: name,
        per_token: token_line.as_ref().map(|line| line.slope),
        per_100_tokens: token_line.as_ref().map(|line| 100.0 * line.slope),
        n,
        per_unit: axis_line.as_ref().map(|line| line.slope),
        intercept: line.map(|line| line.intercept),
        r2: line.and_then(|line| line.r2),
        ci95_low: interval.map(|(low, _)| low),
        ci95_high: interval.map(|(_, high)| high),
    }
}

/// The confidence interval of the slope of a `line` through the points of `variants`.
pub fn interval(
    line: &Line,
    variants: &[SlopeSamples],
    metric: &str,
    scope: &str,
    draws: usize,
    seed: u64,
) -> Option<(f64, f64)> {
    let mut rng = stream(seed, &[scope, "slope", &format!("{metric}_median")]);
    let of_samples = line.slope_interval(draws, &mut rng)?;
    Some(with_drift(line.slope, of_samples, drift_share(variants.first()?.per_sample.medians(metric))))
}

/// A truncated sample is left out: the policy did not see the length that it stands for.
pub fn points(variants: &[SlopeSamples], metric: &str, is_by_tokens: bool) -> Vec<Point> {
    let mut points = Vec::new();
    for variant in variants {
        let truncated = variant.per_sample.count(Field::Truncated);
        // A table from elsewhere may give only the instruction's length, or only the variant's.
        let lengths = [Field::LInput, Field::LInstr].map(|field| variant.per_sample.count(field));
        let tokens = lengths.into_iter().find(|column| is_by_tokens && !column.is_empty());
        for (sample, (&cluster, &y)) in
            variant.keys.iter().zip(variant.per_sample.medians(metric)).enumerate()
        {
            let is_whole = !truncated.get(sample).is_some_and(|&flag| flag > 0.0);
            let x = tokens.map_or(variant.axis_value, |tokens| Some(tokens[sample]));
            points.extend(x.filter(|x| is_whole && !x.is_nan() && !y.is_nan()).map(|x| Point {
                cluster,
                x,
                y,
            }));
        }
    }
    points
}
