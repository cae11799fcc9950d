//! Simulated runs whose truth is known. They go on for as long as real ones do, and get the real analysis.

use rand::Rng;
use rand::seq::SliceRandom;
use vlaprof::Verdict;
use vlaprof::internals::{
    Cadence, ControlLoop, Depth, Field, Layered, PACED_CALLS, Phase, Row, SoFar, StepsBuilder, Summary,
    Timings, VerdictSettings, WATCH_S, WarningCode, Watch, analyse, stream,
};

use super::noise::{MS_PER_TOKEN, Machine, Noise};

const FIRST_SAMPLES: usize = 64;
const REPEATS: usize = 3;

/// A policy that is run with the default settings, apart from `--lengths`.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub noise: Noise,
    /// Of the slowest length.
    pub miss_rate: f64,
    /// One, or the default eight.
    pub lengths: usize,
    /// Whether a longer instruction takes longer. If not, all lengths miss equally often.
    pub has_slope: bool,
}

pub fn row(sample: usize, tokens: f64, times_ms: &[(Field, f64)]) -> Row {
    let mut row =
        Row { sample_id: sample.to_string(), variant_id: format!("L{tokens:03}"), ..Row::default() };
    for &(field, value) in times_ms.iter().chain(&[(Field::LInput, tokens)]) {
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

struct Run<R> {
    case: Case,
    machine: Machine<R>,
    rows: Vec<Row>,
    so_far: SoFar,
}

impl<R: Rng> Run<R> {
    fn call(&mut self, phase: Phase, sample: usize, tokens: f64) -> f64 {
        let call_ms = self.machine.call_ms(sample, if self.case.has_slope { tokens } else { 128.0 });
        self.rows.push(Row { phase, ..row(sample, tokens, &[(Field::E2eMs, call_ms)]) });
        call_ms
    }

    fn add_samples(&mut self, count: usize, most_s: f64) {
        let (end, end_s) = (self.so_far.samples + count, self.so_far.watched_s + most_s);
        while self.so_far.samples < end && self.so_far.watched_s < end_s {
            let mut lengths =
                Vec::from_iter((0..self.case.lengths).map(|place| 128 - 16 * place)).repeat(REPEATS);
            lengths.shuffle(&mut self.machine.rng);
            for tokens in lengths {
                self.so_far.watched_s +=
                    self.call(Phase::Measure, self.so_far.samples, tokens as f64) / 1000.0;
            }
            self.so_far.samples += 1;
        }
    }

    fn analyse(&self, depth: Depth) -> Summary {
        let target_hz = 1000.0 / self.case.noise.budget_ms(self.case.miss_rate);
        let settings = VerdictSettings {
            control: ControlLoop { target_hz, ..ControlLoop::defaults() },
            bootstrap: 500,
            ..VerdictSettings::defaults()
        };
        analyse(&timings(&self.rows), &settings, depth).expect("a simulated run is valid").summary
    }
}

/// A run that has been watched for a minute.
fn watched_run(case: Case, seed: u64) -> Run<impl Rng> {
    let machine = Machine::new(case.noise, case.miss_rate, stream(seed, &[&format!("{case:?}")]));
    let mut run = Run { case, machine, rows: Vec::new(), so_far: SoFar { samples: 0, watched_s: 0.0 } };
    run.add_samples(FIRST_SAMPLES, f64::INFINITY);
    while let Some(more) = run.so_far.to_reach(WATCH_S) {
        run.add_samples(more.samples, more.most_s);
    }
    run
}

fn whole_run(case: Case, seed: u64) -> Summary {
    let mut run = watched_run(case, seed);
    let (mut watch, mut summary) = (Watch::default(), run.analyse(Depth::Verdicts));
    while let Some(more) = run.so_far.to_double(&mut watch, summary.is_promising()) {
        run.add_samples(more.samples, more.most_s);
        summary = run.analyse(Depth::Verdicts);
    }
    if summary.verdict != Verdict::Pass {
        return summary;
    }
    for sample in 0..PACED_CALLS {
        run.call(Phase::Paced, sample, 128.0);
    }
    run.analyse(Depth::Verdicts)
}

/// Runs `simulate` for each seed. Plain threads, because polars must not be called from rayon's.
fn for_each_seed<T: Send>(runs: u64, simulate: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let threads = rayon::current_num_threads();
    std::thread::scope(|scope| {
        let simulate = &simulate;
        let part = |first: usize| {
            scope.spawn(move || Vec::from_iter((first as u64..runs).step_by(threads).map(simulate)))
        };
        let parts: Vec<_> = (0..threads).map(part).collect();
        parts.into_iter().flat_map(|part| part.join().expect("a simulation does not panic")).collect()
    })
}

/// Shares of runs, by their overall verdict and their warnings.
#[derive(Debug)]
pub struct Verdicts {
    pub passed: f64,
    pub failed: f64,
    pub warned_of_bursts_or_drift: f64,
}

pub fn verdicts(case: Case, runs: u64) -> Verdicts {
    let outcomes = for_each_seed(runs, |seed| {
        let Summary { verdict, warnings, .. } = whole_run(case, seed);
        (
            verdict,
            warnings.iter().any(|warning| matches!(warning.code, WarningCode::Bursty | WarningCode::Drift)),
        )
    });
    Verdicts {
        passed: share(&outcomes, |(verdict, _)| *verdict == Verdict::Pass),
        failed: share(&outcomes, |(verdict, _)| *verdict == Verdict::Fail),
        warned_of_bursts_or_drift: share(&outcomes, |(_, has_warned)| *has_warned),
    }
}

/// The shares of eight-length runs whose intervals include the true median, difference and slope.
pub fn coverages(noise: Noise, runs: u64) -> [f64; 3] {
    let case = Case { noise, miss_rate: 0.5, lengths: 8, has_slope: true };
    let truths = [noise.latency_ms(128.0, 0.0), MS_PER_TOKEN * (128.0 - 16.0), MS_PER_TOKEN];
    let intervals = for_each_seed(runs, |seed| {
        let summary = watched_run(case, seed).analyse(Depth::Full);
        let longest = summary.variants[7].metric(Field::E2eMs);
        let slope = summary.slope_of(Field::E2eMs.name()).expect("a sweep has a slope");
        [
            longest.over_samples.median.and_then(|median| median.interval()),
            longest.delta.and_then(|delta| delta.interval()),
            slope.ci95_low.zip(slope.ci95_high),
        ]
    });
    [0, 1, 2].map(|figure| {
        share(&intervals, |own| own[figure].is_some_and(|(low, high)| (low..=high).contains(&truths[figure])))
    })
}
