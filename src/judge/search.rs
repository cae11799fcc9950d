//! What the probes of a search show together.

use crate::schema::{LENGTH_AXIS, LimitOutcome, LimitReport, Trial, Verdict};

/// Sets the search's result from the verdicts of its probes.
pub fn conclude(search: &mut LimitReport) {
    search.max_passing_value = search.values_with(|verdict| verdict == Verdict::Pass).max();
    search.min_failing_value = search.values_with(|verdict| verdict == Verdict::Fail).min();
    (search.outcome, search.verdict) = match search.max_passing_value {
        Some(most) if most == search.searched_values[1] => (LimitOutcome::All, Verdict::Pass),
        Some(_) if search.least_not_passing().is_some() => (LimitOutcome::Found, Verdict::Pass),
        None if search.min_failing_value.is_some() => (LimitOutcome::None, Verdict::Fail),
        _ => (LimitOutcome::Inconclusive, Verdict::Inconclusive),
    };
    if search.axis == LENGTH_AXIS {
        (search.max_passing_length, search.min_failing_length) =
            (search.max_passing_value, search.min_failing_value);
    }
}

/// Only a confirmation passes. A fail needs a finished search in which every trial ran and failed.
pub fn of_tuning(tried: &[Trial], stopped_early: bool) -> Verdict {
    if tried.iter().any(|trial| trial.is_confirmation && trial.verdict == Verdict::Pass) {
        Verdict::Pass
    } else if !stopped_early && tried.iter().all(|trial| trial.verdict == Verdict::Fail) {
        Verdict::Fail
    } else {
        Verdict::Inconclusive
    }
}
