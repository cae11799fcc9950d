//! Weight matrices, packed once at load into the order in which the multiply reads them.

use bytemuck::Pod;
use rayon::prelude::*;

use super::buffers::NewMatrix;
use super::multiply::{self, Input};
use super::narrowing::{Scales, narrow_weights, words_for};
use super::panels::{Bf16, Half, Lines, PANEL, Stored};
use super::rows::Rows;
use super::rowwise::{Addend, Epilogue};
use super::units::{Unit, one_row_of_floats};
use crate::kernels::{Activation, MatrixSource};
use crate::{Arithmetic, Precision};

/// Calls a function that is generic over how the weights are stored for f32 arithmetic.
macro_rules! stored_as {
    ($precision:expr, $function:ident($($argument:expr),*)) => {
        match $precision {
            Precision::F32 => Self::$function::<f32>($($argument),*),
            Precision::F16 => Self::$function::<Half>($($argument),*),
            Precision::Bf16 => Self::$function::<Bf16>($($argument),*),
            Precision::Int8 => Self::$function::<i8>($($argument),*),
        }
    };
}

pub struct PackedMatrix {
    lines: Lines,
    /// The lines of one panel.
    depth: usize,
    precision: Precision,
    unit: &'static Unit,
    scales: Scales,
    outputs: usize,
    pub inputs: usize,
}

impl PackedMatrix {
    /// A narrower arithmetic holds the weights in its own precision.
    pub fn new(source: &MatrixSource, precision: Precision, unit: &'static Unit) -> Self {
        let depth = words_for(unit.arithmetic, source.inputs);
        let (lines, scales) = match unit.arithmetic {
            Arithmetic::F32 => stored_as!(precision, pack_to_widen(source)),
            _ => pack(source, depth, |rows, lines, factors, offsets| {
                narrow_weights(unit, rows, lines, factors, offsets)
            }),
        };
        Self { lines, depth, precision, unit, scales, outputs: source.outputs, inputs: source.inputs }
    }

    pub(super) fn project(
        &self,
        input: Rows,
        bias: Option<&[f32]>,
        activation: Activation,
        addend: Option<Addend>,
    ) -> NewMatrix {
        let epilogue = Epilogue { scales: &self.scales, bias, activation, addend };
        let (input, mut output) = (Input::new(self.unit, input), NewMatrix::new(input.count, self.outputs));
        let weights = || self.lines.panels(self.depth);
        match (self.unit.arithmetic, self.precision) {
            (Arithmetic::F32, Precision::F16 | Precision::Bf16 | Precision::Int8) => {
                stored_as!(self.precision, project_widening(self, &input, epilogue, &mut output))
            }
            _ if input.factors.len() == 1 => {
                multiply::project_row(&input, weights(), self.unit.one_row, epilogue, &mut output)
            }
            _ => multiply::project(&input, weights(), multiply::in_place, epilogue, &mut output),
        }
        output
    }

    /// Only of a matrix for f32 arithmetic.
    pub fn read_row(&self, index: usize, row: &mut [f32]) {
        stored_as!(self.precision, read_row_as(self, index, row));
    }

    fn pack_to_widen<T: Stored>(source: &MatrixSource) -> (Lines, Scales) {
        pack(source, source.inputs, |rows, lines: &mut [[T; PANEL]], factors, _| {
            for (index, factor) in factors.iter_mut().enumerate() {
                let row = rows.row(index);
                if T::IS_SCALED {
                    *factor = row.iter().fold(1e-30, |largest: f32, value| largest.max(value.abs())) / 127.0;
                }
                // Narrowing would turn NaN into a number, so the factor carries it.
                if !row.iter().fold(true, |all, value| all & value.is_finite()) {
                    *factor = f32::NAN;
                }
                let inverse = 1.0 / *factor;
                for (line, value) in lines[index / PANEL * rows.width..].iter_mut().zip(row) {
                    line[index % PANEL] = T::narrow(value * inverse);
                }
            }
        })
    }

    fn project_widening<T: Stored>(&self, input: &Input, epilogue: Epilogue, output: &mut NewMatrix) {
        let weights = self.lines.panels::<T>(self.depth);
        match input.factors.len() {
            1 => multiply::project_row(input, weights, one_row_of_floats, epilogue, output),
            _ => multiply::project(input, weights, multiply::widened, epilogue, output),
        }
    }

    fn read_row_as<T: Stored>(&self, index: usize, row: &mut [f32]) {
        for (value, line) in row.iter_mut().zip(self.lines.panels::<T>(self.depth).panel(index / PANEL)) {
            *value = line[index % PANEL].widen() * self.scales.factors[index];
        }
    }
}

/// `pack_rows` is given a few panels' rows, with their lines, factors and offsets to fill.
fn pack<T: Pod + Send>(
    source: &MatrixSource,
    depth: usize,
    pack_rows: impl Fn(Rows, &mut [[T; PANEL]], &mut [f32], &mut [f32]) + Sync,
) -> (Lines, Scales) {
    let &MatrixSource { outputs, inputs, read_rows } = source;
    let block_panels = (16_384 / inputs).clamp(1, 16);
    let block_rows = block_panels * PANEL;
    let (mut lines, mut scales) =
        (Lines::zeroed::<T>(outputs.div_ceil(PANEL) * depth), Scales::none(outputs));
    let blocks = (
        lines.as_mut_slice().par_chunks_mut(block_panels * depth),
        scales.factors.par_chunks_mut(block_rows),
        scales.offsets.par_chunks_mut(block_rows),
    );
    blocks.into_par_iter().enumerate().for_each_init(
        Vec::new,
        |values, (block, (lines, factors, offsets))| {
            values.resize(factors.len() * inputs, 0.0);
            read_rows(block * block_rows, values);
            pack_rows(
                Rows { values, count: factors.len(), width: inputs, stride: inputs },
                lines,
                factors,
                offsets,
            );
        },
    );
    (lines, scales)
}
