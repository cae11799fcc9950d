//! A column's cells as numbers, as different countries and programs write them.

use anyhow::{Result, bail};

use crate::dates::DateReader;
use crate::names::TimeUnit;

pub fn is_missing(text: &str) -> bool {
    let words = ["", "na", "n/a", "#n/a", "<na>", "null", "nil", "none", "nan", "nat", "-"];
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// `None` if it is neither true nor false.
pub fn parse_flag(text: &str) -> Option<bool> {
    let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(&["true", "1", "1.0", "yes", "y", "t"]) {
        Some(true)
    } else {
        is_any(&["false", "0", "0.0", "no", "n", "f"]).then_some(false)
    }
}

/// Python writes `True` and `16.0` where others write `true` and `16`.
pub fn is_same_value(wanted: &str, text: &str) -> bool {
    // Whole numbers may be ids too long for a float to tell apart.
    let has_point = || wanted.contains('.') || text.contains('.');
    let as_numbers = || wanted.parse::<f64>().ok().zip(text.parse::<f64>().ok());
    wanted.eq_ignore_ascii_case(text) || (has_point() && as_numbers().is_some_and(|(a, b)| a == b))
}

/// The upper median, leaving out NaN.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut known: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
    let middle = known.len() / 2;
    (!known.is_empty()).then(|| *known.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The unit in which a number is a time between 2001 and 2096.
pub fn unix_unit(number: f64) -> Option<TimeUnit> {
    [TimeUnit::S, TimeUnit::Ms, TimeUnit::Us, TimeUnit::Ns]
        .into_iter()
        .find(|unit| (1e12..4e12).contains(&unit.to_ms(number)))
}

/// How often the numbers rise, and how often they fall.
pub fn count_moves(numbers: impl Iterator<Item = f64> + Clone) -> (usize, usize) {
    let pairs = || numbers.clone().zip(numbers.clone().skip(1));
    (
        pairs().filter(|(before, after)| after > before).count(),
        pairs().filter(|(before, after)| after < before).count(),
    )
}

#[derive(Default)]
pub struct Values {
    /// By row, with NaN for a cell that is no number.
    pub numbers: Vec<f64>,
    /// The unit that the header or the cells state. Dates are in seconds.
    pub unit: Option<TimeUnit>,
    pub has_dates: bool,
    /// The rows whose cell is neither a number nor missing.
    pub unreadable_rows: Vec<u32>,
    pub marks: DecimalMarks,
}

impl Values {
    pub fn parse<'a>(
        cells: impl Iterator<Item = &'a str>,
        header_unit: Option<TimeUnit>,
        expects_commas: bool,
    ) -> Self {
        let marks = DecimalMarks { expects_commas, ..DecimalMarks::default() };
        let mut values = Self { unit: header_unit, marks, ..Self::default() };
        let (mut dates, mut has_bare_number, mut has_number) = (DateReader::default(), false, false);
        for (row, cell) in cells.enumerate() {
            let read = values.marks.read(cell, row).map(|number| (number, None)).or_else(|| {
                let digits = cell.trim_end_matches(char::is_alphabetic);
                match TimeUnit::named(&cell[digits.len()..].to_lowercase()) {
                    Some(unit) => Some((values.marks.read(digits.trim_end(), row)?, Some(unit))),
                    None => {
                        let seconds = dates.seconds(cell)?;
                        values.has_dates = true;
                        Some((seconds, Some(TimeUnit::S)))
                    }
                }
            });
            // Where only the cells state units, each of them has to.
            let number = match read {
                Some((number, None)) if header_unit.is_some() || values.unit.is_none() => {
                    has_bare_number = true;
                    Some(number)
                }
                Some((number, Some(own))) if header_unit.is_some() || !has_bare_number => {
                    let unit = *values.unit.insert(values.unit.filter(|_| has_number).unwrap_or(own));
                    Some(if own == unit { number } else { own.to_ms(number) / unit.to_ms(1.0) })
                }
                _ => None,
            };
            has_number |= number.is_some();
            if number.is_none() && !is_missing(cell) {
                values.unreadable_rows.push(row as u32);
            }
            values.numbers.push(number.unwrap_or(f64::NAN));
        }
        values
    }

    pub fn known(&self) -> impl Iterator<Item = f64> + Clone {
        self.numbers.iter().copied().filter(|number| !number.is_nan())
    }

    /// Whether it contains numbers, and nothing else.
    pub fn is_numeric(&self) -> bool {
        self.unreadable_rows.is_empty() && self.known().next().is_some()
    }

    pub fn is_mostly_numbers(&self) -> bool {
        10 * self.unreadable_rows.len() < self.known().count()
    }

    pub fn unix_unit(&self) -> Option<TimeUnit> {
        unix_unit(median(self.known().take(100))?)
    }

    /// As a clock does, although calls that overlap are logged a little out of order.
    pub fn runs_one_way(&self) -> bool {
        let (rises, falls) = count_moves(self.known());
        rises > 3 * falls || falls > 3 * rises
    }

    pub fn only_rises_or_falls(&self) -> bool {
        let (rises, falls) = count_moves(self.known());
        rises.min(falls) == 0 && rises + falls >= (self.numbers.len() / 2).max(4)
    }

    /// The distances between neighbouring numbers.
    pub fn steps(&self) -> impl Iterator<Item = f64> {
        self.known().zip(self.known().skip(1)).map(|(before, after)| (after - before).abs())
    }

    pub fn mean_step(&self) -> f64 {
        self.steps().sum::<f64>() / self.steps().count().max(1) as f64
    }
}

/// A number as written, and its row.
type Sighting = Option<(usize, String)>;

/// The evidence on which mark a file uses for decimals.
#[derive(Clone, Default)]
pub struct DecimalMarks {
    expects_commas: bool,
    decimal_point: Sighting,
    decimal_comma: Sighting,
    /// Like `1,234`, which was read as a decimal.
    doubtful_comma: Sighting,
    /// In a file with semicolons, if other times are whole numbers, `1.250` may mean 1250.
    pub has_whole_time: bool,
    has_sure_point: bool,
}

impl DecimalMarks {
    fn read(&mut self, text: &str, row: usize) -> Option<f64> {
        if let Some(number) = text.parse::<f64>().ok().filter(|number| !number.is_nan()) {
            if self.decimal_point.is_none() && text.contains('.') {
                self.decimal_point = Some((row, text.into()));
            }
            if self.expects_commas {
                self.has_whole_time |= number != 0.0 && !text.contains('.');
                self.has_sure_point |= text.split_once('.').is_some_and(|(whole, rest)| {
                    whole.len() > 3 || whole.starts_with('0') || rest.len() != 3
                });
            }
            return Some(number);
        }
        if !text.ends_with(|last: char| last.is_ascii_digit()) || text.contains(':') {
            return None;
        }
        let (number, mark) = parse_with_marks(text)?;
        let evidence = match mark {
            Mark::None => return Some(number),
            Mark::Point => &mut self.decimal_point,
            Mark::Comma => &mut self.decimal_comma,
            Mark::CommaOrThousands => &mut self.doubtful_comma,
        };
        evidence.get_or_insert_with(|| (row, text.into()));
        Some(number)
    }

    /// With the evidence of another column.
    pub fn and(self, other: &Self) -> Self {
        Self {
            expects_commas: other.expects_commas,
            decimal_point: self.decimal_point.or(other.decimal_point.clone()),
            decimal_comma: self.decimal_comma.or(other.decimal_comma.clone()),
            doubtful_comma: self.doubtful_comma.or(other.doubtful_comma.clone()),
            has_whole_time: self.has_whole_time || other.has_whole_time,
            has_sure_point: self.has_sure_point || other.has_sure_point,
        }
    }

    /// Fails if any number could have been meant another way.
    pub fn check(&self, place_of: impl Fn(usize) -> String) -> Result<()> {
        const FIX: &str = "save the numbers with one decimal mark and no thousands separators";
        match (&self.decimal_point, &self.decimal_comma, &self.doubtful_comma) {
            (Some((point_row, point)), Some((row, comma)), _)
            | (Some((point_row, point)), None, Some((row, comma))) => {
                let (place, point_place) = (place_of(*row), place_of(*point_row));
                bail!("{place} has {comma:?} and {point_place} has {point:?}, which is ambiguous; {FIX}")
            }
            (None, None, Some((row, comma))) if !self.expects_commas => bail!(
                "{}: {comma:?} is ambiguous, since the comma may mark decimals or thousands; {FIX}",
                place_of(*row)
            ),
            (Some((row, point)), ..) if self.has_whole_time && !self.has_sure_point => bail!(
                "{}: {point:?} is ambiguous, since the point may mark decimals or thousands; {FIX}",
                place_of(*row)
            ),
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
