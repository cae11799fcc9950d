//! Says where a measured latency lies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ByRuntime, DeviceEstimate, ExpectedLatency, NumberFormat, PublishedLatency, RuntimeClass};
use crate::text::number::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    BelowFloor,
    FasterThanExpected,
    AsExpected,
    SlowerThanExpected,
}

/// Where a measured latency lies among the estimates, or else among the published times.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    pub device: String,
    pub measured_ms: f64,
    pub position: Position,
    pub sentence: String,
}

/// Published set-ups differ from the user's, so a time counts as theirs within this factor.
const PUBLISHED_SPREAD: f64 = 1.5;

/// `None` if nothing is known of this model on this device. `cause_command` finds what makes a call slow.
pub fn place(
    device: &DeviceEstimate,
    format: NumberFormat,
    measured_ms: f64,
    cause_command: &str,
) -> Option<Placement> {
    let (position, claim) = match (device.floor_ms, &device.expected) {
        (Some(floor_ms), _) if measured_ms < floor_ms => (Position::BelowFloor, below_the_floor(floor_ms)),
        (_, Some(expected)) => among_ranges(expected, measured_ms),
        _ => among_published(&device.published, measured_ms)?,
    };
    let precision = if device.floor_ms.is_some() { format!(" in {}", format) } else { String::new() };
    let mut sentence =
        format!("By the estimate for the {}{precision}, {} ms {claim}", device.name, plain(measured_ms));
    if device.fits == Some(false) {
        sentence += " The model does not fit in that device's memory, so a part of it may run on the CPU.";
    }
    let is_slow_for_some_runtime =
        device.expected.is_some_and(|expected| measured_ms > expected.tuned.high_ms);
    if position == Position::SlowerThanExpected {
        sentence += &format!(" To find the cause, run: {cause_command}");
    } else if is_slow_for_some_runtime {
        sentence += &format!(" If it is slow for your runtime, find the cause with: {cause_command}");
    }
    Some(Placement { device: device.name.clone(), measured_ms, position, sentence })
}

fn below_the_floor(floor_ms: f64) -> String {
    format!(
        "is below the floor of {} ms. Check the set-up, and that the timer waits for the GPU and times a whole chunk.",
        plain(floor_ms)
    )
}

fn among_ranges(expected: &ByRuntime<ExpectedLatency>, measured_ms: f64) -> (Position, String) {
    let clause = |class: RuntimeClass| {
        let &ExpectedLatency { low_ms, high_ms, .. } = expected.get(class);
        let word = match measured_ms {
            ms if ms > high_ms => "slow",
            ms if ms < low_ms => "fast",
            _ => "normal",
        };
        format!("{word} for {} ({low_ms:.0} to {high_ms:.0} ms)", class.words())
    };
    let ranges = RuntimeClass::ALL.map(|class| expected.get(class));
    let position = if ranges.iter().all(|range| measured_ms > range.high_ms) {
        Position::SlowerThanExpected
    } else if ranges.iter().all(|range| measured_ms < range.low_ms) {
        Position::FasterThanExpected
    } else {
        Position::AsExpected
    };
    let [eager, compiled, tuned] = RuntimeClass::ALL.map(clause);
    (position, format!("is {eager}, {compiled}, and {tuned}."))
}

fn among_published(published: &[PublishedLatency], measured_ms: f64) -> Option<(Position, String)> {
    let times_ms = || published.iter().map(|latency| latency.total_ms);
    let (fastest_ms, slowest_ms) = (times_ms().reduce(f64::min)?, times_ms().reduce(f64::max)?);
    let (position, word) = match measured_ms {
        ms if ms > PUBLISHED_SPREAD * slowest_ms => (Position::SlowerThanExpected, "well above"),
        ms if ms < fastest_ms / PUBLISHED_SPREAD => (Position::FasterThanExpected, "well below"),
        _ => (Position::AsExpected, "near"),
    };
    let span = match published {
        [only] => format!("{} ms with {}", plain(only.total_ms), only.runtime),
        _ => format!("{} to {} ms", plain(fastest_ms), plain(slowest_ms)),
    };
    Some((
        position,
        format!("is {word} what others have published ({span}), though their set-ups may differ."),
    ))
}
