//! All of attention in one kernel, for a decoded token or a chunk of actions.
//!
//! A cube takes one head of a few queries, and walks the keys a tile at a time. First each thread scores one
//! key. Then the threads form teams, with a lane for each vector of the head; each team mixes some of the
//! values under a running softmax of its own. The teams are merged at the end.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::{HIDDEN_SCORE, MaskScalars, scalars, score_scale};
use crate::kernels::gpu::reduce::vector_sum;
use crate::kernels::gpu::rows::{
    Rows, UNITS, cube_dim, in_vectors, is_whole_vectors, optional, shape, widest_vector,
};
use crate::kernels::{Heads, Mask};

/// The vectors of a head that shared memory has room for.
const MOST_LANES: usize = 64;
/// So many queries share each read of a key.
const QUERIES_PER_CUBE: usize = 4;

/// Whether shared memory has room for these heads, as a model's cache holds them.
pub fn suits_heads<R: CubeRuntime>(heads: Heads, client: &ComputeClient<R>, dtype: DType) -> bool {
    let widest = client.io_optimized_vector_sizes(dtype.size()).max().unwrap_or(1);
    let vector_size = if heads.size.is_multiple_of(widest) { widest } else { 1 };
    heads.size / vector_size <= MOST_LANES
}

/// `None` where this kernel does not suit.
pub fn vector_size<R: CubeRuntime>(inputs: &[CubeTensor<R>; 3], heads: Heads) -> Option<usize> {
    let widest = widest_vector(&inputs[0]);
    let fits =
        heads.size.is_multiple_of(widest) && inputs.iter().all(|input| is_whole_vectors(input, widest));
    let vector_size = if fits { widest } else { 1 };
    (heads.size / vector_size <= MOST_LANES).then_some(vector_size)
}

/// With `log_totals`, the keys of one query are cut into as many equal slices as that has rows. Each slice then gets
/// a row of `mixed`, and for each head the logarithm of its softmax's denominator.
pub fn attend<R: CubeRuntime>(
    [query, key, value]: &[CubeTensor<R>; 3],
    mixed: &CubeTensor<R>,
    log_totals: Option<&CubeTensor<R>>,
    heads: Heads,
    mask: &Mask,
    vector_size: usize,
) {
    let queries_per_cube = if mask.queries() == 1 { 1 } else { QUERIES_PER_CUBE };
    let slices = log_totals.map_or(1, |log_totals| shape(log_totals)[0]);
    attention_kernel::launch(
        &query.client,
        CubeCount::Static(
            heads.query as u32,
            mask.queries().div_ceil(queries_per_cube) as u32,
            slices as u32,
        ),
        cube_dim(),
        vector_size,
        in_vectors(query, vector_size),
        in_vectors(key, vector_size),
        in_vectors(value, vector_size),
        scalars(mask),
        HeadScalarsLaunch::new(heads.size / vector_size, heads.query / heads.key_value, score_scale(heads)),
        in_vectors(mixed, vector_size),
        optional(log_totals, mixed),
        queries_per_cube,
        [query.dtype.into(), mixed.dtype.into()],
    );
}

#[derive(CubeType, CubeLaunch)]
struct HeadScalars {
    lanes: usize,
    /// The query heads of each key-value head.
    group: usize,
    scale: f32,
}

#[cube(launch)]
fn attention_kernel<Value: Float, Out: Float, N: Size>(
    queries: &Rows<Vector<Value, N>>,
    keys: &Rows<Vector<Value, N>>,
    values: &Rows<Vector<Value, N>>,
    mask: &MaskScalars,
    head: &HeadScalars,
    mixed: &mut Rows<Vector<Out, N>>,
    log_totals: &mut Rows<f32>,
    #[comptime] own_queries: usize,
    #[define(Value, Out)] _dtypes: [StorageType; 2],
) {
    let unit = UNIT_POS as usize;
    let first_query = CUBE_POS_Y as usize * own_queries;
    let query_column = CUBE_POS_X as usize * head.lanes;
    let key_column = CUBE_POS_X as usize / head.group * head.lanes;
    let teams = UNITS / head.lanes;
    let team = unit / head.lanes;
    let lane = unit % head.lanes;
    let slice = CUBE_POS_Z as usize;
    let slice_keys = keys.count.div_ceil(CUBE_COUNT_Z as usize);
    let end_key = ((slice + 1) * slice_keys).min(keys.count);

    let mut scaled_queries = SharedMemory::<Vector<f32, N>>::new(own_queries * MOST_LANES);
    let mut scores = SharedMemory::<f32>::new(own_queries * UNITS);
    let mut largest = Array::<f32>::new(own_queries);
    let mut totals = Array::<f32>::new(own_queries);
    let mut sums = Array::<Vector<f32, N>>::new(own_queries);
    #[unroll]
    for own in 0..own_queries {
        largest[own] = HIDDEN_SCORE;
        totals[own] = 0.0;
        sums[own] = Vector::new(0.0);
        if team == 0 {
            let query = queries.read((first_query + own).min(queries.count - 1), query_column + lane);
            scaled_queries[own * MOST_LANES + lane] =
                Vector::<f32, N>::cast_from(query) * Vector::new(head.scale);
        }
    }
    sync_cube();

    for first_key in range_stepped(slice * slice_keys, end_key, UNITS) {
        let tile_keys = (end_key - first_key).min(UNITS);
        if unit < tile_keys {
            let mut products = Array::<Vector<f32, N>>::new(own_queries);
            #[unroll]
            for own in 0..own_queries {
                products[own] = Vector::new(0.0);
            }
            for column in 0..head.lanes {
                let key = Vector::<f32, N>::cast_from(keys.read(first_key + unit, key_column + column));
                #[unroll]
                for own in 0..own_queries {
                    products[own] += key * scaled_queries[own * MOST_LANES + column];
                }
            }
            #[unroll]
            for own in 0..own_queries {
                scores[own * UNITS + unit] =
                    mask.apply(first_query + own, first_key + unit, vector_sum(products[own]));
            }
        }
        sync_cube();

        if team < teams {
            #[unroll]
            for own in 0..own_queries {
                let mut new_largest = largest[own];
                for key in range_stepped(team, tile_keys, teams) {
                    new_largest = new_largest.max(scores[own * UNITS + key]);
                }
                let decay = f32::exp(largest[own] - new_largest);
                largest[own] = new_largest;
                totals[own] *= decay;
                sums[own] *= Vector::new(decay);
            }
            for key in range_stepped(team, tile_keys, teams) {
                let value = Vector::<f32, N>::cast_from(values.read(first_key + key, key_column + lane));
                #[unroll]
                for own in 0..own_queries {
                    let weight = f32::exp(scores[own * UNITS + key] - largest[own]);
                    totals[own] += weight;
                    sums[own] += value * Vector::new(weight);
                }
            }
        }
        sync_cube();
    }

    let mut team_largest = SharedMemory::<f32>::new(UNITS);
    let mut team_totals = SharedMemory::<f32>::new(UNITS);
    let mut team_sums = SharedMemory::<Vector<f32, N>>::new(UNITS);
    #[unroll]
    for own in 0..own_queries {
        team_largest[unit] = largest[own];
        team_totals[unit] = totals[own];
        team_sums[unit] = sums[own];
        sync_cube();
        if team == 0 && first_query + own < queries.count {
            let mut overall = HIDDEN_SCORE.runtime();
            for other in range_stepped(lane, teams * head.lanes, head.lanes) {
                overall = overall.max(team_largest[other]);
            }
            // A team that met only hidden keys gets no share.
            let mut total = 0.0f32;
            let mut sum = Vector::<f32, N>::new(0.0);
            for other in range_stepped(lane, teams * head.lanes, head.lanes) {
                let share = f32::exp(team_largest[other] - overall);
                total += team_totals[other] * share;
                sum += team_sums[other] * Vector::new(share);
            }
            let row = first_query + own + slice;
            mixed.write(row, query_column + lane, Vector::cast_from(sum / Vector::new(total)));
            if log_totals.count > 0 && lane == 0 {
                log_totals.write(row, CUBE_POS_X as usize, overall + f32::ln(total));
            }
        }
        sync_cube();
    }
}
