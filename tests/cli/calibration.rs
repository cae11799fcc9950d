//! A quick, seeded subset of the calibration benchmark. Its limits allow for having few runs.

#[path = "../../benches/calibration/simulation.rs"]
mod simulation;

use simulation::*;

#[test]
fn intervals_cover_and_a_borderline_policy_rarely_passes() {
    for noise in Noise::ALL {
        let rates = calibrate(noise, 64, 3, 0.05, 150);
        match noise {
            Noise::Bursty => assert!(rates.bursty > 0.2, "{rates:?}"),
            Noise::Drifting => assert!(rates.drift > 0.9, "{rates:?}"),
            _ => assert!(
                rates.passed <= 0.09 && rates.coverage.iter().all(|&share| (0.89..0.995).contains(&share)),
                "{noise:?}: {rates:?}"
            ),
        }
    }
}

#[test]
fn a_good_policy_passes_without_false_warnings() {
    let rates = calibrate(Noise::Independent, 128, 3, 0.01, 100);
    assert!(rates.passed >= 0.95 && rates.bursty <= 0.03 && rates.drift <= 0.03, "{rates:?}");
}

#[test]
fn the_one_cliff_is_found_and_none_is_invented() {
    let [straight, curved, stepped] = Curve::ALL.map(|curve| find_cliffs(curve, 20));
    assert!(
        straight.any <= 0.05 && curved.any <= 0.05 && stepped.only_the_last >= 0.95,
        "{straight:?} {curved:?} {stepped:?}"
    );
}
