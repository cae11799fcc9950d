//! From a table's cells to checked steps. A row is either taken whole or named in an error.

use anyhow::{Context, Result, bail, ensure};

use super::TableOptions;
use super::cell::{Cell, NumberReader};
use super::columns::{self, Column};
use super::failures::OutcomeColumn;
use super::names::Target;
use crate::schema::*;
use crate::text::escape::excerpt;

const NO_TIME: &str = "the call's time is missing or not a number; fill it in, or mark the row with a status of error or timeout";
const LENGTHS: [Field; 4] = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];

pub struct RowReader {
    columns: Vec<Column>,
    outcomes: Vec<OutcomeColumn>,
    /// The rows without a time that count on a code to mark them as failed, with their numbers.
    untimed: Vec<(usize, u64)>,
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
            outcomes: columns
                .iter()
                .filter(|column| column.target.is_outcome())
                .cloned()
                .map(OutcomeColumn::new)
                .collect(),
            untimed: Vec::new(),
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
        self.row.error.clear();
        let in_column = |column: &Column| format!("{place} {number}, column {:?}", column.name);
        for outcome in &mut self.outcomes {
            let read = outcome.read(&cell(outcome.column.index), self.steps.len());
            if let Some(failure) = read.with_context(|| in_column(&outcome.column))? {
                if self.row.status == Status::Ok {
                    self.row.status = failure.status;
                }
                if self.row.error.is_empty() {
                    self.row.error = failure.text;
                }
            }
        }
        let has_code = self.outcomes.iter().any(|outcome| outcome.has_code(self.steps.len()));
        let may_have_failed = has_code || self.row.status != Status::Ok;
        for column in &self.columns {
            read_cell(&mut self.row, &mut self.numbers, column, &cell(column.index), number)
                .with_context(|| in_column(column))?;
        }
        self.complete_row(may_have_failed).with_context(|| format!("{place} {number}"))?;
        if self.row.readings[Field::E2eMs].is_none() {
            self.untimed.push((self.steps.len(), number));
        }

        self.steps.push(&self.row);
        Ok(())
    }

    /// Fills in what the table leaves implied.
    fn complete_row(&mut self, may_have_failed: bool) -> Result<()> {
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
                self.columns.iter().filter(is_stage).find(is_empty).filter(|_| !may_have_failed)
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
        ensure!(may_have_failed || row.readings[Field::E2eMs].is_some(), NO_TIME);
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

    pub fn finish(mut self) -> Result<Timings> {
        for outcome in &self.outcomes {
            for (row, failure) in outcome.failures_by_code()? {
                self.steps.fail(row, failure.status, failure.text);
            }
        }
        if let Some((_, number)) =
            self.untimed.iter().find(|(row, _)| self.steps.statuses[*row] == Status::Ok)
        {
            bail!("{} {number}: {NO_TIME}", self.place);
        }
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
                .map(|value| field.checked(column.unit.to_ms(value)))
                .transpose()?
        }
        Target::Phase if is_any(&["measure", "measured", "measurement", ""]) => {}
        Target::Phase if is_any(&["warmup", "warm-up", "warm_up", "warm up"]) => row.phase = Phase::Warmup,
        Target::Phase => return Err(unknown("warmup or measure")),
        Target::IsWarmup if cell.flag()? == Some(true) => row.phase = Phase::Warmup,
        Target::IsWarmup => {}
        Target::Status | Target::Error | Target::Success => {}
        Target::SampleId => cell.text().as_ref().clone_into(&mut row.sample_id),
        Target::VariantId => cell.text().as_ref().clone_into(&mut row.variant_id),
    }
    Ok(())
}
