//! Simulated sweeps with and without a cliff.

use rand::Rng;
use rand_distr::StandardNormal;
use vlaprof::internals::{Depth, Field, Layered, Summary, VerdictSettings, analyse, stream};

use super::simulation::{row, share, timings};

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
        let (mut rng, mut rows) = (stream(run, &[&format!("{curve:?}")]), Vec::new());
        for (sample, slot) in (0..128).flat_map(|sample| (0..24).map(move |slot| (sample, slot))) {
            let length = f64::from(16 * (slot % 8 + 1));
            let bend_ms = match curve {
                Curve::Straight => 0.0,
                Curve::Curved => 0.0005 * length * length,
                Curve::Stepped => 17.0 * f64::from(length > 112.0),
            };
            let prefill_ms = 125.0 + 0.06 * length + bend_ms + rng.sample::<f64, _>(StandardNormal);
            let e2e_ms = prefill_ms + 177.0 + 7.0 * rng.sample::<f64, _>(StandardNormal);
            rows.push(row(sample, length, &[(Field::PrefillMs, prefill_ms), (Field::E2eMs, e2e_ms)]));
        }
        analyse(&timings(&rows), &VerdictSettings { seed: run, ..VerdictSettings::defaults() }, Depth::Full)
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
