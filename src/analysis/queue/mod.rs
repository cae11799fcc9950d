//! What the robot would live through: the measured latencies replayed through its action queue.

mod lerobot_client;
mod robot;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::stats::{mean, median};
use vlaprof_verdict::{ControlLoop, Mode};

use self::robot::RobotQueue;
use super::VariantSummary;
use super::ages::recorded_action_ages_ms;
use super::groups::Variant;
use super::schedule::Timeline;
use crate::steps::{Field, Steps, Timings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueTick {
    /// Actions left once this tick's action is taken.
    pub queued: u32,
    /// The time since the observation behind this tick's action; `None` on an idle tick.
    pub action_age_ms: Option<f64>,
}

/// The measured latencies, replayed through the robot's action queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueReplay {
    pub ticks: u64,
    pub idle_ticks: u64,
    /// In lerobot mode, the calls during which the queue ran dry. They are misses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starved_calls: Option<usize>,
    pub action_age_ms_mean: Option<f64>,
    pub action_age_ms_max: Option<f64>,
    /// Of the first few calls.
    pub request_ticks: Vec<u64>,
    pub merge_ticks: Vec<u64>,
}

/// One call to the policy. A failed one takes its time and brings no actions.
#[derive(Clone, Copy)]
struct Call {
    latency_ms: f64,
    delivers: bool,
}

/// Adds the variant's rates and its replay, and returns the replay's first ticks.
pub fn describe(
    row: &mut VariantSummary,
    timings: &Timings,
    variant: &Variant,
    control: &ControlLoop,
) -> Vec<QueueTick> {
    let (steps, rows) = (&timings.steps, &variant.rows_in_time_order);
    let latencies_ms: Vec<f64> = rows.iter().filter_map(|&row| steps.latency_ms(row)).collect();
    let returned = variant.median_of(steps, Field::ActionRows);
    let chunk = control.chunk.map(f64::from).into_iter().chain(returned).reduce(f64::min);
    row.calls_per_sec = mean(&latencies_ms).filter(|&ms| ms > 0.0).map(|ms| 1000.0 / ms);
    row.actions_per_sec = row.calls_per_sec.zip(chunk).map(|(calls, chunk)| calls * chunk);
    // The time between ticks is no latency, and a recorded loop needs no replay.
    if timings.cadence.has_whole_ticks() {
        return Vec::new();
    }
    if control.mode == Mode::Sync {
        let chunk = f64::from(control.chunk_actions());
        let cycle_ms = mean(&latencies_ms).map(|ms| chunk * control.period_ms() + ms + control.overhead_ms);
        row.effective_hz = cycle_ms.map(|cycle_ms| 1000.0 * chunk / cycle_ms);
        row.pause_ms = median(latencies_ms).map(|ms| ms + control.overhead_ms);
    }
    let (replay, trace) = replay(calls(steps, rows), control);
    row.queue = Some(replay);
    trace
}

/// As recorded, or else as replayed in this loop.
pub fn oldest_action_ms(timeline: Timeline, variant: &Variant, control: &ControlLoop) -> Option<f64> {
    let rows = &variant.rows_in_time_order;
    if timeline.cadence.has_whole_ticks() {
        return recorded_action_ages_ms(timeline.steps, rows).into_iter().reduce(f64::max);
    }
    replay(calls(timeline.steps, rows), control).0.action_age_ms_max
}

fn calls<'a>(steps: &'a Steps, rows: &'a [usize]) -> impl Iterator<Item = Call> + 'a {
    rows.iter().map(|&row| Call {
        latency_ms: steps.get(Field::E2eMs, row).unwrap_or(0.0),
        delivers: steps.latency_ms(row).is_some(),
    })
}

/// The rows during whose calls the queue ran dry. Under LeRobot's rule that can happen within the budget, and in
/// the other modes the budget says it all.
pub fn starved_rows(steps: &Steps, variants: &[Variant], control: &ControlLoop) -> HashSet<usize> {
    let mut starved = HashSet::new();
    if control.mode == Mode::Lerobot {
        for rows in variants.iter().map(|variant| &variant.rows_in_time_order) {
            let (_, starved_calls) = lerobot_client::replay(calls(steps, rows), control);
            starved.extend(starved_calls.into_iter().map(|call| rows[call]));
        }
    }
    starved
}

fn replay(calls: impl Iterator<Item = Call>, control: &ControlLoop) -> (QueueReplay, Vec<QueueTick>) {
    if control.mode == Mode::Lerobot {
        return lerobot_client::replay(calls, control).0.finish();
    }
    let chunk = if control.mode == Mode::Step { 1 } else { u64::from(control.chunk_actions()) };
    let overlaps = matches!(control.mode, Mode::Async | Mode::Rtc);
    // A robot that queues actions starts with a full queue; in step mode the first call is the first tick.
    let queued = if control.mode == Mode::Step { 0 } else { chunk };
    let mut robot = RobotQueue::new(control.period_ms(), queued);
    for call in calls {
        robot.run(robot.queued.saturating_sub(control.refill_at_actions().into()));
        let periods = (call.latency_ms + control.overhead_ms) / robot.period_ms;
        let wait_ticks = (periods - 1e-9).ceil().clamp(1.0, 1e11) as u64
            + u64::from(control.slack_ticks) * u64::from(overlaps);
        let requested_at = robot.replay.ticks;
        // In step mode the action goes out at the end of the tick in which it arrives.
        robot.run(wait_ticks - u64::from(control.mode == Mode::Step && call.delivers));
        robot.note_call(requested_at, call.delivers);
        if call.delivers {
            // A robot that kept moving drops the actions whose time has passed.
            robot.queued = if overlaps { chunk.saturating_sub(wait_ticks) } else { chunk };
            robot.age_ticks = wait_ticks;
        }
    }
    robot.run(robot.queued.saturating_sub(control.refill_at_actions().into()));
    robot.finish()
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    fn run(control: ControlLoop, latencies_ms: &[f64]) -> (QueueReplay, Vec<QueueTick>) {
        replay(latencies_ms.iter().map(|&latency_ms| Call { latency_ms, delivers: true }), &control)
    }

    fn asynchronous(target_hz: f64, chunk: u32, threshold: f64) -> ControlLoop {
        ControlLoop { mode: Mode::Async, target_hz, chunk: Some(chunk), threshold, ..ControlLoop::default() }
    }

    /// The ticks of an episode recorded from a real asynchronous SmolVLA client.
    #[test]
    fn a_recorded_client_is_reproduced() {
        let (replay, trace) = run(asynchronous(50.0, 50, 0.5), &[249.1; 8]);
        assert_eq!(replay.request_ticks, [25, 50, 75, 100, 125, 150, 175, 200]);
        assert_eq!(replay.merge_ticks, [38, 63, 88, 113, 138, 163, 188, 213]);
        assert_eq!(replay.idle_ticks, 0);
        assert_eq!([0, 25, 37, 38, 39].map(|tick| trace[tick].queued), [49, 24, 12, 36, 35]);
        assert_eq!(replay.action_age_ms_max, Some(740.0));
    }

    #[test]
    fn a_chunk_that_lost_30_of_50_actions_starves_the_next_wait() {
        assert_eq!(run(asynchronous(30.0, 50, 0.7), &[1000.0; 4]).0.idle_ticks, 3 * 10);
    }

    #[test]
    fn waiting_modes_idle_while_they_wait() {
        let step = ControlLoop { target_hz: 10.0, ..ControlLoop::default() };
        let replay = run(step, &[100.0, 250.0, 20.0]).0;
        assert_eq!((replay.ticks, replay.idle_ticks), (5, 2));
        let replay = run(ControlLoop { mode: Mode::Sync, chunk: Some(8), ..step }, &[250.0, 20.0]).0;
        assert_eq!((replay.ticks, replay.idle_ticks), (3 * 8 + 4, 4));
    }

    #[test]
    fn the_queue_idles_exactly_when_the_budget_is_broken() {
        let mut rng = vlaprof_seeds::stream(5, &[]);
        for _ in 0..500 {
            let control = asynchronous(
                rng.random_range(5.0..100.0),
                rng.random_range(10..80),
                rng.random_range(0.2..1.0),
            );
            assert_eq!(run(control, &[control.budget_ms(); 6]).0.idle_ticks, 0, "{control:?}");
            assert!(run(control, &[control.budget_ms() + 0.01; 6]).0.idle_ticks > 0, "{control:?}");
        }
    }
}
