//! The median and the p95 of each run of a history.

use vlaprof_verdict::stats::Estimate;

use super::{BLUE, Chart, GREY, ORANGE, Point, SKY, Scale, Series, Shape, Style, Subject, VERMILION};
use crate::compare::ComparedRun;
use crate::compare::trend::{Trend, TrendFigure};

/// No line joins the runs of two histories.
pub fn chart(trend: &Trend, runs: &[ComparedRun], subject: &Subject) -> Option<Chart> {
    let point = |name: &String, figure: TrendFigure| {
        let (run, number) = runs.iter().zip(1..).find(|(run, _)| run.name == *name)?;
        let Estimate { value, .. } =
            if figure == TrendFigure::Median { run.median_ms()? } else { run.e2e_ms_pooled_p95? };
        Some(Point::named(name, f64::from(number), value, None))
    };
    let mut series = Vec::new();
    for (place, history) in trend.histories.iter().enumerate() {
        let figures = [(TrendFigure::P95, SKY), (TrendFigure::Median, BLUE)];
        for (figure, color) in figures {
            let (label, color) = match (place, figure) {
                (0, _) => (figure.as_ref(), color),
                (1, TrendFigure::Median) => ("other histories", GREY),
                _ => ("", GREY),
            };
            let style = if figure == TrendFigure::Median { Style::Curve } else { Style::Line };
            series.push(Series::new(
                label,
                color,
                style,
                history.runs.iter().filter_map(|name| point(name, figure)),
            ));
        }
    }
    let label = match &trend.changes[..] {
        [only] => format!("a change, from {:.24} on", only.run),
        _ => "first run of a change".into(),
    };
    let changes = trend.changes.iter().filter_map(|change| point(&change.run, change.figure));
    series.push(Series { shape: Some(Shape(3)), ..Series::new(label, VERMILION, Style::Markers, changes) });
    let outliers = trend.outliers.iter().filter_map(|outlier| point(&outlier.run, TrendFigure::Median));
    series.push(Series { shape: Some(Shape(1)), ..Series::new("outlier", ORANGE, Style::Markers, outliers) });
    let numbers = (1..=runs.len()).step_by(runs.len().div_ceil(15).max(1));
    let x = Scale {
        ticks: numbers.map(|number| (number as f64, number.to_string())).collect(),
        ..Scale::numbers("run (# in the table)")
    };
    Chart::new("trend", "Latency from run to run", subject, x, Scale::lengths("latency (ms)"))
        .captioned("The median and the p95 of each run, in the order of the table.")
        .with(series)
}
