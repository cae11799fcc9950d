//! Prints the calibration tables of `docs/internals/statistics.md`: `cargo bench --bench calibration`. With
//! `-- verdicts`, `intervals`, `trace`, `cliffs` or `trend`, it prints only that one.

mod cliffs;
mod noise;
mod simulation;
mod trend;

use std::process::ExitCode;

use cliffs::{Curve, find_cliffs};
use noise::{NEVER, Noise};
use simulation::{Case, coverages, row, timings, verdicts};
use vlaprof::Verdict;
use vlaprof::internals::{ControlLoop, Depth, Field, Layered, VerdictSettings, analyse};

const RUNS: u64 = 2000;
const SLOW_RUNS: u64 = 500;
const ALLOWED: f64 = 0.05;
const MOST_FALSE_PASSES: f64 = 0.06;
const FEWEST_TRUE_PASSES: f64 = 0.9;
/// Real calls of `openvla-nano`, back to back on a shared two-core virtual machine.
const TRACE: &str = include_str!("trace.csv");

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn main() -> ExitCode {
    let names: Vec<String> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let is_wanted = |table: &str| names.is_empty() || names.iter().any(|name| name == table);
    let tables: [(&str, fn()); 4] =
        [("intervals", intervals), ("trace", real_trace), ("cliffs", curves), ("trend", histories)];
    for (name, print) in tables {
        if is_wanted(name) {
            print();
        }
    }
    if is_wanted("verdicts") && !verdicts_meet_their_goals() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn verdicts_meet_their_goals() -> bool {
    let within_the_scope = [
        (Noise::Independent, ALLOWED),
        (Noise::SlowInputs, ALLOWED),
        (Noise::Drift(0.995), ALLOWED),
        (Noise::SkewedDrift(0.995), ALLOWED),
        (Noise::SpeedDrift(0.995), ALLOWED),
        (Noise::Stalls(4.0), ALLOWED),
        (Noise::Stalls(24.0), ALLOWED),
        (Noise::LongCalls(10.0), ALLOWED),
        (Noise::Independent, 0.01),
        (Noise::SpeedDrift(0.995), NEVER),
    ];
    let beyond_the_scope = [(Noise::Stalls(100.0), ALLOWED), (Noise::Stalls(4.0), 0.01)];
    println!("| noise | true miss rate | 1 length: pass | fail | warned | 8 lengths: pass | fail | warned |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut meets_the_goals = true;
    for (noise, miss_rate) in within_the_scope.into_iter().chain(beyond_the_scope) {
        let mut cells = Vec::new();
        for lengths in [1, 8] {
            // This is the harder case for each: a bad policy has one slow length, and a good one has eight.
            let found = verdicts(Case { noise, miss_rate, lengths, has_slope: miss_rate >= ALLOWED }, RUNS);
            cells.extend([found.passed, found.failed, found.warned_of_bursts_or_drift].map(percent));
            let is_met = if miss_rate >= ALLOWED {
                found.passed <= MOST_FALSE_PASSES
            } else {
                found.passed >= FEWEST_TRUE_PASSES
            };
            meets_the_goals &= is_met || beyond_the_scope.contains(&(noise, miss_rate));
        }
        println!("| {noise:?} | {} | {} |", percent(miss_rate), cells.join(" | "));
    }
    println!("\nThe goals are {}.", if meets_the_goals { "met" } else { "NOT met" });
    meets_the_goals
}

fn intervals() {
    println!("| noise | median | difference | slope |\n|---|--:|--:|--:|");
    let drifts = [Noise::Drift(0.995), Noise::SpeedDrift(0.995), Noise::SpeedDrift(0.9999)];
    for noise in [Noise::Independent, Noise::HeavyTailed, Noise::SlowInputs].into_iter().chain(drifts) {
        println!("| {noise:?} | {} |", coverages(noise, SLOW_RUNS).map(percent).join(" | "));
    }
    println!();
}

fn curves() {
    println!("| curve | any cliff | the true cliff and no other |\n|---|--:|--:|");
    for curve in Curve::ALL {
        let rates = find_cliffs(curve, SLOW_RUNS);
        println!("| {curve:?} | {} | {} |", percent(rates.any), percent(rates.only_the_last));
    }
    println!();
}

fn histories() {
    use trend::History::{Flat, OneSlowNight, Stepped};
    println!("| history | any change | the step on its own run, and no other |\n|---|--:|--:|");
    for history in [Flat, OneSlowNight, Stepped] {
        let rates = trend::find_changes(history, RUNS);
        println!("| {history:?} | {} | {} |", percent(rates.any), percent(rates.only_the_step));
    }
    println!();
}

/// The budget is set so that the whole trace misses it at a known rate, and each window is judged alone.
fn real_trace() {
    let trace_ms: Vec<f64> =
        TRACE.lines().skip(1).map(|line| line.parse().expect("the trace holds numbers")).collect();
    let mut sorted_ms = trace_ms.clone();
    sorted_ms.sort_by(f64::total_cmp);
    println!("| the trace misses | calls in a window | windows that pass |\n|--:|--:|--:|");
    for (miss_rate, window) in [0.08, 0.05, 0.001].into_iter().flat_map(|rate| [(rate, 300), (rate, 3000)]) {
        let budget_ms = sorted_ms[((1.0 - miss_rate) * sorted_ms.len() as f64) as usize];
        let settings = VerdictSettings {
            control: ControlLoop { target_hz: 1000.0 / budget_ms, ..ControlLoop::defaults() },
            ..VerdictSettings::defaults()
        };
        let passes = |times_ms: &&[f64]| {
            let calls = times_ms.iter().enumerate();
            let rows: Vec<_> = calls.map(|(call, &ms)| row(call, 16.0, &[(Field::E2eMs, ms)])).collect();
            let analysis = analyse(&timings(&rows), &settings, Depth::Verdicts).expect("the trace is valid");
            analysis.summary.verdict == Verdict::Pass
        };
        let passed = trace_ms.chunks_exact(window).filter(passes).count();
        println!("| {} | {window} | {passed} of {} |", percent(miss_rate), trace_ms.len() / window);
    }
    println!();
}
