//! Misses that come only from a warm-up that was too short.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::stats::median;

use super::Run;
use crate::findings::{Finding, Found};
use crate::steps::Phase;

/// Fewer calls after the slow ones do not show that the policy has settled.
const FEWEST_STEADY_CALLS: usize = 10;
/// A call is slow if it takes this many times as long as the steady ones.
const SLOW_FACTOR: f64 = 1.25;
/// The next start may take a little longer to settle.
const WARM_UP_MARGIN: f64 = 1.25;

pub fn find(run: &Run) -> Option<Found> {
    let steps = &run.timings.steps;
    if !run.observed.timeline.can_be_rescheduled() {
        return None;
    }
    // Each round, resumption and restart has a warm-up of its own.
    let starts =
        run.all_rows.chunk_by(|&a, &b| steps.phase(b) != Phase::Warmup || steps.phase(a) == Phase::Warmup);
    let mut calls_to_settle = 0;
    for rows in starts {
        let warm_up = &rows[..rows.partition_point(|&row| steps.phase(row) == Phase::Warmup)];
        let slow_calls = opening_stretch(run, warm_up, &steps.measured(rows.iter().copied()))?;
        if slow_calls > 0 {
            calls_to_settle = calls_to_settle.max(warm_up.len() + slow_calls);
        }
    }
    if calls_to_settle == 0 {
        return None;
    }
    let warmup = (WARM_UP_MARGIN * calls_to_settle as f64 / run.observed.variants.len() as f64).ceil();
    let judgements = run.observed.judge(run.at_rate, &[], run.settings);
    let is_affected = |&variant: &usize| {
        judgements[variant].ruling.verdict != Verdict::Pass && judgements[variant].misses.count > 0
    };
    let affected = (0..judgements.len()).filter(is_affected).collect();
    Some(Finding::ShortWarmup { slow_calls: calls_to_settle, warmup }.in_variants(affected))
}

/// How many of the `measured` calls it took until misses became rare. `None` unless they continue a slow warm-up.
fn opening_stretch(run: &Run, warm_up: &[usize], measured: &[usize]) -> Option<usize> {
    let steps = &run.timings.steps;
    let is_beyond_the_gate = |row: usize| {
        steps.latency_ms(row).zip(run.settings.max_latency_ms).is_some_and(|(ms, limit_ms)| ms > limit_ms)
    };
    let misses: Vec<usize> =
        (0..measured.len()).filter(|&place| run.at_rate.is_late(measured[place])).collect();
    if misses.is_empty() {
        return (!measured.iter().any(|&row| is_beyond_the_gate(row))).then_some(0);
    }
    // A stray miss, long after the others, does not belong to the opening.
    let is_stray = |[before, miss]: &[usize; 2]| miss - before > FEWEST_STEADY_CALLS.max(before / 2);
    let last = misses.array_windows().position(is_stray).unwrap_or(misses.len() - 1);
    let (opening, steady) = measured.split_at(misses[last] + 1);
    let later_misses = misses.len() - 1 - last;
    let later_miss_rate = later_misses as f64 / steady.len().max(1) as f64;
    if steady.len() < FEWEST_STEADY_CALLS.max(opening.len() / 4)
        || 2 * later_misses >= misses.len()
        || later_miss_rate > run.settings.max_miss_rate / 2.0
        || steady.iter().any(|&row| is_beyond_the_gate(row))
        || opening.iter().any(|&row| steps.latency_ms(row).is_none())
    {
        return None;
    }
    let mut steady_ms = vec![Vec::new(); steps.variant_ids.len()];
    for &row in steady {
        steady_ms[steps.variant(row) as usize].extend(steps.latency_ms(row));
    }
    let usual_ms: Vec<Option<f64>> = steady_ms.into_iter().map(median).collect();
    let is_slow = |row: usize| {
        let times_ms = steps.latency_ms(row).zip(usual_ms[steps.variant(row) as usize]);
        times_ms.is_some_and(|(ms, usual_ms)| ms > (SLOW_FACTOR * usual_ms).min(run.at_rate.budget_ms))
    };
    let slow = opening.iter().filter(|&&row| is_slow(row) || run.at_rate.is_late(row)).count();
    (is_slow(*warm_up.last().unwrap_or(&measured[0])) && 2 * slow > opening.len()).then_some(opening.len())
}
