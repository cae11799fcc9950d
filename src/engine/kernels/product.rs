//! A matrix product that steers clear of three faults of burn 0.21's autotuner, which picks by speed alone:
//!
//! - its double-buffered kernels read one stage too many when the depth is an odd number of whole stages;
//! - it reuses a choice for nearby sizes, at which a kernel that needs whole planes refuses to start;
//! - fused with the next operation, its one-row kernel reads transposed weights as if they were not.
//!
//! Stages of 64 or 512, which only some adapters have, are not guarded against.

use burn::prelude::{Backend, Tensor};

/// Two stages of the tiled kernels, and a whole number of planes.
const STEP: usize = 64;
/// The one-row kernels' stages, in f32 and in 16 bits.
const LONG_STAGES: [usize; 2] = [128, 256];

/// The depth and the width to pad a right-hand side to. Weights are held like that, and so never copied.
pub fn safe_shape([depth, width]: [usize; 2]) -> [usize; 2] {
    let depth = depth.next_multiple_of(STEP);
    let is_unsafe = LONG_STAGES.iter().any(|stage| depth % (2 * stage) == *stage);
    [if is_unsafe { depth + STEP } else { depth }, width.next_multiple_of(STEP)]
}

/// The first `width` columns of `left x right`. Rows of `right` beyond the depth of `left` must be zero.
pub fn product<B: Backend, const RANK: usize>(
    left: Tensor<B, RANK>,
    right: Tensor<B, RANK>,
    width: usize,
) -> Tensor<B, RANK> {
    let (rows, columns) = (RANK - 2, RANK - 1);
    let [depth, padded_width] = safe_shape([left.dims()[columns], width]);
    let is_one_row = left.dims()[rows] == 1;
    let whole =
        padded(left, columns, depth).matmul(padded(padded(right, rows, depth), columns, padded_width));
    // Nothing is fused across a slice, and a slice of everything is free.
    if is_one_row || width < padded_width { whole.narrow(columns, 0, width) } else { whole }
}

fn padded<B: Backend, const RANK: usize>(
    tensor: Tensor<B, RANK>,
    axis: usize,
    size: usize,
) -> Tensor<B, RANK> {
    let mut shape = tensor.dims();
    shape[axis] = size - shape[axis];
    if shape[axis] == 0 {
        return tensor;
    }
    let zeros = Tensor::zeros(shape, (&tensor.device(), tensor.dtype()));
    Tensor::cat(vec![tensor, zeros], axis)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_padded_depth_is_an_odd_number_of_stages() {
        for depth in 1..12_000 {
            let [padded, _] = super::safe_shape([depth, 1]);
            let is_safe = |stage: usize| padded % stage != 0 || padded % (2 * stage) == 0;
            assert!(
                [4, 8, 16, 32, 128, 256].map(is_safe) == [true; 6] && (depth..depth + 128).contains(&padded)
            );
        }
    }
}
