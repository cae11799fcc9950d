//! The one reader of a run folder's own CSV files. It is strict: they hold what vlaprof wrote, and no guess.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use crate::schema::{Field, Phase, Row, Status};
use crate::steps::StepsBuilder;
use crate::text::MAX_LINE_BYTES;
use crate::text::escape::without_spreadsheet_marks;

pub const SAMPLES: &str = "samples.csv";

/// The length of the file without a last line that a kill left unfinished.
fn whole_bytes(file: &mut File) -> Result<u64> {
    let length = file.metadata()?.len();
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    file.take(3).read_to_end(&mut head)?;
    let tail_start = file.seek(SeekFrom::Start(length.saturating_sub(MAX_LINE_BYTES as u64)))?;
    file.take(length - tail_start).read_to_end(&mut tail)?;
    file.rewind()?;
    // A file with a byte-order mark was saved by an editor, not torn by a crash.
    if encoding_rs::Encoding::for_bom(&head).is_some() {
        return Ok(length);
    }
    Ok(tail_start + tail.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last as u64 + 1))
}

/// A reader of the file's whole lines, and whether a torn one follows them.
pub fn open_csv(path: &Path) -> Result<(csv::Reader<impl Read + use<>>, bool)> {
    let mut file = File::open(path)?;
    let whole_bytes = whole_bytes(&mut file)?;
    let is_torn = whole_bytes < file.metadata()?.len();
    let text = encoding_rs_io::DecodeReaderBytes::new(file.take(whole_bytes));
    Ok((csv::Reader::from_reader(text), is_torn))
}

/// The steps in whole lines of `samples.csv`, and whether a torn line followed them.
pub fn read_steps(folder: &Path) -> Result<(StepsBuilder, bool)> {
    let path = folder.join(SAMPLES);
    read(&path).with_context(|| {
        format!(
            "cannot read {}; restore it, or copy it out of its folder and check it as a table",
            path.display()
        )
    })
}

/// The columns of `samples.csv` that are stages with names of their own.
pub fn named_stages(folder: &Path) -> Result<Vec<String>> {
    let (mut reader, _) = open_csv(&folder.join(SAMPLES))?;
    let names = reader.headers()?.iter().filter(|name| name.ends_with("_ms") && Field::named(name).is_none());
    Ok(names.map(without_spreadsheet_marks).collect())
}

fn read(path: &Path) -> Result<(StepsBuilder, bool)> {
    let (mut reader, is_torn) = open_csv(path)?;
    let headers = reader.headers()?.clone();
    for needed in ["phase", "status", "sample_id", "variant_id", "e2e_ms"] {
        ensure!(headers.is_empty() || headers.iter().any(|name| name == needed), "it has no column {needed}");
    }
    let fields: Vec<Option<Field>> = headers.iter().map(Field::named).collect();
    let (mut steps, mut record) = (StepsBuilder::default(), StringRecord::new());
    while reader.read_record(&mut record)? {
        let line = record.position().map_or(0, csv::Position::line);
        steps.push(&parse_row(&headers, &fields, &record).with_context(|| format!("line {line}"))?);
    }
    Ok((steps, is_torn))
}

fn parse_row(headers: &StringRecord, fields: &[Option<Field>], record: &StringRecord) -> Result<Row> {
    let mut row = Row::default();
    for ((name, field), cell) in headers.iter().zip(fields).zip(record) {
        match (field, name, cell) {
            (Some(_), _, "") => {}
            (Some(Field::Truncated), ..) => {
                let is_cut: bool =
                    cell.to_lowercase().parse().context("truncated is neither true nor false")?;
                row.readings[Field::Truncated] = Some(is_cut.into());
            }
            (Some(field), ..) => {
                let value = cell.parse().with_context(|| format!("{name} is not a number"))?;
                row.readings[*field] = Some(field.checked(value).context(name.to_owned())?);
            }
            (_, "phase", "measure") | (_, "status", "ok") => {}
            (_, "phase", "warmup") => row.phase = Phase::Warmup,
            (_, "status", "error") => row.status = Status::Error,
            (_, "status", "timeout") => row.status = Status::Timeout,
            (_, "phase" | "status", _) | (_, "sample_id" | "variant_id", "") => {
                bail!("{name} is {cell:.40?}")
            }
            (_, "error", _) => row.error = cell.into(),
            (_, "sample_id", _) => row.sample_id = cell.into(),
            (_, "variant_id", _) => row.variant_id = cell.into(),
            (None, _, _) if name.ends_with("_ms") && !cell.is_empty() => {
                let ms = Field::DecodeMs
                    .checked(cell.parse().with_context(|| format!("{name} is not a number"))?)?;
                row.readings.named_stages_ms.push((without_spreadsheet_marks(name), ms));
            }
            _ => {}
        }
    }
    ensure!(row.status != Status::Ok || row.readings[Field::E2eMs].is_some(), "e2e_ms is empty");
    Ok(row)
}
