//! Turns other programs' files into calls.
//!
//! A reader turns bytes into a table of named columns. Four rules then say what the table means:
//!
//! 1. Names choose a column's role, and values can only refuse it (`roles`).
//! 2. No name excuses a column that has no role (`unread_columns`).
//! 3. A printed line that was not read counts as a miss (`forms`).
//! 4. One message gives the flags for every choice.

mod bag;
mod benchmarks;
mod binary;
mod calls;
mod clock;
mod columns;
mod dates;
mod explain;
mod forms;
mod input;
mod json;
mod json_value;
mod latency;
mod line;
mod log;
mod names;
mod numbers;
mod options;
mod outcomes;
pub mod parquet;
mod ping;
mod printed;
mod producers;
mod roles;
mod rows;
mod table;
mod timeline;
mod unread_columns;

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Result, ensure};
use vlaprof_text::delimited::Delimited;
use vlaprof_text::secrets::scrub_log;

pub use self::binary::PARQUET_MAGIC;
use self::input::Input;
use self::line::Line;
pub use self::log::{Call, Effect, Failure, Kind, Labels, Log, Numbers, Phase, Span, Unread};
use self::names::Header;
pub use self::names::{NAMES, Names};
pub use self::options::TableOptions;
pub use self::ping::{Pings, read_pings};
pub use self::table::MAX_ROWS;
use self::table::{Column, Table};

const SAMPLED_LINES: usize = 1000;

pub enum Content {
    Log(Box<Log>),
    /// vlaprof's own `summary.json`, which has no calls.
    Summary(serde_json::Value),
}

/// Detects the format from the content, since names such as `times.log` say nothing.
pub fn read(path: &Path, names: &Names, options: &TableOptions) -> Result<Content> {
    if path.is_dir() {
        return Ok(Content::Log(bag::read_folder(path, options)?.into()));
    }
    let input = Input::open(path)?;
    if input.is_mcap() {
        return Ok(Content::Log(bag::read([Ok(input)], options)?.into()));
    }
    options.refuse_topics()?;
    let bytes = input.into_bytes()?;
    let table = if binary::is_binary(&bytes) {
        ensure!(
            options.pattern.is_none(),
            "--pattern is for a printed log, and this file is not one; choose rows with --where"
        );
        binary::read(bytes)?
    } else {
        let text = vlaprof_text::decode(&bytes);
        let text = without_decoration(&text);
        let mut text = scrub_log(&text);
        if !options.ignore_lines.is_empty() {
            text = without_lines(&text, |line| options.ignores_line(line)).into();
        }
        let document = json::as_one_object(&text);
        if let Some(summary) =
            document.as_ref().filter(|document| document.pointer("/summary/0/e2e_ms_median").is_some())
        {
            return Ok(Content::Summary(summary.clone()));
        }
        let known = producers::read_text(&text, document.as_ref())?;
        drop(document);
        let table = known.map_or_else(|| read_text(&text, names, options), Ok)?;
        drop(text);
        table
    };
    Ok(Content::Log(calls::read(table, names, options)?.into()))
}

/// Without a terminal's colours, the byte-order marks of joined files, and the zeros that a power cut leaves.
fn without_decoration(text: &str) -> Cow<'_, str> {
    let text = text.trim_end_matches(['\0', '\n']);
    if !text.contains(['\u{1b}', '\u{feff}']) {
        return text.into();
    }
    // The library drops tabs too, and they may separate cells.
    let cells: Vec<String> =
        text.replace('\u{feff}', "").split('\t').map(strip_ansi_escapes::strip_str).collect();
    cells.join("\t").into()
}

/// The other lines keep their numbers.
fn without_lines(text: &str, mut is_unwanted: impl FnMut(&str) -> bool) -> String {
    text.lines().flat_map(|line| [if is_unwanted(line) { "" } else { line }, "\n"]).collect()
}

fn read_text(text: &str, names: &Names, options: &TableOptions) -> Result<Table> {
    if options.pattern.is_none() && json::begins(text) {
        return json::read(text, names, options);
    }
    let sampled = || text.lines().map(str::trim).filter(|line| !line.is_empty()).take(SAMPLED_LINES);
    if options.pattern.is_none()
        && 2 * sampled().filter(|line| line.starts_with("{\"")).count() > sampled().count()
    {
        // Text above JSON Lines is a title, as it is above a table.
        let mut is_title = true;
        let records = without_lines(text, |line| {
            is_title &= !line.starts_with("{\"");
            is_title
        });
        return json::read(&records, names, options);
    }
    ensure!(options.records.is_none(), "--records names an array inside JSON, and this is not JSON");
    vlaprof_text::check_line_lengths(text)?;
    let with_tabs = with_tabs_for_spaces(text);
    let is_known = |name: &str| options.names_column(name) || is_a_known_name(name, names);
    let table = Delimited::find(&with_tabs, is_known).filter(|table| {
        let is_a_sentence = |name: &String| name.contains('=') || Line::parse(name).has_a_measurement();
        let has_other_signs =
            || table.headers.len() > 1 && !sampled().any(|line| Line::parse(line).longest_ms.is_some());
        !table.headers.iter().any(is_a_sentence)
            && (table.headers.iter().any(|name| is_known(name)) || has_other_signs())
    });
    match table.filter(|_| options.pattern.is_none()) {
        Some(table) => read_delimited(&table),
        None => printed::read(text, options),
    }
}

fn is_a_known_name(name: &str, names: &Names) -> bool {
    let header = Header::parse(name);
    let ends_in_a_word = header.words.last().is_some_and(|word| word.starts_with(char::is_alphabetic));
    names.find(&header).is_some() || (header.unit.is_some() && ends_in_a_word)
}

/// Some programs, such as `numpy.savetxt`, separate the names and the cells with spaces.
fn with_tabs_for_spaces(text: &str) -> Cow<'_, str> {
    let words = |line| str::split_whitespace(str::trim_start_matches(line, '#')).collect::<Vec<&str>>();
    let mut lines = text.lines().map(words);
    let (header, row) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let numbers = |words: &[&str]| words.iter().filter(|word| word.parse::<f64>().is_ok()).count();
    let is_a_table = header.len() == row.len() && numbers(&header) == 0 && numbers(&row) >= 2;
    if !is_a_table || text.contains('\t') {
        return text.into();
    }
    text.lines().map(|line| words(line).join("\t") + "\n").collect()
}

fn read_delimited(delimited: &Delimited) -> Result<Table> {
    let mut table = Table::new("line");
    for name in &delimited.headers {
        let mut column = Column::new(name, Header::parse(name));
        column.expects_commas = delimited.delimiter == b';';
        table.columns.push(column);
    }
    delimited.for_each_row(|line, cells| {
        if cells.follows_a_header {
            table.begin_run();
        }
        let row = table.add_row(line)?;
        for (index, column) in table.columns.iter_mut().enumerate() {
            column.set(row, cells.get(index));
        }
        Ok(())
    })?;
    table.finish()
}
