//! A soak's files, written and read one line at a time.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::folder::SAMPLES;
use crate::schema::{Field, Phase, ResourceReading, Row, Status};

pub const RESOURCES: &str = "resources.csv";

pub struct ResourceLog(csv::Writer<File>);

impl ResourceLog {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self(
            csv::Writer::from_path(folder.join(RESOURCES))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        ))
    }

    pub fn append(&mut self, reading: &ResourceReading) -> Result<()> {
        self.0.serialize(reading)?;
        self.0.flush().with_context(|| format!("cannot write {RESOURCES}; free some space"))
    }
}

/// Visits the records that have all their cells. Only the last may lack some, torn by a kill.
fn for_each_record(
    path: &Path,
    mut visit: impl FnMut(&csv::StringRecord, &csv::StringRecord) -> Result<()>,
) -> Result<()> {
    let mut read = || {
        let mut reader = csv::Reader::from_path(path)?;
        let (headers, mut record) = (reader.headers()?.clone(), csv::StringRecord::new());
        loop {
            match reader.read_record(&mut record) {
                Ok(true) => visit(&headers, &record)
                    .with_context(|| format!("line {}", record.position().map_or(0, csv::Position::line)))?,
                Ok(false) => return anyhow::Ok(()),
                Err(_) if !reader.read_byte_record(&mut csv::ByteRecord::new()).unwrap_or(true) => {
                    return Ok(());
                }
                Err(error) => return Err(error.into()),
            }
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn for_each_reading(folder: &Path, mut visit: impl FnMut(&ResourceReading)) -> Result<()> {
    let path = folder.join(RESOURCES);
    if path.exists() {
        for_each_record(&path, |headers, record| {
            Ok(record.deserialize(Some(headers)).map(|reading| visit(&reading))?)
        })
    } else {
        Ok(())
    }
}

/// Reads `samples.csv` as vlaprof wrote it, without holding it.
pub fn for_each_step(folder: &Path, mut visit: impl FnMut(&Row)) -> Result<()> {
    let mut fields: Vec<Option<Field>> = Vec::new();
    for_each_record(&folder.join(SAMPLES), |headers, record| {
        if fields.is_empty() {
            fields = headers
                .iter()
                .map(|name| Field::ALL.iter().copied().find(|field| field.name() == name))
                .collect();
        }
        let mut row = Row::default();
        for ((name, field), cell) in
            headers.iter().zip(&fields).zip(record).filter(|(_, cell)| !cell.is_empty())
        {
            match (field, name) {
                (Some(Field::Truncated), _) => row.readings[Field::Truncated] = Some((cell == "true").into()),
                (Some(field), _) => {
                    row.readings[*field] = Some(super::table::checked(
                        *field,
                        cell.parse().with_context(|| format!("{name} is not a number"))?,
                    )?)
                }
                (_, "phase") if cell == Phase::Warmup.name() => row.phase = Phase::Warmup,
                (_, "status") if cell != Status::Ok.name() => row.status = Status::Error,
                (_, "error") => row.error = cell.into(),
                (_, "sample_id") => row.sample_id = cell.into(),
                (_, "variant_id") => row.variant_id = cell.into(),
                _ => {}
            }
        }
        visit(&row);
        Ok(())
    })
}
