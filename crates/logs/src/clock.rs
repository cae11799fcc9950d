//! When the calls came, by the column that is their clock.

use anyhow::{Result, bail};
use vlaprof_text::number::{counted, short};

use crate::latency::{CallTime, in_ms};
use crate::log::{Effect, Unread};
use crate::names::{Role, TimeUnit};
use crate::numbers::median;
use crate::options::{TableOptions, flag};
use crate::table::{Column, Table};
use crate::timeline::{Timeline, is_computed_from, resolution_ms};

const CALLS_ONLY: &str = "If it does not matter when the calls came, as in a benchmark, give --calls-only.";
/// No log has more calls in flight than this, so a clock that moves less is in another unit.
const MOST_CALLS_AT_ONCE: f64 = 64.0;
/// Two clocks agree if they differ by less than this share of the time that they show.
const TOLERANCE: f64 = 0.03;

/// The clock that the calls are placed by.
pub fn choose(table: &Table) -> Option<&Column> {
    let clocks = table.columns.iter().filter(|column| column.role.is_some_and(Role::is_clock));
    clocks.min_by_key(|column| (!column.is_stated, column.role != Some(Role::Start), column.is_constant()))
}

/// Without any statement it is seconds, which make the loop the slowest. `call_ms` is a usual call's time.
pub fn unit_of(column: &Column, options: &TableOptions, call_ms: f64) -> TimeUnit {
    let values = column.values();
    let leaves_room = |unit: &TimeUnit| 4.0 * unit.to_ms(values.mean_step()) >= call_ms;
    match values.unit {
        Some(unit) if values.has_dates || leaves_room(&unit) => unit,
        Some(unit) => values.unix_unit().unwrap_or(unit),
        None => values.unix_unit().or(options.unit.filter(leaves_room)).unwrap_or(TimeUnit::S),
    }
}

/// A few unreadable stamps are left as NaN, unless the clock is all that the log has, or a flag names it.
pub fn stamps_ms(table: &Table, clock: &Column, options: &TableOptions, call_ms: f64) -> Result<Vec<f64>> {
    let unit = unit_of(clock, options, call_ms);
    if clock.is_stated || call_ms == 0.0 {
        return in_ms(table, clock, Some(unit));
    }
    Ok(clock.values().numbers.iter().map(|&number| unit.to_ms(number)).collect())
}

/// Why a clock beside the latencies cannot be used.
fn objection(table: &Table, clock: &Column, options: &TableOptions, call_ms: f64) -> Option<Unread> {
    let (name, values) = (&clock.name, clock.values());
    let step = values.mean_step();
    let has_no_unit = values.unit.or(values.unix_unit()).or(options.unit).is_none();
    let as_start = flag("map", &format!("start_ms={name}"));
    let (reason, advice) = if table.len() == 1 {
        return None;
    } else if step == 0.0 {
        (
            format!("every stamp in {name:?} is the same"),
            "A spreadsheet may have rounded them, so use the original file.".into(),
        )
    } else if MOST_CALLS_AT_ONCE * unit_of(clock, options, call_ms).to_ms(step) < call_ms {
        let advice = "If it counts days, as a spreadsheet does, write it in seconds.";
        (format!("{name:?} changes too little to be the calls' clock"), advice.into())
    } else if has_no_unit && median(values.steps()).is_some_and(|step| step >= 0.9 * call_ms && step > 1.0) {
        (format!("the clock {name:?} states no unit"), "Give its unit with --unit s, ms, us or ns.".into())
    } else if table.with_role(Role::Own("scheduled_ms")).is_some() && clock.role != Some(Role::Start) {
        let reason = format!("{name:?} is a clock beside the schedule, and may show that calls came late");
        (reason, format!("If it says when the calls started, on the schedule's clock, give {as_start}."))
    } else {
        return None;
    };
    Some(Unread::new(Effect::Anything, reason, format!("{advice} {CALLS_ONLY}")))
}

/// Returns the column that gave the start times, and what it turned out to be.
pub fn place_in_time(
    table: &mut Table,
    timeline: &mut Timeline,
    call_time: CallTime,
    options: &TableOptions,
) -> Result<Option<(usize, Role)>> {
    let call_ms = median(timeline.calls_ms.iter().copied()).unwrap_or(0.0);
    let position = |column: &Column| table.columns.iter().position(|own| std::ptr::eq(own, column));
    let clock = choose(table).filter(|_| call_time != CallTime::Interval);
    let mut unread = Vec::new();
    let used = match (clock, table.with_role(Role::Interval)) {
        _ if options.calls_only => return Ok(None),
        (Some(clock), _) => {
            let has_only_clocks = matches!(call_time, CallTime::BetweenStarts | CallTime::FromStartToEnd);
            if let Some(objection) = objection(table, clock, options, call_ms).filter(|_| !has_only_clocks) {
                table.unread.push(objection);
                return Ok(None);
            }
            let stamps_ms = stamps_ms(table, clock, options, if has_only_clocks { 0.0 } else { call_ms })?;
            let own_stamps_ms = stamps_ms.clone();
            let role = if call_time == CallTime::BetweenStarts {
                if let Some(row) = stamps_ms.iter().position(|ms| ms.is_nan()) {
                    bail!("{}: the timestamp is missing; fill it in, or remove the row", table.place_of(row));
                }
                let is_its_counter = |column: &&Column| {
                    !std::ptr::eq(*column, clock) && is_computed_from(&stamps_ms, &column.values().numbers)
                };
                if let Some(counter) = table.columns.iter().find(is_its_counter) {
                    let reason = format!(
                        "{:?} is {:?} divided by a rate, so it was not measured",
                        clock.name, counter.name
                    );
                    unread.push(Unread::new(Effect::Anything, reason, "Log each tick's time from a clock."));
                }
                timeline.place_ticks(stamps_ms)
            } else {
                timeline.place_calls(stamps_ms, clock.role)
            };
            unread.extend(compare_row_by_row(table, clock, &own_stamps_ms, &timeline.calls_ms, options));
            position(clock).zip(Some(role))
        }
        (None, Some(intervals)) if call_time != CallTime::Interval => {
            timeline.place_after(in_ms(table, intervals, intervals.values().unit.or(options.unit))?);
            return Ok(position(intervals).zip(Some(Role::Interval)));
        }
        (None, _) => None,
    };
    unread.extend(compare_intervals(table, clock, call_time, timeline, options));
    unread.extend(table.with_role(Role::Stream).and_then(|streams| timeline.doubt_on_streams(streams)));
    table.unread.extend(unread);
    Ok(used)
}

fn disagreement(column: &Column, reason: String, flags: String) -> Unread {
    let ignore = flag("ignore", &column.name);
    Unread::new(
        Effect::Anything,
        reason,
        format!(
            "If {:?} shows the loop's real times, give {flags}. If it does not, give {ignore}.",
            column.name
        ),
    )
}

/// A second clock may mark another moment of the same call. If it is further away, the call may be longer than it seems.
fn compare_row_by_row(
    table: &Table,
    used: &Column,
    stamps_ms: &[f64],
    calls_ms: &[f64],
    options: &TableOptions,
) -> Vec<Unread> {
    /// A clock that is further away than this has another origin or time zone.
    const MOST_DELAY_MS: f64 = 600_000.0;
    /// A logger stores a line a little after it was printed, and now and then much later.
    const SLACK_MS: f64 = 5.0;
    let is_another = |column: &&Column| {
        column.role.is_some_and(Role::is_clock) && !std::ptr::eq(*column, used) && !column.is_constant()
    };
    let compare = |column: &Column| {
        let unit = unit_of(column, options, median(calls_ms.iter().copied())?);
        let others_ms: Vec<f64> = column.values().numbers.iter().map(|&number| unit.to_ms(number)).collect();
        let offsets_ms = || others_ms.iter().zip(stamps_ms).map(|(other_ms, own_ms)| other_ms - own_ms);
        let origin_ms = median(offsets_ms()).filter(|ms| ms.abs() > MOST_DELAY_MS).unwrap_or(0.0);
        let slack_ms = SLACK_MS + resolution_ms(&others_ms).max(resolution_ms(stamps_ms));
        let is_far =
            |&(offset_ms, call_ms): &(f64, &f64)| (offset_ms - origin_ms).abs() > 1.05 * call_ms + slack_ms;
        let far = offsets_ms().zip(calls_ms).filter(is_far).count();
        let (name, used) = (&column.name, &used.name);
        let reason = format!(
            "on {}, the clocks {used:?} and {name:?} are further apart than a call lasts",
            counted(far, "row")
        );
        let as_end = format!(
            "{} {} --map e2e_ms=",
            flag("map", &format!("start_ms={used}")),
            flag("map", &format!("end_ms={name}"))
        );
        (far > 0).then(|| Unread { effect: Effect::Misses(far), ..disagreement(column, reason, as_end) })
    };
    table.columns.iter().filter(is_another).filter_map(compare).collect()
}

/// Of a clock and a column of intervals, the one that is not judged must not show more time passing.
fn compare_intervals(
    table: &Table,
    used: Option<&Column>,
    call_time: CallTime,
    timeline: &Timeline,
    options: &TableOptions,
) -> Option<Unread> {
    let (intervals, clock) = (table.with_role(Role::Interval)?, used.or(choose(table))?);
    let sum_ms = intervals.values().unit.or(options.unit)?.to_ms(intervals.values().known().sum());
    let unit = unit_of(clock, options, median(timeline.calls_ms.iter().copied())?);
    let stamps_ms: Vec<f64> = clock.values().known().map(|number| unit.to_ms(number)).collect();
    let span_ms = stamps_ms.iter().copied().reduce(f64::max)? - stamps_ms.iter().copied().reduce(f64::min)?;
    let (column, ours, shown_ms, explained_ms) = match call_time {
        CallTime::Interval => (clock, "timestamp", span_ms, sum_ms),
        _ => (intervals, "interval_ms", sum_ms, span_ms),
    };
    let (name, [shown, explained]) = (&column.name, [shown_ms, explained_ms].map(|ms| short(ms / 1000.0)));
    let reason = format!("{name:?} shows {shown} s passing, and the calls explain only {explained} s");
    let mut flags = flag("map", &format!("{ours}={name}"));
    flags.extend((call_time == CallTime::Interval).then_some(" --map interval_ms="));
    (shown_ms > (1.0 + TOLERANCE) * explained_ms + resolution_ms(&stamps_ms))
        .then(|| disagreement(column, reason, flags))
}
