//! Draws a chart, the same for SVG and PNG.

use std::ops::Range;
use std::sync::Once;

use anyhow::{Result, anyhow};
use base64::Engine;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::layout::*;
use super::{Chart, Point, Series, Style};
use crate::text::escape::markup;

const FONT: &[u8] = include_bytes!("../../../assets/font/OpenSans-Latin.ttf");
const FONT_NAME: &str = "Open Sans";
/// A PNG has this many pixels for each unit, to stay sharp on a dense screen.
const PNG_SCALE: f64 = 2.0;

// The report's style sheet finds these by value, to change them in dark mode.
const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
const FAINT: RGBColor = RGBColor(0x59, 0x63, 0x6e);
const GRID: RGBColor = RGBColor(0xe4, 0xe8, 0xec);

pub fn font_style() -> String {
    let font = base64::engine::general_purpose::STANDARD.encode(FONT);
    format!(
        "@font-face{{font-family:'{FONT_NAME}';src:url(data:font/ttf;base64,{font})}}\
         text{{font-family:'{FONT_NAME}',sans-serif}}"
    )
}

/// An SVG that carries its font.
pub fn with_font(svg: &str) -> String {
    svg.replacen('>', &format!(">\n<style>{}</style>", font_style()), 1)
}

pub fn svg(chart: &Chart, format: Format) -> Result<String> {
    let (mut svg, layout) = (String::new(), Layout::new(chart, format));
    let size = (format.width as u32, layout.height as u32);
    Canvas::draw(SVGBackend::with_string(&mut svg, size), 1.0, chart, &layout)?;
    let hovers: String = chart.series.iter().map(|series| hovers(series, &layout)).collect();
    let labelled =
        svg.replacen("<svg ", &format!("<svg role=\"img\" aria-label=\"{}\" ", markup(&chart.title)), 1);
    Ok(labelled.replace("</svg>", &(hovers + "</svg>")))
}

/// An unseen circle over each point, whose title a browser shows.
fn hovers(series: &Series, layout: &Layout) -> String {
    let hover = |point: &Point| {
        let bar = point.span.filter(|_| series.style == Style::Bars);
        let (x, y) = layout.place(point.x, bar.map_or(point.y, |(low, high)| low.midpoint(high)));
        let text = markup(&format!("{}, {}", series.label, point.text));
        format!(
            "<circle class=\"value\" cx=\"{x:.0}\" cy=\"{y:.0}\" r=\"11\" fill-opacity=\"0\">\
             <title>{text}</title></circle>\n"
        )
    };
    series.points.iter().filter(|point| !point.text.is_empty()).map(hover).collect()
}

pub fn png(chart: &Chart) -> Result<Vec<u8>> {
    let layout = Layout::new(chart, Format::WIDE);
    let (width, height) = ((layout.format.width * PNG_SCALE) as u32, (layout.height * PNG_SCALE) as u32);
    let (mut pixels, mut file) = (vec![0; (3 * width * height) as usize], Vec::new());
    Canvas::draw(BitMapBackend::with_buffer(&mut pixels, (width, height)), PNG_SCALE, chart, &layout)?;
    let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Level(2), FilterType::Up);
    encoder.write_image(&pixels, width, height, ExtendedColorType::Rgb8)?;
    Ok(file)
}

struct Canvas<Backend: DrawingBackend> {
    area: DrawingArea<Backend, Shift>,
    scale: f64,
}

type Drawn<Backend> = Result<(), DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

impl<Backend: DrawingBackend> Canvas<Backend> {
    fn draw(backend: Backend, scale: f64, chart: &Chart, layout: &Layout) -> Result<()> {
        static REGISTER: Once = Once::new();
        // A font that failed to load shows as an error when the title is drawn.
        REGISTER.call_once(|| drop(plotters::style::register_font(FONT_NAME, FontStyle::Normal, FONT)));
        let canvas = Self { area: backend.into_drawing_area(), scale };
        let draw = || {
            canvas.area.fill(&WHITE)?;
            for Heading { text, y, size, is_title } in &layout.headings {
                let color = if *is_title { INK } else { FAINT };
                canvas.text(text, (layout.format.margin, *y), *size, color, HPos::Left)?;
            }
            layout.legend.iter().try_for_each(|entry| canvas.legend_entry(entry))?;
            canvas.axes(chart, layout)?;
            chart.series.iter().try_for_each(|series| canvas.series(series, layout))?;
            canvas.area.present()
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

    fn legend_entry(&self, entry: &LegendEntry) -> Drawn<Backend> {
        let (&Series { style, color, .. }, (x, y)) = (entry.series, entry.at);
        match style {
            Style::Bars => self.block([(x + 4.0, y - 7.0), (x + 20.0, y + 7.0)], color)?,
            Style::Rule => self.dashes(x..x + 22.0, y, color)?,
            Style::Curve | Style::Line => self.line(&[(x, y), (x + 22.0, y)], color, 2.0)?,
            Style::Markers => {}
        }
        if matches!(style, Style::Curve | Style::Markers) {
            self.marker((x + 11.0, y), color)?;
        }
        self.text(&entry.label, (x + 28.0, y), LEGEND_SIZE, INK, HPos::Left)
    }

    fn axes(&self, chart: &Chart, layout: &Layout) -> Drawn<Backend> {
        let (Range { start: left, end: right }, Range { start: top, end: bottom }) =
            (layout.across.clone(), layout.down.clone());
        for Tick { label, place: y, .. } in &layout.y_ticks {
            self.line(&[(left, *y), (right, *y)], GRID, 1.0)?;
            self.text(label, (left - 8.0, *y), TICK_SIZE, FAINT, HPos::Right)?;
        }
        for Tick { label, place: x, row } in &layout.x_ticks {
            self.line(&[(*x, bottom), (*x, bottom + 5.0)], FAINT, 1.0)?;
            let at = (layout.label_centre(*x, label), bottom + TICK_ROW_HEIGHT * (row + 1) as f64);
            self.text(label, at, TICK_SIZE, FAINT, HPos::Center)?;
        }
        self.line(&[(left, top), (left, bottom), (right, bottom)], FAINT, 1.0)?;
        self.text(
            &chart.x.label,
            (left.midpoint(right), layout.height - 19.0),
            AXIS_SIZE,
            INK,
            HPos::Center,
        )?;
        let upright = self.font(AXIS_SIZE, INK, HPos::Center).transform(FontTransform::Rotate270);
        self.area.draw_text(
            &chart.y_label,
            &upright,
            self.pixel((layout.format.margin + 6.0, top.midpoint(bottom))),
        )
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
            Style::Rule => return self.dashes(layout.across.clone(), places[0].1, color),
            Style::Line => return self.line(&places, color, 2.0),
            Style::Bars => {
                let half = (0.35 * (layout.place(1.0, 0.0).0 - layout.place(0.0, 0.0).0)).min(60.0);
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
