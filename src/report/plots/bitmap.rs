//! plotters' bitmap backend, with two faults mended: it drops each letter's left bearing, which spaces text
//! unevenly, and it draws spikes at the sharp corners of a thick line.

use ab_glyph::{ScaleFont, point};
use plotters::prelude::BitMapBackend;
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
};

use super::font::{SIZE_PER_EM, at_size, text_width};

pub struct Bitmap<'a>(pub BitMapBackend<'a>);

type Drawn<'a> = Result<(), DrawingErrorKind<<BitMapBackend<'a> as DrawingBackend>::ErrorType>>;

impl<'a> DrawingBackend for Bitmap<'a> {
    type ErrorType = <BitMapBackend<'a> as DrawingBackend>::ErrorType;

    fn get_size(&self) -> (u32, u32) {
        self.0.get_size()
    }

    fn ensure_prepared(&mut self) -> Drawn<'a> {
        self.0.ensure_prepared()
    }

    fn present(&mut self) -> Drawn<'a> {
        self.0.present()
    }

    fn draw_pixel(&mut self, at: BackendCoord, color: BackendColor) -> Drawn<'a> {
        self.0.draw_pixel(at, color)
    }

    fn draw_line<S: BackendStyle>(&mut self, from: BackendCoord, to: BackendCoord, style: &S) -> Drawn<'a> {
        if style.stroke_width() > 1 {
            self.0.draw_path([from, to], style)
        } else {
            self.0.draw_line(from, to, style)
        }
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
        fill: bool,
    ) -> Drawn<'a> {
        self.0.draw_rect(from, to, style, fill)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> Drawn<'a> {
        let mut path: Vec<BackendCoord> = path.into_iter().collect();
        path.dedup();
        path.windows(2).try_for_each(|ends| self.draw_line(ends[0], ends[1], style))
    }

    /// Placed as the SVG backend places it.
    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, style: &S, at: BackendCoord) -> Drawn<'a> {
        let (font, color, anchor) = (at_size(style.size()), style.color(), style.anchor());
        let share_before = match anchor.h_pos {
            HPos::Left => 0.0,
            HPos::Center => 0.5,
            HPos::Right => 1.0,
        };
        let ems_down = match anchor.v_pos {
            VPos::Top => 0.76,
            VPos::Center => 0.27,
            VPos::Bottom => -0.27,
        };
        let mut pen = point(
            -(share_before * text_width(text, style.size())) as f32,
            (ems_down * style.size() / SIZE_PER_EM).round() as f32,
        );
        let mut pixels = Vec::new();
        for c in text.chars() {
            let mut glyph = font.scaled_glyph(c);
            glyph.position = pen;
            pen.x += font.h_advance(glyph.id);
            if let Some(outline) = font.outline_glyph(glyph) {
                let corner = outline.px_bounds().min;
                outline.draw(|x, y, cover| {
                    pixels.push((corner.x as i32 + x as i32, corner.y as i32 + y as i32, cover))
                });
            }
        }
        pixels.into_iter().try_for_each(|(x, y, cover)| {
            let (x, y) = style.transform().transform(x, y);
            self.draw_pixel(
                (at.0 + x, at.1 + y),
                BackendColor { alpha: color.alpha * f64::from(cover.min(1.0)), ..color },
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use plotters::prelude::*;

    use super::super::font::{FONT_NAME, register};
    use super::*;

    #[test]
    fn a_letter_starts_at_its_left_bearing() {
        // In Open Sans, l starts 176 of 2,048 units after the pen, and y only 2.
        let first_inked_column = |letter: &str| {
            register();
            let mut pixels = vec![255; 3 * 200 * 200];
            let style = TextStyle::from((FONT_NAME, 100.0 * SIZE_PER_EM).into_font());
            Bitmap(BitMapBackend::with_buffer(&mut pixels, (200, 200)))
                .draw_text(letter, &style, (10, 10))
                .unwrap();
            (0..200).find(|x| (0..200).any(|y| pixels[3 * (200 * y + x)] < 200)).unwrap()
        };
        assert_eq!(["y", "l"].map(first_inked_column), [10, 18]);
    }
}
