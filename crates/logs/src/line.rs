//! One printed line, taken apart into its named values and its form.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::dates::STAMP;
use crate::names::{TimeUnit, is_among};
use crate::numbers::{is_missing, parse_flag, unix_unit};
use crate::table::BARE_COLUMN;

/// The name of a date or a Unix time that has no other.
pub const STAMP_COLUMN: &str = "timestamp";
/// A longer line is a dump of an array.
const MOST_BYTES: usize = 4000;
const MOST_VALUES: usize = 200;
/// Words that join a name to its number.
const FILLERS: &str = "took takes in is was";
/// A call's line is the same at each of these levels.
const QUIET_LEVELS: &str = "trace debug info notice warn warning";

/// A number with any letters after it, or a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?:[-+]?[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?:\w+(?:\.\w+)*)?";
    Regex::new(&format!(r"#N/A|{number}|\w+(?:[-./]\w+)*|[\p{{So}}×--\u{{fffd}}]"))
        .expect("the pattern is valid")
});

#[derive(Default)]
pub struct Line {
    /// Each name and its text. The name of a time ends in `_ms`.
    pub values: Vec<(String, String)>,
    /// The words, with `#` for each value. A word that names a value ends in `=`.
    pub form: Vec<String>,
    /// The longest of its times that have a unit.
    pub longest_ms: Option<f64>,
    /// The words since the last number.
    words: Vec<String>,
    /// The last number's name, if it had no unit.
    counter_name: String,
    copies_of_name: HashMap<String, usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    Number,
    Time(TimeUnit),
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

    fn is_a_close_word(&self) -> bool {
        self.kind == Kind::Word && self.gap.is_empty()
    }
}

fn tokens(line: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut end): (Vec<Token>, usize) = (Vec::new(), 0);
    let unit_in = |word: &str| TimeUnit::named(&word.to_lowercase());
    for found in TOKEN.find_iter(line) {
        let (gap, text) = (line[end..found.start()].trim(), found.as_str());
        end = found.end();
        let digits = text.trim_end_matches(char::is_alphabetic);
        let suffix = &text[digits.len()..];
        let is_a_number = digits.ends_with(|last: char| last.is_ascii_digit())
            && digits.replace(',', "").parse::<f64>().is_ok();
        let is_a_hash =
            !suffix.is_empty() && text.len() > 5 && text.chars().all(|letter| letter.is_ascii_hexdigit());
        let number_before =
            tokens.last_mut().filter(|last| last.kind == Kind::Number && last.suffix.is_empty());
        // In `0.02 msec=17`, the word is the next value's name.
        if let Some(last) = number_before.filter(|_| gap.is_empty() && !line[end..].starts_with('='))
            && (unit_in(text).is_some() || is_among(text, "hz fps"))
        {
            (last.kind, last.suffix) = (unit_in(text).map_or(Kind::Number, Kind::Time), text);
        } else if is_a_number && !is_a_hash {
            let kind = unit_in(suffix).map_or(Kind::Number, Kind::Time);
            tokens.push(Token { gap, text: digits, kind, suffix });
        } else {
            // Digits in a word, as in a hash, change from line to line.
            let is_an_id = text.starts_with(char::is_numeric) || text.matches(char::is_numeric).count() > 1;
            let is_a_value =
                is_among(text, "nan inf #n/a") || (is_an_id && !line[end..].starts_with(['=', ':']));
            tokens.push(Token {
                gap,
                text,
                kind: if is_a_value { Kind::Number } else { Kind::Word },
                suffix: "",
            });
        }
    }
    tokens
}

/// Whether the names follow the times, as in `9.0ms resize, 22.4ms inference`.
fn names_follow(tokens: &[Token]) -> bool {
    let times: Vec<usize> =
        (0..tokens.len()).filter(|&at| matches!(tokens[at].kind, Kind::Time(_))).collect();
    let has_name_after = |&at: &usize| {
        tokens.get(at + 1).is_some_and(Token::is_a_close_word)
            && !tokens.get(at + 2).is_some_and(Token::is_tied_to_a_name)
    };
    times.len() > 1
        && times.iter().all(has_name_after)
        && times.iter().any(|&at| at == 0 || !tokens[at].gap.is_empty())
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let mut line = Self::default();
        let without_stamps =
            STAMP.replace_all(&text[..text.floor_char_boundary(MOST_BYTES)], |stamp: &regex::Captures| {
                line.add(STAMP_COLUMN, stamp[0].into());
                " | "
            });
        let tokens = tokens(&without_stamps);
        let names_follow = names_follow(&tokens);
        for at in 0..tokens.len() {
            if line.values.len() < MOST_VALUES {
                line.read(&tokens, at, names_follow);
            }
        }
        line
    }

    /// Whether it has a time, a stamp or a number with decimals, as no column's name has.
    pub fn has_a_measurement(&self) -> bool {
        self.longest_ms.is_some() || self.values.iter().any(|(_, text)| text.contains(['.', ':']))
    }

    fn read(&mut self, tokens: &[Token], at: usize, names_follow: bool) {
        let token = &tokens[at];
        let is_named = at > 0
            && tokens[at - 1].kind == Kind::Word
            && token.is_tied_to_a_name()
            && !self.words.is_empty();
        if is_named && let Some(name) = self.form.last_mut() {
            name.push('=');
        }
        let is_a_value =
            token.gap.contains('=') || parse_flag(token.text).is_some() || is_missing(token.text);
        match token.kind {
            Kind::Word if is_among(token.text, QUIET_LEVELS) => {}
            Kind::Word if is_named && is_a_value => {
                let name = self.words.pop().unwrap_or_default();
                self.add(&name, token.text.into());
            }
            Kind::Word => {
                if !is_among(token.text, FILLERS) {
                    self.words.push(token.text.replace(['-', '.'], "_"));
                }
                return self.form.push(token.text.into());
            }
            Kind::Number if !is_named && token.text.parse().ok().and_then(unix_unit).is_some() => {
                self.add(STAMP_COLUMN, token.text.into());
            }
            Kind::Number | Kind::Time(_) => {
                let unit = self.take_unit(token);
                let word_after =
                    tokens.get(at + 1).filter(|next| next.is_a_close_word()).map(|next| next.text);
                let mut name = match word_after.filter(|_| names_follow && unit.is_some()) {
                    Some(word) => word.into(),
                    None => self.name_from_before(is_named && token.kind == Kind::Number),
                };
                // A number that opens a line may be a clock or a bare time. A whole one before other text is a counter.
                if name.is_empty() && unit.is_none() {
                    let may_be_a_time = at == 0 && (tokens.len() == 1 || token.text.contains('.'));
                    name = if may_be_a_time {
                        BARE_COLUMN
                    } else {
                        word_after.filter(|_| at > 0).unwrap_or("number")
                    }
                    .into();
                }
                self.add_number(token, name, unit);
            }
        }
        self.words.clear();
    }

    /// The unit stands after the number, or before it as in `latency (ms): 20` and `latency_ms=20`.
    fn take_unit(&mut self, token: &Token) -> Option<TimeUnit> {
        if let Kind::Time(unit) = token.kind {
            return Some(unit);
        }
        let last = self.words.last()?.clone();
        let (stem, symbol) = last.rsplit_once('_').unwrap_or(("", &last));
        let unit = TimeUnit::named(symbol).filter(|_| !stem.ends_with("per"))?;
        self.words.pop();
        self.words.extend(Some(stem.to_owned()).filter(|stem| !stem.is_empty()));
        Some(unit)
    }

    /// The last two words, or only the last where it is a key, as in `robot queue=3`.
    fn name_from_before(&mut self, is_a_key: bool) -> String {
        match self.words.last() {
            // A counter between a name and its time, as in `inference 12 took 20 ms`, leaves the name standing.
            None => std::mem::take(&mut self.counter_name),
            Some(last) if is_a_key && last.len() > 1 && !is_among(last, "rate time") => last.clone(),
            Some(_) => self.words[self.words.len().saturating_sub(2)..].join("_"),
        }
    }

    fn add_number(&mut self, token: &Token, name: String, unit: Option<TimeUnit>) {
        let Some(unit) = unit else {
            let suffix = if token.suffix.is_empty() { String::new() } else { format!("_{}", token.suffix) };
            self.add(&format!("{name}{suffix}"), token.text.into());
            self.counter_name = name;
            return;
        };
        let name = if name.is_empty() { "unnamed".into() } else { name.to_lowercase() };
        self.add(&format!("{name}_ms"), format!("{} {}", token.text, unit.symbol()));
        let ms = unit.to_ms(token.text.replace(',', ".").parse().unwrap_or(f64::NAN));
        self.longest_ms = Some(self.longest_ms.map_or(ms, |longest_ms| longest_ms.max(ms)));
        self.form.push("#time".into());
        self.counter_name.clear();
    }

    fn add(&mut self, name: &str, text: String) {
        let copy = *self.copies_of_name.entry(name.into()).and_modify(|copies| *copies += 1).or_insert(1);
        let (stem, unit) = name.strip_suffix("_ms").map_or((name, ""), |stem| (stem, "_ms"));
        self.values.push((if copy == 1 { name.into() } else { format!("{stem}_{copy}{unit}") }, text));
        if name != STAMP_COLUMN && self.form.last().is_none_or(|word| word != "#") {
            self.form.push("#".into());
        }
    }
}
