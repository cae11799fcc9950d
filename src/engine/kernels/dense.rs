//! Weights as one tensor, for the backends that have no layout of their own.

use anyhow::{Result, bail, ensure};
use burn::prelude::{Backend, Int, Tensor, TensorData};
use burn::tensor::DType;
use rayon::prelude::*;

use super::product::{product, safe_shape};
use super::{Activation, MatrixSource, plain};
use crate::schema::Precision;

pub struct Dense<B: Backend> {
    /// `[outputs, inputs]`, each padded with zeros.
    weights: Tensor<B, 2>,
    outputs: usize,
    inputs: usize,
}

impl<B: Backend> Dense<B> {
    pub fn new(source: &MatrixSource, precision: Precision, device: &B::Device) -> Result<Self> {
        const ROWS_AT_ONCE: usize = 256;
        let dtype = match precision {
            Precision::F32 => DType::F32,
            Precision::F16 => DType::F16,
            Precision::Bf16 => DType::BF16,
            Precision::Int8 => bail!("--precision int8 runs on the CPU only; use f16 or bf16 on a GPU"),
        };
        ensure!(
            B::supports_dtype(device, dtype),
            "this device has no {} arithmetic; choose another --precision",
            precision.name()
        );
        let &MatrixSource { outputs, inputs, read_rows } = source;
        let [width, height] = safe_shape([inputs, outputs]);
        let mut values = vec![0.0; height * width];
        let blocks = values[..outputs * width].par_chunks_mut(ROWS_AT_ONCE * width).enumerate();
        blocks.for_each_init(Vec::new, |rows, (block, padded)| {
            rows.resize(padded.len() / width * inputs, 0.0);
            read_rows(block * ROWS_AT_ONCE, rows);
            for (padded, row) in padded.chunks_mut(width).zip(rows.chunks(inputs)) {
                padded[..inputs].copy_from_slice(row);
            }
        });
        let data = TensorData::new(values, [height, width]).convert_dtype(dtype);
        Ok(Self { weights: Tensor::from_data(data, (device, dtype)), outputs, inputs })
    }

    /// The product runs in the weights' precision, as under PyTorch's autocast.
    pub fn project(
        &self,
        input: Tensor<B, 2>,
        bias: Option<&Tensor<B, 1>>,
        activation: Activation,
    ) -> Tensor<B, 2> {
        let (input, weights) = (input.cast(self.weights.dtype()), self.weights.clone().transpose());
        let sums = product(input, weights, self.outputs).cast(DType::F32);
        let biased = match bias {
            Some(bias) => sums + bias.clone().unsqueeze(),
            None => sums,
        };
        plain::activate(biased, activation)
    }

    pub fn look_up(&self, rows: Tensor<B, 1, Int>) -> Tensor<B, 2> {
        self.weights.clone().select(0, rows).narrow(1, 0, self.inputs).cast(DType::F32)
    }
}
