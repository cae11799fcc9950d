//! Where a call's time comes from.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use vlaprof_text::escape::excerpt;

use crate::log::{Effect, Unread};
use crate::names::{AVERAGE_WORDS, AVERAGES_ONLY, Names, RATE_WORDS, Role, SPREAD_WORDS, TimeUnit};
use crate::numbers::median;
use crate::options::{TableOptions, flag};
use crate::roles::may_name_a_latency;
use crate::table::{Column, Table};

#[derive(Clone, Copy, PartialEq)]
pub enum CallTime {
    Latency,
    FromStartToEnd,
    SumOfStages,
    Interval,
    /// There is only a clock.
    BetweenStarts,
}

impl CallTime {
    /// Whether the time is worked out from a column with this role.
    pub fn rests_on(self, role: Role, names: &Names) -> bool {
        match self {
            Self::Latency => role == Role::Latency,
            Self::FromStartToEnd => matches!(role, Role::Start | Role::End),
            Self::SumOfStages => {
                role == Role::Stage || matches!(role, Role::Own(name) if names.stages.contains(&name))
            }
            Self::Interval => role == Role::Interval,
            Self::BetweenStarts => role.is_clock(),
        }
    }
}

/// The error is a question that the user has to answer with flags.
pub fn choose(table: &mut Table, names: &Names, options: &TableOptions) -> Result<CallTime, Unread> {
    let has = |role| table.with_role(role).is_some();
    let is_stated = |role| table.with_role(role).is_some_and(|column| column.is_stated);
    let call_time = if is_stated(Role::Interval) && !is_stated(Role::Latency) {
        CallTime::Interval
    } else if has(Role::Latency) {
        CallTime::Latency
    } else if has(Role::Start) && has(Role::End) {
        CallTime::FromStartToEnd
    } else if has(Role::Stage) {
        CallTime::SumOfStages
    } else if has(Role::Interval) {
        CallTime::Interval
    } else {
        without_a_named_latency(table, names, options)?
    };
    for column in &table.columns {
        if column.role.is_some_and(|role| call_time.rests_on(role, names)) {
            check(column, table, options)?;
        }
    }
    Ok(call_time)
}

fn without_a_named_latency(
    table: &mut Table,
    names: &Names,
    options: &TableOptions,
) -> Result<CallTime, Unread> {
    let columns = &table.columns;
    let without_role = || (0..columns.len()).filter(|&index| columns[index].role.is_none());
    // A constant period has no role, and still is no latency.
    let is_a_time = |&index: &usize| {
        let is_a_period = names.find(&columns[index].header).is_some_and(|(_, role)| role == Role::Interval);
        columns[index].values().unit.is_some() && !is_a_period
    };
    let is_left_out = options.map.iter().any(|(ours, _)| ours.eq_ignore_ascii_case("e2e_ms"));
    let times: Vec<usize> = without_role().filter(|index| !is_left_out && is_a_time(index)).collect();
    let is_own_time =
        |role: &Role| matches!(role, Role::Own(name) if role.is_time() && *name != "scheduled_ms");
    let own_times: Vec<Role> = columns.iter().filter_map(|column| column.role).filter(is_own_time).collect();
    let has_clock = columns.iter().any(|column| column.role.is_some_and(Role::is_clock));
    let only = match (&times[..], &without_role().collect::<Vec<_>>()[..], own_times.is_empty()) {
        (&[only], _, true) => only,
        ([], _, false) if own_times.iter().all(|&role| CallTime::SumOfStages.rests_on(role, names)) => {
            return Ok(CallTime::SumOfStages);
        }
        ([], _, true) if has_clock => return Ok(CallTime::BetweenStarts),
        ([], &[only], true) if may_take_the_unit_flag(&columns[only]) => only,
        _ => return Err(ask_for_the_latency(table, is_own_time, &times)),
    };
    if table.len() > 1 && hardly_changes(&columns[only], table.with_role(Role::Stream)) {
        let name = &columns[only].name;
        table.unread.push(Unread::new(
            Effect::Anything,
            format!("{name:?} hardly ever changes, so it may be a setting and not a measured time"),
            format!("If it says how long the calls took, give {}.", flag("map", &format!("e2e_ms={name}"))),
        ));
    }
    table.columns[only].role = Some(Role::Latency);
    Ok(CallTime::Latency)
}

/// A setting may differ between streams, and may be changed now and then.
fn hardly_changes(column: &Column, streams: Option<&Column>) -> bool {
    const ROWS_PER_CHANGE: usize = 100;
    let (mut latest, mut changes, mut rows) = (HashMap::new(), 0, 0);
    for (row, cell) in column.cells().enumerate() {
        let before = latest.insert(streams.map(|streams| streams.cell(row)), cell);
        changes += usize::from(before.is_some_and(|before| before != cell));
        rows += 1;
    }
    ROWS_PER_CHANGE * changes < rows
}

fn may_take_the_unit_flag(column: &Column) -> bool {
    !column.header.has_word(RATE_WORDS) && column.values().is_mostly_numbers()
}

fn ask_for_the_latency(table: &Table, is_own_time: impl Fn(&Role) -> bool, others: &[usize]) -> Unread {
    let is_wanted = |(index, column): &(usize, &Column)| {
        others.contains(index) || column.role.is_some_and(|role| is_own_time(&role))
    };
    let mut times: Vec<&Column> =
        table.columns.iter().enumerate().filter(is_wanted).map(|(_, column)| column).collect();
    times.retain(|column| !column.header.has_word(AVERAGE_WORDS) && !column.header.has_word(SPREAD_WORDS));
    let usual_ms = |column: &Column| {
        column.values().unit.unwrap_or(TimeUnit::Ms).to_ms(median(column.values().known()).unwrap_or(0.0))
    };
    let listed = format!("Its columns: {}.", table.listed());
    if table.len() == 1 && times.len() > 2 {
        let reason = "it has one record and no list of calls; per-call times are needed";
        return Unread::new(Effect::NoVerdict, reason, listed);
    }
    let Some(longest) = times.iter().max_by(|a, b| usual_ms(a).total_cmp(&usual_ms(b))) else {
        if table.columns.iter().any(|column| column.header.has_word(AVERAGE_WORDS)) {
            return Unread::new(Effect::NoVerdict, AVERAGES_ONLY, listed);
        }
        let advice = format!("Name one with --map e2e_ms=NAME, and its unit with --unit. {listed}");
        return Unread::new(Effect::NoVerdict, "no column is known to contain a call's time", advice);
    };
    let all: Vec<&str> = times.iter().map(|column| column.name.as_str()).collect();
    let advice = format!(
        "If the longest time covers a whole call, give {}. If the times follow each other, give {}.",
        flag("map", &format!("e2e_ms={}", longest.name)),
        flag("stages", &excerpt(&all.join(","), 1000))
    );
    Unread::new(
        Effect::NoVerdict,
        "no column is named as a call's whole time, so its times are ambiguous",
        advice,
    )
}

fn check(column: &Column, table: &Table, options: &TableOptions) -> Result<(), Unread> {
    let (name, values) = (&column.name, column.values());
    let is_a_clock = column.role.is_some_and(Role::is_clock);
    let is_absolute = is_a_clock && (values.has_dates || values.unix_unit().is_some());
    let lacks_unit = values.unit.or(options.unit).is_none() && !is_absolute;
    let ask = |reason: String, advice: &str| {
        let on_unit = if lacks_unit { " Give its unit with --unit s, ms, us or ns." } else { "" };
        Err(Unread::new(Effect::NoVerdict, reason, format!("{advice}{on_unit}").trim()))
    };
    let as_latency = flag("map", &format!("e2e_ms={name}"));
    let is_sure = column.is_stated || column.header.stem == "e2e";
    let is_the_latency = column.role == Some(Role::Latency) && !is_sure;
    if (is_the_latency && values.only_rises_or_falls())
        || (is_a_clock && !is_sure && !is_absolute && may_name_a_latency(&column.header))
    {
        let as_clock = flag("map", &format!("start_ms={name}"));
        return ask(
            format!("{name:?} may be a clock, or latencies that rise or are sorted, which is ambiguous"),
            &format!(
                "If it says when the calls came, give {as_clock}. If it says how long they took, give {as_latency}."
            ),
        );
    }
    let has_spreads = table.columns.iter().any(|other| other.header.has_word(SPREAD_WORDS));
    if is_the_latency && (has_spreads || column.header.has_word(AVERAGE_WORDS)) {
        let reason =
            "its rows seem to be averages, which do not show the slowest calls; per-call times are needed";
        return ask(reason.into(), &format!("If each row is one call after all, give {as_latency}."));
    }
    if lacks_unit && name.contains(char::REPLACEMENT_CHARACTER) {
        return ask(format!("the name of the column {name:?} is not UTF-8, so its unit cannot be read"), "");
    } else if lacks_unit {
        return ask(format!("the column {name:?} states no unit"), "");
    }
    let needs_the_flag =
        |other: &Column| other.role.is_some_and(Role::is_time) && other.values().unit.is_none();
    if options.unit.is_some_and(|unit| column.header.unit.is_some_and(|own| own != unit))
        && !column.cell(0).ends_with('s')
        && !table.columns.iter().any(|other| needs_the_flag(other) || other.role == Some(Role::Stage))
    {
        return ask(
            format!("--unit disagrees with the name of the column {name:?}"),
            "Drop the flag, or rename the column.",
        );
    }
    Ok(())
}

/// A column of times in ms, with NaN for a missing one.
pub fn in_ms(table: &Table, column: &Column, unit: Option<TimeUnit>) -> Result<Vec<f64>> {
    let values = column.values();
    if let Some(&row) = values.unreadable_rows.first() {
        let (place, cell) = (table.place_of(row as usize), excerpt(column.cell(row as usize), 40));
        let is_a_clock = column.role.is_some_and(Role::is_clock);
        let forms = if is_a_clock { ", and not a date like 2026-03-01 12:00:00.250" } else { "" };
        bail!("{place}, column {:?}: {cell:?} is not a number{forms}; correct it", column.name);
    }
    ensure!(
        unit.is_some(),
        "the column {:?} states no unit; give one with --unit s, ms, us or ns",
        column.name
    );
    Ok(values.numbers.iter().map(|&number| unit.map_or(number, |unit| unit.to_ms(number))).collect())
}
