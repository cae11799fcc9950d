//! Rule 2: no name excuses a column. Only these kinds of values do.

use std::collections::HashMap;

use indexmap::IndexSet;
use vlaprof_text::escape::excerpt;
use vlaprof_text::listed;

use crate::log::{Effect, Unread};
use crate::names::{FAILURE_WORDS, Header, RATE_WORDS};
use crate::numbers::{count_moves, is_same_value};
use crate::options::flag;
use crate::table::{Column, Table};

const MOST_DESCRIBED_COLUMNS: usize = 16;
/// The flags are the same for the further ones.
const MOST_COLUMNS_WITH_FLAGS: usize = 3;
/// A column with more different values is no status, and names no streams.
const MOST_LABELS: usize = 20;

/// What the columns are weighed against.
pub struct Evidence<'a> {
    /// The calls that did not fail, in time order. The others are misses already.
    pub rows: &'a [usize],
    /// By row. It is `None` until the user has said which time is the call's.
    pub calls_ms: Option<&'a [f64]>,
    /// By row.
    pub episodes: &'a [u32],
    pub has_clock: bool,
    /// Otherwise a column of numbers without a unit may be the true latency.
    pub is_latency_named: bool,
    /// The columns that counted the rows before any were left out.
    pub counters: &'a [String],
}

pub fn weigh(table: &Table, evidence: &Evidence) -> Option<Unread> {
    let is_unread = |column: &&Column| column.role.is_none() && !is_excused(column, evidence);
    let unread: Vec<&Column> = table.columns.iter().filter(is_unread).collect();
    let quoted: Vec<String> =
        unread.iter().map(|column| format!("{:?}", excerpt(&column.name, 60))).collect();
    let reason = match &quoted[..] {
        [] => return None,
        [only] => format!("the column {only} was not read"),
        all => format!(
            "the columns {} were not read",
            listed(&all.iter().map(String::as_str).collect::<Vec<_>>())
        ),
    };
    let mut advice: Vec<String> = unread
        .iter()
        .take(MOST_DESCRIBED_COLUMNS)
        .zip(0..)
        .map(|(column, place)| choices(column, place < MOST_COLUMNS_WITH_FLAGS))
        .collect();
    // --ignore splits its list at commas.
    let all: Vec<String> = unread.iter().map(|column| column.name.replace(',', "*")).collect();
    let subject = if all.len() == 1 { "it says" } else { "they say" };
    advice.push(format!(
        "If {subject} nothing about the calls, give {}.",
        flag("ignore", &excerpt(&all.join(","), 2000))
    ));
    Some(Unread::new(Effect::Anything, reason, advice.join(" ")))
}

fn is_excused(column: &Column, evidence: &Evidence) -> bool {
    let first = evidence.rows.first().map_or("", |&row| column.cell(row));
    if evidence.rows.iter().all(|&row| is_same_value(first, column.cell(row))) {
        return !Header::parse(first).has_word(FAILURE_WORDS) || Header::parse(first).has_word("no");
    }
    let is_a_counter = || counts_by_one(column, evidence.rows.iter().copied().zip(0..), evidence.episodes);
    evidence.counters.contains(&column.name)
        || is_a_counter()
        || is_part_of_the_call(column, evidence)
        || (evidence.has_clock && is_a_measurement(column, evidence))
}

/// `rows` come with their places. It may count down, as in a log with the newest call first, and start again in a run.
pub fn counts_by_one(
    column: &Column,
    rows: impl Iterator<Item = (usize, usize)> + Clone,
    runs: &[u32],
) -> bool {
    let counts_in = |direction: f64| {
        let mut before: Option<(u32, f64)> = None;
        for (row, place) in rows.clone().filter(|&(row, _)| column.has(row)) {
            let Ok(number) = column.cell(row).parse::<f64>() else { return false };
            let origin = number - direction * place as f64;
            if before
                .replace((runs[row], origin))
                .is_some_and(|before| before.0 == runs[row] && before.1 != origin)
            {
                return false;
            }
        }
        true
    };
    let is_on_most_rows = 2 * rows.clone().filter(|&(row, _)| column.has(row)).count() > rows.clone().count();
    (counts_in(1.0) || counts_in(-1.0)) && is_on_most_rows
}

fn is_part_of_the_call(column: &Column, evidence: &Evidence) -> bool {
    // A part may be rounded up where the whole is rounded down.
    let is_longer = |ms: f64, call_ms: f64| ms.abs() > 1.01 * call_ms + 0.05;
    let values = column.values();
    let Some(unit) = values.unit.filter(|_| values.unreadable_rows.is_empty()) else { return false };
    evidence.calls_ms.is_none_or(|calls_ms| {
        !evidence.rows.iter().any(|&row| is_longer(unit.to_ms(values.numbers[row]), calls_ms[row]))
    })
}

fn is_a_measurement(column: &Column, evidence: &Evidence) -> bool {
    /// A value that meant failure would have to be commoner than this to change a usual verdict.
    const MOST_SHARE_OF_ONE_VALUE: f64 = 0.05;
    /// A clock that starts again now and then falls less often than this.
    const LEAST_SHARE_OF_EACH_DIRECTION: f64 = 0.1;
    let (values, rows) = (column.values(), evidence.rows);
    let numbers = || rows.iter().map(|&row| values.numbers[row]);
    if values.unit.is_some() || column.header.has_word(RATE_WORDS) || !numbers().all(f64::is_finite) {
        return false;
    }
    if !evidence.is_latency_named && numbers().all(|number| number >= 0.0) {
        return false;
    }
    let mut counts: HashMap<u64, usize> = HashMap::new();
    for number in numbers() {
        *counts.entry(number.to_bits()).or_default() += 1;
    }
    let (rises, falls) = count_moves(numbers());
    counts.into_values().all(|count| count as f64 <= MOST_SHARE_OF_ONE_VALUE * rows.len() as f64)
        && rises.min(falls) as f64 >= LEAST_SHARE_OF_EACH_DIRECTION * (rises + falls) as f64
}

/// A few of its values, and the flags for the roles that they allow.
fn choices(column: &Column, with_flags: bool) -> String {
    let (name, values) = (&column.name, column.values());
    let mut different = IndexSet::new();
    for cell in column.cells() {
        if different.insert(cell) && different.len() > MOST_LABELS {
            break;
        }
    }
    let examples: Vec<String> =
        different.iter().take(3).map(|cell| format!("{:?}", excerpt(cell, 24))).collect();
    let mut text = format!("{:?} has values such as {}.", excerpt(name, 60), examples.join(", "));
    if !with_flags {
        return text;
    }
    let mut offer = |condition: &str, flag: String| text += &format!(" If {condition}, give {flag}.");
    let is_a_label = different.len() <= MOST_LABELS && values.unit.is_none();
    if is_a_label {
        offer("it tells how the calls ended", flag("success", &format!("{name}=VALUE")));
        offer("its values are separate streams or set-ups", flag("by", name));
    }
    if values.is_mostly_numbers() && (!is_a_label || values.runs_one_way()) {
        offer("it tells when the calls came", flag("map", &format!("timestamp={name}")));
    }
    if values.is_mostly_numbers() && !is_a_label && !values.only_rises_or_falls() {
        offer("it is a call's whole time", flag("map", &format!("e2e_ms={name}")));
    }
    if !values.is_mostly_numbers() && !is_a_label && column.cell(0).contains(':') {
        text += " If it tells when the calls came, write it in seconds, or like 2026-03-01 12:00:00.250.";
    }
    text
}
