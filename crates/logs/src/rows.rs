//! Which rows of a table are calls.

use anyhow::{Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use vlaprof_text::escape::excerpt;
use vlaprof_text::number::counted;

use crate::latency::CallTime;
use crate::log::{Effect, Failure, Unread};
use crate::names::{Names, is_among};
use crate::numbers::{is_missing, is_same_value};
use crate::options::TableOptions;
use crate::outcomes;
use crate::table::{Column, Table};

pub const NO_TIME: &str = "the call's time is missing or not a number; fill it in, or mark the row with a status of error or timeout";

/// Keeps the rows that `--where` chooses, and refuses a row that sums up the others.
pub fn choose(table: &mut Table, options: &TableOptions) -> Result<()> {
    let mut wanted: IndexMap<usize, Vec<&str>> = IndexMap::new();
    for (name, value) in &options.conditions {
        wanted.entry(table.find(name, "--where")?).or_default().push(value);
    }
    let is_chosen = |&row: &usize| {
        let has_one_of = |column: usize, values: &[&str]| {
            values.iter().any(|value| is_same_value(value, table.columns[column].cell(row)))
        };
        wanted.iter().all(|(&column, values)| has_one_of(column, values))
    };
    let rows: Vec<usize> = (0..table.len()).filter(is_chosen).collect();
    if rows.is_empty() {
        let held = |&column: &usize| {
            let values = Vec::from_iter(table.columns[column].cells().collect::<IndexSet<_>>());
            format!("{:?} contains {}", table.columns[column].name, excerpt(&values.join(", "), 300))
        };
        bail!("--where leaves no call; {}", wanted.keys().map(held).collect::<Vec<_>>().join(", and "));
    }
    table.keep_rows(&rows);
    let is_footer = |cell: &str| {
        cell.starts_with(char::is_alphabetic)
            && is_among(cell.trim_end_matches(':'), "total sum mean average median")
    };
    if let Some(first) = table.columns.first().filter(|_| !wanted.contains_key(&0))
        && let Some(row) = first.cells().position(is_footer)
    {
        bail!(
            "{} is a {:?} row, not a call; remove it, or choose rows with --where",
            table.place_of(row),
            first.cell(row)
        );
    }
    Ok(())
}

/// Keeps the rows that have a call's time or report a failure, and returns their failures.
pub fn keep_calls(
    table: &mut Table,
    call_time: CallTime,
    names: &Names,
    options: &TableOptions,
) -> Result<Vec<Option<Box<Failure>>>> {
    let is_timing = |column: &&Column| column.role.is_some_and(|role| call_time.rests_on(role, names));
    let timing: Vec<&Column> = table.columns.iter().filter(is_timing).collect();
    let by_row = |is_so: &dyn Fn(&Column, usize) -> bool| -> Vec<bool> {
        (0..table.len()).map(|row| timing.iter().any(|column| is_so(column, row))).collect()
    };
    let is_timed = by_row(&|column, row| !is_missing(column.cell(row)));
    let has_field = by_row(&|column, row| column.has(row));
    let mut failures = outcomes::read(table, &is_timed, options)?;
    let (calls, others): (Vec<usize>, Vec<usize>) =
        (0..table.len()).partition(|&row| is_timed[row] || failures[row].is_some());

    // Among calls, a blank time is a call whose time is lost. It can be something else only if most rows are blank.
    let blank: Vec<usize> = others.iter().copied().filter(|&row| has_field[row]).collect();
    if let Some(&row) = blank.first() {
        ensure!(
            !calls.is_empty() && blank.len() > calls.len(),
            "{}: {NO_TIME}; if such rows are not calls, choose the others with --where",
            table.place_of(row)
        );
    }
    if let Some(&first) = others.first() {
        let noun = table.row_noun;
        table.notes.push(format!(
            "{} of the {} {noun}s are not calls, and are left out.",
            others.len(),
            table.len()
        ));
        let reason = format!(
            "{} without a call's time, such as {}, may be calls that failed",
            counted(others.len(), noun),
            table.place_of(first)
        );
        let advice =
            "If they are calls, give each its time or a status. If they are not, give --accept mixed_rows.";
        table.unread.push(Unread::new(Effect::OtherRows(others.len()), reason, advice));
    }
    table.keep_rows(&calls);
    Ok(calls.into_iter().map(|row| failures[row].take()).collect())
}
