//! Several set-ups of one sweep. Each runs in a process of its own, so that load time and memory are its own, and
//! they take turns, so that drift does not pick the winner.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::Progress;

use super::GateOptions;
use super::schedule::{Measuring, Schedule, take_turns};
use crate::report;
use crate::review::review_folder;
use crate::run::{self, Folder, ScenarioEntry, scenario_folder};
use crate::settings::{Given, Settings, Span};
use crate::soak::{self, SoakOptions};
use crate::sweep::forecast::{Forecast, dry_run};
use crate::sweep::turn::TurnFailure;
use crate::sweep::{self, StopAt};
use crate::text::suggestion;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "Scenarios")]
pub struct ScenarioOptions {
    /// Run only this scenario of the sweep file; `compare` can join such runs later
    #[arg(long, value_name = "NAME")]
    #[schemars(with = "Value", extend("type" = ["string", "array"]))]
    pub only: Vec<String>,
    /// How many rounds the samples are divided into; an undecided gate adds more [default: 8, or 4 with --take-turns]
    #[arg(long, value_name = "N")]
    pub rounds: Option<usize>,
    /// Load one scenario at a time, for a whole round, instead of keeping all loaded and taking turns of four calls
    #[arg(long)]
    pub take_turns: bool,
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
    /// Its environment variables.
    pub variables: BTreeMap<String, String>,
}

/// The forecast leaves out the time to load each scenario, and to warm it up again in each round.
pub fn forecast(scenarios: &[Scenario], only: &[String], progress: &dyn Progress) -> Result<Forecast> {
    let mut all = Forecast::default();
    for Scenario { entry, settings, soak, .. } in scenarios {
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
/// `is_undecided` tells whether the gate needs more rounds.
pub fn run(
    scenarios: &[Scenario],
    study: &Path,
    schedule: &Schedule,
    is_undecided: &dyn Fn() -> bool,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let chosen = choose(scenarios, study, schedule)?;
    let entries: Vec<ScenarioEntry> = scenarios.iter().map(|scenario| scenario.entry.clone()).collect();
    run::write_scenarios(study, &entries)?;
    let (sweeps, soaks): (Vec<&Scenario>, Vec<&Scenario>) = chosen.iter().partition(|own| own.soak.is_none());
    let soaks = soaks.into_iter().map(|scenario| schedule.turn(scenario, study, StopAt::default()));
    let mut soaks: Vec<_> = soaks.filter(|(_, turn)| !turn.is_done()).collect();
    // A soak that is cut short is another test, so its time is set aside first, or else it does not start.
    let soak_time: Duration = soaks.iter().filter_map(|(_, turn)| Some(turn.soak.as_ref()?.duration.0)).sum();
    let mut sweep_time = schedule.time;
    match schedule.time {
        Some(time) if soak_time < time => sweep_time = Some(time - soak_time),
        Some(_) => soaks.clear(),
        None => {}
    }
    let ends_at = sweep_time.map(|time| Instant::now() + time);
    let measuring = Measuring { sweeps, study, schedule, ends_at, progress };
    let mut failures = match measuring.in_short_turns(is_undecided)? {
        Some(failures) => failures,
        None => measuring.in_turns()?,
    };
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

/// One that measured nothing has no report of its own; the comparison says why.
fn write_reports(chosen: &[&Scenario], study: &Path) -> Result<()> {
    for scenario in chosen {
        let folder = scenario_folder(study, &scenario.entry.name);
        if scenario.soak.is_some() {
            if let Ok(summary) = soak::review(&folder, &Given::nothing()) {
                report::soak_files(&summary, report::Look::default())?.write(&folder)?;
            }
        } else if let Ok(review) = review_folder(&folder) {
            report::run_files(&review.analysis, report::Look::default())?.write(&folder)?;
        }
    }
    Ok(())
}

/// The scenarios to run here. Mistakes in any of them are found before the first one starts.
fn choose<'a>(scenarios: &'a [Scenario], study: &Path, schedule: &Schedule) -> Result<Vec<&'a Scenario>> {
    if let Some(rounds) = schedule.rounds {
        ensure!((1..=1000).contains(&rounds), "--rounds is {rounds}; give a number from 1 to 1000");
    }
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
