//! The calls that failed. A value is read beside the rest of its column: 0 is success among exit codes, and no
//! answer at all among HTTP statuses.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use vlaprof_text::escape::excerpt;
use vlaprof_text::number::counted;

use crate::log::{Effect, Failure, Unread};
use crate::names::{FAILURE_WORDS, Header, Role, SUCCESS_WORDS, is_among};
use crate::numbers::{is_missing, is_same_value, parse_flag};
use crate::options::{TableOptions, flag};
use crate::table::{Column, Table};

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Fine,
    Failed,
    Unknown,
}

/// How many rows have each value of a column.
type Counts<'a> = IndexMap<&'a str, usize>;

/// By row. A row without a time, as `is_timed` tells, is a failed call only if a value says so.
pub fn read(
    table: &mut Table,
    is_timed: &[bool],
    options: &TableOptions,
) -> Result<Vec<Option<Box<Failure>>>> {
    let (mut failures, mut unread) = (vec![None::<Box<Failure>>; table.len()], Vec::new());
    for (index, column) in
        table.columns.iter().enumerate().filter(|(_, column)| column.role.is_some_and(Role::is_outcome))
    {
        let is_read = |&(row, cell): &(usize, &str)| is_timed[row] || !is_missing(cell);
        let mut counts = Counts::new();
        for (_, cell) in column.cells().enumerate().filter(is_read) {
            *counts.entry(cell).or_default() += 1;
        }
        let is_about_it = |(name, _): &&(String, String)| table.find(name, "--success").ok() == Some(index);
        let successes: Vec<&str> =
            options.successes.iter().filter(is_about_it).map(|(_, value)| value.as_str()).collect();
        let meanings = if successes.is_empty() {
            unread.extend(question(column, &counts));
            meanings(column, &counts)
        } else {
            let is_success = |value: &&str| successes.iter().any(|success| is_same_value(success, value));
            ensure!(counts.keys().any(is_success), "--success: no call has that value in {:?}", column.name);
            counts
                .keys()
                .map(|value| if is_success(value) { Meaning::Fine } else { Meaning::Failed })
                .collect()
        };
        unread.extend(unknown_values(column, &counts, &meanings));
        for (row, cell) in column.cells().enumerate().filter(is_read) {
            if counts.get_index_of(cell).is_some_and(|place| meanings[place] == Meaning::Failed) {
                let is_timeout = Header::parse(cell).has_word("timeout timed");
                let failure =
                    failures[row].get_or_insert(Box::new(Failure { is_timeout, text: String::new() }));
                if failure.text.is_empty() {
                    failure.text = describe(column, cell);
                }
            }
        }
    }
    table.unread.extend(unread);
    Ok(failures)
}

fn count(counts: &Counts, is_wanted: impl Fn(&str) -> bool) -> usize {
    counts.iter().filter(|(value, _)| is_wanted(value)).map(|(_, count)| count).sum()
}

/// `200 OK` and `503 Service Unavailable` are codes too.
fn code_in(value: &str) -> Option<f64> {
    let first_word = value.split(' ').next().filter(|word| word.len() == 3).unwrap_or(value);
    first_word.replace(',', ".").parse().ok().filter(|code: &f64| code.is_finite())
}

fn is_empty(value: &str) -> bool {
    is_missing(value) || is_among(value, "[] {} ()")
}

fn question(column: &Column, counts: &Counts) -> Option<Unread> {
    let name = &column.name;
    let [as_success, as_error] = ["success", "error"].map(|ours| flag("map", &format!("{ours}={name}")));
    let [falses, trues] =
        [false, true].map(|wanted| count(counts, |value| parse_flag(value) == Some(wanted)));
    let has_only_bits =
        count(counts, |value| code_in(value).is_some_and(|code| code != 0.0 && code != 1.0)) == 0;
    let (reason, advice) = match column.role? {
        Role::Success if !column.is_stated && falses > trues => (
            format!("{name:?} is mostly false, which is ambiguous"),
            format!(
                "If it is the call's result, give {as_success}. If it is the task's, give --map success=."
            ),
        ),
        Role::Status if has_only_bits && count(counts, |value| code_in(value) == Some(1.0)) > 0 => (
            format!("1 in {name:?} may mean success or failure, which is ambiguous"),
            format!("If it is success, give {as_success}. If it is failure, give {as_error}."),
        ),
        _ => return None,
    };
    Some(Unread::new(Effect::NoVerdict, reason, advice))
}

/// One for each value.
fn meanings(column: &Column, counts: &Counts) -> Vec<Meaning> {
    use Meaning::{Failed, Fine, Unknown};
    let is_http_success = |code: f64| (200.0..=208.0).contains(&code);
    // curl writes 000 where it got no answer.
    let is_http = column.header.has_word("http")
        || count(counts, |value| value == "000" || code_in(value).is_some_and(is_http_success)) > 0;
    let says_no_error = |value: &str| {
        is_empty(value)
            || parse_flag(value) == Some(false)
            || is_among(&value.replace([' ', '_'], ""), "noerror ok 200")
    };
    // A column that seldom says "no error", or that counts the errors so far, does not tell which calls failed.
    let is_running_total =
        counts.len() > 2 && column.values().is_numeric() && column.values().known().is_sorted();
    let names_the_errors =
        column.is_stated || (!is_running_total && 4 * count(counts, says_no_error) >= counts.values().sum());
    let is_all_empty = counts.keys().all(|value| is_empty(value));
    let meaning = |&value: &&str| match (column.role, code_in(value), parse_flag(value)) {
        _ if is_all_empty => Fine,
        (Some(Role::Error), ..) if says_no_error(value) => Fine,
        (Some(Role::Error), None, Some(true)) => Failed,
        (Some(Role::Error), ..) if names_the_errors => Failed,
        (Some(Role::Success), _, Some(true)) | (Some(Role::Status), None, Some(true)) => Fine,
        (Some(Role::Success), _, Some(false)) => Failed,
        (Some(Role::Status), Some(code), _) if is_http_success(code) || (code == 0.0 && !is_http) => Fine,
        (Some(Role::Status), Some(_), _) => Failed,
        (Some(Role::Status), ..) if is_http && is_empty(value) => Failed,
        _ if is_among(value, SUCCESS_WORDS) => Fine,
        _ if Header::parse(value).has_word(FAILURE_WORDS) && !Header::parse(value).has_word("no") => Failed,
        _ => Unknown,
    };
    counts.keys().map(meaning).collect()
}

fn unknown_values(column: &Column, counts: &Counts, meanings: &[Meaning]) -> Option<Unread> {
    let unknown = || {
        counts.iter().zip(meanings).filter(|(_, meaning)| **meaning == Meaning::Unknown).map(|(pair, _)| pair)
    };
    let (example, _) = unknown().max_by_key(|(_, count)| **count)?;
    let (name, calls) = (&column.name, unknown().map(|(_, count)| count).sum());
    let reason = format!(
        "{name:?} may say that {} failed, with a value such as {:?}",
        counted(calls, "call"),
        excerpt(example, 40)
    );
    let advice = format!(
        "If it tells how the calls ended, name each value that means success with {}. If it does not, give {}.",
        flag("success", &format!("{name}=VALUE")),
        flag("ignore", name)
    );
    Some(Unread::new(Effect::Misses(calls), reason, advice))
}

fn describe(column: &Column, cell: &str) -> String {
    if cell.is_empty() {
        format!("{} is empty", column.name)
    } else if parse_flag(cell).is_some() || cell.parse::<f64>().is_ok() {
        format!("{} {cell}", column.name)
    } else if column.role == Some(Role::Status) && is_among(cell, "error timeout") {
        String::new()
    } else {
        cell.into()
    }
}
