//! Counts the tokens of a policy whose prompt template is unknown.

use anyhow::{Context, Result};
use vlaprof_engine::hub::Repository;
use vlaprof_engine::{Progress, Vocabulary};

use crate::settings::PolicySettings;

/// Counts tokens as one policy's tokenizer does.
pub trait TokenCounter {
    /// The tokens of the instruction alone.
    fn instruction_tokens(&self, instruction: &str) -> anyhow::Result<usize>;

    /// The tokens of the whole prompt, where the template is known.
    fn input_tokens(
        &self,
        _instruction: &str,
        _state: &[f32],
        _cameras: usize,
    ) -> anyhow::Result<Option<usize>> {
        Ok(None)
    }

    /// Whether the policy is known to cut this prompt short.
    fn cuts(&self, instruction: &str, _state: &[f32], _cameras: usize) -> anyhow::Result<bool> {
        let tokens = self.instruction_tokens(instruction)?;
        Ok(self.truncates_beyond().is_some_and(|limit| tokens > limit))
    }

    /// The instruction length beyond which a policy truncates without saying so.
    fn truncates_beyond(&self) -> Option<usize> {
        None
    }
}

impl TokenCounter for WordCounter {
    fn instruction_tokens(&self, instruction: &str) -> anyhow::Result<usize> {
        let is_word_part = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
        let words = instruction.split(|c| !is_word_part(c)).filter(|word| !word.is_empty()).count();
        Ok(words + instruction.chars().filter(|&c| !is_word_part(c) && !c.is_whitespace()).count())
    }
}

/// The stand-in for an unknown tokenizer: a token for each word, mark or non-Latin character.
pub struct WordCounter;

pub struct InstructionCounter {
    vocabulary: Option<Vocabulary>,
    max_prompt_tokens: Option<usize>,
}

impl InstructionCounter {
    pub fn new(settings: &PolicySettings, progress: &dyn Progress) -> Result<Self> {
        let read = |name: &String| match std::path::Path::new(name) {
            file if file.is_file() => Vocabulary::read(file),
            _ => Vocabulary::read(&Repository::open(name, progress)?.file("tokenizer.json")?),
        };
        let vocabulary =
            settings.tokenizer.as_ref().map(read).transpose().context("cannot use --tokenizer")?;
        Ok(Self { vocabulary, max_prompt_tokens: settings.shapes.max_prompt_tokens })
    }

    pub fn has_tokenizer(&self) -> bool {
        self.vocabulary.is_some()
    }

    pub fn note(&self) -> String {
        match self.vocabulary {
            Some(_) => {
                "The policy's prompt template is unknown, so L_input counts the instruction alone.".into()
            }
            None => {
                "Lengths are approximate: a word or a mark counts as one token. --tokenizer makes them exact."
                    .into()
            }
        }
    }
}

impl TokenCounter for InstructionCounter {
    fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
        self.vocabulary.as_ref().map_or_else(
            || WordCounter.instruction_tokens(instruction),
            |vocabulary| Ok(vocabulary.encode(instruction)?.len()),
        )
    }

    fn input_tokens(&self, instruction: &str, _: &[f32], _: usize) -> Result<Option<usize>> {
        self.instruction_tokens(instruction).map(Some)
    }

    fn truncates_beyond(&self) -> Option<usize> {
        self.max_prompt_tokens
    }
}
