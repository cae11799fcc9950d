//! Products on Intel's tile unit, AMX. Sixteen lines of a panel are already one tile of weights.

mod instructions;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

pub use self::instructions::{is_in_the_cpu, present};
use super::{Blocks, Line, Product, Unit, Upcoming};
use crate::Arithmetic;
use crate::kernels::cpu::panels::PANEL;
use crate::kernels::cpu::rows::Rows;
use crate::kernels::cpu::vectors::prefetch_for_later;

pub const NAME: &str = "AMX";
/// A tile is this many rows of this many words.
const SIDE: usize = 16;
/// Two tiles of input are multiplied at once.
const BAND_ROWS: usize = 2 * SIDE;
const LINE_BYTES: usize = size_of::<Line>();
/// A CPU with AMX has 2 MiB of second-level cache for each core.
const BLOCKS: Blocks = Blocks {
    lines: 12_288,
    most_panels: 32,
    band_rows: BAND_ROWS,
    query_step: BAND_ROWS,
    query_range: (BAND_ROWS, 2 * BAND_ROWS),
};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Tile([Line; SIDE]);

const ZEROS: Tile = Tile([[0; PANEL]; SIDE]);

/// The unit's registers, which hold the sums of 32 rows by 32 outputs.
trait TileRegisters {
    const ARITHMETIC: Arithmetic;

    fn zero_sums(&mut self);
    /// Adds two tiles of input times two tiles of weights.
    fn add_products(&mut self, input: &[Tile; 2], weights: [&[Line; SIDE]; 2]);
    /// For each tile of input, the sums with each tile of weights.
    fn store_sums(&self, sums: &mut [[Tile; 2]; 2]);
}

thread_local! {
    /// Two tiles of input for each step of the depth.
    static PACKED_INPUT: RefCell<Vec<[Tile; 2]>> = RefCell::default();
}

/// `vectors` has the same arithmetic, and keeps the products of one row, which would leave a tile nearly empty.
const fn unit(vectors: Unit, multiply: fn(Product), spin: fn(usize) -> f64) -> Unit {
    Unit { name: NAME, blocks: BLOCKS, multiply, spin, ..vectors }
}

#[inline(always)]
fn multiply<Registers: TileRegisters>(mut registers: Registers, product: Product) {
    let Product { input, weights, sums, adds, upcoming } = product;
    let (mut packed, mut found) = (PACKED_INPUT.take(), [[ZEROS; 2]; 2]);
    let (steps, bands) = (input.width.div_ceil(SIDE), sums.len().div_ceil(BAND_ROWS));
    packed.resize(packed.len().max(steps), [ZEROS; 2]);
    for (band, sums) in sums.chunks_mut(BAND_ROWS).enumerate() {
        pack_input(input.slice_rows(band * BAND_ROWS, sums.len()), &mut packed);
        let panels = sums[0].len() / PANEL;
        for first in (0..panels).step_by(2) {
            // An odd last panel is multiplied twice.
            let pair = [first, (first + 1).min(panels - 1)];
            let lines = pair.map(|panel| &weights.panel(panel)[..input.width]);
            sum_pair(&mut registers, &packed[..steps], lines, pair, upcoming.part(band, bands));
            registers.store_sums(&mut found);
            for (row, sums) in sums.iter_mut().enumerate() {
                let sums = &mut sums.as_chunks_mut::<PANEL>().0[first..=pair[1]];
                for (sums, tile) in sums.iter_mut().zip(&found[row / SIDE]) {
                    finish_line(Registers::ARITHMETIC, &tile.0[row % SIDE], adds, sums);
                }
            }
        }
    }
    PACKED_INPUT.set(packed);
}

/// Rows past the last keep old values, and their sums are dropped.
#[inline(always)]
fn pack_input(band: Rows<u32>, packed: &mut [[Tile; 2]]) {
    for row in 0..band.count {
        let (lines, rest) = band.row(row).as_chunks::<PANEL>();
        for (tiles, line) in packed.iter_mut().zip(lines) {
            tiles[row / SIDE].0[row % SIDE] = *line;
        }
        if !rest.is_empty() {
            let last = &mut packed[lines.len()][row / SIDE].0[row % SIDE];
            *last = [0; PANEL];
            last[..rest.len()].copy_from_slice(rest);
        }
    }
}

/// Leaves the band's sums with two panels in the registers. `pair` has the panels' numbers.
#[inline(always)]
fn sum_pair(
    registers: &mut impl TileRegisters,
    input: &[[Tile; 2]],
    [left, right]: [&[Line]; 2],
    pair: [usize; 2],
    upcoming: Upcoming,
) {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<SIDE>(), right.as_chunks::<SIDE>());
    let lines_ahead = upcoming.panel_bytes.div_ceil(LINE_BYTES * input.len());
    registers.zero_sums();
    for step in 0..left.len() {
        registers.add_products(&input[step], [&left[step], &right[step]]);
        for panel in pair {
            for line in step * lines_ahead..(step + 1) * lines_ahead {
                prefetch_for_later(
                    upcoming.start.wrapping_add(panel * upcoming.stride_bytes + line * LINE_BYTES),
                );
            }
        }
    }
    if !left_rest.is_empty() {
        let mut last = [ZEROS; 2];
        for (tile, rest) in last.iter_mut().zip([left_rest, right_rest]) {
            tile.0[..rest.len()].copy_from_slice(rest);
        }
        registers.add_products(&input[left.len()], [&last[0].0, &last[1].0]);
    }
}

#[inline(always)]
fn finish_line(arithmetic: Arithmetic, words: &Line, adds: bool, sums: &mut [f32; PANEL]) {
    let mut line = [0.0; PANEL];
    for ((new, &word), &old) in line.iter_mut().zip(words).zip(&*sums) {
        let sum = if arithmetic == Arithmetic::Int8 { word as i32 as f32 } else { f32::from_bits(word) };
        *new = if adds { old + sum } else { sum };
    }
    *sums = line;
}
