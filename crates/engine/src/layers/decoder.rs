//! The pre-norm decoder of Llama and Gemma, which the action experts share.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use burn::prelude::Tensor;

use super::rope::Rope;
use super::work::{self, Work};
use super::{KvCache, Linear, Norm, NormKind, Residual};
use crate::kernels::{Activation, Attending, Heads, Kernels, Mask, NormTerms};
use crate::weights::Loader;
use crate::{Arithmetic, Precision};

#[derive(Clone, Copy, Debug)]
pub struct DecoderSizes {
    pub width: usize,
    pub layers: usize,
    pub heads: Heads,
    pub mlp: usize,
    pub activation: Activation,
    pub norm: NormKind,
    pub norm_epsilon: f32,
    pub rope_base: f64,
    /// In SmolVLA's expert only every n-th layer attends to its own tokens; the rest see just the prefix.
    pub self_attention_every: usize,
}

impl DecoderSizes {
    /// The inputs and outputs of the layers' products.
    pub fn matrices(&self) -> Vec<[usize; 2]> {
        let &Self { width, heads, mlp, .. } = self;
        let (query_width, key_width) = (heads.query * heads.size, heads.key_value * heads.size);
        let mut matrices =
            vec![[width, query_width + 2 * key_width], [query_width, width], [width, 2 * mlp], [mlp, width]];
        if self.self_attention_every > 1 {
            matrices.push([width, query_width]);
        }
        matrices
    }
}

/// Where some tokens stand, and what they see.
pub struct View<B: Kernels> {
    pub angles: Tensor<B, 2>,
    pub mask: Mask,
}

/// One pass of some tokens through all layers.
pub struct Pass<B: Kernels> {
    pub view: View<B>,
    /// The cache row of the first token.
    pub cache_at: usize,
    /// For the layers that see only the prefix.
    pub prefix_view: Option<View<B>>,
    /// The step of the flow, for adaptive norms.
    pub step: usize,
    /// For each layer, what its attention keeps of the rows before `cache_at`. It is empty for a single pass.
    pub packed_prefixes: RefCell<Vec<B::PackedPrefix>>,
}

impl<B: Kernels> Pass<B> {
    pub fn new(view: View<B>, cache_at: usize) -> Self {
        Self { view, cache_at, prefix_view: None, step: 0, packed_prefixes: RefCell::default() }
    }
}

/// What the caller needs of a pass. The last layer skips the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    AllRows,
    LastRow,
    CacheOnly,
}

struct Layer<B: Kernels> {
    attention_norm: Norm<B>,
    /// Queries, then keys and values unless they come from the prefix.
    attention_in: Linear<B>,
    prefix_projections: Option<[Linear<B>; 2]>,
    attention_out: Linear<B>,
    mlp_norm: Norm<B>,
    gate_and_up: Linear<B>,
    down: Linear<B>,
}

pub struct Decoder<B: Kernels> {
    pub sizes: DecoderSizes,
    layers_module: String,
    layers: Vec<Layer<B>>,
    norm: Norm<B>,
    rope: Rope,
    precision: Precision,
    device: B::Device,
}

impl<B: Kernels> Layer<B> {
    fn load(loader: &Loader<B>, sizes: &DecoderSizes, attends_to_itself: bool) -> Result<Self> {
        let &DecoderSizes { width, heads, mlp, .. } = sizes;
        let (query_width, key_width) = (heads.query * heads.size, heads.key_value * heads.size);
        let norm = |name: &str| Norm::load(loader, name, sizes.norm, width, sizes.norm_epsilon);
        let projections = [
            ("self_attn.q_proj", query_width),
            ("self_attn.k_proj", key_width),
            ("self_attn.v_proj", key_width),
        ];
        let from_prefix =
            |part: usize| Linear::load(loader, projections[part].0, key_width, key_width, false);
        Ok(Self {
            attention_norm: norm("input_layernorm")?,
            attention_in: Linear::load_stacked(
                loader,
                &projections[..if attends_to_itself { 3 } else { 1 }],
                &[width],
                false,
            )?,
            prefix_projections: if attends_to_itself {
                None
            } else {
                Some([from_prefix(1)?, from_prefix(2)?])
            },
            attention_out: Linear::load(loader, "self_attn.o_proj", query_width, width, false)?,
            mlp_norm: norm("post_attention_layernorm")?,
            gate_and_up: Linear::load_stacked(
                loader,
                &[("mlp.gate_proj", mlp), ("mlp.up_proj", mlp)],
                &[width],
                false,
            )?,
            down: Linear::load(loader, "mlp.down_proj", mlp, width, false)?,
        })
    }
}

impl<B: Kernels> Decoder<B> {
    pub fn load(loader: &Loader<B>, sizes: &DecoderSizes) -> Result<Self> {
        let Heads { query, key_value, size } = sizes.heads;
        ensure!(
            query.is_multiple_of(key_value) && size > 0 && size.is_multiple_of(2),
            "the config's {query} heads of size {size} over {key_value} key-value heads do not make an \
             attention layer"
        );
        let layer = |index: usize| {
            Layer::load(
                &loader.scope("layers").scope(index),
                sizes,
                index.is_multiple_of(sizes.self_attention_every),
            )
        };
        Ok(Self {
            sizes: *sizes,
            layers_module: loader.module("layers.0"),
            layers: (0..sizes.layers).map(layer).collect::<Result<_>>()?,
            norm: Norm::load(loader, "norm", sizes.norm, sizes.width, sizes.norm_epsilon)?,
            rope: Rope::new(sizes.rope_base, size),
            precision: loader.precision,
            device: loader.device.clone(),
        })
    }

    /// Works out the terms of the adaptive norms. `conditions` has a row for each step of the flow.
    pub fn prepare_norms(&mut self, conditions: &Tensor<B, 2>) {
        let of_layers =
            self.layers.iter_mut().flat_map(|layer| [&mut layer.attention_norm, &mut layer.mlp_norm]);
        of_layers.chain([&mut self.norm]).for_each(|norm| norm.prepare(conditions));
    }

    pub fn view(&self, positions: impl Iterator<Item = usize>, mask: Mask) -> View<B> {
        View { angles: self.rope.angles(positions, &self.device), mask }
    }

    /// Replaces the prefix with its projection in the layers that see only the prefix. That does not depend
    /// on the flow's time, so it is done once in a step.
    pub fn project_prefix(&self, cache: &mut KvCache<B>, tokens: usize) {
        for (index, layer) in self.layers.iter().enumerate() {
            if let Some([key_projection, value_projection]) = &layer.prefix_projections {
                let [keys, values] = cache.read(index, tokens);
                cache.write(index, 0, [key_projection.forward(keys), value_projection.forward(values)]);
            }
        }
    }

    /// `[tokens, width]` to the normalised hidden states that `keep` asks for. Without a cache, the tokens
    /// see only one another.
    pub fn forward(
        &self,
        rows: Tensor<B, 2>,
        pass: &Pass<B>,
        mut cache: Option<&mut KvCache<B>>,
        keep: Keep,
    ) -> Tensor<B, 2> {
        let (heads, step, tokens) = (self.sizes.heads, pass.step, rows.dims()[0]);
        let (mut stream, module) = (Residual::new(rows), &self.layers_module);
        let sum_and_norm = |stream: Residual<B>, terms: &NormTerms<B>| {
            work::run(module, "residual and norm", Work::UNCOUNTED, || {
                stream.sum_and_norm(terms, self.precision)
            })
        };
        for (index, layer) in self.layers.iter().enumerate() {
            let keep = if index + 1 == self.layers.len() { keep } else { Keep::AllRows };
            let (terms, gate) = layer.attention_norm.terms(step);
            let [mut hidden, normalised] = sum_and_norm(stream, &terms);
            let projected = layer.attention_in.forward(normalised);
            let ([query, keys, values], mask) = work::run(module, "rope and cache", Work::UNCOUNTED, || {
                self.attention_inputs(index, projected, pass, cache.as_deref_mut())
            });
            if keep == Keep::CacheOnly {
                return hidden;
            }
            let work = Work::of(
                2 * heads.query * heads.size * mask.visible().sum::<usize>(),
                (2 * keys.shape().num_elements() * keys.dtype().size()) as u64,
            );
            // It reads the cache, which stays f32, and is a small share of the work.
            let mut mixed = work::run(module, "attention", work, || {
                let mut packed_prefixes = pass.packed_prefixes.borrow_mut();
                let prefix = packed_prefixes.get_mut(index).map(|packed| (pass.cache_at, packed));
                B::attend(
                    [query, keys, values],
                    Attending { heads, mask, arithmetic: Arithmetic::F32, prefix },
                )
            });
            if keep == Keep::LastRow {
                [hidden, mixed] = [hidden, mixed].map(|rows| B::view(&rows, 0, tokens - 1..tokens));
            }
            stream = layer.attention_out.added_to(hidden, mixed, gate);

            let (terms, gate) = layer.mlp_norm.terms(step);
            let [hidden, normalised] = sum_and_norm(stream, &terms);
            let both = layer.gate_and_up.forward(normalised);
            let gated = work::run(module, "gate", Work::UNCOUNTED, || {
                B::gate(both, self.sizes.activation, self.precision)
            });
            stream = layer.down.added_to(hidden, gated, gate);
        }
        let [_, normalised] = stream.sum_and_norm(&self.norm.terms(step).0, Precision::F32);
        normalised
    }

    /// A layer's queries, keys and values, and its mask. The tokens' own keys and values go into the cache.
    fn attention_inputs<'a>(
        &self,
        layer: usize,
        projected: Tensor<B, 2>,
        pass: &'a Pass<B>,
        cache: Option<&mut KvCache<B>>,
    ) -> ([Tensor<B, 2>; 3], &'a Mask) {
        let prefix_view =
            pass.prefix_view.as_ref().filter(|_| self.layers[layer].prefix_projections.is_some());
        let View { angles, mask } = prefix_view.unwrap_or(&pass.view);
        let (query, [keys, values]) = match cache {
            Some(cache) if prefix_view.is_some() => {
                (B::rotate(projected, angles, self.precision), cache.read(layer, mask.keys()))
            }
            Some(cache) => (
                B::rotate_and_store(projected, angles, cache.layer(layer), pass.cache_at),
                cache.read(layer, mask.keys()),
            ),
            None => {
                let shape = [mask.keys(), self.sizes.heads.key_value * self.sizes.heads.size];
                let mut own = [shape; 2].map(|shape| B::blank(shape, self.precision, &self.device));
                (B::rotate_and_store(projected, angles, &mut own, 0), own)
            }
        };
        ([query, keys, values], mask)
    }
}
