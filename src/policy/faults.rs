//! When a Python policy or a server has failed: too late, too large, or gone.

use std::time::Duration;

use super::StepFailure;
use crate::settings::{PolicySettings, Span};
use crate::steps::Status;

/// No chunk of actions comes near this.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// The policy is out of reach.
pub fn lost(message: impl Into<String>) -> StepFailure {
    StepFailure { status: Status::Error, message: message.into(), lost: true }
}

pub fn timed_out(limit: Duration) -> StepFailure {
    let message = format!(
        "timed out: no reply within {}; raise --timeout, or --first-timeout for a first call",
        Span(limit)
    );
    StepFailure { status: Status::Timeout, message, lost: true }
}

/// A first call may load weights and compile, for minutes.
pub struct Timeouts {
    first: Duration,
    later: Duration,
    is_first: bool,
}

impl Timeouts {
    pub fn new(settings: &PolicySettings) -> Self {
        let later = settings.timeout.0;
        Self { first: settings.first_timeout.map_or(10 * later, |span| span.0), later, is_first: true }
    }

    pub fn next(&mut self) -> Duration {
        if std::mem::take(&mut self.is_first) { self.first } else { self.later }
    }

    pub fn start_over(&mut self) {
        self.is_first = true;
    }
}
