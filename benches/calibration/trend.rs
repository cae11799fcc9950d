//! Simulated histories of 30 runs, with 3% of noise between runs.

use rand::Rng;
use rand_distr::StandardNormal;
use vlaprof::internals::{
    Cadence, CompareOptions, Depth, Field, Layered, Row, Side, StepsBuilder, Timings, VerdictSettings,
    analyse, compare, stream,
};

const RUNS: usize = 30;
const STEPS: usize = 24;

#[derive(Clone, Copy, Debug)]
pub enum History {
    Flat,
    /// One run is 40% slower.
    OneSlowNight,
    /// From one run on, all are 15% slower.
    Stepped,
}

/// Shares of histories.
#[derive(Debug)]
pub struct TrendRates {
    pub any: f64,
    /// On the run where the step is, and nowhere else.
    pub only_the_step: f64,
}

fn side(number: usize, level_ms: f64, settings: &VerdictSettings, rng: &mut impl Rng) -> Side {
    let mut steps = StepsBuilder::default();
    for _ in 0..STEPS {
        let mut row = Row { variant_id: "all".into(), ..Row::default() };
        row.readings[Field::E2eMs] = Some(level_ms * (1.0 + 0.02 * rng.sample::<f64, _>(StandardNormal)));
        steps.push(&row);
    }
    let timings = Timings::new(steps.finish().unwrap(), Cadence::OWN_CALLS);
    let analysis = analyse(&timings, settings, Depth::Verdicts).unwrap();
    Side {
        name: number.to_string(),
        baseline: None,
        is_scenario: false,
        analysis,
        timings,
        swept: Default::default(),
        stored: Default::default(),
    }
}

pub fn find_changes(history: History, count: u64) -> TrendRates {
    let settings = VerdictSettings { bootstrap: 1, ..VerdictSettings::defaults() };
    let options = CompareOptions {
        gate: vlaprof::internals::GateOptions::defaults(),
        is_trend: true,
        accept: &[],
        draws: 1,
        seed: 0,
    };
    let (mut any, mut only_the_step) = (0, 0);
    for seed in 0..count {
        let mut rng = stream(seed, &["history"]);
        let special = rng.random_range(3..RUNS - 2);
        let mut sides = Vec::new();
        for number in 0..RUNS {
            let factor = match history {
                History::OneSlowNight if number == special => 1.4,
                History::Stepped if number >= special => 1.15,
                _ => 1.0,
            };
            let level_ms = 50.0 * factor * (1.0 + 0.03 * rng.sample::<f64, _>(StandardNormal));
            sides.push(side(number, level_ms, &settings, &mut rng));
        }
        let changes = compare(&sides, Vec::new(), Vec::new(), &options).unwrap().trend.unwrap().changes;
        any += u32::from(!changes.is_empty());
        only_the_step += u32::from(changes.len() == 1 && changes[0].run == special.to_string());
    }
    TrendRates { any: f64::from(any) / count as f64, only_the_step: f64::from(only_the_step) / count as f64 }
}
