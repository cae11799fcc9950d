//! How much room each part of a chart gets, at the width of a page, a phone or a paper's column.

use super::axis::Axis;
use super::font::text_width;
use super::{Chart, Series};
use crate::text::escape::excerpt;

pub const TICK_SIZE: f64 = 17.0;
pub const LEGEND_SIZE: f64 = 17.0;
pub const AXIS_SIZE: f64 = 18.0;
/// The room for a series' mark, before its label.
pub const LEGEND_MARK_WIDTH: f64 = 28.0;
pub const BOTTOM_AXIS_HEIGHT: f64 = 50.0;
/// The room for half of the last label along the bottom.
pub const RIGHT_MARGIN: f64 = 14.0;
/// At this resolution, a chart of a column's width is 3.3 inches wide.
pub const UNITS_PER_INCH: f64 = 121.0;
/// A figure that is too small for its legend grows, so that this much is left for the data.
const LEAST_PLOT_HEIGHT: f64 = 60.0;
const LINE_SPACING: f64 = 1.25;

#[derive(Clone, Copy)]
pub struct Format {
    pub width: f64,
    pub margin: f64,
    /// A PNG has this many pixels for each unit, to stay sharp on a dense screen or in print.
    pub png_scale: f64,
    /// Of the whole figure. Without one, the plot has its own height, and the rest is added to that.
    height: Option<f64>,
    plot_height: f64,
    /// Without one, there are no titles.
    title_size: Option<f64>,
    most_ticks: usize,
}

impl Format {
    pub const WIDE: Self = Self {
        width: 900.0,
        margin: 20.0,
        png_scale: 2.0,
        height: None,
        plot_height: 350.0,
        title_size: Some(25.0),
        most_ticks: 9,
    };
    /// At 3.3 inches, its text is 8 points.
    pub const COLUMN: Self = Self {
        width: 400.0,
        margin: 4.0,
        png_scale: 4.0,
        height: None,
        plot_height: 210.0,
        title_size: None,
        most_ticks: 6,
    };
    /// On the report's page, where the title is text.
    pub const ALONE: Self = Self { width: 896.0, plot_height: 270.0, most_ticks: 9, ..Self::COLUMN };
    pub const BESIDE_ANOTHER: Self = Self { width: 560.0, most_ticks: 7, ..Self::ALONE };
    pub const PHONE: Self = Self { plot_height: 240.0, ..Self::COLUMN };

    pub fn sized(self, [width, height]: [f64; 2]) -> Self {
        let Self { margin, most_ticks, .. } = Self::COLUMN;
        Self { width, height: Some(height), margin, most_ticks, ..self }
    }

    fn inner_width(&self) -> f64 {
        self.width - 2.0 * self.margin
    }
}

pub struct Heading {
    pub text: String,
    pub size: f64,
    pub is_title: bool,
}

impl Heading {
    pub fn height(&self) -> f64 {
        self.size + 2.0
    }
}

pub struct Layout<'a> {
    pub format: Format,
    pub headings: Vec<Heading>,
    /// Columns of series and their labels. They stand above the plot, where they hide no data.
    pub legend: Vec<Vec<(&'a Series, String)>>,
    pub across: Axis,
    pub up: Axis,
    pub left_axis_width: f64,
    plot_height: f64,
}

impl<'a> Layout<'a> {
    pub fn new(chart: &'a Chart, format: Format) -> Self {
        let (x, y) = (Axis::x_of(chart, format.most_ticks), Axis::y_of(chart, format.most_ticks));
        let (mut across, mut up) = if chart.is_sideways { (y, x) } else { (x, y) };
        let (headings, legend) = (headings(chart, format), legend(chart, format));
        let plot_height = match format.height {
            Some(height) => {
                (height - height_around_the_plot(format, &headings, &legend)).max(LEAST_PLOT_HEIGHT)
            }
            None if chart.x.has_names => (40.0 * (up.ticks.len() + 1) as f64).min(2000.0),
            None => format.plot_height,
        };
        for (_, label) in &mut up.ticks {
            *label = fitted(label, TICK_SIZE, 0.36 * format.width);
        }
        up.thin_out(plot_height, |_| TICK_SIZE);
        let widest = up.ticks.iter().map(|(_, label)| text_width(label, TICK_SIZE)).fold(0.0, f64::max);
        let left_axis_width = widest + 12.0 + if chart.x.has_names { 0.0 } else { AXIS_SIZE + 4.0 };
        across.thin_out(format.inner_width() - left_axis_width - RIGHT_MARGIN, |label| {
            text_width(label, TICK_SIZE) + 4.0
        });
        Self { format, headings, legend, across, up, left_axis_width, plot_height }
    }

    pub fn height(&self) -> f64 {
        (self.plot_height + height_around_the_plot(self.format, &self.headings, &self.legend)).round()
    }
}

pub fn headings_height(headings: &[Heading]) -> f64 {
    headings.iter().map(Heading::height).sum::<f64>() + 4.0
}

pub fn legend_height(legend: &[Vec<(&Series, String)>]) -> f64 {
    LINE_SPACING * LEGEND_SIZE * legend.first().map_or(0, Vec::len) as f64 + 10.0
}

fn height_around_the_plot(format: Format, headings: &[Heading], legend: &[Vec<(&Series, String)>]) -> f64 {
    2.0 * format.margin + headings_height(headings) + legend_height(legend) + BOTTOM_AXIS_HEIGHT
}

pub fn legend_width(column: &[(&Series, String)]) -> f64 {
    let widest = column.iter().map(|(_, label)| text_width(label, LEGEND_SIZE)).fold(0.0, f64::max);
    LEGEND_MARK_WIDTH + widest + 16.0
}

/// As much of the text as fits.
fn fitted(text: &str, size: f64, width: f64) -> String {
    let mut excerpts = (1..=text.chars().take(80).count()).rev().map(|characters| excerpt(text, characters));
    excerpts.find(|excerpt| text_width(excerpt, size) <= width).unwrap_or_default()
}

fn headings(chart: &Chart, format: Format) -> Vec<Heading> {
    let texts = match format.title_size {
        Some(size) => vec![(chart.title.as_str(), size, true), (&chart.subject.text, TICK_SIZE, false)],
        None => vec![(chart.subject.caveats.as_str(), TICK_SIZE, false)],
    };
    let mut headings = Vec::new();
    for (text, size, is_title) in texts.into_iter().filter(|(text, ..)| !text.is_empty()) {
        let text = excerpt(text, 240);
        let characters = 0.92 * format.inner_width() / text_width(&text, size) * text.chars().count() as f64;
        let lines = textwrap::wrap(&text, characters as usize);
        headings.extend(lines.into_iter().map(|line| Heading { text: line.into(), size, is_title }));
    }
    headings
}

/// In the fewest rows that fit.
fn legend(chart: &Chart, format: Format) -> Vec<Vec<(&Series, String)>> {
    let room = format.inner_width() - LEGEND_MARK_WIDTH;
    let labelled = chart.series.iter().filter(|series| !series.label.is_empty());
    let entries: Vec<_> = labelled.map(|series| (series, fitted(&series.label, LEGEND_SIZE, room))).collect();
    let fits = |&rows: &usize| entries.chunks(rows).map(legend_width).sum::<f64>() <= format.inner_width();
    let rows = (1..entries.len()).find(fits).unwrap_or(entries.len().max(1));
    entries.chunks(rows).map(<[_]>::to_vec).collect()
}
