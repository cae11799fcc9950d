//! Whether a recorded loop's misses fall on Python's garbage collections, or on waits for a core.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::stats::mean;

use super::evidence::{AtRate, Observed};
use super::schedule::Timeline;
use crate::run::Interruption;

/// What garbage collections, or waits for a core, did to a loop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Interruptions {
    /// Those with any.
    pub ticks: usize,
    pub longest_ms: f64,
    /// Of any cause, with the ticks that never came.
    pub misses: usize,
    /// Those that would have been on time without their interruption.
    pub misses_caused: usize,
    pub mean_ms_in_misses: Option<f64>,
}

impl Interruptions {
    pub fn is_behind_most_misses(&self) -> bool {
        2 * self.misses_caused > self.misses
    }
}

pub fn find(
    kind: &Interruption,
    observed: &Observed,
    at_rate: &AtRate,
    period_ms: f64,
) -> Option<Interruptions> {
    let Timeline { steps, rows, .. } = observed.timeline;
    let in_tick = Some(steps.values(kind.in_tick_column)).filter(|ms| !ms.is_empty())?;
    let before_tick = steps.values(kind.before_tick_column);
    let inside_ms = |row: usize| in_tick[row].max(0.0);
    let before_ms = |row: usize| before_tick.get(row).map_or(0.0, |ms| ms.max(0.0));

    let (mut misses, mut misses_caused, mut causes_ms_by_place) = (0, 0, BTreeMap::new());
    for (place, &row) in rows.iter().enumerate().filter(|&(_, &row)| at_rate.is_late(row)) {
        misses += 1;
        if at_rate.responses_ms[row] - inside_ms(row) <= at_rate.budget_ms {
            misses_caused += 1;
            causes_ms_by_place.insert(place, inside_ms(row));
        }
    }
    for cause in &at_rate.gap_causes {
        // One that comes between two ticks is stored with the second.
        let after_ms = rows.get(cause.place + 1).map_or(0.0, |&next| before_ms(next));
        let interruption_ms = inside_ms(rows[cause.place]) + after_ms;
        let delay_ms = observed.pace.as_ref()?.span_ms(cause.place) - period_ms;
        let share = if delay_ms > 0.0 { (interruption_ms / delay_ms).min(1.0) } else { 0.0 };
        let caused = (share * cause.missing_ticks as f64).round() as usize;
        misses += cause.missing_ticks;
        misses_caused += caused;
        if caused > 0 {
            causes_ms_by_place.entry(cause.place).or_insert(interruption_ms);
        }
    }
    Some(Interruptions {
        ticks: rows.iter().filter(|&&row| inside_ms(row) + before_ms(row) > 0.0).count(),
        longest_ms: rows.iter().map(|&row| inside_ms(row).max(before_ms(row))).fold(0.0, f64::max),
        misses,
        misses_caused,
        mean_ms_in_misses: mean(&causes_ms_by_place.into_values().collect::<Vec<_>>()),
    })
}
