//! Several set-ups of one sweep. Each round of each runs in a process of its own, so that load time and
//! memory are its own, and the scenarios take turns, so that drift does not pick the winner.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::forecast::{Forecast, dry_run};
use super::review::review_folder;
use super::soak;
use super::sweep::{self, StopAt};
use crate::report;
use crate::run::{self, Folder, scenario_folder};
use crate::schema::*;
use crate::steps::Timings;
use crate::text::suggestion;

/// The hidden command that runs [`serve_turn`].
pub const TURN_COMMAND: &str = "scenario-turn";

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

/// What one process is to do.
#[derive(Serialize, Deserialize)]
struct Turn {
    settings: Settings,
    folder: PathBuf,
    until_sample: usize,
    time: Option<Duration>,
    soak: Option<SoakOptions>,
    options: SweepOptions,
    /// It is not stored with the settings.
    leaves_out_cut_lengths: bool,
}

impl Turn {
    fn new(
        scenario: &Scenario,
        study: &Path,
        until_sample: usize,
        time: Option<Duration>,
        options: SweepOptions,
    ) -> Self {
        Self {
            settings: scenario.settings.clone(),
            folder: scenario_folder(study, &scenario.entry.name),
            until_sample,
            time,
            soak: scenario.soak.clone(),
            options,
            leaves_out_cut_lengths: scenario.settings.workload.leaves_out_cut_lengths,
        }
    }
}

/// One scenario by itself, from where it stands until its verdict is settled. Returns why it failed, if it did.
pub fn settle(
    scenario: &Scenario,
    study: &Path,
    time: Option<Duration>,
    progress: &dyn Progress,
) -> Result<Option<String>> {
    let options =
        SweepOptions { until_settled: !scenario.settings.workload.paced, ..SweepOptions::default() };
    let turn = Turn::new(scenario, study, scenario.settings.workload.samples, time, options);
    if is_done(&turn) { Ok(None) } else { take_turn(&turn, progress) }
}

/// It leaves out their loading, and their warming up again in each round.
pub fn forecast(scenarios: &[Scenario], only: &[String], progress: &dyn Progress) -> Result<Forecast> {
    let (mut steps, mut expected_s) = (0, 0.0);
    for Scenario { entry, settings, soak } in scenarios {
        if !only.is_empty() && !only.contains(&entry.name) {
            continue;
        }
        if let Some(soak) = soak {
            expected_s += soak.duration.0.as_secs_f64();
            continue;
        }
        let own = dry_run(settings, progress)?;
        progress.notice(&format!("Scenario {}: {}", entry.name, own.sentence()));
        (steps, expected_s) = (steps + own.steps, expected_s + own.expected_s);
    }
    Ok(Forecast::new(steps, expected_s, &scenarios[0].settings.workload, false))
}

pub fn run(scenarios: &[Scenario], study: &Path, schedule: &Schedule, progress: &dyn Progress) -> Result<()> {
    let chosen = choose(scenarios, study, schedule)?;
    run::write_scenarios(
        study,
        &scenarios.iter().map(|scenario| scenario.entry.clone()).collect::<Vec<_>>(),
    )?;
    let (mut sweeps, soaks): (Vec<&Scenario>, Vec<&Scenario>) =
        chosen.iter().partition(|scenario| scenario.soak.is_none());
    let mut turns = Vec::new();
    for round in 1..=schedule.rounds {
        let until =
            |scenario: &Scenario, round: usize| scenario.settings.workload.samples * round / schedule.rounds;
        turns.extend(
            sweeps
                .iter()
                .filter(|scenario| until(scenario, round) > until(scenario, round - 1))
                .map(|&scenario| (scenario, until(scenario, round))),
        );
        // Forwards, then backwards: a steady drift then falls evenly on all.
        sweeps.reverse();
    }
    turns.extend(soaks.into_iter().map(|scenario| (scenario, 0)));

    let (began, mut given_up) = (Instant::now(), Vec::new());
    for (scenario, until_sample) in turns {
        let (name, time) =
            (&scenario.entry.name, schedule.time.map(|time| time.saturating_sub(began.elapsed())));
        if progress.interrupted() || time.is_some_and(|time| time.is_zero()) {
            break;
        }
        let turn = Turn::new(scenario, study, until_sample, time, schedule.options);
        if given_up.contains(&name) || is_done(&turn) {
            continue;
        }
        progress.notice(&if turn.soak.is_some() {
            format!("Scenario {name}: soaking")
        } else {
            format!("Scenario {name}: up to sample {until_sample} of {}", turn.settings.workload.samples)
        });
        let failure = take_turn(&turn, progress)?.filter(|_| !progress.interrupted());
        run::write_skip(study, name, failure.as_deref())?;
        given_up.extend(
            failure
                .inspect(|reason| progress.notice(&format!("Scenario {name} is skipped: {reason}")))
                .map(|_| name),
        );
    }
    for folder in chosen.iter().map(|scenario| scenario_folder(study, &scenario.entry.name)) {
        // One that measured nothing has no report of its own; the comparison says why.
        if Folder::open(&folder).is_ok_and(|found| found.is_soak()) {
            soak::review(&folder, &Overrides::new())
                .map_or(Ok(()), |summary| report::write_soak(&summary, report::Look::Titled, &folder))?;
        } else {
            review_folder(&folder).map_or(Ok(()), |review| {
                report::write_run(&review.analysis, report::Look::Titled, &folder)
            })?;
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
    let mut chosen = Vec::new();
    for scenario in scenarios {
        let (name, settings) = (&scenario.entry.name, &scenario.settings);
        let folder = scenario_folder(study, &name.to_lowercase());
        ensure!(
            !taken.contains(&folder) && !run::is_reserved(&name.to_lowercase()),
            "the scenario {name:?} would share its folder with something else; rename it"
        );
        taken.push(folder);
        settings
            .validate()
            .and_then(|()| crate::policy::check(&settings.policy_request().settings))
            .with_context(|| format!("the scenario {name:?} is not valid"))?;
        if schedule.only.is_empty() || schedule.only.contains(name) {
            let folder = scenario_folder(study, name);
            ensure!(
                schedule.resume || Folder::open(&folder)?.contents().is_none(),
                "{} already holds a run; finish it with --resume, or choose another --out",
                folder.display()
            );
            let stored = if scenario.soak.is_some() { &soak::paced(settings) } else { settings };
            sweep::refuse_changes(stored, &folder)?;
            chosen.push(scenario);
        }
    }
    Ok(chosen)
}

fn is_done(turn: &Turn) -> bool {
    if turn.soak.is_some() {
        return Folder::open(&turn.folder).is_ok_and(|found| found.is_soak());
    }
    let Ok(Timings { steps, manifest: Some(manifest), .. }) = run::load_timings(&turn.folder) else {
        return false;
    };
    let Ok(stored) = manifest.workload() else { return false };
    if turn.options.layers && manifest.layers.is_none() && manifest.status.is_finished() {
        return false;
    }
    (turn.options.until_settled && manifest.status == RunStatus::Settled)
        || steps.measured(0..steps.len()).len()
            >= turn.until_sample * stored.repeats * stored.variants().len()
}

/// Runs the turn in a new process, and returns why it failed, if it did. That process stops when its stdin
/// closes, which also happens if this one is killed.
fn take_turn(turn: &Turn, progress: &dyn Progress) -> Result<Option<String>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(TURN_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn().context("cannot start a process for the scenario")?;
    child.stdin.as_mut().map(|stdin| writeln!(stdin, "{}", serde_json::json!(turn))).transpose()?;
    let stdout = child.stdout.take().context("the scenario's process has no output")?;
    let complaint = std::thread::spawn(move || std::io::read_to_string(stdout).unwrap_or_default());
    while !complaint.is_finished() && !progress.interrupted() {
        std::thread::sleep(Duration::from_millis(50));
    }
    let (status, complaint) = (child.wait()?, complaint.join().unwrap_or_default());
    Ok((!status.success())
        .then(|| if complaint.is_empty() { format!("its process ended with {status}") } else { complaint }))
}

/// The other side of [`take_turn`]. `stop` is called when stdin closes.
pub fn serve_turn(progress: &dyn Progress, stop: fn()) -> Result<()> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let Turn { mut settings, folder, until_sample, time, soak, options, leaves_out_cut_lengths } =
        serde_json::from_str(&line)?;
    settings.workload.leaves_out_cut_lengths = leaves_out_cut_lengths;
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stop();
    });
    match soak {
        Some(plan) => soak::run(&settings, &folder, &plan, progress),
        None => {
            let stop_at = StopAt { time, samples: Some(until_sample), until_settled: options.until_settled };
            sweep::run(&settings, &folder, true, stop_at, options.layers, progress).map(drop)
        }
    }
}
