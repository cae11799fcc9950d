//! One run against another: speed-up and stage differences, with intervals that allow for run-to-run noise.

use super::figures::{BySample, by_sample};
use super::pairing::{MIN_ROUNDS, Pairing};
use crate::analysis::groups::natural;
use crate::schema::*;
use crate::seeds::stream;
use crate::stats::bootstrap::{difference_of_medians, median_interval, percentile_interval};
use crate::stats::{median, quantile, sorted, student};

/// No machine's noise doubles a step: wander beyond this is the policy's own, and must not excuse it.
const MOST_WANDER: f64 = 1.0;

impl Pairing<'_> {
    /// With what its interval allows for the noise between runs, as a share.
    pub fn overall(&self) -> Option<(Contrast, f64)> {
        self.contrast(&self.variants, None)
    }

    pub fn by_variant(&self) -> Vec<Contrast> {
        let id = |places: &[usize; 2]| self.sides[1].analysis.summary.variants[places[1]].variant_id.clone();
        self.variants
            .iter()
            .filter_map(|places| Some(self.contrast(&[*places], Some(id(places)))?.0))
            .collect()
    }

    fn values(&self, variants: &[[usize; 2]], metric: &str) -> [BySample; 2] {
        [0, 1].map(|side| {
            by_sample(&self.sides[side].analysis, variants.iter().map(|places| places[side]), metric)
        })
    }

    /// In logarithms.
    fn slowdown(&self, variants: &[[usize; 2]], scope: &str) -> Option<(Estimate, f64)> {
        let logarithms =
            |times: BySample| times.into_iter().map(|(id, ms)| (id, ms.max(1e-9).ln())).collect();
        let values = self.values(variants, "e2e_ms").map(logarithms);
        self.difference(&values, f64::ln_1p, &[scope, "speedup"])
    }

    fn contrast(&self, variants: &[[usize; 2]], variant_id: Option<String>) -> Option<(Contrast, f64)> {
        let scope = variant_id.as_deref().unwrap_or_default();
        let (slowdown, margin) = self.slowdown(variants, scope)?;
        let speedup = Estimate::new(
            (-slowdown.value).exp(),
            slowdown.interval().map(|(low, high)| ((-high).exp(), (-low).exp())),
        );
        let outcome = match speedup.interval() {
            None => Outcome::TooFewSamples,
            Some((low, _)) if low > 1.0 => Outcome::Faster,
            Some((_, high)) if high < 1.0 => Outcome::Slower,
            Some(_) => Outcome::NoDifferenceShown,
        };
        let difference = |field: Field| {
            let values = self.values(variants, field.name());
            let usual_ms = median(values[0].values().copied())?;
            Some((
                field.name().to_owned(),
                self.difference(&values, |share| share * usual_ms, &[scope, field.name()])?.0,
            ))
        };
        let fields = Stage::ALL.map(Stage::field).into_iter().chain([
            Field::E2eMs,
            Field::FirstTokenMs,
            Field::VisionMs,
            Field::KvTransferMs,
            Field::EncodeMs,
            Field::ServerMs,
            Field::TransportMs,
        ]);
        let differences_ms = fields.filter_map(difference).collect();
        Some((Contrast { variant_id, outcome, speedup, differences_ms }, margin.exp_m1()))
    }

    /// The second side less the first, and the margin for the noise between runs, which the bootstrap cannot
    /// see. Rounds measure it; without them it is the noise floor plus the wander of the runs' own levels.
    /// `of_share` turns a share of the time into the values' unit.
    fn difference(
        &self,
        [before, after]: &[BySample; 2],
        of_share: impl Fn(f64) -> f64,
        names: &[&str],
    ) -> Option<(Estimate, f64)> {
        let (mut rng, draws) = (stream(self.options.seed, names), self.options.draws);
        let widened = |value: f64, interval: Option<(f64, f64)>, wander: f64| {
            let margin = of_share(self.options.noise_floor) + wander.min(of_share(MOST_WANDER));
            (Estimate::new(value, interval.map(|(low, high)| (low - margin, high + margin))), margin)
        };
        if !self.is_paired {
            let [earlier, later] = [before, after].map(|values| sorted(values.values().copied()));
            let (value, draws) = difference_of_medians(&earlier, &later, draws, &mut rng)?;
            let interval = draws.and_then(|mut draws| percentile_interval(&mut draws));
            return Some(widened(value, interval, wander(before).hypot(wander(after))));
        }
        let rises: BySample =
            after.iter().filter_map(|(id, value)| Some((id.clone(), value - before.get(id)?))).collect();
        let all = sorted(rises.values().copied());
        let (value, interval) = (quantile(&all, 0.5)?, median_interval(&all, draws, &mut rng));
        let Some(margin) = self.margin_of_rounds(&rises) else {
            return Some(widened(value, interval, wander(&rises)));
        };
        let interval = interval.map(|(low, high)| (low.min(value - margin), high.max(value + margin)));
        Some((Estimate::new(value, interval), margin))
    }

    fn margin_of_rounds(&self, rises: &BySample) -> Option<f64> {
        let round_of = |id: &str| {
            id.parse().ok().map(|sample: usize| self.round_starts.partition_point(|&first| first <= sample))
        };
        let in_round = |round: usize| {
            median(rises.iter().filter(|(id, _)| round_of(id) == Some(round)).map(|(_, rise)| *rise))
        };
        let medians: Vec<f64> = (1..=self.round_starts.len()).filter_map(in_round).collect();
        student::margin(&medians).filter(|_| medians.len() >= MIN_ROUNDS)
    }
}

/// Samples are measured in the order of their numbers.
fn wander(values: &BySample) -> f64 {
    let mut in_order: Vec<_> = values.iter().collect();
    in_order.sort_by_key(|(id, _)| natural(id));
    student::wander(&in_order.into_iter().map(|(_, value)| *value).collect::<Vec<_>>()).unwrap_or(0.0)
}
