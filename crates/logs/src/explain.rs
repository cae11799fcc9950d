//! `--explain`: a reading in words, and as flags.

use vlaprof_text::number::counted;

use crate::clock::unit_of;
use crate::latency::CallTime;
use crate::log::Log;
use crate::names::{Role, TimeUnit};
use crate::options::{TableOptions, flag};
use crate::table::{Column, Table};

/// `clock` is the column that gave the start times, and what it turned out to be.
pub fn describe(
    log: &mut Log,
    table: &Table,
    call_time: CallTime,
    clock: Option<(usize, Role)>,
    call_ms: f64,
    options: &TableOptions,
) {
    let mut flags = options.as_flags();
    for (index, column) in table.columns.iter().enumerate() {
        let placed = clock.filter(|&(own, _)| own == index).map(|(_, role)| role);
        let Some(ours) = placed.or(column.role.filter(|&role| role != Role::Clock)).and_then(Role::name)
        else {
            continue;
        };
        if !column.name.eq_ignore_ascii_case(ours) && column.role != Some(Role::Input) {
            log.renamings.push(format!("{:?} as {ours}", column.name));
            // A flag makes a reading stricter, or chooses among the times, so only these are safe to repeat.
            let is_safe = column.role == Some(Role::Latency) && call_time == CallTime::Latency
                || placed.is_some_and(Role::is_clock) && column.values().is_numeric();
            if is_safe && !column.is_stated {
                flags.push(flag("map", &format!("{ours}={}", column.name)));
            }
        }
    }
    let in_unit = |column: &Column, unit: TimeUnit| format!("{:?}, in {}", column.name, unit.symbol());
    let timed = |role| {
        let column = table.with_role(role)?;
        Some(in_unit(column, column.values().unit.or(options.unit)?))
    };
    let call_time = match call_time {
        CallTime::Latency => timed(Role::Latency).unwrap_or_default(),
        CallTime::Interval => timed(Role::Interval).unwrap_or_default() + ", from one tick to the next",
        CallTime::FromStartToEnd => "from its start to its end".into(),
        CallTime::SumOfStages => "the sum of its stages".into(),
        CallTime::BetweenStarts => "from one start to the next".into(),
    };
    let clock = match clock {
        None => "none, so only the calls' own times are judged".into(),
        Some((_, Role::Interval)) => timed(Role::Interval).unwrap_or_default() + ", added up",
        Some((index, role)) => {
            let (column, moment) = (&table.columns[index], if role == Role::End { "end" } else { "start" });
            if role == Role::End {
                log.notes.push(format!("{:?} is read as the time when each call ended.", column.name));
            }
            format!("{}, at the {moment} of each call", in_unit(column, unit_of(column, options, call_ms)))
        }
    };
    let named = |is_wanted: &dyn Fn(Option<Role>) -> bool| {
        let columns = table.columns.iter().filter(|column| is_wanted(column.role));
        let names: Vec<String> = columns.map(|column| format!("{:?}", column.name)).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    };
    log.facts.extend(table.producer.map(|producer| ("Written by", producer.to_owned())));
    log.facts.extend([
        ("Calls", counted(table.len(), table.row_noun)),
        ("A call's time", call_time),
        ("Clock", clock),
        ("Outcome", named(&|role| role.is_some_and(Role::is_outcome))),
        ("Without a role", named(&|role| role.is_none())),
        ("As flags", flags.join(" ")),
    ]);
}
