//! A bare list of numbers, or what a program printed: `Inference took 21.3 ms`.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::cell::Cell;
use super::columns::is_known;
use super::names::{BARE_COLUMN, TimeUnit, names_an_average};
use super::options::TableOptions;
use super::rows::RowReader;
use crate::schema::{MAX_NAMED_STAGES, Progress, WarningCode};
use crate::steps::Timings;
use crate::text::delimited::Delimited;
use crate::text::number::counted;

const SAMPLED_LINES: usize = 1000;
const FAILURE_WORDS: [&str; 8] =
    ["error", "failed", "failure", "timeout", "timed", "exception", "refused", "dropped"];
/// A number after one of these is no call's time.
const OTHER_QUANTITIES: [&str; 10] =
    ["fps", "hz", "rate", "loss", "sleep", "sleeping", "slept", "budget", "elapsed", "remaining"];
const COUNTERS: [&str; 6] = ["step", "tick", "iter", "iteration", "frame", "epoch"];
/// A program may close with a total and a mean.
const MOST_CLOSING_LINES: usize = 2;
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
        let token = token.trim_end_matches([',', '.', ':', '!']);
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
    TimeUnit::named(&word.trim_end_matches([',', '.', ':', '!']).to_lowercase())
}

fn lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with("# "))
}

fn is_bare_number(line: &str) -> bool {
    let found = figures(line);
    matches!(&found[..], [only] if only.digits == line.trim_end_matches(',') && !line.starts_with(','))
}

/// Whether the text is no table with a header, and has times all the same.
pub fn is_printed(text: &str, table: Option<&Delimited>, options: &TableOptions) -> bool {
    let headers = table.map_or(&[][..], |table| &table.headers);
    let has_a_time = |line: &str| figures(line).iter().any(|figure| figure.unit.is_some());
    let Some((first, _)) = lines(text).next() else { return false };
    if headers.iter().any(|name| is_known(name, options)) && !has_a_time(&headers.join(" ")) {
        return false;
    }
    if is_bare_number(first) {
        return true;
    }
    let sampled: Vec<&str> = lines(text).take(SAMPLED_LINES).map(|(line, _)| line).collect();
    let has_one_named_number = |line: &&&str| {
        !line.contains([';', '\t']) && matches!(&times_of(line, false)[..], [only] if !only.label.is_empty())
    };
    sampled.iter().any(|line| has_a_time(line))
        || 2 * sampled.iter().filter(has_one_named_number).count() > sampled.len()
}

/// A terminal's colours are an escape, some digits and a letter.
pub fn without_colors(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once("\u{1b}[") else { return text.into() };
    let after_code = |part: &'_ str| {
        part.split_once(|c: char| c.is_ascii_alphabetic()).map_or(0, |(code, _)| code.len() + 1)
    };
    std::iter::once(first).chain(rest.split("\u{1b}[").map(|part| &part[after_code(part)..])).collect()
}

/// A logger's own stamp: a time of day, or seconds since 1970.
fn timestamp_of(line: &str) -> Option<&str> {
    let is_stamp = |token: &&str| {
        let is_plain = token.chars().all(|c| c.is_ascii_digit() || ":.,".contains(c));
        is_plain && (token.matches(':').count() == 2 || token.find('.') == Some(10))
    };
    line.split([' ', '[', ']', 'T', 'Z'])
        .take(8)
        .map(|token| token.trim_end_matches([':', ',']))
        .find(is_stamp)
}

/// A line's times: those with a unit, or its one number if no line has a unit.
fn times_of(line: &str, has_units: bool) -> Vec<Figure<'_>> {
    let mut found = figures(line);
    if !has_units && found.len() > 1 {
        found.retain(|figure| !COUNTERS.iter().any(|counter| figure.label.ends_with(counter)));
    }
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

/// A line's one time is the call's, unless its name says otherwise.
fn column_name(label: &str, is_alone: bool, has_units: bool) -> String {
    let is_among = |words: &[&str]| label.split(' ').any(|word| words.contains(&word));
    let is_no_call = is_among(&OTHER_QUANTITIES)
        || names_an_average(label)
        || (!has_units && label.rsplit(' ').next().is_some_and(|last| COUNTERS.contains(&last)));
    let label = if label.is_empty() { "unnamed" } else { label }.replace(' ', "_");
    match (is_alone && !is_no_call, has_units) {
        (true, true) => "e2e_ms".into(),
        (true, false) => BARE_COLUMN.into(),
        (false, true) => format!("{label}_ms"),
        (false, false) => format!("printed_{label}"),
    }
}

pub fn read(text: &str, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    // pandas heads a series with the number of its column.
    let text = text
        .strip_prefix("0\n")
        .filter(|rest| rest.lines().all(|line| line.contains('.')))
        .map_or(text.into(), |rest| Cow::from(format!("\n{rest}")));
    let has_units = lines(&text).any(|(line, _)| figures(line).iter().any(|figure| figure.unit.is_some()))
        && !lines(&text).next().is_some_and(|(first, _)| is_bare_number(first));
    let labels = labels_of_calls(&text, has_units)?;
    let mut names: Vec<String> =
        labels.iter().map(|label| column_name(label, labels.len() == 1, has_units)).collect();
    names.extend(["error".to_owned(), "timestamp".to_owned()]);
    let is_stamped = labels.len() == 1 && names[0] == column_name("", true, has_units);
    let mut reader = RowReader::new(&names[..names.len() - usize::from(!is_stamped)], options, "line")?;
    // Lines that look like a call's, whether or not they can be read as one.
    let (mut like_calls, mut unread_since_the_last) = (0, 0);
    for (line, number) in lines(&text) {
        let mut cells = time_cells(line, &labels, has_units).with_context(|| format!("line {number}"))?;
        let is_timed = cells.iter().any(|cell| *cell != Cell::Absent);
        let has_failed = (is_timed || like_calls > 0) && tells_of_failure(line);
        if is_timed || has_failed {
            like_calls += 1 + std::mem::take(&mut unread_since_the_last);
        } else if like_calls > 0 && resembles_a_call(line, &labels) {
            unread_since_the_last += 1;
        }
        cells.push(if has_failed { Cell::from(line) } else { Cell::Absent });
        cells.push(timestamp_of(line).filter(|stamp| *stamp != line).map_or(Cell::Absent, Cell::from));
        reader.push(number, |column| cells[column].clone())?;
    }
    let mut timings = reader.finish(progress)?;
    if let [label] = &labels[..]
        && !label.is_empty()
    {
        timings.notes.push(format!("A call's time is the number printed after {label:?}."));
    }
    if unread_since_the_last > MOST_CLOSING_LINES {
        like_calls += unread_since_the_last;
    }
    if like_calls > timings.steps.len() && options.conditions.is_empty() {
        let lines = counted(like_calls - timings.steps.len(), "line");
        let advice = "Print every call alike, or keep only the calls' lines, as with grep.";
        timings.withhold(
            WarningCode::MixedRows,
            format!("{lines} with another time or wording may be calls too"),
            advice,
        );
    }
    Ok(timings)
}

/// One for each label.
fn time_cells<'a>(line: &'a str, labels: &[String], has_units: bool) -> Result<Vec<Cell<'a>>> {
    let mut cells = vec![Cell::Absent; labels.len()];
    for Figure { label, digits, unit } in times_of(line, has_units) {
        let Some(column) = labels.iter().position(|known| *known == label) else { continue };
        ensure!(
            cells[column] == Cell::Absent,
            "two times have one name, which is ambiguous; print one on each line"
        );
        cells[column] = match (unit, digits.replace(',', ".").parse()) {
            (Some(unit), Ok(value)) if !has_doubtful_comma(digits) => Cell::Number(unit.to_ms(value)),
            (Some(_), _) => bail!("{digits:?} is ambiguous; print no thousands separators"),
            (None, _) => Cell::from(digits),
        };
    }
    Ok(cells)
}

fn resembles_a_call(line: &str, labels: &[String]) -> bool {
    let lower = line.to_lowercase();
    let has_label = |label: &String| match label.rsplit(' ').next() {
        Some("") | None => lower.starts_with(|c: char| c.is_ascii_digit()),
        Some(last) => lower.split(|c: char| !c.is_alphabetic()).any(|word| word == last),
    };
    labels.iter().any(has_label) || figures(line).iter().any(|figure| figure.unit.is_some())
}

fn has_doubtful_comma(digits: &str) -> bool {
    digits.rsplit_once(',').is_some_and(|(_, rest)| rest.len() == 3)
}

/// A word such as `error` tells of a failure, unless it only names a value, as in `error=0.02` or `timeout: 500`.
fn tells_of_failure(line: &str) -> bool {
    let line = line.to_lowercase();
    let tells = |(at, word): (usize, &str)| {
        let rest = &line[at + word.len()..];
        let value = rest.trim_start_matches(['=', ':', ' ']).split([' ', ',', ')']).next().unwrap_or("");
        let is_code = word == "error" && value.parse::<u32>().is_ok_and(|code| code > 0);
        let is_harmless =
            ["none", "null", "false"].contains(&value) || (value.parse::<f64>().is_ok() && !is_code);
        let names_a_value = rest.starts_with(['=', ':']) && is_harmless;
        !(rest.starts_with(|c: char| c.is_alphabetic() || c == '_') || names_a_value)
    };
    FAILURE_WORDS.iter().any(|word| line.match_indices(word).any(tells))
}
