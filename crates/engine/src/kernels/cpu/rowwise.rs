//! Kernels that work on one row: plain loops, written so that the compiler vectorises them.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::narrowing::Scales;
use super::rows::Rows;
use super::vectors::{Maths, with_best_vectors};
use crate::kernels::Activation;

const LANES: usize = 32;

/// The normal tail is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
#[inline(always)]
fn gelu(maths: Maths, x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs());
    let series = t * maths.polynomial(t, [1.061_405_4, -1.453_152, 1.421_413_7, -0.284_496_7, 0.254_829_6]);
    let tail = 0.5 * series * maths.exp2(-0.5 * LOG2_E * x * x);
    x * if x > 0.0 { 1.0 - tail } else { tail }
}

#[inline(always)]
fn activate(maths: Maths, values: &mut [f32], activation: Activation) {
    macro_rules! each {
        ($x:ident => $new:expr) => {
            for value in values {
                let $x = *value;
                *value = $new;
            }
        };
    }
    match activation {
        Activation::Identity => {}
        Activation::Gelu => each!(x => gelu(maths, x)),
        // (1 + tanh u) / 2 is the sigmoid of 2u, and 1.595769 is 2 sqrt(2 / pi).
        Activation::GeluTanh => {
            each!(x => x * maths.sigmoid(x * maths.polynomial(x * x, [1.595_769 * 0.044_715, 1.595_769])))
        }
        Activation::Silu => each!(x => x * maths.sigmoid(x)),
        Activation::Relu => each!(x => if x < 0.0 { 0.0 } else { x }),
    }
}

/// Folds in independent lanes: the compiler may not reorder a sum of floats by itself.
macro_rules! fold {
    ($values:expr, $start:expr, |$total:ident, $x:ident| $step:expr, $join:expr) => {{
        let (chunks, rest) = $values.as_chunks::<LANES>();
        let mut lanes = [$start; LANES];
        for chunk in chunks {
            for (lane, &$x) in lanes.iter_mut().zip(chunk) {
                let $total = *lane;
                *lane = $step;
            }
        }
        // By halves, which are vector operations too.
        for half in [16, 8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] = $join(lanes[lane], lanes[lane + half]);
            }
        }
        let mut $total = lanes[0];
        for &$x in rest {
            $total = $step;
        }
        $total
    }};
}

/// One instruction, which `f32::max` is not.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}

#[inline(always)]
pub fn largest(values: &[f32]) -> f32 {
    fold!(values, f32::MIN, |most, x| larger(most, x), larger)
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    fold!(values, 0.0f32, |total, x| total + x, std::ops::Add::add)
}

/// The residual stream, which a product's values are added to after they were multiplied by `gate`.
#[derive(Clone, Copy)]
pub struct Addend<'a> {
    pub hidden: Rows<'a>,
    pub gate: Option<&'a [f32]>,
}

/// What turns each output's sums into its values, while they are still in the cache.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub scales: &'a Scales,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
    pub addend: Option<Addend<'a>>,
}

impl Epilogue<'_> {
    /// Each row has the factor of its own input.
    pub fn finish(
        &self,
        [first_row, first_output]: [usize; 2],
        rows: &mut [&mut [f32]],
        row_factors: &[f32],
    ) {
        let (factors, offsets) = (&self.scales.factors[first_output..], &self.scales.offsets[first_output..]);
        with_best_vectors!(|maths| {
            for (row, sums) in (first_row..).zip(rows.iter_mut()) {
                let row_factor = row_factors[row];
                let scaled = sums.iter_mut().zip(offsets).zip(factors);
                match self.bias {
                    Some(bias) => {
                        for (((sum, offset), factor), &bias) in scaled.zip(&bias[first_output..]) {
                            *sum = maths.multiply_add(*sum - offset, factor * row_factor, bias);
                        }
                    }
                    None => {
                        for ((sum, offset), factor) in scaled {
                            *sum = (*sum - offset) * (factor * row_factor);
                        }
                    }
                }
                activate(maths, sums, self.activation);
                let Some(Addend { hidden, gate }) = self.addend else { continue };
                for (sum, gate) in sums.iter_mut().zip(gate.map_or(&[][..], |gate| &gate[first_output..])) {
                    *sum *= gate;
                }
                for (sum, hidden) in sums.iter_mut().zip(&hidden.row(row)[first_output..]) {
                    *sum += hidden;
                }
            }
        });
    }
}

/// `hidden + values x gate`.
pub fn add(hidden: &[f32], values: &[f32], gate: Option<&[f32]>, output: &mut [f32]) {
    with_best_vectors!(|_| {
        let terms = output.iter_mut().zip(hidden).zip(values);
        match gate {
            Some(gate) => {
                for (((output, hidden), value), gate) in terms.zip(gate) {
                    *output = value * gate + hidden;
                }
            }
            None => {
                for ((output, hidden), value) in terms {
                    *output = value + hidden;
                }
            }
        }
    });
}

pub fn normalise(
    input: &[f32],
    scale: &[f32],
    shift: Option<&[f32]>,
    takes_off_mean: bool,
    epsilon: f32,
    output: &mut [f32],
) {
    with_best_vectors!(|_| {
        let count = input.len() as f32;
        let mean = if takes_off_mean { sum(input) / count } else { 0.0 };
        let squares = fold!(input, 0.0f32, |total, x| total + (x - mean) * (x - mean), std::ops::Add::add);
        let inverse = 1.0 / (squares / count + epsilon).sqrt();
        for ((output, x), scale) in output.iter_mut().zip(input).zip(scale) {
            *output = (x - mean) * inverse * scale;
        }
        for (output, shift) in output.iter_mut().zip(shift.unwrap_or_default()) {
            *output += shift;
        }
    });
}

pub fn gate(input: &[f32], activation: Activation, output: &mut [f32]) {
    with_best_vectors!(|maths| {
        let (gates, values) = input.split_at(output.len());
        output.copy_from_slice(gates);
        activate(maths, output, activation);
        for (output, value) in output.iter_mut().zip(values) {
            *output *= value;
        }
    });
}

pub fn rotate(input: &[f32], angles: &[f32], output: &mut [f32]) {
    with_best_vectors!(|_| {
        let half = angles.len() / 2;
        let (cos, sin) = (&angles[..half], &angles[half..][..half]);
        for (input, output) in input.chunks_exact(2 * half).zip(output.chunks_exact_mut(2 * half)) {
            let ((first, second), (new_first, new_second)) =
                (input.split_at(half), output.split_at_mut(half));
            for pair in 0..half {
                new_first[pair] = first[pair] * cos[pair] - second[pair] * sin[pair];
                new_second[pair] = second[pair] * cos[pair] + first[pair] * sin[pair];
            }
        }
    });
}

/// The place of the first of the largest values. None is NaN.
pub fn first_largest(values: &[f32]) -> Option<usize> {
    with_best_vectors!(|_| {
        let largest = largest(values);
        values.iter().position(|&value| value == largest)
    })
}
