//! Timing tables in the forms that people and other tools write them.

mod cell;
mod columns;
mod failures;
mod json;
mod names;
mod parquet;
mod peers;
mod rows;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::cell::Cell;
pub use self::names::TimeUnit;
use self::rows::RowReader;
use crate::schema::{Progress, Silent, Steps, Summary, Timings};
use crate::text::delimited::Delimited;
use crate::text::{self, MIB};

const MAX_TABLE_BYTES: u64 = 8192 * MIB;

pub enum Source {
    Timings(Box<Timings>),
    Summary(Box<Summary>),
}

#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// Our column's name, and the table's name for it; an empty second name leaves ours unread.
    pub map: Vec<(String, String)>,
    /// For time columns whose names give none.
    pub unit: Option<TimeUnit>,
    /// The dotted path of the array of records inside a JSON document.
    pub records: Option<String>,
}

/// Tells the form by the content, since names such as `times.log` say nothing.
pub fn read(path: &Path, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    let bytes = text::read_bytes(path, MAX_TABLE_BYTES)?;
    let read = || {
        let timings = if bytes.starts_with(b"PAR1") {
            parquet::read(bytes, options, progress)?
        } else {
            let text = text::decode(&bytes)?;
            if json::looks_like_json(&text) {
                return json::read(&text, options, progress);
            }
            ensure!(options.records.is_none(), "--records names an array inside JSON, and this is not JSON");
            read_delimited(&text, options, progress)?
        };
        Ok(Source::Timings(Box::new(timings)))
    };
    let complete = |mut source: Source| {
        if let Source::Timings(timings) = &mut source {
            ensure!(!timings.steps.is_empty(), "it has no rows; one is needed for each call");
            failures::fail_untimed(&mut timings.steps);
        }
        Ok(source)
    };
    read().and_then(complete).with_context(|| format!("cannot read {}", path.display()))
}

/// A run's own `samples.csv`, for a user who maps its columns anew.
pub fn read_steps(path: &Path, options: &TableOptions) -> Result<Steps> {
    let timings = read_delimited(&text::read(path, MAX_TABLE_BYTES)?, options, &Silent);
    Ok(timings.with_context(|| format!("cannot read {}", path.display()))?.steps)
}

fn read_delimited(text: &str, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    text::check_line_lengths(text)?;
    let table = Delimited::find(text, |name| columns::is_known(name, options))
        .context("it has no header; add a first line that names the columns, such as e2e_ms")?;
    let mut reader = RowReader::new(&table.headers, options, "line", progress)?;
    if table.delimiter == b';' {
        reader.expect_decimal_commas();
    }
    table.for_each_row(|line, cells| reader.push(line, |column| Cell::from(cells.get(column))))?;
    reader.finish()
}
