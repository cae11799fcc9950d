//! Attention. A few queries take one kernel; many take two products around a masked softmax.

mod few_queries;
mod many_queries;
mod split_keys;
mod tensor_cores;

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::chosen;
use super::memory::empty_like;
use super::rows::shape;
use crate::kernels::{Heads, Mask, Task};

/// The score of a key that is not seen. It is finite, so that differences of scores are too.
const HIDDEN_SCORE: f32 = -1e30;

const ON_TENSOR_CORES: &str = "on tensor cores";
const SPLIT_KEYS: &str = "keys split over blocks";

pub fn chunk_candidates<R: CubeRuntime>(
    heads: Heads,
    client: &ComputeClient<R>,
    dtype: DType,
) -> Vec<&'static str> {
    if tensor_cores::suits_device(heads, client, dtype) { vec![ON_TENSOR_CORES] } else { Vec::new() }
}

pub fn token_candidates<R: CubeRuntime>(
    heads: Heads,
    client: &ComputeClient<R>,
    dtype: DType,
) -> Vec<&'static str> {
    if few_queries::suits_heads(heads, client, dtype) { vec![SPLIT_KEYS] } else { Vec::new() }
}

/// Takes the queries, the keys and the values.
pub fn attend<R: CubeRuntime>(inputs: [CubeTensor<R>; 3], heads: Heads, mask: &Mask) -> CubeTensor<R> {
    let mixed = empty_like(&inputs[0], shape(&inputs[0]), inputs[0].dtype);
    let sequences = shape(&inputs[0])[0] / mask.queries();
    let task = Task::of_attention(sequences, heads, mask);
    let vector_size = task.and_then(|_| few_queries::vector_size(&inputs, heads));
    match (chosen::get(task, &mixed), vector_size) {
        (Some(ON_TENSOR_CORES), _) if tensor_cores::suits_inputs(&inputs) => {
            tensor_cores::attend(&inputs, &mixed, heads, mask)
        }
        (Some(SPLIT_KEYS), Some(vector_size)) => {
            split_keys::attend(&inputs, &mixed, heads, mask, vector_size)
        }
        (_, Some(vector_size)) => few_queries::attend(&inputs, &mixed, None, heads, mask, vector_size),
        (_, None) => many_queries::attend(&inputs, &mixed, heads, mask),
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
