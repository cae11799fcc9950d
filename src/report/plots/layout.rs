//! Where each part of a chart goes, at the width of a page or of a phone.

use std::ops::Range;

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use super::{Chart, Series, Style};
use crate::text::escape::excerpt;

/// A little over the average width of a character, as a share of the font's size.
const CHARACTER_SHARE: f64 = 0.44;
const MOST_LEGEND_ENTRIES: usize = 12;
/// Names along the x axis take up to this many rows, so that they need not be left out.
const MOST_TICK_ROWS: usize = 3;
pub const TICK_SIZE: f64 = 17.0;
pub const LEGEND_SIZE: f64 = 18.0;
pub const AXIS_SIZE: f64 = 19.0;
pub const TICK_ROW_HEIGHT: f64 = 17.0;

#[derive(Clone, Copy)]
pub struct Format {
    pub width: f64,
    pub margin: f64,
    plot_height: f64,
    title_size: f64,
    most_x_ticks: usize,
}

impl Format {
    pub const WIDE: Self =
        Self { width: 900.0, margin: 24.0, plot_height: 354.0, title_size: 26.0, most_x_ticks: 9 };
    /// Scaled down to a phone, the wide form's text would be too small to read.
    pub const NARROW: Self =
        Self { width: 400.0, margin: 4.0, plot_height: 250.0, title_size: 22.0, most_x_ticks: 5 };

    /// The characters that fit between the margins.
    fn characters(&self, size: f64) -> usize {
        ((self.width - 2.0 * self.margin) / (CHARACTER_SHARE * size)) as usize
    }
}

pub struct Heading {
    pub text: String,
    pub y: f64,
    pub size: f64,
    pub is_title: bool,
}

pub struct LegendEntry<'a> {
    pub series: &'a Series,
    pub label: String,
    pub at: (f64, f64),
}

pub struct Tick {
    pub label: String,
    /// Along its axis.
    pub place: f64,
    pub row: usize,
}

pub struct Layout<'a> {
    pub format: Format,
    pub height: f64,
    pub headings: Vec<Heading>,
    /// Above the plot, where it hides no data.
    pub legend: Vec<LegendEntry<'a>>,
    /// The plot's edges.
    pub across: Range<f64>,
    pub down: Range<f64>,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    x: Range<f64>,
    y: Range<f64>,
}

impl<'a> Layout<'a> {
    pub fn new(chart: &'a Chart, format: Format) -> Self {
        let headings = headings(chart, format);
        let first_row = headings.last().map_or(0.0, |heading| heading.y) + 29.0;
        let legend = legend(chart, format, first_row);
        let top = legend.last().map_or(first_row, |entry| entry.at.1) + 22.0;
        let (x, y) = extents(chart);
        let y_values = round_ticks(&y, 9);
        let widest = y_values.iter().map(|(_, label)| text_width(label, TICK_SIZE)).fold(0.0, f64::max);
        let mut layout = Self {
            format,
            height: 0.0,
            headings,
            legend,
            across: format.margin + 34.0 + widest.min(90.0)..format.width - format.margin - 10.0,
            down: top..top + format.plot_height,
            x_ticks: Vec::new(),
            y_ticks: Vec::new(),
            x,
            y,
        };
        let y_tick = |(value, label)| Tick { label, place: layout.place(0.0, value).1, row: 0 };
        layout.y_ticks = y_values.into_iter().map(y_tick).collect();
        layout.x_ticks = layout.fitting_x_ticks(chart);
        let last_row = layout.x_ticks.iter().map(|tick| tick.row).max().unwrap_or(0);
        layout.height = layout.down.end + 62.0 + TICK_ROW_HEIGHT * last_row as f64;
        layout
    }

    /// From values to a place on the page.
    pub fn place(&self, x: f64, y: f64) -> (f64, f64) {
        let share = |range: &Range<f64>, value: f64| (value - range.start) / (range.end - range.start);
        let (across, down) = (&self.across, &self.down);
        (
            across.start + share(&self.x, x) * (across.end - across.start),
            down.end - share(&self.y, y) * (down.end - down.start),
        )
    }

    /// The ticks whose labels touch no other.
    fn fitting_x_ticks(&self, chart: &Chart) -> Vec<Tick> {
        let given = Some(chart.x.ticks.clone()).filter(|ticks| !ticks.is_empty());
        let ticks = given.unwrap_or_else(|| round_ticks(&self.x, self.format.most_x_ticks));
        let rows = if chart.x.has_names { MOST_TICK_ROWS } else { 1 };
        let most_characters = (rows * self.format.characters(TICK_SIZE) / (ticks.len() + 2)).clamp(12, 24);
        let mut free_from = vec![f64::MIN; rows];
        let fitted = |(value, label): (f64, String)| {
            let (place, label) = (self.place(value, 0.0).0, excerpt(&label, most_characters));
            let centre = self.label_centre(place, &label);
            let half_width = text_width(&label, TICK_SIZE) / 2.0;
            let row = free_from.iter().position(|&free| centre - half_width >= free)?;
            free_from[row] = centre + half_width + 6.0;
            Some(Tick { label, place, row })
        };
        ticks.into_iter().filter_map(fitted).collect()
    }

    /// Under its tick, unless that would take it off the page.
    pub fn label_centre(&self, place: f64, label: &str) -> f64 {
        let half_width = text_width(label, TICK_SIZE) / 2.0;
        place.max(half_width).min(self.format.width - half_width)
    }
}

fn text_width(text: &str, size: f64) -> f64 {
    CHARACTER_SHARE * size * textwrap::core::display_width(text) as f64
}

fn headings(chart: &Chart, format: Format) -> Vec<Heading> {
    let (mut headings, mut bottom) = (Vec::new(), 12.0);
    for (text, size, is_title) in
        [(&chart.title, format.title_size, true), (&chart.subtitle, TICK_SIZE, false)]
    {
        for text in textwrap::wrap(&excerpt(text, 240), format.characters(size)) {
            headings.push(Heading { text: text.into(), y: bottom + size / 2.0, size, is_title });
            bottom += size + 2.0;
        }
        bottom += 4.0;
    }
    headings
}

fn legend<'a>(chart: &'a Chart, format: Format, first_row: f64) -> Vec<LegendEntry<'a>> {
    let (mut x, mut y) = (format.margin, first_row);
    let entry = |series: &'a Series| {
        let label = excerpt(&series.label, format.characters(LEGEND_SIZE).min(64) - 4);
        let width = 40.0 + text_width(&label, LEGEND_SIZE);
        if x > format.margin && x + width > format.width {
            (x, y) = (format.margin, y + 21.0);
        }
        x += width;
        LegendEntry { series, label, at: (x - width, y) }
    };
    let labelled = chart.series.iter().filter(|series| !series.label.is_empty());
    labelled.take(MOST_LEGEND_ENTRIES).map(entry).collect()
}

/// The values at the plot's edges.
fn extents(chart: &Chart) -> (Range<f64>, Range<f64>) {
    let extent = |values: &mut dyn Iterator<Item = f64>, share: f64, margin: f64| {
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let is_flat = high - low <= 1e-9 * high.abs();
        let margin = margin.max(share * if is_flat { high.abs().max(1.0) } else { high - low });
        (low, low - margin..high + margin)
    };
    let on_curve =
        chart.series.iter().filter(|series| series.style != Style::Rule).flat_map(|series| &series.points);
    let mut places = on_curve.map(|point| point.x).chain(chart.x.ticks.iter().map(|tick| tick.0));
    let (_, x) = extent(&mut places, 0.03, if chart.x.has_names { 0.6 } else { 0.0 });
    let heights = chart.series.iter().flat_map(|series| &series.points).flat_map(|point| {
        let (low, high) = point.span.unwrap_or((point.y, point.y));
        [low, point.y, high]
    });
    let (lowest, y) = extent(&mut heights.chain(chart.y_from_zero.then_some(0.0)), 0.06, 0.0);
    (x, if lowest >= 0.0 { y.start.max(0.0)..y.end } else { y })
}

/// Round numbers in `range`, each with as many decimals as their spacing needs.
fn round_ticks(range: &Range<f64>, most: usize) -> Vec<(f64, String)> {
    let values = RangedCoordf64::from(range.clone()).key_points(most);
    let decimals =
        values.array_windows().next().map_or(0.0, |[a, b]| (-(b - a).log10() - 1e-6).ceil().max(0.0))
            as usize;
    values.into_iter().map(|value| (value, format!("{:.decimals$}", value + 0.0))).collect()
}
