//! How the steps' latencies are spread.

use vlaprof_verdict::stats::quantile;

use super::sweep::SweepPlots;
use super::{Chart, GREY, INK, Point, SKY, Scale, Series, Style, Topic, plain};
use crate::analysis::Analysis;
use crate::steps::Field;
use crate::text::number::short;

const PERCENTILES: [f64; 9] = [0.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 99.99, 99.999];

/// A histogram, in place of a curve of one point.
pub fn of_the_only_variant(sweep: &SweepPlots) -> Option<Chart> {
    let ([row], [detail]) = (&sweep.summary.variants[..], sweep.details) else { return None };
    let latencies_ms = &detail.sorted_latencies_ms;
    let (fastest_ms, slowest_ms) = (*latencies_ms.first()?, *latencies_ms.last()?);
    // On a plain axis, one stall would press all other steps into one bar.
    let is_log = fastest_ms > 0.0 && slowest_ms > 10.0 * fastest_ms;
    let place = |ms: f64| if is_log { ms.log10() } else { ms };
    let bins = (2 * latencies_ms.len().isqrt()).clamp(4, 60);
    let range = (place(slowest_ms) - place(fastest_ms)).max(0.01 * place(slowest_ms).abs()).max(1e-6);
    // The axis reaches from zero to the budget, and a bar must still be wide enough to see.
    let top_ms = slowest_ms.max(sweep.summary.budget_ms);
    let (start, width) =
        (place(fastest_ms), (range / bins as f64).max(if is_log { 0.0 } else { top_ms / 120.0 }));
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
        series.push(Series::new("", GREY, Style::Area, bar.to_vec()));
    }
    let rule =
        |name: &str, color, ms: f64| Series::rule(format!("{name}, {} ms", short(ms)), color, place(ms));
    series.extend(row.median(Field::E2eMs).map(|ms| rule("median", INK, ms)));
    series.extend(row.e2e_ms_pooled_p95.map(|ms| rule("p95", SKY, ms)));
    let mut budget = Series::budget_to_scale(sweep.summary.budget_ms);
    budget.points[0].y = place(sweep.summary.budget_ms);
    series.push(budget);

    let y = if is_log {
        let decades = fastest_ms.log10().floor() as i32..=top_ms.log10().ceil() as i32;
        let marks_ms = decades.flat_map(|decade| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(decade)));
        let ticks = marks_ms.filter(|ms| (0.7 * fastest_ms..1.5 * top_ms).contains(ms));
        Scale {
            ticks: ticks.map(|ms| (place(ms), plain(ms))).collect(),
            ..Scale::numbers("latency (ms, logarithmic)")
        }
    } else {
        Scale::lengths("latency (ms)")
    };
    // Round numbers of so few steps would be fractions.
    let tallest = counts.iter().copied().fold(0.0, f64::max) as u32;
    let ticks =
        (0..=tallest).filter(|_| tallest < 10).map(|count| (count.into(), count.to_string())).collect();
    let chart = Chart::new(
        "e2e_latency",
        "End-to-end latency",
        &sweep.subject,
        Scale { ticks, ..Scale::lengths("calls or ticks") },
        y,
    );
    Chart { is_sideways: true, ..chart }
        .captioned("A histogram of the latencies, with the budget.")
        .with(series)
}

/// Latency by percentile, on a scale that gives each tenfold rarer step the same width.
pub fn by_percentile(analysis: &Analysis, sweep: &SweepPlots) -> Option<Chart> {
    const POINTS: usize = 80;
    let (row, detail) = analysis.deciding_variant()?;
    // n steps tell nothing beyond the percentile 1 - 1/n but their slowest.
    let end = (detail.sorted_latencies_ms.len().max(3) as f64).log10();
    let marks =
        PERCENTILES.map(|percent| (-(1.0 - percent / 100.0).log10(), percent / 100.0, format!("{percent}%")));
    let mut marks: Vec<_> = marks.into_iter().filter(|(place, ..)| *place <= end).collect();
    marks.push((1.15 * end, 1.0, "slowest".into()));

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
    let x = Scale {
        ticks: marks.into_iter().map(|(place, _, name)| (place, name)).collect(),
        ..Scale::numbers("percentile (tail stretched)")
    };
    let title = format!("Latency by percentile{}", sweep.summary.place_of(&row.variant_id));
    Chart::new("latency_distribution", title, &sweep.subject, x, Scale::lengths("latency (ms)"))
        .on(Topic::Tail)
        .captioned("Nine of ten latencies are at or below the curve's value at 90%.")
        .with([Series::new("", INK, Style::Line, points), Series::budget(sweep.summary.budget_ms)])
        .map(Chart::shown_unless_flat)
}
