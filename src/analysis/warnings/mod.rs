//! Looks for the findings of a sweep, a soak, a log or a recording. `findings` has their words.

mod ending;
mod figures;
mod loops;
mod machine;
mod patterns;
mod pauses;
mod recording;
mod slow_start;
mod trends;
mod unread;

use super::Summary;
use super::evidence::{AtRate, Observed};
use crate::findings::{Finding, Found};
use crate::settings::VerdictSettings;
use crate::steps::Timings;

/// What the findings are looked for in.
pub struct Run<'a> {
    pub timings: &'a Timings,
    pub observed: &'a Observed<'a>,
    /// With the warm-up, in time order.
    pub all_rows: &'a [usize],
    pub at_rate: &'a AtRate,
    /// With its figures, and as yet no verdicts.
    pub summary: &'a Summary,
    pub settings: &'a VerdictSettings,
    pub has_a_regular_stall: bool,
}

impl Run<'_> {
    /// Its user wrote none of the loop's code, so advice must not ask for a change to that.
    fn is_lerobots_loop(&self) -> bool {
        let policy = self.summary.policy.as_ref().filter(|_| self.timings.recording().is_some());
        policy.is_some_and(|policy| policy.backend.starts_with("LeRobot"))
    }
}

/// In the order that a report lists them.
pub fn find(run: &Run) -> Vec<Found> {
    // Cold episodes explain more than the other findings on slow calls, so they come first.
    let mut all = everywhere([loops::cold_episodes(run)]);
    all.extend(patterns::find(run));
    all.extend(everywhere([loops::gaps(run), loops::far_too_fast(run)]));
    all.extend(unread::find(run));
    all.extend(recording::find(run));
    all.extend(figures::find(run));
    all.extend(ending::find(run));
    all.extend(pauses::find(run));
    all.extend(slow_start::find(run));
    all.extend(run.timings.findings.iter().cloned().map(Found::from));
    all
}

/// Those that were found, as findings on every variant.
fn everywhere(findings: impl IntoIterator<Item = Option<Finding>>) -> Vec<Found> {
    findings.into_iter().flatten().map(Found::from).collect()
}
