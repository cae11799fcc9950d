//! The same simulated sweeps, judged once at their end and as `--until-settled` does.

use serde_json::json;
use vlaprof::Verdict;
use vlaprof::internals::{Depth, Layered, VerdictSettings, analyse, is_time_to_look};

use crate::percent;
use crate::simulation::*;

const SAMPLES: usize = 128;
const RUNS: u64 = 400;

struct Outcome {
    at_the_end: Verdict,
    when_settled: Verdict,
    samples_taken: usize,
}

fn simulate(noise: Noise, repeats: usize, miss_rate: f64, run: u64) -> Outcome {
    let (rows, budget_ms) = draw_run(noise, Shape::Sweep { samples: SAMPLES, repeats }, miss_rate, run);
    let keys = json!({"target_hz": 1000.0 / budget_ms});
    let settings = VerdictSettings::defaults()
        .with(keys.as_object().expect("these are keys"))
        .expect("the keys are valid");
    let look = |samples: usize| {
        let so_far = timings(&rows[..rows.len() / SAMPLES * samples]);
        analyse(&so_far, &settings, Depth::Settling).expect("a simulated run is valid")
    };
    let samples_taken =
        (1..SAMPLES).find(|&samples| is_time_to_look(samples) && look(samples).is_settled).unwrap_or(SAMPLES);
    Outcome {
        at_the_end: look(SAMPLES).summary.verdict,
        when_settled: look(samples_taken).summary.verdict,
        samples_taken,
    }
}

pub fn print_table() {
    println!(
        "\n| noise | repeats | true miss rate | pass, at the end | until settled | fail, at the end | until settled | steps saved |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (noise, repeats, miss_rate) in [
        (Noise::Independent, 1, 0.05),
        (Noise::SlowInputs, 3, 0.05),
        (Noise::Wander(0.98), 3, 0.05),
        (Noise::SkewedWander(0.995), 3, 0.05),
        (Noise::Stalls(4.0), 3, 0.05),
        (Noise::Stalls(24.0), 3, 0.05),
        (Noise::Independent, 3, SIX_DEVIATIONS),
        (Noise::Independent, 3, 0.3),
        (Noise::Independent, 3, 0.9999),
    ] {
        let outcomes: Vec<Outcome> = (0..RUNS).map(|run| simulate(noise, repeats, miss_rate, run)).collect();
        let shares = [Verdict::Pass, Verdict::Fail].map(|verdict| {
            let at_the_end = share(&outcomes, |outcome| outcome.at_the_end == verdict);
            [at_the_end, share(&outcomes, |outcome| outcome.when_settled == verdict)].map(percent).join(" | ")
        });
        let taken: usize = outcomes.iter().map(|outcome| outcome.samples_taken).sum();
        let saved = percent(1.0 - taken as f64 / (SAMPLES * outcomes.len()) as f64);
        println!(
            "| {noise:?} | {repeats} | {} | {} | {saved} |",
            crate::truth(miss_rate),
            shares.join(" | ")
        );
    }
}
