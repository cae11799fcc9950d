//! Attention. A few queries take one kernel; many take two products around a masked softmax.

mod few_queries;
mod many_queries;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::memory::empty_like;
use super::rows::shape;
use crate::engine::kernels::{Heads, Mask};

/// The score of a key that is not seen. It is finite, so that differences of scores are too.
const HIDDEN_SCORE: f32 = -1e30;

/// Takes the queries, the keys and the values.
pub fn attend<R: CubeRuntime>(inputs: [CubeTensor<R>; 3], heads: Heads, mask: &Mask) -> CubeTensor<R> {
    let mixed = empty_like(&inputs[0], shape(&inputs[0]), inputs[0].dtype);
    match few_queries::vector_size(&inputs, heads, mask) {
        Some(vector_size) => few_queries::attend(&inputs, &mixed, heads, mask, vector_size),
        None => many_queries::attend(&inputs, &mixed, heads, mask),
    }
    mixed
}

fn score_scale(heads: Heads) -> f32 {
    1.0 / (heads.size as f32).sqrt()
}

/// A [`Mask`], as a kernel takes it.
#[derive(CubeType, CubeLaunch)]
struct MaskScalars {
    queries: usize,
    first_position: usize,
    block_start: usize,
    block_end: usize,
    block_keys: usize,
    padding_start: usize,
    padding_end: usize,
}

fn scalars<R: CubeRuntime>(mask: &Mask) -> MaskScalarsLaunch<R> {
    let Mask { positions, block, block_keys, padding } = mask;
    MaskScalarsLaunch::new(
        positions.len(),
        positions.start,
        block.start,
        block.end,
        *block_keys,
        padding.start,
        padding.end,
    )
}

#[cube]
impl MaskScalars {
    fn apply(&self, query: usize, key: usize, score: f32) -> f32 {
        let is_in_block = query >= self.block_start && query < self.block_end;
        let visible = select(is_in_block, self.block_keys, self.first_position + query + 1);
        let is_padding = key >= self.padding_start && key < self.padding_end;
        select(key < visible && !is_padding, score, HIDDEN_SCORE)
    }
}
