//! Kernels that work on one row. They are plain loops without calls or branches, which the compiler vectorises.

use pulp::{Arch, Simd, WithSimd};

use crate::engine::kernels::Activation;

const LANES: usize = 16;

/// Runs `kernel` as compiled for the best instruction set of this CPU. It must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<Output>(kernel: impl FnMut() -> Output) -> Output {
    // pulp takes a closure directly too, but through a shim that is compiled for the baseline instruction set.
    struct Kernel<F>(F);
    impl<Output, F: FnMut() -> Output> WithSimd for Kernel<F> {
        type Output = Output;

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) -> Output {
            (self.0)()
        }
    }
    Arch::new().dispatch(Kernel(kernel))
}

/// [`vectorised`] for a block.
macro_rules! with_best_vectors {
    ($body:block) => {
        $crate::engine::kernels::cpu::rowwise::vectorised(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use with_best_vectors;

/// Within 3e-7 of `e^x`, relatively. The library's `exp` is a call, which would stop a loop from vectorising.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding 1.5 x 2^23 rounds to a whole number and leaves it in the low bits; 127 is the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // The floor keeps results, and their products with weights, clear of slow subnormal numbers.
    let x = x.clamp(-60.0, 60.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    // ln 2 in two parts, the first exact in 9 bits, so that the remainder keeps its digits.
    let rest = x - twos * 0.693_359_4 + twos * 2.121_944_4e-4;
    let series = 1.0
        + rest
            * (1.0
                + rest
                    * (0.5
                        + rest
                            * (1.0 / 6.0
                                + rest * (1.0 / 24.0 + rest * (1.0 / 120.0 + rest * (1.0 / 720.0))))));
    series * f32::from_bits(rounded.to_bits() << 23)
}

/// The normal tail is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.327_591_1 * std::f32::consts::FRAC_1_SQRT_2 * x.abs());
    let series =
        t * (0.254_829_6 + t * (-0.284_496_7 + t * (1.421_413_7 + t * (-1.453_152 + t * 1.061_405_4))));
    let tail = 0.5 * series * exp(-0.5 * x * x);
    x * if x > 0.0 { 1.0 - tail } else { tail }
}

#[inline(always)]
fn activate(values: &mut [f32], activation: Activation) {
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
        Activation::Gelu => each!(x => gelu(x)),
        // (1 + tanh u) / 2 is the sigmoid of 2u, and 1.595769 is 2 sqrt(2 / pi).
        Activation::GeluTanh => each!(x => x / (1.0 + exp(-1.595_769 * x * (1.0 + 0.044_715 * x * x)))),
        Activation::Silu => each!(x => x / (1.0 + exp(-x))),
        Activation::Relu => each!(x => x.max(0.0)),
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
        let mut $total = lanes.into_iter().fold($start, $join);
        for &$x in rest {
            $total = $step;
        }
        $total
    }};
}

#[inline(always)]
fn sum(values: &[f32]) -> f32 {
    fold!(values, 0.0f32, |total, x| total + x, std::ops::Add::add)
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    rest + lanes.iter().sum::<f32>()
}

pub fn scale_and_activate(
    sums: &[f32],
    scales: &[f32],
    bias: Option<&[f32]>,
    activation: Activation,
    output: &mut [f32],
) {
    with_best_vectors!({
        for ((output, sum), scale) in output.iter_mut().zip(sums).zip(scales) {
            *output = sum * scale;
        }
        for (output, bias) in output.iter_mut().zip(bias.unwrap_or_default()) {
            *output += bias;
        }
        activate(output, activation);
    });
}

pub fn normalise(input: &[f32], scale: &[f32], shift: Option<&[f32]>, epsilon: f32, output: &mut [f32]) {
    with_best_vectors!({
        let count = input.len() as f32;
        let mean = if shift.is_some() { sum(input) / count } else { 0.0 };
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
    with_best_vectors!({
        let (gates, values) = input.split_at(output.len());
        output.copy_from_slice(gates);
        activate(output, activation);
        for (output, value) in output.iter_mut().zip(values) {
            *output *= value;
        }
    });
}

pub fn rotate(input: &[f32], angles: &[f32], output: &mut [f32]) {
    with_best_vectors!({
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

/// Turns scores into softmax weights that are not yet divided by their sum, which is returned.
/// Only the first `visible` count, apart from `padding`.
pub fn soften(scores: &mut [f32], visible: usize, padding: std::ops::Range<usize>, scale: f32) -> f32 {
    with_best_vectors!({
        let (scores, hidden) = scores.split_at_mut(visible);
        hidden.fill(0.0);
        let padding = padding.start.min(visible)..padding.end.min(visible);
        scores[padding.clone()].fill(f32::MIN);
        let largest = fold!(scores, f32::MIN, |most, x| if x > most { x } else { most }, f32::max);
        for score in scores.iter_mut() {
            *score = exp((*score - largest) * scale);
        }
        scores[padding].fill(0.0);
        sum(scores)
    })
}
