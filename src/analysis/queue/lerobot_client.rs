//! LeRobot 0.7's client. It asks for a chunk when the queue holds no more than `refill_s`, or than its slowest
//! recent call and a tick. When the queue runs dry it drops the call under way, and does not learn from it.

use std::collections::VecDeque;

use vlaprof_verdict::ControlLoop;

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
    let (mut robot, mut turnarounds) = (RobotQueue::new(control.period_ms(), 0), Turnarounds::default());
    let mut starved_calls = Vec::new();
    // A request goes out as soon as it is wanted, which may be this far into a tick.
    let mut tick_share = 0.0;
    // But it needs an observation from after an action that the last request did not know of.
    let mut ticks_to_fresh_observation = 0;
    let mut is_moving = false;
    for (place, call) in calls.enumerate() {
        let surplus = robot.queued.saturating_sub(turnarounds.refill_at_actions(control));
        if surplus.max(ticks_to_fresh_observation) > 0 {
            robot.run(surplus.max(ticks_to_fresh_observation));
            tick_share = 0.0;
        }
        let latency_ticks =
            (call.latency_ms + control.overhead_ms) / robot.period_ms + f64::from(control.slack_ticks);
        let passed_ticks = ((tick_share + latency_ticks - 1e-9).ceil() - 1.0).clamp(0.0, 1e11) as u64;
        tick_share += latency_ticks - passed_ticks as f64;
        let (is_starved, requested_at) = (is_moving && passed_ticks > robot.queued, robot.replay.ticks);
        // The observation is from before its tick's action, and the actions since are dropped from the chunk.
        let fresh_actions = chunk.saturating_sub(if is_moving { passed_ticks + 1 } else { 0 });
        let is_merged = call.delivers && !is_starved && fresh_actions > 0;
        if turnarounds.first.is_some() {
            robot.run(passed_ticks);
            robot.note_call(requested_at, is_merged);
        }
        if call.delivers && !is_starved {
            turnarounds.add(latency_ticks);
        }
        if is_merged {
            (robot.queued, robot.age_ticks) = (fresh_actions, passed_ticks + 1);
        }
        starved_calls.extend(is_starved.then_some(place));
        ticks_to_fresh_observation = match (is_moving, is_merged) {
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
    use vlaprof_verdict::Mode;

    fn run(target_hz: f64, chunk: u32, refill_s: f64, latencies_ms: &[f64]) -> (RobotQueue, Vec<usize>) {
        let control = ControlLoop {
            mode: Mode::Lerobot,
            target_hz,
            chunk: Some(chunk),
            refill_s,
            ..ControlLoop::default()
        };
        replay(latencies_ms.iter().map(|&latency_ms| Call { latency_ms, delivers: true }), &control)
    }

    /// From scripts/make_refill_fixture.py.
    #[derive(Deserialize)]
    struct Episode {
        target_hz: f64,
        chunk: u32,
        refill_s: f64,
        latencies_ms: Vec<f64>,
        ticks: u64,
        idle_ticks: u64,
        starved_calls: Vec<usize>,
        first_queue_lengths: Vec<u32>,
    }

    #[test]
    fn lerobots_own_scheduler_is_reproduced() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/statistics/lerobot-refill.json");
        let episodes: Vec<Episode> = crate::text::read_json(path.as_ref()).unwrap();
        assert!(episodes.iter().any(|episode| episode.idle_ticks > 0));
        for (index, episode) in episodes.into_iter().enumerate() {
            let (robot, starved) =
                run(episode.target_hz, episode.chunk, episode.refill_s, &episode.latencies_ms);
            let lengths: Vec<u32> = robot.trace.iter().take(100).map(|tick| tick.queued).collect();
            assert_eq!(lengths, episode.first_queue_lengths, "episode {index}");
            assert_eq!(
                (robot.replay.ticks, robot.replay.idle_ticks, starved),
                (episode.ticks, episode.idle_ticks, episode.starved_calls),
                "episode {index}"
            );
        }
    }

    #[test]
    fn a_steady_latency_holds_at_the_budget_and_not_a_tick_beyond() {
        let mut rng = vlaprof_seeds::stream(6, &[]);
        for _ in 0..300 {
            let (hz, chunk, refill_s) =
                (rng.random_range(5.0..100.0), rng.random_range(5..80), rng.random_range(0.0..2.0));
            let control = ControlLoop {
                mode: Mode::Lerobot,
                target_hz: hz,
                chunk: Some(chunk),
                ..ControlLoop::default()
            };
            let idle_ticks = |ms: f64| run(hz, chunk, refill_s, &[ms; 12]).0.replay.idle_ticks;
            assert_eq!(idle_ticks(control.budget_ms()), 0, "{control:?}");
            assert!(idle_ticks(control.budget_ms() + 1.01 * control.period_ms()) > 0, "{control:?}");
        }
    }
}
