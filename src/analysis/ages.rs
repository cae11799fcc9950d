//! How old the frames were that a loop used, and the observations behind its actions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::stats::{mean, median};

use super::Summary;
use super::schedule::Timeline;
use crate::run::{ACTION_AGE_MS, FRAME_AGE_MS, FRAME_INTERVAL_MS};
use crate::steps::{Role, Steps};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CameraFigures {
    pub name: String,
    /// The ticks that used a frame of this camera.
    pub ticks: usize,
    /// Those of them whose frame was older than `--max-frame-age-ms`.
    pub stale_ticks: usize,
    /// The ticks in gaps of its use that are far longer than usual, as when it has stopped.
    #[serde(default)]
    pub silent_ticks: usize,
    pub frame_age_ms_median: f64,
    pub frame_age_ms_max: f64,
    /// The new frames that the loop got in a second, which is at most its own rate.
    pub frames_per_sec: Option<f64>,
}

/// The names of the columns with frame ages. A stage may have such a name too, and is then a part of its tick.
fn frame_age_columns(steps: &Steps) -> impl Iterator<Item = &str> {
    let measures = steps.columns().iter().filter(|column| column.role == Role::Measure);
    measures.map(|column| column.name.as_str()).filter(|name| name.ends_with(FRAME_AGE_MS))
}

fn known(steps: &Steps, column: &str, rows: &[usize]) -> Vec<f64> {
    let values = steps.values(column);
    rows.iter().filter_map(|&row| values.get(row).copied()).filter(|value| !value.is_nan()).collect()
}

pub fn stale_rows(steps: &Steps, rows: &[usize], limit_ms: f64) -> Vec<usize> {
    let columns: Vec<&[f64]> = frame_age_columns(steps).map(|name| steps.values(name)).collect();
    rows.iter().copied().filter(|&row| columns.iter().any(|ages_ms| ages_ms[row] > limit_ms)).collect()
}

pub fn recorded_action_ages_ms(steps: &Steps, rows: &[usize]) -> Vec<f64> {
    let is_recorded =
        steps.columns().iter().any(|column| column.name == ACTION_AGE_MS && column.role == Role::Measure);
    if is_recorded { known(steps, ACTION_AGE_MS, rows) } else { Vec::new() }
}

/// A loop may look at a camera only once in each chunk, so a gap counts only beside its usual one.
fn silent_ticks(ages_ms: &[f64], rows: &[usize]) -> usize {
    const USUAL_GAPS: f64 = 3.0;
    let gaps: Vec<usize> = rows.split(|&row| !ages_ms[row].is_nan()).map(<[_]>::len).collect();
    let between_uses = gaps.get(1..gaps.len() - 1).unwrap_or_default();
    let usual_gap = median(between_uses.iter().map(|&gap| gap as f64)).unwrap_or(0.0);
    gaps.into_iter().filter(|&gap| gap as f64 > USUAL_GAPS * (usual_gap + 1.0)).sum()
}

fn camera(timeline: Timeline, column: &str, limit_ms: f64, watched_s: Option<f64>) -> Option<CameraFigures> {
    // A log has only the column of the oldest frames.
    let is_the_only_one = frame_age_columns(timeline.steps).count() == 1;
    let name = column.strip_suffix(FRAME_AGE_MS)?.strip_suffix('_');
    let is_named = name.is_some();
    let name = name.or(is_the_only_one.then_some(FRAME_AGE_MS))?;
    let ages_ms = known(timeline.steps, column, timeline.rows);
    let new_frames = known(timeline.steps, &format!("{name}_{FRAME_INTERVAL_MS}"), timeline.rows).len();
    Some(CameraFigures {
        name: name.into(),
        ticks: ages_ms.len(),
        stale_ticks: ages_ms.iter().filter(|&&ms| ms > limit_ms).count(),
        silent_ticks: silent_ticks(timeline.steps.values(column), timeline.rows),
        frame_age_ms_median: median(ages_ms.iter().copied())?,
        frame_age_ms_max: ages_ms.iter().copied().reduce(f64::max)?,
        frames_per_sec: watched_s
            .filter(|&seconds| seconds > 0.0 && is_named)
            .map(|seconds| new_frames as f64 / seconds),
    })
}

pub fn with_ages(summary: Summary, timeline: Timeline, frame_limit_ms: f64) -> Summary {
    let cameras = frame_age_columns(timeline.steps)
        .filter_map(|name| camera(timeline, name, frame_limit_ms, summary.watched_s));
    let recorded_ms = recorded_action_ages_ms(timeline.steps, timeline.rows);
    let replays = || summary.variants.iter().filter_map(|row| row.queue.as_ref());
    let means_ms = replays().filter_map(|replay| replay.action_age_ms_mean).chain(mean(&recorded_ms));
    let ages_ms = replays().filter_map(|replay| replay.action_age_ms_max).chain(recorded_ms.iter().copied());
    Summary {
        cameras: cameras.collect(),
        action_age_ms_mean: means_ms.reduce(f64::max),
        action_age_ms_max: ages_ms.reduce(f64::max),
        ..summary
    }
}
