//! The CPU backend's own kernels. Each is compiled for AVX2, AVX-512 and NEON, and one is picked when the
//! program runs. Apart from prefetches and the bf16 and int8 instructions, they are safe Rust.

mod attention;
mod buffers;
pub mod ceiling;
mod multiply;
mod narrowing;
mod packed;
mod packed_head;
mod panels;
mod rows;
mod rowwise;
mod softmax;
mod standby;
mod units;
mod unpacked;
mod vectors;

use std::ops::Range;

use anyhow::Result;
use burn::backend::Flex;
use burn::backend::flex::{FlexDevice, FlexTensor};
use burn::prelude::{Int, Tensor};
use burn::tensor::TensorPrimitive;
use rayon::prelude::*;

use self::buffers::NewMatrix;
use self::packed::PackedMatrix;
use self::packed_head::PackedHead;
use self::rows::Rows;
use self::rowwise::Addend;
pub use self::units::Unit;
use super::{Activation, Attending, Branch, MatrixSource, NormTerms, OwnKernels};
use crate::{Arithmetic, Precision};

/// Below this many values, waking a second thread costs more than it saves.
const VALUES_PER_TASK: usize = 16_384;

/// A tensor whose rows are unbroken.
struct Matrix(FlexTensor);

impl Matrix {
    /// The tensor is copied only if its rows are broken.
    fn of(tensor: Tensor<Flex, 2>) -> Self {
        let tensor = tensor.into_primitive().tensor();
        let strides = tensor.layout().strides();
        Self(if strides[1] == 1 && strides[0] >= 0 { tensor } else { tensor.to_contiguous() })
    }

    fn rows(&self) -> Rows<'_> {
        let layout = self.0.layout();
        Rows {
            values: &self.0.storage()[layout.start_offset()..],
            count: layout.shape()[0],
            width: layout.shape()[1],
            stride: layout.strides()[0] as usize,
        }
    }

    fn vector(&self) -> &[f32] {
        self.rows().row(0)
    }
}

/// A new matrix, each row of which `fill` writes from its number.
fn map_rows(count: usize, width: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Tensor<Flex, 2> {
    let mut output = NewMatrix::new(count, width);
    let rows = output.par_rows_mut().enumerate().with_min_len(VALUES_PER_TASK.div_ceil(width));
    rows.for_each(|(index, row)| fill(index, row));
    output.into_tensor()
}

/// What normalises one row into another.
fn row_norm(terms: &NormTerms<Flex>) -> impl Fn(&[f32], &mut [f32]) + Sync {
    let (scale, shift) = (Matrix::of(terms.scale.clone()), terms.shift.clone().map(Matrix::of));
    let (takes_off_mean, epsilon) = (terms.takes_off_mean, terms.epsilon);
    move |input, output| {
        let shift = shift.as_ref().map(Matrix::vector);
        rowwise::normalise(input, scale.vector(), shift, takes_off_mean, epsilon, output)
    }
}

/// What writes one row of the sum, from its number.
fn row_sum(hidden: Tensor<Flex, 2>, branch: Branch<Flex>) -> impl Fn(usize, &mut [f32]) + Sync {
    let (hidden, values, gate) = (Matrix::of(hidden), Matrix::of(branch.values), branch.gate.map(Matrix::of));
    move |index, output| {
        let gate = gate.as_ref().map(Matrix::vector);
        rowwise::add(hidden.rows().row(index), values.rows().row(index), gate, output)
    }
}

impl OwnKernels for Flex {
    type OwnMatrix = PackedMatrix;
    /// One for each key-value head, once they have been packed.
    type PackedPrefix = Vec<Option<PackedHead>>;

    const IS_ASYNCHRONOUS: bool = false;

    fn own_hold(
        source: &MatrixSource,
        precision: Precision,
        arithmetic: Arithmetic,
        _: &FlexDevice,
    ) -> Result<PackedMatrix> {
        Ok(PackedMatrix::new(source, precision, Unit::of(arithmetic)))
    }

    fn own_project(
        input: Tensor<Self, 2>,
        weights: &PackedMatrix,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        _: Precision,
    ) -> Tensor<Self, 2> {
        let (input, bias) = (Matrix::of(input), bias.cloned().map(Matrix::of));
        weights.project(input.rows(), bias.as_ref().map(Matrix::vector), activation, None).into_tensor()
    }

    fn own_project_and_add(
        input: &Tensor<Self, 2>,
        weights: &PackedMatrix,
        bias: Option<&Tensor<Self, 2>>,
        hidden: &Tensor<Self, 2>,
        gate: Option<&Tensor<Self, 2>>,
    ) -> Option<Tensor<Self, 2>> {
        let [input, hidden] = [input, hidden].map(|rows| Matrix::of(rows.clone()));
        let [bias, gate] = [bias, gate].map(|vector| vector.cloned().map(Matrix::of));
        let addend = Addend { hidden: hidden.rows(), gate: gate.as_ref().map(Matrix::vector) };
        let bias = bias.as_ref().map(Matrix::vector);
        Some(weights.project(input.rows(), bias, Activation::Identity, Some(addend)).into_tensor())
    }

    fn own_look_up(weights: &PackedMatrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2> {
        let rows: Vec<i64> = rows.into_data().iter().collect();
        map_rows(rows.len(), weights.inputs, |index, row| weights.read_row(rows[index].max(0) as usize, row))
    }

    fn own_normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, _: Precision) -> Tensor<Self, 2> {
        let (input, normalise) = (Matrix::of(input), row_norm(terms));
        let input = input.rows();
        map_rows(input.count, input.width, |index, row| normalise(input.row(index), row))
    }

    fn own_add(hidden: Tensor<Self, 2>, branch: Branch<Self>) -> Tensor<Self, 2> {
        let [count, width] = hidden.dims();
        map_rows(count, width, row_sum(hidden, branch))
    }

    fn own_gate(input: Tensor<Self, 2>, activation: Activation, _: Precision) -> Tensor<Self, 2> {
        let input = Matrix::of(input);
        let input = input.rows();
        map_rows(input.count, input.width / 2, |index, row| rowwise::gate(input.row(index), activation, row))
    }

    fn own_rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, _: Precision) -> Tensor<Self, 2> {
        let (input, angles) = (Matrix::of(input), Matrix::of(angles.clone()));
        let (input, angles) = (input.rows(), angles.rows());
        map_rows(input.count, input.width, |index, row| {
            rowwise::rotate(input.row(index), angles.row(index), row)
        })
    }

    fn own_attend(inputs: [Tensor<Self, 2>; 3], mut how: Attending<Self>) -> Tensor<Self, 2> {
        let Attending { heads, mask, arithmetic, .. } = how;
        let [query, key, value] = inputs.map(Matrix::of);
        let [query, key, value] = [&query, &key, &value].map(Matrix::rows);
        let (visible, queries, keys) = (mask.visible().collect::<Vec<_>>(), mask.queries(), mask.keys());
        let mut mixed = NewMatrix::new(query.count, query.width);
        let stride = mixed.stride;
        for (sequence, output) in mixed.values_mut().chunks_mut(queries * stride).enumerate() {
            let attention = attention::Attention {
                unit: Unit::of(arithmetic),
                query: query.slice_rows(sequence * queries, queries),
                key: key.slice_rows(sequence * keys, keys),
                value: value.slice_rows(sequence * keys, keys),
                heads,
                visible: &visible,
                padding: mask.padding.clone(),
            };
            attention.run(output, stride, how.prefix.take());
        }
        mixed.into_tensor()
    }

    fn own_store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>) {
        let rows = Matrix::of(rows);
        let rows = rows.rows();
        cache.inplace(|cache| {
            let mut cache = cache.into_primitive().tensor();
            let slots = cache.storage_mut::<f32>()[at * rows.width..][..rows.count * rows.width]
                .chunks_mut(rows.width);
            slots.enumerate().for_each(|(index, slot)| slot.copy_from_slice(rows.row(index)));
            Tensor::from_primitive(TensorPrimitive::Float(cache))
        });
    }

    fn own_best_token(logits: Tensor<Self, 2>, allowed: Range<usize>) -> Tensor<Self, 1, Int> {
        let (device, logits) = (logits.device(), Matrix::of(logits));
        let (first_logit, candidates) = (logits.vector()[0], &logits.vector()[allowed.clone()]);
        let best = rowwise::first_largest(candidates).filter(|_| !first_logit.is_nan());
        Tensor::from_ints([best.map_or(-1, |place| (allowed.start + place) as i32)], &device)
    }

    fn own_in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
        standby::with_threads_awake(work)
    }

    fn release_buffers() {
        buffers::release();
        rayon::broadcast(|_| buffers::release());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_is_read_in_place() {
        let whole = Tensor::<Flex, 2>::zeros([4, 10], &Default::default());
        let (part, whole) = (Matrix::of(whole.clone().narrow(1, 3, 5)), Matrix::of(whole));
        assert_eq!(part.rows().row(2).as_ptr(), whole.rows().row(2)[3..].as_ptr());
    }
}
