//! Rows times a packed matrix.
//!
//! A general GEMM crate would repack the weights on every call, and has no path for 16-bit or int8 weights with
//! f32 sums. Here they are packed once, and widened on their way through the cache.

use std::cell::RefCell;
use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::packed::{PANEL, Panels, Stored};
use super::{Rows, VALUES_PER_TASK, rowwise};
use crate::engine::kernels::Activation;

/// The inputs handled at once: a widened panel this deep fills half of a 32 KiB first-level cache.
const DEPTH: usize = 256;
/// A task's inputs and sums together stay within a 512 KiB second-level cache.
const TASK_ROWS: usize = 192;
const TASK_PANELS: usize = 16;
/// A multiple of every tile height below.
pub const ROW_STEP: usize = 12;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<const COUNT: usize>([f32; COUNT]);

const CACHE_LINE_BYTES: usize = 64;
/// The hardware's own prefetcher stops at every page, which costs a stream a quarter of its bandwidth.
const PREFETCH_BYTES: usize = 1024;

/// Asks for the cache lines that lie `bytes` after `origin`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch<T>(origin: &[T], bytes: Range<usize>) {
    #[cfg(target_arch = "x86_64")]
    for offset in bytes.step_by(CACHE_LINE_BYTES) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, and cannot fault at any address. Every x86-64 CPU has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(origin.as_ptr().cast::<i8>().wrapping_add(offset)) };
    }
}

thread_local! {
    static INPUT_BLOCK: RefCell<Vec<Aligned<DEPTH>>> = const { RefCell::new(Vec::new()) };
    static SUMS: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// What happens to each sum on its way out, while it is still in the cache.
pub struct Epilogue<'a> {
    pub scales: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    fn finish(&self, first_output: usize, sums: &[f32], output: &mut [f32]) {
        rowwise::scale_and_activate(
            sums,
            &self.scales[first_output..],
            self.bias.map(|bias| &bias[first_output..]),
            self.activation,
            output,
        );
    }
}

pub fn project<T: Stored>(input: Rows, weights: &Panels<T>, epilogue: &Epilogue) -> Vec<f32> {
    let outputs = epilogue.scales.len();
    let mut output = vec![0.0; input.count * outputs];
    if input.count == 1 {
        let tasks = output
            .par_chunks_mut(PANEL)
            .enumerate()
            .with_min_len((VALUES_PER_TASK * 2).div_ceil(PANEL * input.width));
        tasks.for_each(|(panel, output)| {
            let sums = Arch::new().dispatch(OneRow { input: input.row(0), panel: weights.panel(panel) });
            epilogue.finish(panel * PANEL, &sums, output);
        });
        return output;
    }

    // Even shares, and enough of them that no thread waits long for the last.
    let task_rows = input.count.div_ceil(input.count.div_ceil(TASK_ROWS)).next_multiple_of(ROW_STEP);
    let (panels, row_tasks, threads) =
        (outputs.div_ceil(PANEL), input.count.div_ceil(task_rows), rayon::current_num_threads());
    let column_tasks = panels.div_ceil(TASK_PANELS).max((2 * threads).div_ceil(row_tasks));
    let column_tasks =
        if row_tasks.is_multiple_of(threads) { column_tasks } else { column_tasks.next_multiple_of(threads) };
    let task_panels = panels.div_ceil(column_tasks);
    let tiles = split_into_tiles(&mut output, outputs, task_rows, task_panels * PANEL);
    tiles.into_par_iter().with_max_len(1).for_each(|tile| {
        let panels = tile.first_column / PANEL..(tile.first_column + tile.rows[0].len()).div_ceil(PANEL);
        SUMS.with_borrow_mut(|sums| {
            let stride = multiply(input.slice_rows(tile.first_row, tile.rows.len()), weights, panels, sums);
            sums.chunks(stride)
                .zip(tile.rows)
                .for_each(|(sums, output)| epilogue.finish(tile.first_column, sums, output));
        });
    });
    output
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

/// Sets `sums` to `input` times some panels, on this thread, and returns its row stride.
/// The input may be narrower than the panels are deep; the rest of them is then left out.
pub fn multiply<T: Stored>(
    input: Rows,
    weights: &Panels<T>,
    panels: Range<usize>,
    sums: &mut Vec<f32>,
) -> usize {
    // An odd number of cache lines to a row keeps the rows of a tile out of each other's cache sets.
    let stride = (panels.len() | 1) * PANEL;
    let padded_rows = input.count.next_multiple_of(ROW_STEP);
    if sums.len() < padded_rows * stride {
        sums.resize(padded_rows * stride, 0.0);
    }
    INPUT_BLOCK.with_borrow_mut(|block| {
        if block.len() < padded_rows {
            block.resize(padded_rows, Aligned([0.0; DEPTH]));
        }
        Arch::new().dispatch(Block { input, weights, panels, block, sums, stride });
    });
    stride
}

struct Block<'a, T> {
    input: Rows<'a>,
    weights: &'a Panels<T>,
    panels: Range<usize>,
    block: &'a mut [Aligned<DEPTH>],
    sums: &'a mut [f32],
    stride: usize,
}

impl<T: Stored> WithSimd for Block<'_, T> {
    type Output = ();

    /// Each shape keeps its sums in registers, with enough of them in flight to hide a multiply-add's latency.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match S::F32_LANES {
            16 => self.run::<S, 12, 1>(simd),
            8 => self.run::<S, 6, 2>(simd),
            4 => self.run::<S, 6, 4>(simd),
            _ => self.run::<S, 2, PANEL>(simd),
        }
    }
}

impl<T: Stored> Block<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S) {
        let Self { input, weights, panels, block, sums, stride } = self;
        let block = &mut block[..input.count.next_multiple_of(ROWS)];
        block[input.count..].fill(Aligned([0.0; DEPTH]));
        let mut wide = [Aligned([0.0; PANEL]); DEPTH];
        let step = input.width.div_ceil(input.width.div_ceil(DEPTH));
        for start in (0..input.width).step_by(step) {
            let depth = step.min(input.width - start);
            for (index, row) in block[..input.count].iter_mut().enumerate() {
                row.0[..depth].copy_from_slice(&input.row(index)[start..][..depth]);
            }
            for (column, panel) in panels.clone().enumerate() {
                let lines = &weights.panel(panel)[start..][..depth];
                // Each tile fetches its share of the next panel, so that widening it does not wait for memory.
                let (next_panel, share) =
                    (size_of_val(weights.panel(panel)), size_of_val(lines).div_ceil(block.len() / ROWS));
                for (wide, line) in wide.iter_mut().zip(lines) {
                    wide.0 = widen(line);
                }
                for (index, rows) in block.as_chunks::<ROWS>().0.iter().enumerate() {
                    prefetch(lines, next_panel + index * share..next_panel + (index + 1) * share);
                    let sums = &mut sums[index * ROWS * stride + column * PANEL..];
                    add_tile::<S, ROWS, VECTORS>(simd, rows, &wide[..depth], sums, stride, start > 0);
                }
            }
        }
    }
}

#[inline(always)]
fn widen<T: Stored>(line: &[T; PANEL]) -> [f32; PANEL] {
    let mut wide = [0.0; PANEL];
    for (wide, stored) in wide.iter_mut().zip(line) {
        *wide = stored.widen();
    }
    wide
}

#[inline(always)]
fn add_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    input: &[Aligned<DEPTH>; ROWS],
    panel: &[Aligned<PANEL>],
    sums: &mut [f32],
    stride: usize,
    continues: bool,
) {
    let mut totals = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    if continues {
        for (row, totals) in totals.iter_mut().enumerate() {
            totals.copy_from_slice(S::as_simd_f32s(&sums[row * stride..][..PANEL]).0);
        }
    }
    for (depth, line) in (0..DEPTH).zip(panel) {
        let weights = S::as_simd_f32s(&line.0).0;
        for (totals, input) in totals.iter_mut().zip(input) {
            let value = simd.splat_f32s(input.0[depth]);
            for (total, &weight) in totals.iter_mut().zip(weights) {
                *total = simd.mul_add_e_f32s(value, weight, *total);
            }
        }
    }
    for (row, totals) in totals.iter().enumerate() {
        S::as_mut_simd_f32s(&mut sums[row * stride..][..PANEL]).0.copy_from_slice(totals);
    }
}

/// One row times one panel: the whole cost of decoding, which memory bandwidth bounds.
struct OneRow<'a, T> {
    input: &'a [f32],
    panel: &'a [[T; PANEL]],
}

impl<T: Stored> WithSimd for OneRow<'_, T> {
    type Output = [f32; PANEL];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> [f32; PANEL] {
        const CHAINS: usize = 4;
        let mut totals = [[0.0; PANEL]; CHAINS];
        let ((values, last_values), (lines, last_lines)) =
            (self.input.as_chunks::<CHAINS>(), self.panel.as_chunks::<CHAINS>());
        for (values, lines) in values.iter().zip(lines) {
            prefetch(lines, PREFETCH_BYTES..PREFETCH_BYTES + size_of_val(lines));
            for chain in 0..CHAINS {
                add_scaled(simd, &mut totals[chain], values[chain], &widen(&lines[chain]));
            }
        }
        for (&value, line) in last_values.iter().zip(last_lines) {
            add_scaled(simd, &mut totals[0], value, &widen(line));
        }
        let mut sums = [0.0; PANEL];
        for chain in &totals {
            add_scaled(simd, &mut sums, 1.0, chain);
        }
        sums
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, totals: &mut [f32; PANEL], value: f32, line: &[f32; PANEL]) {
    for (total, &weight) in S::as_mut_simd_f32s(totals).0.iter_mut().zip(S::as_simd_f32s(line).0) {
        *total = simd.mul_add_e_f32s(simd.splat_f32s(value), weight, *total);
    }
}
