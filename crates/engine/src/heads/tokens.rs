//! Token by token: greedy, or speculative by Jacobi iteration, which gives the same tokens.

use anyhow::{Context, Result, bail};
use burn::prelude::{Int, Tensor};
use burn::tensor::Transaction;

use super::{Head, Inputs, Language, splice};
use crate::design::{Design, HeadDesign};
use crate::kernels::{Kernels, Mask};
use crate::layers::{Keep, KvCache, Linear, Pass, upload_ids};
use crate::weights::Loader;
use crate::{Decoding, Mark, Prediction, StageSink};

/// With the token before them, the drafts fit in one tile of the CPU's multiply.
const DRAFT_TOKENS: usize = 5;

/// One id, on the device.
type Token<B> = Tensor<B, 1, Int>;

/// The language model with its cache, on one device.
struct TokenModel<B: Kernels> {
    language: Language<B>,
    output_layer: Linear<B>,
    cache: KvCache<B>,
    device: B::Device,
}

impl<B: Kernels> TokenModel<B> {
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
            cache: KvCache::new(&language.sizes, loader),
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
    ) -> Vec<Token<B>> {
        let (decoder, positions) = (&self.language.decoder, at..at + rows.dims()[0]);
        let pass = Pass::new(decoder.view(positions.clone(), Mask::causal(positions)), at);
        let logits = self.output_layer.forward(decoder.forward(rows, &pass, Some(&mut self.cache), keep));
        let best = |row: usize| {
            let allowed = design.readout.allowed_ids(generated + row, design.knobs.action_tokens);
            let allowed = allowed.unwrap_or(0..design.language.vocabulary as u32);
            B::best_token(B::view(&logits, 0, row..row + 1), allowed.start as usize..allowed.end as usize)
        };
        (0..logits.dims()[0]).map(best).collect()
    }

    /// Each token feeds the next pass on the device, unless a `followed` one does. All are read at the end.
    fn decode_greedily(
        &mut self,
        first: Token<B>,
        followed: &[u32],
        prompt_tokens: usize,
        design: &Design,
        stages: &mut dyn StageSink,
    ) -> Result<Decoded> {
        let mut tokens = vec![first];
        for generated in 1..design.knobs.action_tokens {
            let last = match followed.get(generated - 1) {
                Some(&id) => upload_ids(&[id], &self.device),
                None => tokens[generated - 1].clone(),
            };
            let row = self.language.embedding.forward(last);
            tokens.extend(self.extend(row, prompt_tokens + generated - 1, Keep::AllRows, generated, design));
            // A token that is only queued has no time yet.
            if !B::IS_ASYNCHRONOUS {
                stages.mark(Mark::NewTokens);
            }
        }
        Ok(Decoded { passes: tokens.len() - 1, drafted: 0, tokens: read(tokens)? })
    }

    /// Drafts come only from this step's earlier passes, so a repeat cannot draft from itself.
    fn decode_speculatively(
        &mut self,
        first: Token<B>,
        prompt_tokens: usize,
        design: &Design,
        stages: &mut dyn StageSink,
    ) -> Result<Decoded> {
        let (count, mut tokens) = (design.knobs.action_tokens, read(vec![first])?);
        let (mut drafts, mut passes, mut drafted) = (Vec::new(), 0, 0);
        while let Some(&last) = tokens.last().filter(|_| tokens.len() < count) {
            drafts.resize(DRAFT_TOKENS.min(count - tokens.len() - 1), drafts.last().copied().unwrap_or(last));
            let rows =
                self.language.embedding.forward(upload_ids(&[&[last], &drafts[..]].concat(), &self.device));
            let best = read(self.extend(
                rows,
                prompt_tokens + tokens.len() - 1,
                Keep::AllRows,
                tokens.len(),
                design,
            ))?;
            // A token is right when every draft before it was; the cache rows of the others are overwritten.
            let right = 1 + drafts.iter().zip(&best).take_while(|(draft, best)| draft == best).count();
            (passes, drafted) = (passes + 1, drafted + drafts.len());
            tokens.extend(&best[..right]);
            drafts = best[right..].to_vec();
            stages.mark(Mark::NewTokens);
        }
        Ok(Decoded { tokens, passes, drafted })
    }
}

struct Decoded {
    tokens: Vec<u32>,
    passes: usize,
    drafted: usize,
}

/// Waits for the device once.
fn read<B: Kernels>(tokens: Vec<Token<B>>) -> Result<Vec<u32>> {
    let found = tokens.into_iter().fold(Transaction::default(), Transaction::register).try_execute()?;
    let ids: Option<_> =
        found.iter().flat_map(|data| data.iter::<i64>()).map(|id| id.try_into().ok()).collect();
    ids.context("the logits are not finite; check the weights, or try a higher --precision")
}

pub struct TokenHead<B: Kernels> {
    prefiller: TokenModel<B>,
    /// A second instance that takes over the cache after prefill.
    decoder: Option<TokenModel<B>>,
    decoding: Decoding,
    prompt_tokens: usize,
    first_token: Option<Token<B>>,
    followed: Vec<u32>,
}

impl<B: Kernels> TokenHead<B> {
    pub fn load(loader: &Loader<B>, design: &Design, decoding: Decoding) -> Result<Self> {
        Ok(Self {
            prefiller: TokenModel::load(loader, design)?,
            decoder: None,
            decoding,
            prompt_tokens: 0,
            first_token: None,
            followed: Vec::new(),
        })
    }

    pub fn decoding_with(self, loader: &Loader<B>, design: &Design) -> Result<Self> {
        Ok(Self { decoder: Some(TokenModel::load(loader, design)?), ..self })
    }
}

impl<B: Kernels> Head<B> for TokenHead<B> {
    fn prefill(&mut self, inputs: Inputs<B>, design: &Design) -> Result<usize> {
        let text = self.prefiller.language.embedding.forward(inputs.ids);
        let sequence = splice(text, inputs.prompt.image_places.iter().copied().zip(inputs.images));
        self.prompt_tokens = sequence.dims()[0];
        self.prefiller.cache.reserve(self.prompt_tokens + design.knobs.action_tokens);
        self.first_token = self.prefiller.extend(sequence, 0, Keep::LastRow, 0, design).pop();
        Ok(self.prompt_tokens)
    }

    fn decode(
        &mut self,
        design: &Design,
        output: &mut Prediction,
        stages: &mut dyn StageSink,
    ) -> Result<Option<Tensor<B, 2>>> {
        let count = design.knobs.action_tokens;
        let mut first = self.first_token.take().context("decode ran before prefill")?;
        if let Some(decoder) = &mut self.decoder {
            decoder.cache.reserve(self.prompt_tokens + count);
            self.prefiller.cache.hand_over(&mut decoder.cache, self.prompt_tokens)?;
            first = upload_ids(&read(vec![first])?, &decoder.device);
            B::sync(&decoder.device)?;
            stages.mark(Mark::CacheHandedOver);
        }
        let model = self.decoder.as_mut().unwrap_or(&mut self.prefiller);
        let Decoded { tokens, passes, drafted } = match self.decoding {
            Decoding::Greedy => {
                model.decode_greedily(first, &self.followed, self.prompt_tokens, design, stages)?
            }
            Decoding::Speculative => model.decode_speculatively(first, self.prompt_tokens, design, stages)?,
        };
        let counts = &mut output.counts;
        counts.decode_tokens = Some(count - 1);
        counts.decode_passes = passes;
        counts.draft_acceptance = (drafted > 0).then(|| (count - 1 - passes) as f64 / drafted as f64);
        counts.kv_cache_bytes = Some(model.cache.bytes_for(self.prompt_tokens + count - 1));
        output.tokens = tokens;
        Ok(None)
    }

    fn caches(&mut self) -> Vec<&mut KvCache<B>> {
        [&mut self.prefiller].into_iter().chain(&mut self.decoder).map(|model| &mut model.cache).collect()
    }

    fn follow_tokens(&mut self, tokens: Vec<u32>) {
        self.followed = tokens;
    }
}
