//! One printed line, taken apart into its stamp, its named values and its wording.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::dates::STAMP;
use super::names::{TimeUnit, is_among};
use super::numbers::{is_missing, parse_flag};
use super::words::{FAILURES, SETBACKS};

/// What stands for a time in a wording. Any other number is `#`.
pub const TIME_MASK: &str = "#t";
/// Words that join a name to its number.
const FILLERS: &str = "took takes in is was";
/// A line with more is a dump of an array, which holds no time.
pub const MOST_VALUES_OF_A_LINE: usize = 200;
const QUIET_LEVELS: &str = "trace debug info notice warn warning";

/// A number with any letters after it, or a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?:[-+]?[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?:\w+(?:\.\w+)*)?";
    Regex::new(&format!(r"#N/A|{number}|\w+(?:[-./]\w+)*|[✗✘❌×]")).expect("the pattern is valid")
});

#[derive(Debug, PartialEq)]
pub struct Value {
    /// It ends in `_ms` for a time with a unit.
    pub name: String,
    pub text: String,
}

pub struct Line {
    pub values: Vec<Value>,
    /// The line with its numbers masked, and without its stamp, its punctuation and a harmless level.
    pub wording: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    Number,
    Time(TimeUnit),
    /// Digits that measure nothing, as in a hash.
    Other,
}

struct Token<'a> {
    /// What stands between it and the token before, without spaces.
    gap: &'a str,
    text: &'a str,
    kind: Kind,
    /// The letters after a number, such as `hz`.
    suffix: &'a str,
}

impl Token<'_> {
    fn is_tied_to_a_name(&self) -> bool {
        self.gap.contains(['=', ':']) && !self.gap.contains([']', ')'])
    }

    fn follows_closely(&self) -> bool {
        self.gap.is_empty()
    }
}

fn tokens(line: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut end): (Vec<Token>, usize) = (Vec::new(), 0);
    for found in TOKEN.find_iter(line) {
        let (gap, text) = (line[end..found.start()].trim(), found.as_str());
        end = found.end();
        let digits = text.trim_end_matches(char::is_alphabetic);
        let suffix = &text[digits.len()..];
        let unit_in = |word: &str| TimeUnit::named(&word.to_lowercase());
        let is_number =
            digits.ends_with(|c: char| c.is_ascii_digit()) && digits.replace(',', "").parse::<f64>().is_ok();
        if let Some(last) = tokens
            .last_mut()
            .filter(|last| last.kind == Kind::Number && last.suffix.is_empty() && gap.is_empty())
        {
            // In `0.02 msec=17`, the word is the next value's name.
            if let Some(unit) = unit_in(text).filter(|_| !line[end..].starts_with('=')) {
                last.kind = Kind::Time(unit);
                continue;
            } else if is_among(&text.to_lowercase(), "hz fps") {
                last.suffix = text;
                continue;
            }
        }
        tokens.push(if is_number {
            Token { gap, text: digits, kind: unit_in(suffix).map_or(Kind::Number, Kind::Time), suffix }
        } else if ["nan", "inf", "#n/a"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            Token { gap, text, kind: Kind::Number, suffix: "" }
        } else if text.starts_with(char::is_numeric) || text.matches(char::is_numeric).count() > 1 {
            Token { gap, text, kind: Kind::Other, suffix: "" }
        } else {
            Token { gap, text, kind: Kind::Word, suffix: "" }
        });
    }
    tokens
}

/// Whether the names follow the times, as in `9.0ms resize, 22.4ms inference`.
fn names_follow(tokens: &[Token]) -> bool {
    let times: Vec<usize> =
        (0..tokens.len()).filter(|&at| matches!(tokens[at].kind, Kind::Time(_))).collect();
    let has_name_after = |&at: &usize| {
        let is_word =
            tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Word && next.follows_closely());
        is_word && !tokens.get(at + 2).is_some_and(Token::is_tied_to_a_name)
    };
    let lacks_name_before = |&at: &usize| at == 0 || !tokens[at].follows_closely();
    times.len() > 1 && times.iter().all(has_name_after) && times.iter().any(lacks_name_before)
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970.
fn is_epoch(digits: &str) -> bool {
    let whole = digits.split('.').next().unwrap_or("");
    [10, 13, 16, 19].contains(&whole.len()) && whole.starts_with(['1', '2'])
}

/// The state of reading one line from left to right.
#[derive(Default)]
struct Parser {
    values: Vec<Value>,
    wording: Vec<String>,
    /// The words since the last number.
    words: Vec<String>,
    /// The last number's name, if it had no unit.
    counter_name: String,
    copies_of_name: HashMap<String, usize>,
}

impl Line {
    pub fn parse(line: &str) -> Self {
        let mut parser = Parser::default();
        let without_stamps = STAMP.replace_all(line, |stamp: &regex::Captures| {
            parser.add("timestamp".into(), stamp[0].into());
            " | "
        });
        let tokens = tokens(&without_stamps);
        let names_follow = names_follow(&tokens);
        let mut at = 0;
        while at < tokens.len() && parser.values.len() < MOST_VALUES_OF_A_LINE {
            at += parser.read(&tokens, at, names_follow);
        }
        Self { values: parser.values, wording: parser.wording.join(" ") }
    }
}

fn may_tell_of_trouble(word: &str) -> bool {
    is_among(word, FAILURES) || is_among(word, SETBACKS)
}

impl Parser {
    /// Returns the number of tokens that it used.
    fn read(&mut self, tokens: &[Token], at: usize, names_follow: bool) -> usize {
        let (token, lower) = (&tokens[at], tokens[at].text.to_lowercase());
        let word_before = tokens[..at].last().filter(|before| before.kind == Kind::Word);
        let word_after = tokens.get(at + 1).filter(|next| next.kind == Kind::Word && next.follows_closely());
        let word_after = word_after.map(|next| next.text.to_lowercase());
        let is_named = word_before.is_some() && token.is_tied_to_a_name();
        let is_flag = parse_flag(&lower).is_some() || is_missing(&lower);
        // As in `0 dropped`. In `step 12 failed`, the number belongs to the word before it.
        let counts_trouble = !is_named
            && (token.text == "0" || self.words.is_empty() || !token.follows_closely())
            && word_after.as_deref().is_some_and(may_tell_of_trouble);
        match token.kind {
            Kind::Word | Kind::Other if is_named && (token.gap.contains('=') || is_flag) => {
                let name = self.words.pop().unwrap_or_default();
                self.add(name, token.text.into());
                tie(&mut self.wording);
            }
            Kind::Word if is_among(&lower, QUIET_LEVELS) => {}
            Kind::Word => {
                if !is_among(&lower, FILLERS) {
                    self.words.push(token.text.replace('-', "_"));
                }
                self.wording.push(token.text.into());
                return 1;
            }
            Kind::Other => {
                mask(&mut self.wording);
                return 1;
            }
            Kind::Number if is_epoch(token.text) && !is_named => {
                self.add("timestamp".into(), token.text.into())
            }
            Kind::Number if counts_trouble => {
                let name = word_after.unwrap_or_default();
                self.wording.push(format!("{name}=#"));
                self.add(name, token.text.into());
                self.words.clear();
                return 2;
            }
            Kind::Number | Kind::Time(_) => {
                let unit = self.take_unit(token);
                // As in `errors 0` and `error 0.02`. In `error 503`, the word stands by itself.
                let measures_trouble = unit.is_none()
                    && (token.text == "0" || token.text.contains('.'))
                    && word_before.is_some_and(|word| may_tell_of_trouble(&word.text.to_lowercase()));
                if is_named || measures_trouble {
                    tie(&mut self.wording);
                }
                let mut name = match &word_after {
                    Some(word) if names_follow && unit.is_some() => word.clone(),
                    _ => self.name_from_before(is_named && unit.is_none()),
                };
                // A number that opens a line may be a clock or a bare time. A whole one before other text is a counter.
                let may_be_a_time =
                    at == 0 && (tokens.len() == 1 || token.text.contains('.') || unit.is_some());
                if name.is_empty() && !may_be_a_time {
                    name = word_after.filter(|_| at > 0).unwrap_or_else(|| "number".into());
                }
                self.add_number(token, name, unit);
            }
        }
        self.words.clear();
        1
    }

    /// The unit stands after the number, or before it as in `latency (ms): 20`.
    fn take_unit(&mut self, token: &Token) -> Option<TimeUnit> {
        if let Kind::Time(unit) = token.kind {
            return Some(unit);
        }
        let unit = TimeUnit::named(self.words.last()?)?;
        self.words.pop();
        Some(unit)
    }

    /// The last two words, or only the last where it is a key, as in `robot queue=3`.
    fn name_from_before(&mut self, may_be_a_key: bool) -> String {
        match self.words.last() {
            // A counter between a name and its time, as in `inference 12 took 20 ms`, leaves the name standing.
            None => std::mem::take(&mut self.counter_name),
            Some(last) if may_be_a_key && last.len() > 1 && !is_among(last, "rate time") => last.clone(),
            Some(_) => self.words[self.words.len().saturating_sub(2)..].join("_"),
        }
    }

    fn add_number(&mut self, token: &Token, name: String, unit: Option<TimeUnit>) {
        let Some(unit) = unit else {
            let full_name =
                if token.suffix.is_empty() { name.clone() } else { format!("{name}_{}", token.suffix) };
            self.add(full_name, token.text.into());
            self.counter_name = name;
            return mask(&mut self.wording);
        };
        let name = if name.is_empty() { "unnamed".into() } else { name.to_lowercase() };
        self.add(format!("{name}_ms"), format!("{} {}", token.text, unit.symbol()));
        self.wording.push(TIME_MASK.into());
        self.counter_name.clear();
    }

    fn add(&mut self, name: String, text: String) {
        let name = if name.is_empty() { super::names::BARE_COLUMN.into() } else { name };
        let copy = self.copies_of_name.entry(name.clone()).and_modify(|copies| *copies += 1).or_insert(1);
        let (stem, unit) = name.strip_suffix("_ms").map_or((&*name, ""), |stem| (stem, "_ms"));
        let name = if *copy == 1 { name.clone() } else { format!("{stem}_{copy}{unit}") };
        self.values.push(Value { name, text });
    }
}

/// Marks the last word as the name of a value, so that it says nothing by itself.
fn tie(wording: &mut [String]) {
    if let Some(word) = wording.last_mut().filter(|word| !word.ends_with('#')) {
        word.push_str("=#");
    }
}

fn mask(wording: &mut Vec<String>) {
    if !wording.last().is_some_and(|word| word.ends_with('#')) {
        wording.push("#".into());
    }
}
