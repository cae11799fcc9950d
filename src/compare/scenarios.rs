//! Several set-ups of one sweep. Each round of each runs in a process of its own, so that load time and
//! memory are its own, and the scenarios take turns, so that drift does not pick the winner.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::Progress;
use vlaprof_verdict::watch::WATCH_S;

use super::gather::GateOptions;
use crate::report;
use crate::review::review_folder;
use crate::run::{self, Folder, ScenarioEntry, scenario_folder};
use crate::settings::{Given, Settings, Span};
use crate::soak::{self, SoakOptions};
use crate::sweep::forecast::{Forecast, dry_run};
use crate::sweep::turn::{Turn, TurnFailure};
use crate::sweep::{self, StopAt, SweepOptions};
use crate::text::suggestion;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Scenarios")]
pub struct ScenarioOptions {
    /// Run only this scenario of the sweep file; `compare` can join such runs later
    #[arg(long, value_name = "NAME")]
    #[schemars(with = "Value", extend("type" = ["string", "array"]))]
    pub only: Vec<String>,
    /// How many rounds to measure; in each round, every scenario has one turn
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub rounds: usize,
    /// The duration of each scenario that is a soak
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Option<Span>,
    #[command(flatten)]
    #[serde(flatten)]
    pub gate: GateOptions,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub entry: ScenarioEntry,
    pub settings: Settings,
    /// A scenario with a duration is a soak, and runs once, after the rounds.
    pub soak: Option<SoakOptions>,
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub rounds: usize,
    pub only: Vec<String>,
    pub resume: bool,
    pub time: Option<Duration>,
    pub options: SweepOptions,
}

/// The forecast leaves out the time to load each scenario, and to warm it up again in each round.
pub fn forecast(scenarios: &[Scenario], only: &[String], progress: &dyn Progress) -> Result<Forecast> {
    let mut all = Forecast::default();
    for Scenario { entry, settings, soak } in scenarios {
        if !only.is_empty() && !only.contains(&entry.name) {
            continue;
        }
        if let Some(soak) = soak {
            all.expected_s += soak.duration.0.as_secs_f64();
            all.longest_s += soak.duration.0.as_secs_f64();
            continue;
        }
        let own = dry_run(settings, progress)?;
        progress.notice(&format!("Scenario {}: {}", entry.name, own.sentence()));
        all.steps += own.steps;
        all.expected_s += own.expected_s;
        all.longest_s += own.longest_s;
    }
    Ok(all.with_shortening_flags(&scenarios[0].settings.workload, false))
}

/// Returns the names of the scenarios that did not run, because time ran out or their folder was in use.
pub fn run(
    scenarios: &[Scenario],
    study: &Path,
    schedule: &Schedule,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let chosen = choose(scenarios, study, schedule)?;
    let entries: Vec<ScenarioEntry> = scenarios.iter().map(|scenario| scenario.entry.clone()).collect();
    run::write_scenarios(study, &entries)?;
    let (began, mut failures) = (Instant::now(), HashMap::new());
    let (mut sweeps, mut soaks): (Vec<_>, Vec<_>) = plan_turns(&chosen, study, schedule)
        .into_iter()
        .filter(|(_, turn)| !turn.is_done())
        .partition(|(_, turn)| turn.soak.is_none());
    // A soak that is cut short is another test, so its time is set aside first, or else it does not start.
    let soak_time: Duration = soaks.iter().filter_map(|(_, turn)| Some(turn.soak.as_ref()?.duration.0)).sum();
    let mut sweep_time = schedule.time;
    match schedule.time {
        Some(time) if soak_time < time => sweep_time = Some(time - soak_time),
        Some(_) => soaks.clear(),
        None => {}
    }
    // Each further pass shares out the time that the quicker scenarios have left.
    let passes = if sweep_time.is_some() { chosen.len() } else { 1 };
    for _ in 0..passes {
        let time_left = sweep_time.map(|time| time.saturating_sub(began.elapsed()));
        failures.extend(take_turns(&mut sweeps, study, time_left, progress)?);
        sweeps.retain(|(name, turn)| !failures.contains_key(name) && !turn.is_done());
    }
    failures.extend(take_turns(&mut soaks, study, None, progress)?);
    write_reports(&chosen, study)?;
    let got_no_chance = |name: &&str| match failures.get(name) {
        Some(TurnFailure::CannotRun(_)) => false,
        Some(TurnFailure::FolderInUse(_)) => true,
        None => run::load_timings(&scenario_folder(study, name)).is_err(),
    };
    Ok(chosen
        .iter()
        .map(|scenario| scenario.entry.name.as_str())
        .filter(got_no_chance)
        .map(String::from)
        .collect())
}

/// Returns each turn with its scenario's name.
fn plan_turns<'a>(chosen: &[&'a Scenario], study: &Path, schedule: &Schedule) -> Vec<(&'a str, Turn)> {
    // Under a time limit, the early rounds watch for less, so that the later ones still take place.
    let watch_s =
        schedule.time.map_or(WATCH_S, |time| WATCH_S.min(time.as_secs_f64() / (2 * chosen.len()) as f64));
    let turn = |scenario: &'a Scenario, round: Option<[usize; 2]>| {
        let Scenario { entry, settings, soak } = scenario;
        let share = round.map_or(1.0, |[_, end]| end as f64 / settings.workload.first_samples() as f64);
        let turn = Turn {
            settings: settings.clone(),
            folder: scenario_folder(study, &entry.name),
            stop_at: StopAt {
                round,
                watch_s: if share < 1.0 { share * watch_s } else { WATCH_S },
                until_settled: schedule.options.until_settled,
                ..StopAt::default()
            },
            soak: soak.clone(),
            wants_layers: schedule.options.layers,
        };
        (entry.name.as_str(), turn)
    };
    let (mut sweeps, soaks): (Vec<&Scenario>, Vec<&Scenario>) =
        chosen.iter().partition(|scenario| scenario.soak.is_none());
    let mut turns = Vec::new();
    for round in 1..=schedule.rounds {
        for &scenario in &sweeps {
            let samples_after =
                |round: usize| scenario.settings.workload.first_samples() * round / schedule.rounds;
            if samples_after(round) > samples_after(round - 1) {
                turns.push(turn(scenario, Some([samples_after(round - 1), samples_after(round)])));
            }
        }
        // Forwards, then backwards: a steady drift then falls evenly on all.
        sweeps.reverse();
    }
    turns.extend(soaks.into_iter().map(|scenario| turn(scenario, None)));
    turns
}

/// Each scenario gets an equal share of `time`. Returns those that were given up.
fn take_turns<'a>(
    turns: &mut [(&'a str, Turn)],
    study: &Path,
    time: Option<Duration>,
    progress: &dyn Progress,
) -> Result<HashMap<&'a str, TurnFailure>> {
    let names: HashSet<&str> = turns.iter().map(|(name, _)| *name).collect();
    let share = time.map(|time| time / names.len().max(1) as u32);
    let (mut used, mut failures) = (HashMap::<&str, Duration>::new(), HashMap::new());
    for &mut (name, ref mut turn) in turns {
        let used = used.entry(name).or_default();
        turn.stop_at.time = share.map(|share| share.saturating_sub(*used));
        let has_time = turn.stop_at.time != Some(Duration::ZERO);
        if !has_time || progress.interrupted() || failures.contains_key(name) || turn.is_done() {
            continue;
        }
        progress.notice(&match turn.stop_at.round {
            Some([_, end]) => {
                format!("Scenario {name}: up to sample {end} of {}", turn.settings.workload.first_samples())
            }
            None => format!("Scenario {name}: soaking"),
        });
        let began = Instant::now();
        let failure = turn.take(progress)?;
        *used += began.elapsed();
        run::write_skip(study, name, failure.as_ref().map(TurnFailure::reason))?;
        if let Some(failure) = failure {
            progress.notice(&format!("Scenario {name} is skipped: {}", failure.reason()));
            failures.insert(name, failure);
        }
    }
    Ok(failures)
}

/// One that measured nothing has no report of its own; the comparison says why.
fn write_reports(chosen: &[&Scenario], study: &Path) -> Result<()> {
    for scenario in chosen {
        let folder = scenario_folder(study, &scenario.entry.name);
        if scenario.soak.is_some() {
            if let Ok(summary) = soak::review(&folder, &Given::nothing()) {
                report::soak_files(&summary, report::Look::Titled)?.write(&folder)?;
            }
        } else if let Ok(review) = review_folder(&folder) {
            report::run_files(&review.analysis, report::Look::Titled)?.write(&folder)?;
        }
    }
    Ok(())
}

/// The scenarios to run here. Mistakes in any of them are found before the first one starts.
fn choose<'a>(scenarios: &'a [Scenario], study: &Path, schedule: &Schedule) -> Result<Vec<&'a Scenario>> {
    ensure!(
        (1..=1000).contains(&schedule.rounds),
        "--rounds is {}; give a number from 1 to 1000",
        schedule.rounds
    );
    let names = || scenarios.iter().map(|scenario| scenario.entry.name.as_str());
    let named =
        schedule.only.iter().chain(scenarios.iter().filter_map(|scenario| scenario.entry.baseline.as_ref()));
    if let Some(name) = named.into_iter().find(|name| !names().any(|known| known == *name)) {
        bail!(
            "there is no scenario {name:?}.{} The scenarios: {}",
            suggestion(name, names()),
            names().collect::<Vec<_>>().join(", ")
        );
    }
    let mut taken = Vec::new();
    let (mut chosen, mut begun) = (Vec::new(), Vec::new());
    for scenario in scenarios {
        let (name, settings) = (&scenario.entry.name, &scenario.settings);
        let folder = scenario_folder(study, &name.to_lowercase());
        ensure!(
            !taken.contains(&folder) && !run::is_reserved(&name.to_lowercase()),
            "the scenario {name:?} would share its folder with something else; rename it"
        );
        taken.push(folder);
        settings.check().with_context(|| format!("the scenario {name:?} is not valid"))?;
        let folder = scenario_folder(study, name);
        // The comparison uses the stored calls of every scenario, and not only of the chosen ones.
        sweep::refuse_changed_code_of(settings, &folder)?;
        if schedule.only.is_empty() || schedule.only.contains(name) {
            if Folder::open(&folder)?.contents().is_none() {
                run::refuse_foreign_files(&folder)?;
            } else if !run::may_start_again(&folder) {
                report::Kind::Run.check_folder(&folder)?;
                if schedule.resume {
                    let stored = if scenario.soak.is_some() { &soak::paced(settings) } else { settings };
                    sweep::refuse_changes(stored, &folder)?;
                }
                begun.push(folder);
            }
            chosen.push(scenario);
        }
    }
    // Any scenario's changed code is named first, because resuming could not help then.
    if let Some(folder) = begun.first().filter(|_| !schedule.resume) {
        bail!(
            "{} already contains a run; finish it with --resume, or choose another --out",
            folder.display()
        );
    }
    report::Kind::Comparison.check_folder(study)?;
    Ok(chosen)
}
