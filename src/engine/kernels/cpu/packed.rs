//! Weight matrices, packed once at load into the order in which the multiply reads them.

use half::{bf16, f16};
use rayon::prelude::*;

use super::Rows;
use super::multiply::{self, Epilogue};
use crate::engine::kernels::{Activation, MatrixSource};
use crate::schema::Precision;

/// The outputs in one panel. A panel holds a line of this many weights for each input, one after another.
pub const PANEL: usize = 16;

/// How a weight is stored. All arithmetic is in f32.
pub trait Stored: bytemuck::Pod + Send + Sync {
    /// Whether a row is divided by its own scale before it is stored.
    const IS_SCALED: bool = false;

    fn narrow(value: f32) -> Self;
    /// Written in plain integer operations, which the compiler turns into vector ones.
    fn widen(self) -> f32;
}

impl Stored for f32 {
    fn narrow(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Brain(u16);

impl Stored for Brain {
    fn narrow(value: f32) -> Self {
        Self(bf16::from_f32(value).to_bits())
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Half(i16);

impl Stored for Half {
    fn narrow(value: f32) -> Self {
        Self(f16::from_f32(value.clamp(-65504.0, 65504.0)).to_bits() as i16)
    }

    /// Moves the fields into place, then corrects the exponent's bias by 2^112. Exact for every finite value.
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits((i32::from(self.0) << 13) as u32 & 0x8fff_e000) * f32::from_bits(0x7780_0000)
    }
}

impl Stored for i8 {
    const IS_SCALED: bool = true;

    fn narrow(value: f32) -> Self {
        (value + 0.5f32.copysign(value)) as i8
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from(self)
    }
}

/// A line of f32 weights that does not straddle two cache lines.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; PANEL]);

impl Line {
    pub const ZERO: Self = Self([0.0; PANEL]);
}

#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub lines: &'a [[T; PANEL]],
    pub inputs: usize,
}

impl<'a, T: Stored> Panels<'a, T> {
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &'a [[T; PANEL]] {
        &self.lines[index * self.inputs..][..self.inputs]
    }
}

/// Calls a function that is generic over how the weights are stored.
macro_rules! stored_as {
    ($precision:expr, $function:ident($($argument:expr),*)) => {
        match $precision {
            Precision::F32 => Self::$function::<f32>($($argument),*),
            Precision::F16 => Self::$function::<Half>($($argument),*),
            Precision::Bf16 => Self::$function::<Brain>($($argument),*),
            Precision::Int8 => Self::$function::<i8>($($argument),*),
        }
    };
}

pub struct PackedMatrix {
    /// The panels, as words that any stored type may be cast from.
    lines: Vec<u32>,
    precision: Precision,
    scales: Vec<f32>,
    pub outputs: usize,
    pub inputs: usize,
}

impl PackedMatrix {
    pub fn new(source: &MatrixSource, precision: Precision) -> Self {
        let (lines, scales) = stored_as!(precision, pack(source));
        Self { lines, precision, scales, outputs: source.outputs, inputs: source.inputs }
    }

    pub(super) fn project(&self, input: Rows, bias: Option<&[f32]>, activation: Activation) -> Vec<f32> {
        let epilogue = Epilogue { scales: &self.scales, bias, activation };
        stored_as!(self.precision, project_as(self, input, &epilogue))
    }

    pub fn read_row(&self, index: usize, row: &mut [f32]) {
        stored_as!(self.precision, read_row_as(self, index, row));
    }

    /// The panels, and each output's scale.
    fn pack<T: Stored>(source: &MatrixSource) -> (Vec<u32>, Vec<f32>) {
        let &MatrixSource { outputs, inputs, read_rows } = source;
        let panels_at_once = (16_384 / inputs).clamp(1, 16);
        let mut words =
            vec![0; outputs.div_ceil(PANEL) * inputs * size_of::<[T; PANEL]>() / size_of::<u32>()];
        let lines: &mut [[T; PANEL]] = bytemuck::cast_slice_mut(&mut words);
        let mut scales = vec![1.0; outputs];
        let blocks =
            lines.par_chunks_mut(panels_at_once * inputs).zip(scales.par_chunks_mut(panels_at_once * PANEL));
        blocks.enumerate().for_each_init(Vec::new, |rows, (block, (lines, scales))| {
            rows.resize(scales.len() * inputs, 0.0);
            read_rows(block * panels_at_once * PANEL, rows);
            for (index, (row, scale)) in rows.chunks(inputs).zip(scales).enumerate() {
                if T::IS_SCALED {
                    *scale = row.iter().fold(1e-30, |largest: f32, value| largest.max(value.abs())) / 127.0;
                }
                // Narrowing would turn NaN into a number, so the scale carries it.
                if !row.iter().fold(true, |all, value| all & value.is_finite()) {
                    *scale = f32::NAN;
                }
                let (panel, inverse) = (&mut lines[index / PANEL * inputs..], 1.0 / *scale);
                panel
                    .iter_mut()
                    .zip(row)
                    .for_each(|(line, value)| line[index % PANEL] = T::narrow(value * inverse));
            }
        });
        (words, scales)
    }

    fn panels<T: Stored>(&self) -> Panels<'_, T> {
        Panels { lines: bytemuck::cast_slice(&self.lines), inputs: self.inputs }
    }

    fn project_as<T: Stored>(&self, input: Rows, epilogue: &Epilogue) -> Vec<f32> {
        multiply::project(input, self.panels::<T>(), epilogue)
    }

    fn read_row_as<T: Stored>(&self, index: usize, row: &mut [f32]) {
        for (value, line) in row.iter_mut().zip(self.panels::<T>().panel(index / PANEL)) {
            *value = line[index % PANEL].widen() * self.scales[index];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_half_widens_exactly() {
        for half in (0..=u16::MAX).map(f16::from_bits).filter(|half| half.is_finite()) {
            assert_eq!(Half(half.to_bits() as i16).widen().to_bits(), half.to_f32().to_bits());
        }
    }
}
