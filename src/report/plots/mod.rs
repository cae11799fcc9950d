//! Charts as data, and their drawing with plotters. The font is embedded, so no system font is needed.

mod axis;
mod bitmap;
mod comparison;
mod curves;
mod distribution;
mod draw;
mod estimate;
mod font;
mod jumps;
mod layout;
mod look;
mod marks;
mod pdf;
mod prefill;
mod queue;
mod search;
mod shapes;
mod stages;
mod sweep;
mod timeline;
mod trend;

use plotters::style::RGBColor;
use vlaprof_engine::WeightsKind;

pub use self::comparison::{COMPARISON_CHARTS, of_comparison, of_repeats};
pub use self::draw::{png, svg};
pub use self::estimate::of_estimate;
pub use self::font::{font_style, with_font};
pub use self::layout::Format;
pub use self::look::Look;
pub use self::pdf::pdf;
pub use self::search::{of_limit, of_tuning};
use self::shapes::Shape;
pub use self::sweep::{RUN_CHARTS, of_run};
pub use self::timeline::of_soak;
use super::page::Topic;
use super::pages::subject;
use crate::analysis::Summary;
use crate::policy::PolicyInfo;
use crate::text::number::plain;

// The Okabe-Ito colours, which stay distinct under every common kind of colour blindness.
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(230, 159, 0);
const GREEN: RGBColor = RGBColor(0, 158, 115);
const VERMILION: RGBColor = RGBColor(213, 94, 0);
const SKY: RGBColor = RGBColor(86, 180, 233);
const PURPLE: RGBColor = RGBColor(204, 121, 167);
const YELLOW: RGBColor = RGBColor(240, 228, 66);
const GREY: RGBColor = RGBColor(140, 148, 156);
/// For a whole call, since the colours belong to its stages. The style sheet changes it in dark mode.
const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
/// Vermilion is kept for budgets and misses, so orange, which is near it, comes last.
const PALETTE: [RGBColor; 6] = [BLUE, GREEN, PURPLE, SKY, YELLOW, ORANGE];

/// A line that moves by less than this fraction of its axis looks flat.
const FLAT_SHARE: f64 = 0.03;

pub struct Chart {
    /// The file's name, never taken from a user's text.
    pub name: &'static str,
    pub title: String,
    /// One line on how to read it.
    pub caption: String,
    pub topic: Topic,
    /// In this run it is flat, or shows only noise. It has its files, and the report leaves it out.
    pub says_nothing: bool,
    subject: Subject,
    x: Scale,
    y: Scale,
    /// Whether x runs down the page and y across it, which leaves room for names.
    is_sideways: bool,
    series: Vec<Series>,
}

/// What was measured.
#[derive(Clone)]
struct Subject {
    text: String,
    /// What was not real, which even a bare plot says.
    caveats: String,
}

#[derive(Clone, Default)]
struct Scale {
    label: String,
    /// Places and their names; without any, round numbers are marked.
    ticks: Vec<(f64, String)>,
    has_names: bool,
    /// Bars, and the room under a budget, are honest only from zero. A slope shows better without it.
    is_from_zero: bool,
    /// Where values lie far above this, all that do are squeezed in beyond a break.
    break_above: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Markers joined by a line, with a whisker for each span.
    Curve,
    /// A line without markers.
    Line,
    /// Markers with a whisker for each span.
    Markers,
    /// Small, faint markers, for a cloud of samples.
    Dots,
    /// A bar over each span.
    Bars,
    /// All that lies between the spans' ends.
    Area,
    /// A faint area, under the other series.
    Band,
    /// A dashed line across the chart at the one point's height.
    Rule,
    /// A rule that goes beyond a break in the axis where it would flatten the data.
    Budget,
}

impl Style {
    fn is_rule(self) -> bool {
        matches!(self, Self::Rule | Self::Budget)
    }
}

struct Series {
    label: String,
    color: RGBColor,
    style: Style,
    /// For a curve that must be told from others in greyscale.
    shape: Option<Shape>,
    points: Vec<Point>,
}

#[derive(Clone)]
struct Point {
    x: f64,
    y: f64,
    span: Option<(f64, f64)>,
    /// Shown on hover; for a budget, at its place on the axis.
    text: String,
}

impl Series {
    fn new(
        label: impl Into<String>,
        color: RGBColor,
        style: Style,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        Self { label: label.into(), color, style, shape: None, points: points.into_iter().collect() }
    }

    fn rule(label: impl Into<String>, color: RGBColor, y: f64) -> Self {
        Self::new(label, color, Style::Rule, [Point::at(0.0, y)])
    }

    /// It never goes beyond a break in the axis, so that the room under it shows the headroom.
    fn budget_to_scale(budget_ms: f64) -> Self {
        Self { style: Style::Rule, ..Self::budget(budget_ms) }
    }

    fn budget(budget_ms: f64) -> Self {
        let point = Point { text: plain(budget_ms), ..Point::at(0.0, budget_ms) };
        Self::new(format!("budget, {} ms", plain(budget_ms)), VERMILION, Style::Budget, [point])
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

impl Subject {
    fn new(text: String, is_seeded: bool, is_emulated: bool) -> Self {
        let caveats = [is_seeded.then_some("seeded random weights"), is_emulated.then_some("emulated GPU")];
        Self { text, caveats: caveats.into_iter().flatten().collect::<Vec<_>>().join(", ") }
    }

    fn of(policy: Option<&PolicyInfo>) -> Self {
        let is_seeded = policy.is_some_and(|policy| policy.weights == Some(WeightsKind::Seeded));
        Self::new(subject(policy), is_seeded, policy.is_some_and(|policy| policy.is_emulated))
    }

    fn of_run(summary: &Summary) -> Self {
        let mut subject = Self::of(summary.policy.as_ref());
        if summary.modelled_link.is_some() {
            subject.text += ", over a modelled link";
            subject.caveats += if subject.caveats.is_empty() { "modelled link" } else { ", modelled link" };
        }
        subject
    }
}

impl Scale {
    fn numbers(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    fn lengths(label: impl Into<String>) -> Self {
        Self { is_from_zero: true, ..Self::numbers(label) }
    }

    /// The names at 0, 1, 2 and on.
    fn names(names: impl Iterator<Item = String>) -> Self {
        let ticks = names.enumerate().map(|(place, name)| (place as f64, name)).collect();
        Self { ticks, has_names: true, ..Self::default() }
    }
}

impl Chart {
    fn new(name: &'static str, title: impl Into<String>, subject: &Subject, x: Scale, y: Scale) -> Self {
        let (title, subject, is_sideways) = (title.into(), subject.clone(), x.has_names);
        let (caption, topic, series) = (String::new(), Topic::default(), Vec::new());
        Self { name, title, caption, topic, says_nothing: false, subject, x, y, is_sideways, series }
    }

    pub fn is_tall(&self) -> bool {
        self.x.has_names && self.x.ticks.len() > 8
    }

    fn on(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }

    fn shown_if(self, has_something_to_say: bool) -> Self {
        Self { says_nothing: !has_something_to_say, ..self }
    }

    fn shown_unless_flat(self) -> Self {
        let highest = |series: &Series| series.points.iter().map(|point| point.y).fold(f64::MIN, f64::max);
        let lowest = |series: &Series| series.points.iter().map(|point| point.y).fold(f64::MAX, f64::min);
        let top = self.series.iter().map(highest).fold(0.0, f64::max);
        let moves = self.series.iter().any(|series| highest(series) - lowest(series) > FLAT_SHARE * top);
        self.shown_if(moves)
    }

    fn captioned(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    /// The chart with those of the series that have points; `None` if nothing but rules would be drawn.
    fn with(self, series: impl IntoIterator<Item = Series>) -> Option<Self> {
        let series: Vec<Series> = series.into_iter().filter(|series| !series.points.is_empty()).collect();
        series.iter().any(|series| !series.style.is_rule()).then_some(Self { series, ..self })
    }
}
