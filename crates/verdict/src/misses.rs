//! One variant's misses against one budget, and the bounds on their rate.

use super::bounds::{MissBounds, MissCount};

/// A run that was lucky has both fewer and shorter stalls than usual, so a pass must survive this many more.
const UNSEEN_STALLS: f64 = 6.0;

#[derive(Clone, Copy, Debug)]
pub struct Misses {
    /// The deadlines that were missed.
    pub count: usize,
    /// One for each call, and the further ones that passed during long calls.
    pub deadlines: usize,
    /// With those that were due and never made.
    pub calls: usize,
    pub longest_run: usize,
    /// Of the steps of one input.
    pub correlation: f64,
    /// The variants share the 5%, or else eight equal ones would fail by chance far more often than one.
    pub(super) chance_of_a_false_fail: f64,
    /// Each call counts once here, so that one very long call cannot weaken the evidence of many late ones.
    pub(super) late_calls: MissCount,
    /// A fail only says that this run missed too often, so it allows only for misses that share an input or a call.
    pub(super) in_this_run: MissCount,
    /// A pass predicts future calls, so it also allows for drift and autocorrelation.
    pub(super) with_dependence: MissCount,
    /// With that allowance alone, a drifting machine would never pass, however fast it is. So the miss rate is also
    /// bounded by the calls that exceed a tighter budget, halfway between the median and the real budget, allowing for
    /// how those calls cluster.
    pub(super) beyond_halfway: MissCount,
    /// This allows for how the misses themselves cluster, and not for drift.
    pub(super) in_stalls: MissCount,
    /// How many misses come together in time, beyond those that share an input.
    pub(super) misses_of_a_stall: f64,
}

impl Misses {
    pub fn bounds(&self) -> MissBounds {
        self.bounds_with(1.0)
    }

    /// The same figures for `factor` times as many calls like these.
    pub(super) fn bounds_with(&self, factor: f64) -> MissBounds {
        let lower = |count: MissCount| count.times(factor).lower_bound(self.chance_of_a_false_fail);
        let upper = |count: MissCount| count.times(factor).upper_bound();
        let unseen_misses = UNSEEN_STALLS * self.misses_of_a_stall / factor;
        let with_unseen_stalls =
            MissCount { misses: self.in_stalls.misses + unseen_misses, ..self.in_stalls };
        let with_drift = upper(self.with_dependence).min(upper(self.beyond_halfway));
        MissBounds {
            low: lower(self.late_calls).max(lower(self.in_this_run)),
            high: with_drift.max(upper(self.in_this_run)).max(upper(with_unseen_stalls)),
        }
    }

    /// The effective sample size that a pass is based on.
    pub fn independent_calls(&self) -> f64 {
        self.with_dependence.calls / self.with_dependence.calls_per_independent
    }

    /// Whether autocorrelation or drift lowers the effective sample size.
    pub(super) fn drifts(&self) -> bool {
        self.with_dependence.calls_per_independent > 1.1 * self.in_this_run.calls_per_independent
    }
}
