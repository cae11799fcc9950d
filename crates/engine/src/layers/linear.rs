//! Layers that are one weight matrix.

use anyhow::Result;
use burn::prelude::{Int, Tensor};

use super::Residual;
use super::work::{self, Work};
use crate::kernels::{Activation, Kernels, Matrix};
use crate::weights::Loader;
use crate::{Arithmetic, Precision};

pub struct Linear<B: Kernels> {
    module: String,
    matrix: Matrix<B>,
    bias: Option<Tensor<B, 2>>,
    precision: Precision,
    weight_count: usize,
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
        let biases =
            || parts.iter().flat_map(|(name, outputs)| loader.values(&format!("{name}.bias"), &[*outputs]));
        let outputs: usize = parts.iter().map(|(_, outputs)| outputs).sum();
        let further_names =
            parts[1..].iter().map(|(name, _)| format!("+{}", name.rsplit('.').next().unwrap_or(name)));
        Ok(Self {
            module: loader.module(parts[0].0) + &further_names.collect::<String>(),
            matrix: loader.matrix(&weights, input_shape)?,
            bias: has_bias.then(|| loader.rows(biases().collect(), outputs)),
            precision: loader.precision,
            weight_count: outputs * input_shape.iter().product::<usize>(),
        })
    }

    pub fn with_bias(self, bias: Tensor<B, 2>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.activated(input, Activation::Identity)
    }

    pub fn activated(&self, input: Tensor<B, 2>, activation: Activation) -> Tensor<B, 2> {
        self.project(input, activation, Precision::F32)
    }

    /// For an output that only other products read.
    pub fn feeding_product(&self, input: Tensor<B, 2>, activation: Activation) -> Tensor<B, 2> {
        self.project(input, activation, self.precision)
    }

    /// `hidden` plus this layer's output, times `gate`.
    pub fn added_to(
        &self,
        hidden: Tensor<B, 2>,
        input: Tensor<B, 2>,
        gate: Option<Tensor<B, 2>>,
    ) -> Residual<B> {
        let bias = self.bias.as_ref();
        work::run(&self.module, "product", self.work(&input), || {
            if let Matrix::Own(matrix) = &self.matrix
                && let Some(sum) = B::own_project_and_add(&input, matrix, bias, &hidden, gate.as_ref())
            {
                return Residual::new(sum);
            }
            Residual::plus(
                hidden,
                B::project(input, &self.matrix, bias, Activation::Identity, Precision::F32),
                gate,
            )
        })
    }

    fn project(&self, input: Tensor<B, 2>, activation: Activation, output: Precision) -> Tensor<B, 2> {
        work::run(&self.module, "product", self.work(&input), || {
            B::project(input, &self.matrix, self.bias.as_ref(), activation, output)
        })
    }

    fn work(&self, input: &Tensor<B, 2>) -> Work {
        Work::of(input.dims()[0] * self.weight_count, self.weight_count as u64 * self.precision.bytes())
    }
}

pub struct Embedding<B: Kernels> {
    table: Matrix<B>,
}

impl<B: Kernels> Embedding<B> {
    pub fn load(loader: &Loader<B>, name: &str, vocabulary: usize, width: usize) -> Result<Self> {
        // Its rows are looked up, and never multiplied.
        let loader = loader.multiplying_in(Arithmetic::F32);
        Ok(Self { table: loader.matrix(&[(format!("{name}.weight"), vocabulary)], &[width])? })
    }

    pub fn forward(&self, ids: Tensor<B, 1, Int>) -> Tensor<B, 2> {
        B::look_up(&self.table, ids)
    }
}
