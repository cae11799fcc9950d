//! Latency along a swept axis, with a curve for each run.

use vlaprof_verdict::stats::sorted;

use super::shapes::SHAPE_COUNT;
use super::{Chart, INK, Point, RGBColor, Scale, Series, Shape, Style, Subject, plain};
use crate::compare::curves::{Curve, CurvePoint, Curves};
use crate::report::pages::axis_words;

/// Each is dark enough to print in grey, and none is a stage's colour.
const COLORS: [RGBColor; 4] = [INK, RGBColor(125, 95, 215), RGBColor(145, 145, 40), RGBColor(190, 45, 90)];

pub fn chart(curves: &Curves, subject: &Subject) -> Option<Chart> {
    let runs = &curves.runs[..curves.runs.len().min(SHAPE_COUNT)];
    let place = |axis_value: f64| if curves.is_logarithmic { axis_value.log2() } else { axis_value };
    let curve = |(index, run): (usize, &Curve)| {
        let point = |point: &CurvePoint| {
            let median = point.e2e_ms_median;
            Point::named(&plain(point.axis_value), place(point.axis_value), median.value, median.interval())
        };
        let series =
            Series::new(&run.name, COLORS[index % COLORS.len()], Style::Curve, run.points.iter().map(point));
        Series { shape: Some(Shape(index)), ..series }
    };
    let mut series: Vec<Series> = runs.iter().enumerate().map(curve).collect();
    let mut budgets_ms = sorted(runs.iter().map(|run| run.budget_ms));
    budgets_ms.dedup();
    for &budget_ms in &budgets_ms {
        let mut budget = Series::budget(budget_ms);
        // Only one budget can stand beyond a break in the axis.
        if budgets_ms.len() > 1 {
            let names: Vec<&str> =
                runs.iter().filter(|run| run.budget_ms == budget_ms).map(|run| run.name.as_str()).collect();
            budget = Series {
                label: format!("{}, of {}", budget.label, names.join(", ")),
                style: Style::Rule,
                ..budget
            };
        }
        series.push(budget);
    }

    let mut values = sorted(runs.iter().flat_map(|run| &run.points).map(|point| point.axis_value));
    values.dedup();
    let axis = axis_words(&curves.axis);
    let mut title = format!("The latency of each run by {axis}");
    if runs.len() < curves.runs.len() {
        title += &format!(": the first {} of {} runs", runs.len(), curves.runs.len());
    }
    let label = axis + if curves.is_logarithmic { " (logarithmic)" } else { "" };
    let x = Scale {
        ticks: values.into_iter().map(|value| (place(value), plain(value))).collect(),
        ..Scale::numbers(label)
    };
    Chart::new("curves", title, subject, x, Scale::lengths("median latency (ms)"))
        .captioned("Each run's median latency, with its 95% confidence interval, and the budget.")
        .with(series)
}
