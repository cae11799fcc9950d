//! From one camera's patches to tokens of the language model's width: towers, pixel shuffle, projector.

use anyhow::{Result, ensure};
use burn::prelude::Tensor;

use super::vit::Vit;
use super::{Linear, VitSizes};
use crate::engine::kernels::{Activation, Kernels};
use crate::engine::weights::Loader;

#[derive(Clone, Debug)]
pub struct VisionDesign {
    /// Each tower's tensor prefix and sizes. They share one grid of patches, and their features are joined.
    pub towers: Vec<(String, VitSizes)>,
    /// Squares of this many patches a side become one token.
    pub shuffle: usize,
    /// Each layer's name and outputs, with a GELU between layers.
    pub projector: Vec<(String, usize)>,
    pub projector_has_bias: bool,
}

impl VisionDesign {
    pub fn tokens_per_image(&self) -> usize {
        (self.towers[0].1.patches_per_side() / self.shuffle).pow(2)
    }
}

pub struct Vision<B: Kernels> {
    towers: Vec<Vit<B>>,
    shuffle: usize,
    projector: Vec<Linear<B>>,
}

impl<B: Kernels> Vision<B> {
    pub fn load(loader: &Loader<B>, design: &VisionDesign) -> Result<Self> {
        let side = design.towers[0].1.patches_per_side();
        ensure!(
            side > 0 && side.is_multiple_of(design.shuffle),
            "a grid of {side} patches a side cannot be shuffled by {}",
            design.shuffle
        );
        let towers = design
            .towers
            .iter()
            .map(|(prefix, sizes)| Vit::load(&loader.scope(prefix), sizes))
            .collect::<Result<_>>()?;
        let mut inputs =
            design.towers.iter().map(|(_, sizes)| sizes.width).sum::<usize>() * design.shuffle.pow(2);
        let layer = |(name, outputs): &(String, usize)| {
            Linear::load(
                loader,
                name,
                std::mem::replace(&mut inputs, *outputs),
                *outputs,
                design.projector_has_bias,
            )
        };
        Ok(Self {
            towers,
            shuffle: design.shuffle,
            projector: design.projector.iter().map(layer).collect::<Result<_>>()?,
        })
    }

    /// Takes each tower's own normalisation of the image.
    pub fn forward(&self, patches: Vec<Tensor<B, 2>>) -> Tensor<B, 2> {
        let mut tokens = Tensor::cat(
            self.towers.iter().zip(patches).map(|(tower, patches)| tower.forward(patches)).collect(),
            1,
        );
        if self.shuffle > 1 {
            let [patches, width] = tokens.dims();
            let (side, run) = (patches.isqrt() / self.shuffle, self.shuffle * width);
            tokens = tokens
                .reshape([side, self.shuffle, side, run])
                .swap_dims(1, 2)
                .reshape([side * side, self.shuffle * run]);
        }
        let activation = |index: usize| {
            if index + 1 < self.projector.len() { Activation::Gelu } else { Activation::Identity }
        };
        self.projector
            .iter()
            .enumerate()
            .fold(tokens, |tokens, (index, layer)| layer.activated(tokens, activation(index)))
    }
}
