//! Prints the calibration tables of `docs/statistics.md`: `cargo bench --bench calibration`.

mod simulation;

use simulation::*;

const RUNS: u64 = 2000;
const CLIFF_RUNS: u64 = 500;

fn main() {
    println!(
        "| noise | samples x repeats | true miss rate | median | delta | slope | passes | `bursty` | \
         `drift` |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let borderline = Noise::ALL.into_iter().flat_map(|noise| [(noise, 64, 3, 0.05), (noise, 128, 3, 0.05)]);
    for (noise, samples, repeats, miss_rate) in
        borderline.chain([(Noise::Correlated, 64, 12, 0.05), (Noise::Independent, 128, 3, 0.01)])
    {
        let Rates { coverage: [median, delta, slope], passed, bursty, drift } =
            calibrate(noise, samples, repeats, miss_rate, RUNS);
        let cells = [median, delta, slope, passed, bursty, drift]
            .map(|share| format!("{:.1}%", 100.0 * share))
            .join(" | ");
        println!("| {noise:?} | {samples} x {repeats} | {}% | {cells} |", 100.0 * miss_rate);
    }
    println!("\n| curve | any cliff | the true cliff and no other |\n|---|--:|--:|");
    for curve in Curve::ALL {
        let rates = find_cliffs(curve, CLIFF_RUNS);
        println!("| {curve:?} | {:.1}% | {:.1}% |", 100.0 * rates.any, 100.0 * rates.only_the_last);
    }
}
