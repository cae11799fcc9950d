//! One row times a matrix, with its bias and activation. It reads each weight once, so memory bounds it.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::elementwise::activate;
use super::memory::empty_like;
use super::reduce::vector_sum;
use super::rows::{Rows, UNITS, cube_dim, cubes_for, in_vectors, optional, rows, shape, widest_vector};
use crate::kernels::Activation;

/// The threads that share an output. With so many, 4,096 outputs fill a large card.
const LANES: usize = 64;

/// `weights` is `[outputs, inputs]`. It and `input` are whole vectors of one precision.
pub fn project<R: CubeRuntime>(
    input: &CubeTensor<R>,
    weights: &CubeTensor<R>,
    bias: Option<&CubeTensor<R>>,
    activation: Activation,
    dtype: DType,
) -> CubeTensor<R> {
    let (outputs, vector_size) = (shape(weights)[0], widest_vector(weights));
    let output = empty_like(input, [1, outputs], dtype);
    one_row_kernel::launch(
        &input.client,
        cubes_for(input, outputs * LANES),
        cube_dim(),
        vector_size,
        in_vectors(input, vector_size),
        in_vectors(weights, vector_size),
        optional(bias, input),
        activation as u32,
        rows(&output),
        [weights.dtype.into(), dtype.into()],
    );
    output
}

#[cube(launch)]
fn one_row_kernel<In: Float, Out: Float, N: Size>(
    input: &Rows<Vector<In, N>>,
    weights: &Rows<Vector<In, N>>,
    bias: &Rows<f32>,
    activation: u32,
    output: &mut Rows<Out>,
    #[define(In, Out)] _dtypes: [StorageType; 2],
) {
    let unit = UNIT_POS as usize;
    let lane = unit % LANES;
    let index = CUBE_POS * (UNITS / LANES) + unit / LANES;
    let mut sums = Vector::<f32, N>::new(0.0);
    if index < output.width {
        for column in range_stepped(lane, input.width, LANES) {
            let weight = Vector::<f32, N>::cast_from(weights.read(index, column));
            sums += weight * Vector::<f32, N>::cast_from(input.read(0, column));
        }
    }
    let mut shares = SharedMemory::<f32>::new(UNITS);
    shares[unit] = vector_sum(sums);
    sync_cube();
    if lane == 0 && index < output.width {
        let mut total = 0.0f32;
        for other in 0..LANES {
            total += shares[unit + other];
        }
        if bias.count > 0 {
            total += bias.read(0, index);
        }
        output.write(0, index, Out::cast_from(activate(total, activation)));
    }
}
