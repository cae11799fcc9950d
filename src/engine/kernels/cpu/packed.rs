//! Weight matrices, packed once at load into the order in which the multiply reads them.

use rayon::prelude::*;

use super::Rows;
use super::multiply::{self, Epilogue};
use super::panels::{Bf16, Half, PANEL, Panels, Stored};
use crate::engine::kernels::{Activation, MatrixSource};
use crate::schema::Precision;

/// Calls a function that is generic over how the weights are stored.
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
