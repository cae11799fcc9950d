//! Other people's logs to the table of steps, in the forms that they really have.

mod bag;
mod cell;
mod clock;
mod columns;
mod durations;
mod failures;
mod filter;
mod input;
mod json;
mod names;
mod npy;
mod options;
mod other_rows;
mod parquet;
mod peers;
mod printed;
mod records;
mod rows;
mod settle;
mod times;

use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use self::bag::is_bag_folder;
use self::cell::Cell;
use self::input::Input;
pub use self::options::TableOptions;
use self::rows::RowReader;
use crate::schema::{Progress, Summary};
use crate::steps::Timings;
use crate::text::{self, delimited::Delimited};

pub enum Source {
    Timings(Box<Timings>),
    Summary(Box<Summary>),
}

impl From<Timings> for Source {
    fn from(timings: Timings) -> Self {
        Self::Timings(Box::new(timings))
    }
}

/// Tells the form by the content, since names such as `times.log` say nothing.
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
        read_bytes(input.into_bytes()?, options, progress)
    };
    read().with_context(|| format!("cannot read {}", input::name(path)))
}

fn read_bytes(bytes: Vec<u8>, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    if bytes.starts_with(b"PAR1") {
        return Ok(parquet::read(bytes, options, progress)?.into());
    }
    if bytes.starts_with(npy::MAGIC) {
        return Ok(npy::read(&bytes, options, progress)?.into());
    }
    let text = text::decode(&bytes)?;
    let text = printed::without_colors(&text);
    if json::looks_like_json(&text) {
        return json::read(&text, options, progress);
    }
    ensure!(options.records.is_none(), "--records names an array inside JSON, and this is not JSON");
    text::check_line_lengths(&text)?;
    let table = Delimited::find(&text, |name| columns::is_known(name, options));
    if printed::is_printed(&text, table.as_ref(), options) {
        return Ok(printed::read(&text, options, progress)?.into());
    }
    let table = table.context("it has no header; add a first line that names the columns, such as e2e_ms")?;
    Ok(read_delimited(&table, options, progress)?.into())
}

fn read_delimited(table: &Delimited, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    let mut reader = RowReader::new(&table.headers, options, "line")?;
    if table.delimiter == b';' {
        reader.expect_decimal_commas();
    }
    table.for_each_row(|line, cells| {
        if cells.follows_a_header {
            reader.begin_run();
        }
        reader.push(line, |column| Cell::from(cells.get(column)))
    })?;
    reader.finish(progress)
}
