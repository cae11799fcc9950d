//! What the robot would live through: the measured latencies replayed through its action queue.

use super::groups::Variant;
use crate::schema::{ControlLoop, Field, Mode, QueueReplay, QueueTick, VariantSummary};
use crate::stats::{mean, median};
use crate::steps::{LogKind, Timings};

const LISTED_CALLS: usize = 16;
const TRACED_TICKS: usize = 300;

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
    // The time between ticks is no latency.
    if let LogKind::Ticks { .. } = timings.kind {
        return Vec::new();
    }
    if control.mode == Mode::Sync {
        let chunk = f64::from(control.chunk_actions());
        let cycle_ms = mean(&latencies_ms).map(|ms| chunk * control.period_ms() + ms + control.overhead_ms);
        row.effective_hz = cycle_ms.map(|cycle_ms| 1000.0 * chunk / cycle_ms);
        row.pause_ms = median(latencies_ms).map(|ms| ms + control.overhead_ms);
    }
    let call = |&row: &usize| Call {
        latency_ms: steps.get(Field::E2eMs, row).unwrap_or(0.0),
        delivers: steps.latency_ms(row).is_some(),
    };
    let (replay, trace) = replay(rows.iter().map(call), control);
    row.queue = Some(replay);
    trace
}

/// The robot's side of the loop. It advances by whole spans, so a slow call costs no more than a fast one.
#[derive(Default)]
struct Robot {
    replay: QueueReplay,
    trace: Vec<QueueTick>,
    period_ms: f64,
    queued: u64,
    /// The age in ticks of the observation behind the queued actions.
    age_ticks: u64,
    age_total_ms: f64,
}

impl Robot {
    /// Lets `ticks` pass, taking an action on each while any is left.
    fn run(&mut self, ticks: u64) {
        let acting = ticks.min(self.queued);
        for tick in 0..ticks.min((TRACED_TICKS - self.trace.len()) as u64) {
            let action_age_ms = (tick < acting).then(|| (self.age_ticks + tick) as f64 * self.period_ms);
            self.trace.push(QueueTick { queued: self.queued.saturating_sub(tick + 1) as u32, action_age_ms });
        }
        if acting > 0 {
            let (first_ms, last_ms) = (
                self.age_ticks as f64 * self.period_ms,
                (self.age_ticks + acting - 1) as f64 * self.period_ms,
            );
            self.age_total_ms += acting as f64 * (first_ms + last_ms) / 2.0;
            self.replay.action_age_ms_max =
                Some(self.replay.action_age_ms_max.map_or(last_ms, |ms| ms.max(last_ms)));
        }
        self.queued -= acting;
        self.age_ticks += ticks;
        self.replay.ticks += ticks;
        self.replay.idle_ticks += ticks - acting;
    }
}

fn replay(calls: impl Iterator<Item = Call>, control: &ControlLoop) -> (QueueReplay, Vec<QueueTick>) {
    let chunk = if control.mode == Mode::Step { 1 } else { u64::from(control.chunk_actions()) };
    let overlaps = matches!(control.mode, Mode::Async | Mode::Rtc);
    // A robot that queues actions starts with a full queue; in step mode the first call is the first tick.
    let queued = if control.mode == Mode::Step { 0 } else { chunk };
    let mut robot = Robot { period_ms: control.period_ms(), queued, ..Robot::default() };
    for call in calls {
        robot.run(robot.queued.saturating_sub(control.refill_at_actions().into()));
        let periods = (call.latency_ms + control.overhead_ms) / robot.period_ms;
        let wait_ticks = (periods - 1e-9).ceil().clamp(1.0, 1e11) as u64
            + u64::from(control.slack_ticks) * u64::from(overlaps);
        let requested_at = robot.replay.ticks;
        // In step mode the action goes out at the end of the tick in which it arrives.
        robot.run(wait_ticks - u64::from(control.mode == Mode::Step && call.delivers));
        if robot.replay.request_ticks.len() < LISTED_CALLS {
            robot.replay.request_ticks.push(requested_at);
            robot.replay.merge_ticks.extend(call.delivers.then_some(robot.replay.ticks));
        }
        if call.delivers {
            // A robot that kept moving drops the actions whose time has passed.
            robot.queued = if overlaps { chunk.saturating_sub(wait_ticks) } else { chunk };
            robot.age_ticks = wait_ticks;
        }
    }
    robot.run(robot.queued.saturating_sub(control.refill_at_actions().into()));
    let acting = robot.replay.ticks - robot.replay.idle_ticks;
    robot.replay.action_age_ms_mean = (acting > 0).then(|| robot.age_total_ms / acting as f64);
    (robot.replay, robot.trace)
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
        let mut rng = crate::seeds::stream(5, &[]);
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
