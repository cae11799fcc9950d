//! One run against another: speed-up and stage differences, with intervals that allow for run-to-run noise.

use super::figures::{BySample, by_sample};
use super::{CompareOptions, Side};
use crate::analysis::groups::natural;
use crate::schema::*;
use crate::seeds::stream;
use crate::stats::bootstrap::{difference_of_medians, median_interval, percentile_interval};
use crate::stats::{median, quantile, sorted, student};

/// With fewer rounds, Student's t is so wide that the noise floor says more.
const MIN_ROUNDS: usize = 3;

pub struct Pairing<'a> {
    sides: [&'a Side; 2],
    options: &'a CompareOptions,
    /// The shared variants' places in each side.
    variants: Vec<[usize; 2]>,
    /// The first sample of each round, if the two runs took turns.
    round_starts: Vec<usize>,
    pub is_paired: bool,
    pub mismatches: Vec<String>,
}

impl<'a> Pairing<'a> {
    /// `None` if the runs share no variant.
    pub fn new(baseline: &'a Side, other: &'a Side, options: &'a CompareOptions) -> Option<Self> {
        let sides = [baseline, other];
        let [ours, theirs] = sides.map(|side| &side.analysis.summary.variants);
        let shared = |(index, row): (usize, &VariantSummary)| {
            Some([index, theirs.iter().position(|other| other.variant_id == row.variant_id)?])
        };
        let mut variants: Vec<[usize; 2]> = ours.iter().enumerate().filter_map(shared).collect();
        let mut mismatches = Vec::new();
        if variants.is_empty() {
            (ours.len() == 1 && theirs.len() == 1).then(|| variants.push([0, 0]))?;
            mismatches
                .push(format!("the variants differ: {} and {}", theirs[0].variant_id, ours[0].variant_id));
        } else if variants.len() < ours.len().max(theirs.len()) {
            mismatches.push(format!("only the {} shared variants are compared", variants.len()));
        }

        let inputs_differ = baseline
            .evidence
            .inputs
            .iter()
            .any(|(key, input)| other.evidence.inputs.get(key).is_some_and(|theirs| theirs != input));
        let [our_samples, their_samples] =
            [0, 1].map(|side| &sides[side].analysis.details[variants[0][side]].sample_ids);
        let is_paired = !inputs_differ && our_samples.iter().take(1000).any(|id| their_samples.contains(id));
        mismatches.extend((!is_paired).then(|| {
            format!(
                "the inputs {}, so samples are not paired and outputs not compared",
                if inputs_differ { "differ" } else { "are unknown" }
            )
        }));
        let prompt = |row: &VariantSummary| row.input_tokens.filter(|_| row.multimodal_seq_len.is_some());
        if let Some((a, b)) = variants
            .iter()
            .filter_map(|&[a, b]| prompt(&ours[a]).zip(prompt(&theirs[b])))
            .find(|(a, b)| (a - b).abs() > 1.0)
        {
            mismatches.push(format!("the padding or the template differs: prompts of {b} and {a} tokens"));
        }
        let [our_ms, their_ms] = sides.map(|side| side.analysis.summary.budget_ms);
        mismatches
            .extend((our_ms != their_ms).then(|| {
                format!("the verdicts are for different budgets, {their_ms:.1} and {our_ms:.1} ms")
            }));
        let mut round_starts = Vec::new();
        if let [Some(a), Some(b)] = sides.map(|side| side.timings.manifest.as_ref()) {
            let host = |manifest: &Manifest| {
                format!("{} ({})", manifest.host.as_deref().unwrap_or("unnamed"), manifest.environment.cpu)
            };
            mismatches.extend((host(a) != host(b)).then(|| {
                format!("the hosts differ, {} and {}, so this compares machines too", host(b), host(a))
            }));
            mismatches.extend(
                (a.settings.get("paced") != b.settings.get("paced"))
                    .then(|| "only one of the two is paced".into()),
            );
            if host(a) == host(b) && is_paired && took_turns(&a.rounds, &b.rounds) {
                round_starts = a.rounds.iter().map(|round| round.first_sample).collect();
            }
        }
        Some(Self { sides, options, variants, round_starts, is_paired, mismatches })
    }

    pub fn has_rounds(&self) -> bool {
        !self.round_starts.is_empty()
    }

    pub fn overall(&self) -> Option<Contrast> {
        self.contrast(&self.variants, None)
    }

    pub fn by_variant(&self) -> Vec<Contrast> {
        let id = |places: &[usize; 2]| self.sides[1].analysis.summary.variants[places[1]].variant_id.clone();
        self.variants.iter().filter_map(|places| self.contrast(&[*places], Some(id(places)))).collect()
    }

    /// What the overall interval allows for the noise between runs, as a share.
    pub fn noise_margin(&self) -> Option<f64> {
        Some(self.slowdown(&self.variants, "")?.1.exp_m1())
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
        self.difference(&values, self.options.noise_floor.ln_1p(), &[scope, "speedup"])
    }

    fn contrast(&self, variants: &[[usize; 2]], variant_id: Option<String>) -> Option<Contrast> {
        let scope = variant_id.as_deref().unwrap_or_default();
        let (slowdown, _) = self.slowdown(variants, scope)?;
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
            let floor_ms = self.options.noise_floor * median(values[0].values().copied())?;
            Some((field.name().to_owned(), self.difference(&values, floor_ms, &[scope, field.name()])?.0))
        };
        let fields = Stage::ALL.map(Stage::field).into_iter().chain([
            Field::E2eMs,
            Field::FirstTokenMs,
            Field::VisionMs,
            Field::EncodeMs,
            Field::ServerMs,
            Field::TransportMs,
        ]);
        Some(Contrast {
            outcome,
            speedup,
            differences_ms: fields.filter_map(difference).collect(),
            variant_id,
        })
    }

    /// The second side less the first, and the margin for the noise between runs, which the bootstrap cannot
    /// see. Rounds measure it. Without them it is `floor`, and as much again as the runs' own levels wandered.
    fn difference(
        &self,
        [before, after]: &[BySample; 2],
        floor: f64,
        names: &[&str],
    ) -> Option<(Estimate, f64)> {
        let (mut rng, draws) = (stream(self.options.seed, names), self.options.draws);
        let widened = |value: f64, interval: Option<(f64, f64)>, wander: f64| {
            let margin = floor + wander;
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

/// Whether each round had the same samples, and neither run began a round before the other's last.
fn took_turns(a: &[Round], b: &[Round]) -> bool {
    let follows = |a: &[Round], b: &[Round]| {
        a[1..].iter().zip(b).all(|(next, previous)| next.started_unix_ms > previous.started_unix_ms)
    };
    a.len() >= MIN_ROUNDS
        && a.iter().map(|round| round.first_sample).eq(b.iter().map(|round| round.first_sample))
        && follows(a, b)
        && follows(b, a)
}
