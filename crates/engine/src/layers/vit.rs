//! The vision transformer, in timm's and in transformers' naming.

use anyhow::{Result, ensure};
use burn::prelude::Tensor;

use super::work::{self, Work};
use super::{Linear, Norm, NormKind, Residual};
use crate::kernels::{Activation, Attending, Heads, Kernels, Mask};
use crate::weights::{Loader, Role};
use crate::{Arithmetic, Precision};

const NORM_EPSILON: f32 = 1e-6;
const DINO_REGISTERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VitLayout {
    /// With a class token, registers and layer scales. As in OpenVLA, the last block and norm are left out.
    TimmDinoV2,
    /// As in OpenVLA, the last block, the norm and the pool are left out.
    TimmSiglip,
    /// All blocks and the final norm, with the tanh form of GELU.
    Siglip,
}

#[derive(Clone, Copy, Debug)]
pub struct VitSizes {
    pub layout: VitLayout,
    pub width: usize,
    /// As stored, used or not.
    pub blocks: usize,
    pub heads: usize,
    pub mlp: usize,
    pub patch_side: usize,
    pub image_side: usize,
}

impl VitSizes {
    pub fn patches_per_side(&self) -> usize {
        self.image_side / self.patch_side
    }

    /// The inputs and outputs of a block's products.
    pub fn matrices(&self) -> [[usize; 2]; 4] {
        let &Self { width, mlp, .. } = self;
        [[width, 3 * width], [width, width], [width, mlp], [mlp, width]]
    }

    pub fn attention_heads(&self) -> Heads {
        Heads { query: self.heads, key_value: self.heads, size: self.width / self.heads }
    }
}

struct Block<B: Kernels> {
    module: String,
    attention_norm: Norm<B>,
    attention_in: Linear<B>,
    attention_out: Linear<B>,
    mlp_norm: Norm<B>,
    up: Linear<B>,
    down: Linear<B>,
    branch_scales: [Option<Tensor<B, 2>>; 2],
    arithmetic: Arithmetic,
}

impl<B: Kernels> Block<B> {
    fn load(loader: &Loader<B>, sizes: &VitSizes) -> Result<Self> {
        let &VitSizes { layout, width, mlp, .. } = sizes;
        let separate = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"].map(|name| (name, width));
        let (norm, attention_in, attention_out) = match layout {
            VitLayout::Siglip => ("layer_norm", &separate[..], "self_attn.out_proj"),
            _ => ("norm", &[("attn.qkv", 3 * width)][..], "attn.proj"),
        };
        let norm =
            |number: u8| Norm::load(loader, &format!("{norm}{number}"), NormKind::Layer, width, NORM_EPSILON);
        let scale = |name: &str| (layout == VitLayout::TimmDinoV2).then(|| loader.factors(name, width));
        Ok(Self {
            module: loader.module(""),
            attention_norm: norm(1)?,
            attention_in: Linear::load_stacked(loader, attention_in, &[width], true)?,
            attention_out: Linear::load(loader, attention_out, width, width, true)?,
            mlp_norm: norm(2)?,
            up: Linear::load(loader, "mlp.fc1", width, mlp, true)?,
            down: Linear::load(loader, "mlp.fc2", mlp, width, true)?,
            branch_scales: ["ls1.scale_factor", "ls2.scale_factor"].map(scale),
            arithmetic: loader.arithmetic,
        })
    }

    fn forward(
        &self,
        stream: Residual<B>,
        sizes: &VitSizes,
        mask: &Mask,
        precision: Precision,
    ) -> Residual<B> {
        let (width, [attention_scale, mlp_scale]) = (sizes.width, self.branch_scales.clone());
        let sum_and_norm = |stream: Residual<B>, norm: &Norm<B>| {
            let terms = norm.terms(0).0;
            work::run(&self.module, "residual and norm", Work::UNCOUNTED, || {
                stream.sum_and_norm(&terms, precision)
            })
        };
        let [hidden, normalised] = sum_and_norm(stream, &self.attention_norm);
        let projected = self.attention_in.feeding_product(normalised, Activation::Identity);
        let [query, key, value] =
            [0, 1, 2].map(|part| B::view(&projected, 1, part * width..(part + 1) * width));
        drop(projected);
        let work = Work::of(2 * query.dims()[0] * mask.keys() * width, 0);
        let mixed = work::run(&self.module, "attention", work, || {
            B::attend([query, key, value], Attending::new(sizes.attention_heads(), mask, self.arithmetic))
        });
        let stream = self.attention_out.added_to(hidden, mixed, attention_scale);

        let [hidden, normalised] = sum_and_norm(stream, &self.mlp_norm);
        let activation =
            if sizes.layout == VitLayout::Siglip { Activation::GeluTanh } else { Activation::Gelu };
        self.down.added_to(hidden, self.up.feeding_product(normalised, activation), mlp_scale)
    }
}

pub struct Vit<B: Kernels> {
    sizes: VitSizes,
    patch_embedding: Linear<B>,
    positions: Tensor<B, 2>,
    leading_tokens: Option<Tensor<B, 2>>,
    blocks: Vec<Block<B>>,
    final_norm: Option<Norm<B>>,
    precision: Precision,
}

impl<B: Kernels> Vit<B> {
    pub fn load(loader: &Loader<B>, sizes: &VitSizes) -> Result<Self> {
        let &VitSizes { layout, width, patch_side, .. } = sizes;
        ensure!(
            width.is_multiple_of(sizes.heads),
            "a vision tower {width} wide cannot have {} heads",
            sizes.heads
        );
        let patches = sizes.patches_per_side().pow(2);
        let is_timm = layout != VitLayout::Siglip;
        let (patch_name, blocks_name, positions) = match is_timm {
            true => ("patch_embed.proj", "blocks", loader.values("pos_embed", &[1, patches, width])),
            false => (
                "embeddings.patch_embedding",
                "encoder.layers",
                loader.values("embeddings.position_embedding.weight", &[patches, width]),
            ),
        };
        let block =
            |loader: &Loader<B>, index: usize| Block::load(&loader.scope(blocks_name).scope(index), sizes);
        if is_timm {
            block(&loader.unused(), sizes.blocks - 1)?;
            list_unused_timm_head(&loader.unused(), sizes)?;
        }
        let leading = || {
            [
                loader.values("cls_token", &[1, 1, width]),
                loader.values("reg_token", &[1, DINO_REGISTERS, width]),
            ]
        };
        Ok(Self {
            sizes: *sizes,
            patch_embedding: Linear::load_stacked(
                loader,
                &[(patch_name, width)],
                &[3, patch_side, patch_side],
                true,
            )?,
            positions: loader.rows(positions, width),
            leading_tokens: (layout == VitLayout::TimmDinoV2).then(|| loader.rows(leading().concat(), width)),
            blocks: (0..sizes.blocks - usize::from(is_timm))
                .map(|index| block(loader, index))
                .collect::<Result<_>>()?,
            final_norm: (!is_timm)
                .then(|| Norm::load(loader, "post_layernorm", NormKind::Layer, width, NORM_EPSILON))
                .transpose()?,
            precision: loader.precision,
        })
    }

    /// `[patches, pixels of a patch]` to `[patches, width]`, for one image or several in a row.
    pub fn forward(&self, patches: Tensor<B, 2>) -> Tensor<B, 2> {
        let count = self.positions.dims()[0];
        let images = patches.dims()[0] / count;
        let positions = B::join(vec![self.positions.clone(); images], 0);
        let mut stream = self.patch_embedding.added_to(positions, patches, None);
        let mut tokens = count;
        if let Some(leading) = &self.leading_tokens {
            let hidden = stream.sum();
            let of_image =
                |image: usize| [leading.clone(), B::view(&hidden, 0, image * count..(image + 1) * count)];
            stream = Residual::new(B::join((0..images).flat_map(of_image).collect(), 0));
            tokens += leading.dims()[0];
        }
        let mask = Mask::bidirectional(tokens);
        for block in &self.blocks {
            stream = block.forward(stream, &self.sizes, &mask, self.precision);
        }
        let hidden = match &self.final_norm {
            Some(norm) => norm.forward(stream.sum()),
            None => stream.sum(),
        };
        if self.leading_tokens.is_none() {
            return hidden;
        }
        let ends = (1..=images).map(|image| image * tokens);
        B::join(ends.map(|end| B::view(&hidden, 0, end - count..end)).collect(), 0)
    }
}

fn list_unused_timm_head<B: Kernels>(unused: &Loader<B>, sizes: &VitSizes) -> Result<()> {
    let &VitSizes { width, mlp, .. } = sizes;
    Norm::load(unused, "norm", NormKind::Layer, width, NORM_EPSILON)?;
    if sizes.layout == VitLayout::TimmSiglip {
        let pool = unused.scope("attn_pool");
        pool.list("latent", &[1, 1, width], Role::Unused);
        Norm::load(&pool, "norm", NormKind::Layer, width, NORM_EPSILON)?;
        for (name, inputs, outputs) in [
            ("q", width, width),
            ("kv", width, 2 * width),
            ("proj", width, width),
            ("mlp.fc1", width, mlp),
            ("mlp.fc2", mlp, width),
        ] {
            Linear::load(&pool, name, inputs, outputs, true)?;
        }
    }
    Ok(())
}
