//! What a run of back-to-back calls shows of the pauses that a robot leaves between its calls.

use vlaprof_verdict::back_to_back::{BackToBack, Stall};
use vlaprof_verdict::stats::sorted;
use vlaprof_verdict::{ControlLoop, Verdict};

use super::groups::Variant;
use super::schedule::Timeline;
use super::{Summary, VariantSummary};
use crate::run::Manifest;
use crate::steps::{Field, Phase};

/// A device has slowed down by then, and a dozen such pauses take a minute.
pub const LONGEST_PAUSE_MS: f64 = 5000.0;

/// `rows` has the figures of each of `variants`. `None` for calls that kept a schedule or a pace of their own.
pub fn evidence(timeline: Timeline, variants: &[Variant], rows: &[VariantSummary]) -> Option<BackToBack> {
    let steps = timeline.steps;
    let paced: Vec<usize> = (0..steps.len()).filter(|&row| steps.phase(row) == Phase::Paced).collect();
    if paced.is_empty() && !(timeline.hides_overruns && timeline.can_be_rescheduled()) {
        return None;
    }
    let mut medians_ms = vec![f64::NAN; steps.variant_ids.len()];
    for (variant, row) in variants.iter().zip(rows) {
        medians_ms[variant.number as usize] = row.e2e_ms_pooled_p50.unwrap_or(f64::NAN);
    }
    let usual_ms = |row: usize| medians_ms[steps.variant(row) as usize];
    let (mut stalls, mut after_ms) = (Vec::new(), 0.0);
    for &row in timeline.rows {
        let duration_ms = timeline.busy_ms(row);
        if duration_ms > 2.0 * usual_ms(row) {
            stalls.push(Stall { after_ms, duration_ms });
        }
        after_ms += duration_ms;
    }
    let extra_ms = |row: usize| steps.latency_ms(row).unwrap_or(f64::INFINITY) - usual_ms(row);
    Some(BackToBack {
        stalls,
        watched_ms: timeline.watched_ms(),
        extra_after_idle_ms: sorted(paced.into_iter().map(extra_ms)),
    })
}

/// A pause to make before each of a few calls, and the variant to call.
pub struct Pause {
    pub variant_id: String,
    /// The time from one of the robot's calls to the next.
    pub interval_ms: f64,
    pub pause_ms: f64,
}

/// The pause of the loop that `summary` says would pass: the one that was asked for, or else the one that it advises.
pub fn to_measure(summary: &Summary) -> Option<Pause> {
    let given = summary.control_loop;
    let mut rows: Vec<&VariantSummary> =
        summary.variants.iter().filter(|row| row.verdict == Verdict::Pass).collect();
    let control = if rows.is_empty() {
        rows.extend(&summary.variants);
        advised_loop(summary)
    } else {
        Some(given)
    };
    let passing = summary.under_lerobot.iter().filter(|row| row.verdict == Verdict::Pass);
    let intervals_ms =
        passing.filter_map(|row| row.call_interval_ms).chain(control.map(|own| own.call_interval_ms()));
    let times_ms = rows.into_iter().filter_map(|row| Some((row, row.median(Field::E2eMs)?)));
    let (slowest, usual_ms) = times_ms.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let interval_ms = intervals_ms.reduce(f64::max)?.min(usual_ms + LONGEST_PAUSE_MS);
    Some(Pause {
        variant_id: slowest.variant_id.clone(),
        interval_ms,
        pause_ms: (interval_ms - usual_ms).max(0.0),
    })
}

fn advised_loop(summary: &Summary) -> Option<ControlLoop> {
    let passes_with_a_queue = summary.under_async.is_some_and(|found| found.verdict == Verdict::Pass)
        || summary.remedy.as_ref().is_some_and(|remedy| remedy.passing_thresholds.is_some());
    let queued = summary.returned_actions.and_then(|chunk| summary.control_loop.in_async_mode(chunk));
    let slower = summary.max_hz.map(|target_hz| ControlLoop { target_hz, ..summary.control_loop });
    queued.filter(|_| passes_with_a_queue).or(slower)
}

/// A stored run can be judged at any rate, but its paced calls were made for one.
pub fn note_on_a_longer_pause(summary: &Summary, manifest: &Manifest) -> Option<String> {
    const MUCH_LONGER: f64 = 1.5;
    let measured_ms = manifest.watch.and_then(|watch| watch.paced_interval_ms).unwrap_or(0.0);
    let is_longer = summary.control_loop.call_interval_ms() > MUCH_LONGER * measured_ms;
    (summary.verdict == Verdict::Pass && !summary.paced && is_longer).then(|| {
        "This run made no calls after as long a pause as the robot would leave here. To measure that too, run it with \
         these flags and --paced."
            .into()
    })
}
