//! Turns a table and its [`Reading`] into calls.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::columns::{Claim, Claims, START};
use super::names::{Target, TimeUnit, is_among};
use super::numbers::{is_missing, parse_flag};
use super::options::TableOptions;
use super::reading::{CallTime, Reading, Timed};
use super::table::Table;
use super::{rows, timeline};
use crate::schema::*;
use crate::stats::median;
use crate::steps::{Cadence, Due, Numbers, StepIs, StepsBuilder, Timings};
use crate::text::escape::excerpt;
use crate::text::number::percent;

pub const TIME_OF_ZERO: &str =
    "its time is 0, which usually means a failed call; if it was only fast, log more digits";
const LENGTHS: [Field; 4] = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];

/// The episode of each row. Each appended run has its own episodes.
pub fn episodes(table: &Table, claims: &Claims) -> Vec<u32> {
    let Some(column) = claims.column_of(Target::Episode) else { return table.runs.clone() };
    let (mut numbers, mut name) = (HashMap::new(), "");
    let number = |(cell, &run): (_, &u32)| {
        name = if is_missing(cell) { name } else { cell };
        let next = numbers.len() as u32;
        *numbers.entry((run, name)).or_insert(next)
    };
    table.columns[column].cells().zip(&table.runs).map(number).collect()
}

pub fn timings(owned_table: Table, reading: Reading, options: &TableOptions) -> Result<Timings> {
    let table = &owned_table;
    let Reading { claims, call_time, mut calls_ms, mut unread, .. } = reading;
    let mut episodes = episodes(table, &claims);
    let mut order: Vec<usize> = (0..table.len()).collect();
    let mut columns = labels(table, &claims, options)?;
    let (mut notes, mut resolution_ms) = (table.notes.clone(), 0.0);
    let mut cadence = Cadence::LOGGED_CALLS;
    if let Some(clock) = reading.start.or(reading.end) {
        let is_strict = claims.is_stated(clock.column) || calls_ms.is_empty();
        let mut starts_ms = if is_strict {
            clock.in_ms(table, Field::StartMs)?
        } else {
            clock.known_ms(table, Field::StartMs)?
        };
        resolution_ms = timeline::resolution_ms(&starts_ms);
        if let Some(row) = starts_ms.iter().position(|ms| ms.is_nan()).filter(|_| calls_ms.is_empty()) {
            bail!("{}: the timestamp is missing; fill it in, or remove the row", table.place_of(row));
        }
        order = timeline::order(&mut starts_ms, &mut episodes);
        if reading.start.is_none() {
            let usual_ms = median(calls_ms.iter().copied()).unwrap_or(0.0);
            for (start, &ms) in starts_ms.iter_mut().zip(&calls_ms) {
                *start -= if ms.is_nan() { usual_ms } else { ms };
            }
            // Rounded stamps cannot order the calls within one step of the clock, and the file's order can.
            if resolution_ms > usual_ms {
                order.array_windows().for_each(|&[a, b]| {
                    if episodes[a] == episodes[b] {
                        starts_ms[b] = starts_ms[b].max(starts_ms[a])
                    }
                });
            }
            order.sort_by(|&a, &b| episodes[a].cmp(&episodes[b]).then(starts_ms[a].total_cmp(&starts_ms[b])));
            notes.push(format!(
                "{:?} is read as the time when each call ended.",
                table.columns[clock.column].name
            ));
        }
        if Some(clock.unit) != table.columns[clock.column].values().unit.or(options.unit) {
            notes.push(format!(
                "The values of {:?} suggest that it is in {}.",
                table.columns[clock.column].name,
                clock.unit.name()
            ));
        }
        if let CallTime::BetweenStarts = call_time {
            calls_ms = timeline::intervals_ms(&order, &starts_ms, &episodes);
            notes.push(note_on_ticks(&calls_ms, options)?);
            order.retain(|&row| !calls_ms[row].is_nan());
            cadence = Cadence::of_a_loop(StepIs::Interval { jitter: options.jitter });
        } else if episodes.iter().all(|&episode| episode == episodes[0]) {
            unread.extend(weigh_nesting(&starts_ms, &calls_ms, resolution_ms));
        }
        // A step's number must not put the calls in another order than their clock does.
        columns.retain(|column| {
            column.info.field() != Some(Field::Step) || order.is_sorted_by_key(|&row| column.values[row])
        });
        columns.push(Numbers { info: Field::StartMs.info(), values: starts_ms });
    }
    match call_time {
        CallTime::Interval(_) => {
            notes.push(note_on_ticks(&calls_ms, options)?);
            cadence = Cadence { due: Due::Unknown, step: StepIs::Interval { jitter: options.jitter } };
        }
        CallTime::SumOfStages => {
            let mut note = "The table has no wall time, so e2e_ms is the sum of its stages, and any time \
                between the stages is not counted."
                .to_owned();
            let left_out: Vec<&str> =
                reading.parts.left_out().iter().map(|&column| &*table.columns[column].name).collect();
            note.extend(
                (!left_out.is_empty()).then(|| format!(" The sum leaves out {}.", left_out.join(", "))),
            );
            notes.push(note);
        }
        _ => {}
    }

    let (mut steps, mut step) = (StepsBuilder::default(), Row::default());
    let length =
        LENGTHS.iter().find_map(|&field| columns.iter().find(|column| column.info.field() == Some(field)));
    let named = [Target::Phase, Target::IsWarmup, Target::SampleId, Target::VariantId]
        .map(|target| claims.column_of(target));
    let mut ids_of_lengths = HashMap::new();
    for &row in &order {
        let [phase, is_warmup, sample, variant] =
            named.map(|column| column.map(|column| table.columns[column].cell(row)));
        let variant_id = match (variant, length.map(|length| (length.values[row], &length.info.name))) {
            (Some(id), _) => id,
            (None, Some((length, name))) if length.is_nan() => {
                bail!(
                    "{}: {name} is empty, so the row belongs to no variant; fill it in",
                    table.place_of(row)
                )
            }
            (None, Some((length, _))) => {
                ids_of_lengths.entry(length.to_bits()).or_insert_with(|| length_variant_id(length))
            }
            (None, None) => "all",
        };
        for (name, id) in [("sample_id", sample), ("variant_id", variant)] {
            ensure!(
                id != Some(""),
                "{}: {name} is empty; fill it in, or ignore it with --map {name}=",
                table.place_of(row)
            );
        }
        variant_id.clone_into(&mut step.variant_id);
        sample.unwrap_or("").clone_into(&mut step.sample_id);
        step.phase = phase_of(phase, is_warmup).with_context(|| table.place_of(row))?;
        step.episode = episodes[row];
        (step.status, step.error) = match &reading.failures[row] {
            Some(failure) => (failure.status, failure.text.clone()),
            None => Default::default(),
        };
        steps.push(&step);
    }
    // A large log's text and its steps need not be in memory together.
    drop(owned_table);
    columns.extend(reading.parts.into_columns());
    columns.push(Numbers { info: Field::E2eMs.info(), values: calls_ms });
    for column in &mut columns {
        column.values = order.iter().map(|&row| column.values[row]).collect();
    }
    steps.other_columns = columns;
    Ok(Timings {
        notes,
        unread,
        clock_resolution_ms: resolution_ms,
        ..Timings::new(steps.finish()?, cadence)
    })
}

/// The built-in columns of numbers, other than the clocks and the durations.
fn labels(table: &Table, claims: &Claims, options: &TableOptions) -> Result<Vec<Numbers>> {
    let mut columns = Vec::new();
    for &field in Field::ALL.iter().filter(|field| !field.is_duration()) {
        let target = Target::Number(field);
        let is_unwanted = target == START || (field == Field::ScheduledMs && options.calls_only);
        let Some(column) =
            claims.column_of(target).filter(|&column| !is_unwanted && claims.all[column] != Claim::Ignored)
        else {
            continue;
        };
        let values = match field.unit() {
            Unit::Ms => Timed::stated(table, column, options)?.in_ms(table, field)?,
            Unit::Flag => {
                let as_number = |(row, cell)| {
                    let flag = flag_in(cell).with_context(|| table.place_in(row, column))?;
                    Ok(flag.map_or(f64::NAN, f64::from))
                };
                table.columns[column].cells().enumerate().map(as_number).collect::<Result<_>>()?
            }
            // Reading a count as milliseconds leaves its value unchanged.
            _ => Timed { column, unit: TimeUnit::Ms }.in_ms(table, field)?,
        };
        columns.push(Numbers { info: field.info(), values });
    }
    Ok(columns)
}

fn flag_in(cell: &str) -> Result<Option<bool>> {
    let flag = parse_flag(cell);
    ensure!(flag.is_some() || is_missing(cell), "{:?} is neither true nor false", excerpt(cell, 40));
    Ok(flag)
}

fn phase_of(phase: Option<&str>, is_warmup: Option<&str>) -> Result<Phase> {
    let is_warmup = is_warmup.map(flag_in).transpose()?.flatten() == Some(true);
    let word = match phase {
        None | Some("" | "measure") => return Ok(if is_warmup { Phase::Warmup } else { Phase::Measure }),
        Some("paced") => return Ok(Phase::Paced),
        Some(phase) => phase.to_lowercase().replace(['-', '_', ' '], ""),
    };
    ensure!(
        is_among(&word, "warmup measure measured measurement"),
        "{:?} is not warmup or measure; correct it, or ignore the column with --map phase= and choose the rows \
         with --where",
        excerpt(phase.unwrap_or(""), 40)
    );
    Ok(if is_warmup || word == "warmup" { Phase::Warmup } else { Phase::Measure })
}

pub fn note_on_ticks(intervals_ms: &[f64], options: &TableOptions) -> Result<String> {
    ensure!(
        median(intervals_ms.iter().copied()).is_some_and(|ms| ms > 0.0),
        "it has only start times, and they do not increase from row to row; log one row for each tick with a \
         finer clock, or choose the rows with --where"
    );
    Ok(format!(
        "The log does not say how long each call took, so the time from one tick to the next is judged. A \
         tick is late when that time exceeds the period by {} (--jitter).",
        percent(options.jitter)
    ))
}

/// Warns of rows that lie inside other rows. They may be parts of a call, and would lower the miss rate.
fn weigh_nesting(starts_ms: &[f64], calls_ms: &[f64], resolution_ms: f64) -> Option<Unread> {
    let outer = rows::outermost(starts_ms, calls_ms, resolution_ms);
    let inner = calls_ms.len() - outer.len();
    let [outer_ms, all_ms] =
        [median(outer.iter().map(|&row| calls_ms[row]))?, median(calls_ms.iter().copied())?];
    let reason = format!("{inner} rows start and end within another row, so they may be parts of a call");
    let advice = "Choose the rows that time a whole call with --where COLUMN=VALUE.";
    (inner >= outer.len() && outer_ms > 1.5 * all_ms).then(|| Unread::new(Stake::Anything, reason, advice))
}
