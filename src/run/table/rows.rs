//! From a table's cells to checked steps. A row is either taken whole or named in an error.

use anyhow::{Context, Result, bail, ensure};

use super::TableOptions;
use super::cell::{Cell, NumberReader};
use super::columns::{self, Column};
use super::names::Target;
use crate::schema::*;
use crate::text::escape::excerpt;

/// Decades: only a timestamp is this large.
const MAX_TIME_MS: f64 = 1e12;
const LENGTHS: [Field; 4] = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];

pub struct RowReader {
    columns: Vec<Column>,
    /// What a row's number counts: `line` or `record`.
    place: &'static str,
    numbers: NumberReader,
    sums_stages: bool,
    has_sample_ids: bool,
    /// Without a variant column, this length names the variant.
    variant_length: Option<Field>,
    has_variant_ids: bool,
    row: Row,
    steps: Steps,
}

impl RowReader {
    pub fn new(
        headers: &[String],
        options: &TableOptions,
        place: &'static str,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let columns = columns::resolve(headers, options)?;
        let renamed = columns.iter().filter(|column| !column.name.eq_ignore_ascii_case(column.target.name()));
        let renamed: Vec<String> =
            renamed.map(|column| format!("{:?} as {}", column.name, column.target.name())).collect();
        if !renamed.is_empty() {
            progress.notice(&format!("Reading {}.", renamed.join(", ")));
        }
        let has = |target: Target| columns.iter().any(|column| column.target == target);
        Ok(Self {
            place,
            numbers: NumberReader::default(),
            sums_stages: !has(Target::Number(Field::E2eMs)),
            has_sample_ids: has(Target::SampleId),
            variant_length: LENGTHS.into_iter().find(|&field| has(Target::Number(field))),
            has_variant_ids: has(Target::VariantId),
            row: Row::default(),
            steps: Steps::default(),
            columns,
        })
    }

    pub fn expect_decimal_commas(&mut self) {
        self.numbers.expects_commas = true;
    }

    pub fn push<'a>(&mut self, number: u64, cell: impl Fn(usize) -> Cell<'a>) -> Result<()> {
        ensure!(self.steps.len() < MAX_ROWS, "it is over the limit of {MAX_ROWS} rows; split it");
        let place = self.place;
        if let Cell::Text(first) = cell(0) {
            let is_footer = ["total", "sum", "mean", "average", "median"]
                .iter()
                .any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word));
            ensure!(!is_footer, "{place} {number} is a {first:?} row, not a call; remove it");
        }
        (self.row.phase, self.row.status, self.row.readings) = Default::default();
        for column in &self.columns {
            read_cell(&mut self.row, &mut self.numbers, column, &cell(column.index), number)
                .with_context(|| format!("{place} {number}, column {:?}", column.name))?;
        }
        self.complete_row().with_context(|| format!("{place} {number}"))?;
        self.steps.push(&self.row);
        Ok(())
    }

    /// Fills in what the table leaves implied.
    fn complete_row(&mut self) -> Result<()> {
        let row = &mut self.row;
        let stage_total_ms = row.readings.stage_total_ms();
        if self.sums_stages {
            let is_stage = |column: &&Column| {
                Stage::ALL.iter().any(|stage| column.target == Target::Number(stage.field()))
            };
            let is_empty = |column: &&Column| match column.target {
                Target::Number(field) => row.readings[field].is_none(),
                _ => false,
            };
            if let Some(column) =
                self.columns.iter().filter(is_stage).find(is_empty).filter(|_| row.status == Status::Ok)
            {
                bail!(
                    "{:?} has no number, so the stages do not add up to a step; fill it in, or add e2e_ms",
                    column.name
                );
            }
            row.readings[Field::E2eMs] = stage_total_ms;
        } else if row.readings[Field::UnaccountedMs].is_none() {
            row.readings[Field::UnaccountedMs] =
                row.readings[Field::E2eMs].zip(stage_total_ms).map(|(wall, stages)| wall - stages);
        }
        ensure!(
            row.status != Status::Ok || row.readings[Field::E2eMs].is_some(),
            "the call's time is missing or not a number; fill it in, \
             or mark the row with a status of error or timeout"
        );
        ensure!(
            !self.has_sample_ids || !row.sample_id.is_empty(),
            "sample_id is empty; fill it in, or ignore it with --map sample_id="
        );
        match self.variant_length {
            _ if self.has_variant_ids => ensure!(
                !row.variant_id.is_empty(),
                "variant_id is empty; fill it in, or ignore it with --map variant_id="
            ),
            Some(field) => {
                let length = row.readings[field].with_context(|| {
                    format!("{} is empty, so the row belongs to no variant; fill it in", field.name())
                })?;
                row.variant_id = length_variant_id(length);
            }
            None => "all".clone_into(&mut row.variant_id),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Timings> {
        self.numbers.finish(self.place)?;
        let times_ms = || (0..self.steps.len()).filter_map(|row| self.steps.get(Field::E2eMs, row));
        let named_time = self.columns.iter().find(|column| {
            column.target == Target::Number(Field::E2eMs) && column.name.to_lowercase().starts_with("time")
        });
        if let Some(column) =
            named_time.filter(|_| self.steps.len() >= 5 && times_ms().is_sorted_by(|a, b| a < b))
        {
            bail!(
                "{:?} only rises, as a clock does; give each call's duration, \
                 in a column named e2e_ms or e2e_s",
                column.name
            );
        }
        let note = "The table has no wall time, so e2e_ms is the sum of its stages, \
             and time between them is not seen.";
        Ok(Timings {
            steps: self.steps,
            manifest: None,
            notes: Vec::from_iter(self.sums_stages.then(|| note.into())),
        })
    }
}

fn read_cell(
    row: &mut Row,
    numbers: &mut NumberReader,
    column: &Column,
    cell: &Cell,
    place: u64,
) -> Result<()> {
    let is_any = |words: &[&str]| words.iter().any(|word| cell.text().eq_ignore_ascii_case(word));
    let unknown = |known: &str| {
        anyhow::anyhow!(
            "{:?} is not {known}; correct it, or ignore the column with --map {}=",
            excerpt(&cell.text(), 40),
            column.target.name()
        )
    };
    match column.target {
        Target::Number(Field::Truncated) => row.readings[Field::Truncated] = cell.flag()?.map(f64::from),
        Target::Number(field) => {
            row.readings[field] = numbers
                .read(cell, place, field.is_time())?
                .map(|value| checked(field, column.unit.to_ms(value)))
                .transpose()?
        }
        Target::Phase if is_any(&["measure", "measured", "measurement", ""]) => {}
        Target::Phase if is_any(&["warmup", "warm-up", "warm_up", "warm up"]) => row.phase = Phase::Warmup,
        Target::Phase => return Err(unknown("warmup or measure")),
        Target::IsWarmup if cell.flag()? == Some(true) => row.phase = Phase::Warmup,
        Target::IsWarmup => {}
        Target::Status if is_any(&["ok", "success", "200", ""]) => {}
        Target::Status if is_any(&["error", "failed", "fail", "failure"]) => row.status = Status::Error,
        Target::Status if is_any(&["timeout", "time-out", "timed out"]) => row.status = Status::Timeout,
        Target::Status => return Err(unknown("ok, error or timeout")),
        Target::Error => {
            row.error.clear();
            // Any number but a flag's 1 is a tracking error or the like, and says nothing of the call.
            let is_number = || cell.text().replace(',', ".").parse::<f64>().is_ok();
            if cell.flag().map_or_else(|_| !is_number(), |flag| flag == Some(true)) {
                row.error.push_str(&cell.text());
                row.status = if row.status == Status::Ok { Status::Error } else { row.status };
            }
        }
        Target::SampleId => cell.text().as_ref().clone_into(&mut row.sample_id),
        Target::VariantId => cell.text().as_ref().clone_into(&mut row.variant_id),
    }
    Ok(())
}

/// Refuses what no clock or counter gives.
pub fn checked(field: Field, value: f64) -> Result<f64> {
    let is_instant = matches!(field, Field::StartMs | Field::ScheduledMs | Field::Step);
    let may_be_negative =
        is_instant || matches!(field, Field::UnaccountedMs | Field::TransportMs | Field::AxisValue);
    ensure!(
        value.is_finite(),
        "the value is infinite; mark a call that never returned with a status of timeout"
    );
    ensure!(
        value >= 0.0 || may_be_negative,
        "the value is negative; check the clock, or mark the row with a status of error"
    );
    ensure!(
        value.abs() < MAX_TIME_MS || is_instant,
        "the value is too large to be a duration or a count; check the column and its unit"
    );
    Ok(value + 0.0)
}
