//! Kernels with one thread for each value of their output.

use std::f32::consts::FRAC_1_SQRT_2;

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::memory::empty_like;
use super::rows::{Rows, cube_dim, cubes_for, optional, rows, shape};
use crate::kernels::Activation;

const GELU: u32 = Activation::Gelu as u32;
const GELU_TANH: u32 = Activation::GeluTanh as u32;
const SILU: u32 = Activation::Silu as u32;
const RELU: u32 = Activation::Relu as u32;

/// `activation` is an [`Activation`]'s number. Each keeps a NaN, so that an overflow shows in the end.
#[cube]
pub fn activate(x: f32, activation: u32) -> f32 {
    let mut result = x;
    if activation == GELU {
        result = 0.5 * x * (1.0 + Erf::erf(x * FRAC_1_SQRT_2));
    } else if activation == GELU_TANH {
        // As a sigmoid, because a shader's tanh overflows. 1.595769 is 2 sqrt(2 / pi).
        result = x * sigmoid(1.595_769 * x * (1.0 + 0.044_715 * x * x));
    } else if activation == SILU {
        result = x * sigmoid(x);
    } else if activation == RELU {
        result = select(x < 0.0, 0.0, x);
    }
    result
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + f32::exp((-x).min(80.0)))
}

/// `activation(input x factor x gate + addend)`: a copy, a cast, a bias with its activation, or a residual.
pub struct Combination<'a, R: CubeRuntime> {
    pub input: &'a CubeTensor<R>,
    pub factor: f32,
    pub gate: Option<&'a CubeTensor<R>>,
    pub addend: Option<&'a CubeTensor<R>>,
    pub activation: Activation,
}

impl<'a, R: CubeRuntime> Combination<'a, R> {
    pub fn of(input: &'a CubeTensor<R>) -> Self {
        Self { input, factor: 1.0, gate: None, addend: None, activation: Activation::Identity }
    }

    pub fn into_new(self, dtype: DType) -> CubeTensor<R> {
        let output = empty_like(self.input, shape(self.input), dtype);
        self.write_to(&output);
        output
    }

    /// Columns beyond the input's become zero.
    pub fn write_to(self, output: &CubeTensor<R>) {
        combine_kernel::launch(
            &output.client,
            cubes_for(output, output.meta.num_elements()),
            cube_dim(),
            rows(self.input),
            optional(self.gate, self.input),
            optional(self.addend, self.input),
            self.factor,
            self.activation as u32,
            rows(output),
            [self.input.dtype.into(), output.dtype.into()],
        );
    }
}

#[cube(launch)]
fn combine_kernel<In: Float, Out: Float>(
    input: &Rows<In>,
    gate: &Rows<f32>,
    addend: &Rows<f32>,
    factor: f32,
    activation: u32,
    output: &mut Rows<Out>,
    #[define(In, Out)] _dtypes: [StorageType; 2],
) {
    let row = ABSOLUTE_POS / output.width;
    let column = ABSOLUTE_POS % output.width;
    if row >= output.count {
        terminate!();
    }
    let mut value = 0.0f32;
    if column < input.width {
        value = f32::cast_from(input.read(row, column)) * factor;
        if gate.count > 0 {
            value *= gate.read(row, column);
        }
        if addend.count > 0 {
            value += addend.read(row, column);
        }
    }
    output.write(row, column, Out::cast_from(activate(value, activation)));
}

pub fn gate<R: CubeRuntime>(input: &CubeTensor<R>, activation: Activation, dtype: DType) -> CubeTensor<R> {
    let [count, width] = shape(input);
    let output = empty_like(input, [count, width / 2], dtype);
    let cubes = cubes_for(input, count * width / 2);
    gate_kernel::launch(
        &input.client,
        cubes,
        cube_dim(),
        rows(input),
        activation as u32,
        rows(&output),
        dtype.into(),
    );
    output
}

#[cube(launch)]
fn gate_kernel<Out: Float>(
    input: &Rows<f32>,
    activation: u32,
    output: &mut Rows<Out>,
    #[define(Out)] _dtype: StorageType,
) {
    let row = ABSOLUTE_POS / output.width;
    let column = ABSOLUTE_POS % output.width;
    if row >= output.count {
        terminate!();
    }
    let gated = activate(input.read(row, column), activation) * input.read(row, output.width + column);
    output.write(row, column, Out::cast_from(gated));
}

pub fn shuffle_pixels<R: CubeRuntime>(patches: &CubeTensor<R>, side: usize, factor: usize) -> CubeTensor<R> {
    let [count, width] = shape(patches);
    let tokens = empty_like(patches, [count / (factor * factor), width * factor * factor], DType::F32);
    let cubes = cubes_for(patches, count * width);
    shuffle_kernel::launch(&patches.client, cubes, cube_dim(), rows(patches), side, factor, rows(&tokens));
    tokens
}

#[cube(launch)]
fn shuffle_kernel(patches: &Rows<f32>, side: usize, factor: usize, tokens: &mut Rows<f32>) {
    let token = ABSOLUTE_POS / tokens.width;
    let column = ABSOLUTE_POS % tokens.width;
    if token >= tokens.count {
        terminate!();
    }
    let place_in_square = column / patches.width;
    let grid_row = token / (side / factor) * factor + place_in_square / factor;
    let grid_column = token % (side / factor) * factor + place_in_square % factor;
    tokens.write(token, column, patches.read(grid_row * side + grid_column, column % patches.width));
}
