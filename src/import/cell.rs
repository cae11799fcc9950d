//! One cell, and numbers as different countries write them.

use std::borrow::Cow;

use anyhow::{Result, bail};

use crate::text::escape::excerpt;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    /// The record has no such key.
    Absent,
    Number(f64),
    Text(Cow<'a, str>),
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        if text.is_empty() { Self::Empty } else { Self::Text(text.into()) }
    }
}

impl Cell<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty | Self::Absent => "".into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.trim().into(),
        }
    }

    pub fn is_missing(&self) -> bool {
        is_missing(&self.text())
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        let text = self.text();
        if text.is_empty() {
            return Ok(None);
        }
        let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        Ok(match () {
            () if is_any(&["false", "0", "0.0", "no", "n", "f"]) => Some(false),
            () if is_any(&["true", "1", "1.0", "yes", "y", "t"]) => Some(true),
            () if is_missing(&text) => None,
            () => bail!("{:?} is neither true nor false", excerpt(&text, 40)),
        })
    }
}

fn is_missing(text: &str) -> bool {
    ["", "na", "n/a", "#n/a", "null", "none", "nan", "-"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// A number as written, and where.
type Sighting = Option<(u64, String)>;

/// Reads numbers, and keeps the evidence on which mark the file uses for decimals.
#[derive(Default)]
pub struct NumberReader {
    /// Semicolons between cells mean that a comma is free to mark decimals.
    pub expects_commas: bool,
    decimal_point: Sighting,
    decimal_comma: Sighting,
    /// Like `1,234`, which was read as a decimal.
    doubtful_comma: Sighting,
    /// Between semicolons, `1.250` among whole times may be a thousand and more.
    has_whole_time: bool,
    has_sure_point: bool,
}

impl NumberReader {
    pub fn read(&mut self, cell: &Cell, place: u64, is_time: bool) -> Result<Option<f64>> {
        let text = match cell {
            Cell::Empty | Cell::Absent => return Ok(None),
            Cell::Number(number) => return Ok(Some(*number).filter(|number| !number.is_nan())),
            Cell::Text(text) => text,
        };
        let sighting = || Some((place, text.to_string()));
        if let Some(number) = text.parse::<f64>().ok().filter(|number| !number.is_nan()) {
            if self.decimal_point.is_none() && text.contains('.') {
                self.decimal_point = sighting();
            }
            if self.expects_commas {
                self.has_whole_time |= is_time && number != 0.0 && !text.contains('.');
                self.has_sure_point |= text.split_once('.').is_some_and(|(whole, rest)| {
                    whole.len() > 3 || whole.starts_with('0') || rest.len() != 3
                });
            }
            return Ok(Some(number));
        }
        if is_missing(text.trim()) {
            return Ok(None);
        }
        let Some((number, mark)) = parse_with_marks(text.trim()) else {
            bail!(
                "{:?} is not a number; put the unit in the header and nothing else in the cell",
                excerpt(text, 40)
            );
        };
        let evidence = match mark {
            Mark::None => return Ok(Some(number)),
            Mark::Point => &mut self.decimal_point,
            Mark::Comma => &mut self.decimal_comma,
            Mark::CommaOrThousands => &mut self.doubtful_comma,
        };
        if evidence.is_none() {
            *evidence = sighting();
        }
        Ok(Some(number))
    }

    /// Fails if any number could have been meant another way. `place` is `line` or `record`.
    pub fn finish(self, place: &str) -> Result<()> {
        const FIX: &str = "save the numbers with one decimal mark and no thousands separators";
        match (self.decimal_point, self.decimal_comma, self.doubtful_comma) {
            (Some((point_at, point)), Some((at, comma)), _)
            | (Some((point_at, point)), None, Some((at, comma))) => {
                bail!(
                    "{place} {at} has {comma:?} and {place} {point_at} has {point:?}, which is ambiguous; \
                     {FIX}"
                )
            }
            (None, None, Some((at, comma))) if !self.expects_commas => {
                bail!(
                    "{place} {at}: {comma:?} is ambiguous, since the comma may mark decimals or \
                     thousands; {FIX}"
                )
            }
            (Some((at, point)), ..) if self.has_whole_time && !self.has_sure_point => {
                bail!(
                    "{place} {at}: {point:?} is ambiguous, since the point may mark decimals or \
                     thousands; {FIX}"
                )
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug, PartialEq)]
enum Mark {
    None,
    Point,
    Comma,
    CommaOrThousands,
}

/// A number with a decimal comma or with groups of thousands, and the decimal mark that it shows.
fn parse_with_marks(text: &str) -> Option<(f64, Mark)> {
    let text = text.replace('\u{2212}', "-");
    let is_grouped = |digits: &str, separators: &[char]| {
        let mut groups = digits.trim_start_matches(['-', '+']).split(separators);
        let leads =
            groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        leads && groups.all(|group| group.len() == 3)
    };
    let lone_last_mark = text.rfind([',', '.']).filter(|&at| text.matches(&text[at..=at]).count() == 1);
    let (whole, fraction) = lone_last_mark.map_or((&text[..], ""), |at| text.split_at(at));
    let separators = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    if whole.contains(separators) && !is_grouped(whole, &separators) {
        return None;
    }
    let number: f64 = (whole.replace(separators, "") + &fraction.replace(',', ".")).parse().ok()?;
    let mark = match fraction.chars().next() {
        Some(',') if !whole.contains(separators) && is_grouped(&text, &[',']) => Mark::CommaOrThousands,
        Some(',') => Mark::Comma,
        Some(_) => Mark::Point,
        None if whole.contains(',') => Mark::Point,
        None if whole.contains('.') => Mark::Comma,
        None => Mark::None,
    };
    Some((number, mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_read_by_their_place() {
        for (text, number, mark) in [
            ("12,5", 12.5, Mark::Comma),
            ("0,250", 0.25, Mark::Comma),
            ("1.234,5", 1234.5, Mark::Comma),
            ("1,234.5", 1234.5, Mark::Point),
            ("1,234,567", 1_234_567.0, Mark::Point),
            ("1\u{a0}234", 1234.0, Mark::None),
            ("1,5E-02", 0.015, Mark::Comma),
            ("1,234", 1.234, Mark::CommaOrThousands),
        ] {
            assert_eq!(parse_with_marks(text), Some((number, mark)), "{text}");
        }
        for text in ["12 5", "1,2,3", "25.12.2026", "fast", "12 ms", ","] {
            assert_eq!(parse_with_marks(text), None, "{text}");
        }
    }
}
