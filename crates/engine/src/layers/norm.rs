//! Layer norm and the three kinds of RMS norm.

use anyhow::Result;
use burn::prelude::Tensor;

use super::Linear;
use crate::Precision;
use crate::kernels::{Kernels, NormTerms};
use crate::weights::Loader;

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
    terms: NormTerms<B>,
    modulation: Option<Linear<B>>,
    /// The modulation's outputs, with a row for each step of the flow.
    by_step: Option<Tensor<B, 2>>,
}

impl<B: Kernels> Norm<B> {
    pub fn load(loader: &Loader<B>, name: &str, kind: NormKind, width: usize, epsilon: f32) -> Result<Self> {
        let loader = loader.scope(name);
        let with_one_added = |mut values: Vec<f32>| {
            values.iter_mut().take(width).for_each(|factor| *factor += 1.0);
            values
        };
        let scale = match kind {
            NormKind::Layer | NormKind::Rms => loader.factors("weight", width),
            NormKind::RmsPlusOne => loader.rows(with_one_added(loader.values("weight", &[width])), width),
            NormKind::Adaptive => loader.rows(vec![1.0; width], width),
        };
        let takes_off_mean = kind == NormKind::Layer;
        let shift = takes_off_mean.then(|| loader.rows(loader.values("bias", &[width]), width));
        let modulation = if kind == NormKind::Adaptive {
            // Its factors are less one too, and are the first third of its outputs.
            let bias = loader.rows(with_one_added(loader.values("dense.bias", &[3 * width])), 3 * width);
            Some(Linear::load(&loader, "dense", width, 3 * width, false)?.with_bias(bias))
        } else {
            None
        };
        Ok(Self { terms: NormTerms { scale, shift, takes_off_mean, epsilon }, modulation, by_step: None })
    }

    pub fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        B::normalise(input, &self.terms, Precision::F32)
    }

    /// An adaptive norm's terms depend only on the flow's time. `conditions` has a row for each step.
    pub fn prepare(&mut self, conditions: &Tensor<B, 2>) {
        self.by_step = self.modulation.as_ref().map(|modulation| modulation.forward(conditions.clone()));
    }

    /// The terms in this step of the flow, and from an adaptive norm the gate of the branch that follows.
    pub fn terms(&self, step: usize) -> (NormTerms<B>, Option<Tensor<B, 2>>) {
        let Some(by_step) = &self.by_step else { return (self.terms.clone(), None) };
        let (outputs, width) = (B::view(by_step, 0, step..step + 1), self.terms.scale.dims()[1]);
        let [scale, shift, gate] =
            [0, 1, 2].map(|term| B::view(&outputs, 1, term * width..(term + 1) * width));
        (NormTerms { scale, shift: Some(shift), ..self.terms.clone() }, Some(gate))
    }
}
