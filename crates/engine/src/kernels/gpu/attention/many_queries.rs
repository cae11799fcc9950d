//! Scores by one product, a masked softmax, and the mix by another. The heads are read where they lie.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{HIDDEN_SCORE, MaskScalars, scalars, score_scale};
use crate::kernels::gpu::memory::empty_like;
use crate::kernels::gpu::reduce::{cube_max, cube_sum};
use crate::kernels::gpu::rows::{Rows, UNITS, cube_dim, cubes_for, row_stride, rows, shape, view};
use crate::kernels::gpu::tiled::{self, Batches, Operand};
use crate::kernels::gpu::weights::PADDING;
use crate::kernels::{Heads, Mask};

pub fn attend<R: CubeRuntime>(inputs: &[CubeTensor<R>; 3], mixed: &CubeTensor<R>, heads: Heads, mask: &Mask) {
    let ([query, key, value], queries, keys) = (inputs, mask.queries(), mask.keys());
    let sequences = shape(query)[0] / queries;
    // Some adapters allow no buffer as large as the scores of all cameras.
    let score_bytes = heads.query * queries * keys.next_multiple_of(PADDING) * size_of::<f32>();
    let at_once = (query.client.properties().memory.max_page_size as usize / score_bytes).max(1);
    for first in (0..sequences).step_by(at_once) {
        let end = sequences.min(first + at_once);
        let [query, mixed] = [query, mixed].map(|rows| view(rows, 0, first * queries..end * queries));
        let [key, value] = [key, value].map(|rows| view(rows, 0, first * keys..end * keys));
        attend_at_once([&query, &key, &value, &mixed], heads, mask);
    }
}

fn attend_at_once<R: CubeRuntime>(
    [query, key, value, mixed]: [&CubeTensor<R>; 4],
    heads: Heads,
    mask: &Mask,
) {
    let (queries, keys) = (mask.queries(), mask.keys());
    let (batches, padded_keys) = (shape(query)[0] / queries * heads.query, keys.next_multiple_of(PADDING));
    let side_by_side = |tensor, tokens: usize, group: usize| {
        let sequence_stride = tokens * row_stride(tensor);
        let batches = Batches { heads: heads.query, group, head_stride: heads.size, sequence_stride };
        Operand::batched(tensor, [tokens, heads.size], batches)
    };
    let stacked = |tensor| {
        let batches = Batches { heads: 1, group: 1, head_stride: 0, sequence_stride: queries * padded_keys };
        Operand::batched(tensor, [queries, padded_keys], batches)
    };
    let group = heads.query / heads.key_value;
    let [scores, weights] =
        [DType::F32, query.dtype].map(|dtype| empty_like(query, [batches * queries, padded_keys], dtype));

    let keys_transposed = side_by_side(key, keys, group).transposed();
    tiled::multiply(side_by_side(query, queries, 1), keys_transposed, stacked(&scores), batches, None);
    softmax_kernel::launch(
        &query.client,
        cubes_for(query, batches * queries * UNITS),
        cube_dim(),
        rows(&scores),
        scalars(mask),
        score_scale(heads),
        rows(&weights),
        weights.dtype.into(),
    );
    tiled::multiply(
        stacked(&weights),
        side_by_side(value, keys, group),
        side_by_side(mixed, queries, 1),
        batches,
        None,
    );
}

/// A cube for each row. No query sees the columns that pad it, so they get no weight.
#[cube(launch)]
fn softmax_kernel<Out: Float>(
    scores: &Rows<f32>,
    mask: &MaskScalars,
    scale: f32,
    weights: &mut Rows<Out>,
    #[define(Out)] _dtype: StorageType,
) {
    let row = CUBE_POS;
    if row >= scores.count {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let query = row % mask.queries;
    let mut own_largest = HIDDEN_SCORE.runtime();
    for key in range_stepped(unit, scores.width, UNITS) {
        own_largest = own_largest.max(mask.apply(query, key, scores.read(row, key) * scale));
    }
    let largest = cube_max(own_largest);
    let mut own_total = 0.0f32;
    for key in range_stepped(unit, scores.width, UNITS) {
        own_total += f32::exp(mask.apply(query, key, scores.read(row, key) * scale) - largest);
    }
    let total = cube_sum(own_total);
    for key in range_stepped(unit, scores.width, UNITS) {
        let weight = f32::exp(mask.apply(query, key, scores.read(row, key) * scale) - largest) / total;
        weights.write(row, key, Out::cast_from(weight));
    }
}
