//! Turns a table of named columns into calls.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use rayon::prelude::*;
use vlaprof_text::escape::excerpt;
use vlaprof_text::number::percent;

use crate::latency::{self, CallTime};
use crate::log::{Call, Effect, Failure, Labels, Log, Numbers, Phase, Span, Unread};
use crate::names::{Names, Role};
use crate::numbers::{is_missing, median, parse_flag};
use crate::options::TableOptions;
use crate::table::{Column, Table};
use crate::timeline::Timeline;
use crate::unread_columns::{self, Evidence, counts_by_one};
use crate::{clock, columns, explain, producers, roles, rows};

const TIME_OF_ZERO: &str =
    "its time is 0, which usually means a failed call; if it was only fast, log more digits";

pub fn read(mut table: Table, names: &Names, options: &TableOptions) -> Result<Log> {
    let is_a_counter = |column: &&Column| counts_by_one(column, (0..table.len()).zip(0..), &table.runs);
    let counters: Vec<String> =
        table.columns.iter().filter(is_a_counter).map(|column| column.name.clone()).collect();
    let skipped_steps = skipped_steps(&table, names);
    rows::choose(&mut table, options)?;
    producers::read_columns(&mut table, options)?;
    table
        .columns
        .par_iter()
        .filter(|column| column.header.unit.is_some())
        .for_each(|column| _ = column.values());
    roles::assign(&mut table, names, options)?;
    let is_latency_named =
        [Role::Latency, Role::End, Role::Stage].iter().any(|&role| table.with_role(role).is_some());
    let call_time = match latency::choose(&mut table, names, options) {
        Ok(call_time) => call_time,
        Err(question) => return Err(ask_everything(table, question, &counters, options)),
    };
    let failures = rows::keep_calls(&mut table, call_time, names, options)?;
    columns::check_decimal_marks(&table)?;
    let has_only_ticks = matches!(call_time, CallTime::BetweenStarts | CallTime::Interval);
    ensure!(
        !(options.calls_only && has_only_ticks),
        "it shows only when the ticks came, not how long the calls took; drop --calls-only"
    );

    let mut columns = columns::numbers(&table, options)?;
    let calls_ms = columns::calls_ms(&table, call_time, names, options)?;
    let mut timeline = Timeline::new(calls_ms, episodes(&table), failures);
    let clock = clock::place_in_time(&mut table, &mut timeline, call_time, options)?;
    for &row in &timeline.order {
        let (ms, failure) = (timeline.calls_ms[row], &mut timeline.failures[row]);
        ensure!(!ms.is_nan() || failure.is_some(), "{}: {}", table.place_of(row), rows::NO_TIME);
        if ms == 0.0 && call_time != CallTime::BetweenStarts {
            failure.get_or_insert(Box::new(Failure { is_timeout: false, text: TIME_OF_ZERO.into() }));
        }
    }
    let has_clock = !timeline.starts_ms.is_empty() || has_only_ticks;
    let worked: Vec<usize> =
        timeline.order.iter().copied().filter(|&row| timeline.failures[row].is_none()).collect();
    let evidence = Evidence {
        rows: &worked,
        calls_ms: Some(&timeline.calls_ms),
        episodes: &timeline.episodes,
        has_clock,
        is_latency_named,
        counters: &counters,
    };
    let mut unread = Vec::from_iter(unread_columns::weigh(&table, &evidence));
    if !has_clock && !options.calls_only && table.with_role(Role::Own("step")).is_some() {
        unread.extend(skipped_steps);
    }
    unread.append(&mut table.unread);
    if unread.iter().any(|part| part.effect == Effect::NoVerdict) {
        return Err(as_one_error(unread));
    }

    let mut log = Log {
        row_noun: table.row_noun,
        clock_resolution_ms: timeline.resolution_ms,
        unread,
        ..Log::default()
    };
    log.notes.append(&mut table.notes);
    if has_only_ticks {
        log.span = Span::Interval;
        log.notes.push(note_on_ticks(&timeline.calls_ms, options)?);
    } else if call_time == CallTime::SumOfStages {
        log.span = Span::SumOfStages;
        let note = "The table has no wall time, so e2e_ms is the sum of its stages, and any time between the stages \
            is not counted.";
        log.notes.push(note.into());
    }
    log.is_a_loop = call_time == CallTime::BetweenStarts || (has_clock && options.by.is_some());
    let call_ms = median(timeline.calls_ms.iter().copied()).filter(|_| !has_only_ticks).unwrap_or(0.0);
    explain::describe(&mut log, &table, call_time, clock, call_ms, options);
    add_calls(&mut log, &table, &mut timeline)?;

    let heading = table.with_role(Role::Latency).map_or("the call's time", |column| &column.name);
    columns.push(Numbers::built_in("e2e_ms", heading, timeline.calls_ms));
    if let Some((index, _)) = clock.filter(|_| !timeline.starts_ms.is_empty()) {
        columns.push(Numbers::built_in("start_ms", &table.columns[index].name, timeline.starts_ms));
    }
    for column in &mut columns {
        column.values = timeline.order.iter().map(|&row| column.values[row]).collect();
    }
    // A step's number must not put the calls in another order than their clock does.
    columns.retain(|column| column.name != "step" || !has_clock || column.values.is_sorted());
    Ok(Log { columns, ..log })
}

/// Rule 4: one message has every question, so that the second command settles the log.
fn ask_everything(
    mut table: Table,
    question: Unread,
    counters: &[String],
    options: &TableOptions,
) -> anyhow::Error {
    let is_timed = vec![true; table.len()];
    if let Err(error) = crate::outcomes::read(&mut table, &is_timed, options) {
        return error;
    }
    let rows: Vec<usize> = (0..table.len()).collect();
    let evidence = Evidence {
        rows: &rows,
        calls_ms: None,
        is_latency_named: false,
        episodes: &episodes(&table),
        has_clock: clock::choose(&table).is_some(),
        counters,
    };
    let mut unread = vec![question];
    unread.extend(unread_columns::weigh(&table, &evidence));
    unread.append(&mut table.unread);
    as_one_error(unread)
}

fn as_one_error(mut unread: Vec<Unread>) -> anyhow::Error {
    unread.sort_by_key(|part| part.effect != Effect::NoVerdict);
    let parts: Vec<String> = unread.iter().map(|part| format!("{}. {}", part.reason, part.advice)).collect();
    anyhow::anyhow!(parts.join("\nAlso, "))
}

/// Without a clock, only the numbers of the steps show that calls were not logged.
fn skipped_steps(table: &Table, names: &Names) -> Option<Unread> {
    let is_step =
        |column: &&Column| names.find(&column.header).is_some_and(|(_, role)| role == Role::Own("step"));
    let column = table.columns.iter().find(is_step)?;
    let mut steps: Vec<f64> = column.values().known().collect();
    steps.sort_by(f64::total_cmp);
    let skipped =
        steps.array_windows().map(|[before, after]| (after - before - 1.0).max(0.0)).sum::<f64>().min(1e9);
    let reason = format!("{:?} skips {skipped:.0} numbers, so as many calls may be missing", column.name);
    let advice = "If calls are missing, log when each call started. If none is, give --calls-only.";
    (skipped >= 1.0).then(|| Unread::new(Effect::Misses(skipped as usize), reason, advice))
}

/// By row. Each appended run and each stream has episodes of its own.
fn episodes(table: &Table) -> Vec<u32> {
    let (episodes, streams) = (table.with_role(Role::Episode), table.with_role(Role::Stream));
    if episodes.is_none() && streams.is_none() {
        return table.runs.clone();
    }
    let (mut numbers, mut episode) = (HashMap::new(), "");
    let number = |row: usize| {
        episode = episodes.map(|column| column.cell(row)).filter(|cell| !is_missing(cell)).unwrap_or(episode);
        let next = numbers.len() as u32;
        *numbers.entry((table.runs[row], episode, streams.map(|column| column.cell(row)))).or_insert(next)
    };
    (0..table.len()).map(number).collect()
}

fn add_calls(log: &mut Log, table: &Table, timeline: &mut Timeline) -> Result<()> {
    let (phases, warmups) = (table.with_role(Role::Phase), table.with_role(Role::Warmup));
    for &row in &timeline.order {
        let cell = phases.map_or("", |column| column.cell(row));
        let phase = roles::phase_named(cell).with_context(|| {
            format!(
                "{}: {:?} is not warmup or measure; correct it, or drop --map",
                table.place_of(row),
                excerpt(cell, 40)
            )
        })?;
        let is_warmup = warmups.and_then(|column| parse_flag(column.cell(row))) == Some(true);
        log.calls.push(Call {
            number: table.row_numbers[row],
            episode: timeline.episodes[row],
            phase: if is_warmup { Phase::Warmup } else { phase },
            failure: timeline.failures[row].take(),
        });
    }
    let mut labels = |role: Role| {
        let Some(column) = table.with_role(role) else { return Ok(None) };
        let (name, mut texts) = (&column.name, IndexSet::new());
        let places = timeline.order.iter().map(|&row| texts.insert_full(column.cell(row)).0 as u32).collect();
        if let Some(&row) = timeline.order.iter().find(|&&row| column.cell(row).is_empty()) {
            bail!(
                "{}: {name} is empty; fill it in, or leave the column out with --ignore",
                table.place_of(row)
            );
        }
        if let Some(text) = texts.iter().find(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            let reason = format!(
                "{:?} in {name:?} is not UTF-8, so different values may look the same",
                excerpt(text, 40)
            );
            log.unread.push(Unread::new(Effect::Anything, reason, "Save the file as UTF-8."));
        }
        Ok(Some(Labels { texts: texts.into_iter().map(str::to_owned).collect(), places }))
    };
    (log.samples, log.variants, log.streams) =
        (labels(Role::Sample)?, labels(Role::Variant)?, labels(Role::Stream)?);
    Ok(())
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
