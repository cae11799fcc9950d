//! The order in which scenarios are measured: in short turns while all are loaded, or in turns of a whole round.

use std::collections::{HashMap, HashSet};
use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use vlaprof_engine::Progress;
use vlaprof_verdict::gate::MOST_DOUBLINGS;
use vlaprof_verdict::watch::WATCH_S;

use super::scenarios::Scenario;
use crate::run::{self, Together, scenario_folder};
use crate::settings::MAX_ROWS;
use crate::sweep::turn::{Turn, TurnFailure};
use crate::sweep::{StopAt, SweepOptions, together};

const ROUNDS_OF_SHORT_TURNS: usize = 8;
/// Each of these loads every scenario again.
const ROUNDS_IN_TURNS: usize = 4;
const MOST_LOADED_TOGETHER: usize = 32;

/// The scenarios that were given up, by name.
pub type Failures<'a> = HashMap<&'a str, TurnFailure>;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub rounds: Option<usize>,
    pub takes_turns: bool,
    pub only: Vec<String>,
    pub resume: bool,
    pub time: Option<Duration>,
    pub options: SweepOptions,
}

impl Schedule {
    /// With its scenario's name.
    pub fn turn<'a>(&self, scenario: &'a Scenario, study: &Path, stop_at: StopAt) -> (&'a str, Turn) {
        let turn = Turn {
            settings: scenario.settings.clone(),
            folder: scenario_folder(study, &scenario.entry.name),
            stop_at: StopAt { until_settled: self.options.until_settled, ..stop_at },
            soak: scenario.soak.clone(),
            wants_layers: self.options.layers,
            variables: scenario.variables.clone(),
        };
        (&scenario.entry.name, turn)
    }
}

pub struct Measuring<'a> {
    pub sweeps: Vec<&'a Scenario>,
    pub study: &'a Path,
    pub schedule: &'a Schedule,
    pub ends_at: Option<Instant>,
    pub progress: &'a dyn Progress,
}

impl<'a> Measuring<'a> {
    fn time_left(&self) -> Option<Duration> {
        self.ends_at.map(|end| end.saturating_duration_since(Instant::now()))
    }

    fn stored_rounds(&self) -> impl Iterator<Item = Option<Together>> {
        let manifest = |scenario: &&Scenario| {
            run::read_manifest(&scenario_folder(self.study, &scenario.entry.name)).ok()
        };
        self.sweeps
            .iter()
            .filter_map(manifest)
            .flat_map(|manifest| manifest.rounds)
            .map(|round| round.together)
    }

    fn why_in_turns(&self) -> Option<String> {
        if self.sweeps.iter().any(|scenario| scenario.settings.workload.paced) {
            Some("A paced run keeps its own schedule".into())
        } else if self.sweeps.len() > MOST_LOADED_TOGETHER {
            Some(format!("At most {MOST_LOADED_TOGETHER} scenarios stay loaded together"))
        } else if self.stored_rounds().any(|together| together.is_none()) {
            Some("This study began in turns".into())
        } else {
            None
        }
    }

    /// `None` if the scenarios must take turns instead.
    pub fn in_short_turns(&self, is_undecided: &dyn Fn() -> bool) -> Result<Option<Failures<'a>>> {
        let in_turns = |reason: &str| {
            self.progress.notice(&format!(
                "{reason}, so the scenarios take turns of a whole round, and are less exact."
            ));
            Ok(None)
        };
        if self.schedule.takes_turns || self.sweeps.len() < 2 {
            return Ok(None);
        }
        if let Some(reason) = self.why_in_turns() {
            return in_turns(&reason);
        }
        let first_rounds = self.schedule.rounds.unwrap_or(ROUNDS_OF_SHORT_TURNS);
        let mut rounds =
            self.stored_rounds().flatten().map(|together| together.rounds).fold(first_rounds, usize::max);
        let Some(mut failures) = self.together(rounds, 0)? else {
            return in_turns("They do not fit in memory together");
        };
        let may_go_on = || !self.progress.interrupted() && self.time_left() != Some(Duration::ZERO);
        while failures.is_empty() && rounds < first_rounds << MOST_DOUBLINGS && may_go_on() && is_undecided()
        {
            let Some(samples) = self.doubled_samples() else { break };
            rounds *= 2;
            self.progress.notice(&format!("The gate is undecided, so the run goes on to {rounds} rounds."));
            failures = self.together(rounds, samples)?.unwrap_or_default();
        }
        Ok(Some(failures))
    }

    /// Enough to double the samples that all have in common. Only new ones can be paired, so those that are behind must
    /// catch up first. `None` if they are too far behind, or a run cannot hold so many.
    fn doubled_samples(&self) -> Option<usize> {
        let samples = |scenario: &&Scenario| {
            let steps = run::load_timings(&scenario_folder(self.study, &scenario.entry.name)).ok()?.steps;
            let calls = steps.measured(0..steps.len()).len();
            (3 * calls < MAX_ROWS).then(|| calls / scenario.settings.workload.calls_per_sample())
        };
        let counts: Vec<usize> = self.sweeps.iter().map(samples).collect::<Option<_>>()?;
        let (&fewest, &most) = counts.iter().min().zip(counts.iter().max())?;
        (most <= 2 * fewest).then_some(most + fewest)
    }

    fn together(&self, rounds: usize, least_samples: usize) -> Result<Option<Failures<'a>>> {
        let started_unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let stop_at = StopAt {
            together: Some(Together { started_unix_ms, rounds }),
            least_samples,
            ..StopAt::default()
        };
        let turns = self.sweeps.iter().map(|scenario| self.schedule.turn(scenario, self.study, stop_at));
        let (names, mut turns): (Vec<&str>, Vec<Turn>) = turns.filter(|(_, turn)| !turn.is_done()).unzip();
        let mut failures = Failures::new();
        if turns.is_empty() {
            return Ok(Some(failures));
        }
        let share = self.time_left().map(|time| time / turns.len() as u32);
        turns.iter_mut().for_each(|turn| turn.stop_at.time = share);
        let Some(outcomes) = together::measure(&turns, self.progress)? else { return Ok(None) };
        for (name, failure) in names.into_iter().zip(outcomes) {
            note_outcome(name, failure, self.study, &mut failures, self.progress)?;
        }
        Ok(Some(failures))
    }

    pub fn in_turns(&self) -> Result<Failures<'a>> {
        let (mut turns, mut failures) = (self.plan_turns(), Failures::new());
        // Each further pass shares out the time that the quicker scenarios have left.
        for _ in 0..if self.ends_at.is_some() { self.sweeps.len() } else { 1 } {
            turns.retain(|(name, turn)| !failures.contains_key(name) && !turn.is_done());
            failures.extend(take_turns(&mut turns, self.study, self.time_left(), self.progress)?);
        }
        Ok(failures)
    }

    fn plan_turns(&self) -> Vec<(&'a str, Turn)> {
        // Under a time limit, the early rounds watch for less, so that the later ones still take place.
        let share_s = self.time_left().map(|time| time.as_secs_f64() / (2 * self.sweeps.len()) as f64);
        let watch_s = share_s.map_or(WATCH_S, |share_s| WATCH_S.min(share_s));
        let rounds = self.schedule.rounds.unwrap_or(ROUNDS_IN_TURNS);
        let (mut sweeps, mut turns) = (self.sweeps.clone(), Vec::new());
        for round in 1..=rounds {
            for &scenario in &sweeps {
                let samples = scenario.settings.workload.first_samples();
                let [first, end] = [round - 1, round].map(|round| samples * round / rounds);
                let watch_s = if end < samples { watch_s * end as f64 / samples as f64 } else { WATCH_S };
                let stop_at = StopAt { round: Some([first, end]), watch_s, ..StopAt::default() };
                turns.extend((end > first).then(|| self.schedule.turn(scenario, self.study, stop_at)));
            }
            // Forwards, then backwards: a steady drift then falls evenly on all.
            sweeps.reverse();
        }
        turns
    }
}

/// Each scenario gets an equal share of `time`. Returns those that were given up.
pub fn take_turns<'a>(
    turns: &mut [(&'a str, Turn)],
    study: &Path,
    time: Option<Duration>,
    progress: &dyn Progress,
) -> Result<Failures<'a>> {
    let names: HashSet<&str> = turns.iter().map(|(name, _)| *name).collect();
    let share = time.map(|time| time / names.len().max(1) as u32);
    let (mut used, mut failures) = (HashMap::<&str, Duration>::new(), HashMap::new());
    let (mut turns_taken, mut announced_round) = (HashMap::<&str, usize>::new(), 0);
    let rounds = turns.len().div_ceil(names.len().max(1));
    for &mut (name, ref mut turn) in turns {
        let used = used.entry(name).or_default();
        turn.stop_at.time = share.map(|share| share.saturating_sub(*used));
        let has_time = turn.stop_at.time != Some(Duration::ZERO);
        if !has_time || progress.interrupted() || failures.contains_key(name) || turn.is_done() {
            continue;
        }
        let count = turns_taken.entry(name).and_modify(|count| *count += 1).or_insert(1);
        if turn.soak.is_some() {
            progress.notice(&format!("Scenario {name}: soaking"));
        } else if std::io::stderr().is_terminal() {
            progress.notice(&format!("Round {count}: {name}"));
        } else if *count > announced_round {
            announced_round = *count;
            progress.notice(&format!("Round {count} of {rounds}"));
        }
        let began = Instant::now();
        let failure = turn.take(progress)?;
        *used += began.elapsed();
        note_outcome(name, failure, study, &mut failures, progress)?;
    }
    Ok(failures)
}

fn note_outcome<'a>(
    name: &'a str,
    failure: Option<TurnFailure>,
    study: &Path,
    failures: &mut Failures<'a>,
    progress: &dyn Progress,
) -> Result<()> {
    run::write_skip(study, name, failure.as_ref().map(TurnFailure::reason))?;
    if let Some(failure) = failure {
        progress.notice(&format!("Scenario {name} is skipped: {}", failure.reason()));
        failures.insert(name, failure);
    }
    Ok(())
}
