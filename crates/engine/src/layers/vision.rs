//! From the cameras' patches to tokens of the language model's width: towers, pixel shuffle, projector.

use anyhow::{Result, ensure};
use burn::prelude::Tensor;

use super::vit::Vit;
use super::{Linear, VitSizes};
use crate::kernels::{Activation, Kernels};
use crate::weights::Loader;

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
    patches_per_side: usize,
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
            patches_per_side: side,
            shuffle: design.shuffle,
            projector: design.projector.iter().map(layer).collect::<Result<_>>()?,
        })
    }

    /// Takes each tower's own normalisation of one image or several in a row, and gives each image's tokens.
    pub fn forward(&self, patches: Vec<Tensor<B, 2>>) -> Vec<Tensor<B, 2>> {
        let features = self.towers.iter().zip(patches).map(|(tower, patches)| tower.forward(patches));
        let mut tokens = B::join(features.collect(), 1);
        if self.shuffle > 1 {
            tokens = B::shuffle_pixels(tokens, self.patches_per_side, self.shuffle);
        }
        for (index, layer) in self.projector.iter().enumerate() {
            let is_last = index + 1 == self.projector.len();
            tokens =
                if is_last { layer.forward(tokens) } else { layer.feeding_product(tokens, Activation::Gelu) };
        }
        let per_image = (self.patches_per_side / self.shuffle).pow(2);
        let starts = (0..tokens.dims()[0]).step_by(per_image);
        starts.map(|start| B::view(&tokens, 0, start..start + per_image)).collect()
    }
}
