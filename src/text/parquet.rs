//! Parquet files, read so that a damaged one gives an error.

use anyhow::{Result, anyhow, ensure};
use polars::prelude::{ArrowDataType as Type, DataFrame, ParquetReader, SerReader};

pub fn read(bytes: Vec<u8>, max_rows: usize) -> Result<DataFrame> {
    const FIX: &str = "write it again with plain number and text columns";
    let damaged = |error| anyhow!("it is not a whole Parquet file ({error}); {FIX}");
    let read = || {
        let mut reader = ParquetReader::new(std::io::Cursor::new(bytes));
        let rows = reader.num_rows().map_err(damaged)?;
        ensure!(rows <= max_rows, "its {rows} rows are over the limit of {max_rows}; split it");
        // Dates and the like are never used, and this build of polars leaves their types out.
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
        let names = schema
            .iter_values()
            .filter(|field| is_plain(field.dtype()))
            .map(|field| field.name.to_string())
            .collect();
        let mut frame = reader.with_columns(Some(names)).finish().map_err(damaged)?;
        frame.rechunk_mut();
        Ok(frame)
    };
    // polars panics on some damaged files, and on column types that this build leaves out.
    crate::panics::catch(read)
        .map_err(|panic| anyhow!("this Parquet file cannot be read ({panic}); {FIX}"))?
}
