//! Reads the commands that a recorded loop sent.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use csv::StringRecord;

use super::samples::open_csv;
use crate::steps::{CommandDimension, Commands, SentCommand};
use crate::text::escape::without_spreadsheet_marks;

pub const COMMANDS: &str = "commands.csv";
/// As python/vlaprof/_commands.py writes them. The command's own values follow.
const FIXED_COLUMNS: [&str; 4] = ["tick", "episode", "time_ms", "new_chunk"];
const MOST_VALUES: usize = 100_000_000;

pub fn read_commands(folder: &Path) -> Result<Commands> {
    let (mut reader, _) = open_csv(&folder.join(COMMANDS))?;
    let headers = reader.headers()?.clone();
    ensure!(
        headers.iter().take(FIXED_COLUMNS.len()).eq(FIXED_COLUMNS),
        "its first columns are not {}",
        FIXED_COLUMNS.join(", ")
    );
    let dimension =
        |name: &str| CommandDimension { name: without_spreadsheet_marks(name), values: Vec::new() };
    let dimensions = headers.iter().skip(FIXED_COLUMNS.len()).map(dimension).collect();
    let (mut commands, mut record) = (Commands { sent: Vec::new(), dimensions }, StringRecord::new());
    while reader.read_record(&mut record)? {
        ensure!(
            commands.sent.len() * headers.len() < MOST_VALUES,
            "it is over the limit of {MOST_VALUES} values"
        );
        let line = record.position().map_or(0, csv::Position::line);
        add_command(&mut commands, &record).with_context(|| format!("line {line}"))?;
    }
    Ok(commands)
}

fn add_command(commands: &mut Commands, record: &StringRecord) -> Result<()> {
    let sent = SentCommand {
        row: number(&record[0])?,
        episode: number(&record[1])?,
        time_ms: number(&record[2])?,
        is_new_chunk: number::<u8>(&record[3])? != 0,
    };
    ensure!(sent.time_ms.abs() < 1e15, "time_ms is out of range");
    ensure!(commands.sent.last().is_none_or(|last| last.time_ms <= sent.time_ms), "it is out of time order");
    commands.sent.push(sent);
    for (dimension, cell) in commands.dimensions.iter_mut().zip(record.iter().skip(FIXED_COLUMNS.len())) {
        let value: f64 = number(cell)?;
        // No robot takes a command beyond the range of a 32-bit float.
        dimension.values.push(if value.abs() <= f32::MAX.into() { value } else { f64::NAN });
    }
    Ok(())
}

fn number<Number: FromStr>(cell: &str) -> Result<Number> {
    cell.parse().ok().with_context(|| format!("{cell:.40?} is not a valid number for its column"))
}
