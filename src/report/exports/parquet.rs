//! The steps as a data frame.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use polars::prelude::{Column, DataFrame, IntoColumn, ParquetWriter};

use crate::report::files::Export;
use crate::report::ownership::PARQUET;
use crate::steps::{Field, Steps};

/// The steps, with the columns of `samples.csv`.
pub fn parquet<'a>(steps: &'a Steps, path: &Path) -> Export<'a> {
    Export { path: path.into(), form: PARQUET, content: Box::new(|file| write(steps, file)) }
}

fn write(steps: &Steps, file: &mut (dyn Write + Send)) -> Result<()> {
    let rows = || 0..steps.len();
    let mut errors: Vec<Option<&str>> = vec![None; steps.len()];
    steps.errors.iter().for_each(|(row, text)| errors[*row] = Some(text));
    let mut columns = vec![
        Column::new("phase".into(), rows().map(|row| steps.phase(row).into()).collect::<Vec<&str>>()),
        Column::new("status".into(), rows().map(|row| steps.status(row).into()).collect::<Vec<&str>>()),
        Column::new("error".into(), errors),
        Column::new("variant_id".into(), rows().map(|row| steps.variant_id(row)).collect::<Vec<_>>()),
    ];
    columns.extend((!steps.sample_ids.is_empty()).then(|| {
        Column::new("sample_id".into(), rows().map(|row| steps.sample_id(row)).collect::<Vec<_>>())
    }));
    columns.extend(Field::ALL.iter().map(|&field| match field {
        Field::Truncated => Column::new(
            field.name().into(),
            rows().map(|row| steps.get(field, row).map(|flag| flag > 0.0)).collect::<Vec<_>>(),
        ),
        _ => Column::new(field.name().into(), rows().map(|row| steps.get(field, row)).collect::<Vec<_>>()),
    }));
    let own_columns = steps.columns().iter().filter(|info| info.field().is_none());
    columns.extend(own_columns.filter_map(|info| Some(steps.column(&info.name)?.clone().into_column())));
    ParquetWriter::new(file).finish(&mut DataFrame::new(steps.len(), columns)?)?;
    Ok(())
}
