//! The commands that run a policy: `run`, `soak`, `limit` and `act`.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::announce;
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::*;
use crate::cli::request::Request;
use crate::report::{self, json};
use crate::schema::*;
use crate::study::scenarios::{Scenario, Schedule};
use crate::study::sweep::Allowance;
use crate::study::{self, compare::DEFAULT_NOISE_FLOOR};

const DEFAULT_ROUNDS: usize = 4;
const DEFAULT_MAX_STEPS: usize = 3000;
const DEFAULT_SOAK: Duration = Duration::from_secs(600);

pub fn run(arguments: &RunArgs, console: &Console) -> Result<Exit> {
    let request = Request::resolve(&arguments.measure, &arguments.scenarios)?;
    let (Request { settings, control, folder, .. }, scenarios) = (&request, request.scenarios()?);
    console.stop_gently();
    if !scenarios.is_empty() {
        return run_scenarios(&request, &scenarios, console);
    }
    ensure!(
        overrides(&arguments.scenarios)?.is_empty(),
        "the flags for scenarios need a sweep file that lists some"
    );
    study::sweep::run(
        settings,
        folder,
        control.resume,
        Allowance { time: control.time_limit.map(|span| span.0), samples: None },
        console,
    )?;
    let analysis = study::review::review_folder(folder)?.analysis;
    report::write_run(&analysis, folder)?;
    announce(folder, console);
    let mut document = json::to_value(&analysis.summary)?;
    document["run_folder"] = folder.to_string_lossy().into();
    console.show(&report::run_page(&analysis.summary), &document, control.json)?;
    Ok(Exit::Done)
}

fn run_scenarios(request: &Request, scenarios: &[Scenario], console: &Console) -> Result<Exit> {
    let Request { control, folder, .. } = request;
    let rounds = request.option("rounds")?.unwrap_or(DEFAULT_ROUNDS);
    let (noise_floor, fail_if_slower) =
        (request.option("noise_floor")?.unwrap_or(DEFAULT_NOISE_FLOOR), request.option("fail_if_slower")?);
    let schedule = Schedule {
        rounds,
        only: request.only()?,
        resume: control.resume,
        time: control.time_limit.map(|span| span.0),
    };
    study::scenarios::run(scenarios, folder, &schedule, console)?;
    let accepted = Overrides::from_iter(request.option("accept")?.map(|codes| ("accept".to_owned(), codes)));
    let comparison = study::compare::compare(
        std::slice::from_ref(folder),
        &Default::default(),
        &accepted,
        noise_floor,
        fail_if_slower,
    )?;
    // Shares of one study may finish at the same moment, so joining them is left to `compare`.
    if schedule.only.is_empty() {
        report::write_comparison(&comparison, folder)?;
        announce(folder, console);
    }
    super::review::show_comparison(&comparison, control.json, console)
}

/// A failure goes to stdout, where the process that started this one reads it.
pub fn scenario_turn(console: &Console) -> Result<Exit> {
    match study::scenarios::serve_turn(console, Console::interrupt) {
        Ok(()) => Ok(Exit::Done),
        Err(error) => console.print(&format!("{error:#}")).map(|()| Exit::Error),
    }
}

fn single(arguments: &MeasureArgs, own_flags: &impl serde::Serialize, command: &str) -> Result<Request> {
    let request = Request::resolve(arguments, own_flags)?;
    ensure!(!request.control.resume, "{command} cannot be resumed; start it again with another --out");
    ensure!(
        request.scenarios()?.is_empty(),
        "{command} takes one set-up, and this sweep file lists scenarios; use `vlaprof run`"
    );
    Ok(request)
}

pub fn soak(arguments: &SoakArgs, console: &Console) -> Result<Exit> {
    let request = single(&arguments.measure, &arguments.soak, "soak")?;
    let Request { settings, control, folder, .. } = &request;
    let duration = request.option::<Span>("duration")?.map_or(DEFAULT_SOAK, |span| span.0);
    let plan = request.soak_plan(
        Span(control.time_limit.map_or(duration, |limit| limit.0.min(duration))),
        &Overrides::new(),
    )?;
    ensure!(!crate::run::holds_run(folder), "{} already holds a run; choose another --out", folder.display());
    console.stop_gently();
    let outcome = study::soak::run(settings, folder, plan, console);
    // What was measured before an error is reported too.
    let summary = match study::soak::review(folder, &Overrides::new()) {
        Ok(summary) => summary,
        Err(unreadable) => return Err(outcome.err().unwrap_or(unreadable)),
    };
    report::write_soak(&summary, folder)?;
    announce(folder, console);
    console.show(&report::soak_page(&summary), &summary, control.json)?;
    outcome.map(|()| summary.verdict.into())
}

pub fn limit(arguments: &LimitArgs, console: &Console) -> Result<Exit> {
    let request = single(&arguments.measure, &arguments.search, "limit")?;
    let Request { settings, control, folder, .. } = &request;
    let budget = study::limit::Budget {
        steps: request.option("max_steps")?.unwrap_or(DEFAULT_MAX_STEPS),
        resolution_tokens: request.option("resolution")?.unwrap_or(1),
        time: control.time_limit.map(|span| span.0),
    };
    console.stop_gently();
    let found = study::limit::search(settings, folder, budget, console)?;
    announce(folder, console);
    console.show(&report::limit_page(&found), &found, control.json)?;
    Ok(found.verdict.into())
}

pub fn act(arguments: ActArgs, console: &Console) -> Result<Exit> {
    let ActArgs { images, instruction, state, noise, seed, json, policy } = arguments;
    let settings = Settings::default().with(&overrides(&policy)?)?;
    let settings = Settings { seed: seed.unwrap_or(settings.seed), ..settings };
    let action =
        study::act::act(&settings, &study::act::Request { images, instruction, state, noise }, console)?;
    console.show(&report::action_page(&action), &json::action(&action), json)?;
    Ok(Exit::Done)
}
