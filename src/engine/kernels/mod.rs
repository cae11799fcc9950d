//! The operations that the layers are written in. Each has plain burn operations as its default, which any
//! backend runs; the CPU backend brings its own. Activations are `[tokens, width]` in f32.

mod cpu;
#[cfg(any(test, feature = "cuda", feature = "wgpu"))]
pub mod dense;
mod mask;
mod plain;
mod product;
#[cfg(test)]
mod tests;

use anyhow::Result;
use burn::prelude::{Backend, Int, Tensor};

pub use self::mask::Mask;
use crate::schema::Precision;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Identity,
    /// The exact form, with the error function.
    Gelu,
    GeluTanh,
    Silu,
    Relu,
}

#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub query: usize,
    pub key_value: usize,
    pub size: usize,
}

/// A `[outputs, inputs]` matrix that is read a few rows at a time, so that no whole f32 copy need exist.
pub struct MatrixSource<'a> {
    pub outputs: usize,
    pub inputs: usize,
    /// Fills the slice with whole rows, starting at the given one.
    pub read_rows: &'a (dyn Fn(usize, &mut [f32]) + Sync),
}

pub trait Kernels: Backend {
    /// A weight matrix, in the layout and precision that this backend multiplies fastest.
    type Matrix;

    fn hold(source: &MatrixSource, precision: Precision, device: &Self::Device) -> Result<Self::Matrix>;

    /// `activation(input x matrixᵀ + bias)`.
    fn project(
        input: Tensor<Self, 2>,
        matrix: &Self::Matrix,
        bias: Option<&Tensor<Self, 1>>,
        activation: Activation,
    ) -> Tensor<Self, 2>;

    fn look_up(matrix: &Self::Matrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2>;

    /// RMS norm, or with a `shift` layer norm, which also takes off the mean.
    fn normalise(
        input: Tensor<Self, 2>,
        scale: &Tensor<Self, 1>,
        shift: Option<&Tensor<Self, 1>>,
        epsilon: f32,
    ) -> Tensor<Self, 2> {
        plain::normalise(input, scale, shift, epsilon)
    }

    /// The activation of each row's first half, times its second half.
    fn gate(input: Tensor<Self, 2>, activation: Activation) -> Tensor<Self, 2> {
        plain::gate(input, activation)
    }

    /// Half-split RoPE. A row of `angles` is one head long: the token's cosines, then its sines.
    fn rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>) -> Tensor<Self, 2> {
        plain::rotate(input, angles)
    }

    /// Grouped-query attention; heads lie side by side in each row.
    fn attend(
        query: Tensor<Self, 2>,
        key: Tensor<Self, 2>,
        value: Tensor<Self, 2>,
        heads: Heads,
        mask: &Mask<Self>,
    ) -> Tensor<Self, 2> {
        plain::attend(query, key, value, heads, mask)
    }

    /// Writes `rows` into `cache` in place, from row `at` on.
    fn store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>) {
        plain::store(cache, at, rows);
    }

    /// Runs `work`, which is many small kernels in a row.
    fn in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
        work()
    }

    /// The bytes that the device's allocator has handed out, and those that it holds.
    fn allocated_bytes(_device: &Self::Device) -> Option<(u64, u64)> {
        None
    }
}
