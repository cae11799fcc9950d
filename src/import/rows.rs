//! Reads a table's cells, row by row. A row is taken whole, counted as holding no call, or named in an error.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};

use super::cell::{Cell, NumberReader};
use super::columns::{self, Column};
use super::durations::is_duration;
use super::failures::OutcomeColumn;
use super::filter::{Filter, Kinds};
use super::names::{Header, Target};
use super::options::TableOptions;
use super::other_rows::OtherRows;
use super::settle::Draft;
use super::times::{Claim, TimeColumn};
use crate::schema::*;
use crate::steps::{StepsBuilder, Timings};
use crate::text::escape::excerpt;

const LENGTHS: [Field; 4] = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];
const FOOTERS: [&str; 5] = ["total", "sum", "mean", "average", "median"];

pub struct RowReader<'a> {
    options: &'a TableOptions,
    names: &'a [String],
    /// What a row's number counts: `line` or `record`.
    place: &'static str,
    filter: Filter,
    plain: Vec<Column>,
    outcomes: Vec<OutcomeColumn>,
    times: Vec<TimeColumn>,
    ignores_wall: bool,
    kinds: Option<Kinds>,
    /// A row with nothing in any of these holds no call.
    columns_of_a_call: Vec<usize>,
    numbers: NumberReader,
    /// For the columns that may be no times at all, whose marks must not count against the others'.
    other_numbers: NumberReader,
    /// By the number of the appended run, and the episode's own name.
    episodes: HashMap<(u32, String), u32>,
    episode: (u32, String),
    ids_of_lengths: BTreeMap<u64, String>,
    row: Row,
    steps: StepsBuilder,
    row_numbers: Vec<u64>,
    other_rows: OtherRows,
}

impl<'a> RowReader<'a> {
    pub fn new(names: &'a [String], options: &'a TableOptions, place: &'static str) -> Result<Self> {
        let headers: Vec<Header> = names.iter().map(|name| Header::parse(name)).collect();
        Self::with_headers(names, &headers, options, place)
    }

    /// `headers` say what each of `names` means.
    pub fn with_headers(
        names: &'a [String],
        headers: &[Header],
        options: &'a TableOptions,
        place: &'static str,
    ) -> Result<Self> {
        let plan = columns::resolve(names, headers, options)?;
        let is_free = |index: usize| {
            let is_chosen_by = |(name, _): &(String, String)| {
                columns::find_column(names, name, "").is_ok_and(|found| found == index)
            };
            plan.plain.iter().all(|column| column.index != index || column.target.is_outcome())
                && !options.conditions.iter().any(is_chosen_by)
        };
        let kinds = Kinds::find(names, is_free);
        let (outcomes, plain): (Vec<Column>, Vec<Column>) =
            plan.plain.into_iter().partition(|column| column.target.is_outcome());
        Ok(Self {
            options,
            names,
            place,
            filter: Filter::new(names, &options.conditions)?,
            plain,
            outcomes: outcomes.into_iter().map(OutcomeColumn::new).collect(),
            columns_of_a_call: columns_of_a_call(&plan.times),
            times: plan.times,
            ignores_wall: plan.ignores_wall,
            kinds,
            numbers: NumberReader::default(),
            other_numbers: NumberReader::default(),
            episodes: HashMap::from([(Default::default(), 0)]),
            episode: Default::default(),
            ids_of_lengths: BTreeMap::new(),
            row: Row::default(),
            steps: StepsBuilder::default(),
            row_numbers: Vec::new(),
            other_rows: OtherRows::default(),
        })
    }

    pub fn expect_decimal_commas(&mut self) {
        self.numbers.expects_commas = true;
        self.other_numbers.expects_commas = true;
    }

    /// The rows from here on were appended by another run.
    pub fn begin_run(&mut self) {
        self.enter_episode((self.episode.0 + 1, self.episode.1.clone()));
    }

    fn enter_episode(&mut self, episode: (u32, String)) {
        let next = self.episodes.len() as u32;
        self.row.episode = *self.episodes.entry(episode.clone()).or_insert(next);
        self.episode = episode;
    }

    pub fn push<'c>(&mut self, number: u64, cell: impl Fn(usize) -> Cell<'c>) -> Result<()> {
        ensure!(self.steps.len() < MAX_ROWS, "it is over the limit of {MAX_ROWS} rows; split it");
        if !self.filter.keeps(&cell) {
            return Ok(());
        }
        let place = self.place;
        if let Cell::Text(first) = cell(0) {
            let is_footer = FOOTERS.iter().any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word));
            let is_chosen =
                self.options.conditions.iter().any(|(_, value)| value.eq_ignore_ascii_case(&first));
            ensure!(
                !is_footer || is_chosen,
                "{place} {number} is a {first:?} row, not a call; remove it, or choose rows with --where"
            );
        }
        let is_blank = |column: &usize| matches!(cell(*column), Cell::Empty | Cell::Absent);
        let is_untimed = !self.columns_of_a_call.is_empty() && self.columns_of_a_call.iter().all(is_blank);
        if is_untimed
            && !self.outcomes.iter().any(|outcome| outcome.may_show_failure(&cell(outcome.column.index)))
        {
            let is_left_blank = self.columns_of_a_call.iter().any(|&column| cell(column) == Cell::Empty);
            let is_timed =
                |column: &TimeColumn| column.claim == Claim::LikelyWall && !is_blank(&column.index);
            self.other_rows.add(number, self.steps.len(), is_left_blank, self.times.iter().any(is_timed));
            return Ok(());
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
        let mut new_episode = None;
        for column in &self.plain {
            let cell = cell(column.index);
            if column.target == Target::Episode && !cell.is_missing() && cell.text() != self.episode.1 {
                new_episode = Some((self.episode.0, cell.text().into_owned()));
            }
            read_cell(&mut self.row, &mut self.numbers, column, &cell, number)
                .with_context(|| in_column(column))?;
        }
        new_episode.into_iter().for_each(|episode| self.enter_episode(episode));
        self.name_variant().with_context(|| format!("{place} {number}"))?;
        for column in &mut self.times {
            let numbers = if column.is_named_for_use() { &mut self.numbers } else { &mut self.other_numbers };
            column.push(&cell(column.index), numbers, number);
        }
        self.kinds.iter_mut().for_each(|kinds| kinds.push(&cell(kinds.column)));
        self.steps.push(&self.row);
        self.row_numbers.push(number);
        Ok(())
    }

    fn has(&self, target: Target) -> bool {
        self.plain.iter().any(|column| column.target == target)
    }

    /// Without a variant column, a length names the variant.
    fn name_variant(&mut self) -> Result<()> {
        ensure!(
            !self.row.sample_id.is_empty() || !self.has(Target::SampleId),
            "sample_id is empty; fill it in, or ignore it with --map sample_id="
        );
        if self.has(Target::VariantId) {
            ensure!(
                !self.row.variant_id.is_empty(),
                "variant_id is empty; fill it in, or ignore it with --map variant_id="
            );
        } else if let Some(field) = LENGTHS.into_iter().find(|&field| self.has(Target::Number(field))) {
            let length = self.row.readings[field].with_context(|| {
                format!("{} is empty, so the row belongs to no variant; fill it in", field.name())
            })?;
            let id = self.ids_of_lengths.entry(length.to_bits()).or_insert_with(|| length_variant_id(length));
            self.row.variant_id.clone_from(id);
        } else {
            "all".clone_into(&mut self.row.variant_id);
        }
        Ok(())
    }

    pub fn finish(mut self, progress: &dyn Progress) -> Result<Timings> {
        let (place, calls) = (self.place, self.steps.len());
        self.other_rows.refuse_lost_times(place, calls)?;
        if calls == 0 {
            self.filter.explain_no_rows()?;
            bail!("it has no rows; one is needed for each call");
        }
        for outcome in &self.outcomes {
            for (row, failure) in outcome.failures_by_code()? {
                self.steps.fail(row, failure.status, failure.text);
            }
        }
        let has_schedule = self.has(Target::Number(Field::ScheduledMs));
        let rests_on_others = !self.times.iter().any(|column| column.claim.may_be_wall());
        self.numbers.finish(place)?;
        if let Err(ambiguity) = self.other_numbers.finish(place) {
            ensure!(!rests_on_others, ambiguity);
            self.times.retain(|column| column.is_named_for_use() || column.claim == Claim::Clock);
        }
        let read_columns = self.plain.iter().chain(
            self.outcomes.iter().filter(|outcome| !outcome.has_vague_name()).map(|outcome| &outcome.column),
        );
        let renamed = read_columns.filter(|column| !column.name.eq_ignore_ascii_case(column.target.name()));
        let draft = Draft {
            options: self.options,
            names: self.names,
            steps: self.steps,
            times: self.times,
            ignores_wall: self.ignores_wall,
            has_schedule,
            kinds: self.kinds,
            place_of: &|row| format!("{place} {}", self.row_numbers[row]),
            renamings: renamed
                .map(|column| format!("{:?} as {}", column.name, column.target.name()))
                .collect(),
            notes: Vec::new(),
        };
        let mut timings = draft.settle(progress)?;
        self.other_rows.describe(&mut timings, place, calls);
        Ok(timings)
    }
}

/// The surest kind of time that the table has.
fn columns_of_a_call(times: &[TimeColumn]) -> Vec<usize> {
    let kinds: [&dyn Fn(&TimeColumn) -> bool; 5] = [
        &|column| column.claim == Claim::Wall,
        &|column| matches!(column.claim, Claim::LikelyWall | Claim::WallIfAlone),
        &|column| is_duration(column) && column.claim != Claim::WallOrClock,
        &|column| column.claim == Claim::WallOrClock,
        &|column| column.claim == Claim::Clock,
    ];
    let of_kind = |is_of_kind: &&dyn Fn(&TimeColumn) -> bool| -> Vec<usize> {
        times.iter().filter(|column| is_of_kind(column)).map(|column| column.index).collect()
    };
    kinds.iter().map(of_kind).find(|columns| !columns.is_empty()).unwrap_or_default()
}

fn read_cell(
    row: &mut Row,
    numbers: &mut NumberReader,
    column: &Column,
    cell: &Cell,
    place: u64,
) -> Result<()> {
    let is_any = |words: &[&str]| words.iter().any(|word| cell.text().eq_ignore_ascii_case(word));
    match column.target {
        Target::Number(Field::Truncated) => row.readings[Field::Truncated] = cell.flag()?.map(f64::from),
        Target::Number(field) => {
            let value = numbers.read(cell, place, column.target.is_time())?;
            row.readings[field] = value.map(|value| field.checked(column.unit.to_ms(value))).transpose()?;
        }
        Target::Phase if is_any(&["measure", "measured", "measurement", ""]) => {}
        Target::Phase if is_any(&["warmup", "warm-up", "warm_up", "warm up"]) => row.phase = Phase::Warmup,
        Target::Phase => bail!(
            "{:?} is not warmup or measure; correct it, or ignore the column with --map phase= \
             and choose the rows with --where",
            excerpt(&cell.text(), 40)
        ),
        Target::IsWarmup if cell.flag()? == Some(true) => row.phase = Phase::Warmup,
        Target::SampleId => cell.text().as_ref().clone_into(&mut row.sample_id),
        Target::VariantId => cell.text().as_ref().clone_into(&mut row.variant_id),
        _ => {}
    }
    Ok(())
}
