//! Parquet files, read so that a damaged one gives an error.

use anyhow::{Result, anyhow, ensure};
use polars::prelude::{ArrowDataType as Type, Column, DataFrame, ParquetReader, SerReader};

pub fn read(bytes: Vec<u8>, max_rows: usize) -> Result<DataFrame> {
    const FIX: &str = "write it again with plain number and text columns";
    let damaged = |error| anyhow!("it is not a whole Parquet file ({error}); {FIX}");
    let read =
        || {
            let mut reader = ParquetReader::new(std::io::Cursor::new(bytes));
            let rows = reader.num_rows().map_err(damaged)?;
            ensure!(rows <= max_rows, "its {rows} rows are over the limit of {max_rows}; split it");
            // This build of polars leaves these types out. Text stands in for them, so that a reader who needs one is told.
            let is_plain = |dtype: &Type| {
                !matches!(
                    dtype,
                    Type::Timestamp(..)
                        | Type::Date32
                        | Type::Date64
                        | Type::Time32(_)
                        | Type::Time64(_)
                        | Type::Duration(_)
                        | Type::Decimal(..)
                )
            };
            let schema = reader.schema().map_err(damaged)?;
            let (plain, others): (Vec<_>, Vec<_>) =
                schema.iter_values().partition(|field| is_plain(field.dtype()));
            let names = plain.iter().map(|field| field.name.to_string()).collect();
            let mut columns = reader.with_columns(Some(names)).finish().map_err(damaged)?.columns().to_vec();
            columns.extend(others.iter().map(|field| {
                Column::new(field.name.clone(), vec!["a date, duration or decimal type"; rows])
            }));
            let mut frame = DataFrame::new(rows, columns)?;
            frame.rechunk_mut();
            Ok(frame)
        };
    // polars panics on some damaged files, and on column types that this build leaves out.
    crate::panics::catch(read)
        .map_err(|panic| anyhow!("this Parquet file cannot be read ({panic}); {FIX}"))?
}
