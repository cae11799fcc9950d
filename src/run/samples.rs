//! The one reader of a run folder's own CSV files. It is strict: they hold what vlaprof wrote, and no guess.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::{Manifest, Recording};
use crate::settings::MAX_ROWS;
use crate::steps::{ColumnInfo, Field, NEW_INSTRUCTION_MS, Phase, Row, Status, StepsBuilder};
use crate::text::MAX_LINE_BYTES;
use crate::text::escape::{excerpt, without_spreadsheet_marks};

pub const SAMPLES: &str = "samples.csv";
const RUN_COLUMNS: [&str; 5] = ["phase", "status", "sample_id", "variant_id", "e2e_ms"];
/// Those that python/vlaprof/_recorder.py always writes.
const RECORDING_COLUMNS: [&str; 6] = ["phase", "status", "error", "episode", "start_ms", "e2e_ms"];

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

/// The whole lines of `samples.csv`.
pub struct Samples {
    pub steps: StepsBuilder,
    /// The columns that are stages with names of their own.
    pub named_stages: Vec<String>,
    /// A last line was cut off, or is still being written.
    pub is_torn: bool,
}

/// What one column of the file holds.
enum Column {
    Field(Field),
    NamedStage(String),
    Phase,
    Status,
    Error,
    Episode,
    Sample,
    Variant,
    Unknown,
}

impl Column {
    fn named(name: &str, is_recording: bool) -> Self {
        // In a recorded loop, even a stage with a built-in name is a piece of the tick, and of nothing else.
        let is_built_in = !is_recording || RECORDING_COLUMNS.contains(&name);
        match (name, Field::named(name)) {
            (_, Some(field)) if is_built_in => Self::Field(field),
            ("phase", _) => Self::Phase,
            ("status", _) => Self::Status,
            ("error", _) => Self::Error,
            ("episode", _) if is_recording => Self::Episode,
            ("sample_id", _) => Self::Sample,
            ("variant_id", _) => Self::Variant,
            _ if is_recording || name.ends_with("_ms") => Self::NamedStage(without_spreadsheet_marks(name)),
            _ => Self::Unknown,
        }
    }

    fn read_into(&self, row: &mut Row, cell: &str) -> Result<()> {
        let number = |field: Field| field.checked(cell.parse().context("it is not a number")?);
        match self {
            Self::Field(_) | Self::NamedStage(_) if cell.is_empty() => {}
            Self::Sample | Self::Variant if cell.is_empty() => bail!("it is empty"),
            Self::Field(Field::Truncated) => {
                let is_cut: bool = cell.to_lowercase().parse().context("it is neither true nor false")?;
                row.readings[Field::Truncated] = Some(is_cut.into());
            }
            Self::Field(field) => row.readings[*field] = Some(number(*field)?),
            Self::NamedStage(name) => {
                row.readings.named_stages_ms.push((name.clone(), number(Field::E2eMs)?))
            }
            Self::Phase => {
                let phase = Phase::ALL.into_iter().find(|phase| phase.as_ref() == cell);
                row.phase = phase.context("it is not warmup, measure or paced")?;
            }
            Self::Status => {
                let status = Status::ALL.into_iter().find(|status| status.as_ref() == cell);
                row.status = status.context("it is not ok, error or timeout")?;
            }
            Self::Error => row.error = cell.into(),
            Self::Episode => row.episode = cell.parse().context("it is not a whole number")?,
            Self::Sample => row.sample_id = cell.into(),
            Self::Variant => row.variant_id = cell.into(),
            Self::Unknown => {}
        }
        Ok(())
    }
}

pub fn read_samples(folder: &Path, manifest: &Manifest) -> Result<Samples> {
    let path = folder.join(SAMPLES);
    read(&path, manifest).with_context(|| {
        format!(
            "cannot read {}; restore it, or copy it out of its folder and check it as a table",
            path.display()
        )
    })
}

fn read(path: &Path, manifest: &Manifest) -> Result<Samples> {
    let recording = manifest.recording.as_ref();
    let is_recording = recording.is_some();
    let (mut reader, is_torn) = open_csv(path)?;
    let headers = reader.headers()?.clone();
    let needed = if is_recording { &RECORDING_COLUMNS[..] } else { &RUN_COLUMNS[..] };
    for name in needed {
        ensure!(headers.is_empty() || headers.iter().any(|own| own == *name), "it has no column {name}");
    }
    let columns: Vec<Column> = headers.iter().map(|name| Column::named(name, is_recording)).collect();
    let mut named_stages = Vec::new();
    for column in &columns {
        if let Column::NamedStage(name) = column {
            named_stages.push(name.clone());
        }
    }
    let has_stages = recording.is_some_and(|own| named_stages.iter().any(|name| own.is_part_of_a_tick(name)));

    let (mut steps, mut record) = (StepsBuilder::default(), StringRecord::new());
    while reader.read_record(&mut record)? {
        ensure!(steps.len() < MAX_ROWS, "it is over the limit of {MAX_ROWS} rows");
        let line = record.position().map_or(0, csv::Position::line);
        let mut row = Row::default();
        for ((column, name), cell) in columns.iter().zip(&headers).zip(&record) {
            column
                .read_into(&mut row, cell)
                .with_context(|| format!("line {line}: {name} is {:?}", excerpt(cell, 40)))?;
        }
        ensure!(
            row.status != Status::Ok || row.readings[Field::E2eMs].is_some(),
            "line {line}: e2e_ms is empty"
        );
        if let Some(recording) = recording {
            complete_tick(&mut row, recording, has_stages).with_context(|| format!("line {line}"))?;
        }
        steps.push(&row);
    }
    let is_a_stage = |name: &str| match recording {
        Some(recording) => recording.is_part_of_a_tick(name),
        None => name != NEW_INSTRUCTION_MS || manifest.policy.family != "gr00t",
    };
    for column in steps.other_columns.iter_mut().filter(|column| !is_a_stage(&column.info.name)) {
        column.info = ColumnInfo::other_time(&column.info.name);
    }
    Ok(Samples { steps, named_stages, is_torn })
}

/// The Python package leaves out what follows from the other columns.
fn complete_tick(row: &mut Row, recording: &Recording, has_stages: bool) -> Result<()> {
    ensure!(row.readings[Field::StartMs].is_some(), "start_ms is empty");
    let tick_ms = row.readings[Field::E2eMs].context("e2e_ms is empty")?;
    row.variant_id = "loop".into();
    if has_stages {
        let stages =
            row.readings.named_stages_ms.iter().filter(|(name, _)| recording.is_part_of_a_tick(name));
        let staged_ms: f64 = stages.map(|(_, ms)| ms).sum();
        row.readings[Field::UnaccountedMs] = Some((tick_ms - staged_ms).max(0.0));
    }
    Ok(())
}
