//! How the steps' latencies are spread.

use vlaprof_verdict::stats::quantile;

use super::sweep::SweepPlots;
use super::{BLUE, Chart, GREEN, PALETTE, PURPLE, Point, SKY, Scale, Series, Style, plain};
use crate::text::number::short;

const MOST_CURVES: usize = 4;
const PERCENTILES: [f64; 9] = [0.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 99.99, 99.999];

/// A histogram, in place of a curve of one point.
pub fn of_the_only_variant(sweep: &SweepPlots) -> Option<Chart> {
    let ([row], [detail]) = (&sweep.summary.variants[..], &sweep.analysis.details[..]) else { return None };
    let latencies_ms = &detail.sorted_latencies_ms;
    let (fastest_ms, slowest_ms) = (*latencies_ms.first()?, *latencies_ms.last()?);
    // On a plain axis, one stall would press all other steps into one bar.
    let is_log = fastest_ms > 0.0 && slowest_ms > 10.0 * fastest_ms;
    let place = |ms: f64| if is_log { ms.log10() } else { ms };
    let bins = (2 * latencies_ms.len().isqrt()).clamp(4, 60);
    let range = (place(slowest_ms) - place(fastest_ms)).max(0.01 * place(slowest_ms).abs()).max(1e-6);
    let (start, width) = (place(fastest_ms), range / bins as f64);
    let mut counts = vec![0.0; bins];
    for &ms in latencies_ms {
        counts[(((place(ms) - start) / width) as usize).min(bins - 1)] += 1.0;
    }
    let corners = counts.iter().enumerate().flat_map(|(bin, &count)| {
        let (low, high) = (start + width * bin as f64, start + width * (bin + 1) as f64);
        [0.0, count].map(|x| Point { span: Some((low, high)), ..Point::at(x, low) })
    });
    let mut series: Vec<Series> = Vec::new();
    for bar in corners.collect::<Vec<_>>().chunks(2).filter(|bar| bar[1].x > 0.0) {
        series.push(Series::new(
            if series.is_empty() { "count" } else { "" },
            SKY,
            Style::Area,
            bar.to_vec(),
        ));
    }
    let rule =
        |name: &str, color, ms: f64| Series::rule(format!("{name}, {} ms", short(ms)), color, place(ms));
    series.extend(row.e2e_ms_pooled_p50.map(|ms| rule("p50", BLUE, ms)));
    series.extend(row.e2e_ms_pooled_p95.map(|ms| rule("p95", GREEN, ms)));
    series.push(rule("slowest", PURPLE, slowest_ms));
    let mut budget = Series::budget(sweep.summary.budget_ms);
    budget.points[0].y = place(sweep.summary.budget_ms);
    series.push(budget);

    let y = if is_log {
        let decades = fastest_ms.log10().floor() as i32..=slowest_ms.log10().ceil() as i32;
        let marks_ms = decades.flat_map(|decade| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(decade)));
        let ticks = marks_ms.filter(|ms| (0.7 * fastest_ms..1.5 * slowest_ms).contains(ms));
        Scale {
            ticks: ticks.map(|ms| (place(ms), plain(ms))).collect(),
            ..Scale::numbers("latency (ms, logarithmic)")
        }
    } else {
        Scale::numbers("latency (ms)")
    };
    // Round numbers of so few steps would be fractions.
    let tallest = counts.iter().copied().fold(0.0, f64::max) as u32;
    let ticks =
        (0..=tallest).filter(|_| tallest < 10).map(|count| (count.into(), count.to_string())).collect();
    let chart = Chart::new(
        "e2e_latency",
        "End-to-end latency",
        &sweep.subject,
        Scale { ticks, ..Scale::lengths("count") },
        y,
    );
    Chart { is_sideways: true, ..chart }
        .captioned("A histogram of the latencies, with the budget.")
        .with(series)
}

/// Latency by percentile, on a scale that gives each tenfold rarer step the same width.
pub fn by_percentile(sweep: &SweepPlots) -> Option<Chart> {
    const POINTS: usize = 80;
    let variants: Vec<_> = sweep.summary.variants.iter().zip(&sweep.analysis.details).collect();
    let count = variants.len().min(MOST_CURVES);
    let shown = || (0..count).map(|rank| variants[rank * (variants.len() - 1) / (count - 1).max(1)]);
    let most_steps = shown().map(|(_, detail)| detail.sorted_latencies_ms.len()).max()?;
    // n steps tell nothing beyond the percentile 1 - 1/n but their slowest.
    let end = (most_steps.max(3) as f64).log10();
    let marks =
        PERCENTILES.map(|percent| (-(1.0 - percent / 100.0).log10(), percent / 100.0, format!("{percent}%")));
    let mut marks: Vec<_> = marks.into_iter().filter(|(place, ..)| *place <= end).collect();
    marks.push((1.15 * end, 1.0, "slowest".into()));

    let mut series = Vec::new();
    for ((row, detail), color) in shown().zip(PALETTE) {
        let at = |share: f64| quantile(&detail.sorted_latencies_ms, share);
        let places = (1..POINTS).map(|point| end * point as f64 / POINTS as f64);
        let mut points: Vec<Point> = places
            .filter_map(|place| Some(Point::at(place, at(1.0 - 10f64.powf(-place))?)))
            .chain(
                marks
                    .iter()
                    .filter_map(|(place, share, name)| Some(Point::named(name, *place, at(*share)?, None))),
            )
            .collect();
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        series.push(Series::new(
            if count > 1 { row.variant_id.as_str() } else { "all times" },
            color,
            Style::Line,
            points,
        ));
    }
    series.push(Series::budget(sweep.summary.budget_ms));
    let x = Scale {
        ticks: marks.into_iter().map(|(place, _, name)| (place, name)).collect(),
        ..Scale::numbers("percentile (tail stretched)")
    };
    let title = if count < variants.len() {
        format!("Latency distribution of {count} of the {} variants", variants.len())
    } else {
        "Latency distribution".into()
    };
    Chart::new("latency_distribution", title, &sweep.subject, x, Scale::numbers("latency (ms)"))
        .captioned(
            "Nine of ten latencies are at or below the curve's value at 90%. Its value at 50% is the tables' \
             p50 of all times. The axis is stretched to show the tail.",
        )
        .with(series)
}
