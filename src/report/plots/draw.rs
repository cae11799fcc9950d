//! Draws a chart, the same for SVG and PNG.

use anyhow::{Result, anyhow};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::bitmap::Bitmap;
use super::font::{FONT_NAME, register};
use super::layout::{
    AXIS_SIZE, BOTTOM_AXIS_HEIGHT, Format, LEGEND_MARK_WIDTH, LEGEND_SIZE, Layout, RIGHT_MARGIN, TICK_SIZE,
    headings_height, legend_height, legend_width,
};
use super::marks::{Drawn, FAINT, Hover, Pen};
use super::{Chart, INK, Series, Shape, Style};
use crate::text::escape::markup;

/// The report's style sheet finds this by value, to change it in dark mode.
const GRID: RGBColor = RGBColor(0xe4, 0xe8, 0xec);

pub fn svg(chart: &Chart, format: Format) -> Result<String> {
    let (mut svg, layout) = (String::new(), Layout::new(chart, format));
    let size = (format.width as u32, layout.height() as u32);
    let hovers =
        Canvas { chart, layout: &layout, scale: 1.0 }.draw(SVGBackend::with_string(&mut svg, size))?;
    // An unseen circle over each point, whose title a browser shows.
    let circle = |Hover { at: (x, y), text }: &Hover| {
        format!(
            "<circle class=\"value\" cx=\"{x}\" cy=\"{y}\" r=\"11\" fill-opacity=\"0\"><title>{}</title></circle>\n",
            markup(text)
        )
    };
    let labelled =
        svg.replacen("<svg ", &format!("<svg role=\"img\" aria-label=\"{}\" ", markup(&chart.title)), 1);
    Ok(labelled.replace("</svg>", &(hovers.iter().map(circle).collect::<String>() + "</svg>")))
}

pub fn png(chart: &Chart, format: Format) -> Result<Vec<u8>> {
    let (layout, scale) = (Layout::new(chart, format), format.png_scale);
    let (width, height) = ((format.width * scale) as u32, (layout.height() * scale) as u32);
    let (mut pixels, mut file) = (vec![0; (3 * width * height) as usize], Vec::new());
    Canvas { chart, layout: &layout, scale }
        .draw(Bitmap(BitMapBackend::with_buffer(&mut pixels, (width, height))))?;
    let encoder = PngEncoder::new_with_quality(&mut file, CompressionType::Level(2), FilterType::Up);
    encoder.write_image(&pixels, width, height, ExtendedColorType::Rgb8)?;
    Ok(file)
}

struct Canvas<'a> {
    chart: &'a Chart,
    layout: &'a Layout<'a>,
    scale: f64,
}

impl Canvas<'_> {
    fn pixels(&self, units: f64) -> i32 {
        (units * self.scale).round() as i32
    }

    fn font(&self, size: f64, color: RGBColor) -> TextStyle<'static> {
        (FONT_NAME, size * self.scale).into_font().color(&color)
    }

    fn draw<B: DrawingBackend>(&self, backend: B) -> Result<Vec<Hover>> {
        register();
        let (layout, page) = (self.layout, backend.into_drawing_area());
        let margin = self.pixels(layout.format.margin);
        let (headings, rest) = page
            .margin(margin, margin, margin, margin)
            .split_vertically(self.pixels(headings_height(&layout.headings)));
        let (legend, plot) = rest.split_vertically(self.pixels(legend_height(&layout.legend)));
        let draw = || -> Drawn<B, Vec<Hover>> {
            page.fill(&WHITE)?;
            self.headings(&headings)?;
            self.legend(legend)?;
            let hovers = self.plot(&plot, &page)?;
            page.present()?;
            Ok(hovers)
        };
        draw().map_err(|error| anyhow!("cannot draw the plot {}: {error}", self.chart.name))
    }

    fn headings<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        let mut top = 0.0;
        for heading in &self.layout.headings {
            let font = self.font(heading.size, if heading.is_title { INK } else { FAINT });
            area.draw_text(&heading.text, &font, (0, self.pixels(top)))?;
            top += heading.height();
        }
        Ok(())
    }

    /// plotters sets a legend in one column, inside a chart. So each column is an empty chart of its own.
    fn legend<B: DrawingBackend>(&self, mut rest: DrawingArea<B, Shift>) -> Drawn<B> {
        for column in &self.layout.legend {
            let area;
            (area, rest) = rest.split_horizontally(self.pixels(legend_width(column)));
            let mut empty = ChartBuilder::on(&area).build_cartesian_2d(0..1, 0..1)?;
            for (Series { style, color, shape, .. }, label) in column {
                let shown =
                    |styles: &[Style]| if styles.contains(style) { color.mix(1.0) } else { TRANSPARENT };
                let line = shown(&[Style::Curve, Style::Line, Style::Rule, Style::Budget])
                    .stroke_width(self.pixels(2.0) as u32);
                let (marker, block) =
                    (shown(&[Style::Curve, Style::Markers, Style::Dots]), shown(&[Style::Bars, Style::Area]));
                let radius = self.pixels(if *style == Style::Dots { 2.5 } else { 4.0 });
                let is_hollow = shape.is_some_and(Shape::is_hollow);
                let corners = shape.iter().flat_map(|shape| shape.outline(self.scale));
                let outline: Vec<_> = corners.map(|(x, y)| (x + self.pixels(11.0), y)).collect();
                let (fill, edge) =
                    (if is_hollow { WHITE } else { *color }, color.stroke_width(self.pixels(1.5) as u32));
                let (dash_end, half) =
                    (self.pixels(if style.is_rule() { 8.0 } else { 14.0 }), self.pixels(7.0));
                let [middle, second_dash, end] = [11.0, 14.0, 22.0].map(|units| self.pixels(units));
                empty.draw_series(std::iter::empty::<Pixel<(i32, i32)>>())?.label(label).legend(move |at| {
                    EmptyElement::at(at)
                        + PathElement::new([(0, 0), (dash_end, 0)], line)
                        + PathElement::new([(second_dash, 0), (end, 0)], line)
                        + Circle::new((middle, 0), radius, marker.filled())
                        + Rectangle::new([(middle - half, -half), (middle + half, half)], block.filled())
                        + Polygon::new(
                            outline.clone(),
                            if outline.is_empty() { TRANSPARENT } else { fill.mix(1.0) },
                        )
                        + PathElement::new(
                            outline.clone(),
                            if outline.is_empty() { TRANSPARENT.into() } else { edge },
                        )
                });
            }
            empty
                .configure_series_labels()
                .position(SeriesLabelPosition::Coordinate(0, 0))
                .margin(0)
                .legend_area_size(self.pixels(LEGEND_MARK_WIDTH))
                .label_font(self.font(LEGEND_SIZE, INK))
                .draw()?;
        }
        Ok(())
    }

    fn plot<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        page: &DrawingArea<B, Shift>,
    ) -> Drawn<B, Vec<Hover>> {
        let (chart, layout) = (self.chart, self.layout);
        let mut plot = ChartBuilder::on(area)
            .margin_right(self.pixels(RIGHT_MARGIN))
            .x_label_area_size(self.pixels(BOTTOM_AXIS_HEIGHT))
            .y_label_area_size(self.pixels(layout.left_axis_width))
            .build_cartesian_2d(layout.across.clone(), layout.up.clone())?;
        let (across, up) = if chart.is_sideways { (&chart.y, &chart.x) } else { (&chart.x, &chart.y) };
        let hairline = self.pixels(1.0) as u32;
        let mut mesh = plot.configure_mesh();
        if chart.is_sideways { mesh.disable_y_mesh() } else { mesh.disable_x_mesh() }
            .bold_line_style(GRID.stroke_width(hairline))
            .axis_style(FAINT.stroke_width(hairline))
            .set_all_tick_mark_size(self.pixels(4.0))
            .label_style(self.font(TICK_SIZE, FAINT))
            .axis_desc_style(self.font(AXIS_SIZE, INK))
            .x_desc(&across.label)
            .y_desc(&up.label)
            .draw()?;
        let pen = Pen {
            page,
            coordinates: plot.as_coord_spec(),
            is_sideways: chart.is_sideways,
            scale: self.scale,
        };
        pen.draw(&chart.series)
    }
}
