//! The table of lengths by runs, and what their slopes show.

use vlaprof_verdict::stats::sorted;

use crate::compare::ComparedRun;
use crate::compare::curves::{Curve, Curves};
use crate::report::page::{Column, Table, shown};
use crate::report::pages::slopes::step_words;
use crate::report::pages::{axis_words, metric_words};
use crate::text::number::plain;

enum Line {
    Point(f64),
    Slope(&'static str),
    Difference(&'static str),
    TargetRate,
    Samples,
}

impl Line {
    fn name(&self) -> String {
        match *self {
            Self::Point(axis_value) => plain(axis_value),
            Self::Slope(metric) => format!("slope of {}", metric_words(metric)),
            Self::Difference(_) => "difference in slope".into(),
            Self::TargetRate => "target rate, Hz".into(),
            Self::Samples => "samples".into(),
        }
    }

    fn of(&self, curve: &Curve) -> Option<String> {
        Some(match *self {
            Self::Point(axis_value) => {
                shown(&curve.points.iter().find(|point| point.axis_value == axis_value)?.e2e_ms_median)
            }
            Self::Slope(metric) => shown(&curve.slope_of(metric)?.slope_ms),
            Self::Difference(metric) => shown(&curve.slope_of(metric)?.difference_ms?),
            Self::TargetRate => plain(curve.target_control_hz),
            Self::Samples => curve.n_samples.to_string(),
        })
    }
}

/// More runs than fit side by side go into further tables.
pub fn tables(curves: &Curves, runs_side_by_side: usize) -> Vec<Table> {
    let mut values = sorted(curves.runs.iter().flat_map(|curve| &curve.points).map(|point| point.axis_value));
    values.dedup();
    let mut lines: Vec<Line> = values.into_iter().map(Line::Point).collect();
    let slopes = curves.runs.iter().map(|curve| &curve.slopes).max_by_key(|slopes| slopes.len());
    lines.extend(
        slopes
            .into_iter()
            .flatten()
            .flat_map(|slope| [Line::Slope(slope.metric), Line::Difference(slope.metric)]),
    );
    lines.retain(|line| curves.runs.iter().any(|curve| line.of(curve).is_some()));
    lines.extend([Line::TargetRate, Line::Samples]);
    let axis = axis_words(&curves.axis);
    let table = |runs: &[Curve]| {
        let cells: Vec<_> = runs.iter().map(|curve| move |line: &Line| line.of(curve)).collect();
        let first: Column<Line> = (&axis, &|line| Some(line.name()));
        let others = runs.iter().zip(&cells).map(|(curve, cell)| -> Column<Line> { (&curve.name, cell) });
        let columns: Vec<Column<Line>> = [first].into_iter().chain(others).collect();
        let title = format!("Median latency by {axis}, in ms [95% confidence interval]");
        let key = format!(
            "A slope is the added time for {}, in ms. The difference in slope is relative to the baseline.",
            step_words(&curves.axis)
        );
        Table { key, is_never_cut: true, ..Table::of(title, &lines, &columns) }
    };
    curves.runs.chunks(runs_side_by_side).map(table).collect()
}

/// For each run, the difference of its clearest slope, and whether that difference is clear.
pub fn slope_sentences(curves: &Curves, runs: &[ComparedRun]) -> Vec<(String, bool)> {
    let sentence = |curve: &Curve| {
        let baseline = &runs.iter().find(|run| run.name == curve.name)?.against.as_ref()?.baseline;
        let (metric, difference) = curve
            .slopes
            .iter()
            .rev()
            .find_map(|slope| Some((metric_words(slope.metric), slope.difference_ms?)))?;
        let claim = match difference.interval() {
            Some((low, _)) if low > 0.0 => "is steeper than",
            Some((_, high)) if high < 0.0 => "is flatter than",
            _ => "is not shown to differ from that",
        };
        let is_clear = difference.interval().is_some_and(|(low, high)| low > 0.0 || high < 0.0);
        let text = format!(
            "In {}, the slope of {metric} {claim} in {baseline}: the difference is {} ms for {}.",
            curve.name,
            shown(&difference),
            step_words(&curves.axis)
        );
        Some((text, is_clear))
    };
    curves.runs.iter().filter_map(sentence).collect()
}
