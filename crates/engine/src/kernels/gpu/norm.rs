//! The residual's sum and its norm in one kernel, with a cube for each row.
//!
//! A single row is spread over several cubes. Each of them reads all of it for the mean and the variance, which
//! saves a second launch, and then writes its own share of the columns.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::memory::empty_like;
use super::reduce::{cube_sum, vector_sum};
use super::rows::{
    Rows, UNITS, cube_dim, cubes_for, in_vectors, is_whole_vectors, optional_in_vectors, shape, widest_vector,
};

pub struct Terms<R: CubeRuntime> {
    pub scale: CubeTensor<R>,
    pub shift: Option<CubeTensor<R>>,
    pub takes_off_mean: bool,
    pub epsilon: f32,
}

/// `hidden + branch x gate`, and its norm.
pub fn add_and_normalise<R: CubeRuntime>(
    hidden: CubeTensor<R>,
    branch: Option<&CubeTensor<R>>,
    gate: Option<&CubeTensor<R>>,
    terms: &Terms<R>,
    dtype: DType,
) -> [CubeTensor<R>; 2] {
    let sum = branch.map(|_| empty_like(&hidden, shape(&hidden), DType::F32));
    let normalised = empty_like(&hidden, shape(&hidden), dtype);
    let inputs = [Some(&hidden), branch, gate, Some(&terms.scale), terms.shift.as_ref()];
    let widest = widest_vector(&hidden);
    let has_whole_vectors = inputs.iter().flatten().all(|input| is_whole_vectors(input, widest));
    let vector_size = if has_whole_vectors { widest } else { 1 };
    let [count, width] = shape(&hidden);
    let cubes_per_row = if count == 1 { (width / vector_size).div_ceil(UNITS) } else { 1 };
    let optional = |tensor, other| optional_in_vectors(tensor, other, vector_size);
    norm_kernel::launch(
        &hidden.client,
        cubes_for(&hidden, count * cubes_per_row * UNITS),
        cube_dim(),
        vector_size,
        SumLaunch::new(in_vectors(&hidden, vector_size), optional(branch, &hidden), optional(gate, &hidden)),
        in_vectors(&terms.scale, vector_size),
        optional(terms.shift.as_ref(), &hidden),
        u32::from(terms.takes_off_mean),
        terms.epsilon,
        cubes_per_row,
        optional(sum.as_ref(), &normalised),
        in_vectors(&normalised, vector_size),
        dtype.into(),
    );
    [sum.unwrap_or(hidden), normalised]
}

#[derive(CubeType, CubeLaunch)]
struct Sum<N: Size> {
    hidden: Rows<Vector<f32, N>>,
    branch: Rows<Vector<f32, N>>,
    gate: Rows<Vector<f32, N>>,
}

#[cube]
impl<N: Size> Sum<N> {
    fn read(&self, row: usize, column: usize) -> Vector<f32, N> {
        let mut added = Vector::<f32, N>::new(0.0);
        if self.branch.count > 0 {
            added = self.branch.read(row, column);
        }
        if self.gate.count > 0 {
            added *= self.gate.read(row, column);
        }
        self.hidden.read(row, column) + added
    }
}

#[cube(launch)]
fn norm_kernel<Out: Float, N: Size>(
    input: &Sum<N>,
    scale: &Rows<Vector<f32, N>>,
    shift: &Rows<Vector<f32, N>>,
    takes_off_mean: u32,
    epsilon: f32,
    cubes_per_row: usize,
    sum: &mut Rows<Vector<f32, N>>,
    normalised: &mut Rows<Vector<Out, N>>,
    #[define(Out)] _dtype: StorageType,
) {
    let row = CUBE_POS / cubes_per_row;
    if row >= normalised.count {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let width = normalised.width;
    let values = f32::cast_from(width * N::value());
    let mut mean = Vector::<f32, N>::new(0.0);
    if takes_off_mean != 0 {
        let mut total = Vector::<f32, N>::new(0.0);
        for column in range_stepped(unit, width, UNITS) {
            total += input.read(row, column);
        }
        mean = Vector::new(cube_sum(vector_sum(total)) / values);
    }
    let mut squares = Vector::<f32, N>::new(0.0);
    for column in range_stepped(unit, width, UNITS) {
        let centred = input.read(row, column) - mean;
        squares += centred * centred;
    }
    let inverse = Vector::<f32, N>::new(1.0 / f32::sqrt(cube_sum(vector_sum(squares)) / values + epsilon));
    for column in range_stepped(CUBE_POS % cubes_per_row * UNITS + unit, width, cubes_per_row * UNITS) {
        let value = input.read(row, column);
        if sum.count > 0 {
            sum.write(row, column, value);
        }
        let mut result = (value - mean) * inverse * scale.read(row, column);
        if shift.count > 0 {
            result += shift.read(row, column);
        }
        normalised.write(row, column, Vector::cast_from(result));
    }
}
