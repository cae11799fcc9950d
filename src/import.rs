//! Makes vlaprof's table of steps from the calls in another program's log.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use vlaprof_engine::Progress;
use vlaprof_logs::{Content, Kind, Log, Names, Span, TableOptions};
use vlaprof_verdict::stats::median;

use crate::analysis::Summary;
use crate::run::{FORMAT_VERSION, FRAME_AGE_MS};
use crate::steps::{
    Cadence, ColumnInfo, Due, Field, Numbers, Phase, Role, Row, Status, StepKind, StepsBuilder, Timings,
    correct_parents,
};
use crate::text::escape::line;
use crate::text::length_variant_id;
use crate::text::number::short;

const LENGTHS: [Field; 4] = [Field::AxisValue, Field::TargetLInstr, Field::LInstr, Field::LInput];
/// Stages add up to their call within this share.
const STAGE_TOLERANCE: f64 = 0.05;
const EXPLAINED_CALLS: usize = 5;

static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let stages = Field::ALL.iter().filter(|field| field.info().is_stage_of_step());
    Names::new(
        Field::ALL.iter().map(|field| field.name()).chain([FRAME_AGE_MS]),
        stages.map(|field| field.name()).collect(),
    )
});

pub enum Source {
    Timings(Box<Timings>),
    Summary(Box<Summary>),
}

impl From<Timings> for Source {
    fn from(timings: Timings) -> Self {
        Self::Timings(Box::new(timings))
    }
}

pub fn read(path: &Path, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    let source = vlaprof_logs::read(path, &NAMES, options).and_then(|content| match content {
        Content::Log(log) => {
            if !log.renamings.is_empty() {
                progress.notice(&format!("Reading {}.", log.renamings.join(", ")));
            }
            timings(*log, options).map(Source::from)
        }
        Content::Summary(document) => summary(document, options),
    });
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    source.with_context(|| format!("cannot read {name}"))
}

fn summary(document: serde_json::Value, options: &TableOptions) -> Result<Source> {
    ensure!(
        !options.reshapes() && options.skip == 0 && !options.calls_only && !options.explain,
        "a summary has no rows to choose from or explain; give its run folder"
    );
    let summary: Summary = serde_json::from_value(document).context("it is not a valid summary")?;
    let version = summary.format_version;
    ensure!(
        version <= FORMAT_VERSION,
        "it is a summary of format {version}, newer than this vlaprof; upgrade vlaprof"
    );
    Ok(Source::Summary(Box::new(summary)))
}

fn timings(mut log: Log, options: &TableOptions) -> Result<Timings> {
    let mut columns = checked_columns(&mut log)?;
    if log.span != Span::SumOfStages {
        find_stages(&mut columns);
    }
    let mut steps = StepsBuilder::default();
    add_rows(&mut steps, &log, &columns)?;
    if log.streams.is_some() {
        // A slope through the lengths of several set-ups would mean nothing.
        columns.retain(|column| column.info.field().is_none_or(|field| !LENGTHS.contains(&field)));
    }
    if columns.iter().all(|column| column.info.field().is_some()) {
        columns.sort_by_key(|column| column.info.field());
    }
    steps.other_columns = columns;
    let step = match log.span {
        Span::Call | Span::SumOfStages => StepKind::Call,
        Span::Interval => StepKind::Interval { jitter: options.jitter },
        Span::Delay => StepKind::Delay,
    };
    let cadence = Cadence { due: if log.is_a_loop { Due::EveryPeriod } else { Due::Unknown }, step };
    let mut timings = Timings::new(steps.finish()?, cadence);
    timings.has_streams = log.streams.is_some();
    (timings.notes, timings.unread, timings.clock_resolution_ms) =
        (log.notes, log.unread, log.clock_resolution_ms);
    if options.explain {
        timings.explanation = explanation(&log.facts, &timings);
    }
    Ok(timings)
}

fn checked_columns(log: &mut Log) -> Result<Vec<Numbers>> {
    let mut columns: Vec<Numbers> = Vec::new();
    for (place, mut column) in std::mem::take(&mut log.columns).into_iter().enumerate() {
        let field = Field::named(&column.name);
        let is_taken = columns.iter().any(|known| known.info.name == column.name);
        let is_a_stages_name =
            column.kind == Kind::Stage && field.is_some_and(|field| field.parent().is_some());
        if is_taken || (column.kind != Kind::BuiltIn && field.is_some() && !is_a_stages_name) {
            column.name = format!("{}_{}_ms", column.name.trim_end_matches("_ms"), place + 1);
        }
        let info = match (column.kind, field) {
            (Kind::BuiltIn, Some(field)) => field.info(),
            (Kind::Stage, _) => ColumnInfo::stage(&column.name),
            _ => ColumnInfo::other_time(&column.name),
        };
        let rule = info.field().unwrap_or(Field::DecodeMs);
        let mut known = log.calls.iter().zip(&column.values).filter(|(_, value)| !value.is_nan());
        let checked = known.try_for_each(|(call, &value)| {
            let place = || format!("{} {}, column {:?}", log.row_noun, call.number, column.heading);
            rule.checked(value).map(drop).with_context(place)
        });
        // An offset that goes below zero is no duration.
        if checked.is_ok() || column.kind != Kind::Part {
            checked?;
            columns.push(Numbers { info, values: column.values });
        }
    }
    correct_parents(&mut columns);
    Ok(columns)
}

/// The other times become stages if all the stages then add up to the call. What is left is unaccounted.
fn find_stages(columns: &mut Vec<Numbers>) {
    let is_undecided =
        |info: &ColumnInfo| info.field().is_none() && info.role == Role::Measure && info.name != FRAME_AGE_MS;
    let Some(total) = columns.iter().position(|column| column.info.role == Role::Total) else { return };
    let rests_ms = |columns: &[Numbers], with_undecided: bool| -> Vec<f64> {
        let is_counted =
            |info: &ColumnInfo| info.is_stage_of_step() || (with_undecided && is_undecided(info));
        let stages: Vec<&Numbers> = columns.iter().filter(|column| is_counted(&column.info)).collect();
        let sum_ms = |row: usize| {
            stages.iter().map(|stage| stage.values[row]).filter(|ms| !ms.is_nan()).reduce(|a, b| a + b)
        };
        columns[total]
            .values
            .iter()
            .enumerate()
            .map(|(row, ms)| ms - sum_ms(row).unwrap_or(f64::NAN))
            .collect()
    };
    let misfit = |with_undecided: bool| {
        let shares = rests_ms(columns, with_undecided).into_iter().zip(&columns[total].values);
        median(shares.map(|(rest_ms, ms)| (rest_ms / ms).abs())).unwrap_or(f64::INFINITY)
    };
    if columns.iter().any(|column| is_undecided(&column.info))
        && misfit(true) <= STAGE_TOLERANCE.min(misfit(false))
    {
        for column in columns.iter_mut().filter(|column| is_undecided(&column.info)) {
            column.info = ColumnInfo::stage(&column.info.name);
        }
    }
    if columns.iter().all(|column| column.info.role != Role::Rest) {
        let values = rests_ms(columns, false);
        columns.push(Numbers { info: Field::UnaccountedMs.info(), values });
    }
}

fn add_rows(steps: &mut StepsBuilder, log: &Log, columns: &[Numbers]) -> Result<()> {
    let lengths =
        LENGTHS.iter().find_map(|&field| columns.iter().find(|column| column.info.field() == Some(field)));
    let mut row = Row::default();
    for (place, call) in log.calls.iter().enumerate() {
        row.variant_id.clear();
        row.variant_id += log.streams.as_ref().map_or("", |streams| streams.of(place));
        let space = if log.streams.is_some() { " " } else { "" };
        match (&log.variants, lengths) {
            (Some(variants), _) => row.variant_id.extend([space, variants.of(place)]),
            (None, Some(Numbers { info, values })) => {
                ensure!(
                    !values[place].is_nan(),
                    "{} {}: {} is empty, so the row belongs to no variant; fill it in",
                    log.row_noun,
                    call.number,
                    info.name
                );
                row.variant_id.extend([space, &length_variant_id(values[place])]);
            }
            (None, None) if log.streams.is_none() => row.variant_id += "all",
            (None, None) => {}
        }
        log.samples.as_ref().map_or("", |samples| samples.of(place)).clone_into(&mut row.sample_id);
        row.episode = call.episode;
        row.phase = match call.phase {
            vlaprof_logs::Phase::Warmup => Phase::Warmup,
            vlaprof_logs::Phase::Measure => Phase::Measure,
            vlaprof_logs::Phase::Paced => Phase::Paced,
        };
        (row.status, row.error) = match &call.failure {
            Some(failure) if failure.is_timeout => (Status::Timeout, failure.text.clone()),
            Some(failure) => (Status::Error, failure.text.clone()),
            None => Default::default(),
        };
        steps.push(&row);
    }
    Ok(())
}

/// `facts`, then what was not read, and the first calls as they were read.
fn explanation(facts: &[(&str, String)], timings: &Timings) -> String {
    let (steps, rows) = (&timings.steps, timings.steps.time_order());
    let mut lines: Vec<String> = facts.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let stages: Vec<&str> =
        steps.columns().iter().filter(|info| info.is_stage_of_step()).map(|info| &*info.name).collect();
    lines.push(format!("Stages: {}", if stages.is_empty() { "none".into() } else { stages.join(", ") }));
    lines.extend(timings.unread.iter().map(|unread| format!("Not read: {}", unread.reason)));
    lines.push("First calls:".into());
    let first_start_ms = rows.first().and_then(|&row| steps.get(Field::StartMs, row));
    for &row in rows.iter().take(EXPLAINED_CALLS) {
        let start_ms = steps.get(Field::StartMs, row).zip(first_start_ms).map(|(ms, first_ms)| ms - first_ms);
        let start = start_ms.map(|ms| format!("started at {} ms, ", short(ms))).unwrap_or_default();
        let time =
            steps.get(Field::E2eMs, row).map_or("no time".into(), |ms| format!("took {} ms", short(ms)));
        lines.push(format!("  {start}{time}, {}", steps.status(row)));
    }
    let body: String = lines.iter().map(|text| format!("  {}\n", line(text))).collect();
    format!("How it is read\n{body}\n")
}
