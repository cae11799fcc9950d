//! A bare list of numbers, or what a program printed: `Inference took 21.3 ms`.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::cell::Cell;
use super::columns::is_known;
use super::names::{BARE_COLUMN, TimeUnit};
use super::options::TableOptions;
use super::rows::RowReader;
use crate::schema::{MAX_NAMED_STAGES, Progress};
use crate::steps::Timings;
use crate::text::delimited::Delimited;

const SAMPLED_LINES: usize = 1000;
const FAILURE_WORDS: [&str; 6] = ["error", "failed", "failure", "timeout", "timed", "exception"];
/// Words that join a name to its number, or give a line's level.
const FILLER_WORDS: [&str; 9] = ["took", "takes", "in", "is", "was", "info", "debug", "warn", "warning"];

/// One number of a line.
struct Figure<'a> {
    /// The last words before it.
    label: String,
    digits: &'a str,
    unit: Option<TimeUnit>,
}

/// The numbers that stand by themselves: not those in `cuda0` or `12:30:05`.
fn figures(line: &str) -> Vec<Figure<'_>> {
    let is_separator = |c: char| c.is_whitespace() || "=|()[]{};\"'".contains(c);
    let mut tokens =
        line.split(is_separator).flat_map(split_label).filter(|token| !token.is_empty()).peekable();
    let (mut found, mut words): (Vec<Figure>, Vec<String>) = (Vec::new(), Vec::new());
    while let Some(token) = tokens.next() {
        let token = token.trim_end_matches([',', '.', ':']);
        let (digits, suffix) = token.split_at(token.trim_end_matches(char::is_alphabetic).len());
        let is_word_for_a_number = ["nan", "inf", "#n/a"].contains(&&*token.to_lowercase());
        let is_number = digits.replace(',', "").parse::<f64>().is_ok()
            && (suffix.is_empty() || unit_in(suffix).is_some());
        if !is_number && !is_word_for_a_number {
            let plain = token
                .split(|c: char| !c.is_alphabetic())
                .filter(|word| !word.is_empty())
                .map(str::to_lowercase);
            words.extend(plain.filter(|word| !FILLER_WORDS.contains(&word.as_str())));
            continue;
        }
        let following = || tokens.next_if(|next| unit_in(next).is_some()).and_then(unit_in);
        let unit = unit_in(suffix)
            .or_else(following)
            .or_else(|| words.pop_if(|last| unit_in(last).is_some()).and_then(|last| unit_in(&last)));
        // A counter between a name and its time, as in `inference 12 took 20 ms`, leaves the name standing.
        let label = match found.last() {
            Some(before) if words.is_empty() && before.unit.is_none() => before.label.clone(),
            _ => words[words.len().saturating_sub(2)..].join(" "),
        };
        found.push(Figure { label, digits: if is_word_for_a_number { token } else { digits }, unit });
        words.clear();
    }
    found
}

/// `latency:21ms` is a name and a number; `12:30:05` is neither.
fn split_label(token: &str) -> [&str; 2] {
    match token.rsplit_once(':') {
        Some((name, rest)) if name.ends_with(char::is_alphabetic) => [name, rest],
        _ => [token, ""],
    }
}

fn unit_in(word: &str) -> Option<TimeUnit> {
    TimeUnit::named(&word.trim_end_matches([',', '.', ':']).to_lowercase())
}

fn lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with("# "))
}

fn is_bare_number(line: &str) -> bool {
    let found = figures(line);
    matches!(&found[..], [only] if only.digits == line.trim_end_matches(','))
}

/// Whether the text is no table with a header, and has times all the same.
pub fn is_printed(text: &str, table: Option<&Delimited>, options: &TableOptions) -> bool {
    let headers = table.map_or(&[][..], |table| &table.headers);
    let has_a_time = |line: &str| figures(line).iter().any(|figure| figure.unit.is_some());
    let Some((first, _)) = lines(text).next() else { return false };
    if is_bare_number(first) {
        return true;
    }
    if headers.iter().any(|name| is_known(name, options)) && !has_a_time(&headers.join(" ")) {
        return false;
    }
    let sampled: Vec<&str> = lines(text).take(SAMPLED_LINES).map(|(line, _)| line).collect();
    let has_one_named_number = |line: &&&str| matches!(&figures(line)[..], [only] if !only.label.is_empty());
    sampled.iter().any(|line| has_a_time(line))
        || (headers.len() < 2 && 2 * sampled.iter().filter(has_one_named_number).count() > sampled.len())
}

/// A line's times: those with a unit, or its one number if no line has a unit.
fn times_of(line: &str, has_units: bool) -> Vec<Figure<'_>> {
    let mut found = figures(line);
    let is_alone = found.len() == 1;
    found.retain(|figure| if has_units { figure.unit.is_some() } else { is_alone });
    found
}

/// The labels of the times, other than those printed only before the calls begin or after they end.
fn labels_of_calls(text: &str, has_units: bool) -> Result<Vec<String>> {
    let mut sightings: HashMap<String, (usize, u64, u64)> = HashMap::new();
    for (line, number) in lines(text) {
        for figure in times_of(line, has_units) {
            let (count, _, last) = sightings.entry(figure.label).or_insert((0, number, number));
            (*count, *last) = (*count + 1, number);
        }
        ensure!(
            sightings.len() <= MAX_NAMED_STAGES,
            "its lines print too many kinds of times; keep those of the call, as with grep"
        );
    }
    let mut sightings: Vec<_> = sightings.into_iter().collect();
    sightings.sort_by_key(|(label, (_, first, _))| (*first, label.clone()));
    let (most, begin, end) = sightings.iter().map(|(_, seen)| *seen).max().unwrap_or_default();
    sightings.retain(|(_, (count, first, last))| *count == most || (*last >= begin && *first <= end));
    Ok(sightings.into_iter().map(|(label, _)| label).collect())
}

pub fn read(text: &str, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    let has_units = lines(text).any(|(line, _)| figures(line).iter().any(|figure| figure.unit.is_some()))
        && !lines(text).next().is_some_and(|(first, _)| is_bare_number(first));
    let labels = labels_of_calls(text, has_units)?;
    let name_of = |label: &String| match (labels.len(), has_units) {
        (1, false) => BARE_COLUMN.to_owned(),
        (1, true) => "e2e_ms".to_owned(),
        (_, false) => label.clone(),
        (_, true) => format!("{}_ms", if label.is_empty() { "unnamed" } else { label }).replace(' ', "_"),
    };
    let names: Vec<String> = labels.iter().map(name_of).chain(["error".to_owned()]).collect();
    let mut reader = RowReader::new(&names, options, "line")?;
    let mut has_begun = false;
    for (line, number) in lines(text) {
        let mut cells = vec![Cell::Absent; names.len()];
        for Figure { label, digits, unit } in times_of(line, has_units) {
            let Some(column) = labels.iter().position(|known| *known == label) else { continue };
            ensure!(
                cells[column] == Cell::Absent,
                "line {number} has two times of one name, which is ambiguous; print one on each line"
            );
            cells[column] = match (unit, digits.replace(',', ".").parse()) {
                (Some(unit), Ok(value)) if !has_doubtful_comma(digits) => Cell::Number(unit.to_ms(value)),
                (Some(_), _) => {
                    anyhow::bail!("line {number}: {digits:?} is ambiguous; print no thousands separators")
                }
                (None, _) => Cell::from(digits),
            };
            has_begun = true;
        }
        if has_begun && tells_of_failure(line) {
            cells[labels.len()] = Cell::from(line);
        }
        reader.push(number, |column| cells[column].clone())?;
    }
    let mut timings = reader.finish(progress)?;
    if let [label] = &labels[..]
        && !label.is_empty()
    {
        timings.notes.push(format!("A call's time is the number printed after {label:?}."));
    }
    Ok(timings)
}

fn has_doubtful_comma(digits: &str) -> bool {
    digits.rsplit_once(',').is_some_and(|(_, rest)| rest.len() == 3)
}

/// A word such as `error` tells of a failure, unless it only names a value, as in `error=0.02`.
fn tells_of_failure(line: &str) -> bool {
    let line = line.to_lowercase();
    let is_no_code =
        |figure: &Figure| figure.unit.is_none() && (figure.digits == "0" || figure.digits.contains('.'));
    let names_a_value =
        |word: &str| figures(&line).iter().any(|figure| figure.label.ends_with(word) && is_no_code(figure));
    let mut words = line.split(|c: char| !c.is_alphabetic());
    words.any(|word| FAILURE_WORDS.iter().any(|failure| word.ends_with(failure)) && !names_a_value(word))
}
