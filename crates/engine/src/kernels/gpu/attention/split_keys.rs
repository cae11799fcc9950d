//! Attention for one token, with a cube for each slice of each head's keys. A second kernel merges the slices.
//!
//! With one cube for each head, most of a large card would be idle.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{HIDDEN_SCORE, few_queries};
use crate::kernels::gpu::memory::empty_like;
use crate::kernels::gpu::rows::{Rows, cube_dim, cubes_for, rows, shape};
use crate::kernels::{Heads, Mask};

/// OpenVLA's 32 heads and 290 keys then make 160 cubes.
const MOST_KEYS_PER_SLICE: usize = 64;

pub fn attend<R: CubeRuntime>(
    inputs: &[CubeTensor<R>; 3],
    mixed: &CubeTensor<R>,
    heads: Heads,
    mask: &Mask,
    vector_size: usize,
) {
    let (slices, width) = (shape(&inputs[1])[0].div_ceil(MOST_KEYS_PER_SLICE), shape(mixed)[1]);
    let [parts, log_totals] =
        [width, heads.query].map(|width| empty_like(mixed, [slices, width], DType::F32));
    few_queries::attend(inputs, &parts, Some(&log_totals), heads, mask, vector_size);
    merge_slices_kernel::launch(
        &mixed.client,
        cubes_for(mixed, width),
        cube_dim(),
        rows(&parts),
        rows(&log_totals),
        rows(mixed),
        mixed.dtype.into(),
    );
}

/// Each slice counts by its share of the whole softmax. One that has only hidden keys gets no share.
#[cube(launch)]
fn merge_slices_kernel<Out: Float>(
    parts: &Rows<f32>,
    log_totals: &Rows<f32>,
    mixed: &mut Rows<Out>,
    #[define(Out)] _dtype: StorageType,
) {
    let column = ABSOLUTE_POS;
    if column >= mixed.width {
        terminate!();
    }
    let head = column / (mixed.width / log_totals.width);
    let mut largest = HIDDEN_SCORE.runtime();
    for slice in 0..parts.count {
        largest = largest.max(log_totals.read(slice, head));
    }
    let mut total = 0.0f32;
    let mut sum = 0.0f32;
    for slice in 0..parts.count {
        let share = f32::exp(log_totals.read(slice, head) - largest);
        total += share;
        sum += share * parts.read(slice, column);
    }
    mixed.write(0, column, Out::cast_from(sum / total));
}
