//! Charts as data, and their drawing with plotters. The font is embedded, so no system font is needed.

mod comparison;
mod draw;
mod layout;
mod sweep;
mod timeline;

use plotters::style::RGBColor;

pub use self::comparison::of_comparison;
pub use self::draw::{font_style, png, svg, with_font};
pub use self::layout::Format;
pub use self::sweep::{RUN_CHARTS, of_limit, of_run};
pub use self::timeline::of_soak;

// The Okabe-Ito colours, which stay distinct under every common kind of colour blindness.
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(230, 159, 0);
const GREEN: RGBColor = RGBColor(0, 158, 115);
const VERMILION: RGBColor = RGBColor(213, 94, 0);
const SKY: RGBColor = RGBColor(86, 180, 233);
const PURPLE: RGBColor = RGBColor(204, 121, 167);
const YELLOW: RGBColor = RGBColor(240, 228, 66);
const GREY: RGBColor = RGBColor(140, 148, 156);
const PALETTE: [RGBColor; 8] = [BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, GREY, YELLOW];

pub struct Chart {
    /// The file's name, never taken from a user's text.
    pub name: &'static str,
    pub title: String,
    subtitle: String,
    x: XAxis,
    y_label: String,
    /// Lengths are honest only from zero; a curve's shape shows better without it.
    y_from_zero: bool,
    series: Vec<Series>,
}

#[derive(Clone, Default)]
struct XAxis {
    label: String,
    /// Places and their names; without any, round numbers are marked.
    ticks: Vec<(f64, String)>,
    /// Names need room beyond the outermost, and none should be left out.
    has_names: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Markers joined by a line, over a band for the spans.
    Curve,
    /// A line without markers.
    Line,
    /// Markers with a whisker for each span.
    Markers,
    /// A bar over each span.
    Bars,
    /// A dashed line across the chart at the one point's height.
    Rule,
}

struct Series {
    label: String,
    color: RGBColor,
    style: Style,
    points: Vec<Point>,
}

#[derive(Clone)]
struct Point {
    x: f64,
    y: f64,
    span: Option<(f64, f64)>,
    /// Shown on hover.
    text: String,
}

impl Series {
    fn new(
        label: impl Into<String>,
        color: RGBColor,
        style: Style,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        Self { label: label.into(), color, style, points: points.into_iter().collect() }
    }

    fn rule(label: impl Into<String>, color: RGBColor, y: f64) -> Self {
        Self::new(label, color, Style::Rule, [Point::at(0.0, y)])
    }

    fn budget(budget_ms: f64) -> Self {
        Self::rule(format!("budget, {} ms", crate::text::number::plain(budget_ms)), VERMILION, budget_ms)
    }
}

impl Point {
    fn at(x: f64, y: f64) -> Self {
        Self { x, y, span: None, text: String::new() }
    }

    /// A point that tells its name and value on hover.
    fn named(name: &str, x: f64, y: f64, span: Option<(f64, f64)>) -> Self {
        Self { x, y, span, text: format!("{name}: {}", super::page::with_interval(y, span)) }
    }
}

impl XAxis {
    fn numbers(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// The names at 0, 1, 2 and on.
    fn categories(label: impl Into<String>, names: impl Iterator<Item = String>) -> Self {
        Self {
            label: label.into(),
            ticks: names.enumerate().map(|(place, name)| (place as f64, name)).collect(),
            has_names: true,
        }
    }
}

impl Chart {
    fn new(name: &'static str, title: impl Into<String>, subtitle: &str, x: XAxis, y_label: &str) -> Self {
        Self {
            name,
            title: title.into(),
            subtitle: subtitle.into(),
            x,
            y_label: y_label.into(),
            y_from_zero: true,
            series: Vec::new(),
        }
    }

    /// The chart with those of the series that have points; `None` if nothing but rules would be drawn.
    fn with(self, series: impl IntoIterator<Item = Series>) -> Option<Self> {
        let series: Vec<Series> = series.into_iter().filter(|series| !series.points.is_empty()).collect();
        series.iter().any(|series| series.style != Style::Rule).then_some(Self { series, ..self })
    }
}
