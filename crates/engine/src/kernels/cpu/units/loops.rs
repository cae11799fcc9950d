//! The innermost loops of a product, on one thread, for any unit's instructions.

use std::hint::black_box;

use bytemuck::{Pod, Zeroable};

use super::super::panels::{PANEL, Panels};
use super::super::rows::Rows;
use super::super::vectors::{prefetch, prefetch_for_later};
use super::Line;
use crate::Arithmetic;

/// The rows of a whole tile.
pub const ROW_STEP: usize = 6;
/// A core reads memory half as fast again in this many streams as in one.
pub const STREAMS: usize = 4;
/// Flipping these bits of a word adds 128 to each of its signed bytes.
pub const SIGN_BITS: u32 = 0x8080_8080;
const PREFETCH_BYTES: usize = 512;

pub trait Instructions: Copy {
    /// Some words, or as many sums.
    type Vector: Pod;
    const ARITHMETIC: Arithmetic;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<u32>();
    /// Whether a step needs registers of its own, so that fewer are left for the sums.
    const IS_SHORT_OF_REGISTERS: bool = false;
    /// Whether each int8 weight is stored with 128 added, for an instruction that takes only unsigned bytes.
    const HAS_UNSIGNED_WEIGHTS: bool = false;

    fn splat(self, word: u32) -> Self::Vector;
    fn multiply_add(self, sums: Self::Vector, input: Self::Vector, weights: Self::Vector) -> Self::Vector;

    /// The instruction that bounds this unit, fed its own result.
    #[inline(always)]
    fn bare_multiply(self, last: Self::Vector, factor: Self::Vector) -> Self::Vector {
        self.multiply_add(last, last, factor)
    }
}

/// Memory to fetch during a product, for the one after it. It is never read, and need not exist.
#[derive(Clone, Copy)]
pub struct Upcoming {
    pub start: *const u8,
    /// So much is fetched for each panel.
    pub panel_bytes: usize,
    pub stride_bytes: usize,
}

impl Upcoming {
    /// For weights that are in the cache already.
    pub fn nothing_after(weights: Panels<u32>) -> Self {
        Self { start: weights.lines.as_ptr().cast(), panel_bytes: 0, stride_bytes: 0 }
    }

    /// One of so many equal parts of each panel.
    #[inline(always)]
    pub fn part(self, index: usize, parts: usize) -> Self {
        let panel_bytes = self.panel_bytes.div_ceil(parts);
        Self { start: self.start.wrapping_add(index * panel_bytes), panel_bytes, ..self }
    }
}

/// Rows of words times as many panels as the rows of `sums` are long.
pub struct Product<'a, 'rows> {
    /// It may be narrower than the panels are deep; the rest of them is then left out.
    pub input: Rows<'a, u32>,
    pub weights: Panels<'a, u32>,
    pub sums: &'a mut [&'rows mut [f32]],
    /// Whether the results are added to `sums`, or replace them.
    pub adds: bool,
    pub upcoming: Upcoming,
}

#[inline(always)]
pub fn multiply<I: Instructions>(unit: I, mut product: Product) {
    let whole_rows = if I::IS_SHORT_OF_REGISTERS { 5 } else { ROW_STEP };
    let (count, upcoming) = (product.input.count, product.upcoming);
    let (whole_tiles, mut row) = (count / whole_rows, 0);
    for tile in 0..whole_tiles {
        product.upcoming = upcoming.part(tile, whole_tiles);
        match I::IS_SHORT_OF_REGISTERS {
            true => band::<I, 5>(unit, &mut product, row),
            false => band::<I, ROW_STEP>(unit, &mut product, row),
        }
        row += whole_rows;
    }
    product.upcoming = Upcoming::nothing_after(product.weights);
    if count - row >= 4 {
        band::<I, 4>(unit, &mut product, row);
        row += 4;
    }
    if count - row >= 2 {
        band::<I, 2>(unit, &mut product, row);
        row += 2;
    }
    if row < count {
        band::<I, 1>(unit, &mut product, row);
    }
}

/// A few rows times all panels. Each shape keeps its sums in registers, enough of them to hide a step's latency.
#[inline(always)]
fn band<I: Instructions, const ROWS: usize>(unit: I, product: &mut Product, row: usize) {
    let (panels, mut panel) = (product.sums[row].len() / PANEL, 0);
    let excesses: [u32; ROWS] = std::array::from_fn(|index| excess::<I>(product.input.row(row + index)));
    while panel < panels {
        panel += match (I::LANES, panels - panel) {
            (16, 1) => tile::<I, ROWS, 1, 1>(unit, product, row, panel, excesses),
            (16, 2) => tile::<I, ROWS, 2, 1>(unit, product, row, panel, excesses),
            (16, 3 | 5 | 6) => tile::<I, ROWS, 3, 1>(unit, product, row, panel, excesses),
            (16, _) => tile::<I, ROWS, 4, 1>(unit, product, row, panel, excesses),
            (8, _) => tile::<I, ROWS, 1, 2>(unit, product, row, panel, excesses),
            (4, _) => tile::<I, ROWS, 1, 4>(unit, product, row, panel, excesses),
            _ => tile::<I, ROWS, 1, PANEL>(unit, product, row, panel, excesses),
        };
    }
}

/// `ROWS` rows times `PANELS` panels, each line of which is `VECTORS` vectors. Returns `PANELS`.
#[inline(always)]
fn tile<I: Instructions, const ROWS: usize, const PANELS: usize, const VECTORS: usize>(
    unit: I,
    product: &mut Product,
    first_row: usize,
    first_panel: usize,
    excesses: [u32; ROWS],
) -> usize {
    let (depth, upcoming) = (product.input.width, product.upcoming);
    let (mut rows, mut panels) = ([&[][..]; ROWS], [&[][..]; PANELS]);
    for (index, row) in rows.iter_mut().enumerate() {
        // Hidden, so that each row gets a register, and no step has to work out where it lies.
        *row = &black_box(product.input.row(first_row + index))[..depth];
    }
    for (index, panel) in panels.iter_mut().enumerate() {
        *panel = &product.weights.panel(first_panel + index)[..depth];
    }
    let mut totals = [[[I::Vector::zeroed(); VECTORS]; PANELS]; ROWS];
    // Each stretch of the depth fetches for one upcoming panel, a little with every step.
    let stretch = if upcoming.panel_bytes == 0 { depth } else { depth.div_ceil(PANELS) };
    let pace_bytes = if upcoming.panel_bytes == 0 { 0 } else { upcoming.panel_bytes.div_ceil(stretch) };
    let (mut start, mut fetched_panel) = (0, first_panel);
    while start < depth {
        let mut ahead = upcoming.start.wrapping_add(fetched_panel * upcoming.stride_bytes);
        let end = depth.min(start + stretch);
        // Cut to the loop's own end, they need no check in a step.
        let (rows, panels) = (cut(rows, end), cut(panels, end));
        for step in start..end {
            prefetch_for_later(ahead);
            ahead = ahead.wrapping_add(pace_bytes);
            for panel in panels {
                prefetch(&panel[step], PREFETCH_BYTES);
            }
            for row in 0..ROWS {
                let input = unit.splat(rows[row][step]);
                for panel in 0..PANELS {
                    add_line(unit, &mut totals[row][panel], input, &panels[panel][step]);
                }
            }
        }
        (start, fetched_panel) = (start + stretch, fetched_panel + 1);
    }
    // The loop below needs the sums in memory. It gets a copy, or the loop above would store them at every step.
    let totals = black_box(totals);
    for ((sums, totals), excess) in product.sums[first_row..][..ROWS].iter_mut().zip(&totals).zip(excesses) {
        let sums = &mut sums.as_chunks_mut::<PANEL>().0[first_panel..][..PANELS];
        for (sums, totals) in sums.iter_mut().zip(totals) {
            let mut found = as_floats::<I>(totals, excess);
            if product.adds {
                for (found, earlier) in found.iter_mut().zip(&*sums) {
                    *found += earlier;
                }
            }
            *sums = found;
        }
    }
    PANELS
}

#[inline(always)]
fn cut<T, const COUNT: usize>(mut slices: [&[T]; COUNT], end: usize) -> [&[T]; COUNT] {
    for slice in &mut slices {
        *slice = &slice[..end];
    }
    slices
}

#[inline(always)]
fn add_line<I: Instructions>(unit: I, totals: &mut [I::Vector], input: I::Vector, line: &Line) {
    for (index, total) in totals.iter_mut().enumerate() {
        let weights =
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&line[index * I::LANES..][..I::LANES]));
        *total = unit.multiply_add(*total, input, weights);
    }
}

/// What unsigned weights add to every sum of this row.
#[inline(always)]
fn excess<I: Instructions>(input: &[u32]) -> u32 {
    if !I::HAS_UNSIGNED_WEIGHTS {
        return 0;
    }
    let bytes: &[u8] = bytemuck::cast_slice(input);
    bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>().wrapping_mul(128)
}

#[inline(always)]
fn as_floats<I: Instructions>(totals: &[I::Vector], excess: u32) -> [f32; PANEL] {
    let words: Line = bytemuck::pod_read_unaligned(bytemuck::cast_slice(totals));
    let mut floats = [0.0; PANEL];
    for (float, word) in floats.iter_mut().zip(words) {
        *float = if I::ARITHMETIC == Arithmetic::Int8 {
            word.wrapping_sub(excess) as i32 as f32
        } else {
            f32::from_bits(word)
        };
    }
    floats
}

#[inline(always)]
pub fn one_row<I: Instructions, T: Pod>(
    unit: I,
    input: &[u32],
    panels: [&[[T; PANEL]]; STREAMS],
    as_line: impl Fn(&[T; PANEL]) -> Line,
) -> [[f32; PANEL]; STREAMS] {
    match I::LANES {
        16 => one_row_in::<I, T, 1>(unit, input, panels, as_line),
        8 => one_row_in::<I, T, 2>(unit, input, panels, as_line),
        4 => one_row_in::<I, T, 4>(unit, input, panels, as_line),
        _ => one_row_in::<I, T, PANEL>(unit, input, panels, as_line),
    }
}

#[inline(always)]
fn one_row_in<I: Instructions, T: Pod, const VECTORS: usize>(
    unit: I,
    input: &[u32],
    mut panels: [&[[T; PANEL]]; STREAMS],
    as_line: impl Fn(&[T; PANEL]) -> Line,
) -> [[f32; PANEL]; STREAMS] {
    for panel in &mut panels {
        *panel = &panel[..input.len()];
    }
    let mut totals = [[I::Vector::zeroed(); VECTORS]; STREAMS];
    for (step, &word) in input.iter().enumerate() {
        for (totals, panel) in totals.iter_mut().zip(panels) {
            prefetch(&panel[step], PREFETCH_BYTES);
            add_line(unit, totals, unit.splat(word), &as_line(&panel[step]));
        }
    }
    let (mut sums, excess) = ([[0.0; PANEL]; STREAMS], excess::<I>(input));
    for (sums, totals) in sums.iter_mut().zip(&totals) {
        *sums = as_floats::<I>(totals, excess);
    }
    sums
}

/// Nothing but multiplications, in enough chains that none waits for its last result.
#[inline(always)]
pub fn spin<I: Instructions>(unit: I, rounds: usize) -> f64 {
    // AVX2 has 16 registers, and Arm 32 with up to four multiply units.
    const CHAINS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 14 };
    // Zeros draw the least power, so the clock runs no slower than in any real product.
    let factor = black_box(I::Vector::zeroed());
    let mut chains = black_box([I::Vector::zeroed(); CHAINS]);
    for _ in 0..rounds {
        for chain in &mut chains {
            *chain = unit.bare_multiply(*chain, factor);
        }
    }
    black_box(chains);
    2.0 * (rounds * CHAINS * I::LANES * I::ARITHMETIC.values_per_word()) as f64
}
