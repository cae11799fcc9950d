//! The three ways to decode. Each owns the language model, and splits its work into prefill and decode.

mod flow;
mod regression;
mod tokens;

use anyhow::Result;
use burn::prelude::{Int, Tensor};

pub use self::tokens::TokenHead;
use super::design::{Design, HeadDesign, LanguageDesign};
use super::frontend::Prompt;
use super::kernels::Kernels;
use super::layers::{Decoder, Embedding, KvCache};
use super::weights::Loader;
use crate::{Decoding, Prediction, StageSink};

/// One step's inputs, on the device.
pub struct Inputs<'a, B: Kernels> {
    pub prompt: &'a Prompt,
    pub ids: Tensor<B, 1, Int>,
    /// Each camera's tokens: those in the prompt, then any masked ones.
    pub images: Vec<Tensor<B, 2>>,
    pub state: Option<Tensor<B, 2>>,
    pub noise: Option<Tensor<B, 2>>,
}

pub trait Head<B: Kernels> {
    /// Works out what depends on the design and on no input, as a deployed runtime does when it loads.
    fn prepare(&mut self, _design: &Design, _device: &B::Device) {}

    fn caches(&mut self) -> Vec<&mut KvCache<B>> {
        Vec::new()
    }

    /// Runs up to the first action token or the finished prefix, and returns the length of the sequence.
    fn prefill(&mut self, inputs: Inputs<B>, design: &Design) -> Result<usize>;

    /// Runs the rest. Tokens and counts go to `output`; any normalised actions are returned.
    fn decode(
        &mut self,
        design: &Design,
        output: &mut Prediction,
        stages: &mut dyn StageSink,
    ) -> Result<Option<Tensor<B, 2>>>;

    /// For a head that decodes greedily: the tokens to feed back in place of its own.
    fn follow_tokens(&mut self, _tokens: Vec<u32>) {}
}

pub fn load<B: Kernels>(loader: &Loader<B>, design: &Design, decoding: Decoding) -> Result<Box<dyn Head<B>>> {
    Ok(match &design.head {
        HeadDesign::Tokens { .. } => Box::new(TokenHead::load(loader, design, decoding)?),
        HeadDesign::Regression => Box::new(regression::RegressionHead::load(loader, design)?),
        HeadDesign::Flow(flow) => Box::new(flow::FlowHead::load(loader, design, flow)?),
    })
}

struct Language<B: Kernels> {
    embedding: Embedding<B>,
    decoder: Decoder<B>,
}

impl<B: Kernels> Language<B> {
    fn load(loader: &Loader<B>, design: &LanguageDesign) -> Result<Self> {
        Ok(Self {
            embedding: Embedding::load(loader, &design.embedding, design.vocabulary, design.sizes.width)?,
            decoder: Decoder::load(&loader.scope(&design.prefix), &design.sizes)?,
        })
    }
}

/// The text's rows with others put in, each before the text row that it names. The places must not fall.
fn splice<B: Kernels>(
    text: Tensor<B, 2>,
    insertions: impl Iterator<Item = (usize, Tensor<B, 2>)>,
) -> Tensor<B, 2> {
    let (mut parts, mut taken) = (Vec::new(), 0);
    let ending = (text.dims()[0], None);
    for (place, rows) in insertions.map(|(place, rows)| (place, Some(rows))).chain([ending]) {
        parts.extend((place > taken).then(|| B::view(&text, 0, taken..place)));
        parts.extend(rows);
        taken = place;
    }
    B::join(parts, 0)
}
