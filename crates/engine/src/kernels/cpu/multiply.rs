//! Rows times a packed matrix, shared out among the threads.
//!
//! A general GEMM crate would repack the weights on every call, and has no path for 16-bit or int8 weights
//! with f32 sums. Here they are packed once, and widened, if at all, on their way through the cache.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::VALUES_PER_TASK;
use super::buffers::NewMatrix;
use super::narrowing::{narrow_input, words_for};
use super::panels::{Lines, PANEL, Panels, Stored, widen};
use super::rows::{Rows, Tile, split_into_tiles};
use super::rowwise::Epilogue;
use super::units::{Blocks, OneRow, Product, STREAMS, Unit, Upcoming};
use super::vectors::{prefetch_all, with_best_vectors};
use crate::Arithmetic;

/// The words of input handled at once.
const DEPTH: usize = 1024;
/// The panels of the widest tile.
const PANEL_STEP: usize = 4;
const TASK_ROWS: usize = 1200;
/// Long enough for steady streams, and short enough that a slow thread holds up the others little.
const ROW_TASK_LINES: usize = 65_536;
const LINES_IN_TURN: usize = 4;

thread_local! {
    static WIDENED: RefCell<Lines> = RefCell::new(Lines::zeroed::<u32>(Blocks::FOR_VECTORS.lines));
}

/// The input of a product, in its unit's words.
pub struct Input<'a> {
    unit: &'static Unit,
    given: Rows<'a>,
    narrowed: Option<NewMatrix>,
    /// Of each row's sums.
    pub factors: Vec<f32>,
}

impl<'a> Input<'a> {
    pub fn new(unit: &'static Unit, given: Rows<'a>) -> Self {
        let mut factors = vec![1.0; given.count];
        let narrowed = (unit.arithmetic != Arithmetic::F32).then(|| {
            let mut words = NewMatrix::new(given.count, words_for(unit.arithmetic, given.width));
            let rows = words.par_rows_mut().zip(&mut factors).enumerate();
            rows.with_min_len(VALUES_PER_TASK.div_ceil(given.width)).for_each_init(
                Vec::new,
                |scratch, (index, (words, factor))| {
                    *factor = narrow_input(
                        unit.arithmetic,
                        given.row(index),
                        bytemuck::cast_slice_mut(words),
                        scratch,
                    );
                },
            );
            words
        });
        Self { unit, given, narrowed, factors }
    }

    fn words(&self) -> Rows<'_, u32> {
        self.narrowed.as_ref().map_or(self.given, NewMatrix::rows).as_words()
    }
}

/// Gives the first lines of some panels, `[panels, depth]`, as a unit's words. It may use the room.
type AsWords<T> = for<'a> fn(Panels<'a, T>, [usize; 2], &'a mut Lines) -> Panels<'a, u32>;

pub fn in_place<'a>(block: Panels<'a, u32>, _: [usize; 2], _: &'a mut Lines) -> Panels<'a, u32> {
    block
}

pub fn widened<'a, T: Stored>(
    block: Panels<'a, T>,
    [panels, depth]: [usize; 2],
    room: &'a mut Lines,
) -> Panels<'a, u32> {
    let lines = &mut room.as_mut_slice()[..panels * depth];
    // A few lines of each panel in turn, since memory serves several streams faster than one.
    with_best_vectors!(|_| {
        for first in (0..depth).step_by(LINES_IN_TURN) {
            for (panel, wide) in lines.chunks_mut(depth).enumerate() {
                for (wide, line) in
                    wide[first..].iter_mut().zip(&block.panel(panel)[first..]).take(LINES_IN_TURN)
                {
                    *wide = widen(line);
                }
            }
        }
    });
    room.panels(depth)
}

pub fn project<T: Copy + Sync>(
    input: &Input,
    weights: Panels<T>,
    as_words: AsWords<T>,
    epilogue: Epilogue,
    output: &mut NewMatrix,
) {
    let (count, stride, threads) = (input.factors.len(), output.stride, rayon::current_num_threads());
    let step = even_share(weights.depth, DEPTH);
    let Blocks { lines, most_panels, band_rows, .. } = input.unit.blocks;
    let columns = share_out_columns(stride / PANEL, (lines / step).min(most_panels), threads);
    // Enough tasks that no thread waits long for the last.
    let row_tasks = (16 * threads).div_ceil(columns.len()).min(count.div_ceil(4 * band_rows));
    let task_rows = even_share(count, TASK_ROWS.min(count.div_ceil(row_tasks))).next_multiple_of(band_rows);
    let tiles = split_into_tiles(output.values_mut(), stride, task_rows, &columns);
    tiles.into_par_iter().with_max_len(1).for_each(|tile| {
        WIDENED.with_borrow_mut(|room| fill_tile(tile, input, weights, as_words, step, epilogue, room));
    });
}

/// An equal share of the panels for each thread, cut into blocks of whole tiles.
fn share_out_columns(panels: usize, most_panels: usize, threads: usize) -> Vec<Range<usize>> {
    let block_panels = most_panels / PANEL_STEP * PANEL_STEP;
    let threads = threads.min(panels.div_ceil(PANEL_STEP));
    let mut columns = Vec::new();
    for thread in 0..threads {
        let (start, end) = (panels * thread / threads, panels * (thread + 1) / threads);
        let blocks = (start..end).step_by(block_panels);
        columns.extend(blocks.map(|first| first * PANEL..end.min(first + block_panels) * PANEL));
    }
    columns
}

/// The size of the fewest equal parts of `total` that are at most `most`.
fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// A block of weights, `step` deep, stays in the cache while all the tile's rows pass by it.
fn fill_tile<T: Copy>(
    mut tile: Tile,
    input: &Input,
    weights: Panels<T>,
    as_words: AsWords<T>,
    step: usize,
    epilogue: Epilogue,
    room: &mut Lines,
) {
    let band_rows = input.unit.blocks.band_rows;
    let (panels, bands) = (tile.rows[0].len() / PANEL, tile.rows.len().div_ceil(band_rows));
    let (line_bytes, words) = (size_of::<[T; PANEL]>(), input.words());
    for start in (0..weights.depth).step_by(step) {
        let depth = step.min(weights.depth - start);
        let is_last = start + depth == weights.depth;
        let block = weights.starting_at(tile.first_column / PANEL, start);
        // The next block is further down these panels, or at the top of the next task's.
        let lines_ahead = if is_last { panels * weights.depth - start } else { depth };
        let upcoming = Upcoming {
            start: block.lines.as_ptr().wrapping_add(lines_ahead).cast(),
            panel_bytes: step * line_bytes,
            stride_bytes: weights.depth * line_bytes,
        };
        let block = as_words(block, [panels, depth], room);
        for (band, sums) in tile.rows.chunks_mut(band_rows).enumerate() {
            let first_row = tile.first_row + band * band_rows;
            // These rows lie too far apart for the CPU to fetch them by itself.
            for (row, sums) in (first_row..).zip(sums.iter()) {
                prefetch_all(sums, 0);
                if let Some(addend) = epilogue.addend.filter(|_| is_last) {
                    let residual = &addend.hidden.row(row)[tile.first_column..];
                    prefetch_all(&residual[..residual.len().min(sums.len())], 0);
                }
            }
            (input.unit.multiply)(Product {
                input: words.slice_rows(first_row, sums.len()).slice_columns(start, depth),
                weights: block,
                sums,
                adds: start > 0,
                upcoming: upcoming.part(band, bands),
            });
            if is_last {
                epilogue.finish([first_row, tile.first_column], sums, &input.factors);
            }
        }
    }
}

/// Each task takes an equal run of panels, and each of its streams reads a part of that run from end to end.
pub fn project_row<T: Sync>(
    input: &Input,
    weights: Panels<T>,
    one_row: OneRow<T>,
    epilogue: Epilogue,
    output: &mut NewMatrix,
) {
    let (words, output) = (input.words().row(0), output.values_mut().as_chunks_mut::<PANEL>().0);
    let least_panels = (2 * VALUES_PER_TASK).div_ceil(PANEL * input.given.width);
    let tasks = (output.len() * words.len()).div_ceil(ROW_TASK_LINES);
    let task_panels = output.len().div_ceil(tasks.next_multiple_of(rayon::current_num_threads()));
    let task_panels = task_panels.max(least_panels);
    output.par_chunks_mut(task_panels).enumerate().for_each(|(task, sums)| {
        let (first, per_stream) = (task * task_panels, sums.len().div_ceil(STREAMS));
        for place in 0..per_stream {
            // Past the end, the last panel stands in.
            let chosen: [usize; STREAMS] =
                std::array::from_fn(|stream| (stream * per_stream + place).min(sums.len() - 1));
            let found = one_row(words, chosen.map(|panel| weights.panel(first + panel)));
            chosen.into_iter().zip(found).for_each(|(panel, found)| sums[panel] = found);
        }
        epilogue.finish([0, first * PANEL], &mut [sums.as_flattened_mut()], &input.factors);
    });
}
