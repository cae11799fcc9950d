//! RoPE on the queries and the keys, and the write to the cache, in one kernel.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::memory::empty_like;
use super::rows::{Rows, cube_dim, cubes_for, optional, rows, shape};

/// Returns the rotated queries. With `slots` for them in the cache, keys and values follow in each row.
pub fn rotate<R: CubeRuntime>(
    projected: &CubeTensor<R>,
    angles: &CubeTensor<R>,
    slots: Option<&[CubeTensor<R>; 2]>,
    dtype: DType,
) -> CubeTensor<R> {
    let [tokens, width] = shape(projected);
    let key_width = slots.map_or(0, |[keys, _]| shape(keys)[1]);
    let queries = empty_like(projected, [tokens, width - 2 * key_width], dtype);
    rope_kernel::launch(
        &projected.client,
        cubes_for(projected, tokens * width),
        cube_dim(),
        rows(projected),
        rows(angles),
        rows(&queries),
        optional(slots.map(|[keys, _]| keys), &queries),
        optional(slots.map(|[_, values]| values), &queries),
        dtype.into(),
    );
    queries
}

#[cube(launch)]
fn rope_kernel<Out: Float>(
    projected: &Rows<f32>,
    angles: &Rows<f32>,
    queries: &mut Rows<Out>,
    keys: &mut Rows<Out>,
    values: &mut Rows<Out>,
    #[define(Out)] _dtype: StorageType,
) {
    let token = ABSOLUTE_POS / projected.width;
    let column = ABSOLUTE_POS % projected.width;
    if token >= projected.count {
        terminate!();
    }
    let first_value = queries.width + keys.width;
    if column < queries.width {
        queries.write(token, column, Out::cast_from(rotated(projected, angles, token, column)));
    } else if column < first_value {
        keys.write(token, column - queries.width, Out::cast_from(rotated(projected, angles, token, column)));
    } else {
        values.write(token, column - first_value, Out::cast_from(projected.read(token, column)));
    }
}

#[cube]
fn rotated(projected: &Rows<f32>, angles: &Rows<f32>, token: usize, column: usize) -> f32 {
    let half = angles.width / 2;
    let pair = column % half;
    let is_first_half = column % angles.width < half;
    let partner = projected.read(token, select(is_first_half, column + half, column - half));
    let turn = partner * angles.read(token, half + pair);
    projected.read(token, column) * angles.read(token, pair) + select(is_first_half, -turn, turn)
}
