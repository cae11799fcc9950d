//! Parquet timing tables.

use anyhow::Result;
use polars::prelude::AnyValue;

use super::cell::Cell;
use super::options::TableOptions;
use super::rows::RowReader;
use crate::schema::{MAX_ROWS, Progress};
use crate::steps::Timings;

pub fn read(bytes: Vec<u8>, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    let frame = crate::text::parquet::read(bytes, MAX_ROWS, &|_| true)?;
    let names: Vec<String> = frame.columns().iter().map(|column| column.name().to_string()).collect();
    let mut reader = RowReader::new(&names, options, "row")?;
    for row in 0..frame.height() {
        reader.push(row as u64 + 1, |column| match frame.columns()[column].get(row) {
            Ok(AnyValue::Null) | Err(_) => Cell::Empty,
            Ok(AnyValue::Float64(number)) => Cell::Number(number),
            Ok(AnyValue::Float32(number)) => Cell::Number(number.into()),
            Ok(AnyValue::String(text)) => Cell::from(text.trim()),
            Ok(other) => Cell::Text(other.str_value().into_owned().into()),
        })?;
    }
    reader.finish(progress)
}
