//! What the probes of a search for the longest instruction show together.

use crate::schema::{LimitOutcome, LimitReport, Verdict};

/// Sets the search's result from the verdicts of its probes.
pub fn conclude(search: &mut LimitReport) {
    search.max_passing_length = search.lengths_with(|verdict| verdict == Verdict::Pass).max();
    search.min_failing_length = search.lengths_with(|verdict| verdict == Verdict::Fail).min();
    (search.outcome, search.verdict) = match search.max_passing_length {
        Some(longest) if longest == search.searched_lengths[1] => (LimitOutcome::All, Verdict::Pass),
        Some(_) if search.shortest_not_passing().is_some() => (LimitOutcome::Found, Verdict::Pass),
        None if search.min_failing_length.is_some() => (LimitOutcome::None, Verdict::Fail),
        _ => (LimitOutcome::Inconclusive, Verdict::Inconclusive),
    };
}
