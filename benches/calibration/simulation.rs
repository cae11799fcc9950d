//! Simulated runs whose truth is known, put through the real analysis.

use rand::Rng;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use serde_json::json;
use statrs::distribution::{ContinuousCDF, Normal};
use vlaprof::Verdict;
use vlaprof::internals::{
    Cadence, Depth, Field, Layered, Row, StepsBuilder, Summary, Timings, VerdictSettings, WarningCode,
    analyse, analyse_soak, stream,
};

const LENGTHS: [f64; 3] = [16.0, 64.0, 128.0];
const MS_PER_TOKEN: f64 = 0.1;
const SOAK_INPUTS: usize = 64;
/// The share of normal noise beyond six deviations.
pub const SIX_DEVIATIONS: f64 = 1e-9;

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
    /// Half of the variance is a steady rise over the run.
    Drifting,
    /// Each step keeps this share of the last one's score.
    Wander(f64),
    /// The same, but log-normal with a sigma of 0.5.
    SkewedWander(f64),
    /// The misses come in stalls of this many steps on average, with no sign between them.
    Stalls(f64),
}

impl Noise {
    fn latency_ms(self, length: f64, score: f64) -> f64 {
        let deviation = match self {
            Self::HeavyTailed => score.exp(),
            Self::SkewedWander(_) => (0.5 * score).exp(),
            _ => score,
        };
        50.0 + MS_PER_TOKEN * length + 5.0 * deviation
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Of three lengths; the longest is judged.
    Sweep {
        samples: usize,
        repeats: usize,
    },
    Soak {
        calls: usize,
    },
    Log {
        steps: usize,
    },
}

impl Shape {
    /// Each step's sample and length.
    fn plan(self, rng: &mut impl Rng) -> Vec<(usize, f64)> {
        match self {
            Self::Sweep { samples, repeats } => {
                let mut plan = Vec::new();
                for sample in 0..samples {
                    let mut lengths = LENGTHS.repeat(repeats);
                    lengths.shuffle(rng);
                    plan.extend(lengths.into_iter().map(|length| (sample, length)));
                }
                plan
            }
            Self::Soak { calls } => (0..calls).map(|call| (call % SOAK_INPUTS, LENGTHS[2])).collect(),
            Self::Log { steps } => (0..steps).map(|step| (step, LENGTHS[2])).collect(),
        }
    }
}

/// Shares of runs. A soak has no intervals, and only a sweep has deltas and slopes.
#[derive(Debug)]
pub struct Rates {
    pub median_coverage: Option<f64>,
    pub delta_coverage: Option<f64>,
    pub slope_coverage: Option<f64>,
    pub passed: f64,
    pub bursty: f64,
    pub drift: f64,
}

pub fn row(sample: Option<usize>, length: f64, times_ms: &[(Field, f64)]) -> Row {
    let sample_id = sample.map(|sample| sample.to_string()).unwrap_or_default();
    let mut row = Row { sample_id, variant_id: format!("L{length:03}"), ..Row::default() };
    for &(field, value) in times_ms.iter().chain(&[(Field::LInput, length)]) {
        row.readings[field] = Some(value);
    }
    row
}

pub fn timings(rows: &[Row]) -> Timings {
    let mut table = StepsBuilder::default();
    rows.iter().for_each(|row| table.push(row));
    Timings::new(table.finish().expect("the rows make a table"), Cadence::OWN_CALLS)
}

pub fn share<T>(runs: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    runs.iter().filter(|run| holds(run)).count() as f64 / runs.len() as f64
}

/// A standard normal score for each step.
fn scores(noise: Noise, samples: &[usize], miss_rate: f64, rng: &mut impl Rng) -> Vec<f64> {
    let normal = Normal::standard();
    let own: Vec<f64> = samples.iter().map(|_| rng.sample(StandardNormal)).collect();
    let mut score: f64 = rng.sample(StandardNormal);
    let mut is_stalled = rng.random_bool(miss_rate);
    let mut scores = Vec::new();
    for (step, &sample) in samples.iter().enumerate() {
        let fresh: f64 = rng.sample(StandardNormal);
        let mixed = |shared: f64, weight: f64| weight.sqrt() * shared + (1.0 - weight).sqrt() * fresh;
        score = match noise {
            Noise::Independent | Noise::HeavyTailed => fresh,
            Noise::Correlated => mixed(own[sample], 0.7),
            Noise::SlowInputs => mixed(own[sample], 0.9999),
            Noise::Drifting => mixed(normal.inverse_cdf((step as f64 + 0.5) / samples.len() as f64), 0.5),
            Noise::Wander(keep) | Noise::SkewedWander(keep) => mixed(score, keep * keep),
            Noise::Stalls(steps) => {
                let onset = miss_rate / (1.0 - miss_rate) / steps;
                is_stalled = rng.random_bool(if is_stalled { 1.0 - 1.0 / steps } else { onset });
                let (from, width) =
                    if is_stalled { (1.0 - miss_rate, miss_rate) } else { (0.0, 1.0 - miss_rate) };
                normal.inverse_cdf(from + width * normal.cdf(fresh))
            }
        };
        scores.push(score);
    }
    scores
}

/// The verdict and the warnings of a soak of these rows. Its calls are three budgets apart, so that no backlog
/// adds to the true miss rate.
fn soak(mut rows: Vec<Row>, budget_ms: f64) -> (Verdict, Vec<WarningCode>) {
    for (call, row) in rows.iter_mut().enumerate() {
        row.readings[Field::ScheduledMs] = Some(3.0 * budget_ms * call as f64);
        row.readings[Field::StartMs] = row.readings[Field::ScheduledMs];
    }
    let keys = json!({"lengths": 128, "target_hz": 1000.0 / budget_ms, "mode": "async", "chunk": 4, "threshold": 0.25});
    let manifest = json!({
        "format_version": 1, "status": "complete", "created_utc": "", "settings": keys, "policy": {},
        "workload_sha256": "", "notes": [], "environment": {}, "resident_memory": {}, "rounds": [],
        "soak": {"duration_ms": 0, "calls_due": rows.len()},
    });
    let timings = Timings {
        manifest: serde_json::from_value(manifest).expect("the manifest is valid"),
        ..timings(&rows)
    };
    let settings = VerdictSettings::defaults()
        .with_own(keys.as_object().expect("these are keys"))
        .expect("the keys are valid");
    let summary = analyse_soak(&timings, &[], &settings).expect("a simulated soak is valid").sweep;
    (summary.verdict, summary.warnings.iter().map(|warning| warning.code).collect())
}

pub fn analyse_at(rows: &[Row], budget_ms: f64, seed: u64) -> Summary {
    let keys = json!({"target_hz": 1000.0 / budget_ms, "seed": seed, "bootstrap": 2000});
    let settings = VerdictSettings::defaults()
        .with(keys.as_object().expect("these are keys"))
        .expect("the keys are valid");
    analyse(&timings(rows), &settings, Depth::Full).expect("a simulated run is valid").summary
}

struct Outcome {
    verdict: Verdict,
    warnings: Vec<WarningCode>,
    /// Of the median, the delta and the slope.
    intervals: [Option<(f64, f64)>; 3],
}

/// The steps of one run, and the budget that its longest length misses at `miss_rate`.
pub fn draw_run(noise: Noise, shape: Shape, miss_rate: f64, run: u64) -> (Vec<Row>, f64) {
    let mut rng = stream(run, &[&format!("{noise:?} {shape:?} {miss_rate}")]);
    let (samples, lengths): (Vec<usize>, Vec<f64>) = shape.plan(&mut rng).into_iter().unzip();
    let limit_score = Normal::standard().inverse_cdf(1.0 - miss_rate);
    // A stall is far beyond the budget, and all other steps are far within it.
    let room_ms = if matches!(noise, Noise::Stalls(_)) { 100.0 } else { 0.0 };
    let budget_ms = noise.latency_ms(LENGTHS[2], limit_score) + room_ms;
    let mut rows = Vec::new();
    for (step, score) in scores(noise, &samples, miss_rate, &mut rng).into_iter().enumerate() {
        let e2e_ms =
            noise.latency_ms(lengths[step], score) + if score > limit_score { 2.0 * room_ms } else { 0.0 };
        let sample = (!matches!(shape, Shape::Log { .. })).then_some(samples[step]);
        rows.push(row(sample, lengths[step], &[(Field::E2eMs, e2e_ms)]));
    }
    (rows, budget_ms)
}

fn simulate(noise: Noise, shape: Shape, miss_rate: f64, run: u64) -> Outcome {
    let (rows, budget_ms) = draw_run(noise, shape, miss_rate, run);
    if let Shape::Soak { .. } = shape {
        let (verdict, warnings) = soak(rows, budget_ms);
        return Outcome { verdict, warnings, intervals: [None; 3] };
    }
    let summary = analyse_at(&rows, budget_ms, run);
    let (longest, slope) = (&summary.variants[summary.variants.len() - 1], &summary.slopes[1]);
    Outcome {
        verdict: longest.verdict,
        warnings: summary.warnings.iter().map(|warning| warning.code).collect(),
        intervals: [
            longest.median_estimate(Field::E2eMs).and_then(|median| median.interval()),
            longest
                .metric(Field::E2eMs)
                .delta
                .and_then(|delta| delta.interval())
                .filter(|_| summary.variants.len() > 1),
            slope.ci95_low.zip(slope.ci95_high),
        ],
    }
}

pub fn calibrate(noise: Noise, shape: Shape, miss_rate: f64, runs: u64) -> Rates {
    let outcomes: Vec<Outcome> = (0..runs).map(|run| simulate(noise, shape, miss_rate, run)).collect();
    let coverage = |figure: usize, truth: f64| {
        let covers = |outcome: &Outcome| {
            outcome.intervals[figure].is_some_and(|(low, high)| (low..=high).contains(&truth))
        };
        outcomes[0].intervals[figure].map(|_| share(&outcomes, covers))
    };
    let warned = |code: WarningCode| share(&outcomes, |outcome| outcome.warnings.contains(&code));
    Rates {
        median_coverage: coverage(0, noise.latency_ms(LENGTHS[2], 0.0)),
        delta_coverage: coverage(1, MS_PER_TOKEN * (LENGTHS[2] - LENGTHS[0])),
        slope_coverage: coverage(2, MS_PER_TOKEN),
        passed: share(&outcomes, |outcome| outcome.verdict == Verdict::Pass),
        bursty: warned(WarningCode::Bursty),
        drift: warned(WarningCode::Drift),
    }
}
