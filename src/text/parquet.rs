//! Parquet files, read so that a damaged one gives an error.

use anyhow::{Result, anyhow, ensure};
use polars::prelude::{ArrowDataType as Type, Column, DataFrame, ParquetReader, SerReader};

const FIX: &str = "write it again with plain number and text columns";

pub fn read(bytes: Vec<u8>, max_rows: usize, is_wanted: &dyn Fn(&str) -> bool) -> Result<DataFrame> {
    // polars panics on some damaged files, and on column types that this build leaves out.
    crate::panics::catch(|| read_or_panic(bytes, max_rows, is_wanted))
        .map_err(|panic| anyhow!("this Parquet file cannot be read ({panic}); {FIX}"))?
}

fn read_or_panic(bytes: Vec<u8>, max_rows: usize, is_wanted: &dyn Fn(&str) -> bool) -> Result<DataFrame> {
    let damaged = |error| anyhow!("it is not a whole Parquet file ({error}); {FIX}");
    let mut reader = ParquetReader::new(std::io::Cursor::new(bytes));
    let rows = reader.num_rows().map_err(damaged)?;
    ensure!(rows <= max_rows, "its {rows} rows are over the limit of {max_rows}; split it");
    let schema = reader.schema().map_err(damaged)?;
    let (left_out, plain): (Vec<_>, Vec<_>) = schema
        .iter_values()
        .filter(|field| is_wanted(&field.name))
        .partition(|field| is_left_out(field.dtype()));
    let names = plain.iter().map(|field| field.name.to_string()).collect();
    let mut columns = reader.with_columns(Some(names)).finish().map_err(damaged)?.columns().to_vec();
    // Text stands in for the others, so that a reader who needs one is told.
    let stand_in = vec!["a date, duration or decimal type"; if left_out.is_empty() { 0 } else { rows }];
    columns.extend(left_out.iter().map(|field| Column::new(field.name.clone(), &stand_in)));
    let mut frame = DataFrame::new(rows, columns)?;
    frame.rechunk_mut();
    Ok(frame)
}

/// The types that this build of polars cannot read.
fn is_left_out(dtype: &Type) -> bool {
    use Type::*;
    matches!(dtype, Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_) | Duration(_) | Decimal(..))
}
