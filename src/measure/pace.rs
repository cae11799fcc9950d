//! An absolute schedule. A late step moves no later one, so a stall cannot hide the ticks that it swallowed.

use std::time::{Duration, Instant};

use vlaprof_engine::Progress;
use vlaprof_verdict::ControlLoop;

pub struct Pacer {
    interval_seconds: f64,
    first_due: Option<Instant>,
    calls: u64,
}

impl Pacer {
    pub fn new(control: &ControlLoop) -> Self {
        Self { interval_seconds: control.call_interval_ms() / 1000.0, first_due: None, calls: 0 }
    }

    pub fn starting_at(first_due: Instant, control: &ControlLoop) -> Self {
        Self { first_due: Some(first_due), ..Self::new(control) }
    }

    /// Moves the rest of the schedule by the time that vlaprof itself took between two calls. A backlog stays.
    pub fn postpone(&mut self, time: Duration) {
        self.first_due = self.first_due.map(|due| due + time);
    }

    /// When the next step is due. It returns shortly before then, or early if the user interrupts.
    pub fn approach_next(&mut self, progress: &dyn Progress) -> Instant {
        const TIME_TO_PREPARE: Duration = Duration::from_millis(5);
        let first_due = *self.first_due.get_or_insert_with(|| Instant::now() + TIME_TO_PREPARE);
        let due = first_due + Duration::from_secs_f64(self.interval_seconds * self.calls as f64);
        self.calls += 1;
        approach(due, progress)
    }
}

/// Returns `due` shortly before then, or early if the user interrupts.
pub fn approach(due: Instant, progress: &dyn Progress) -> Instant {
    const SLICE: Duration = Duration::from_millis(200);
    while due > Instant::now() + 2 * SLICE && !progress.interrupted() {
        std::thread::sleep(SLICE);
    }
    due
}
