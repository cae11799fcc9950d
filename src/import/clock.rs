//! A log's start times: which column, in which unit, and where the clock starts over.

use anyhow::{Result, bail, ensure};

use super::columns::no_unit;
use super::names::TimeUnit;
use super::options::TableOptions;
use super::times::{Claim, TimeColumn};
use crate::stats::{median, robust_deviation};

const UNITS: [TimeUnit; 4] = [TimeUnit::Ns, TimeUnit::Us, TimeUnit::Ms, TimeUnit::S];
/// From 2001 to 2096, since 1970.
const EPOCH_MS: std::ops::Range<f64> = 1e12..4e12;
/// No robot's log has more rows a second than this allows.
const LEAST_INTERVAL_MS: f64 = 0.5;
const AN_HOUR_MS: f64 = 3.6e6;
const LONGEST_CALL_MS: f64 = 5000.0;
const FEWEST_ROWS_OF_A_RUN: usize = 10;

/// Settles what the columns named `time` or `elapsed` are, and drops the clocks that are none. Returns a notice
/// on one that could not be read.
pub fn sort_out(columns: &mut Vec<TimeColumn>, options: &TableOptions) -> Result<Option<String>> {
    let has_wall =
        columns.iter().any(|column| column.claim.may_be_wall() && column.claim != Claim::WallOrClock);
    let is_alone = columns
        .iter()
        .filter(|column| {
            column.values.iter().any(|value| !value.is_nan())
                && (column.claim != Claim::Other || column.header.unit.is_some())
        })
        .count()
        == 1;
    for column in columns.iter_mut().filter(|column| column.claim == Claim::WallOrClock) {
        column.claim = if column.runs_like_a_clock() {
            // Sorted durations rise too, and read as a clock they would pass at almost any rate.
            ensure!(
                !is_alone || ticks_steadily(column),
                "{0:?} only rises, as a clock does and sorted times do, which is ambiguous; \
                 say which with --map start_ms={0:?} or --map e2e_ms={0:?}",
                column.name
            );
            Claim::Clock
        } else if column.header.stem == "time" && (column.header.unit.is_none() || column.has_fault()) {
            if is_alone && !column.has_fault() { Claim::LikelyWall } else { Claim::Clock }
        } else if column.header.stem == "time" && has_wall {
            // A clock whose rows are out of order, or a second duration.
            if column.median_ms(options) > Some(LONGEST_CALL_MS) { Claim::Clock } else { Claim::Other }
        } else {
            Claim::LikelyWall
        };
    }
    let has_clock = columns.iter().any(|column| column.claim == Claim::Clock);
    for column in columns.iter_mut().filter(|_| has_wall && !has_clock) {
        let may_be_one =
            column.claim == Claim::End || (column.claim == Claim::Other && column.header.has_word(&["time"]));
        if may_be_one && !column.is_mapped && !column.is_stage && column.runs_like_a_clock() {
            column.claim = Claim::Clock;
        }
    }
    let unread = columns.iter().find(|column| column.claim == Claim::Clock && column.has_fault());
    let note = unread.map(|column| {
        format!("{:?} cannot be read as start times, so ticks that never came are not seen.", column.name)
    });
    columns.retain(|column| {
        let is_ours = column.is_mapped || (column.header.stem == "start" && column.header.unit.is_some());
        // Where the table has nothing else, a bad cell is an error by its line.
        column.claim != Claim::Clock
            || is_ours
            || (column.runs_like_a_clock() && (is_alone || !column.has_fault()))
    });
    Ok(note.filter(|_| columns.iter().all(|column| column.claim != Claim::Clock)))
}

fn ticks_steadily(column: &TimeColumn) -> bool {
    let rises = column.rises();
    let Some((usual, first)) = median(rises.iter().copied()).zip(column.values.first()) else { return false };
    let is_even = robust_deviation(&rises, usual).is_some_and(|deviation| deviation < 0.6 * usual);
    let starts_as_clocks_do = *first <= 2.0 * usual || *first > 1000.0 * usual;
    rises.len() >= FEWEST_ROWS_OF_A_RUN && is_even && starts_as_clocks_do
}

/// Takes the column of start times out of `columns`, and the other clocks with it.
pub fn take_start(columns: &mut Vec<TimeColumn>, has_durations: bool) -> Result<Option<TimeColumn>> {
    let mut clocks: Vec<TimeColumn> = columns.extract_if(.., |column| column.claim == Claim::Clock).collect();
    clocks.sort_by_key(|clock| {
        (clock.header.stem != "start", !clock.header.has_word(&["start", "started", "begin"]))
    });
    if let [first, second, ..] = &clocks[..]
        && !has_durations
        && first.header.stem != "start"
    {
        bail!(
            "{:?} and {:?} are both clocks, which is ambiguous; name a call's start with --map start_ms=NAME, \
             and its end, if it has one, with --map end_ms=NAME",
            first.name,
            second.name
        );
    }
    Ok(clocks.into_iter().next())
}

/// The unit that the name or `--unit` states, unless the numbers show another. `latency_ms` is a usual call's.
pub fn unit_of(clock: &TimeColumn, options: &TableOptions, latency_ms: Option<f64>) -> Result<TimeUnit> {
    let first = clock.values.iter().copied().find(|value| !value.is_nan()).unwrap_or(0.0);
    let interval = median(clock.rises().into_iter().filter(|&rise| rise > 0.0)).unwrap_or(1.0);
    let by_epoch = UNITS
        .into_iter()
        .find(|unit| EPOCH_MS.contains(&unit.to_ms(first)) && unit.to_ms(interval) < AN_HOUR_MS);
    // Calls in a row are at least about their own length apart.
    let leaves_room = |unit: &TimeUnit| latency_ms.is_some_and(|ms| unit.to_ms(interval) >= 0.25 * ms);
    let is_impossible =
        |unit: TimeUnit| unit.to_ms(first) > EPOCH_MS.end || unit.to_ms(interval) < LEAST_INTERVAL_MS;
    match (clock.header.unit, options.unit, by_epoch) {
        (Some(stated), _, Some(shown)) | (None, Some(stated), Some(shown)) if is_impossible(stated) => {
            Ok(shown)
        }
        (Some(stated), ..) if latency_ms.is_some_and(|ms| stated.to_ms(interval) < ms / 250.0) => {
            Ok(UNITS.into_iter().find(leaves_room).unwrap_or(stated))
        }
        (Some(stated), ..) => Ok(stated),
        (None, Some(stated), _) if latency_ms.is_none() || clock.is_mapped => Ok(stated),
        (None, _, Some(shown)) => Ok(shown),
        (None, stated, None) if latency_ms.is_some() => {
            Ok(UNITS.into_iter().find(leaves_room).or(stated).unwrap_or(TimeUnit::S))
        }
        (None, ..) => bail!(no_unit(&clock.name)),
    }
}

/// Gives a new episode to each run that was appended with a clock that starts over.
pub fn split_at_restarts(starts_ms: &[f64], episodes: &mut [u32]) {
    let count = episodes.iter().max().map_or(1, |last| last + 1);
    let (mut run_start, mut rising_rows, mut restarts) = (0, 0, 0u32);
    for row in 1..starts_ms.len() {
        if starts_ms[row] >= starts_ms[row - 1] {
            rising_rows += 1;
        } else {
            // Calls that overlap are logged a little out of order; a restart goes most of the way back.
            let middle_ms = starts_ms[run_start].midpoint(starts_ms[row - 1]);
            if rising_rows >= FEWEST_ROWS_OF_A_RUN && starts_ms[row] < middle_ms {
                (run_start, restarts) = (row, restarts + 1);
            }
            rising_rows = 0;
        }
        episodes[row] = episodes[row].saturating_add(restarts.saturating_mul(count));
    }
}

/// From each start to the next; NaN for the last of an episode, which has no next.
pub fn intervals_ms(starts_ms: &[f64], episodes: &[u32]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..starts_ms.len()).collect();
    order.sort_by(|&a, &b| episodes[a].cmp(&episodes[b]).then(starts_ms[a].total_cmp(&starts_ms[b])));
    let mut intervals_ms = vec![f64::NAN; starts_ms.len()];
    for &[row, next] in order.array_windows().filter(|[row, next]| episodes[*row] == episodes[*next]) {
        intervals_ms[row] = starts_ms[next] - starts_ms[row];
    }
    intervals_ms
}
