//! Rows of f32 as the words of a narrower arithmetic.
//!
//! A line of 16 words holds 32 bf16 or 64 int8 values, of which each word has those 16 apart: no value has to
//! cross a vector's lanes, and a dot product does not mind the order.

use super::panels::PANEL;
use super::rows::Rows;
use super::units::{Line, Unit};
use super::vectors::{Maths, end_of_line, with_best_vectors};
use crate::Arithmetic;

/// int8 inputs are unsigned, and this stands for zero.
const INPUT_ZERO: f32 = 128.0;
const MIXED: usize = 4 * PANEL;

/// What turns the sum of each output into its value: `(sum - offset) x factor`.
pub struct Scales {
    pub factors: Vec<f32>,
    pub offsets: Vec<f32>,
}

impl Scales {
    pub fn none(outputs: usize) -> Self {
        Self { factors: vec![1.0; outputs], offsets: vec![0.0; outputs] }
    }
}

/// The words that a row of so many values takes.
pub fn words_for(arithmetic: Arithmetic, values: usize) -> usize {
    match arithmetic {
        Arithmetic::F32 => values,
        _ => values.div_ceil(arithmetic.values_per_word()).next_multiple_of(PANEL),
    }
}

/// Returns the factor of the row's sums. `scratch` is any vector.
pub fn narrow_input(arithmetic: Arithmetic, row: &[f32], words: &mut [u32], scratch: &mut Vec<f32>) -> f32 {
    with_best_vectors!(|maths| {
        match arithmetic {
            Arithmetic::F32 => words.copy_from_slice(bytemuck::cast_slice(row)),
            Arithmetic::Bf16 => to_bf16(row, words),
            Arithmetic::Int8 => return to_mixed_int8(maths, row, 127.0, INPUT_ZERO, words, scratch),
        }
        1.0
    })
}

/// Packs rows of weights into panels, and gives each row's factor and offset.
pub fn narrow_weights(unit: &Unit, rows: Rows, lines: &mut [Line], factors: &mut [f32], offsets: &mut [f32]) {
    let depth = words_for(unit.arithmetic, rows.width);
    let (mut words, mut scratch) = (vec![0; depth], Vec::new());
    with_best_vectors!(|maths| {
        for index in 0..rows.count {
            let row = rows.row_fetching_ahead(index);
            match unit.arithmetic {
                Arithmetic::F32 => words.copy_from_slice(bytemuck::cast_slice(row)),
                Arithmetic::Bf16 => to_bf16(row, &mut words),
                Arithmetic::Int8 => {
                    factors[index] =
                        to_mixed_int8(maths, row, unit.largest_weight, 0.0, &mut words, &mut scratch);
                    offsets[index] = INPUT_ZERO * sum_of_bytes(&words) as f32;
                }
            }
            for (line, &word) in lines[index / PANEL * depth..].iter_mut().zip(&words) {
                line[index % PANEL] = word ^ unit.weight_flip;
            }
        }
    });
}

#[inline(always)]
fn sum_of_bytes(words: &[u32]) -> i32 {
    let mut total = 0;
    for &word in words {
        for shift in [0, 8, 16, 24] {
            total += (word << shift) as i32 >> 24;
        }
    }
    total
}

/// The nearest bf16, by Veltkamp's split. Unlike rounding the bits, it leaves a NaN a NaN.
#[inline(always)]
fn bf16_bits(value: f32) -> u32 {
    let scaled = value * 65_537.0;
    (scaled + (value - scaled)).to_bits()
}

#[inline(always)]
pub fn bf16_line([low, high]: &[[f32; PANEL]; 2]) -> Line {
    let mut line = [0; PANEL];
    for lane in 0..PANEL {
        line[lane] = bf16_bits(low[lane]) >> 16 | bf16_bits(high[lane]);
    }
    end_of_line();
    line
}

/// Each lane's values times its factor, plus `zero`, rounded.
#[inline(always)]
pub fn int8_line(maths: Maths, values: &[[f32; PANEL]; 4], factors: &[f32; PANEL], zero: f32) -> Line {
    // Adding 1.5 x 2^23 leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let mut line = [0; PANEL];
    let byte = |place: usize, lane: usize| {
        (maths.multiply_add(values[place][lane], factors[lane], ROUNDER + zero).to_bits() & 0xff)
            << (8 * place)
    };
    for (lane, word) in line.iter_mut().enumerate() {
        *word = byte(0, lane) | byte(1, lane) | byte(2, lane) | byte(3, lane);
    }
    end_of_line();
    line
}

/// The size of a value as bits, which order as the sizes do, with NaN above all.
#[inline(always)]
pub fn size_bits(value: f32) -> u32 {
    value.to_bits() & 0x7fff_ffff
}

/// The step between int8 values that makes the largest size `levels`. It is NaN or infinite if that size is.
#[inline(always)]
pub fn int8_step(largest_size_bits: u32, levels: f32) -> f32 {
    f32::from_bits(largest_size_bits.max(size_bits(1e-30))) / levels
}

#[inline(always)]
fn to_bf16(row: &[f32], words: &mut [u32]) {
    let ((whole, rest), lines) = (row.as_chunks::<{ 2 * PANEL }>(), words.as_chunks_mut::<PANEL>().0);
    for (line, values) in lines.iter_mut().zip(whole) {
        *line = bf16_line(bytemuck::cast_ref(values));
    }
    if !rest.is_empty() {
        lines[whole.len()] = bf16_line(&bytemuck::cast(padded::<{ 2 * PANEL }>(rest)));
    }
}

/// A few large values would leave the others few levels. Mixing spreads them out, and changes no dot product
/// of two rows that are both mixed.
#[inline(always)]
fn to_mixed_int8(
    maths: Maths,
    row: &[f32],
    levels: f32,
    zero: f32,
    words: &mut [u32],
    scratch: &mut Vec<f32>,
) -> f32 {
    let count = row.len().next_multiple_of(MIXED);
    scratch.resize(2 * count, 0.0);
    let (mixed, spare) = scratch.split_at_mut(count);
    mixed[..row.len()].copy_from_slice(row);
    mixed[row.len()..].fill(0.0);
    mix(mixed, spare);
    let blocks = mixed.as_chunks::<MIXED>().0;
    let mut largest = 0;
    for &value in blocks.as_flattened() {
        largest = largest.max(size_bits(value));
    }
    let step = int8_step(largest, levels);
    for (line, block) in words.as_chunks_mut::<PANEL>().0.iter_mut().zip(blocks) {
        *line = int8_line(maths, bytemuck::cast_ref(block), &[1.0 / step; PANEL], zero);
    }
    // Mixing made the row eight times as long.
    step / 8.0
}

#[inline(always)]
fn padded<const COUNT: usize>(values: &[f32]) -> [f32; COUNT] {
    let mut padded = [0.0; COUNT];
    padded[..values.len()].copy_from_slice(values);
    padded
}

/// The Walsh-Hadamard transform of each 64 values. The results come in another order: every block's first, then
/// every block's second, and so on. That makes all six passes one plain loop.
#[inline(always)]
fn mix(values: &mut [f32], spare: &mut [f32]) {
    #[inline(always)]
    fn pass(from: &[f32], to: &mut [f32]) {
        let (sums, differences) = to.split_at_mut(from.len() / 2);
        for ((sum, difference), [a, b]) in sums.iter_mut().zip(differences).zip(from.as_chunks::<2>().0) {
            *sum = a + b;
            *difference = a - b;
        }
    }
    for _ in 0..MIXED.ilog2() / 2 {
        pass(values, spare);
        pass(spare, values);
    }
}

#[cfg(test)]
mod tests {
    use half::bf16;
    use rand::Rng;

    use super::*;
    use vlaprof_seeds::stream;

    #[test]
    fn a_value_becomes_the_nearest_bf16() {
        let mut rng = stream(1, &["bf16"]);
        for _ in 0..100_000 {
            let value = rng.random_range(-1.0f32..1.0) * 10f32.powi(rng.random_range(-20..20));
            let found = f32::from_bits(bf16_bits(value));
            assert_eq!(found.to_bits() & 0xffff, 0, "{value}");
            assert_eq!((found - value).abs(), (bf16::from_f32(value).to_f32() - value).abs(), "{value}");
        }
    }

    #[test]
    fn mixing_is_the_product_with_sylvesters_matrix() {
        let values: Vec<f32> = (0..3 * MIXED).map(|index| (index * index % 23) as f32).collect();
        let sign = |row: usize, column: usize| {
            if (row & column).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 }
        };
        let product =
            |row: usize, block: &[f32]| (0..MIXED).map(|column| sign(row, column) * block[column]).sum();
        let expected: Vec<f32> =
            (0..MIXED).flat_map(|row| values.chunks(MIXED).map(move |block| product(row, block))).collect();
        let mut mixed = values.clone();
        mix(&mut mixed, &mut [0.0; 3 * MIXED]);
        assert_eq!(mixed, expected);
    }
}
