//! Rule 3: every printed line that is not a call counts as a miss.

use std::sync::LazyLock;

use regex::Regex;
use vlaprof_text::escape::excerpt;
use vlaprof_text::number::counted;

use crate::log::{Effect, Unread};
use crate::names::{FAILURE_WORDS, is_among};
use crate::options::flag;

const MOST_DESCRIBED_FORMS: usize = 12;
/// So many lines with longer times than the calls' may be the true calls, however rare they are.
const FEWEST_LINES_OF_A_RIVAL: usize = 10;

/// The lines with the same words.
pub struct Form<'a> {
    pub words: Vec<String>,
    pub example: &'a str,
    pub first_line: u64,
    /// The places of its lines among all lines.
    pub places: Vec<usize>,
    pub longest_ms: Option<f64>,
    pub values: usize,
    /// `--pattern` matches it, and the words are those outside the match.
    pub is_matched: bool,
}

impl Form<'_> {
    /// Whether a word that names no value is in `list`. People print `0 errors` on good lines.
    pub fn has_word(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_among(word, list) && word != "errors")
    }

    /// A regular expression for its words.
    pub fn pattern(&self) -> String {
        let words =
            self.words.iter().map(|word| word.trim_end_matches('=')).filter(|word| !word.starts_with('#'));
        words.map(regex::escape).collect::<Vec<_>>().join(".*")
    }

    /// A regular expression that matches the lines of no other form.
    pub fn pattern_among<'a>(&self, mut all: impl Iterator<Item = &'a Form<'a>>) -> String {
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is valid"));
        let is_unique = |words: Regex| {
            all.all(|other| other.first_line == self.first_line || !words.is_match(other.example))
        };
        if Regex::new(&self.pattern()).is_ok_and(is_unique) {
            return self.pattern();
        }
        format!("^{}$", NUMBER.replace_all(&regex::escape(self.example), "[0-9]+"))
    }
}

/// `is_call` has an entry for each line.
pub fn weigh_others(
    calls: &Form,
    others: &[Form],
    is_call: &[bool],
    pattern: Option<&Regex>,
) -> Option<Unread> {
    let (first_call, last_call) = (is_call.iter().position(|&is| is)?, is_call.iter().rposition(|&is| is)?);
    let ended_the_loop = |form: &Form| form.places[0] > last_call && form.has_word(FAILURE_WORDS);
    // A program prints its greeting and its last words once.
    let counts = |form: &&Form| {
        form.places.len() > 1 || (first_call..=last_call).contains(&form.places[0]) || ended_the_loop(form)
    };
    let mut unread: Vec<&Form> = others.iter().filter(counts).collect();
    let count: usize = unread.iter().map(|form| form.places.len()).sum();
    let is_a_rival = |form: &Form| {
        pattern.is_none()
            && form.places.len() >= FEWEST_LINES_OF_A_RIVAL
            && form.longest_ms > calls.longest_ms
    };
    let is_beyond_counting = unread.iter().any(|form| is_a_rival(form) || ended_the_loop(form));
    unread.sort_by_key(|form| (std::cmp::Reverse(form.places.len()), form.places[0]));
    unread.truncate(MOST_DESCRIBED_FORMS);

    let calls_pattern = pattern.map_or_else(|| calls.pattern(), |pattern| pattern.as_str().into());
    let (mut advice, mut failures) = (Vec::new(), Vec::new());
    for form in unread {
        let own = form.pattern_among(others.iter().chain([calls]));
        let choice = if form.is_matched {
            format!("If they are good calls, give {}.", flag("pattern", &format!(".*(?:{calls_pattern}).*")))
        } else {
            format!("If they say nothing about the calls, give {}.", flag("ignore-lines", &own))
        };
        let (lines, example) = (counted(form.places.len(), "line"), excerpt(form.example, 120));
        advice.push(format!("It has {lines} like line {} ({example:?}). {choice}", form.first_line));
        // The lines that continue another, as in a traceback, are no failures of their own.
        if form.places.iter().any(|&place| place == 0 || is_call[place - 1]) {
            failures.push(own);
        }
    }
    advice.push(if failures.is_empty() || calls_pattern.contains("<error>") {
        "If the rest report failed calls, match them with the group named error in --pattern.".into()
    } else {
        let as_failures = format!("^.*(?<error>{})|{calls_pattern}", failures.join("|"));
        format!("If the rest report failed calls, give {}.", flag("pattern", &as_failures))
    });
    let reason = format!("{} may report calls that failed or were slow", counted(count, "other line"));
    let effect = if is_beyond_counting { Effect::Anything } else { Effect::Misses(count) };
    (count > 0).then(|| Unread::new(effect, reason, advice.join(" ")))
}
