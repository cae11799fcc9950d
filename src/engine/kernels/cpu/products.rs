//! The innermost loops of a product, on one thread.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::Rows;
use super::panels::{PANEL, Panels, Stored};
use super::vectors::prefetch;

/// A multiple of every tile height below.
pub const ROW_STEP: usize = 12;
/// Sums are handed over for this many panels at once.
pub const MOST_PANELS: usize = 16;

/// A core reads memory half as fast again in this many streams as in one.
pub const STREAMS: usize = 4;
const PREFETCH_BYTES: usize = 512;

const UNROLL: usize = 4;

/// Memory to fetch during a product, for the one after it. It is never read, and need not exist.
#[derive(Clone, Copy)]
pub struct Upcoming {
    pub start: *const u8,
    /// So much is fetched for each panel.
    pub panel_bytes: usize,
    pub stride_bytes: usize,
}

/// `input` times some panels. `take` is given a row's number, its first panel's, and their sums.
/// The input may be narrower than the panels are deep; the rest of them is then left out.
pub fn multiply(
    input: Rows,
    weights: Panels<f32>,
    panels: Range<usize>,
    upcoming: Option<Upcoming>,
    take: impl FnMut(usize, usize, &[f32]),
) {
    Arch::new().dispatch(Block { input, weights, panels, upcoming, take });
}

struct Block<'a, Take> {
    input: Rows<'a>,
    weights: Panels<'a, f32>,
    panels: Range<usize>,
    upcoming: Option<Upcoming>,
    take: Take,
}

impl<Take: FnMut(usize, usize, &[f32])> WithSimd for Block<'_, Take> {
    type Output = ();

    /// Each shape keeps its sums in registers, enough of them to hide a multiply-add's latency.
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

impl<Take: FnMut(usize, usize, &[f32])> Block<'_, Take> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S) {
        let Self { input, weights, panels, upcoming, mut take } = self;
        let mut sums = [[[0.0; PANEL]; MOST_PANELS]; ROWS];
        let upcoming = upcoming.unwrap_or(Upcoming {
            start: weights.lines.as_ptr().cast(),
            panel_bytes: 0,
            stride_bytes: 0,
        });
        // Each tile fetches its share, spread over its own run.
        let share_bytes = upcoming.panel_bytes.div_ceil(input.count.div_ceil(ROWS));
        let pace_bytes = share_bytes.div_ceil(input.width.div_ceil(UNROLL));
        for first_row in (0..input.count).step_by(ROWS) {
            // Past the end, the last row stands in, and its sums are dropped.
            let mut rows = [&[][..]; ROWS];
            for (index, row) in rows.iter_mut().enumerate() {
                *row = input.row((first_row + index).min(input.count - 1));
            }
            for first_panel in panels.clone().step_by(MOST_PANELS) {
                let count = MOST_PANELS.min(panels.end - first_panel);
                for panel in 0..count {
                    let lines = &weights.panel(first_panel + panel)[..input.width];
                    let ahead = upcoming
                        .start
                        .wrapping_add(panel * upcoming.stride_bytes + first_row / ROWS * share_bytes);
                    let totals = tile::<S, ROWS, VECTORS>(simd, rows, lines, ahead, pace_bytes);
                    for (sums, totals) in sums.iter_mut().zip(&totals) {
                        S::as_mut_simd_f32s(&mut sums[panel]).0.copy_from_slice(totals);
                    }
                }
                for (row, sums) in (first_row..input.count).zip(&sums) {
                    take(row, first_panel, sums[..count].as_flattened());
                }
            }
        }
    }
}

/// A few rows times one panel. Every few lines, it fetches from `pace_bytes` further beyond `ahead`.
#[inline(always)]
fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    rows: [&[f32]; ROWS],
    lines: &[[f32; PANEL]],
    ahead: *const u8,
    pace_bytes: usize,
) -> [[S::f32s; VECTORS]; ROWS] {
    let mut totals = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    let (groups, rest) = lines.as_chunks::<UNROLL>();
    let mut grouped = [&[][..]; ROWS];
    for (grouped, row) in grouped.iter_mut().zip(rows) {
        *grouped = &row.as_chunks::<UNROLL>().0[..groups.len()];
    }
    for group in 0..groups.len() {
        prefetch(ahead, group * pace_bytes);
        for place in 0..UNROLL {
            for row in 0..ROWS {
                add_line(simd, &mut totals[row], grouped[row][group][place], &groups[group][place]);
            }
        }
    }
    for (depth, line) in (groups.len() * UNROLL..).zip(rest) {
        for row in 0..ROWS {
            add_line(simd, &mut totals[row], rows[row][depth], line);
        }
    }
    totals
}

#[inline(always)]
fn add_line<S: Simd>(simd: S, totals: &mut [S::f32s], value: f32, line: &[f32; PANEL]) {
    for (total, &weight) in totals.iter_mut().zip(S::as_simd_f32s(line).0) {
        *total = simd.mul_add_e_f32s(simd.splat_f32s(value), weight, *total);
    }
}

#[inline(always)]
pub fn widen<T: Stored>(line: &[T; PANEL]) -> [f32; PANEL] {
    let mut wide = [0.0; PANEL];
    for (wide, stored) in wide.iter_mut().zip(line) {
        *wide = stored.widen();
    }
    wide
}

/// One row times a few panels: the whole cost of decoding, which memory bandwidth bounds.
pub fn one_row<T: Stored>(input: &[f32], panels: [&[[T; PANEL]]; STREAMS]) -> [[f32; PANEL]; STREAMS] {
    Arch::new().dispatch(OneRow { input, panels })
}

struct OneRow<'a, T> {
    input: &'a [f32],
    panels: [&'a [[T; PANEL]]; STREAMS],
}

impl<T: Stored> WithSimd for OneRow<'_, T> {
    type Output = [[f32; PANEL]; STREAMS];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let Self { input, mut panels } = self;
        for panel in &mut panels {
            *panel = &panel[..input.len()];
        }
        let mut totals = [[0.0; PANEL]; STREAMS];
        for (depth, &value) in input.iter().enumerate() {
            for (totals, panel) in totals.iter_mut().zip(panels) {
                // In f32, loads run far enough ahead by themselves, and the hint only slows them.
                if size_of::<T>() < size_of::<f32>() {
                    prefetch(&panel[depth], PREFETCH_BYTES);
                }
                add_line(simd, S::as_mut_simd_f32s(totals).0, value, &widen(&panel[depth]));
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use pulp::{Scalar, Scalar128b, Scalar256b, Scalar512b};

    use super::*;

    /// pulp's portable vectors stand in for NEON's and AVX-512's, so that every tile shape runs on any CPU.
    #[test]
    fn every_vector_width_gives_the_exact_sums() {
        const ROWS: usize = 13;
        const DEPTH: usize = 11;
        const OUTPUTS: usize = (MOST_PANELS + 1) * PANEL;
        fn check(simd: impl Simd) {
            let value = |row: usize, depth: usize| ((row * 7 + depth * 3) % 11) as f32 - 5.0;
            let exact = |row, output| {
                (0..DEPTH).map(|depth| value(row, depth) * value(output, 2 * depth)).sum::<f32>()
            };
            let values: Vec<f32> = (0..ROWS * DEPTH).map(|at| value(at / DEPTH, at % DEPTH)).collect();
            let line =
                |at: usize| std::array::from_fn(|lane| value(at / DEPTH * PANEL + lane, 2 * (at % DEPTH)));
            let lines: Vec<[f32; PANEL]> = (0..OUTPUTS / PANEL * DEPTH).map(line).collect();
            let input = Rows { values: &values, count: ROWS, width: DEPTH, stride: DEPTH };
            let (weights, mut found) =
                (Panels { lines: &lines, inputs: DEPTH }, vec![f32::NAN; ROWS * OUTPUTS]);
            let take = |row: usize, panel: usize, sums: &[f32]| {
                found[row * OUTPUTS + panel * PANEL..][..sums.len()].copy_from_slice(sums);
            };
            Block { input, weights, panels: 0..OUTPUTS / PANEL, upcoming: None, take }.with_simd(simd);
            assert!(found.into_iter().eq((0..ROWS * OUTPUTS).map(|at| exact(at / OUTPUTS, at % OUTPUTS))));

            let sums =
                OneRow { input: input.row(1), panels: std::array::from_fn(|panel| weights.panel(panel)) }
                    .with_simd(simd);
            assert!(sums.into_iter().flatten().eq((0..STREAMS * PANEL).map(|output| exact(1, output))));
        }
        check(Scalar);
        check(Scalar128b);
        check(Scalar256b);
        check(Scalar512b);
    }
}
