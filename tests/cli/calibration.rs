//! A quick, seeded subset of the calibration benchmark. Its limits allow for having few runs.

#[path = "../../benches/calibration/cliffs.rs"]
mod cliffs;
#[path = "../../benches/calibration/noise.rs"]
mod noise;
#[path = "../../benches/calibration/simulation.rs"]
mod simulation;
#[path = "../../benches/calibration/trend.rs"]
mod trend;

use cliffs::{Curve, find_cliffs};
use noise::{NEVER, Noise};
use simulation::{Case, coverages, verdicts};

#[test]
fn intervals_cover_the_truth_even_if_the_machines_speed_drifts() {
    let drifts = [Noise::Drift(0.995), Noise::SpeedDrift(0.995)];
    for noise in [Noise::Independent, Noise::HeavyTailed].into_iter().chain(drifts) {
        let shares = coverages(noise, 100);
        assert!(shares.iter().all(|&share| share >= 0.85), "{noise:?}: {shares:?}");
    }
}

#[test]
fn a_policy_at_the_limit_rarely_passes() {
    for noise in [Noise::SlowInputs, Noise::SkewedDrift(0.995), Noise::Stalls(24.0), Noise::LongCalls(10.0)] {
        for lengths in [1, 8] {
            let found = verdicts(Case { noise, miss_rate: 0.05, lengths, has_slope: true }, 100);
            assert!(found.passed <= 0.1, "{noise:?} at {lengths}: {found:?}");
        }
    }
}

#[test]
fn eight_equal_lengths_at_the_limit_rarely_fail() {
    let found =
        verdicts(Case { noise: Noise::Independent, miss_rate: 0.05, lengths: 8, has_slope: false }, 100);
    assert!(found.failed <= 0.08, "{found:?}");
}

#[test]
fn a_good_policy_passes_without_false_warnings() {
    for lengths in [1, 8] {
        let found =
            verdicts(Case { noise: Noise::Independent, miss_rate: 0.01, lengths, has_slope: false }, 100);
        assert!(found.passed >= 0.9 && found.warned_of_bursts_or_drift <= 0.05, "{lengths}: {found:?}");
        let found = verdicts(
            Case { noise: Noise::SpeedDrift(0.995), miss_rate: NEVER, lengths, has_slope: false },
            50,
        );
        assert!(found.passed >= 0.9, "{lengths}: {found:?}");
    }
}

#[test]
fn the_one_cliff_is_found_and_none_is_invented() {
    let [straight, curved, stepped] = Curve::ALL.map(|curve| find_cliffs(curve, 20));
    assert!(
        straight.any <= 0.05 && curved.any <= 0.05 && stepped.only_the_last >= 0.95,
        "{straight:?} {curved:?} {stepped:?}"
    );
}

#[test]
fn a_flat_history_seldom_shows_a_change_and_a_step_is_placed_on_its_run() {
    use trend::History::{Flat, OneSlowNight, Stepped};
    let [flat, one_slow_night, stepped] =
        [Flat, OneSlowNight, Stepped].map(|history| trend::find_changes(history, 200));
    println!("{flat:?} {one_slow_night:?} {stepped:?}");
    assert!(flat.any <= 0.05 && one_slow_night.any <= 0.05, "{flat:?} {one_slow_night:?}");
    assert!(stepped.only_the_step >= 0.9, "{stepped:?}");
}
