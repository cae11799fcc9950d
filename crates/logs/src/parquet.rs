//! Parquet files, read so that a damaged one gives an error.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, ensure};
use polars::prelude::{ArrowDataType as Type, ArrowField, Column, DataFrame, ParquetReader, SerReader};
use polars_arrow::array::{Array, PrimitiveArray};
use polars_arrow::datatypes::TimeUnit;
use polars_arrow::types::NativeType;
use polars_parquet::read::{BasicDecompressor, FileMetadata, PageReader, column_iter_to_arrays};

const FIX: &str = "write it again with plain number and text columns";

/// Dates, durations and decimals come as text, such as `0.25 s`.
pub fn read(bytes: Vec<u8>, max_rows: usize, is_wanted: &dyn Fn(&str) -> bool) -> Result<DataFrame> {
    // polars panics on some damaged files, and on column types that this build leaves out.
    vlaprof_text::panics::catch(|| read_or_panic(bytes, max_rows, is_wanted))
        .map_err(|panic| anyhow!("this Parquet file cannot be read ({panic}); {FIX}"))?
}

fn read_or_panic(bytes: Vec<u8>, max_rows: usize, is_wanted: &dyn Fn(&str) -> bool) -> Result<DataFrame> {
    let damaged = |error| anyhow!("it is not a complete Parquet file ({error}); {FIX}");
    let mut reader = ParquetReader::new(Cursor::new(&bytes));
    let rows = reader.num_rows().map_err(damaged)?;
    ensure!(rows <= max_rows, "its {rows} rows are over the limit of {max_rows}; split it");
    let schema = reader.schema().map_err(damaged)?;
    let (left_out, plain): (Vec<_>, Vec<_>) = schema
        .iter_values()
        .filter(|field| is_wanted(&field.name))
        .partition(|field| is_left_out(field.dtype()));
    let metadata = reader.get_metadata().map_err(damaged)?.clone();
    let names = plain.iter().map(|field| field.name.to_string()).collect();
    let mut columns = reader.with_columns(Some(names)).finish().map_err(damaged)?.columns().to_vec();
    for field in left_out {
        columns.push(Column::new(field.name.clone(), read_as_text(&bytes, &metadata, field)?));
    }
    let mut frame = DataFrame::new(rows, columns)?;
    frame.rechunk_mut();
    Ok(frame)
}

/// The types that this build of polars cannot read.
fn is_left_out(dtype: &Type) -> bool {
    use Type::{Date32, Date64, Decimal, Duration, Time32, Time64, Timestamp};
    matches!(dtype, Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_) | Duration(_) | Decimal(..))
}

/// Decodes one such column from its pages, which hold whole numbers.
fn read_as_text(bytes: &[u8], metadata: &FileMetadata, field: &ArrowField) -> Result<Vec<Option<String>>> {
    let mut cells = Vec::new();
    for group in &metadata.row_groups {
        let chunk = group.columns_under_root_iter(&field.name).and_then(|mut chunks| chunks.next());
        let chunk = chunk.with_context(|| format!("its column {:?} has no data; {FIX}", field.name))?;
        let range = chunk.byte_range();
        let pages = Cursor::new(bytes[range.start as usize..range.end as usize].to_vec().into());
        let pages = BasicDecompressor::new(PageReader::new(pages, chunk, Vec::new(), usize::MAX), Vec::new());
        let physical_type = &chunk.descriptor().descriptor.primitive_type;
        let (arrays, _) = column_iter_to_arrays(vec![pages], vec![physical_type], field.clone(), None)?;
        for array in arrays {
            let numbers = whole_numbers::<i64>(&*array)
                .or_else(|| whole_numbers::<i32>(&*array))
                .or_else(|| whole_numbers::<i128>(&*array))
                .with_context(|| format!("its column {:?} cannot be read; {FIX}", field.name))?;
            cells.extend(numbers.into_iter().map(|number| Some(as_text(number?, field.dtype()))));
        }
    }
    Ok(cells)
}

fn whole_numbers<T: NativeType + Into<i128>>(array: &dyn Array) -> Option<Vec<Option<i128>>> {
    let array = array.as_any().downcast_ref::<PrimitiveArray<T>>()?;
    Some(array.iter().map(|number| number.map(|&number| number.into())).collect())
}

fn as_text(number: i128, dtype: &Type) -> String {
    let in_seconds = |unit: &TimeUnit| match unit {
        TimeUnit::Second => number as f64,
        TimeUnit::Millisecond => number as f64 / 1e3,
        TimeUnit::Microsecond => number as f64 / 1e6,
        TimeUnit::Nanosecond => number as f64 / 1e9,
    };
    match dtype {
        Type::Timestamp(unit, _) | Type::Duration(unit) => format!("{} s", in_seconds(unit)),
        Type::Date64 => format!("{} s", in_seconds(&TimeUnit::Millisecond)),
        Type::Time32(unit) | Type::Time64(unit) => {
            let seconds = in_seconds(unit);
            format!(
                "{}:{:02}:{:012.9}",
                (seconds / 3600.0).floor(),
                (seconds / 60.0 % 60.0).floor(),
                seconds % 60.0
            )
        }
        Type::Decimal(_, scale) => (number as f64 / 10f64.powi(*scale as i32)).to_string(),
        _ => format!("day {number}"),
    }
}
