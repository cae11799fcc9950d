//! Warnings on a control loop's log.

use super::Run;
use crate::findings::Finding;

/// Ticks this many times as frequent as the calls should be are more likely a wrong column or unit.
const MOST_TICKS_IN_A_PERIOD: f64 = 200.0;

pub fn far_too_fast(run: &Run) -> Option<Finding> {
    let pace = run.observed.pace.as_ref()?;
    let is_too_fast = run.timings.cadence.jitter().is_some()
        && pace.usual_ms * MOST_TICKS_IN_A_PERIOD < run.summary.control_loop.call_interval_ms();
    is_too_fast.then(|| Finding::FastLoop { hz: 1000.0 / pace.mean_ms })
}

/// A log may join several runs of a program, each with its own cold start.
pub fn cold_episodes(run: &Run) -> Option<Finding> {
    const COLD_FACTOR: f64 = 3.0;
    let (steps, rows) = (&run.timings.steps, run.observed.timeline.rows);
    let episodes = || rows.chunk_by(|&a, &b| steps.episode(a) == steps.episode(b));
    let later_ms = episodes().flat_map(|rows| &rows[1..]).filter_map(|&row| steps.latency_ms(row));
    let least_ms = COLD_FACTOR * later_ms.reduce(f64::max)?;
    let firsts = episodes().skip(1).map(|rows| rows[0]).filter(|&row| run.at_rate.is_late(row));
    let cold_ms: Vec<f64> =
        firsts.filter_map(|row| steps.latency_ms(row)).filter(|&ms| ms > least_ms).collect();
    Some(Finding::ColdEpisodes {
        slowest_ms: cold_ms.iter().copied().reduce(f64::max)?,
        calls: cold_ms.len(),
    })
}

pub fn gaps(run: &Run) -> Option<Finding> {
    let found = run.at_rate.as_loop.as_ref()?;
    let longest = found.gaps.iter().map(|(_, ticks)| *ticks).max()?;
    // Start times alone do not show where the time went.
    let has_durations = run.timings.cadence.jitter().is_none();
    let slow_ticks = run.at_rate.gap_causes.iter().filter(|cause| has_durations && cause.is_inside_step);
    Some(Finding::Gaps {
        ticks: found.missing_ticks(),
        gaps: found.gaps.len(),
        longest_s: longest as f64 * run.summary.control_loop.call_interval_ms() / 1000.0,
        in_slow_ticks: slow_ticks.map(|cause| cause.missing_ticks).sum(),
        is_recorded: run.timings.recording().is_some(),
        is_lerobots_loop: run.is_lerobots_loop(),
    })
}
