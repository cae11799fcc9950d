//! One query's scores, on their way to being the shares of the values.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::narrowing::{Scales, bf16_line, int8_line};
use super::panels::PANEL;
use super::rowwise::largest;
use super::vectors::with_best_vectors;
use crate::Arithmetic;

pub fn unscale(scores: &mut [f32], key_scales: &Scales) {
    with_best_vectors!(|_| {
        for ((score, offset), factor) in scores.iter_mut().zip(&key_scales.offsets).zip(&key_scales.factors) {
            *score = (*score - offset) * factor;
        }
    });
}

/// Turns scores into shares, of which the largest is 1, and returns their sum. Only the first `visible` count,
/// apart from `padding`.
pub fn softmax_numerators(scores: &mut [f32], visible: usize, padding: Range<usize>, scale: f32) -> f32 {
    with_best_vectors!(|maths| {
        let (scores, hidden) = scores.split_at_mut(visible);
        hidden.fill(0.0);
        let padding = padding.start.min(visible)..padding.end.min(visible);
        let (before, rest) = scores.split_at_mut(padding.start);
        let (padded, after) = rest.split_at_mut(padding.len());
        padded.fill(0.0);
        let (largest, rate) = (largest(before).max(largest(after)), scale * LOG2_E);
        let mut totals = [0.0; 2 * PANEL];
        for part in [before, after] {
            let (chunks, rest) = part.as_chunks_mut::<{ 2 * PANEL }>();
            for chunk in chunks {
                for (score, total) in chunk.iter_mut().zip(&mut totals) {
                    *score = maths.exp2((*score - largest) * rate);
                    *total += *score;
                }
            }
            for (score, total) in rest.iter_mut().zip(&mut totals) {
                *score = maths.exp2((*score - largest) * rate);
                *total += *score;
            }
        }
        super::rowwise::sum(&totals)
    })
}

/// Replaces the start of `shares` with their words, and returns the factor of their sums.
pub fn narrow_shares(arithmetic: Arithmetic, shares: &mut [f32]) -> f32 {
    const LEVELS: f32 = 255.0;
    with_best_vectors!(|maths| {
        let parts = shares.as_chunks_mut::<PANEL>().0;
        match arithmetic {
            Arithmetic::F32 => 1.0,
            Arithmetic::Bf16 => {
                for line in 0..parts.len() / 2 {
                    parts[line] = bytemuck::cast(bf16_line(&parts.as_chunks().0[line]));
                }
                1.0
            }
            Arithmetic::Int8 => {
                for line in 0..parts.len() / 4 {
                    parts[line] =
                        bytemuck::cast(int8_line(maths, &parts.as_chunks().0[line], &[LEVELS; PANEL], 0.0));
                }
                1.0 / LEVELS
            }
        }
    })
}
