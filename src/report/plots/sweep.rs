//! The charts of a sweep and of a limit search.

use super::*;
use crate::report::pages::{axis_words, subject};
use crate::schema::*;
use crate::stats::quantile;
use crate::text::number::{plain, short};

pub const RUN_CHARTS: [&str; 8] = [
    "e2e_latency",
    "timeline",
    "stages",
    "prefill_fit",
    "paired_deltas",
    "memory",
    "latency_distribution",
    "action_queue",
];

const STAGE_COLORS: [RGBColor; 6] = [PURPLE, GREEN, YELLOW, BLUE, ORANGE, SKY];

struct Plotter<'a> {
    analysis: &'a Analysis,
    summary: &'a Summary,
    subtitle: String,
    x: XAxis,
    /// Variants with no place on an axis are not joined by a line.
    style: Style,
}

pub fn of_run(analysis: &Analysis) -> Vec<Chart> {
    let summary = &analysis.summary;
    let is_log = summary.plot.x_scale == "log";
    let tick = |row: &VariantSummary| {
        row.axis_value
            .filter(|&value| value > 0.0 || !is_log)
            .map(|value| (if is_log { value.log2() } else { value }, plain(value)))
    };
    let ticks: Option<Vec<_>> = summary.variants.iter().map(tick).collect();
    let label = axis_words(&summary.axis) + if is_log { " (logarithmic)" } else { "" };
    let (x, style) = match ticks.filter(|ticks| ticks.is_sorted_by(|a, b| a.0 < b.0)) {
        Some(ticks) => (XAxis { label, ticks, has_names: false }, Style::Curve),
        None => (variant_names(summary), Style::Markers),
    };
    let plotter = Plotter { analysis, summary, subtitle: subject(summary.policy.as_ref()), x, style };
    let charts = [
        plotter.latency(),
        timeline::of_run(analysis, &plotter.subtitle),
        plotter.stages(),
        plotter.prefill(),
        plotter.deltas(),
        plotter.memory(),
        plotter.distribution(),
        plotter.queue(),
    ];
    charts.into_iter().flatten().collect()
}

fn variant_names(summary: &Summary) -> XAxis {
    XAxis::categories("variant", summary.variants.iter().map(|row| row.variant_id.clone()))
}

impl Plotter<'_> {
    fn chart(&self, name: &'static str, title: impl Into<String>, y_label: &str) -> Chart {
        Chart::new(name, title, &self.subtitle, self.x.clone(), y_label)
    }

    fn along_axis(
        &self,
        label: &str,
        color: RGBColor,
        value: impl Fn(&VariantSummary) -> Option<(f64, Option<(f64, f64)>)>,
    ) -> Series {
        let point = |(row, (x, _)): (&VariantSummary, &(f64, String))| {
            value(row).map(|(y, span)| Point::named(&row.variant_id, *x, y, span))
        };
        Series::new(
            label,
            color,
            self.style,
            self.summary.variants.iter().zip(&self.x.ticks).filter_map(point),
        )
    }

    /// A figure, with its interval where it has one.
    fn figure(&self, label: &str, color: RGBColor, name: &str) -> Series {
        self.along_axis(label, color, |row| Some((row.figure(name)?, row.interval(name))))
    }

    fn latency(&self) -> Option<Chart> {
        self.chart("e2e_latency", "End-to-end latency", "latency (ms)").with([
            self.along_axis("p95 of all steps", ORANGE, |row| Some((row.e2e_ms_pooled_p95?, None))),
            self.figure("median, with its 95% interval", BLUE, "e2e_ms_median"),
            Series::budget(self.summary.budget_ms),
        ])
    }

    fn stages(&self) -> Option<Chart> {
        let rows = &self.summary.variants;
        let is_felt =
            |piece: &&ColumnInfo| rows.iter().any(|row| row.median(&piece.name).is_some_and(|ms| ms > 0.0));
        let pieces = pieces_of_a_step(&self.summary.columns)
            .into_iter()
            .filter(|piece| !piece.occasional)
            .filter(is_felt);
        let mut heights_ms = vec![0.0; rows.len()];
        let layer = |(piece, color): (&ColumnInfo, RGBColor)| {
            let bar = |(place, (row, height_ms)): (usize, (&VariantSummary, &mut f64))| {
                let (ms, base_ms) = (row.median(&piece.name)?.max(0.0), *height_ms);
                *height_ms += ms;
                Some(Point {
                    x: place as f64,
                    y: *height_ms,
                    span: Some((base_ms, *height_ms)),
                    text: format!("{}: {} ms", row.variant_id, short(ms)),
                })
            };
            Series::new(
                piece.label(),
                if piece.role == Role::Rest { GREY } else { color },
                Style::Bars,
                rows.iter().zip(&mut heights_ms).enumerate().filter_map(bar),
            )
        };
        let layers: Vec<Series> = pieces.zip(STAGE_COLORS.into_iter().cycle()).map(layer).collect();
        // A budget far above the bars would flatten them.
        let budget = heights_ms
            .iter()
            .any(|&ms| 2.0 * ms > self.summary.budget_ms)
            .then(|| Series::budget(self.summary.budget_ms));
        Chart {
            x: variant_names(self.summary),
            ..self.chart("stages", "Where a step's time goes", "median time (ms)")
        }
        .with(layers.into_iter().chain(budget))
    }

    /// Against the prompt's length, which the slope is fitted to, unless that is not what varies.
    fn prefill(&self) -> Option<Chart> {
        let rows = &self.summary.variants;
        let chart = Chart {
            y_from_zero: false,
            ..self.chart("prefill_fit", "Prefill, with its least-squares line", "prefill (ms)")
        };
        let (name, label) = ("prefill_ms_median", "median, with its 95% interval");
        let slope = self.summary.slopes.iter().find(|slope| slope.metric == name);
        let by_length = self.summary.axis == LENGTH_AXIS;
        let Some((slope, rise_ms)) =
            slope.and_then(|slope| Some((slope, if by_length { slope.per_token? } else { slope.per_unit? })))
        else {
            return Chart { title: "Prefill".into(), ..chart }.with([self.figure(label, BLUE, name)]);
        };
        let x_of = |row: &VariantSummary| {
            row.input_tokens.or(row.instruction_tokens).filter(|_| by_length).or(row.axis_value)
        };
        let point = |row: &VariantSummary| {
            Some(Point::named(&row.variant_id, x_of(row)?, row.figure(name)?, row.interval(name)))
        };
        let points: Vec<Point> =
            rows.iter().filter(|row| row.truncated != Some(true)).filter_map(point).collect();
        // Another tool's summary gives no intercept, and the line then goes through the mean of the medians.
        let intercept_ms = slope.intercept.unwrap_or_else(|| {
            points.iter().map(|point| point.y - rise_ms * point.x).sum::<f64>() / points.len() as f64
        });
        let ends = [points.first()?.x, points.last()?.x].map(|x| Point::at(x, intercept_ms + rise_ms * x));
        let fit = format!(
            "fit to all samples, {} ms {}",
            short(rise_ms),
            if by_length { "a token" } else { "each" }
        );
        let x = XAxis::numbers(if by_length {
            "prompt tokens (L_input)".into()
        } else {
            axis_words(&self.summary.axis)
        });
        Chart { x, ..chart }.with([
            Series::new(fit, ORANGE, Style::Line, ends),
            Series::new(label, BLUE, Style::Markers, points),
        ])
    }

    fn deltas(&self) -> Option<Chart> {
        let rows = &self.summary.variants;
        let kind =
            if rows.iter().any(|row| row.deltas_paired == Some(false)) { "Unpaired" } else { "Paired" };
        let title = format!("{kind} difference from {}, with 95% intervals", self.summary.reference_variant);
        let series = [
            Series::rule("", GREY, 0.0),
            self.figure("prefill", ORANGE, "delta_prefill_ms"),
            self.figure("whole step", BLUE, "delta_e2e_ms"),
        ];
        self.chart("paired_deltas", title, "difference (ms)").with(series).filter(|_| rows.len() > 1)
    }

    fn memory(&self) -> Option<Chart> {
        let sizes = self.summary.columns.iter().filter(|column| column.unit == Unit::Mib);
        let series = sizes
            .zip(PALETTE)
            .map(|(size, color)| self.figure(size.label(), color, &format!("{}_median", size.name)));
        self.chart("memory", "Memory in a step", "median memory (MiB)").with(series)
    }

    /// Latency by percentile, on a scale that gives the tail half of the width.
    fn distribution(&self) -> Option<Chart> {
        const POINTS: usize = 160;
        let share_at = |place: f64| 1.0 - 10f64.powf(-place);
        let variants: Vec<_> = self.summary.variants.iter().zip(&self.analysis.details).collect();
        let shown = (0..variants.len().min(PALETTE.len() - 3))
            .map(|rank| rank * (variants.len() - 1) / (variants.len().min(PALETTE.len() - 3) - 1).max(1));
        let mut widest: f64 = 0.31;
        let curve = |(index, color): (usize, RGBColor)| {
            let (row, latencies_ms) = (variants[index].0, &variants[index].1.sorted_latencies_ms);
            // The slowest of n steps stands at the percentile 1 - 1/n.
            let (steps, end) = (latencies_ms.len() as f64, (latencies_ms.len() as f64).max(2.0).log10());
            widest = widest.max(end);
            let point = |step: usize| {
                let place = end * step as f64 / POINTS as f64;
                let ms = quantile(latencies_ms, (share_at(place) * steps / (steps - 1.0).max(1.0)).min(1.0))?;
                Some(if step.is_multiple_of(POINTS / 8) {
                    Point::named(&format!("p{:.1}", 100.0 * share_at(place)), place, ms, None)
                } else {
                    Point::at(place, ms)
                })
            };
            Series::new(&row.variant_id, color, Style::Line, (0..=POINTS).filter_map(point))
        };
        let curves: Vec<Series> = shown.zip(PALETTE).map(curve).collect();
        let marks = [0.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 99.99, 99.999]
            .map(|percent: f64| (-(1.0 - percent / 100.0).log10(), format!("{percent}%")));
        let x = XAxis {
            label: "share of steps at or below this latency".into(),
            ticks: marks.into_iter().filter(|mark| mark.0 <= widest).collect(),
            has_names: false,
        };
        let title = match curves.len() < variants.len() {
            true => format!("Latency distribution of {} of the {} variants", curves.len(), variants.len()),
            false => "Latency distribution".into(),
        };
        Chart { x, ..self.chart("latency_distribution", title, "latency (ms)") }
            .with(curves.into_iter().chain([Series::budget(self.summary.budget_ms)]))
    }

    fn queue(&self) -> Option<Chart> {
        let idle_and_latency =
            |row: &VariantSummary| (row.queue.as_ref().map(|queue| queue.idle_ticks), row.median("e2e_ms"));
        let variants = self.summary.variants.iter().zip(&self.analysis.details);
        let (row, detail) = variants.reduce(|worst, other| {
            if idle_and_latency(other.0) > idle_and_latency(worst.0) { other } else { worst }
        })?;
        // In step mode there is no queue, and only idle ticks are worth a picture.
        row.queue
            .as_ref()
            .filter(|queue| queue.idle_ticks > 0 || self.summary.control_loop.mode != Mode::Step)?;
        let period_ms = self.summary.control_loop.period_ms();
        let ticks = || detail.queue_trace.iter().zip(0..).map(|(tick, number)| (f64::from(number), tick));
        let queued = ticks()
            .map(|(x, tick)| Point::at(x, tick.queued.into()))
            .filter(|_| self.summary.control_loop.mode != Mode::Step);
        // No line crosses an idle tick, which has no action.
        let ages: Vec<_> =
            ticks().map(|(x, tick)| Some(Point::at(x, tick.action_age_ms? / period_ms))).collect();
        let spells = ages.split(Option::is_none).filter(|spell| !spell.is_empty());
        let labels = std::iter::once("age of the action, in ticks").chain(std::iter::repeat(""));
        let ages = spells.zip(labels).map(|(spell, label)| {
            let style = if spell.len() == 1 { Style::Markers } else { Style::Line };
            Series::new(label, ORANGE, style, spell.iter().flatten().cloned())
        });
        let idle = ticks().filter(|(_, tick)| tick.action_age_ms.is_none()).map(|(x, _)| Point::at(x, 0.0));
        let (title, x) = (
            format!("The action queue, replayed with the latencies of {}", row.variant_id),
            XAxis::numbers(format!("control tick ({} ms each)", plain(period_ms))),
        );
        let series = [
            Series::new("actions queued", BLUE, Style::Line, queued),
            Series::new("idle tick", VERMILION, Style::Markers, idle),
        ];
        Chart { x, ..self.chart("action_queue", title, "actions, or ticks") }
            .with(series.into_iter().chain(ages))
    }
}

pub fn of_limit(found: &LimitReport) -> Option<Chart> {
    let probes = |(verdict, color): (Verdict, RGBColor)| {
        let point = |probe: &LimitProbe| {
            Some(Point::named(&found.words(probe.value), probe.value.into(), probe.e2e_ms_pooled_p95?, None))
        };
        Series::new(
            verdict.name(),
            color,
            Style::Markers,
            found.probes.iter().filter(|probe| probe.verdict == verdict).filter_map(point),
        )
    };
    let series = [(Verdict::Pass, BLUE), (Verdict::Inconclusive, GREY), (Verdict::Fail, ORANGE)].map(probes);
    let chart = Chart::new(
        "limit",
        if found.axis == LENGTH_AXIS {
            "The search for the longest instruction"
        } else {
            "The search for the most clients"
        },
        &subject(Some(&found.policy)),
        XAxis::numbers(axis_words(found.axis)),
        "p95 latency (ms)",
    );
    chart.with(series.into_iter().chain([Series::budget(found.budget_ms)]))
}
