//! What a policy is given and what it gives back.

use super::{PolicyInfo, Readings, Status};

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// The prompt's token ids, without padding.
    pub input_ids: Vec<u32>,
    /// The generated token ids.
    pub tokens: Vec<u32>,
    /// The generated text, for a model that does not act.
    pub text: Option<String>,
    /// One row for each time step of the chunk.
    pub actions: Vec<Vec<f64>>,
    /// What only the policy knows: token counts, device memory, or times from a clock nearer the work.
    pub readings: Readings,
}

/// One step outside a sweep, with its times among the output's readings.
#[derive(Clone, Debug)]
pub struct Action {
    pub policy: PolicyInfo,
    pub instruction: String,
    pub output: Output,
}

/// Why a step gave no actions.
#[derive(Clone, Debug)]
pub struct StepFailure {
    pub status: Status,
    pub message: String,
    /// The policy is out of reach, rather than unhappy with this one input.
    pub lost: bool,
}

impl From<anyhow::Error> for StepFailure {
    fn from(error: anyhow::Error) -> Self {
        Self { status: Status::Error, message: format!("{error:#}"), lost: false }
    }
}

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

/// The stand-in for an unknown tokenizer: a token for each word, mark or non-Latin character.
pub struct WordCounter;

impl TokenCounter for WordCounter {
    fn instruction_tokens(&self, instruction: &str) -> anyhow::Result<usize> {
        let is_word_part = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
        let words = instruction.split(|c| !is_word_part(c)).filter(|word| !word.is_empty()).count();
        Ok(words + instruction.chars().filter(|&c| !is_word_part(c) && !c.is_whitespace()).count())
    }
}
