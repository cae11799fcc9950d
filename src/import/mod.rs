//! Converts logs from other programs into vlaprof's table of calls.
//!
//! A reader turns bytes into a [`Table`] of named columns. A [`Reading`] says what that table means and what it leaves
//! unexplained. [`calls`] makes the calls from the two.

mod bag;
mod calls;
mod clock;
mod columns;
mod dates;
mod durations;
mod explain;
mod input;
mod json;
mod json_value;
mod limits;
mod line;
mod line_groups;
mod names;
mod npy;
mod numbers;
mod options;
mod outcomes;
mod parquet;
mod peers;
mod ping;
mod printed;
mod producers;
mod reading;
mod records;
mod rhythm;
mod rows;
mod table;
mod timeline;
mod words;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::input::Input;
pub use self::options::TableOptions;
pub use self::ping::read_pings;
use self::reading::Reading;
use self::table::Table;
use crate::schema::{Progress, Summary};
use crate::steps::Timings;
use crate::text::{self, delimited::Delimited, secrets::scrub_log};

pub enum Source {
    Timings(Box<Timings>),
    Summary(Box<Summary>),
}

impl From<Timings> for Source {
    fn from(timings: Timings) -> Self {
        Self::Timings(Box::new(timings))
    }
}

/// What a reader found in a file.
enum Content {
    Table(Table),
    /// A form that leaves nothing to interpret.
    Known(Source),
}

/// Detects the format from the content, since names such as `times.log` say nothing.
pub fn read(path: &Path, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    let read = || {
        if path.is_dir() {
            return Ok(bag::read_folder(path, options)?.into());
        }
        let input = Input::open(path)?;
        if input.is_mcap() {
            return Ok(bag::read([Ok(input)], options)?.into());
        }
        options.refuse_topics()?;
        match read_bytes(input.into_bytes()?, options)? {
            Content::Table(table) => Ok(interpret(table, options, progress)?.into()),
            Content::Known(source) => anyhow::Ok(source),
        }
    };
    read().with_context(|| format!("cannot read {}", input::name(path)))
}

fn interpret(mut table: Table, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    if let Some(lines) = printed::unwrap_lines(&table, options) {
        table = printed::read(&lines, options)?;
    }
    table.parse_numbers();
    let reading = Reading::of(&mut table, options)?;
    if let Some(renamings) = explain::renamings(&table, &reading) {
        progress.notice(&renamings);
    }
    let facts = explain::describe(&table, &reading, options);
    let mut timings = calls::timings(table, reading, options)?;
    explain::attach(&facts, &mut timings, options);
    Ok(timings)
}

fn read_bytes(bytes: Vec<u8>, options: &TableOptions) -> Result<Content> {
    if bytes.starts_with(parquet::MAGIC) {
        options.refuse_pattern()?;
        return Ok(Content::Table(parquet::read(bytes)?));
    }
    if bytes.starts_with(npy::MAGIC) {
        options.refuse_pattern()?;
        return Ok(Content::Table(npy::read(&bytes)?));
    }
    let text = text::decode(&bytes)?;
    let text = printed::without_colors(&text);
    let text = scrub_log(&text);
    if options.pattern.is_none() && json::looks_like_json(&text) {
        return json::read(&text, options);
    }
    ensure!(options.records.is_none(), "--records names an array inside JSON, and this is not JSON");
    text::check_line_lengths(&text)?;
    let delimited = Delimited::find(&text, |name| columns::is_known(name, options));
    if options.pattern.is_some() || printed::is_printed(&text, delimited.as_ref(), options) {
        return Ok(Content::Table(printed::read(&text, options)?));
    }
    let delimited =
        delimited.context("it has no header; add a first line that names the columns, such as e2e_ms")?;
    Ok(Content::Table(read_delimited(&delimited)?))
}

fn read_delimited(delimited: &Delimited) -> Result<Table> {
    let mut table = Table::new(&delimited.headers, "line");
    table.check_density(0)?;
    for column in &mut table.columns {
        column.expects_commas = delimited.delimiter == b';';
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
