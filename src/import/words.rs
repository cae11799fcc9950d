//! The words that tell how a call ended.

use super::names::is_among;
use crate::schema::Status;

pub const FAILURES: &str = "error errors err failed fail fails failure failures exception refused timeout timeouts \
    timedout aborted abort cancelled canceled crashed crash fatal critical unavailable unreachable rejected denied \
    disconnected traceback nok fault";
/// These are also said of things other than the call, such as a camera's frames.
pub const SETBACKS: &str = "dropped drops drop lost missed misses skipped stale invalid expired exceeded fallback \
    bad unable cannot retry retrying";
pub const SUCCESSES: &str = "ok okay success successful succeeded good done completed complete passed pass valid fine finished nominal";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Success,
    Failure(Status),
    Setback,
    Neutral,
}

/// `TimeoutError` becomes `timeout error`.
pub fn lower_case_words(text: &str) -> String {
    let mut spaced = String::new();
    for (previous, c) in std::iter::once(' ').chain(text.chars()).zip(text.chars()) {
        if previous.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
    }
    spaced
}

/// What a cell or a line says, taken as a whole. A word that is tied to a number, as in `error=#`, only names it.
pub fn tone(text: &str) -> Tone {
    let spaced = lower_case_words(text)
        .replace("timed out", "timeout")
        .replace("time-out", "timeout")
        .replace("timed_out", "timeout");
    let free_words = spaced.split(' ').filter(|token| !token.ends_with("=#"));
    let words: Vec<&str> = free_words
        .flat_map(|token| token.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
        .collect();
    let mut tone = Tone::Neutral;
    for (place, word) in words.iter().enumerate() {
        let is_negated = place > 0 && is_among(words[place - 1], "no not without 0 zero");
        let own = match (is_among(word, FAILURES), is_among(word, SETBACKS), is_among(word, SUCCESSES)) {
            (true, ..) | (_, true, _) if is_negated => Tone::Success,
            (true, ..) if word.starts_with("time") => Tone::Failure(Status::Timeout),
            (true, ..) => Tone::Failure(Status::Error),
            (_, true, _) => Tone::Setback,
            (.., true) if is_negated => Tone::Failure(Status::Error),
            (.., true) => Tone::Success,
            _ if is_negated && is_among(word, "reply response answer action") => Tone::Setback,
            _ => continue,
        };
        tone = match (tone, own) {
            (Tone::Failure(_), _) | (Tone::Setback, Tone::Success) => tone,
            _ => own,
        };
    }
    tone
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_word_sets_the_tone_unless_it_is_negated_or_names_a_number() {
        for (text, expected) in [
            ("no error", Tone::Success),
            ("not ok", Tone::Failure(Status::Error)),
            ("done, but ConnectionRefusedError", Tone::Failure(Status::Error)),
            ("the request timed out", Tone::Failure(Status::Timeout)),
            ("DEADLINE_EXCEEDED", Tone::Setback),
            ("inference took #t error=# dropped=#", Tone::Neutral),
        ] {
            assert_eq!(tone(text), expected, "{text}");
        }
    }
}
