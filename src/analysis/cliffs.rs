//! Sudden rises in the latency curve, which a single slope would hide.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_seeds::stream;
use vlaprof_verdict::stats::bootstrap::percentile_interval;
use vlaprof_verdict::stats::sequence::robust_slope;
use vlaprof_verdict::stats::{median, select_quantile};

use super::difference::Matched;
use super::metrics::SampleTable;
use super::slopes;
use crate::analysis::slopes::Slope;
use crate::settings::VerdictSettings;
use crate::steps::Field;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cliff {
    pub metric: String,
    pub from_variant: String,
    pub to_variant: String,
    pub excess_ms: f64,
    pub ci95_low: f64,
    pub ci95_high: f64,
}

/// A run of variants with no cliff inside.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub from_variant: String,
    pub to_variant: String,
    #[serde(flatten)]
    pub slope: Slope,
}

/// Significance alone finds false cliffs in nearly every run, so one must also be this share of the latency.
const MIN_EXCESS_SHARE: f64 = 0.02;
/// Bounds the draws held at once, which grow with the number of variants.
const MAX_HELD_DRAWS: usize = 20_000_000;

/// The step from one variant to the next.
struct Segment {
    from: usize,
    gap: f64,
    middle: f64,
    rise_ms: f64,
    rise_draws_ms: Vec<f64>,
}

/// The cliffs, and the slopes of the stretches between them.
pub fn find(
    tables: &[SampleTable],
    is_by_length: bool,
    settings: &VerdictSettings,
) -> (Vec<Cliff>, Vec<Stretch>) {
    let on_curve =
        |table: &&SampleTable| table.variant.axis_value.is_some() && table.truncated() != Some(true);
    let curve: Vec<&SampleTable> = tables.iter().filter(on_curve).collect();
    let (mut cliffs, mut stretches) = (Vec::new(), Vec::new());
    for field in [Field::PrefillMs, Field::E2eMs] {
        let found = cliffs_of(&curve, field, settings);
        if found.is_empty() {
            continue;
        }
        let mut start = 0;
        for end in found.iter().map(|(from, _)| from + 1).chain([curve.len()]) {
            if let part @ [first, .., last] = &curve[start..end] {
                let slope = slopes::fit(part, field.name(), &first.variant.id, is_by_length, settings);
                stretches.push(Stretch {
                    from_variant: first.variant.id.clone(),
                    to_variant: last.variant.id.clone(),
                    slope,
                });
            }
            start = end;
        }
        cliffs.extend(found.into_iter().map(|(_, cliff)| cliff));
    }
    (cliffs, stretches)
}

fn cliffs_of(curve: &[&SampleTable], field: Field, settings: &VerdictSettings) -> Vec<(usize, Cliff)> {
    let draws = settings.bootstrap.min(MAX_HELD_DRAWS / curve.len().max(1));
    let segment = |(from, pair): (usize, &[&SampleTable])| {
        let gap = Some(pair[1].variant.axis_value? - pair[0].variant.axis_value?).filter(|&gap| gap > 0.0)?;
        let mut rng = stream(settings.seed, &[&pair[1].variant.id, "rise", field.name()]);
        let rise = Matched::by_sample(pair[0].medians(field.name()), pair[1].medians(field.name()))
            .difference(draws, &mut rng)?;
        Some(Segment {
            from,
            gap,
            middle: pair[0].variant.axis_value? + gap / 2.0,
            rise_ms: rise.estimate,
            rise_draws_ms: rise.draws?,
        })
    };
    let mut segments: Vec<Segment> = curve.windows(2).enumerate().filter_map(segment).collect();
    if segments.len() < 2 {
        return Vec::new();
    }
    let gaps: Vec<f64> = segments.iter().map(|segment| segment.gap).collect();
    let mut scratch = Vec::new();
    let mut excesses_ms: Vec<f64> = segments.iter().map(|segment| segment.rise_ms).collect();
    subtract_usual_rise(&mut excesses_ms, &gaps, &mut scratch);
    let mut drawn_ms = vec![0.0; segments.len()];
    for draw in 0..draws {
        for (rise, segment) in drawn_ms.iter_mut().zip(&segments) {
            *rise = segment.rise_draws_ms[draw];
        }
        subtract_usual_rise(&mut drawn_ms, &gaps, &mut scratch);
        for (segment, &excess) in segments.iter_mut().zip(&drawn_ms) {
            segment.rise_draws_ms[draw] = excess;
        }
    }

    let slopes: Vec<(f64, f64)> =
        segments.iter().map(|segment| (segment.middle, segment.rise_ms / segment.gap)).collect();
    let bonferroni_tail = 0.025 / segments.len() as f64;
    let judge = |(mut segment, excess_ms): (Segment, f64)| {
        let (lower, upper) = (curve[segment.from], curve[segment.from + 1]);
        let floor_ms = MIN_EXCESS_SHARE * median(lower.per_sample.medians(field.name()).iter().copied())?;
        select_quantile(&mut segment.rise_draws_ms, bonferroni_tail)
            .filter(|&bound_ms| bound_ms > floor_ms)?;
        (segment.rise_ms - segment.gap * trend_of_the_others(&slopes, segment.middle) > floor_ms)
            .then_some(())?;
        let (ci95_low, ci95_high) = percentile_interval(&mut segment.rise_draws_ms)?;
        let (from_variant, to_variant) = (lower.variant.id.clone(), upper.variant.id.clone());
        Some((
            segment.from,
            Cliff { metric: field.name().into(), from_variant, to_variant, excess_ms, ci95_low, ci95_high },
        ))
    };
    segments.into_iter().zip(excesses_ms).filter_map(judge).collect()
}

/// The slope that the other segments lead one to expect at `middle`, by a Theil-Sen line, and never a fall.
/// Over a wide gap a smooth curve rises by more than the median slope gives, and that is no cliff.
fn trend_of_the_others(slopes: &[(f64, f64)], middle: f64) -> f64 {
    const MOST_NEIGHBOURS: usize = 32;
    let mut others: Vec<(f64, f64)> = slopes.iter().copied().filter(|(place, _)| *place != middle).collect();
    others.sort_by(|a, b| (a.0 - middle).abs().total_cmp(&(b.0 - middle).abs()));
    others.truncate(MOST_NEIGHBOURS);
    let bend = robust_slope(&others).map_or(0.0, |(bend, _)| bend);
    median(others.iter().map(|(place, slope)| slope + bend * (middle - place))).unwrap_or(0.0).max(0.0)
}

/// Takes from each rise its gap times the median slope of the other segments.
fn subtract_usual_rise(rises: &mut [f64], gaps: &[f64], sorted_slopes: &mut Vec<f64>) {
    sorted_slopes.clear();
    sorted_slopes.extend(rises.iter().zip(gaps).map(|(rise, gap)| rise / gap));
    sorted_slopes.sort_unstable_by(f64::total_cmp);
    let others = rises.len() - 1;
    for (rise, gap) in rises.iter_mut().zip(gaps) {
        let own = *rise / gap;
        let other = |rank: usize| sorted_slopes[rank + usize::from(sorted_slopes[rank] >= own)];
        *rise -= gap * (other((others - 1) / 2) + other(others / 2)) / 2.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rise_is_held_against_the_others_only() {
        // Slopes 1, 2, 4 and 10: the others' medians are 4, 4, 2 and 2.
        let mut rises = [1.0, 4.0, 4.0, 10.0];
        subtract_usual_rise(&mut rises, &[1.0, 2.0, 1.0, 1.0], &mut Vec::new());
        assert_eq!(rises, [-3.0, -4.0, 2.0, 8.0]);
    }
}
