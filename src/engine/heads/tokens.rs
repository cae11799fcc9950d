//! Token by token: greedy, or speculative by Jacobi iteration, which gives the same tokens.

use anyhow::{Context, Result, bail};
use burn::prelude::Tensor;

use super::{Head, Inputs, Language, splice};
use crate::engine::design::{Design, HeadDesign};
use crate::engine::kernels::{Kernels, Mask};
use crate::engine::layers::{Keep, KvCache, Linear, Pass, upload_ids};
use crate::engine::weights::Loader;
use crate::schema::{Decoding, Field, Mark, Output, StageSink};

/// With the token before them, the drafts fit in one tile of the CPU's multiply.
const DRAFT_TOKENS: usize = 5;

/// The language model with its cache, on one device.
struct Speaker<B: Kernels> {
    language: Language<B>,
    output_layer: Linear<B>,
    cache: KvCache<B>,
    device: B::Device,
}

impl<B: Kernels> Speaker<B> {
    fn load(loader: &Loader<B>, design: &Design) -> Result<Self> {
        let HeadDesign::Tokens { output_layer } = &design.head else {
            bail!("{} does not decode tokens", design.family)
        };
        let language = &design.language;
        Ok(Self {
            language: Language::load(loader, language)?,
            output_layer: Linear::load(
                loader,
                output_layer,
                language.sizes.width,
                language.vocabulary,
                false,
            )?,
            cache: KvCache::new(&language.sizes, loader.device),
            device: loader.device.clone(),
        })
    }

    /// Appends `rows` to the sequence at `at`, and returns the best token after each row that is kept.
    /// The first of those is generated token number `generated`.
    fn extend(
        &mut self,
        rows: Tensor<B, 2>,
        at: usize,
        keep: Keep,
        generated: usize,
        design: &Design,
    ) -> Result<Vec<u32>> {
        let (decoder, positions) = (&self.language.decoder, at..at + rows.dims()[0]);
        let pass = Pass::new(decoder.view(positions.clone(), Mask::causal(positions)), at);
        let logits = self.output_layer.forward(decoder.forward(rows, &pass, Some(&mut self.cache), keep));
        let best = |row: usize| {
            let allowed = design.readout.allowed_ids(generated + row, design.knobs.action_tokens);
            let allowed = allowed.unwrap_or(0..design.language.vocabulary as u32);
            logits.clone().narrow(0, row, 1).narrow(1, allowed.start as usize, allowed.len()).argmax(1)
                + allowed.start
        };
        // An overflow in any layer reaches every logit, and argmax would still name a token.
        let is_spoilt = logits.clone().narrow(1, 0, 1).is_nan();
        let best = Tensor::cat((0..logits.dims()[0]).map(best).collect(), 0).mask_fill(is_spoilt, -1);
        let tokens: Option<_> = best.try_into_data()?.iter::<i64>().map(|id| id.try_into().ok()).collect();
        tokens.context("the logits are not finite; check the weights, or try a wider --precision")
    }
}

pub struct TokenHead<B: Kernels> {
    prefiller: Speaker<B>,
    /// A second instance that takes over the cache after prefill.
    decoder: Option<Speaker<B>>,
    draft_tokens: usize,
    prompt_tokens: usize,
    tokens: Vec<u32>,
}

impl<B: Kernels> TokenHead<B> {
    pub fn load(loader: &Loader<B>, design: &Design, decoding: Decoding) -> Result<Self> {
        let draft_tokens = if decoding == Decoding::Speculative { DRAFT_TOKENS } else { 0 };
        Ok(Self {
            prefiller: Speaker::load(loader, design)?,
            decoder: None,
            draft_tokens,
            prompt_tokens: 0,
            tokens: Vec::new(),
        })
    }

    pub fn decoding_with(self, loader: &Loader<B>, design: &Design) -> Result<Self> {
        Ok(Self { decoder: Some(Speaker::load(loader, design)?), ..self })
    }
}

impl<B: Kernels> Head<B> for TokenHead<B> {
    fn prefill(&mut self, inputs: Inputs<B>, design: &Design) -> Result<usize> {
        let text = self.prefiller.language.embedding.forward(inputs.ids);
        let sequence = splice(text, inputs.prompt.image_places.iter().copied().zip(inputs.images));
        self.prompt_tokens = sequence.dims()[0];
        self.prefiller.cache.reserve(self.prompt_tokens + design.knobs.action_tokens);
        self.tokens = self.prefiller.extend(sequence, 0, Keep::LastRow, 0, design)?;
        Ok(self.prompt_tokens)
    }

    fn decode(
        &mut self,
        design: &Design,
        output: &mut Output,
        stages: &mut dyn StageSink,
    ) -> Result<Option<Tensor<B, 2>>> {
        let (count, mut tokens) = (design.knobs.action_tokens, std::mem::take(&mut self.tokens));
        if let Some(decoder) = &mut self.decoder {
            decoder.cache.reserve(self.prompt_tokens + count);
            self.prefiller.cache.hand_over(&mut decoder.cache, self.prompt_tokens)?;
            B::sync(&decoder.device)?;
            stages.mark(Mark::CacheHandedOver);
        }
        let speaker = self.decoder.as_mut().unwrap_or(&mut self.prefiller);
        // Drafts come only from this step's earlier passes, so a repeat cannot draft from itself.
        let (mut drafts, mut passes, mut drafted) = (Vec::new(), 0, 0);
        while let Some(&last) = tokens.last().filter(|_| tokens.len() < count) {
            drafts.resize(
                self.draft_tokens.min(count - tokens.len() - 1),
                drafts.last().copied().unwrap_or(last),
            );
            let rows = speaker
                .language
                .embedding
                .forward(upload_ids(&[&[last], &drafts[..]].concat(), &speaker.device));
            let best = speaker.extend(
                rows,
                self.prompt_tokens + tokens.len() - 1,
                Keep::AllRows,
                tokens.len(),
                design,
            )?;
            // A token is right when every draft before it was; the cache rows of the others are overwritten.
            let is_accepted = |(draft, best): &(&u32, &u32)| draft == best && !design.knobs.rejects_drafts;
            let right = 1 + drafts.iter().zip(&best).take_while(is_accepted).count();
            (passes, drafted) = (passes + 1, drafted + drafts.len());
            tokens.extend(&best[..right]);
            drafts = best[right..].to_vec();
            stages.mark(Mark::NewTokens);
        }
        let readings = &mut output.readings;
        readings[Field::DecodeTokens] = Some((count - 1) as f64);
        readings[Field::DecodePasses] = Some(passes as f64);
        readings[Field::DraftAcceptance] =
            (drafted > 0).then(|| (count - 1 - passes) as f64 / drafted as f64);
        readings.set_mb(Field::KvCacheMb, speaker.cache.bytes_for(self.prompt_tokens + count - 1));
        output.tokens = tokens;
        Ok(None)
    }
}
