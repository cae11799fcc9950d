//! Simulated runs whose truth is known, put through the real analysis.

use rand::Rng;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use statrs::distribution::{ContinuousCDF, Normal};
use vlaprof::Verdict;
use vlaprof::internals::{Field, Row, Settings, Summary, Timings, WarningCode, analyse, stream};

const LENGTHS: [f64; 3] = [16.0, 64.0, 128.0];
const MS_PER_TOKEN: f64 = 0.1;

/// Each is a rising function of a standard normal score, so its median and its tail are known exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    Independent,
    /// 70% of the variance belongs to the sample.
    Correlated,
    /// Log-normal, with a sigma of 1.
    HeavyTailed,
    /// The misses are all the steps of a few inputs.
    SlowInputs,
    /// Each step keeps 98% of the last one's score.
    Bursty,
    /// Half of the variance is a steady rise over the run.
    Drifting,
}

impl Noise {
    pub const ALL: [Self; 6] = [
        Self::Independent,
        Self::Correlated,
        Self::HeavyTailed,
        Self::SlowInputs,
        Self::Bursty,
        Self::Drifting,
    ];

    fn latency_ms(self, length: f64, score: f64) -> f64 {
        50.0 + MS_PER_TOKEN * length + 5.0 * if self == Self::HeavyTailed { score.exp() } else { score }
    }
}

/// Shares of runs. Coverage is of a median, a delta and the slope.
#[derive(Debug)]
pub struct Rates {
    pub coverage: [f64; 3],
    pub passed: f64,
    pub bursty: f64,
    pub drift: f64,
}

fn push(timings: &mut Timings, sample: usize, length: f64, times_ms: &[(Field, f64)]) {
    let mut row =
        Row { sample_id: sample.to_string(), variant_id: format!("L{length:03}"), ..Row::default() };
    times_ms
        .iter()
        .chain(&[(Field::LInput, length)])
        .for_each(|&(field, value)| row.readings[field] = Some(value));
    timings.steps.push(&row);
}

fn share(summaries: &[Summary], holds: impl Fn(&Summary) -> bool) -> f64 {
    summaries.iter().filter(|summary| holds(summary)).count() as f64 / summaries.len() as f64
}

/// `miss_rate` is the true one of the longest variant, whose verdict is counted.
pub fn calibrate(noise: Noise, samples: usize, repeats: usize, miss_rate: f64, runs: u64) -> Rates {
    let normal = Normal::standard();
    let limit_score = normal.inverse_cdf(1.0 - miss_rate);
    let simulate = |run: u64| {
        let (mut rng, mut timings) =
            (stream(run, &[&format!("{noise:?} {samples} {repeats} {miss_rate}")]), Timings::default());
        let (mut lengths, mut previous): (Vec<f64>, f64) =
            (LENGTHS.repeat(repeats), rng.sample(StandardNormal));
        for sample in 0..samples {
            let own: f64 = rng.sample(StandardNormal);
            lengths.shuffle(&mut rng);
            for &length in &lengths {
                let fresh: f64 = rng.sample(StandardNormal);
                let mixed = |shared: f64, weight: f64| weight.sqrt() * shared + (1.0 - weight).sqrt() * fresh;
                let elapsed = (timings.steps.len() as f64 + 0.5) / (samples * lengths.len()) as f64;
                previous = match noise {
                    Noise::Independent | Noise::HeavyTailed => fresh,
                    Noise::Correlated => mixed(own, 0.7),
                    Noise::SlowInputs => mixed(own, 0.9999),
                    Noise::Bursty => mixed(previous, 0.98 * 0.98),
                    Noise::Drifting => mixed(normal.inverse_cdf(elapsed), 0.5),
                };
                push(&mut timings, sample, length, &[(Field::E2eMs, noise.latency_ms(length, previous))]);
            }
        }
        let target_hz = 1000.0 / noise.latency_ms(LENGTHS[2], limit_score);
        analyse(&timings, &Settings { target_hz, seed: run, bootstrap: 2000, ..Settings::default() })
            .expect("a simulated run is valid")
            .summary
    };
    let summaries: Vec<Summary> = (0..runs).map(simulate).collect();
    let covers = |interval: &dyn Fn(&Summary) -> Option<(f64, f64)>, truth: f64| {
        share(&summaries, |summary| {
            interval(summary).is_some_and(|(low, high)| (low..=high).contains(&truth))
        })
    };
    let warned = |code: WarningCode| {
        share(&summaries, |summary| summary.warnings.iter().any(|warning| warning.code == code))
    };
    Rates {
        coverage: [
            covers(
                &|summary| summary.variants[2].interval("e2e_ms_median"),
                noise.latency_ms(LENGTHS[2], 0.0),
            ),
            covers(
                &|summary| summary.variants[2].interval("delta_e2e_ms"),
                MS_PER_TOKEN * (LENGTHS[2] - LENGTHS[0]),
            ),
            covers(&|summary| summary.slopes[1].ci95_low.zip(summary.slopes[1].ci95_high), MS_PER_TOKEN),
        ],
        passed: share(&summaries, |summary| summary.variants[2].verdict == Verdict::Pass),
        bursty: warned(WarningCode::Bursty),
        drift: warned(WarningCode::Drift),
    }
}

/// Prefill over 16 to 128 tokens, at the level and with the noise of a 7B model on a GPU.
#[derive(Clone, Copy, Debug)]
pub enum Curve {
    Straight,
    /// The slope triples from one end to the other.
    Curved,
    /// It jumps by 17 ms after 112 tokens.
    Stepped,
}

impl Curve {
    pub const ALL: [Self; 3] = [Self::Straight, Self::Curved, Self::Stepped];
}

/// Shares of runs.
#[derive(Debug)]
pub struct CliffRates {
    pub any: f64,
    /// In both metrics between the last two variants, and nowhere else.
    pub only_the_last: f64,
}

pub fn find_cliffs(curve: Curve, runs: u64) -> CliffRates {
    let simulate = |run: u64| {
        let (mut rng, mut timings) = (stream(run, &[&format!("{curve:?}")]), Timings::default());
        for (sample, slot) in (0..128).flat_map(|sample| (0..24).map(move |slot| (sample, slot))) {
            let length = f64::from(16 * (slot % 8 + 1));
            let bend_ms = match curve {
                Curve::Straight => 0.0,
                Curve::Curved => 0.0005 * length * length,
                Curve::Stepped => 17.0 * f64::from(length > 112.0),
            };
            let prefill_ms = 125.0 + 0.06 * length + bend_ms + rng.sample::<f64, _>(StandardNormal);
            let e2e_ms = prefill_ms + 177.0 + 7.0 * rng.sample::<f64, _>(StandardNormal);
            push(&mut timings, sample, length, &[(Field::PrefillMs, prefill_ms), (Field::E2eMs, e2e_ms)]);
        }
        analyse(&timings, &Settings { seed: run, ..Settings::default() })
            .expect("a simulated run is valid")
            .summary
    };
    let summaries: Vec<Summary> = (0..runs).map(simulate).collect();
    CliffRates {
        any: share(&summaries, |summary| !summary.cliffs.is_empty()),
        only_the_last: share(&summaries, |summary| {
            summary.cliffs.iter().map(|cliff| &cliff.from_variant).eq(["L112", "L112"])
        }),
    }
}
