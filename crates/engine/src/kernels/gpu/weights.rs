//! A weight matrix on the device, and which kernel multiplies it.

use anyhow::Result;
use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::bytes::Bytes;
use cubecl::prelude::*;
use half::{bf16, f16};
use rayon::prelude::*;

use super::elementwise::Combination;
use super::memory::empty_like;
use super::rows::{Rows, cube_dim, cubes_for, is_whole_vectors, rows, shape, view, whole_array};
use super::tiled::{self, Operand};
use super::{chosen, one_row};
use crate::Precision;
use crate::kernels::{Activation, MatrixSource, Task};

/// The widest vector of any device and precision. Padded to it, every matrix takes the same kernels.
pub const PADDING: usize = 8;

pub struct Weights<R: CubeRuntime> {
    /// `[outputs, inputs]`, each padded with zeros.
    padded: CubeTensor<R>,
    outputs: usize,
    inputs: usize,
}

impl<R: CubeRuntime> Weights<R> {
    pub fn new(source: &MatrixSource, precision: Precision, device: &R::Device) -> Result<Self> {
        let (client, dtype) = (R::client(device), precision.float_type());
        let padded_shape = [source.outputs, source.inputs].map(|size| size.next_multiple_of(PADDING));
        let bytes = match dtype {
            DType::F16 => read_padded(source, padded_shape, f16::from_f32),
            DType::BF16 => read_padded(source, padded_shape, bf16::from_f32),
            _ => read_padded(source, padded_shape, |value| value),
        };
        // An allocation of its own size: the pool's pages can be a quarter of the card.
        let handle = client.memory_persistent_allocation(bytes, |bytes| client.create(bytes))?;
        let padded = CubeTensor::new_contiguous(client, device.clone(), padded_shape.into(), handle, dtype);
        Ok(Self { padded, outputs: source.outputs, inputs: source.inputs })
    }

    pub fn project(
        &self,
        input: CubeTensor<R>,
        bias: Option<&CubeTensor<R>>,
        activation: Activation,
        dtype: DType,
    ) -> CubeTensor<R> {
        let input = self.as_operand(input);
        let count = shape(&input)[0];
        if count == 1 {
            return one_row::project(
                &input,
                &view(&self.padded, 0, 0..self.outputs),
                bias,
                activation,
                dtype,
            );
        }
        let sums = empty_like(&input, [count, shape(&self.padded)[0]], DType::F32);
        let tiling = chosen::get(Task::of_product(count, self.inputs, self.outputs), &input);
        tiled::multiply(
            Operand::of(&input),
            Operand::of(&self.padded).transposed(),
            Operand::of(&sums),
            1,
            tiling,
        );
        let sums = view(&sums, 1, 0..self.outputs);
        if bias.is_none() && activation == Activation::Identity && dtype == DType::F32 {
            return sums;
        }
        Combination { addend: bias, activation, ..Combination::of(&sums) }.into_new(dtype)
    }

    /// The input in the weights' precision and with their padding, copied only if it is not.
    fn as_operand(&self, input: CubeTensor<R>) -> CubeTensor<R> {
        let [count, width] = shape(&input);
        assert_eq!(width, self.inputs, "the input of a product has the wrong width");
        if input.dtype == self.padded.dtype && is_whole_vectors(&input, PADDING) {
            return input;
        }
        let operand = empty_like(&input, [count, shape(&self.padded)[1]], self.padded.dtype);
        Combination::of(&input).write_to(&operand);
        operand
    }

    pub fn look_up(&self, ids: CubeTensor<R>) -> CubeTensor<R> {
        let output = empty_like(&ids, [ids.meta.num_elements(), self.inputs], DType::F32);
        look_up_kernel::launch(
            &ids.client,
            cubes_for(&ids, output.meta.num_elements()),
            cube_dim(),
            rows(&self.padded),
            whole_array(&ids),
            rows(&output),
            self.padded.dtype.into(),
        );
        output
    }
}

fn read_padded<Value: bytemuck::Pod + Send + Sync>(
    source: &MatrixSource,
    [height, width]: [usize; 2],
    convert: impl Fn(f32) -> Value + Sync,
) -> Bytes {
    const ROWS_AT_ONCE: usize = 256;
    let &MatrixSource { outputs, inputs, read_rows } = source;
    let mut values: Vec<Value> = bytemuck::zeroed_vec(height * width);
    let blocks = values[..outputs * width].par_chunks_mut(ROWS_AT_ONCE * width).enumerate();
    blocks.for_each_init(Vec::new, |rows, (block, padded)| {
        rows.resize(padded.len() / width * inputs, 0.0);
        read_rows(block * ROWS_AT_ONCE, rows);
        for (padded, row) in padded.chunks_mut(width).zip(rows.chunks(inputs)) {
            padded.iter_mut().zip(row).for_each(|(slot, &value)| *slot = convert(value));
        }
    });
    Bytes::from_elems(values)
}

#[cube(launch)]
fn look_up_kernel<In: Float>(
    table: &Rows<In>,
    ids: &Array<i32>,
    output: &mut Rows<f32>,
    #[define(In)] _dtype: StorageType,
) {
    let row = ABSOLUTE_POS / output.width;
    let column = ABSOLUTE_POS % output.width;
    if row >= output.count {
        terminate!();
    }
    let id = usize::cast_from(ids[row].max(0));
    output.write(row, column, f32::cast_from(table.read(id, column)));
}
