//! The CPU backend's own kernels. Apart from a prefetch they are safe Rust; `pulp` compiles each for AVX2,
//! AVX-512 and NEON, and picks one when the program runs.

mod attention;
mod multiply;
mod packed;
mod panels;
mod products;
mod rowwise;
mod standby;
mod unpacked;
mod vectors;

use anyhow::Result;
use burn::backend::Flex;
use burn::backend::flex::{FlexDevice, FlexTensor};
use burn::prelude::{Int, Tensor, TensorData};
use burn::tensor::TensorPrimitive;
use rayon::prelude::*;

use self::packed::PackedMatrix;
use super::{Activation, Heads, Kernels, Mask, MatrixSource, NormTerms};
use crate::schema::Precision;

/// Below this many values, waking a second thread costs more than it saves.
const VALUES_PER_TASK: usize = 16_384;

/// Rows of a matrix in place; they may be a few columns of a wider one.
#[derive(Clone, Copy)]
struct Rows<'a> {
    values: &'a [f32],
    count: usize,
    width: usize,
    stride: usize,
}

impl<'a> Rows<'a> {
    fn of(tensor: &'a FlexTensor) -> Self {
        let layout = tensor.layout();
        let values = &tensor.storage()[layout.start_offset()..];
        Self {
            values,
            count: layout.shape()[0],
            width: layout.shape()[1],
            stride: layout.strides()[0] as usize,
        }
    }

    #[inline(always)]
    fn row(&self, index: usize) -> &'a [f32] {
        &self.values[index * self.stride..][..self.width]
    }

    fn slice_rows(self, first: usize, count: usize) -> Self {
        Self { values: &self.values[first * self.stride..], count, ..self }
    }

    fn slice_columns(self, first: usize, width: usize) -> Self {
        Self { values: &self.values[first..], width, ..self }
    }
}

/// The tensor as a matrix whose rows are unbroken, copied only if they are not.
fn matrix(tensor: Tensor<Flex, 2>) -> FlexTensor {
    let tensor = tensor.into_primitive().tensor();
    let strides = tensor.layout().strides();
    if strides[1] == 1 && strides[0] >= 0 { tensor } else { tensor.to_contiguous() }
}

fn tensor(values: Vec<f32>, width: usize) -> Tensor<Flex, 2> {
    let shape = [values.len() / width, width];
    Tensor::from_primitive(TensorPrimitive::Float(FlexTensor::from_data(TensorData::new(values, shape))))
}

/// A new matrix, each row of which `fill` writes from its number.
fn map_rows(count: usize, width: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Tensor<Flex, 2> {
    let mut output = vec![0.0; count * width];
    let rows = output.par_chunks_mut(width).enumerate().with_min_len(VALUES_PER_TASK.div_ceil(width));
    rows.for_each(|(index, row)| fill(index, row));
    tensor(output, width)
}

impl Kernels for Flex {
    type Matrix = PackedMatrix;

    const IS_ASYNCHRONOUS: bool = false;

    fn hold(source: &MatrixSource, precision: Precision, _: &FlexDevice) -> Result<PackedMatrix> {
        Ok(PackedMatrix::new(source, precision))
    }

    fn project(
        input: Tensor<Self, 2>,
        weights: &PackedMatrix,
        bias: Option<&Tensor<Self, 2>>,
        activation: Activation,
        _: Precision,
    ) -> Tensor<Self, 2> {
        let (input, bias) = (matrix(input), bias.cloned().map(matrix));
        let bias = bias.as_ref().map(|bias| Rows::of(bias).row(0));
        tensor(weights.project(Rows::of(&input), bias, activation), weights.outputs)
    }

    fn look_up(weights: &PackedMatrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2> {
        let rows: Vec<i64> = rows.into_data().iter().collect();
        map_rows(rows.len(), weights.inputs, |index, row| weights.read_row(rows[index].max(0) as usize, row))
    }

    fn normalise(input: Tensor<Self, 2>, terms: &NormTerms<Self>, _: Precision) -> Tensor<Self, 2> {
        let (input, scale, shift) =
            (matrix(input), matrix(terms.scale.clone()), terms.shift.clone().map(matrix));
        let (input, scale, shift) =
            (Rows::of(&input), Rows::of(&scale).row(0), shift.as_ref().map(|shift| Rows::of(shift).row(0)));
        map_rows(input.count, input.width, |index, row| {
            rowwise::normalise(input.row(index), scale, shift, terms.takes_off_mean, terms.epsilon, row)
        })
    }

    fn gate(input: Tensor<Self, 2>, activation: Activation, _: Precision) -> Tensor<Self, 2> {
        let input = matrix(input);
        let input = Rows::of(&input);
        map_rows(input.count, input.width / 2, |index, row| rowwise::gate(input.row(index), activation, row))
    }

    fn rotate(input: Tensor<Self, 2>, angles: &Tensor<Self, 2>, _: Precision) -> Tensor<Self, 2> {
        let (input, angles) = (matrix(input), matrix(angles.clone()));
        let (input, angles) = (Rows::of(&input), Rows::of(&angles));
        map_rows(input.count, input.width, |index, row| {
            rowwise::rotate(input.row(index), angles.row(index), row)
        })
    }

    fn attend(
        query: Tensor<Self, 2>,
        key: Tensor<Self, 2>,
        value: Tensor<Self, 2>,
        heads: Heads,
        mask: &Mask,
    ) -> Tensor<Self, 2> {
        let [query, key, value] = [query, key, value].map(matrix);
        let [query, key, value] = [&query, &key, &value].map(Rows::of);
        let (visible, queries, keys) = (mask.visible().collect::<Vec<_>>(), mask.queries(), mask.keys());
        let attend_in = |sequence: usize| {
            let attention = attention::Attention {
                query: query.slice_rows(sequence * queries, queries),
                key: key.slice_rows(sequence * keys, keys),
                value: value.slice_rows(sequence * keys, keys),
                heads,
                visible: &visible,
                padding: mask.padding.clone(),
            };
            attention.run()
        };
        let mut mixed = attend_in(0);
        mixed.extend((1..query.count / queries).flat_map(attend_in));
        tensor(mixed, query.width)
    }

    fn in_quick_succession<Output>(work: impl FnOnce() -> Output) -> Output {
        standby::with_threads_awake(work)
    }

    fn store(cache: &mut Tensor<Self, 2>, at: usize, rows: Tensor<Self, 2>) {
        let rows = matrix(rows);
        let rows = Rows::of(&rows);
        cache.inplace(|cache| {
            let mut cache = cache.into_primitive().tensor();
            let slots = cache.storage_mut::<f32>()[at * rows.width..][..rows.count * rows.width]
                .chunks_mut(rows.width);
            slots.enumerate().for_each(|(index, slot)| slot.copy_from_slice(rows.row(index)));
            Tensor::from_primitive(TensorPrimitive::Float(cache))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_is_read_in_place() {
        let whole = Tensor::<Flex, 2>::zeros([4, 10], &Default::default());
        let (part, whole) = (matrix(whole.clone().narrow(1, 3, 5)), matrix(whole));
        assert_eq!(Rows::of(&part).row(2).as_ptr(), Rows::of(&whole).row(2)[3..].as_ptr());
    }
}
