//! Rows times a packed matrix, shared out among the threads.
//!
//! A general GEMM crate would repack the weights on every call, and has no path for 16-bit or int8 weights
//! with f32 sums. Here they are packed once, and widened on their way through the cache.

use std::cell::RefCell;

use rayon::prelude::*;

use super::panels::{Line, PANEL, Panels, Stored};
use super::products::{self, ROW_STEP, STREAMS, Upcoming};
use super::vectors::with_best_vectors;
use super::{Rows, VALUES_PER_TASK, rowwise};
use crate::engine::kernels::Activation;

/// The inputs handled at once.
const DEPTH: usize = 768;
/// The lines of weights handled at once: these and the next stay within a 512 KiB second-level cache.
const BLOCK_LINES: usize = 3072;
const TASK_ROWS: usize = 1200;
/// Long enough for steady streams, and short enough that a slow thread holds up the others little.
const ROW_TASK_LINES: usize = 65_536;
const LINES_IN_TURN: usize = 4;

thread_local! {
    static WIDENED: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// What happens to each sum on its way out, while it is still in the cache.
pub struct Epilogue<'a> {
    pub scales: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    fn finish(&self, first_output: usize, sums: &mut [f32]) {
        let bias = self.bias.map(|bias| &bias[first_output..]);
        rowwise::scale_and_activate(sums, &self.scales[first_output..], bias, self.activation);
    }
}

pub fn project<T: Stored>(input: Rows, weights: Panels<T>, epilogue: &Epilogue) -> Vec<f32> {
    if input.count == 1 {
        return project_row(input.row(0), weights, epilogue);
    }
    let (outputs, threads) = (epilogue.scales.len(), rayon::current_num_threads());
    let mut output = vec![0.0; input.count * outputs];
    // Even shares, and enough of them that no thread waits long for the last.
    let (panels, depth) = (outputs.div_ceil(PANEL), even_share(input.width, DEPTH));
    let most_panels = (BLOCK_LINES / depth).min(products::MOST_PANELS).min(panels.div_ceil(2 * threads));
    let task_panels = even_share(panels, most_panels);
    let row_tasks = (4 * threads).div_ceil(panels.div_ceil(task_panels));
    let task_rows =
        even_share(input.count, TASK_ROWS.min(input.count.div_ceil(row_tasks))).next_multiple_of(ROW_STEP);
    let tiles = split_into_tiles(&mut output, outputs, task_rows, task_panels * PANEL);
    tiles.into_par_iter().with_max_len(1).for_each(|tile| {
        WIDENED.with_borrow_mut(|widened| fill_tile(tile, input, weights, depth, epilogue, widened));
    });
    output
}

/// Each task takes an equal run of panels, and each of its streams reads a part of that run from end to end.
fn project_row<T: Stored>(input: &[f32], weights: Panels<T>, epilogue: &Epilogue) -> Vec<f32> {
    let outputs = epilogue.scales.len();
    let (panels, threads) = (outputs.div_ceil(PANEL), rayon::current_num_threads());
    let least_panels = (2 * VALUES_PER_TASK).div_ceil(PANEL * input.len());
    let tasks = (panels * input.len()).div_ceil(ROW_TASK_LINES).next_multiple_of(threads);
    let task_panels = panels.div_ceil(tasks).max(least_panels);
    let mut output = vec![[0.0; PANEL]; panels];
    output.par_chunks_mut(task_panels).enumerate().for_each(|(task, sums)| {
        let (first, per_stream) = (task * task_panels, sums.len().div_ceil(STREAMS));
        for place in 0..per_stream {
            // Past the end, the last panel stands in.
            let chosen: [usize; STREAMS] =
                std::array::from_fn(|stream| (stream * per_stream + place).min(sums.len() - 1));
            let found = products::one_row(input, chosen.map(|panel| weights.panel(first + panel)));
            chosen.into_iter().zip(found).for_each(|(panel, found)| sums[panel] = found);
        }
        epilogue.finish(first * PANEL, sums.as_flattened_mut());
    });
    let mut output = output.into_flattened();
    output.truncate(outputs);
    output
}

/// The size of the fewest equal parts of `total` that are at most `most`.
fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// A block of weights, `step` deep, stays in the cache while all the tile's rows pass by it.
fn fill_tile<T: Stored>(
    mut tile: Tile,
    input: Rows,
    weights: Panels<T>,
    step: usize,
    epilogue: &Epilogue,
    widened: &mut Vec<Line>,
) {
    let input = input.slice_rows(tile.first_row, tile.rows.len());
    let (first_panel, panels) = (tile.first_column / PANEL, tile.rows[0].len().div_ceil(PANEL));
    widened.resize(widened.len().max(panels * step), Line::ZERO);
    for start in (0..input.width).step_by(step) {
        let depth = step.min(input.width - start);
        let is_last = start + depth == input.width;
        let lines = |panel: usize| &weights.panel(first_panel + panel)[start..][..depth];
        // A few lines of each panel in turn, since memory serves several streams faster than one.
        with_best_vectors!(|_| {
            for first in (0..depth).step_by(LINES_IN_TURN) {
                for (panel, wide) in widened.chunks_mut(depth).take(panels).enumerate() {
                    for (wide, line) in
                        wide[first..].iter_mut().zip(&lines(panel)[first..]).take(LINES_IN_TURN)
                    {
                        wide.0 = products::widen(line);
                    }
                }
            }
        });
        // The next block is further down these panels, or at the top of the next task's.
        let panel_bytes = size_of_val(weights.panel(0));
        let ahead = if is_last {
            panels * panel_bytes - start * size_of::<[T; PANEL]>()
        } else {
            size_of_val(lines(0))
        };
        let upcoming = Upcoming {
            start: lines(0).as_ptr().cast::<u8>().wrapping_add(ahead),
            panel_bytes: size_of_val(lines(0)),
            stride_bytes: panel_bytes,
        };
        let block = Panels { lines: bytemuck::cast_slice(&widened[..panels * depth]), inputs: depth };
        products::multiply(
            input.slice_columns(start, depth),
            block,
            0..panels,
            Some(upcoming),
            |row, _, sums| {
                let output = &mut *tile.rows[row];
                if start == 0 {
                    output.copy_from_slice(&sums[..output.len()]);
                } else {
                    output.iter_mut().zip(sums).for_each(|(output, sum)| *output += sum);
                }
                if is_last {
                    epilogue.finish(tile.first_column, output);
                }
            },
        );
    }
}

/// A rectangle of a matrix that one task alone writes.
pub struct Tile<'a> {
    pub first_row: usize,
    pub first_column: usize,
    pub rows: Vec<&'a mut [f32]>,
}

pub fn split_into_tiles(
    matrix: &mut [f32],
    width: usize,
    tile_rows: usize,
    tile_width: usize,
) -> Vec<Tile<'_>> {
    let mut tiles = Vec::new();
    for (band_index, band) in matrix.chunks_mut(tile_rows * width).enumerate() {
        let (first_tile, first_row) = (tiles.len(), band_index * tile_rows);
        tiles.extend((0..width).step_by(tile_width).map(|first_column| Tile {
            first_row,
            first_column,
            rows: Vec::with_capacity(tile_rows),
        }));
        for row in band.chunks_mut(width) {
            tiles[first_tile..]
                .iter_mut()
                .zip(row.chunks_mut(tile_width))
                .for_each(|(tile, part)| tile.rows.push(part));
        }
    }
    tiles
}
