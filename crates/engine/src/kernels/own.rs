//! What a backend's own kernels must do. [`super::Kernels`] describes each operation. A backend need not have its own
//! for those with a default.

use std::ops::Range;

use anyhow::Result;
use burn::prelude::{Backend, Int, Tensor, TensorData};

use super::{Activation, Attending, Branch, DeviceMemory, MatrixSource, NormTerms, Task, plain};
use crate::{Arithmetic, Precision};

pub trait OwnKernels: Backend {
    /// A weight matrix, in the layout and precision that this backend multiplies fastest.
    type OwnMatrix;
    /// What attention may keep of keys and values that do not change.
    type PackedPrefix: Default;

    /// Work is queued and done later, so the host should queue few, large kernels and seldom wait.
    const IS_ASYNCHRONOUS: bool;

    fn own_hold(
        source: &MatrixSource,
        precision: Precision,
        arithmetic: Arithmetic,
        device: &Self::Device,
    ) -> Result<Self::OwnMatrix>;

    fn own_project(
        input: Tensor<Self, 2>,
        matrix: &Self::OwnMatrix,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        output: Precision,
    ) -> Tensor<Self, 2>;

    /// `hidden + (input x matrixᵀ + bias) x gate`, if this backend does that in one kernel.
    fn own_project_and_add(
        _input: &Tensor<Self, 2>,
        _matrix: &Self::OwnMatrix,
        _bias: Option<&Tensor<Self, 2>>,
        _hidden: &Tensor<Self, 2>,
        _gate: Option<&Tensor<Self, 2>>,
    ) -> Option<Tensor<Self, 2>> {
        None
    }

    fn own_look_up(matrix: &Self::OwnMatrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2>;

    fn own_normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, output: Precision) -> Tensor<Self, 2>;

    fn own_add(hidden: Tensor<Self, 2>, branch: Branch<Self>) -> Tensor<Self, 2>;

    fn own_add_and_normalise(
        hidden: Tensor<Self, 2>,
        branch: Branch<Self>,
        terms: &NormTerms<Self>,
        output: Precision,
    ) -> [Tensor<Self, 2>; 2] {
        let sum = Self::own_add(hidden, branch);
        [sum.clone(), Self::own_normalise(sum, terms, output)]
    }

    fn own_scale(input: Tensor<Self, 2>, factor: f32) -> Tensor<Self, 2> {
        input * factor
    }

    fn own_gate(input: Tensor<Self, 2>, activation: Activation, output: Precision) -> Tensor<Self, 2>;

    fn own_rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, output: Precision) -> Tensor<Self, 2>;

    /// The rotated queries, if this backend does all of it in one kernel.
    fn own_rotate_and_store(
        _projected: &Tensor<Self, 2>,
        _angles: &Tensor<Self, 2>,
        _cache: &mut [Tensor<Self, 2>; 2],
        _at: usize,
    ) -> Option<Tensor<Self, 2>> {
        None
    }

    fn own_attend(inputs: [Tensor<Self, 2>; 3], how: Attending<Self>) -> Tensor<Self, 2>;

    fn own_blank(shape: [usize; 2], _precision: Precision, device: &Self::Device) -> Tensor<Self, 2> {
        plain::blank(shape, device)
    }

    fn own_store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>);

    fn own_best_token(logits: Tensor<Self, 2>, allowed: Range<usize>) -> Tensor<Self, 1, Int>;

    fn own_view(input: &Tensor<Self, 2>, axis: usize, range: Range<usize>) -> Tensor<Self, 2> {
        plain::view(input, axis, range)
    }

    fn own_join(parts: Vec<Tensor<Self, 2>>, axis: usize) -> Tensor<Self, 2> {
        Tensor::cat(parts, axis)
    }

    fn own_shuffle_pixels(patches: Tensor<Self, 2>, side: usize, factor: usize) -> Tensor<Self, 2> {
        plain::shuffle_pixels(patches, side, factor)
    }

    fn own_upload(data: TensorData, device: &Self::Device) -> Tensor<Self, 2> {
        Tensor::from_data(data, device)
    }

    fn own_download(tensor: Tensor<Self, 2>) -> Result<TensorData> {
        Ok(tensor.try_into_data()?)
    }

    fn own_in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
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

    /// Gives back the memory that the kernels keep for later calls.
    fn release_buffers() {}
}
