//! Prefill's samples, and the line through them.

use super::sweep::SweepPlots;
use super::{BLUE, Chart, GREY, INK, Point, Scale, Series, Style, Topic};
use crate::analysis::VariantSummary;
use crate::report::page::with_interval;
use crate::report::pages::metric_words;
use crate::settings::LENGTH_AXIS;

const MOST_DOTS: usize = 600;

pub fn chart(sweep: &SweepPlots) -> Option<Chart> {
    let metric = sweep.summary.leading_prefill_metric();
    let words = metric_words(metric);
    let mut medians = sweep.medians("median", BLUE, metric);
    if medians.style == Style::Curve {
        medians.style = Style::Markers;
    }
    let fit = fit(sweep, metric);
    let (dots, stride) = samples(sweep, metric);
    let shown = match stride {
        0 => "Medians".to_owned(),
        1 => "A dot for each sample".to_owned(),
        _ => format!("A dot for one sample in {stride}"),
    };
    let has_band = fit.as_ref().is_some_and(|[band, _]| !band.points.is_empty());
    let band = if has_band { ", and the fitted slope's 95% confidence interval as a band" } else { "" };
    let caption = sweep.caption(&(shown + band), "whiskers are the medians' 95% confidence intervals");
    let title = format!("The time of {words}");
    let is_clear = sweep.summary.slope_of(metric).is_some_and(|slope| slope.is_clear());
    sweep
        .chart("prefill_fit", title, Scale::numbers(format!("{words} (ms)")))
        .on(Topic::Slopes)
        .shown_if(is_clear)
        .captioned(caption)
        .with([dots].into_iter().chain(fit.into_iter().flatten()).chain([medians]))
}

/// Also how many samples there are to a dot.
fn samples(sweep: &SweepPlots, metric: &str) -> (Series, usize) {
    let all = || {
        sweep.details.iter().zip(&sweep.places).flat_map(|(detail, &x)| {
            detail
                .per_sample
                .medians(metric)
                .iter()
                .filter(|ms| !ms.is_nan())
                .map(move |&ms| Point::at(x, ms))
        })
    };
    let stride = all().count().div_ceil(MOST_DOTS);
    (Series::new("a sample", GREY, Style::Dots, all().step_by(stride.max(1))), stride)
}

/// The slope's interval, as a fan about the samples' mean, and then the line. The line is fitted to the prompt's
/// tokens, and drawn at the variants' places.
fn fit(sweep: &SweepPlots, metric: &str) -> Option<[Series; 2]> {
    let slope = sweep.summary.slope_of(metric).filter(|_| sweep.has_axis)?;
    let is_by_length = sweep.summary.axis == LENGTH_AXIS;
    let rise_ms = if is_by_length { slope.per_token? } else { slope.per_unit? };
    let cause = |row: &VariantSummary| {
        row.input_tokens.or(row.instruction_tokens).filter(|_| is_by_length).or(row.axis_value)
    };
    let fitted: Vec<(&VariantSummary, f64, f64)> = sweep
        .variants()
        .filter(|(row, _)| row.truncated != Some(true) && row.median(metric).is_some())
        .filter_map(|(row, x)| Some((row, x, cause(row)?)))
        .collect();
    let mean = |value: &dyn Fn(&VariantSummary) -> Option<f64>| {
        let weight = |row: &VariantSummary| row.n_samples.unwrap_or(1) as f64;
        let total: f64 = fitted.iter().filter_map(|(row, ..)| Some(weight(row) * value(row)?)).sum();
        total / fitted.iter().map(|(row, ..)| weight(row)).sum::<f64>()
    };
    let centre = mean(&cause);
    // Another tool's summary gives no intercept, and the line then goes through the mean of the medians.
    let centre_ms =
        slope.intercept.map_or_else(|| mean(&|row| row.median(metric)), |ms| ms + rise_ms * centre);
    let interval = slope.ci95_low.zip(slope.ci95_high);
    let point = |&(_, x, cause): &(&VariantSummary, f64, f64)| {
        let at = |rise_ms: f64| centre_ms + rise_ms * (cause - centre);
        Point { span: interval.map(|(low, high)| (at(low), at(high))), ..Point::at(x, at(rise_ms)) }
    };
    let points: Vec<Point> = fitted.iter().map(point).collect();
    let (units, per) = if is_by_length { (100.0, "per 100 tokens") } else { (1.0, "each") };
    let rise = with_interval(units * rise_ms, interval.map(|(low, high)| (units * low, units * high)));
    Some([
        Series::new("", INK, Style::Band, points.iter().filter(|point| point.span.is_some()).cloned()),
        Series::new(format!("{rise} ms {per}"), INK, Style::Line, points),
    ])
}
