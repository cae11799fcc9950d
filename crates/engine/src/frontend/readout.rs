//! Which tokens a model may generate, and what its outputs mean.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{Scaling, Vocabulary};
use crate::Prediction;

/// OpenVLA's actions overwrite the last ids of Llama's 32,000.
pub const ACTION_IDS_END: u32 = 32_000;
const TEXT_BINS: u32 = 512;

/// VLA-0's actions as text, at their longest: a space and three digits for each number, then the end token.
#[derive(Clone, Copy, Debug)]
pub struct NumberGrammar {
    space: u32,
    zero: u32,
    end: u32,
}

impl NumberGrammar {
    pub const TOKENS_PER_NUMBER: usize = 4;

    pub fn new(vocabulary: &Vocabulary) -> Result<Self> {
        let zero = vocabulary.id("0")?;
        ensure!(vocabulary.id("9")? == zero + 9, "this tokenizer's digits are not ten ids in a row");
        Ok(Self { space: vocabulary.id("Ġ")?, zero, end: vocabulary.id("<end_of_utterance>")? })
    }
}

#[derive(Clone, Debug)]
pub enum Readout {
    /// A token for each dimension, naming one of `edges - 1` bins. Seeded weights are held to the action ids.
    Bins {
        edges: u32,
        only_action_ids: bool,
    },
    Numbers(NumberGrammar),
    /// The model speaks, and does not act.
    Text,
    /// The network's own values.
    Values,
}

impl Readout {
    /// The ids allowed at `position` of `count` generated tokens; `None` for all.
    pub fn allowed_ids(&self, position: usize, count: usize) -> Option<Range<u32>> {
        match *self {
            Self::Bins { edges, only_action_ids: true } => Some(ACTION_IDS_END - edges..ACTION_IDS_END),
            Self::Numbers(NumberGrammar { space, zero, end }) => {
                Some(match position % NumberGrammar::TOKENS_PER_NUMBER {
                    0 if position + 1 == count => end..end + 1,
                    0 => space..space + 1,
                    1 => zero..zero + TEXT_BINS / 100,
                    _ => zero..zero + 10,
                })
            }
            _ => None,
        }
    }

    /// Fills in the actions or the text from the output's tokens.
    pub fn interpret(
        &self,
        output: &mut Prediction,
        actions: &Scaling,
        vocabulary: &Vocabulary,
    ) -> Result<()> {
        let centre = |bin: u32, bins: u32| -1.0 + f64::from(2 * bin + 1) / f64::from(bins);
        let normalised: Vec<f64> = match *self {
            Self::Bins { edges, .. } => output
                .tokens
                .iter()
                .map(|&id| centre((ACTION_IDS_END - 1).saturating_sub(id).min(edges - 2), edges - 1))
                .collect(),
            Self::Numbers(NumberGrammar { zero, .. }) => {
                let number =
                    |tokens: &[u32]| tokens[1..].iter().fold(0, |number, digit| 10 * number + (digit - zero));
                output
                    .tokens
                    .chunks_exact(NumberGrammar::TOKENS_PER_NUMBER)
                    .map(|tokens| centre(number(tokens), TEXT_BINS))
                    .collect()
            }
            Self::Text => return vocabulary.decode(&output.tokens).map(|text| output.text = Some(text)),
            Self::Values => return Ok(()),
        };
        output.actions =
            normalised.chunks(actions.size()).map(|row| actions.restore(row.iter().copied())).collect();
        Ok(())
    }
}
