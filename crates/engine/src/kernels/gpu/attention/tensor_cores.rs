//! Attention for a chunk of actions, on tensor cores and in one launch.
//!
//! A cube takes one head of 16 queries, and walks the keys in rounds under a running softmax. In each round its
//! planes compute the scores, its threads turn them into weights, and its planes mix the values. Keys and values go
//! straight from global memory to the tensor cores.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::{HIDDEN_SCORE, MaskScalars, scalars, score_scale};
use crate::kernels::gpu::rows::{Rows, UNITS, cube_dim, is_whole_vectors, rows, shape};
use crate::kernels::gpu::tilings::{TILE_SIDE as SIDE, has_tensor_cores};
use crate::kernels::{Heads, Mask};

const PLANE_UNITS: usize = 32;
const PLANES: usize = UNITS / PLANE_UNITS;
const ROUND_KEYS: usize = 256;
const ROUND_TILES: usize = ROUND_KEYS / SIDE;
/// Added to each row in shared memory, so that the rows of a tile lie in different banks.
const SKEW: usize = 8;
const SCORE_STRIDE: usize = ROUND_KEYS + SKEW;
/// Tensor cores need each tile to start at a multiple of this many bytes.
const ALIGNMENT: usize = 32;
/// With this size the kernel takes 50 KiB of shared memory, which every card with tensor cores has.
const LARGEST_HEAD: usize = 256;

pub fn suits_device<R: CubeRuntime>(heads: Heads, client: &ComputeClient<R>, dtype: DType) -> bool {
    let hardware = &client.properties().hardware;
    let has_whole_planes = [hardware.plane_size_min, hardware.plane_size_max] == [PLANE_UNITS as u32; 2];
    has_tensor_cores(client, dtype)
        && has_whole_planes
        && heads.size.is_multiple_of(SIDE)
        && heads.size <= LARGEST_HEAD
}

/// A model's cache always suits, once it holds an image's tokens.
pub fn suits_inputs<R: CubeRuntime>([_, key, value]: &[CubeTensor<R>; 3]) -> bool {
    shape(key)[0] >= SIDE && is_whole_vectors(key, SIDE) && is_whole_vectors(value, SIDE)
}

pub fn attend<R: CubeRuntime>(
    [query, key, value]: &[CubeTensor<R>; 3],
    mixed: &CubeTensor<R>,
    heads: Heads,
    mask: &Mask,
) {
    chunk_attention_kernel::launch(
        &query.client,
        CubeCount::Static(heads.query as u32, mask.queries().div_ceil(SIDE) as u32, 1),
        cube_dim(),
        rows(query),
        rows(key),
        rows(value),
        scalars(mask),
        heads.query / heads.key_value,
        score_scale(heads),
        rows(mixed),
        heads.size,
        query.dtype.into(),
    );
}

#[cube(launch)]
fn chunk_attention_kernel<Value: Float>(
    queries: &Rows<Value>,
    keys: &Rows<Value>,
    values: &Rows<Value>,
    mask: &MaskScalars,
    group: usize,
    scale: f32,
    mixed: &mut Rows<Value>,
    #[comptime] head_size: usize,
    #[define(Value)] _dtype: StorageType,
) {
    let head_tiles = comptime!(head_size / SIDE);
    let head_stride = comptime!(head_size + SKEW);
    // Sixteen threads share a query. Each takes one column of every tile.
    let unit = UNIT_POS as usize;
    let row = unit / SIDE;
    let lane = unit % SIDE;
    let query = CUBE_POS_Y as usize * SIDE + row;
    let query_column = CUBE_POS_X as usize * head_size;
    let key_column = CUBE_POS_X as usize / group * head_size;

    let mut own_queries = SharedMemory::<Value>::new_aligned(SIDE * head_stride, ALIGNMENT);
    let mut scores = SharedMemory::<f32>::new_aligned(SIDE * SCORE_STRIDE, ALIGNMENT);
    let mut weights = SharedMemory::<Value>::new_aligned(SIDE * SCORE_STRIDE, ALIGNMENT);
    let mut round_sums = SharedMemory::<f32>::new_aligned(SIDE * head_stride, ALIGNMENT);
    let mut shares = SharedMemory::<f32>::new(UNITS);
    let mut own_scores = Array::<f32>::new(ROUND_TILES);
    let mut sums = Array::<f32>::new(head_tiles);
    let mut largest = HIDDEN_SCORE.runtime();
    let mut own_total = 0.0f32;
    #[unroll]
    for tile in 0..head_tiles {
        let column = tile * SIDE + lane;
        own_queries[row * head_stride + column] =
            queries.read(query.min(queries.count - 1), query_column + column);
        sums[tile] = 0.0;
    }
    sync_cube();

    for first_key in range_stepped(0, keys.count, ROUND_KEYS) {
        score_keys(&own_queries, keys, first_key, key_column, &mut scores, head_size);
        sync_cube();

        let mut own_largest = largest;
        #[unroll]
        for tile in 0..ROUND_TILES {
            let key = tile_start(first_key, tile, keys.count) + lane;
            let is_repeated = key < first_key + tile * SIDE;
            let score = mask.apply(query, key, scores[row * SCORE_STRIDE + tile * SIDE + lane] * scale);
            own_scores[tile] = select(is_repeated, HIDDEN_SCORE, score);
            own_largest = own_largest.max(own_scores[tile]);
        }
        shares[unit] = own_largest;
        sync_cube();

        #[unroll]
        for other in 0..SIDE {
            own_largest = own_largest.max(shares[row * SIDE + other]);
        }
        let decay = f32::exp(largest - own_largest);
        largest = own_largest;
        own_total *= decay;
        #[unroll]
        for tile in 0..ROUND_TILES {
            let weight = f32::exp(own_scores[tile] - largest);
            own_total += weight;
            weights[row * SCORE_STRIDE + tile * SIDE + lane] = Value::cast_from(weight);
        }
        sync_cube();

        mix_values(&weights, values, first_key, key_column, &mut round_sums, head_size);
        sync_cube();

        #[unroll]
        for tile in 0..head_tiles {
            sums[tile] = sums[tile] * decay + round_sums[row * head_stride + tile * SIDE + lane];
        }
    }

    shares[unit] = own_total;
    sync_cube();
    let mut total = 0.0f32;
    #[unroll]
    for other in 0..SIDE {
        total += shares[row * SIDE + other];
    }
    if query < queries.count {
        #[unroll]
        for tile in 0..head_tiles {
            mixed.write(query, query_column + tile * SIDE + lane, Value::cast_from(sums[tile] / total));
        }
    }
}

/// A tile that would pass the last key is moved back, so it repeats earlier keys and never reads unwritten memory.
#[cube]
fn tile_start(first_key: usize, tile: usize, key_count: usize) -> usize {
    (first_key + tile * SIDE).min(key_count - SIDE)
}

#[cube]
fn zero_tile() -> Matrix<f32> {
    Matrix::<f32>::from_value(MatrixIdent::Accumulator, SIDE, SIDE, SIDE, MatrixLayout::Undefined, 0.0)
}

#[cube]
fn left_tile<Value: Float>(
    shared: &SharedMemory<Value>,
    tile: usize,
    #[comptime] stride: usize,
) -> Matrix<Value> {
    let start = shared.slice(tile * SIDE, SIDE * stride);
    Matrix::<Value>::from_slice(
        MatrixIdent::A,
        SIDE,
        SIDE,
        SIDE,
        MatrixLayout::RowMajor,
        &start,
        stride as u32,
    )
}

#[cube]
fn store_tile(shared: &mut SharedMemory<f32>, tile: usize, sums: &Matrix<f32>, #[comptime] stride: usize) {
    cmma::store(
        &mut shared.slice_mut(tile * SIDE, SIDE * stride),
        sums,
        stride as u32,
        MatrixLayout::RowMajor,
    );
}

/// Each plane takes some tiles of keys.
#[cube]
fn score_keys<Value: Float>(
    queries: &SharedMemory<Value>,
    keys: &Rows<Value>,
    first_key: usize,
    key_column: usize,
    scores: &mut SharedMemory<f32>,
    #[comptime] head_size: usize,
) {
    for tile in range_stepped(UNIT_POS as usize / PLANE_UNITS, ROUND_TILES, PLANES) {
        let sums = zero_tile();
        #[unroll]
        for depth in 0..comptime!(head_size / SIDE) {
            let left = left_tile(queries, depth, comptime!(head_size + SKEW));
            let start = keys.starting_at(tile_start(first_key, tile, keys.count), key_column + depth * SIDE);
            let stride = keys.stride as u32;
            let right = Matrix::<Value>::from_slice(
                MatrixIdent::B,
                SIDE,
                SIDE,
                SIDE,
                MatrixLayout::ColMajor,
                &start,
                stride,
            );
            cmma::execute::<Value, Value, f32, f32>(&left, &right, &sums, &sums);
        }
        store_tile(scores, tile, &sums, SCORE_STRIDE);
    }
}

/// Each plane takes some tiles of the head's columns.
#[cube]
fn mix_values<Value: Float>(
    weights: &SharedMemory<Value>,
    values: &Rows<Value>,
    first_key: usize,
    key_column: usize,
    round_sums: &mut SharedMemory<f32>,
    #[comptime] head_size: usize,
) {
    for tile in range_stepped(UNIT_POS as usize / PLANE_UNITS, comptime!(head_size / SIDE), PLANES) {
        let sums = zero_tile();
        #[unroll]
        for depth in 0..ROUND_TILES {
            let left = left_tile(weights, depth, SCORE_STRIDE);
            let start =
                values.starting_at(tile_start(first_key, depth, values.count), key_column + tile * SIDE);
            let stride = values.stride as u32;
            let right = Matrix::<Value>::from_slice(
                MatrixIdent::B,
                SIDE,
                SIDE,
                SIDE,
                MatrixLayout::RowMajor,
                &start,
                stride,
            );
            cmma::execute::<Value, Value, f32, f32>(&left, &right, &sums, &sums);
        }
        store_tile(round_sums, tile, &sums, comptime!(head_size + SKEW));
    }
}
