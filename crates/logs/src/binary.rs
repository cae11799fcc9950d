//! Parquet tables, and NumPy arrays of one time for each call.

use anyhow::{Context, Result, bail, ensure};
use npyz::NpyFile;
use polars::prelude::{AnyValue, Series};

use crate::names::Header;
use crate::table::{BARE_COLUMN, Column, MAX_ROWS, Table, too_many_rows};

pub const PARQUET_MAGIC: &[u8] = b"PAR1";
const NPY_MAGIC: &[u8] = b"\x93NUMPY";

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.starts_with(PARQUET_MAGIC) || bytes.starts_with(NPY_MAGIC)
}

pub fn read(bytes: Vec<u8>) -> Result<Table> {
    if bytes.starts_with(NPY_MAGIC) {
        return read_npy(&bytes);
    }
    let frame = crate::parquet::read(bytes, MAX_ROWS, &|_| true)?;
    let mut table = Table::new("row");
    for row in 0..frame.height() {
        table.add_row(row as u64 + 1)?;
    }
    for column in frame.columns() {
        add_columns(
            &mut table,
            Column::new(column.name(), Header::parse(column.name())),
            column.as_materialized_series(),
        );
    }
    table.finish()
}

/// A struct's fields become columns with dotted names, as in JSON.
fn add_columns(table: &mut Table, mut column: Column, series: &Series) {
    if let Ok(parent) = series.struct_() {
        for field in parent.fields_as_series() {
            let path = format!("{}.{}", column.name, field.name());
            add_columns(table, Column::new(&path, Header::of_path(&path)), &field);
        }
        return;
    }
    for (row, value) in series.rechunk().iter().enumerate() {
        match value {
            AnyValue::Null => column.set(row, ""),
            // polars rounds the floats that it prints.
            AnyValue::Float64(number) => column.set(row, &number.to_string()),
            AnyValue::Float32(number) => column.set(row, &f64::from(number).to_string()),
            AnyValue::List(items) | AnyValue::Array(items, _) => {
                let texts: Vec<String> =
                    items.rechunk().iter().map(|item| item.str_value().into_owned()).collect();
                column.set(row, &format!("[{}]", texts.join(", ")));
            }
            other => column.set(row, &other.str_value()),
        }
    }
    table.columns.push(column);
}

fn read_npy(mut bytes: &[u8]) -> Result<Table> {
    let mut table = Table::new("value");
    // `numpy.save` to an open file appends one array after another.
    while !bytes.is_empty() {
        let values = vlaprof_text::panics::catch(|| read_array(&mut bytes))
            .unwrap_or_else(|_| bail!("its header is damaged; save it again"))?;
        for value in values {
            table.add_row(table.len() as u64 + 1)?;
            table.set(BARE_COLUMN, &value.to_string())?;
        }
        table.begin_run();
    }
    table.finish()
}

fn read_array(bytes: &mut &[u8]) -> Result<Vec<f64>> {
    // A header states its own length, which must not be believed beyond the file's.
    let header_bytes = match **bytes {
        [_, _, _, _, _, _, 2..=255, _, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => 0,
    };
    ensure!(header_bytes <= bytes.len(), "its header is damaged; save it again");
    let file =
        NpyFile::new(bytes).context("it is not a complete .npy file; save it again with numpy.save")?;
    ensure!(
        file.shape().iter().filter(|&&size| size != 1).count() <= 1,
        "its array has the shape {:?}; save only the one column of times, or all as CSV with a header",
        file.shape()
    );
    ensure!(file.len() <= MAX_ROWS as u64, too_many_rows());
    let kind = file.dtype().descr();
    let values = match kind.trim_matches(['\'', '<', '>', '=', '|']) {
        "f8" => file.into_vec::<f64>(),
        "f4" => file.into_vec::<f32>().map(|values| values.into_iter().map(f64::from).collect()),
        "i8" => file.into_vec::<i64>().map(|values| values.into_iter().map(|value| value as f64).collect()),
        "u8" => file.into_vec::<u64>().map(|values| values.into_iter().map(|value| value as f64).collect()),
        "i4" => file.into_vec::<i32>().map(|values| values.into_iter().map(f64::from).collect()),
        _ => bail!(
            "its array is of the type {kind:.100}; save it as CSV with a header, or one column of times with .astype(float)"
        ),
    };
    values.context("it is cut off; save it again")
}
