//! Camera frames to the normalised patches that a vision tower takes.

use anyhow::Result;
use fast_image_resize::{ResizeAlg, ResizeOptions, Resizer};

use crate::Frame;
use crate::frontend::resize::resize_rgb;

pub use fast_image_resize::FilterType as Filter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    LeftAndTop,
    Centred,
}

#[derive(Clone, Copy, Debug)]
pub enum Resize {
    /// To a square, antialiased and in 8 bits, as Pillow does it.
    Stretch(Filter),
    /// Keeping the shape, bilinear without antialiasing and padded with black, as LeRobot does it.
    Fit(Padding),
}

#[derive(Clone, Debug)]
pub struct ImageDesign {
    pub resize: Resize,
    /// For each tower, the mean and the deviation of each channel, on a scale of 0 to 1.
    pub normalisations: Vec<([f32; 3], [f32; 3])>,
}

impl ImageDesign {
    /// One tower that takes values from -1 to 1.
    pub fn symmetric(resize: Resize) -> Self {
        Self { resize, normalisations: vec![([0.5; 3], [0.5; 3])] }
    }
}

pub struct Preprocessor {
    design: ImageDesign,
    side: usize,
    patch_side: usize,
    resizer: Resizer,
    /// Rows of RGB bytes.
    stretched: Vec<u8>,
}

impl Preprocessor {
    pub fn new(design: ImageDesign, side: usize, patch_side: usize) -> Self {
        let stretched = vec![0; 3 * side * side];
        Self { design, side, patch_side, resizer: Resizer::new(), stretched }
    }

    /// The values in one patch.
    pub fn patch_values(&self) -> usize {
        3 * self.patch_side * self.patch_side
    }

    /// For each tower, `[patches, channel x row x column]`, in which its convolution is a plain product.
    /// An absent camera is black.
    pub fn patches(&mut self, frame: Option<&Frame>) -> Result<Vec<Vec<f32>>> {
        let mut towers: Vec<Vec<f32>> =
            self.design.normalisations.iter().map(|_| vec![0.0; 3 * self.side * self.side]).collect();
        let mut fitter = None;
        match (frame, self.design.resize) {
            (Some(frame), Resize::Stretch(filter)) => {
                let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
                // Width first, as Pillow does: each pass rounds to 8 bits, so the order shows in the result.
                let side = self.side as u32;
                let mut narrowed = vec![0; 3 * self.side * frame.height as usize];
                let (whole, narrow) = ([frame.width, frame.height], [side, frame.height]);
                resize_rgb(&mut self.resizer, (&frame.rgb, whole), (&mut narrowed, narrow), &options)?;
                resize_rgb(
                    &mut self.resizer,
                    (&narrowed, narrow),
                    (&mut self.stretched, [side, side]),
                    &options,
                )?;
            }
            (Some(frame), Resize::Fit(padding)) => fitter = Some(Fitter::new(frame, self.side, padding)),
            (None, _) => {}
        }
        let mut levels = vec![[0.0; 3]; self.side];
        for y in 0..self.side / self.patch_side * self.patch_side {
            if let Some(fitter) = &fitter {
                fitter.row(y, &mut levels);
            } else if frame.is_some() {
                let bytes = &self.stretched[3 * y * self.side..];
                levels
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(bytes)
                    .for_each(|(level, &byte)| *level = f32::from(byte));
            }
            towers
                .iter_mut()
                .zip(&self.design.normalisations)
                .for_each(|(patches, terms)| self.scatter(y, &levels, terms, patches));
        }
        towers
            .iter_mut()
            .for_each(|patches| patches.truncate((self.side / self.patch_side).pow(2) * self.patch_values()));
        Ok(towers)
    }

    /// Normalises one row of pixels into its places in the patches.
    fn scatter(
        &self,
        y: usize,
        levels: &[[f32; 3]],
        (mean, deviation): &([f32; 3], [f32; 3]),
        patches: &mut [f32],
    ) {
        let side = self.patch_side;
        let band = &mut patches[y / side * (self.side / side) * self.patch_values()..];
        for channel in 0..3 {
            let (gain, offset) = (1.0 / (255.0 * deviation[channel]), mean[channel] / deviation[channel]);
            for (patch, pixels) in band.chunks_exact_mut(self.patch_values()).zip(levels.chunks_exact(side)) {
                let run = &mut patch[(channel * side + y % side) * side..][..side];
                run.iter_mut().zip(pixels).for_each(|(value, pixel)| *value = pixel[channel] * gain - offset);
            }
        }
    }
}

/// PyTorch's bilinear `interpolate` on floats. No resizing crate leaves out both antialiasing and rounding.
struct Fitter<'a> {
    frame: &'a Frame,
    top: usize,
    left: usize,
    rows: Vec<Tap>,
    columns: Vec<Tap>,
}

/// Two neighbouring source pixels, and the share of the second.
type Tap = (usize, usize, f32);

impl<'a> Fitter<'a> {
    fn new(frame: &'a Frame, side: usize, padding: Padding) -> Self {
        let ratio = f64::from(frame.width.max(frame.height)) / side as f64;
        let taps = |source: u32| -> Vec<Tap> {
            let (size, last) = (((f64::from(source) / ratio) as usize).clamp(1, side), source as usize - 1);
            let tap = |index: usize| {
                let place = ((index as f32 + 0.5) * (source as f32 / size as f32) - 0.5).max(0.0);
                ((place as usize).min(last), (place as usize + 1).min(last), place.fract())
            };
            (0..size).map(tap).collect()
        };
        let (rows, columns) = (taps(frame.height), taps(frame.width));
        let margin = |size: usize| (side - size) / if padding == Padding::Centred { 2 } else { 1 };
        Self { frame, top: margin(rows.len()), left: margin(columns.len()), rows, columns }
    }

    fn row(&self, y: usize, levels: &mut [[f32; 3]]) {
        let Some(&(above, below, down)) = y.checked_sub(self.top).and_then(|row| self.rows.get(row)) else {
            return levels.fill([0.0; 3]);
        };
        let [above, below] =
            [above, below].map(|row| &self.frame.rgb.as_chunks::<3>().0[row * self.frame.width as usize..]);
        let blend = |a: f32, b: f32, share: f32| a + (b - a) * share;
        for (level, &(left, right, across)) in levels[self.left..].iter_mut().zip(&self.columns) {
            let along = |row: &[[u8; 3]], channel: usize| {
                blend(row[left][channel].into(), row[right][channel].into(), across)
            };
            *level = std::array::from_fn(|channel| blend(along(above, channel), along(below, channel), down));
        }
    }
}
