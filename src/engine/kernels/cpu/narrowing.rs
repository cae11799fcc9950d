//! Rows of f32 as the words of a narrower arithmetic.
//!
//! A line of 16 words holds 32 bf16 or 64 int8 values, of which each word has those 16 apart: no value has to
//! cross a vector's lanes, and a dot product does not mind the order.

use super::panels::PANEL;
use super::rows::Rows;
use super::units::{Line, Unit};
use super::vectors::{Maths, with_best_vectors};
use crate::schema::Arithmetic;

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
            Arithmetic::Bf16 => to_bf16(maths, row, words),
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
            let row = rows.row(index);
            match unit.arithmetic {
                Arithmetic::F32 => words.copy_from_slice(bytemuck::cast_slice(row)),
                Arithmetic::Bf16 => to_bf16(maths, row, &mut words),
                Arithmetic::Int8 => {
                    factors[index] =
                        to_mixed_int8(maths, row, unit.largest_weight, 0.0, &mut words, &mut scratch);
                    offsets[index] = INPUT_ZERO * sum_of_bytes(&words) as f32;
                }
            }
            for (line, &word) in lines[index / PANEL * depth..].iter_mut().zip(&words) {
                line[index % PANEL] = word;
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
fn bf16_bits(maths: Maths, value: f32) -> u32 {
    maths.multiply_add(value, -65_536.0, value * 65_537.0).to_bits()
}

#[inline(always)]
pub fn bf16_line(maths: Maths, [low, high]: &[[f32; PANEL]; 2]) -> Line {
    let mut line = [0; PANEL];
    for lane in 0..PANEL {
        line[lane] = bf16_bits(maths, low[lane]) >> 16 | bf16_bits(maths, high[lane]);
    }
    line
}

/// Each lane's values times its factor, plus `zero`, rounded.
#[inline(always)]
pub fn int8_line(maths: Maths, values: &[[f32; PANEL]; 4], factors: &[f32; PANEL], zero: f32) -> Line {
    // Adding 1.5 x 2^23 leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let mut line = [0; PANEL];
    for (byte, values) in values.iter().enumerate() {
        for lane in 0..PANEL {
            let rounded = maths.multiply_add(values[lane], factors[lane], ROUNDER + zero);
            line[lane] |= (rounded.to_bits() & 0xff) << (8 * byte);
        }
    }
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
fn to_bf16(maths: Maths, row: &[f32], words: &mut [u32]) {
    let ((whole, rest), lines) = (row.as_chunks::<{ 2 * PANEL }>(), words.as_chunks_mut::<PANEL>().0);
    for (line, values) in lines.iter_mut().zip(whole) {
        *line = bf16_line(maths, bytemuck::cast_ref(values));
    }
    if !rest.is_empty() {
        lines[whole.len()] = bf16_line(maths, &bytemuck::cast(padded::<{ 2 * PANEL }>(rest)));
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
    scratch.resize(row.len().next_multiple_of(MIXED), 0.0);
    let ((whole, rest), blocks) = (row.as_chunks::<MIXED>(), scratch.as_chunks_mut::<MIXED>().0);
    for (block, values) in blocks.iter_mut().zip(whole) {
        *block = mix(maths, values);
    }
    if !rest.is_empty() {
        blocks[whole.len()] = mix(maths, &padded(rest));
    }
    let mut largest = 0;
    for &value in blocks.as_flattened() {
        largest = largest.max(size_bits(value));
    }
    let step = int8_step(largest, levels);
    for (line, block) in words.as_chunks_mut::<PANEL>().0.iter_mut().zip(&*blocks) {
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

/// The Walsh-Hadamard transform.
#[inline(always)]
fn mix(maths: Maths, values: &[f32; MIXED]) -> [f32; MIXED] {
    #[inline(always)]
    fn butterflies<const APART: usize>(maths: Maths, values: [f32; PANEL]) -> [f32; PANEL] {
        let mut next = [0.0; PANEL];
        for lane in 0..PANEL {
            let sign = if lane & APART == 0 { 1.0 } else { -1.0 };
            next[lane] = maths.multiply_add(values[lane], sign, values[lane ^ APART]);
        }
        next
    }
    let mut parts: [[f32; PANEL]; 4] = bytemuck::cast(*values);
    for part in &mut parts {
        let in_fours = butterflies::<2>(maths, butterflies::<1>(maths, *part));
        *part = butterflies::<8>(maths, butterflies::<4>(maths, in_fours));
    }
    let mut mixed = [[0.0; PANEL]; 4];
    for lane in 0..PANEL {
        let [a, b, c, d] = [parts[0][lane], parts[1][lane], parts[2][lane], parts[3][lane]];
        mixed[0][lane] = (a + b) + (c + d);
        mixed[1][lane] = (a - b) + (c - d);
        mixed[2][lane] = (a + b) - (c + d);
        mixed[3][lane] = (a - b) - (c - d);
    }
    bytemuck::cast(mixed)
}

#[cfg(test)]
mod tests {
    use half::bf16;
    use rand::Rng;

    use super::*;
    use crate::seeds::stream;

    #[test]
    fn a_value_becomes_the_nearest_bf16() {
        let mut rng = stream(1, &["bf16"]);
        for _ in 0..100_000 {
            let value = rng.random_range(-1.0f32..1.0) * 10f32.powi(rng.random_range(-20..20));
            let found = f32::from_bits(with_best_vectors!(|maths| { bf16_bits(maths, value) }));
            assert_eq!(found.to_bits() & 0xffff, 0, "{value}");
            assert_eq!((found - value).abs(), (bf16::from_f32(value).to_f32() - value).abs(), "{value}");
        }
    }

    #[test]
    fn mixing_is_the_product_with_sylvesters_matrix() {
        let values: [f32; MIXED] = std::array::from_fn(|index| (index * index % 23) as f32);
        let sign = |row: usize, column: usize| if (row & column).count_ones() % 2 == 0 { 1.0 } else { -1.0 };
        let expected: [f32; MIXED] =
            std::array::from_fn(|row| (0..MIXED).map(|column| sign(row, column) * values[column]).sum());
        assert_eq!(with_best_vectors!(|maths| { mix(maths, &values) }), expected);
    }
}
