//! The GPUs' own kernels, in cubecl. The default ones use only scalars, vectors and shared memory, so Mesa's
//! software Vulkan runs them. Products of many rows are cubek's.
//!
//! Shapes, masks and choices are run-time scalars. They travel with the launch, so no kernel uploads anything,
//! and a new shape compiles nothing.

mod argmax;
mod attention;
mod chosen;
mod elementwise;
mod memory;
mod norm;
mod one_row;
mod reduce;
mod rope;
mod rows;
mod tiled;
mod tilings;
mod weights;

use std::ops::Range;

use anyhow::Result;
use burn::prelude::{Int, Tensor, TensorData};
use burn::tensor::{DType, TensorPrimitive};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};

use self::elementwise::Combination;
use self::memory::{empty, empty_like};
use self::rows::{shape, view};
use self::weights::Weights;
use super::{Activation, Attending, Branch, DeviceMemory, MatrixSource, NormTerms, OwnKernels, Task};
use crate::{Arithmetic, Precision};

type Gpu<R, Flag> = CubeBackend<R, f32, i32, Flag>;

fn primitive<R: CubeRuntime, Flag: BoolElement>(tensor: Tensor<Gpu<R, Flag>, 2>) -> CubeTensor<R> {
    tensor.into_primitive().tensor()
}

fn tensor<R: CubeRuntime, Flag: BoolElement>(primitive: CubeTensor<R>) -> Tensor<Gpu<R, Flag>, 2> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

fn norm_terms<R: CubeRuntime, Flag: BoolElement>(terms: &NormTerms<Gpu<R, Flag>>) -> norm::Terms<R> {
    let NormTerms { scale, shift, takes_off_mean, epsilon } = terms.clone();
    norm::Terms { scale: primitive(scale), shift: shift.map(primitive), takes_off_mean, epsilon }
}

impl<R: CubeRuntime, Flag: BoolElement> OwnKernels for Gpu<R, Flag> {
    type OwnMatrix = Weights<R>;
    type PackedPrefix = ();

    const IS_ASYNCHRONOUS: bool = true;

    fn own_hold(
        source: &MatrixSource,
        precision: Precision,
        _: Arithmetic,
        device: &R::Device,
    ) -> Result<Weights<R>> {
        let weights = Weights::new(source, precision, device)?;
        // cubecl keeps the host's copy of an upload until the second flush after it. A wait does not free it.
        let client = R::client(device);
        client.flush()?;
        client.flush()?;
        <Self as burn::prelude::Backend>::sync(device)?;
        Ok(weights)
    }

    fn own_project(
        input: Tensor<Self, 2>,
        weights: &Weights<R>,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        output: Precision,
    ) -> Tensor<Self, 2> {
        let bias = bias.cloned().map(primitive);
        tensor(weights.project(primitive(input), bias.as_ref(), activation, output.float_type()))
    }

    fn own_look_up(weights: &Weights<R>, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2> {
        tensor(weights.look_up(rows.into_primitive()))
    }

    fn own_normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, output: Precision) -> Tensor<Self, 2> {
        let [_, normalised] =
            norm::add_and_normalise(primitive(input), None, None, &norm_terms(terms), output.float_type());
        tensor(normalised)
    }

    fn own_add(hidden: Tensor<Self, 2>, branch: Branch<Self>) -> Tensor<Self, 2> {
        let (hidden, values, gate) =
            (primitive(hidden), primitive(branch.values), branch.gate.map(primitive));
        let sum = Combination { gate: gate.as_ref(), addend: Some(&hidden), ..Combination::of(&values) };
        tensor(sum.into_new(DType::F32))
    }

    fn own_add_and_normalise(
        hidden: Tensor<Self, 2>,
        branch: Branch<Self>,
        terms: &NormTerms<Self>,
        output: Precision,
    ) -> [Tensor<Self, 2>; 2] {
        let (values, gate) = (primitive(branch.values), branch.gate.map(primitive));
        norm::add_and_normalise(
            primitive(hidden),
            Some(&values),
            gate.as_ref(),
            &norm_terms(terms),
            output.float_type(),
        )
        .map(tensor)
    }

    fn own_scale(input: Tensor<Self, 2>, factor: f32) -> Tensor<Self, 2> {
        tensor(Combination { factor, ..Combination::of(&primitive(input)) }.into_new(DType::F32))
    }

    fn own_gate(input: Tensor<Self, 2>, activation: Activation, output: Precision) -> Tensor<Self, 2> {
        tensor(elementwise::gate(&primitive(input), activation, output.float_type()))
    }

    fn own_rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, output: Precision) -> Tensor<Self, 2> {
        tensor(rope::rotate(&primitive(input), &primitive(angles.clone()), None, output.float_type()))
    }

    fn own_rotate_and_store(
        projected: &Tensor<Self, 2>,
        angles: &Tensor<Self, 2>,
        cache: &mut [Tensor<Self, 2>; 2],
        at: usize,
    ) -> Option<Tensor<Self, 2>> {
        let (tokens, output) = (projected.dims()[0], cache[0].dtype());
        let slots = cache.clone().map(|cache| view(&primitive(cache), 0, at..at + tokens));
        Some(tensor(rope::rotate(
            &primitive(projected.clone()),
            &primitive(angles.clone()),
            Some(&slots),
            output,
        )))
    }

    fn own_attend(inputs: [Tensor<Self, 2>; 3], how: Attending<Self>) -> Tensor<Self, 2> {
        tensor(attention::attend(inputs.map(primitive), how.heads, how.mask))
    }

    fn own_blank(shape: [usize; 2], precision: Precision, device: &R::Device) -> Tensor<Self, 2> {
        tensor(empty(&R::client(device), device, shape, precision.float_type()))
    }

    fn own_store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>) {
        let slots = view(&primitive(cache.clone()), 0, at..at + rows.dims()[0]);
        Combination::of(&primitive(rows)).write_to(&slots);
    }

    fn own_best_token(logits: Tensor<Self, 2>, allowed: Range<usize>) -> Tensor<Self, 1, Int> {
        Tensor::from_primitive(argmax::best_token(&primitive(logits), allowed))
    }

    fn own_view(input: &Tensor<Self, 2>, axis: usize, range: Range<usize>) -> Tensor<Self, 2> {
        tensor(view(&primitive(input.clone()), axis, range))
    }

    fn own_join(mut parts: Vec<Tensor<Self, 2>>, axis: usize) -> Tensor<Self, 2> {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let parts: Vec<CubeTensor<R>> = parts.into_iter().map(primitive).collect();
        let mut joined_shape = shape(&parts[0]);
        joined_shape[axis] = parts.iter().map(|part| shape(part)[axis]).sum();
        let (joined, mut start) = (empty_like(&parts[0], joined_shape, DType::F32), 0);
        for part in &parts {
            let end = start + shape(part)[axis];
            Combination::of(part).write_to(&view(&joined, axis, start..end));
            start = end;
        }
        tensor(joined)
    }

    fn own_shuffle_pixels(patches: Tensor<Self, 2>, side: usize, factor: usize) -> Tensor<Self, 2> {
        tensor(elementwise::shuffle_pixels(&primitive(patches), side, factor))
    }

    fn own_upload(data: TensorData, device: &R::Device) -> Tensor<Self, 2> {
        tensor(memory::upload(data, device))
    }

    fn own_download(values: Tensor<Self, 2>) -> Result<TensorData> {
        let values = primitive(values);
        // A copy, since a view may start anywhere and have gaps.
        let whole = Combination::of(&values).into_new(values.dtype);
        let bytes = whole.client.read_one(whole.handle.clone())?;
        let length = whole.meta.num_elements() * whole.elem_size();
        Ok(TensorData::from_bytes_vec(bytes[..length].to_vec(), shape(&whole), whole.dtype))
    }

    fn candidates(task: Task, precision: Precision, device: &R::Device) -> Vec<&'static str> {
        let (client, dtype) = (R::client(device), precision.float_type());
        match task {
            Task::Product { has_few_rows, .. } => tilings::candidates(has_few_rows, &client, dtype),
            Task::ChunkAttention(heads) => attention::chunk_candidates(heads, &client, dtype),
            Task::TokenAttention(heads) => attention::token_candidates(heads, &client, dtype),
        }
    }

    fn choose(task: Task, candidate: Option<&'static str>, precision: Precision, device: &R::Device) {
        chosen::set::<R>(task, candidate, precision.float_type(), device);
    }

    fn read_memory(device: &R::Device) -> Option<DeviceMemory> {
        memory::read::<R>(device)
    }
}
