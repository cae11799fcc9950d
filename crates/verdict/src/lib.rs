//! Evidence and criteria in; a verdict with its reason out. Every verdict of every command is made here, and
//! nothing is read or written.
//!
//! Each rule answers pass, fail or unknown. Any fail is a fail, and a pass needs every rule to pass. What was
//! not measured, could not be computed or was given up on is unknown.

pub mod back_to_back;
mod bounds;
mod calls;
mod control_loop;
pub mod deadline;
pub mod gate;
pub mod lerobot;
mod misses;
pub mod search;
pub mod settling;
pub mod stats;
#[cfg(test)]
mod tests;
pub mod watch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::calls::Calls;
pub use self::control_loop::{ControlLoop, Mode};
pub use self::misses::Misses;

/// Whether a policy meets its control rate; ordered from best to worst.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::AsRefStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// The miss rate is shown to be within what is allowed.
    Pass,
    /// Neither is shown.
    #[default]
    Inconclusive,
    /// The miss rate is shown to be too high, or a gate was breached.
    Fail,
}

/// The criteria that calls are judged by.
#[derive(Clone, Copy, Debug)]
pub struct Criteria {
    pub budget_ms: f64,
    /// The time from one call to the next, on the robot.
    pub interval_ms: f64,
    pub overhead_ms: f64,
    /// How many variants are judged together. Any of them can fail the run.
    pub variants: usize,
    pub max_miss_rate: f64,
    pub max_latency_ms: Option<f64>,
    pub max_consecutive_misses: Option<usize>,
    pub max_action_age_ms: Option<f64>,
    pub fixed_inputs: bool,
    /// The user has overruled what the calls after a pause show.
    pub allows_slow_after_idle: bool,
}

impl Criteria {
    /// The criteria at the rate that gives this budget.
    fn with_budget(&self, budget_ms: f64) -> Self {
        let stretch = (budget_ms + self.overhead_ms) / (self.budget_ms + self.overhead_ms);
        Self { budget_ms, interval_ms: stretch * self.interval_ms, ..*self }
    }
}

/// The answer of one rule, or of several together. Unknown is [`Verdict::Inconclusive`].
#[derive(Clone, Debug)]
pub struct Ruling {
    pub verdict: Verdict,
    pub reason: String,
}

impl Ruling {
    fn pass(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Pass, reason: reason.into() }
    }

    fn fail(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, reason: reason.into() }
    }

    fn unknown(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Inconclusive, reason: reason.into() }
    }

    /// The first ruling that has the worst verdict.
    fn of_all(rulings: impl IntoIterator<Item = Ruling>) -> Self {
        let worse = |worst: Ruling, next: Ruling| if next.verdict > worst.verdict { next } else { worst };
        rulings.into_iter().reduce(worse).unwrap_or_else(|| Self::unknown("nothing was measured"))
    }
}

/// The verdict of a whole, from those of its parts.
pub fn worst(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
    verdicts.into_iter().max().unwrap_or(Verdict::Inconclusive)
}

/// A reason to think that the measured times do not tell the whole verdict. It keeps the verdict between two others.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// A clause.
    pub reason: String,
    pub at_best: Verdict,
    pub at_worst: Verdict,
}

fn rule_on_doubts(doubts: &[Doubt]) -> Ruling {
    let own = doubts.iter().map(|doubt| Ruling { verdict: doubt.at_best, reason: doubt.reason.clone() });
    Ruling::of_all([Ruling::pass("no warning puts the measurement in doubt")].into_iter().chain(own))
}

/// Whether GPUs compute what the CPU does, from whether each of their kernels does.
pub fn kernels(are_right: impl Iterator<Item = bool>) -> Verdict {
    worst(are_right.map(|is_right| if is_right { Verdict::Pass } else { Verdict::Fail }))
}
