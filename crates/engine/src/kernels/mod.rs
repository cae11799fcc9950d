//! The operations that the layers are written in. The CPU and the GPUs bring their own kernels; the defaults
//! are plain burn operations, or other kernels in a row.
//!
//! Activations are `[tokens, width]`, and vectors one such row. They are f32 unless an operation is told to
//! hold its `output` in another precision, for the product that follows. The CPU keeps f32 even then.

pub mod check;
mod cpu;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod mask;
#[cfg(test)]
mod plain;
mod task;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use burn::prelude::{Backend, Int, Tensor, TensorData};

pub use self::cpu::{Unit as CpuUnit, ceiling};
pub use self::mask::Mask;
pub use self::task::Task;
use crate::{Arithmetic, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Identity,
    /// The exact form, with the error function.
    Gelu,
    GeluTanh,
    Silu,
    Relu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// RMS norm, or layer norm if it takes off the mean.
#[derive(Clone)]
pub struct NormTerms<B: Backend> {
    pub scale: Tensor<B, 2>,
    pub shift: Option<Tensor<B, 2>>,
    pub takes_off_mean: bool,
    pub epsilon: f32,
}

/// What a layer adds to the residual stream: its values, times the vector `gate` if it has one.
pub struct Branch<B: Backend> {
    pub values: Tensor<B, 2>,
    pub gate: Option<Tensor<B, 2>>,
}

pub struct DeviceMemory {
    /// The most that was in use at once since the last reading.
    pub peak_bytes: u64,
    pub reserved_bytes: u64,
}

pub trait Kernels: Backend {
    /// A weight matrix, in the layout and precision that this backend multiplies fastest.
    type Matrix;

    /// Work is queued and done later, so the host should queue few, large kernels and seldom wait.
    const IS_ASYNCHRONOUS: bool;

    /// Here and in [`Self::attend`], `arithmetic` is the CPU's; a GPU multiplies in its precision.
    fn hold(
        source: &MatrixSource,
        precision: Precision,
        arithmetic: Arithmetic,
        device: &Self::Device,
    ) -> Result<Self::Matrix>;

    /// `activation(input x matrixᵀ + bias)`.
    fn project(
        input: Tensor<Self, 2>,
        matrix: &Self::Matrix,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        output: Precision,
    ) -> Tensor<Self, 2>;

    /// A negative row, from [`Self::best_token`], reads row 0.
    fn look_up(matrix: &Self::Matrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2>;

    fn normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, output: Precision) -> Tensor<Self, 2>;

    fn add(hidden: Tensor<Self, 2>, branch: Branch<Self>) -> Tensor<Self, 2> {
        match branch.gate {
            Some(gate) => branch.values * gate + hidden,
            None => branch.values + hidden,
        }
    }

    /// The sum, and its norm.
    fn add_and_normalise(
        hidden: Tensor<Self, 2>,
        branch: Branch<Self>,
        terms: &NormTerms<Self>,
        output: Precision,
    ) -> [Tensor<Self, 2>; 2] {
        let sum = Self::add(hidden, branch);
        [sum.clone(), Self::normalise(sum, terms, output)]
    }

    fn scale(input: Tensor<Self, 2>, factor: f32) -> Tensor<Self, 2> {
        input * factor
    }

    /// The activation of each row's first half, times its second half.
    fn gate(input: Tensor<Self, 2>, activation: Activation, output: Precision) -> Tensor<Self, 2>;

    /// Half-split RoPE. A row of `angles` is one head long: the token's cosines, then its sines.
    fn rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, output: Precision) -> Tensor<Self, 2>;

    /// Takes queries, keys and values side by side. The rotated keys and the values go into `cache` from row
    /// `at` on, and the rotated queries are returned in the cache's precision.
    fn rotate_and_store(
        projected: Tensor<Self, 2>,
        angles: &Tensor<Self, 2>,
        cache: &mut [Tensor<Self, 2>; 2],
        at: usize,
    ) -> Tensor<Self, 2> {
        let (width, key_width) = (projected.dims()[1], cache[0].dims()[1]);
        let query_width = width - 2 * key_width;
        let keys = projected.clone().narrow(1, query_width, key_width);
        Self::store(&mut cache[0], at, Self::rotate(keys, angles, Precision::F32));
        Self::store(&mut cache[1], at, projected.clone().narrow(1, width - key_width, key_width));
        Self::rotate(projected.narrow(1, 0, query_width), angles, Precision::F32)
    }

    /// Grouped-query attention; heads lie side by side in each row. The rows may be several sequences, one
    /// after another, each with the mask's queries and keys. All three, and the result, have one precision.
    fn attend(
        query: Tensor<Self, 2>,
        key: Tensor<Self, 2>,
        value: Tensor<Self, 2>,
        heads: Heads,
        mask: &Mask,
        arithmetic: Arithmetic,
    ) -> Tensor<Self, 2>;

    /// Room for [`Self::store`] to write in.
    fn blank(shape: [usize; 2], _precision: Precision, device: &Self::Device) -> Tensor<Self, 2> {
        // Ones, since zeroed pages would be mapped only on first use, inside a measured step.
        Tensor::ones(shape, device)
    }

    /// Writes `rows` into `cache` in place, from row `at` on.
    fn store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>);

    /// The first of the `allowed` ids with the largest logit, in one row of logits; -1 if they are spoilt.
    /// An overflow in any layer reaches every logit, and argmax alone would still name a token.
    fn best_token(logits: Tensor<Self, 2>, allowed: Range<usize>) -> Tensor<Self, 1, Int> {
        let is_spoilt = logits.clone().narrow(1, 0, 1).is_nan();
        let best = logits.narrow(1, allowed.start, allowed.len()).argmax(1) + allowed.start as u32;
        best.mask_fill(is_spoilt, -1).reshape([1])
    }

    /// Some rows (`axis` 0) or columns (1), without a copy. Only these kernels may read the result.
    fn view(input: &Tensor<Self, 2>, axis: usize, range: Range<usize>) -> Tensor<Self, 2> {
        input.clone().narrow(axis, range.start, range.len())
    }

    fn join(parts: Vec<Tensor<Self, 2>>, axis: usize) -> Tensor<Self, 2> {
        Tensor::cat(parts, axis)
    }

    /// The rows are grids of `side` patches a side. Each square of `factor` patches a side becomes one row.
    fn shuffle_pixels(patches: Tensor<Self, 2>, side: usize, factor: usize) -> Tensor<Self, 2> {
        let [count, width] = patches.dims();
        patches
            .reshape([count / (side * factor), factor, side / factor, factor * width])
            .swap_dims(1, 2)
            .reshape([count / (factor * factor), factor * factor * width])
    }

    fn upload(data: TensorData, device: &Self::Device) -> Tensor<Self, 2> {
        Tensor::from_data(data, device)
    }

    /// Waits for the values, which come in the tensor's own precision.
    fn download(tensor: Tensor<Self, 2>) -> Result<TensorData> {
        Ok(tensor.try_into_data()?)
    }

    /// Runs `work`, which is many small kernels in a row.
    fn in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
        work()
    }

    /// The kernels that this device can run in place of the default one, by name.
    fn candidates(_task: Task, _precision: Precision, _device: &Self::Device) -> Vec<&'static str> {
        Vec::new()
    }

    /// From now on this task runs on one of its [`Self::candidates`], or with `None` on the default kernel.
    fn choose(_task: Task, _candidate: Option<&'static str>, _precision: Precision, _device: &Self::Device) {}

    /// For a device with an allocator of its own, once it has finished its work.
    fn read_memory(_device: &Self::Device) -> Option<DeviceMemory> {
        None
    }
}
