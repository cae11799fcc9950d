//! Text to token ids and back.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokenizers::Tokenizer;
use vlaprof_text::MIB;

/// A tokenizer that never reads a special token out of a user's text, and never pads or truncates by itself.
#[derive(Clone)]
pub struct Vocabulary(Arc<Tokenizer>);

impl Vocabulary {
    /// Trained by `scripts/train_tokenizer.py`, so that every template here has its published token count.
    pub fn embedded() -> Result<Self> {
        Self::parse(include_str!("../../assets/tokenizer.json"))
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&vlaprof_text::read(path, 512 * MIB)?)
            .with_context(|| format!("{} is not a valid tokenizer.json", path.display()))
    }

    fn parse(json: &str) -> Result<Self> {
        let mut tokenizer = vlaprof_text::panics::catch(|| json.parse::<Tokenizer>())
            .map_err(|panic| anyhow!(panic))?
            .map_err(|error| anyhow!(error))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
        tokenizer.set_encode_special_tokens(true);
        Ok(Self(Arc::new(tokenizer)))
    }

    pub fn id(&self, token: &str) -> Result<u32> {
        self.0
            .token_to_id(token)
            .with_context(|| format!("the tokenizer has no token {token:?}; it belongs to another model"))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .0
            .encode_fast(text, false)
            .map_err(|error| anyhow!("cannot tokenize: {error}"))?
            .get_ids()
            .to_vec())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.0.decode(ids, false).map_err(|error| anyhow!("cannot detokenize: {error}"))
    }
}
