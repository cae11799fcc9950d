//! A table's times and other numbers, once each column has its role.

use anyhow::{Result, ensure};

use crate::clock;
use crate::latency::{CallTime, in_ms};
use crate::log::{Kind, Numbers};
use crate::names::{Names, Role, TimeUnit};
use crate::numbers::{DecimalMarks, parse_flag};
use crate::options::TableOptions;
use crate::table::{Column, Table};

const MAX_TIME_COLUMNS: usize = 256;

/// Every column that the result rests on has to use one decimal mark.
pub fn check_decimal_marks(table: &Table) -> Result<()> {
    let mut marks = DecimalMarks::default();
    for column in &table.columns {
        if let Some(role @ (Role::Latency | Role::Interval | Role::Stage | Role::Own(_))) = column.role {
            let mut own = column.values().marks.clone();
            own.has_whole_time &= role.is_time() || role == Role::Stage;
            marks = marks.and(&own);
        }
    }
    marks.check(|row| table.place_of(row))
}

/// The built-in columns of numbers, the stages, and the other times.
pub fn numbers(table: &Table, options: &TableOptions) -> Result<Vec<Numbers>> {
    let mut all: Vec<Numbers> = Vec::new();
    for column in &table.columns {
        let times_ms = || in_ms(table, column, column.values().unit.or(options.unit));
        let own_name = || format!("{}_ms", column.header.words.join("_"));
        let (name, kind, values) = match column.role {
            Some(Role::Own("scheduled_ms")) if options.calls_only => continue,
            Some(role @ Role::Own(name)) if role.is_time() => (name.into(), Kind::BuiltIn, times_ms()?),
            Some(Role::Own(name @ "truncated")) => (
                name.into(),
                Kind::BuiltIn,
                column.cells().map(|cell| parse_flag(cell).map_or(f64::NAN, f64::from)).collect(),
            ),
            // Reading a count as milliseconds leaves its value unchanged.
            Some(Role::Own(name)) => (name.into(), Kind::BuiltIn, in_ms(table, column, Some(TimeUnit::Ms))?),
            Some(Role::Stage) => (own_name(), Kind::Stage, times_ms()?),
            None | Some(Role::Latency) if is_another_time(column, table) => {
                (own_name(), Kind::Part, times_ms()?)
            }
            _ => continue,
        };
        all.push(Numbers { name, heading: column.name.clone(), kind, values });
        ensure!(
            all.len() <= MAX_TIME_COLUMNS,
            "its columns of times are over the limit of {MAX_TIME_COLUMNS}; remove some"
        );
    }
    Ok(all)
}

fn is_another_time(column: &Column, table: &Table) -> bool {
    let is_inside_a_tick = table.with_role(Role::Interval).is_some_and(|interval| interval.is_stated);
    (column.role.is_none() || (is_inside_a_tick && !column.is_stated))
        && column.values().unit.is_some()
        && column.values().is_numeric()
}

/// By row. The times between starts come later, from the clock.
pub fn calls_ms(
    table: &Table,
    call_time: CallTime,
    names: &Names,
    options: &TableOptions,
) -> Result<Vec<f64>> {
    let mut sums_ms = vec![0.0; table.len()];
    for column in &table.columns {
        let Some(role) = column.role.filter(|&role| call_time.rests_on(role, names)) else { continue };
        let times_ms = match call_time {
            CallTime::BetweenStarts => break,
            CallTime::FromStartToEnd => clock::stamps_ms(table, column, options, 0.0)?,
            _ => in_ms(table, column, column.values().unit.or(options.unit))?,
        };
        for (sum_ms, ms) in sums_ms.iter_mut().zip(times_ms) {
            *sum_ms += if role == Role::Start { -ms } else { ms };
        }
    }
    Ok(sums_ms)
}
