//! A robot that takes one action from its queue on each tick.

use super::{QueueReplay, QueueTick};

const LISTED_CALLS: usize = 16;
const TRACED_TICKS: usize = 300;

/// It advances by whole spans, so a slow call costs no more than a fast one.
#[derive(Default)]
pub struct RobotQueue {
    pub replay: QueueReplay,
    pub trace: Vec<QueueTick>,
    pub period_ms: f64,
    pub queued: u64,
    /// The age in ticks of the observation behind the queued actions.
    pub age_ticks: u64,
    /// The actions of a chunk that waits behind the queued ones.
    appended: u64,
    appended_age_ticks: u64,
    age_total_ms: f64,
}

impl RobotQueue {
    pub fn new(period_ms: f64, queued: u64) -> Self {
        Self { period_ms, queued, ..Self::default() }
    }

    /// Lets `ticks` pass, taking an action on each while any is left.
    pub fn run(&mut self, mut ticks: u64) {
        if self.appended > 0 && ticks >= self.queued {
            ticks -= self.queued;
            self.run_one_chunk(self.queued);
            (self.queued, self.age_ticks) = (std::mem::take(&mut self.appended), self.appended_age_ticks);
        }
        self.run_one_chunk(ticks);
    }

    pub fn append(&mut self, actions: u64, age_ticks: u64) {
        (self.appended, self.appended_age_ticks) = (actions, age_ticks);
    }

    pub fn actions_left(&self) -> u64 {
        self.queued + self.appended
    }

    fn run_one_chunk(&mut self, ticks: u64) {
        let acting = ticks.min(self.queued);
        for tick in 0..ticks.min((TRACED_TICKS - self.trace.len()) as u64) {
            let action_age_ms = (tick < acting).then(|| (self.age_ticks + tick) as f64 * self.period_ms);
            self.trace.push(QueueTick {
                queued: self.actions_left().saturating_sub(tick + 1) as u32,
                action_age_ms,
            });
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
        self.appended_age_ticks += ticks;
        self.replay.ticks += ticks;
        self.replay.idle_ticks += ticks - acting;
    }

    /// Lists a call that has just ended.
    pub fn note_call(&mut self, requested_at_tick: u64, was_merged: bool) {
        if self.replay.request_ticks.len() < LISTED_CALLS {
            self.replay.request_ticks.push(requested_at_tick);
            self.replay.merge_ticks.extend(was_merged.then_some(self.replay.ticks));
        }
    }

    pub fn finish(mut self) -> (QueueReplay, Vec<QueueTick>) {
        let acting = self.replay.ticks - self.replay.idle_ticks;
        self.replay.action_age_ms_mean = (acting > 0).then(|| self.age_total_ms / acting as f64);
        (self.replay, self.trace)
    }
}
