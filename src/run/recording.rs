//! Reading the run folder of a live loop, as python/vlaprof/_recorder.py writes it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;

use super::folder::read_manifest;
use super::samples::{SAMPLES, open_csv};
use crate::schema::*;
use crate::steps::{LogKind, StepsBuilder, Timings};
use crate::text::escape::without_spreadsheet_marks;

const FIXED_COLUMNS: [&str; 6] = ["phase", "status", "error", "episode", "start_ms", "e2e_ms"];

pub fn is_recording(folder: &Path) -> bool {
    read_manifest(folder).is_ok_and(|manifest| manifest.recording.is_some())
}

fn is_part_of_a_tick(column: &str) -> bool {
    column != GC_COLUMN && !column.ends_with("_background_ms") && !column.ends_with("_between_ticks_ms")
}

pub fn load(folder: &Path, manifest: Manifest) -> Result<Timings> {
    let path = folder.join(SAMPLES);
    let mut steps = read(&path).with_context(|| format!("cannot read {}; restore it", path.display()))?;
    ensure!(
        (0..steps.len()).any(|row| steps.is_measured(row)),
        "{} holds no tick beyond the warm-up; the loop has not got that far, or no pass of it is in `with loop.tick()`",
        folder.display()
    );
    for column in steps.other_columns.iter_mut().filter(|column| !is_part_of_a_tick(&column.info.name)) {
        column.info = ColumnInfo::other_time(&column.info.name);
    }
    Ok(Timings { manifest: Some(manifest), ..Timings::new(steps.finish()?, LogKind::Recorded) })
}

/// A last line without its end is still being written.
fn read(path: &Path) -> Result<StepsBuilder> {
    let (mut reader, _) = open_csv(path)?;
    let headers: Vec<String> = reader.headers()?.iter().map(without_spreadsheet_marks).collect();
    let Some(times) = headers.strip_prefix(&FIXED_COLUMNS.map(String::from)) else {
        bail!("its columns do not begin with {}", FIXED_COLUMNS.join(", "))
    };
    let (mut steps, mut record) = (StepsBuilder::default(), StringRecord::new());
    while reader.read_record(&mut record)? {
        ensure!(steps.len() < MAX_ROWS, "it is over the limit of {MAX_ROWS} ticks");
        let line = record.position().map_or(0, csv::Position::line);
        steps.push(&parse_tick(times, &record).with_context(|| format!("line {line}"))?);
    }
    Ok(steps)
}

fn parse_tick(time_columns: &[String], record: &StringRecord) -> Result<Row> {
    let milliseconds = |name: &str, cell: &str| {
        Field::E2eMs.checked(cell.parse().with_context(|| format!("{name} is not a number"))?)
    };
    let phase = Phase::ALL.into_iter().find(|phase| phase.name() == &record[0]);
    let status = Status::ALL.into_iter().find(|status| status.name() == &record[1]);
    let mut row = Row {
        phase: phase.context("phase is neither warmup nor measure")?,
        status: status.context("status is not ok, error or timeout")?,
        error: record[2].into(),
        episode: record[3].parse().context("episode is not a whole number")?,
        variant_id: "loop".into(),
        ..Row::default()
    };
    let tick_ms = milliseconds("e2e_ms", &record[5])?;
    row.readings[Field::StartMs] = Some(milliseconds("start_ms", &record[4])?);
    row.readings[Field::E2eMs] = Some(tick_ms);
    let mut staged_ms = 0.0;
    let cells = time_columns.iter().zip(record.iter().skip(FIXED_COLUMNS.len()));
    for (name, cell) in cells.filter(|(_, cell)| !cell.is_empty()) {
        // Even a stage with a built-in name is a piece of the tick, and of nothing else.
        let ms = milliseconds(name, cell)?;
        row.readings.named_stages_ms.push((name.clone(), ms));
        if is_part_of_a_tick(name) {
            staged_ms += ms;
        }
    }
    let has_stages = time_columns.iter().any(|name| is_part_of_a_tick(name));
    row.readings[Field::UnaccountedMs] = has_stages.then(|| (tick_ms - staged_ms).max(0.0));
    Ok(row)
}
