//! Draws a chart, the same for SVG and PNG.

use std::ops::Range;
use std::sync::Once;

use anyhow::{Result, anyhow};
use base64::Engine;
use image::ImageEncoder;
use plotters::coord::Shift;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Chart, Series, Style};
use crate::text::escape::{excerpt, markup};

const FONT: &[u8] = include_bytes!("../../../assets/font/OpenSans-Latin.ttf");
const FONT_NAME: &str = "Open Sans";
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 520.0;
const LEFT: f64 = 88.0;
const RIGHT: f64 = WIDTH - 30.0;
const BOTTOM: f64 = HEIGHT - 62.0;
/// A PNG has this many pixels for each unit, to stay sharp on a dense screen.
const PNG_SCALE: f64 = 2.0;
/// For laying out the legend and the ticks: a little over the average width of a character.
const CHARACTER_WIDTH: f64 = 7.6;

// The report's style sheet finds these by value, to change them in dark mode.
const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
const FAINT: RGBColor = RGBColor(0x59, 0x63, 0x6e);
const GRID: RGBColor = RGBColor(0xe4, 0xe8, 0xec);

pub fn font_style() -> String {
    let font = base64::engine::general_purpose::STANDARD.encode(FONT);
    format!(
        "@font-face{{font-family:'{FONT_NAME}';src:url(data:font/ttf;base64,{font})}}text{{font-family:'{FONT_NAME}',sans-serif}}"
    )
}

/// An SVG that carries its font.
pub fn with_font(svg: &str) -> String {
    svg.replacen('>', &format!(">\n<style>{}</style>", font_style()), 1)
}

pub fn svg(chart: &Chart) -> Result<String> {
    let mut svg = String::new();
    let layout = Canvas::draw(SVGBackend::with_string(&mut svg, (WIDTH as u32, HEIGHT as u32)), 1.0, chart)?;
    let mut hovers = String::new();
    for (series, point) in
        chart.series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)))
    {
        let y = point
            .span
            .filter(|_| series.style == Style::Bars)
            .map_or(point.y, |(low, high)| low.midpoint(high));
        let ((x, y), text) = (layout.place(point.x, y), markup(&format!("{}, {}", series.label, point.text)));
        if !point.text.is_empty() {
            hovers += &format!(
                "<circle class=\"value\" cx=\"{x:.0}\" cy=\"{y:.0}\" r=\"11\" fill-opacity=\"0\"><title>{text}</title></circle>\n"
            );
        }
    }
    let labelled =
        svg.replacen("<svg ", &format!("<svg role=\"img\" aria-label=\"{}\" ", markup(&chart.title)), 1);
    Ok(labelled.replace("</svg>", &(hovers + "</svg>")))
}

pub fn png(chart: &Chart) -> Result<Vec<u8>> {
    let (width, height) = ((WIDTH * PNG_SCALE) as u32, (HEIGHT * PNG_SCALE) as u32);
    let (mut pixels, mut file) = (vec![0; (3 * width * height) as usize], Vec::new());
    Canvas::draw(BitMapBackend::with_buffer(&mut pixels, (width, height)), PNG_SCALE, chart)?;
    let (compression, filter) =
        (image::codecs::png::CompressionType::Level(2), image::codecs::png::FilterType::Up);
    image::codecs::png::PngEncoder::new_with_quality(&mut file, compression, filter).write_image(
        &pixels,
        width,
        height,
        image::ExtendedColorType::Rgb8,
    )?;
    Ok(file)
}

/// From values to places on the page.
#[derive(Clone)]
struct Layout {
    x: Range<f64>,
    y: Range<f64>,
    top: f64,
}

impl Layout {
    fn new(chart: &Chart, top: f64) -> Self {
        let extent = |values: &mut dyn Iterator<Item = f64>, share: f64, margin: f64| {
            let (low, high) =
                values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
            let is_flat = high - low <= 1e-9 * high.abs();
            let margin = margin.max(share * if is_flat { high.abs().max(1.0) } else { high - low });
            (low, low - margin..high + margin)
        };
        let on_curve = chart
            .series
            .iter()
            .filter(|series| series.style != Style::Rule)
            .flat_map(|series| &series.points);
        let (_, x) = extent(
            &mut on_curve.map(|point| point.x).chain(chart.x.ticks.iter().map(|tick| tick.0)),
            0.03,
            chart.x.margin,
        );
        let spans = chart.series.iter().flat_map(|series| &series.points).flat_map(|point| {
            <[f64; 2]>::from(point.span.unwrap_or((point.y, point.y))).into_iter().chain([point.y])
        });
        let (lowest, y) = extent(&mut spans.chain(chart.y_from_zero.then_some(0.0)), 0.06, 0.0);
        Self { x, y: if lowest >= 0.0 { y.start.max(0.0)..y.end } else { y }, top }
    }

    fn place(&self, x: f64, y: f64) -> (f64, f64) {
        let share = |range: &Range<f64>, value: f64| (value - range.start) / (range.end - range.start);
        (LEFT + share(&self.x, x) * (RIGHT - LEFT), BOTTOM - share(&self.y, y) * (BOTTOM - self.top))
    }
}

/// Round numbers in `range`, each with as many decimals as their spacing needs.
fn round_ticks(range: &Range<f64>) -> Vec<(f64, String)> {
    let values = RangedCoordf64::from(range.clone()).key_points(9usize);
    let decimals =
        values.array_windows().next().map_or(0.0, |[a, b]| (-(b - a).log10() - 1e-6).ceil().max(0.0))
            as usize;
    values.into_iter().map(|value| (value, format!("{:.decimals$}", value + 0.0))).collect()
}

struct Canvas<Backend: DrawingBackend> {
    area: DrawingArea<Backend, Shift>,
    scale: f64,
}

type Drawn<Backend> = Result<(), DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

impl<Backend: DrawingBackend> Canvas<Backend> {
    fn draw(backend: Backend, scale: f64, chart: &Chart) -> Result<Layout> {
        static REGISTER: Once = Once::new();
        // A font that failed to load shows as an error when the title is drawn.
        REGISTER.call_once(|| drop(plotters::style::register_font(FONT_NAME, FontStyle::Normal, FONT)));
        let canvas = Self { area: backend.into_drawing_area(), scale };
        let draw = || {
            canvas.area.fill(&WHITE)?;
            canvas.text(&excerpt(&chart.title, 72), (24.0, 26.0), 26.0, INK, HPos::Left)?;
            canvas.text(&excerpt(&chart.subtitle, 115), (24.0, 53.0), 17.0, FAINT, HPos::Left)?;
            let layout = Layout::new(chart, canvas.legend(chart)? + 22.0);
            canvas.axes(chart, &layout)?;
            chart.series.iter().try_for_each(|series| canvas.series(series, &layout))?;
            canvas.area.present().map(|()| layout)
        };
        draw().map_err(|error| anyhow!("cannot draw the plot {}: {error}", chart.name))
    }

    fn pixel(&self, (x, y): (f64, f64)) -> (i32, i32) {
        ((x * self.scale).round() as i32, (y * self.scale).round() as i32)
    }

    fn font(&self, size: f64, color: RGBColor, anchor: HPos) -> TextStyle<'static> {
        (FONT_NAME, size * self.scale).into_font().color(&color).pos(Pos::new(anchor, VPos::Center))
    }

    fn text(&self, text: &str, at: (f64, f64), size: f64, color: RGBColor, anchor: HPos) -> Drawn<Backend> {
        self.area.draw_text(text, &self.font(size, color, anchor), self.pixel(at))
    }

    /// Segment by segment, since the bitmap backend draws spikes at the sharp corners of a thick line.
    fn line(&self, places: &[(f64, f64)], color: RGBColor, width: f64) -> Drawn<Backend> {
        let style = color.stroke_width((width * self.scale) as u32);
        let pixels: Vec<_> = places.iter().map(|&place| self.pixel(place)).collect();
        let piece = if self.scale > 1.0 { 2 } else { pixels.len().max(2) };
        pixels.windows(piece).try_for_each(|pixels| self.area.draw(&PathElement::new(pixels, style)))
    }

    fn dashes(&self, across: Range<f64>, y: f64, color: RGBColor) -> Drawn<Backend> {
        let mut starts = (across.start as usize..across.end as usize).step_by(13).map(|x| x as f64);
        starts.try_for_each(|x| self.line(&[(x, y), ((x + 8.0).min(across.end), y)], color, 2.0))
    }

    fn marker(&self, at: (f64, f64), color: RGBColor) -> Drawn<Backend> {
        self.area.draw(&Circle::new(self.pixel(at), (4.0 * self.scale) as u32, color.filled()))
    }

    fn block(&self, corners: [(f64, f64); 2], color: RGBColor) -> Drawn<Backend> {
        self.area.draw(&Rectangle::new(corners.map(|corner| self.pixel(corner)), color.filled()))
    }

    /// Above the plot, where it hides no data. Returns the height of its last row.
    fn legend(&self, chart: &Chart) -> Result<f64, DrawingAreaErrorKind<Backend::ErrorType>> {
        const MOST_ENTRIES: usize = 12;
        let (mut x, mut y) = (24.0, 82.0);
        for series in chart.series.iter().filter(|series| !series.label.is_empty()).take(MOST_ENTRIES) {
            let label = excerpt(&series.label, 60);
            let width = 44.0 + CHARACTER_WIDTH * label.chars().count() as f64;
            if x + width > WIDTH {
                (x, y) = (24.0, y + 21.0);
            }
            match series.style {
                Style::Bars => self.block([(x + 4.0, y - 7.0), (x + 20.0, y + 7.0)], series.color)?,
                Style::Rule => self.dashes(x..x + 22.0, y, series.color)?,
                Style::Curve | Style::Line => self.line(&[(x, y), (x + 22.0, y)], series.color, 2.0)?,
                Style::Markers => {}
            }
            if matches!(series.style, Style::Curve | Style::Markers) {
                self.marker((x + 11.0, y), series.color)?;
            }
            self.text(&label, (x + 28.0, y), 18.0, INK, HPos::Left)?;
            x += width;
        }
        Ok(y)
    }

    fn axes(&self, chart: &Chart, layout: &Layout) -> Drawn<Backend> {
        for (value, label) in round_ticks(&layout.y) {
            let (_, y) = layout.place(0.0, value);
            self.line(&[(LEFT, y), (RIGHT, y)], GRID, 1.0)?;
            self.text(&label, (LEFT - 8.0, y), 17.0, FAINT, HPos::Right)?;
        }
        let ticks = if chart.x.ticks.is_empty() { round_ticks(&layout.x) } else { chart.x.ticks.clone() };
        let most_characters = ((RIGHT - LEFT) / CHARACTER_WIDTH) as usize / ticks.len().max(1);
        let mut free_from = f64::MIN;
        for (value, label) in ticks {
            let ((x, _), label) =
                (layout.place(value, 0.0), excerpt(&label, most_characters.saturating_sub(2).max(12)));
            let half_width = CHARACTER_WIDTH * label.chars().count() as f64 / 2.0;
            if x - half_width >= free_from {
                free_from = x + half_width + 6.0;
                self.line(&[(x, BOTTOM), (x, BOTTOM + 5.0)], FAINT, 1.0)?;
                self.text(&label, (x, BOTTOM + 17.0), 17.0, FAINT, HPos::Center)?;
            }
        }
        self.line(&[(LEFT, layout.top), (LEFT, BOTTOM), (RIGHT, BOTTOM)], FAINT, 1.0)?;
        self.text(
            &excerpt(&chart.x.label, 90),
            (LEFT.midpoint(RIGHT), HEIGHT - 19.0),
            19.0,
            INK,
            HPos::Center,
        )?;
        let upright = self.font(19.0, INK, HPos::Center).transform(FontTransform::Rotate270);
        self.area.draw_text(&chart.y_label, &upright, self.pixel((20.0, layout.top.midpoint(BOTTOM))))
    }

    fn series(&self, series: &Series, layout: &Layout) -> Drawn<Backend> {
        let color = series.color;
        let places: Vec<_> = series.points.iter().map(|point| layout.place(point.x, point.y)).collect();
        let spans: Vec<[(f64, f64); 2]> = series
            .points
            .iter()
            .filter_map(|point| Some(<[f64; 2]>::from(point.span?).map(|y| layout.place(point.x, y))))
            .collect();
        match series.style {
            Style::Rule => return self.dashes(LEFT..RIGHT, places[0].1, color),
            Style::Line => return self.line(&places, color, 2.0),
            Style::Bars => {
                let half = (0.35 * (RIGHT - LEFT) / (layout.x.end - layout.x.start)).min(60.0);
                return spans.iter().try_for_each(|&[(x, low), (_, high)]| {
                    self.block([(x - half, high), (x + half, low)], color)
                });
            }
            Style::Curve => {
                let outline = spans.iter().map(|span| span[0]).chain(spans.iter().rev().map(|span| span[1]));
                self.area.draw(&Polygon::new(
                    outline.map(|place| self.pixel(place)).collect::<Vec<_>>(),
                    color.mix(0.18),
                ))?;
                self.line(&places, color, 2.0)?;
            }
            Style::Markers => {}
        }
        for &[(x, low), (_, high)] in &spans {
            let strokes =
                [[(x, low), (x, high)], [(x - 5.0, low), (x + 5.0, low)], [(x - 5.0, high), (x + 5.0, high)]];
            strokes.iter().try_for_each(|stroke| self.line(stroke, color, 1.5))?;
        }
        places.iter().try_for_each(|&place| self.marker(place, color))
    }
}
