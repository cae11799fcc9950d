//! One run against another: speed-up and stage differences, with intervals that allow for run-to-run noise.

use std::collections::BTreeMap;

use rayon::prelude::*;
use vlaprof_seeds::stream;
use vlaprof_verdict::gate::{CONFIDENCE_OF_A_LOOK, Contrast, MIN_ROUNDS, Outcome};
use vlaprof_verdict::stats::level::Pooled;
use vlaprof_verdict::stats::{Estimate, median, student};

use super::comparison::VerySlowCalls;
use super::pairing::Pairing;
use super::samples::{by_sample, places, pooled_steps};
use crate::analysis::difference::{BySample, Matched};
use crate::run::Together;
use crate::steps::{ColumnInfo, Field, Role};

/// A machine's noise does not double the latency. Drift beyond this comes from the policy, and must not hide a
/// slowdown.
const MOST_DRIFT: f64 = 1.0;
/// Stands in for a time of 0 in a ratio.
const LEAST_MS: f64 = 1e-9;

impl<'a> Pairing<'a> {
    /// Over all shared variants, with what its interval allows for the noise between runs, as a share; and over
    /// each of them.
    pub fn contrasts(&self) -> Option<(Contrast, f64, Vec<Contrast>)> {
        let id = |places: &[usize; 2]| self.sides[1].analysis.summary.variants[places[1]].variant_id.clone();
        let (overall, noise_margin) = self.contrast(&self.variants, None)?;
        let by_variant = match &self.variants[..] {
            [only] => vec![Contrast { variant_id: Some(id(only)), ..overall.clone() }],
            all => {
                all.iter().filter_map(|places| Some(self.contrast(&[*places], Some(id(places)))?.0)).collect()
            }
        };
        Some((overall, noise_margin, by_variant))
    }

    /// A call is very slow if it takes half as long again as the baseline's p95 in its variant.
    pub fn very_slow_calls(&self) -> [VerySlowCalls; 2] {
        const LEAST_FACTOR: f64 = 1.5;
        [0, 1].map(|side| {
            let (mut found, mut calls) = (VerySlowCalls::default(), 0);
            for places in &self.variants {
                let p95_ms =
                    self.sides[0].analysis.summary.variants[places[0]].e2e_ms_pooled_p95.unwrap_or(0.0);
                let (latencies_ms, samples) = pooled_steps(self.sides[side], &[places[side]], None);
                calls += latencies_ms.len();
                for (ms, sample) in
                    latencies_ms.into_iter().zip(samples).filter(|&(ms, _)| ms > LEAST_FACTOR * p95_ms)
                {
                    found.count += 1;
                    found.count_in_long_turns += usize::from(self.is_in_a_long_turn(side, sample));
                    found.ms_per_call += ms - p95_ms;
                }
            }
            VerySlowCalls { ms_per_call: found.ms_per_call / calls as f64, ..found }
        })
    }

    fn is_in_a_long_turn(&self, side: usize, sample_key: u32) -> bool {
        let id = self.sides[side].timings.steps.sample_ids.get(sample_key as usize);
        self.has_short_turns && id.and_then(|id| id.parse().ok()).is_some_and(Together::is_in_a_long_turn)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.speedup(&self.log_times(&self.variants), "").map(|(speedup, _)| outcome_of(speedup))
    }

    /// Paired values have the baseline's keys.
    pub fn values(&self, variants: &[[usize; 2]], metric: &str) -> [BySample; 2] {
        let [before, after] =
            [0, 1].map(|side| by_sample(&self.sides[side].analysis, &places(variants, side), metric));
        match &self.keys_in_baseline {
            Some(keys) => {
                [before, after.pairs().filter_map(|(key, ms)| Some((keys[key as usize]?, ms))).collect()]
            }
            None => [before, after],
        }
    }

    fn matched(&self, [before, after]: [BySample; 2]) -> Matched {
        if self.is_paired() { Matched::by_sample(before, after) } else { Matched::Unpaired { before, after } }
    }

    fn log_times(&self, variants: &[[usize; 2]]) -> Matched {
        let logarithms =
            |times: BySample| times.pairs().map(|(key, ms)| (key, ms.max(LEAST_MS).ln())).collect();
        self.matched(self.values(variants, "e2e_ms").map(logarithms))
    }

    /// With its margin for the noise between runs, as a share.
    fn speedup(&self, log_times: &Matched, scope: &str) -> Option<(Estimate, f64)> {
        let (slowdown, margin) = self.difference(log_times, f64::ln_1p, &[scope, "speedup"])?;
        let interval = slowdown.interval().map(|(low, high)| ((-high).exp(), (-low).exp()));
        Some((Estimate::new((-slowdown.value).exp(), interval), margin.exp_m1()))
    }

    /// The side that spends no time in this stage. If the two have no stage in common, they only name theirs differently.
    fn side_without(&self, column: &ColumnInfo) -> Option<usize> {
        let columns = self.sides.map(|side| &side.analysis.summary.columns);
        let has = |side: usize, wanted: &ColumnInfo| columns[side].iter().any(|own| own.name == wanted.name);
        let share_a_stage = columns[0].iter().any(|own| own.role == Role::Stage && has(1, own));
        (0..2).find(|&side| column.role == Role::Stage && share_a_stage && !has(side, column))
    }

    fn contrast(&self, variants: &[[usize; 2]], variant_id: Option<String>) -> Option<(Contrast, f64)> {
        let scope = variant_id.as_deref().unwrap_or_default();
        let matched = |column: &'a ColumnInfo| {
            let mut values = self.values(variants, &column.name);
            let usual_ms = values.iter().find_map(|side| median(side.values.iter().copied()))?;
            if let Some(side) = self.side_without(column) {
                let calls = &self.values(variants, Field::E2eMs.name())[side];
                values[side] = calls.pairs().map(|(key, _)| (key, 0.0)).collect();
            }
            Some((&column.name, usual_ms, self.matched(values)))
        };
        let difference = |(name, usual_ms, matched): (&String, f64, Matched)| {
            let (estimate, _) = self.difference(&matched, |share| share * usual_ms.abs(), &[scope, name])?;
            Some((name.clone(), estimate))
        };
        let [before, after] = self.sides.map(|side| &side.analysis.summary.columns);
        let removed = before.iter().filter(|column| self.side_without(column) == Some(1));
        let durations: Vec<&ColumnInfo> =
            after.iter().chain(removed).filter(|column| column.is_duration()).collect();
        let mut differences_ms = BTreeMap::new();
        // Two at a time, since each may hold millions of values.
        for two in durations.chunks(2) {
            let two: Vec<_> = two.iter().copied().filter_map(matched).collect();
            differences_ms.par_extend(two.into_par_iter().filter_map(difference));
        }
        let log_times = self.log_times(variants);
        let (p95_ratio, speedup) =
            rayon::join(|| self.p95_ratio(variants, scope), || self.speedup(&log_times, scope));
        let (speedup, noise_margin) = speedup?;
        let contrast = Contrast {
            variant_id,
            outcome: outcome_of(speedup),
            speedup,
            p95_ratio: p95_ratio?,
            differences_ms,
        };
        Some((contrast, noise_margin))
    }

    /// The run's failed steps count as infinitely slow, or failing its slowest would improve its tail. It is read
    /// at the share of all steps that the baseline finishes within its own p95.
    fn p95_ratio(&self, variants: &[[usize; 2]], scope: &str) -> Option<Estimate> {
        let [before, after] = [0, 1].map(|side| {
            let (latencies_ms, samples) =
                pooled_steps(self.sides[side], &places(variants, side), Some(f64::INFINITY));
            let calls = latencies_ms.into_iter().zip(samples);
            let (latencies_ms, samples): (Vec<f64>, Vec<u32>) =
                calls.filter(|&(_, sample)| !self.is_in_a_long_turn(side, sample)).unzip();
            Pooled::new(latencies_ms, &samples)
        });
        let baseline_successes = before.sorted().partition_point(|ms| ms.is_finite());
        let share = 0.95 * baseline_successes as f64 / before.sorted().len() as f64;
        let mut rng = stream(self.options.seed, &[scope, "p95"]);
        let slowest_success_ms = *before.sorted()[..baseline_successes].last()?;
        let ratio = |after_ms: f64, before_ms: f64| {
            after_ms.max(LEAST_MS) / before_ms.min(slowest_success_ms).max(LEAST_MS)
        };
        let [before_interval, after_interval] =
            [&before, &after].map(|steps| steps.quantile_interval(share, self.options.draws, &mut rng));
        let interval = before_interval
            .zip(after_interval)
            .map(|(before, after)| (ratio(after.0, before.1), ratio(after.1, before.0)));
        Some(Estimate::new(ratio(after.step_at(share), before.step_at(share)), interval))
    }

    /// The second side less the first, and the margin for the noise between runs, which the bootstrap cannot
    /// see. Rounds measure it; without them it is the noise floor plus the drift of the runs' own levels.
    /// `of_share` turns a share of the time into the values' unit.
    fn difference(
        &self,
        matched: &Matched,
        of_share: impl Fn(f64) -> f64,
        names: &[&str],
    ) -> Option<(Estimate, f64)> {
        let difference = matched.difference(self.options.draws, &mut stream(self.options.seed, names))?;
        let (value, interval) = (difference.estimate, difference.interval());
        if let Matched::Paired(rises) = matched
            && let Some(margin) = self.margin_of_rounds(rises)
        {
            let interval = interval.map(|(low, high)| (low.min(value - margin), high.max(value + margin)));
            return Some((Estimate::new(value, interval), margin));
        }
        let drift = match matched {
            Matched::Paired(rises) => drift_margin(rises),
            Matched::Unpaired { before, after } => drift_margin(before).hypot(drift_margin(after)),
        };
        let margin = of_share(self.options.gate.noise_floor) + drift.min(of_share(MOST_DRIFT));
        Some((Estimate::new(value, interval.map(|(low, high)| (low - margin, high + margin))), margin))
    }

    fn margin_of_rounds(&self, rises: &BySample) -> Option<f64> {
        let ids = &self.sides[0].timings.steps.sample_ids;
        let round_of = |key: u32| {
            let sample: usize = ids[key as usize].parse().ok()?;
            Some(self.round_starts.partition_point(|&first| first <= sample))
        };
        let in_round = |round: usize| {
            median(rises.pairs().filter(|(key, _)| round_of(*key) == Some(round)).map(|(_, rise)| rise))
        };
        let medians: Vec<f64> = (1..=self.round_starts.len()).filter_map(in_round).collect();
        let confidence = if self.options.gate.is_set() { CONFIDENCE_OF_A_LOOK } else { 0.95 };
        student::margin_at(&medians, confidence).filter(|_| medians.len() >= MIN_ROUNDS)
    }
}

fn outcome_of(speedup: Estimate) -> Outcome {
    match speedup.interval() {
        None => Outcome::TooFewSamples,
        Some((low, _)) if low > 1.0 => Outcome::Faster,
        Some((_, high)) if high < 1.0 => Outcome::Slower,
        Some(_) => Outcome::NoDifferenceShown,
    }
}

/// With too few samples to show any, there is no interval to widen either.
fn drift_margin(samples: &BySample) -> f64 {
    student::drift_margin(&samples.values).unwrap_or(0.0)
}
