//! Grows a task to a token length with clauses that a person might add.

use anyhow::{Result, ensure};
use rand::Rng;
use rand::seq::SliceRandom;
use vlaprof_verdict::stats::search::first_holding;

use crate::policy::TokenCounter;
use crate::text::escape::excerpt;

/// The words of one language.
struct Phrases {
    clauses: &'static str,
    separator: &'static str,
    /// Endings of falling length, which close the gap that whole clauses leave.
    endings: &'static [&'static str],
}

const ENGLISH: Phrases = Phrases {
    clauses: include_str!("../../assets/clauses.txt"),
    separator: ", ",
    endings: &[
        ", and take as much time as you need",
        ", and tell me when it is done",
        ", and then hold the arm still",
        ", and be careful with it",
        ", and take your time",
        ", and then stop",
        ", then wait",
        ", please",
        " slowly",
        " now",
    ],
};

const CHINESE: Phrases = Phrases {
    clauses: include_str!("../../assets/clauses-zh.txt"),
    separator: "，",
    endings: &["，做完以后告诉我", "，然后停下", "，慢一点", "，谢谢", "吧", "!", "."],
};

pub struct Grower<'a> {
    task: &'a str,
    counter: &'a dyn TokenCounter,
    phrases: &'static Phrases,
    /// In this sample's order, so that a longer variant extends a shorter one.
    clauses: Vec<&'static str>,
}

impl<'a> Grower<'a> {
    pub fn new(task: &'a str, counter: &'a dyn TokenCounter, rng: &mut impl Rng) -> Self {
        let is_chinese = task.chars().any(|c| ('\u{4e00}'..='\u{9fff}').contains(&c));
        let phrases = if is_chinese { &CHINESE } else { &ENGLISH };
        let mut clauses: Vec<&str> = phrases.clauses.lines().collect();
        clauses.shuffle(rng);
        let open_ended = task.trim_end_matches(['.', '。', '!', ' ']);
        Self { task: if open_ended.is_empty() { task } else { open_ended }, counter, phrases, clauses }
    }

    /// The task without its full stop, as every instruction that was not cut begins.
    pub fn task(&self) -> &str {
        self.task
    }

    /// An instruction within one token of `target`, and its token count.
    pub fn grow_to(&self, target: usize) -> Result<(String, usize)> {
        let count = |text: &str| self.counter.instruction_tokens(text);
        let task_tokens = count(self.task)?;
        let mut text = match task_tokens {
            _ if task_tokens == target + 1 => return Ok((self.task.to_owned(), task_tokens)),
            _ if task_tokens > target => self.cut_task(target)?,
            // A clause has at least two tokens with its separator.
            _ => {
                self.longest_within(target, (target - task_tokens) / 2, |clauses| self.with_clauses(clauses))?
            }
        };
        let mut tokens = count(&text)?;
        let mut endings = self.phrases.endings.iter().cycle().take(3 * self.phrases.endings.len());
        while let Some(ending) = endings.next().filter(|_| tokens < target) {
            let longer = format!("{text}{ending}");
            let longer_tokens = count(&longer)?;
            if longer_tokens > tokens && longer_tokens <= target {
                (text, tokens) = (longer, longer_tokens);
            }
        }
        // Under a tokenizer that spells words out, only single marks are short enough.
        for _ in 0..target.saturating_sub(tokens + 1) {
            let longer = format!("{text} .");
            if let Some(longer_tokens) =
                Some(count(&longer)?).filter(|&longer| longer <= target + 1 && tokens + 1 < target)
            {
                (text, tokens) = (longer, longer_tokens);
            }
        }
        ensure!(
            tokens.abs_diff(target) <= 1 && !text.is_empty(),
            "this tokenizer cannot bring {:?} to {target} tokens; choose other --lengths or --instructions",
            excerpt(self.task, 60)
        );
        Ok((text, tokens))
    }

    fn with_clauses(&self, clauses: usize) -> String {
        let parts: Vec<&str> =
            std::iter::once(self.task).chain(self.clauses.iter().copied().cycle().take(clauses)).collect();
        parts.join(self.phrases.separator)
    }

    /// The task's longest start that fits: whole words if there is one, else characters.
    fn cut_task(&self, target: usize) -> Result<String> {
        let ends: Vec<usize> = self.task.char_indices().map(|(at, _)| at).collect();
        let start = self
            .longest_within(target, ends.len() - 1, |characters| self.task[..ends[characters]].to_owned())?;
        let splits_a_word = !self.task[start.len()..].starts_with(' ');
        let whole_words = start
            .rsplit_once(' ')
            .filter(|(_, last)| splits_a_word && last.len() < 24)
            .map_or(&start[..], |(words, _)| words);
        Ok(whole_words.trim_end_matches([',', ' ']).to_owned())
    }

    /// `text_of(n)` for the largest n up to `most` that stays within `target` tokens.
    fn longest_within(
        &self,
        target: usize,
        most: usize,
        text_of: impl Fn(usize) -> String,
    ) -> Result<String> {
        let mut counted = Ok(());
        let too_long = first_holding(0, most + 1, |size| {
            let tokens = self.counter.instruction_tokens(&text_of(size));
            tokens.map_err(|error| counted = Err(error)).is_ok_and(|tokens| tokens > target)
        });
        counted.map(|()| text_of(too_long - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::counter::WordCounter;
    use vlaprof_seeds::stream;

    /// The worst case: a tokenizer that knows no word.
    struct ByteCounter;

    impl TokenCounter for ByteCounter {
        fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
            Ok(instruction.len())
        }
    }

    #[test]
    fn every_length_is_reached_under_any_tokenizer() {
        for counter in [&WordCounter as &dyn TokenCounter, &ByteCounter] {
            for task in [
                "Pick up the red block.",
                "把红色的方块放进碗里",
                "move 2 crêpes near the sponge (slowly), then wave",
            ] {
                let grower = Grower::new(task, counter, &mut stream(1, &[task]));
                for target in (3..150).chain([2000]) {
                    let (text, tokens) = grower.grow_to(target).unwrap();
                    assert_eq!(tokens, counter.instruction_tokens(&text).unwrap());
                    assert!(tokens.abs_diff(target) <= 1, "{text}");
                    assert!(target < 60 || text.starts_with(grower.task()), "{text}");
                }
            }
        }
    }
}
