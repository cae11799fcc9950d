//! LeRobot 0.7's queues. Each asks for a chunk when no more actions are left than its threshold, or than its slowest
//! recent call and a tick. When it runs dry, it drops the call under way, and does not learn from it.

use std::collections::VecDeque;

use vlaprof_verdict::ControlLoop;
use vlaprof_verdict::lerobot::InferenceType;

use super::Call;
use super::robot::RobotQueue;

const REMEMBERED_CALLS: usize = 100;

/// The latencies, in ticks, of the calls whose chunks came in time.
#[derive(Default)]
struct Turnarounds {
    /// The cold start counts only until there is another.
    first: Option<f64>,
    recent: VecDeque<f64>,
}

impl Turnarounds {
    fn add(&mut self, ticks: f64) {
        if self.first.is_none() {
            self.first = Some(ticks);
            return;
        }
        if self.recent.len() == REMEMBERED_CALLS {
            self.recent.pop_front();
        }
        self.recent.push_back(ticks);
    }

    fn refill_at_actions(&self, control: &ControlLoop) -> u64 {
        let slowest = self.recent.iter().copied().reduce(f64::max).or(self.first).unwrap_or(0.0);
        ((slowest + 1.0 + 1e-9).floor() as u64).max(control.refill_at_actions().into())
    }
}

/// Returns the robot afterwards, and the places among `calls` of those during which its queue ran dry. The ticks
/// count from the first chunk.
pub fn replay(calls: impl Iterator<Item = Call>, control: &ControlLoop) -> (RobotQueue, Vec<usize>) {
    let chunk = u64::from(control.chunk_actions());
    let queue = control.lerobot_queue().unwrap_or(InferenceType::Remote);
    let (mut robot, mut turnarounds) = (RobotQueue::new(control.period_ms(), 0), Turnarounds::default());
    let mut starved_calls = Vec::new();
    let polling_ticks = queue.polling_ms() / robot.period_ms;
    // A request goes out as soon as it is seen to be wanted, which may be this far into a tick.
    let mut tick_share = polling_ticks;
    let mut ticks_to_fresh_observation = 0;
    let mut most_left_at_a_request = u64::MAX;
    let mut is_moving = false;
    for (place, call) in calls.enumerate() {
        let refill_at = turnarounds.refill_at_actions(control).min(most_left_at_a_request);
        let waiting_ticks = robot.actions_left().saturating_sub(refill_at).max(ticks_to_fresh_observation);
        if waiting_ticks > 0 {
            robot.run(waiting_ticks);
            tick_share = polling_ticks;
        }
        let latency_ticks =
            (call.latency_ms + control.overhead_ms) / robot.period_ms + f64::from(control.slack_ticks);
        let passed_ticks = ((tick_share + latency_ticks - 1e-9).ceil() - 1.0).clamp(0.0, 1e11) as u64;
        tick_share += latency_ticks - passed_ticks as f64;
        let (is_starved, requested_at) =
            (is_moving && passed_ticks > robot.actions_left(), robot.replay.ticks);
        let dropped_actions = match queue {
            _ if !is_moving => 0,
            InferenceType::RtcUnguided => 0,
            InferenceType::Rtc => passed_ticks,
            // A server's chunk counts from the observation, which is from before its tick's action.
            _ => passed_ticks + 1,
        };
        let fresh_actions = chunk.saturating_sub(dropped_actions);
        let is_merged = call.delivers && !is_starved && fresh_actions > 0;
        if turnarounds.first.is_some() {
            robot.run(passed_ticks);
            robot.note_call(requested_at, is_merged);
        }
        if call.delivers && !is_starved {
            turnarounds.add(latency_ticks);
        }
        if is_merged && queue == InferenceType::RtcUnguided {
            robot.append(fresh_actions, passed_ticks + 1);
            // A moving robot stays at most one chunk ahead, so it must have begun to play this one.
            most_left_at_a_request = chunk - u64::from(is_moving);
        } else if is_merged {
            (robot.queued, robot.age_ticks) = (fresh_actions, passed_ticks + 1);
        }
        starved_calls.extend(is_starved.then_some(place));
        // A server needs an observation from after an action that the last request did not know of.
        ticks_to_fresh_observation = match (is_moving, is_merged) {
            _ if queue.runs_in_a_thread() => u64::from(is_starved),
            (false, true) => 2,
            (true, _) => u64::from(is_starved || passed_ticks == 0),
            (false, false) => 0,
        };
        is_moving = is_merged || (is_moving && !is_starved);
    }
    robot.replay.starved_calls = Some(starved_calls.len());
    (robot, starved_calls)
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use serde::Deserialize;

    use super::*;

    fn run(control: ControlLoop, latencies_ms: &[f64]) -> (RobotQueue, Vec<usize>) {
        replay(
            latencies_ms.iter().map(|&latency_ms| Call { latency_ms, delivers: true }),
            &control.resolved(),
        )
    }

    #[derive(Deserialize)]
    struct Episode {
        inference_type: InferenceType,
        target_hz: f64,
        chunk: u32,
        refill_s: Option<f64>,
        queue_threshold: Option<u32>,
        latencies_ms: Vec<f64>,
        ticks: u64,
        idle_ticks: u64,
        starved_calls: Vec<usize>,
        first_queue_lengths: Vec<u32>,
    }

    fn assert_reproduced(fixture: &str) {
        let path = format!("{}/tests/fixtures/statistics/{fixture}", env!("CARGO_MANIFEST_DIR"));
        let episodes: Vec<Episode> = crate::text::read_json(path.as_ref()).unwrap();
        assert!(episodes.iter().any(|episode| episode.idle_ticks > 0));
        for (index, episode) in episodes.into_iter().enumerate() {
            let control = ControlLoop {
                inference_type: Some(episode.inference_type),
                target_hz: episode.target_hz,
                chunk: Some(episode.chunk),
                refill_s: episode.refill_s,
                queue_threshold: episode.queue_threshold,
                ..ControlLoop::default()
            };
            let (robot, starved) = run(control, &episode.latencies_ms);
            let traced = robot.trace.iter().take(episode.first_queue_lengths.len());
            let lengths: Vec<u32> = traced.map(|tick| tick.queued).collect();
            assert_eq!(lengths, episode.first_queue_lengths, "episode {index}");
            assert_eq!(
                (robot.replay.ticks, robot.replay.idle_ticks, starved),
                (episode.ticks, episode.idle_ticks, episode.starved_calls),
                "episode {index}"
            );
        }
    }

    /// scripts/make_refill_fixture.py runs it on a simulated clock.
    #[test]
    fn lerobots_own_scheduler_is_reproduced() {
        assert_reproduced("lerobot-refill.json");
    }

    /// scripts/check_lerobot_rtc.py runs it in real time, with its threads.
    #[test]
    fn lerobot_rollout_is_reproduced() {
        assert_reproduced("lerobot-rollout.json");
    }

    #[test]
    fn a_steady_latency_holds_at_the_budget_and_not_a_tick_beyond() {
        let mut rng = vlaprof_seeds::stream(6, &[]);
        for &inference_type in InferenceType::ALL[1..].iter().cycle().take(900) {
            let control = ControlLoop {
                inference_type: Some(inference_type),
                target_hz: rng.random_range(5.0..100.0),
                chunk: Some(rng.random_range(5..80)),
                refill_s: Some(rng.random_range(0.0..2.0)),
                queue_threshold: Some(rng.random_range(0..60)),
                ..ControlLoop::default()
            }
            .resolved();
            let idle_ticks = |ms: f64| run(control, &[ms; 12]).0.replay.idle_ticks;
            assert_eq!(idle_ticks(control.budget_ms()), 0, "{control:?}");
            assert!(idle_ticks(control.budget_ms() + 1.01 * control.period_ms()) > 0, "{control:?}");
        }
    }
}
