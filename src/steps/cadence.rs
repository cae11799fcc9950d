//! What a step is, and when it was due. Each loader states that, so the analysis need not know the source.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cadence {
    pub due: Due,
    pub step: StepKind,
}

/// When the steps were due. The times themselves follow from the rate that they are judged at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// When each was made, or as `scheduled_ms` says. None is missing, whatever the pauses between them.
    AsMade,
    /// One in every period, as in a control loop.
    EveryPeriod,
    /// They may be a control loop's or a benchmark's, and only their clock can tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    /// A call that its caller waits for.
    Call,
    /// The time from an observation to its action, during which the loop goes on.
    Delay,
    /// All the work of one tick.
    Tick,
    /// The time from one tick to the next, which may exceed the period by the share `jitter`.
    Interval { jitter: f64 },
}

impl Cadence {
    /// Calls that vlaprof made.
    pub const OWN_CALLS: Self = Self { due: Due::AsMade, step: StepKind::Call };
    /// Calls that another program logged.
    pub const LOGGED_CALLS: Self = Self { due: Due::Unknown, step: StepKind::Call };

    pub fn of_a_loop(step: StepKind) -> Self {
        Self { due: Due::EveryPeriod, step }
    }

    /// `None` unless a step is the time from one tick to the next.
    pub fn jitter(self) -> Option<f64> {
        match self.step {
            StepKind::Interval { jitter } => Some(jitter),
            _ => None,
        }
    }

    /// Whether a step is a whole tick of a loop, and not a policy's call.
    pub fn has_whole_ticks(self) -> bool {
        matches!(self.step, StepKind::Tick | StepKind::Interval { .. })
    }
}
