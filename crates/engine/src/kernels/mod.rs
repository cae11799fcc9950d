//! The operations that the layers are written in. Each runs on vlaprof's own kernel for the backend, or as burn's
//! operations.
//!
//! Activations are `[tokens, width]`, and vectors one such row. They are f32 unless an operation is told to
//! hold its `output` in another precision, for the product that follows. The CPU keeps f32 even then.

pub mod check;
mod cpu;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod mask;
mod own;
mod plain;
mod task;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ops::Range;

use anyhow::Result;
use burn::prelude::{Backend, Int, Tensor, TensorData};

pub use self::cpu::{Unit as CpuUnit, ceiling};
pub use self::mask::Mask;
pub use self::own::OwnKernels;
pub use self::task::Task;
use crate::{Arithmetic, KernelSet, Precision};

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
    /// The most that was in use at once since the last reading. burn's operations do not tell it.
    pub peak_bytes: Option<u64>,
    pub reserved_bytes: u64,
}

/// How the queries of one attention see their keys.
pub struct Attending<'a, B: OwnKernels> {
    pub heads: Heads,
    pub mask: &'a Mask,
    /// That of the CPU. A GPU multiplies in its precision.
    pub arithmetic: Arithmetic,
    /// So many of the first keys and values are the same as in every earlier call with this prefix.
    pub prefix: Option<(usize, &'a mut B::PackedPrefix)>,
}

impl<'a, B: OwnKernels> Attending<'a, B> {
    pub fn new(heads: Heads, mask: &'a Mask, arithmetic: Arithmetic) -> Self {
        Self { heads, mask, arithmetic, prefix: None }
    }
}

/// A weight matrix, `[outputs, inputs]`.
pub enum Matrix<B: OwnKernels> {
    Own(B::OwnMatrix),
    Burn(Tensor<B, 2>),
}

thread_local! {
    static KERNEL_SET: Cell<KernelSet> = const { Cell::new(KernelSet::Own) };
}

/// Runs `work` on these kernels. Every operation is started from the calling thread.
pub fn with_kernels<Output>(set: KernelSet, work: impl FnOnce() -> Output) -> Output {
    /// A device reports its failures by panicking.
    struct Restore(KernelSet);
    impl Drop for Restore {
        fn drop(&mut self) {
            KERNEL_SET.set(self.0);
        }
    }
    let _restore = Restore(KERNEL_SET.replace(set));
    work()
}

fn is_burn() -> bool {
    KERNEL_SET.get() == KernelSet::Burn
}

impl<B: OwnKernels> Kernels for B {}

pub trait Kernels: OwnKernels {
    fn hold(
        source: &MatrixSource,
        precision: Precision,
        arithmetic: Arithmetic,
        device: &Self::Device,
    ) -> Result<Matrix<Self>> {
        if is_burn() {
            return Ok(Matrix::Burn(plain::hold(source, precision, device)?));
        }
        Self::own_hold(source, precision, arithmetic, device).map(Matrix::Own)
    }

    /// `activation(input x matrixᵀ + bias)`.
    fn project(
        input: Tensor<Self, 2>,
        matrix: &Matrix<Self>,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        output: Precision,
    ) -> Tensor<Self, 2> {
        match matrix {
            Matrix::Own(matrix) => Self::own_project(input, matrix, bias, activation, output),
            Matrix::Burn(weights) => plain::project(input, weights.clone(), bias, activation),
        }
    }

    /// A negative row, from [`Self::best_token`], reads row 0.
    fn look_up(matrix: &Matrix<Self>, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2> {
        match matrix {
            Matrix::Own(matrix) => Self::own_look_up(matrix, rows),
            Matrix::Burn(weights) => plain::look_up(weights.clone(), rows),
        }
    }

    fn normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, output: Precision) -> Tensor<Self, 2> {
        if is_burn() { plain::normalise(input, terms) } else { Self::own_normalise(input, terms, output) }
    }

    fn add(hidden: Tensor<Self, 2>, branch: Branch<Self>) -> Tensor<Self, 2> {
        if is_burn() { plain::add(hidden, branch) } else { Self::own_add(hidden, branch) }
    }

    /// The sum, and its norm.
    fn add_and_normalise(
        hidden: Tensor<Self, 2>,
        branch: Branch<Self>,
        terms: &NormTerms<Self>,
        output: Precision,
    ) -> [Tensor<Self, 2>; 2] {
        if !is_burn() {
            return Self::own_add_and_normalise(hidden, branch, terms, output);
        }
        let sum = plain::add(hidden, branch);
        [sum.clone(), plain::normalise(sum, terms)]
    }

    fn scale(input: Tensor<Self, 2>, factor: f32) -> Tensor<Self, 2> {
        if is_burn() { input * factor } else { Self::own_scale(input, factor) }
    }

    /// The activation of each row's first half, times its second half.
    fn gate(input: Tensor<Self, 2>, activation: Activation, output: Precision) -> Tensor<Self, 2> {
        if is_burn() { plain::gate(input, activation) } else { Self::own_gate(input, activation, output) }
    }

    /// Half-split RoPE. A row of `angles` is one head long: the token's cosines, then its sines.
    fn rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, output: Precision) -> Tensor<Self, 2> {
        if is_burn() { plain::rotate(input, angles) } else { Self::own_rotate(input, angles, output) }
    }

    /// Takes queries, keys and values side by side. The rotated keys and the values go into `cache` from row
    /// `at` on, and the rotated queries are returned in the cache's precision.
    fn rotate_and_store(
        projected: Tensor<Self, 2>,
        angles: &Tensor<Self, 2>,
        cache: &mut [Tensor<Self, 2>; 2],
        at: usize,
    ) -> Tensor<Self, 2> {
        if !is_burn()
            && let Some(queries) = Self::own_rotate_and_store(&projected, angles, cache, at)
        {
            return queries;
        }
        let (width, key_width) = (projected.dims()[1], cache[0].dims()[1]);
        let query_width = width - 2 * key_width;
        let keys = Self::view(&projected, 1, query_width..query_width + key_width);
        Self::store(&mut cache[0], at, Self::rotate(keys, angles, Precision::F32));
        Self::store(&mut cache[1], at, Self::view(&projected, 1, width - key_width..width));
        Self::rotate(Self::view(&projected, 1, 0..query_width), angles, Precision::F32)
    }

    /// Grouped-query attention on queries, keys and values; heads lie side by side in each row. The rows may be several
    /// sequences, one after another, each with the mask's queries and keys. All three, and the result, have one
    /// precision.
    fn attend(inputs: [Tensor<Self, 2>; 3], how: Attending<Self>) -> Tensor<Self, 2> {
        if is_burn() { plain::attend(inputs, how.heads, how.mask) } else { Self::own_attend(inputs, how) }
    }

    /// Room for [`Self::store`] to write in.
    fn blank(shape: [usize; 2], precision: Precision, device: &Self::Device) -> Tensor<Self, 2> {
        if is_burn() { plain::blank(shape, device) } else { Self::own_blank(shape, precision, device) }
    }

    /// Writes `rows` into `cache` in place, from row `at` on.
    fn store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>) {
        if is_burn() { plain::store(cache, at, rows) } else { Self::own_store(cache, at, rows) }
    }

    /// The first of the `allowed` ids with the largest logit, in one row of logits; -1 if they are spoilt.
    /// An overflow in any layer reaches every logit, and argmax alone would still name a token.
    fn best_token(logits: Tensor<Self, 2>, allowed: Range<usize>) -> Tensor<Self, 1, Int> {
        if is_burn() { plain::best_token(logits, allowed) } else { Self::own_best_token(logits, allowed) }
    }

    /// Some rows (`axis` 0) or columns (1), if possible without a copy. Only these kernels may read the result.
    fn view(input: &Tensor<Self, 2>, axis: usize, range: Range<usize>) -> Tensor<Self, 2> {
        if is_burn() { plain::view(input, axis, range) } else { Self::own_view(input, axis, range) }
    }

    fn join(parts: Vec<Tensor<Self, 2>>, axis: usize) -> Tensor<Self, 2> {
        if is_burn() { Tensor::cat(parts, axis) } else { Self::own_join(parts, axis) }
    }

    /// The rows are grids of `side` patches a side. Each square of `factor` patches a side becomes one row.
    fn shuffle_pixels(patches: Tensor<Self, 2>, side: usize, factor: usize) -> Tensor<Self, 2> {
        if is_burn() {
            plain::shuffle_pixels(patches, side, factor)
        } else {
            Self::own_shuffle_pixels(patches, side, factor)
        }
    }

    fn upload(data: TensorData, device: &Self::Device) -> Tensor<Self, 2> {
        if is_burn() { Tensor::from_data(data, device) } else { Self::own_upload(data, device) }
    }

    /// Waits for the values, which come in the tensor's own precision.
    fn download(tensor: Tensor<Self, 2>) -> Result<TensorData> {
        if is_burn() { Ok(tensor.try_into_data()?) } else { Self::own_download(tensor) }
    }

    /// Runs `work`, which is many small kernels in a row.
    fn in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
        if is_burn() { work() } else { Self::own_in_quick_succession(work) }
    }
}
