//! OpenVLA-OFT: one bidirectional pass over the prompt and a placeholder for each action value, then an MLP.

use anyhow::{Context, Result};
use burn::prelude::Tensor;

use super::{Head, Inputs, Language, splice};
use crate::design::Design;
use crate::kernels::{Activation, Kernels, Mask};
use crate::layers::{Keep, Linear, Norm, NormKind, Pass, Residual, upload, upload_ids};
use crate::weights::Loader;
use crate::{Prediction, StageSink};

const END_OF_SEQUENCE_ID: u32 = 2;

pub struct RegressionHead<B: Kernels> {
    language: Language<B>,
    state_projector: Option<[Linear<B>; 2]>,
    /// The input layer, two residual blocks and the output layer.
    layers: Vec<(Norm<B>, Linear<B>)>,
    /// `[chunk, action size x width]`, from prefill.
    read_out: Option<Tensor<B, 2>>,
}

impl<B: Kernels> RegressionHead<B> {
    pub fn load(loader: &Loader<B>, design: &Design) -> Result<Self> {
        let (width, action_size, state_size) =
            (design.language.sizes.width, design.actions.size(), design.state.size());
        let (head, projector) = (loader.scope("action_head.model"), loader.scope("proprio_projector"));
        let layer = |(norm, linear, inputs, outputs)| {
            Ok((
                Norm::load(&head, norm, NormKind::Layer, inputs, 1e-5)?,
                Linear::load(&head, linear, inputs, outputs, true)?,
            ))
        };
        let layers = [
            ("layer_norm1", "fc1", action_size * width, width),
            ("mlp_resnet_blocks.0.ffn.0", "mlp_resnet_blocks.0.ffn.1", width, width),
            ("mlp_resnet_blocks.1.ffn.0", "mlp_resnet_blocks.1.ffn.1", width, width),
            ("layer_norm2", "fc2", width, action_size),
        ];
        let state_layer = |name: &str, inputs: usize| Linear::load(&projector, name, inputs, width, true);
        Ok(Self {
            language: Language::load(loader, &design.language)?,
            state_projector: if state_size > 0 {
                Some([state_layer("fc1", state_size)?, state_layer("fc2", width)?])
            } else {
                None
            },
            layers: layers.into_iter().map(layer).collect::<Result<_>>()?,
            read_out: None,
        })
    }
}

impl<B: Kernels> Head<B> for RegressionHead<B> {
    fn prefill(&mut self, inputs: Inputs<B>, design: &Design) -> Result<usize> {
        let (Language { embedding, decoder }, device) = (&self.language, inputs.ids.device());
        let (width, placeholders) = (decoder.sizes.width, design.knobs.chunk * design.actions.size());
        let state =
            self.state_projector.as_ref().zip(inputs.state).map(|([first, second], state)| {
                second.forward(first.feeding_product(state, Activation::Gelu))
            });
        let ending = [
            upload(vec![0.0; placeholders * width], width, &device),
            embedding.forward(upload_ids(&[END_OF_SEQUENCE_ID], &device)),
        ];
        let after_start = inputs.images.into_iter().chain(state).map(|rows| (1, rows));
        let sequence = splice(
            embedding.forward(inputs.ids),
            after_start.chain(ending.map(|rows| (inputs.prompt.ids.len(), rows))),
        );
        let tokens = sequence.dims()[0];
        let hidden = decoder.forward(
            sequence,
            &Pass::new(decoder.view(0..tokens, Mask::bidirectional(tokens)), 0),
            None,
            Keep::AllRows,
        );
        // The read-out is shifted left by one, as when each position predicts the next token.
        let read_out = B::view(&hidden, 0, tokens - placeholders - 2..tokens - 2);
        self.read_out = Some(read_out.reshape([design.knobs.chunk, design.actions.size() * width]));
        Ok(tokens)
    }

    fn decode(
        &mut self,
        _: &Design,
        output: &mut Prediction,
        _: &mut dyn StageSink,
    ) -> Result<Option<Tensor<B, 2>>> {
        let mut hidden = self.read_out.take().context("decode ran before prefill")?;
        for (index, (norm, linear)) in self.layers.iter().enumerate() {
            let normalised = norm.forward(hidden.clone());
            hidden = match index {
                0 => linear.activated(normalised, Activation::Relu),
                1 | 2 => Residual::plus(hidden, linear.activated(normalised, Activation::Relu), None).sum(),
                _ => linear.forward(normalised),
            };
        }
        output.counts.decode_passes = 1;
        Ok(Some(hidden))
    }
}
