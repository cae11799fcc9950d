//! What a count of misses says of their rate.

use vlaprof_text::number::percent;

use super::Verdict;
use crate::stats::binomial::{lower_bound, upper_bound};

/// A count of misses among calls. Every `calls_per_independent` calls count as one independent call.
#[derive(Clone, Copy, Debug)]
pub struct MissCount {
    pub misses: f64,
    pub calls: f64,
    pub calls_per_independent: f64,
}

impl MissCount {
    pub fn independent(misses: usize, calls: usize) -> Self {
        Self { misses: misses as f64, calls: calls as f64, calls_per_independent: 1.0 }
    }

    /// The same count for `factor` times as many calls like these.
    pub fn times(self, factor: f64) -> Self {
        Self { calls_per_independent: self.calls_per_independent / factor, ..self }
    }

    fn effective(self) -> (f64, f64) {
        let weight = 1.0 / self.calls_per_independent;
        (self.misses * weight, self.calls * weight)
    }

    /// It is wrong with this `chance`.
    pub fn lower_bound(self, chance: f64) -> f64 {
        let (misses, calls) = self.effective();
        lower_bound(misses, calls, chance)
    }

    pub fn upper_bound(self) -> f64 {
        let (misses, calls) = self.effective();
        upper_bound(misses, calls)
    }
}

/// The one-sided bounds on a miss rate that a verdict rests on.
#[derive(Clone, Copy, Debug)]
pub struct MissBounds {
    pub low: f64,
    pub high: f64,
}

impl MissBounds {
    pub fn verdict(self, max_miss_rate: f64) -> Verdict {
        // One miss in one step gives a bound of exactly 5%, which rounding must not tip over.
        if self.low > max_miss_rate * (1.0 + 1e-9) {
            Verdict::Fail
        } else if self.high <= max_miss_rate {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// `the miss rate is at most 1.5% (5% allowed)`.
    pub fn words(self, max_miss_rate: f64) -> String {
        let (low, high) = (percent(self.low), percent(self.high));
        let rate = match self.verdict(max_miss_rate) {
            Verdict::Pass => format!("at most {high}"),
            Verdict::Fail => format!("at least {low}"),
            Verdict::Inconclusive => format!("{low} to {high}"),
        };
        format!("the miss rate is {rate} ({} allowed)", percent(max_miss_rate))
    }
}
