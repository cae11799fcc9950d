//! One value from many. Those of a cube go through shared memory: every thread must call, and gets the result.

use cubecl::prelude::*;

use super::rows::UNITS;

const SIDE: usize = UNITS.isqrt();

#[cube]
pub fn vector_sum<N: Size>(vector: Vector<f32, N>) -> f32 {
    let mut sum = 0.0f32;
    #[unroll]
    for index in 0..N::value() {
        sum += vector[index];
    }
    sum
}

#[cube]
pub fn cube_sum(value: f32) -> f32 {
    reduce(value, false)
}

#[cube]
pub fn cube_max(value: f32) -> f32 {
    reduce(value, true)
}

#[cube]
fn reduce(value: f32, #[comptime] is_max: bool) -> f32 {
    let unit = UNIT_POS as usize;
    let mut values = SharedMemory::<f32>::new(UNITS);
    values[unit] = value;
    sync_cube();
    if unit < SIDE {
        let mut column = value;
        #[unroll]
        for row in 1..SIDE {
            column = merge(column, values[row * SIDE + unit], is_max);
        }
        values[unit] = column;
    }
    sync_cube();
    let mut all = values[0];
    #[unroll]
    for column in 1..SIDE {
        all = merge(all, values[column], is_max);
    }
    // The compiler may give this memory to whatever comes next.
    sync_cube();
    all
}

#[cube]
fn merge(left: f32, right: f32, #[comptime] is_max: bool) -> f32 {
    if is_max { left.max(right) } else { left + right }
}
