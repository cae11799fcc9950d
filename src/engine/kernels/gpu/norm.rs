//! The residual's sum and its norm in one kernel, with a cube for each row.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::memory::empty_like;
use super::reduce::cube_sum;
use super::rows::{Rows, UNITS, cube_dim, cubes_for, optional, rows, shape};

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
    norm_kernel::launch(
        &hidden.client,
        cubes_for(&hidden, shape(&hidden)[0] * UNITS),
        cube_dim(),
        SumLaunch::new(rows(&hidden), optional(branch, &hidden), optional(gate, &hidden)),
        rows(&terms.scale),
        optional(terms.shift.as_ref(), &hidden),
        u32::from(terms.takes_off_mean),
        terms.epsilon,
        optional(sum.as_ref(), &normalised),
        rows(&normalised),
        dtype.into(),
    );
    [sum.unwrap_or(hidden), normalised]
}

#[derive(CubeType, CubeLaunch)]
struct Sum {
    hidden: Rows<f32>,
    branch: Rows<f32>,
    gate: Rows<f32>,
}

#[cube]
impl Sum {
    fn read(&self, row: usize, column: usize) -> f32 {
        let mut added = 0.0f32;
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
fn norm_kernel<Out: Float>(
    input: &Sum,
    scale: &Rows<f32>,
    shift: &Rows<f32>,
    takes_off_mean: u32,
    epsilon: f32,
    sum: &mut Rows<f32>,
    normalised: &mut Rows<Out>,
    #[define(Out)] _dtype: StorageType,
) {
    let row = CUBE_POS;
    if row >= normalised.count {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let width = normalised.width;
    let mut mean = 0.0f32;
    if takes_off_mean != 0 {
        let mut total = 0.0f32;
        for column in range_stepped(unit, width, UNITS) {
            total += input.read(row, column);
        }
        mean = cube_sum(total) / f32::cast_from(width);
    }
    let mut squares = 0.0f32;
    for column in range_stepped(unit, width, UNITS) {
        let centred = input.read(row, column) - mean;
        squares += centred * centred;
    }
    let inverse = 1.0 / f32::sqrt(cube_sum(squares) / f32::cast_from(width) + epsilon);
    for column in range_stepped(unit, width, UNITS) {
        let value = input.read(row, column);
        if sum.count > 0 {
            sum.write(row, column, value);
        }
        let mut result = (value - mean) * inverse * scale.read(row, column);
        if shift.count > 0 {
            result += shift.read(row, column);
        }
        normalised.write(row, column, Out::cast_from(result));
    }
}
