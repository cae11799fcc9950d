//! Layer norm and the three kinds of RMS norm.

use anyhow::Result;
use burn::prelude::Tensor;

use super::Linear;
use crate::engine::kernels::Kernels;
use crate::engine::weights::Loader;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    Layer,
    Rms,
    /// Gemma stores its factors less one.
    RmsPlusOne,
    /// pi0.5 computes the factors, a shift and a gate from the flow's time.
    Adaptive,
}

pub struct Norm<B: Kernels> {
    scale: Tensor<B, 1>,
    shift: Option<Tensor<B, 1>>,
    modulation: Option<Linear<B>>,
    epsilon: f32,
}

impl<B: Kernels> Norm<B> {
    pub fn load(loader: &Loader<B>, name: &str, kind: NormKind, width: usize, epsilon: f32) -> Result<Self> {
        let loader = loader.scope(name);
        let scale = match kind {
            NormKind::Layer | NormKind::Rms => loader.factors("weight", width),
            NormKind::RmsPlusOne => loader.vector("weight", &[width]) + 1.0,
            NormKind::Adaptive => Tensor::ones([width], loader.device),
        };
        let shift = (kind == NormKind::Layer).then(|| loader.vector("bias", &[width]));
        let modulation = (kind == NormKind::Adaptive)
            .then(|| Linear::load(&loader, "dense", width, 3 * width, true))
            .transpose()?;
        Ok(Self { scale, shift, modulation, epsilon })
    }

    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        B::normalise(input, &self.scale, self.shift.as_ref(), self.epsilon)
    }

    /// The normalised input, and from an adaptive norm the gate of the branch that follows.
    pub fn conditioned(
        &self,
        input: Tensor<B, 2>,
        condition: Option<&Tensor<B, 2>>,
    ) -> (Tensor<B, 2>, Option<Tensor<B, 2>>) {
        let width = input.dims()[1];
        let normalised = self.forward(input);
        let Some((modulation, condition)) = self.modulation.as_ref().zip(condition) else {
            return (normalised, None);
        };
        let terms = modulation.forward(condition.clone());
        let [scale, shift, gate] = [0, 1, 2].map(|term| terms.clone().narrow(1, term * width, width));
        (normalised * (scale + 1.0) + shift, Some(gate))
    }
}
