//! Layers that are one weight matrix.

use anyhow::Result;
use burn::prelude::{Int, Tensor};

use super::work;
use crate::engine::kernels::{Activation, Kernels};
use crate::engine::weights::Loader;

pub struct Linear<B: Kernels> {
    matrix: B::Matrix,
    bias: Option<Tensor<B, 1>>,
    weight_count: usize,
    weight_bytes: u64,
}

impl<B: Kernels> Linear<B> {
    pub fn load(
        loader: &Loader<B>,
        name: &str,
        inputs: usize,
        outputs: usize,
        has_bias: bool,
    ) -> Result<Self> {
        Self::load_stacked(loader, &[(name, outputs)], &[inputs], has_bias)
    }

    /// Layers with one input, such as Q, K and V, as one layer whose outputs lie side by side.
    pub fn load_stacked(
        loader: &Loader<B>,
        parts: &[(&str, usize)],
        input_shape: &[usize],
        has_bias: bool,
    ) -> Result<Self> {
        let weights: Vec<(String, usize)> =
            parts.iter().map(|(name, outputs)| (format!("{name}.weight"), *outputs)).collect();
        let biases = || {
            parts.iter().map(|(name, outputs)| loader.vector(&format!("{name}.bias"), &[*outputs])).collect()
        };
        let weight_count =
            parts.iter().map(|(_, outputs)| outputs).sum::<usize>() * input_shape.iter().product::<usize>();
        Ok(Self {
            matrix: loader.matrix(&weights, input_shape)?,
            bias: has_bias.then(|| Tensor::cat(biases(), 0)),
            weight_count,
            weight_bytes: weight_count as u64 * loader.precision.bytes(),
        })
    }

    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.activated(input, Activation::Identity)
    }

    pub fn activated(&self, input: Tensor<B, 2>, activation: Activation) -> Tensor<B, 2> {
        work::add(input.dims()[0] * self.weight_count, self.weight_bytes);
        B::project(input, &self.matrix, self.bias.as_ref(), activation)
    }
}

pub struct Embedding<B: Kernels> {
    table: B::Matrix,
}

impl<B: Kernels> Embedding<B> {
    pub fn load(loader: &Loader<B>, name: &str, vocabulary: usize, width: usize) -> Result<Self> {
        Ok(Self { table: loader.matrix(&[(format!("{name}.weight"), vocabulary)], &[width])? })
    }

    pub fn forward(&self, ids: Tensor<B, 1, Int>) -> Tensor<B, 2> {
        B::look_up(&self.table, ids)
    }
}
