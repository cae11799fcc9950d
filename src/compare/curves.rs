//! Runs that swept the same axis: a curve for each, its slopes, and how they differ from its baseline's.

use std::collections::HashMap;

use serde::Serialize;
use vlaprof_seeds::stream;
use vlaprof_verdict::gate::MIN_ROUNDS;
use vlaprof_verdict::stats::Estimate;
use vlaprof_verdict::stats::fit::{Line, Point};

use super::samples::keys_in_baseline;
use super::{Against, CompareOptions, ComparedRun, Side, VariantFigures};
use crate::analysis::VariantSummary;
use crate::analysis::slopes::{SlopeSamples, interval, points};
use crate::settings::LENGTH_AXIS;
use crate::steps::Field;

#[derive(Clone, Debug, Serialize)]
pub struct Curves {
    pub axis: String,
    #[serde(skip)]
    pub is_logarithmic: bool,
    pub runs: Vec<Curve>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Curve {
    pub name: String,
    pub budget_ms: f64,
    pub target_control_hz: f64,
    /// The fewest of any point.
    pub n_samples: usize,
    /// In the order of the axis.
    pub points: Vec<CurvePoint>,
    /// Of the whole step, and of the part of prefill that shows the axis's effect best.
    pub slopes: Vec<CurveSlope>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CurvePoint {
    pub axis_value: f64,
    pub e2e_ms_median: Estimate,
}

/// In ms for 100 tokens, or for one unit of any other axis.
#[derive(Clone, Debug, Serialize)]
pub struct CurveSlope {
    pub metric: &'static str,
    pub slope_ms: Estimate,
    /// This run's slope less its baseline's.
    pub difference_ms: Option<Estimate>,
}

impl Curve {
    pub fn slope_of(&self, metric: &str) -> Option<&CurveSlope> {
        self.slopes.iter().find(|slope| slope.metric == metric)
    }
}

/// `None` unless two runs swept the axis of the first that swept any, or the only run swept one.
pub fn find(sides: &[Side], runs: &[ComparedRun], options: &CompareOptions) -> Option<Curves> {
    let first = &sides.iter().find(|side| has_swept(side))?.analysis.summary;
    let is_on_the_axis = |side: &Side| has_swept(side) && side.analysis.summary.axis == first.axis;
    let mut metrics = vec![Field::E2eMs.name(), first.leading_prefill_metric()];
    metrics.retain(|metric| first.variants.iter().any(|row| row.median(metric).is_some()));
    let curve = |(side, run): (&Side, &ComparedRun)| {
        let against = run.against.as_ref().and_then(|against| {
            Some((
                sides.iter().find(|other| other.name == against.baseline && is_on_the_axis(other))?,
                against,
            ))
        });
        let point = |(row, figures): (&VariantSummary, &VariantFigures)| {
            Some(CurvePoint {
                axis_value: row.axis_value?,
                e2e_ms_median: *figures.medians.get(Field::E2eMs.name())?,
            })
        };
        Curve {
            name: side.name.clone(),
            budget_ms: side.analysis.summary.budget_ms,
            target_control_hz: run.target_control_hz,
            n_samples: run.variants.iter().map(|variant| variant.n_samples).min().unwrap_or(0),
            points: side.analysis.summary.variants.iter().zip(&run.variants).filter_map(point).collect(),
            slopes: metrics.iter().filter_map(|metric| slope(side, against, metric, options)).collect(),
        }
    };
    let curves: Vec<Curve> =
        sides.iter().zip(runs).filter(|(side, _)| is_on_the_axis(side)).map(curve).collect();
    let is_logarithmic = first.plot.x_scale == "log"
        && curves.iter().flat_map(|curve| &curve.points).all(|point| point.axis_value > 0.0);
    (curves.len() > 1 || sides.len() == 1).then(|| Curves {
        axis: first.axis.clone(),
        is_logarithmic,
        runs: curves,
    })
}

fn has_swept(side: &Side) -> bool {
    let rows = &side.analysis.summary.variants;
    rows.len() > 1 && rows.is_sorted_by(|a, b| a.axis_value.is_some() && a.axis_value < b.axis_value)
}

fn samples_of(side: &Side) -> Vec<SlopeSamples<'_>> {
    let rows = side.analysis.summary.variants.iter().zip(&side.analysis.details);
    rows.map(|(row, detail)| SlopeSamples {
        keys: &detail.sample_keys,
        per_sample: &detail.per_sample,
        axis_value: row.axis_value,
    })
    .collect()
}

/// For each variant's id, the points that the run's own report fits.
fn points_by_variant<'a>(side: &'a Side, metric: &str) -> Vec<(&'a str, Vec<Point>)> {
    let summary = &side.analysis.summary;
    let rows = summary.variants.iter().zip(samples_of(side));
    rows.map(|(row, samples)| {
        (row.variant_id.as_str(), points(&[samples], metric, summary.axis == LENGTH_AXIS))
    })
    .collect()
}

/// The same as in the run's own report.
fn own_slope(side: &Side, metric: &str, options: &CompareOptions) -> Option<Estimate> {
    let (summary, variants) = (&side.analysis.summary, samples_of(side));
    if summary.axis == LENGTH_AXIS && summary.policy.as_ref().is_some_and(|policy| policy.takes_no_text) {
        return None;
    }
    let line = Line::through(&points(&variants, metric, summary.axis == LENGTH_AXIS))?;
    Some(Estimate::new(line.slope, interval(&line, &variants, metric, "", options.draws, options.seed)))
}

fn slope_of_rises(rises: &[Point], metric: &str, options: &CompareOptions) -> Option<Estimate> {
    let line = Line::through(rises)?;
    let mut rng = stream(options.seed, &["", "slope", &format!("{metric}_median")]);
    Some(Estimate::new(line.slope, line.slope_interval(options.draws, &mut rng)))
}

fn slope(
    side: &Side,
    against: Option<(&Side, &Against)>,
    metric: &'static str,
    options: &CompareOptions,
) -> Option<CurveSlope> {
    let own = own_slope(side, metric, options)?;
    let difference =
        against.and_then(|(baseline, against)| difference(side, own, baseline, against, metric, options));
    let units = if side.analysis.summary.axis == LENGTH_AXIS { 100.0 } else { 1.0 };
    let scaled = |slope: Estimate| {
        Estimate::new(units * slope.value, slope.interval().map(|(low, high)| (units * low, units * high)))
    };
    Some(CurveSlope { metric, slope_ms: scaled(own), difference_ms: difference.map(scaled) })
}

fn difference(
    side: &Side,
    own: Estimate,
    baseline: &Side,
    against: &Against,
    metric: &str,
    options: &CompareOptions,
) -> Option<Estimate> {
    let before = own_slope(baseline, metric, options)?;
    let half_width = |slope: Estimate| slope.interval().map(|(low, high)| (high - low) / 2.0);
    let of_samples = match rises(baseline, side, metric).filter(|_| against.paired) {
        Some(rises) => slope_of_rises(&rises, metric, options).and_then(half_width),
        None => half_width(own).zip(half_width(before)).map(|(own, before)| own.hypot(before)),
    };
    // A run that is a few percent slower as a whole has a steeper slope by as much.
    let of_runs = against.noise_margin * own.value.abs().max(before.value.abs());
    let margin = of_samples.map(|of_samples| {
        if against.rounds >= MIN_ROUNDS { of_samples.max(of_runs) } else { of_samples + of_runs }
    });
    let value = own.value - before.value;
    Some(Estimate::new(value, margin.map(|margin| (value - margin, value + margin))))
}

/// Each point of `side` less its like in the baseline. `None` unless both have the same points.
fn rises(baseline: &Side, side: &Side, metric: &str) -> Option<Vec<Point>> {
    let mut before = HashMap::new();
    for (variant_id, points) in points_by_variant(baseline, metric) {
        before.extend(points.into_iter().map(|point| ((variant_id, point.cluster), point)));
    }
    let (keys, mut rises) = (keys_in_baseline(baseline, side), Vec::new());
    for (variant_id, points) in points_by_variant(side, metric) {
        for point in points {
            let like = before.get(&(variant_id, (*keys.get(point.cluster as usize)?)?))?;
            rises.push(Point { y: point.y - like.y, ..point });
        }
    }
    (rises.len() == before.len()).then_some(rises)
}
