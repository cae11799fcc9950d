//! The charts of a sweep. Those that set variants side by side share one x axis.

use vlaprof_verdict::stats::Estimate;

use super::{
    BLUE, Chart, GREY, INK, PALETTE, Point, RGBColor, Scale, Series, Style, Subject, Topic, VERMILION,
    distribution, jumps, plain, prefill, queue, stages, timeline,
};
use crate::analysis::{Analysis, Summary, VariantDetail, VariantSummary};
use crate::report::pages::{axis_words, metric_words};
use crate::steps::{Field, Unit};

pub const RUN_CHARTS: [&str; 9] = [
    "e2e_latency",
    "timeline",
    "stages",
    "prefill_fit",
    "paired_deltas",
    "memory",
    "latency_distribution",
    "action_queue",
    "action_jumps",
];

/// More variants get no names, markers or whiskers of their own: those would overlap, and swell the page.
const MOST_MARKED_VARIANTS: usize = 48;

pub struct SweepPlots<'a> {
    /// A soak has none.
    pub details: &'a [VariantDetail],
    pub summary: &'a Summary,
    pub subject: Subject,
    x: Scale,
    /// Of each variant, along `x`.
    pub places: Vec<f64>,
    pub has_axis: bool,
}

pub fn of_run(analysis: &Analysis) -> Vec<Chart> {
    let sweep = SweepPlots::new(&analysis.summary, &analysis.details);
    let charts = [
        distribution::of_the_only_variant(&sweep).or_else(|| sweep.latency()),
        stages::of_run(&sweep),
        timeline::of_run(analysis, &sweep.subject),
        distribution::by_percentile(analysis, &sweep),
        prefill::chart(&sweep),
        sweep.deltas(),
        jumps::chart(analysis, &sweep.subject),
        sweep.memory(),
        queue::chart(analysis, &sweep.subject),
    ];
    charts.into_iter().flatten().collect()
}

/// The swept values, if there are several and they rise.
fn swept_axis(summary: &Summary) -> Option<(Scale, Vec<f64>)> {
    let is_log = summary.plot.x_scale == "log";
    let tick = |row: &VariantSummary| {
        let value = row.axis_value.filter(|&value| value > 0.0 || !is_log)?;
        Some((if is_log { value.log2() } else { value }, plain(value)))
    };
    let mut ticks: Vec<(f64, String)> = summary.variants.iter().map(tick).collect::<Option<_>>()?;
    let places: Vec<f64> = ticks.iter().map(|(place, _)| *place).collect();
    if !is_log && ticks.len() > MOST_MARKED_VARIANTS {
        ticks.clear();
    }
    let label = axis_words(&summary.axis) + if is_log { " (logarithmic)" } else { "" };
    (places.len() > 1 && places.is_sorted_by(|a, b| a < b))
        .then(|| (Scale { ticks, ..Scale::numbers(label) }, places))
}

impl<'a> SweepPlots<'a> {
    pub fn new(summary: &'a Summary, details: &'a [VariantDetail]) -> Self {
        let rows = &summary.variants;
        let axis = swept_axis(summary);
        let has_axis = axis.is_some();
        let (x, places) = axis.unwrap_or_else(|| {
            let x = if rows.len() > MOST_MARKED_VARIANTS {
                Scale::numbers("variants, in the table's order")
            } else {
                Scale::names(rows.iter().map(VariantSummary::name))
            };
            (x, (0..rows.len()).map(|place| place as f64).collect())
        });
        Self { details, summary, subject: Subject::of_run(summary), x, places, has_axis }
    }

    pub fn is_crowded(&self) -> bool {
        self.places.len() > MOST_MARKED_VARIANTS
    }

    /// Each variant with its place.
    pub fn variants(&self) -> impl Iterator<Item = (&'a VariantSummary, f64)> {
        self.summary.variants.iter().zip(self.places.iter().copied())
    }

    pub fn chart(&self, name: &'static str, title: impl Into<String>, y: Scale) -> Chart {
        Chart::new(name, title, &self.subject, self.x.clone(), y)
    }

    fn along_axis(
        &self,
        label: &str,
        color: RGBColor,
        value: impl Fn(&VariantSummary) -> Option<Estimate>,
    ) -> Series {
        let point = |(row, x): (&VariantSummary, f64)| {
            let estimate = value(row)?;
            let (y, span) = (estimate.value, estimate.interval());
            Some(if self.is_crowded() { Point::at(x, y) } else { Point::named(&row.name(), x, y, span) })
        };
        let style = match (self.is_crowded(), self.has_axis) {
            (true, _) => Style::Line,
            (false, true) => Style::Curve,
            (false, false) => Style::Markers,
        };
        Series::new(label, color, style, self.variants().filter_map(point))
    }

    pub fn medians(&self, label: &str, color: RGBColor, metric: &str) -> Series {
        self.along_axis(label, color, |row| row.median_estimate(metric))
    }

    /// A sentence, with what it says of whiskers if there are any.
    pub fn caption(&self, start: &str, on_whiskers: &str) -> String {
        if self.is_crowded() { format!("{start}.") } else { format!("{start}; {on_whiskers}.") }
    }

    fn latency(&self) -> Option<Chart> {
        // Such a variant has no time, so its mark sits on the budget.
        let failed = self
            .variants()
            .filter(|(row, _)| row.failed_steps.is_some_and(|count| count > 0) && row.e2e_ms_max.is_none());
        let failed = failed.take(MOST_MARKED_VARIANTS).map(|(_, x)| Point::at(x, self.summary.budget_ms));
        self.chart("e2e_latency", "End-to-end latency", Scale::lengths("latency (ms)"))
            .captioned(self.caption("The time of a whole call", "whiskers are 95% confidence intervals"))
            .with([
                self.medians("median", INK, Field::E2eMs.name()),
                self.along_axis("p95", GREY, VariantSummary::pooled_p95),
                Series::new("every call failed", VERMILION, Style::Markers, failed),
                Series::budget_to_scale(self.summary.budget_ms),
            ])
    }

    fn deltas(&self) -> Option<Chart> {
        let (rows, metric) = (&self.summary.variants, self.summary.leading_prefill_metric());
        let (kind, caption) = if rows.iter().any(|row| row.deltas_paired == Some(false)) {
            ("Unpaired", "Differences of medians")
        } else {
            (
                "Paired",
                "Each sample is compared with the same sample in the reference variant, so drift cancels out",
            )
        };
        let reference =
            crate::text::escape::excerpt(&crate::text::variant_name(&self.summary.reference_variant), 16);
        let y = Scale::numbers(format!("ms more than {reference}"));
        let series = [
            Series::rule("", GREY, 0.0),
            self.along_axis(metric_words(metric), BLUE, |row| row.metric(metric).delta),
            self.along_axis("end to end", INK, |row| row.metric(Field::E2eMs).delta),
        ];
        let mut spans = series.iter().flat_map(|series| &series.points).filter_map(|point| point.span);
        let is_any_clear = self.is_crowded() || spans.any(|(low, high)| low > 0.0 || high < 0.0);
        let chart = self.chart("paired_deltas", format!("{kind} difference from {reference}"), y);
        chart
            .on(Topic::Slopes)
            .shown_if(is_any_clear)
            .captioned(self.caption(caption, "whiskers are 95% confidence intervals"))
            .with(series)
            .filter(|_| rows.len() > 1)
    }

    fn memory(&self) -> Option<Chart> {
        let sizes = self.summary.columns.iter().filter(|column| column.unit == Unit::Mib);
        let series = sizes.zip(PALETTE).map(|(size, color)| self.medians(size.label(), color, &size.name));
        self.chart("memory", "Memory of a call", Scale::lengths("median memory (MiB)"))
            .captioned("The memory that a call needs. A peak includes the weights.")
            .on(Topic::Memory)
            .with(series)
            .map(Chart::shown_unless_flat)
    }
}
