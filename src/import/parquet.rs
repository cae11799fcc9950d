//! Parquet timing tables.

use anyhow::Result;
use polars::prelude::{AnyValue, Series};

use super::records::header_of;
use super::table::{Column, Table};
use crate::schema::MAX_ROWS;

pub const MAGIC: &[u8] = b"PAR1";

pub fn read(bytes: Vec<u8>) -> Result<Table> {
    let frame = crate::text::parquet::read(bytes, MAX_ROWS, &|_| true)?;
    let mut table = Table::new(&[""; 0], "row");
    for row in 0..frame.height() {
        table.add_row(row as u64 + 1)?;
    }
    for column in frame.columns() {
        add_columns(&mut table, Column::new(column.name()), column.as_materialized_series());
    }
    table.finish()
}

/// A struct's fields become columns with dotted names, as in JSON.
fn add_columns(table: &mut Table, mut column: Column, series: &Series) {
    if let Ok(parent) = series.struct_() {
        for field in parent.fields_as_series() {
            let mut inner = Column::new(&format!("{}.{}", column.name, field.name()));
            inner.header = header_of(&inner.name);
            add_columns(table, inner, &field);
        }
        return;
    }
    for (row, value) in series.rechunk().iter().enumerate() {
        match value {
            AnyValue::Null => column.set(row, ""),
            // polars rounds the floats that it prints.
            AnyValue::Float64(number) => column.set(row, &number.to_string()),
            AnyValue::Float32(number) => column.set(row, &f64::from(number).to_string()),
            AnyValue::List(items) if items.dtype().is_string() => {
                let texts: Vec<String> = items.iter().map(|item| item.str_value().into_owned()).collect();
                column.set(row, &texts.join(", "));
            }
            AnyValue::List(items) => column.set(row, if items.is_empty() { "[]" } else { "[...]" }),
            other => column.set(row, &other.str_value()),
        }
    }
    table.columns.push(column);
}
