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

pub struct Panels<T> {
    pub lines: Vec<[T; PANEL]>,
    pub inputs: usize,
}

impl<T: Stored> Panels<T> {
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &[[T; PANEL]] {
        &self.lines[index * self.inputs..][..self.inputs]
    }

    /// The panels, and each output's scale.
    fn pack(source: &MatrixSource) -> (Self, Vec<f32>) {
        let &MatrixSource { outputs, inputs, read_rows } = source;
        let panels_at_once = (16_384 / inputs).clamp(1, 16);
        let mut lines: Vec<[T; PANEL]> = bytemuck::zeroed_vec(outputs.div_ceil(PANEL) * inputs);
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
                let (panel, inverse) = (&mut lines[index / PANEL * inputs..], 1.0 / *scale);
                panel
                    .iter_mut()
                    .zip(row)
                    .for_each(|(line, value)| line[index % PANEL] = T::narrow(value * inverse));
            }
        });
        (Self { lines, inputs }, scales)
    }
}

enum Values {
    F32(Panels<f32>),
    F16(Panels<Half>),
    Bf16(Panels<Brain>),
    Int8(Panels<i8>),
}

macro_rules! with_panels {
    ($matrix:expr, $panels:ident => $body:expr) => {
        match &$matrix.values {
            Values::F32($panels) => $body,
            Values::F16($panels) => $body,
            Values::Bf16($panels) => $body,
            Values::Int8($panels) => $body,
        }
    };
}

pub struct PackedMatrix {
    values: Values,
    scales: Vec<f32>,
    pub outputs: usize,
    pub inputs: usize,
}

impl PackedMatrix {
    pub fn new(source: &MatrixSource, precision: Precision) -> Self {
        fn pack<T: Stored>(source: &MatrixSource, wrap: fn(Panels<T>) -> Values) -> (Values, Vec<f32>) {
            let (panels, scales) = Panels::pack(source);
            (wrap(panels), scales)
        }
        let (values, scales) = match precision {
            Precision::F32 => pack(source, Values::F32),
            Precision::F16 => pack(source, Values::F16),
            Precision::Bf16 => pack(source, Values::Bf16),
            Precision::Int8 => pack(source, Values::Int8),
        };
        Self { values, scales, outputs: source.outputs, inputs: source.inputs }
    }

    pub(super) fn project(&self, input: Rows, bias: Option<&[f32]>, activation: Activation) -> Vec<f32> {
        let epilogue = Epilogue { scales: &self.scales, bias, activation };
        with_panels!(self, panels => multiply::project(input, panels, &epilogue))
    }

    pub fn read_row(&self, index: usize, row: &mut [f32]) {
        let scale = self.scales[index];
        with_panels!(self, panels => {
            row.iter_mut().zip(panels.panel(index / PANEL)).for_each(|(value, line)| *value = line[index % PANEL].widen() * scale);
        });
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
