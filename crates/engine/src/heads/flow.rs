//! Flow matching: the language model fills a cache once, and an action expert reads it at every Euler step.
//!
//! Masked cameras stand after the text here, and before it upstream. Masked tokens take no position, so the
//! result is the same, and all padding is one range.

use std::f64::consts::TAU;
use std::ops::Range;

use anyhow::{Context, Result};
use burn::prelude::Tensor;

use super::{Head, Inputs, Language, splice};
use crate::design::{Design, FlowDesign, FlowKind};
use crate::kernels::{Activation, Kernels, Mask};
use crate::layers::{Decoder, Keep, KvCache, Linear, Pass, Residual, upload};
use crate::weights::Loader;
use crate::{Prediction, StageSink};

pub struct FlowHead<B: Kernels> {
    design: FlowDesign,
    language: Language<B>,
    expert: Decoder<B>,
    cache: KvCache<B>,
    state_in: Option<Linear<B>>,
    action_in: Linear<B>,
    time_mlp: [Linear<B>; 2],
    action_out: Linear<B>,
    prefix: Option<Prefix<B>>,
    /// The number of steps that pi0.5's norms have been worked out for.
    prepared_steps: usize,
}

/// What prefill leaves for decode, besides the cache.
struct Prefix<B: Kernels> {
    tokens: usize,
    padding: Range<usize>,
    /// pi0's first expert token.
    state: Option<Tensor<B, 2>>,
    noise: Tensor<B, 2>,
}

impl<B: Kernels> FlowHead<B> {
    pub fn load(loader: &Loader<B>, design: &Design, flow: &FlowDesign) -> Result<Self> {
        let (width, linear) = (flow.expert.width, |name: &str, inputs, outputs| {
            Linear::load(loader, name, inputs, outputs, true)
        });
        let (state_width, time_name, time_inputs) = match flow.kind {
            FlowKind::SmolVla => (Some(design.language.sizes.width), "action_time_mlp", 2 * width),
            FlowKind::Pi0 => (Some(width), "action_time_mlp", 2 * width),
            FlowKind::Pi05 => (None, "time_mlp", width),
        };
        Ok(Self {
            design: flow.clone(),
            language: Language::load(loader, &design.language)?,
            expert: Decoder::load(&loader.scope(&flow.expert_prefix), &flow.expert)?,
            cache: KvCache::new(&design.language.sizes, loader),
            state_in: state_width
                .map(|outputs| linear("state_proj", flow.padded_state_size, outputs))
                .transpose()?,
            action_in: linear("action_in_proj", flow.padded_action_size, width)?,
            time_mlp: [
                linear(&format!("{time_name}_in"), time_inputs, width)?,
                linear(&format!("{time_name}_out"), width, width)?,
            ],
            action_out: linear("action_out_proj", width, flow.padded_action_size)?,
            prefix: None,
            prepared_steps: 0,
        })
    }

    /// All sines, then all cosines, of periods that rise geometrically.
    fn time_embedding(&self, step: usize, steps: usize) -> Vec<f32> {
        let time = 1.0 - step as f64 / steps as f64;
        let (half, (shortest, longest)) = (self.design.expert.width / 2, self.design.periods);
        let angles = (0..half).map(|index| {
            TAU * time / (shortest * (longest / shortest).powf(index as f64 / (half - 1) as f64))
        });
        angles.clone().map(f64::sin).chain(angles.map(f64::cos)).map(|value| value as f32).collect()
    }

    fn expert_pass(&self, prefix: &Prefix<B>, chunk: usize) -> Pass<B> {
        let tokens = chunk + usize::from(prefix.state.is_some());
        let seeing_all = match self.design.kind {
            FlowKind::SmolVla => 0..0,
            FlowKind::Pi0 => 1..tokens,
            FlowKind::Pi05 => 0..tokens,
        };
        let (first_position, keys) = (prefix.tokens - prefix.padding.len(), prefix.tokens + tokens);
        let causal = Mask::causal(prefix.tokens..keys).with_padding(prefix.padding.clone());
        let mask = causal.clone().with_block(seeing_all, keys);
        let prefix_view = || self.expert.view(0..tokens, causal.with_block(0..tokens, prefix.tokens));
        Pass {
            prefix_view: (self.design.expert.self_attention_every > 1).then(prefix_view),
            packed_prefixes: (0..self.design.expert.layers)
                .map(|_| Default::default())
                .collect::<Vec<_>>()
                .into(),
            ..Pass::new(self.expert.view(first_position..first_position + tokens, mask), prefix.tokens)
        }
    }
}

impl<B: Kernels> Head<B> for FlowHead<B> {
    fn prepare(&mut self, design: &Design, device: &B::Device) {
        let steps = design.knobs.denoise_steps;
        if self.design.kind != FlowKind::Pi05 || self.prepared_steps == steps {
            return;
        }
        let times = (0..steps).flat_map(|step| self.time_embedding(step, steps)).collect();
        let [time_in, time_out] = &self.time_mlp;
        let hidden =
            time_in.feeding_product(upload(times, self.design.expert.width, device), Activation::Silu);
        self.expert.prepare_norms(&time_out.feeding_product(hidden, Activation::Silu));
        self.prepared_steps = steps;
    }

    fn caches(&mut self) -> Vec<&mut KvCache<B>> {
        vec![&mut self.cache]
    }

    fn prefill(&mut self, inputs: Inputs<B>, design: &Design) -> Result<usize> {
        let Inputs { prompt, ids, images, state, noise } = inputs;
        let (decoder, is_smolvla) = (&self.language.decoder, self.design.kind == FlowKind::SmolVla);
        let gain = (decoder.sizes.width as f32).sqrt();
        let state = self.state_in.as_ref().zip(state).map(|(layer, state)| layer.forward(state));
        let (prefix_state, expert_state) = if is_smolvla { (state, None) } else { (None, state) };
        let state_tokens = usize::from(prefix_state.is_some());

        let images = images.into_iter().map(|image| if is_smolvla { B::scale(image, gain) } else { image });
        let places = prompt.image_places.iter().copied().chain(std::iter::repeat(prompt.ids.len()));
        let sequence = splice(
            B::scale(self.language.embedding.forward(ids), gain),
            places.zip(images.chain(prefix_state)),
        );
        let tokens = sequence.dims()[0];
        let padding = prompt.image_places.len() * design.vision.tokens_per_image() + prompt.unpadded_tokens
            ..tokens - state_tokens;

        // Images and text see one another; only the state sees the state.
        let mask =
            Mask::causal(0..tokens).with_block(0..padding.end, padding.end).with_padding(padding.clone());
        let pass = Pass::new(decoder.view((0..tokens).map(|index| index.min(padding.start)), mask), 0);
        self.cache.reserve(tokens + design.knobs.chunk + 1);
        decoder.forward(sequence, &pass, Some(&mut self.cache), Keep::CacheOnly);
        self.prefix = Some(Prefix {
            tokens,
            padding,
            state: expert_state,
            noise: noise.context("the flow has no noise to start from")?,
        });
        Ok(tokens)
    }

    fn decode(
        &mut self,
        design: &Design,
        output: &mut Prediction,
        _: &mut dyn StageSink,
    ) -> Result<Option<Tensor<B, 2>>> {
        let prefix = self.prefix.take().context("decode ran before prefill")?;
        let (chunk, steps, width) =
            (design.knobs.chunk, design.knobs.denoise_steps, self.design.expert.width);
        self.expert.project_prefix(&mut self.cache, prefix.tokens);
        let mut pass = self.expert_pass(&prefix, chunk);
        let mut actions = prefix.noise;
        let ([time_in, time_out], device) = (&self.time_mlp, actions.device());
        for step in 0..steps {
            pass.step = step;
            let mut rows = self.action_in.forward(actions.clone());
            if self.design.kind != FlowKind::Pi05 {
                let time = upload(self.time_embedding(step, steps).repeat(chunk), width, &device);
                rows =
                    time_out.forward(time_in.feeding_product(B::join(vec![rows, time], 1), Activation::Silu));
            }
            let rows = B::join(prefix.state.iter().cloned().chain([rows]).collect(), 0);
            let tokens = rows.dims()[0];
            let hidden = self.expert.forward(rows, &pass, Some(&mut self.cache), Keep::AllRows);
            let velocity = self.action_out.forward(B::view(&hidden, 0, tokens - chunk..tokens));
            actions = Residual::plus(actions, B::scale(velocity, -1.0 / steps as f32), None).sum();
        }
        output.counts.decode_passes = steps;
        output.counts.kv_cache_bytes = Some(self.cache.bytes_for(prefix.tokens));
        Ok(Some(actions))
    }
}
