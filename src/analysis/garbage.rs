//! Whether a recorded loop's misses fall on Python's garbage collections.

use super::evidence::AtRate;
use super::schedule::Timeline;
use crate::schema::{Field, GC_BEFORE_COLUMN, GC_COLUMN, GarbageCollection};
use crate::stats::mean;

pub fn find(timeline: Timeline, at_rate: &AtRate, period_ms: f64) -> Option<GarbageCollection> {
    let Timeline { steps, rows, .. } = timeline;
    let gc_ms = Some(steps.values(GC_COLUMN)).filter(|ms| !ms.is_empty())?;
    let before_ms = |row: usize| steps.values(GC_BEFORE_COLUMN).get(row).copied().unwrap_or(0.0);
    let (mut misses, mut misses_caused, mut causes_ms) = (0, 0, Vec::new());
    for (place, &row) in rows.iter().enumerate() {
        let is_late = at_rate.is_miss(row);
        let missing = at_rate.as_loop.as_ref().map_or(0, |found| found.missing_after(place));
        misses += usize::from(is_late) + missing;
        let is_late_for_it = is_late && at_rate.responses_ms[row] - gc_ms[row] <= at_rate.budget_ms;
        // A collection between two ticks is stored with the second.
        let collection_ms = match rows.get(place + 1) {
            Some(&next) if !is_late => gc_ms[row] + before_ms(next),
            _ => gc_ms[row],
        };
        let start_ms = |row: &usize| steps.get(Field::StartMs, *row);
        let interval_ms =
            rows.get(place + 1).and_then(start_ms).zip(start_ms(&row)).map(|(next, own)| next - own);
        let is_gap_for_it = missing > 0
            && collection_ms > 0.25 * period_ms
            && (is_late_for_it
                || (!is_late && interval_ms.is_some_and(|ms| ms - collection_ms < 1.5 * period_ms)));
        misses_caused += usize::from(is_late_for_it) + if is_gap_for_it { missing } else { 0 };
        if is_late_for_it || is_gap_for_it {
            causes_ms.push(collection_ms);
        }
    }
    Some(GarbageCollection {
        ticks: rows.iter().filter(|&&row| gc_ms[row] + before_ms(row) > 0.0).count(),
        longest_ms: rows.iter().map(|&row| gc_ms[row].max(before_ms(row))).fold(0.0, f64::max),
        misses,
        misses_caused,
        mean_ms_in_misses: mean(&causes_ms),
    })
}
