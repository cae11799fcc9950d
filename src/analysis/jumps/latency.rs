//! Whether a jump is larger after a slower call.

use vlaprof_verdict::stats::bootstrap::MIN_SAMPLES;
use vlaprof_verdict::stats::correlation::{spearman, spearman_interval};
use vlaprof_verdict::stats::median;

use super::JumpsWithLatency;
use super::changes::Change;
use crate::run::{CPU_WAIT, GARBAGE_COLLECTION};
use crate::steps::{ColumnInfo, Field, SentCommand, Steps};

/// A tick that holds the call is at least this many times as long as the usual one.
const LEAST_SLOWDOWN: f64 = 1.2;

/// `None` if the calls' latencies are not known, or do not vary.
pub fn correlate(steps: &Steps, sent: &[SentCommand], boundaries: &[Change]) -> Option<JumpsWithLatency> {
    let (column, latencies_ms) = match stage_of_the_call(steps, sent) {
        Some(stage) => (stage.name.as_str(), latest_values(steps.values(&stage.name), sent, boundaries)),
        None => (Field::E2eMs.name(), slow_ticks_ms(steps, sent, boundaries)?),
    };
    let known = boundaries.iter().zip(latencies_ms).filter(|(_, ms)| !ms.is_nan());
    let (sizes, latencies_ms): (Vec<f64>, Vec<f64>) =
        known.map(|(change, ms)| (change.break_size, ms)).unzip();
    let correlation = spearman(&sizes, &latencies_ms).filter(|_| sizes.len() >= MIN_SAMPLES)?;
    let (ci95_low, ci95_high) = spearman_interval(correlation, sizes.len());
    Some(JumpsWithLatency { column: column.into(), correlation, ci95_low, ci95_high, grows: ci95_low > 0.0 })
}

/// The longest of the stages that run about once for each chunk.
fn stage_of_the_call<'a>(steps: &'a Steps, sent: &[SentCommand]) -> Option<&'a ColumnInfo> {
    let chunks = sent.iter().filter(|command| command.is_new_chunk).count() as f64;
    let is_stage = |column: &&ColumnInfo| {
        column.is_duration()
            && column.field().is_none()
            && !GARBAGE_COLLECTION.has_column(&column.name)
            && !CPU_WAIT.has_column(&column.name)
    };
    let runs_once_a_chunk = |column: &&ColumnInfo| {
        let runs = steps.values(&column.name).iter().filter(|ms| !ms.is_nan()).count();
        (runs as f64 - chunks).abs() <= (0.1 * chunks).max(2.0)
    };
    let usual_ms = |column: &ColumnInfo| median(steps.values(&column.name).iter().copied()).unwrap_or(0.0);
    let stages = steps.columns().iter().filter(is_stage).filter(runs_once_a_chunk);
    stages.max_by(|a, b| usual_ms(a).total_cmp(&usual_ms(b)))
}

/// For each boundary, the last value since the chunk before it began; NaN if there is none.
fn latest_values(values: &[f64], sent: &[SentCommand], boundaries: &[Change]) -> Vec<f64> {
    let latest = |change: &Change| {
        let former = sent[..change.place].iter().rfind(|command| command.is_new_chunk);
        let rows = former.map_or(0, |command| command.row.saturating_add(1))..=sent[change.place].row;
        rows.rev().map(|row| values[row]).find(|ms| !ms.is_nan()).unwrap_or(f64::NAN)
    };
    boundaries.iter().map(latest).collect()
}

/// Where the loop itself waits for the call, the tick that brings a new chunk holds its latency.
fn slow_ticks_ms(steps: &Steps, sent: &[SentCommand], boundaries: &[Change]) -> Option<Vec<f64>> {
    let ticks_ms = steps.values(Field::E2eMs.name());
    let latencies_ms: Vec<f64> = boundaries.iter().map(|change| ticks_ms[sent[change.place].row]).collect();
    let usual_ms = median(
        sent.iter()
            .filter(|command| !command.is_new_chunk)
            .filter_map(|command| ticks_ms.get(command.row).copied()),
    )?;
    (median(latencies_ms.iter().copied())? >= LEAST_SLOWDOWN * usual_ms).then_some(latencies_ms)
}
