//! The commands that run a policy: `run`, `soak`, `limit`, `tune` and `act`.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use vlaprof_engine::Progress;
use vlaprof_verdict::Verdict;

use super::announce;
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::{ActArgs, MeasureArgs, SweepOrScenarios};
use crate::cli::request::Request;
use crate::compare::scenarios::ScenarioOptions;
use crate::compare::schedule::Schedule;
use crate::report::{self, json};
use crate::run::Folder;
use crate::search::SearchRequest;
use crate::search::limit::SearchOptions;
use crate::search::tune::TuneOptions;
use crate::settings::{Given, Layered, Settings, Span};
use crate::soak::SoakOptions;
use crate::sweep::{StopAt, Stopped};
use crate::text::escape::shell;

pub fn run(arguments: &MeasureArgs<SweepOrScenarios>, console: &Console) -> Result<Exit> {
    let request = Request::resolve(arguments)?;
    let Request { settings, control, folder, own, scenarios, .. } = &request;
    let options = own.sweep;
    if options.dry_run {
        return dry_run(&request, console);
    }
    console.stop_gently();
    if !scenarios.is_empty() {
        return run_scenarios(&request, console).map_err(|error| with_advice_to_resume(error, folder));
    }
    let time = control.time_limit.map(|span| span.0);
    let stop_at = StopAt { time, until_settled: options.until_settled, ..StopAt::default() };
    let extra = crate::sweep::ExtraCalls {
        layers: options.layers,
        diagnosis: !options.no_diagnosis,
        memory: !options.no_diagnosis,
    };
    crate::sweep::run(settings, folder, control.resume, stop_at, extra, console)
        .map_err(|error| with_advice_to_resume(error, folder))?;
    let analysis = crate::review::review_folder(folder)?.analysis;
    let page = report::run_page(&analysis.summary);
    let exports = own.ci_files.of_a_run(&page, &analysis.summary)?;
    report::run_files(&analysis, report::Look::default())?.write_with(folder, exports, &[])?;
    announce(folder, console);
    let mut document = json::to_value(&analysis.summary)?;
    document["run_folder"] = folder.to_string_lossy().into();
    console.show(&page, &document, control.json)?;
    Ok(Exit::Done)
}

/// Names the command that goes on with the job in `folder`, if a full disk or a lost policy has stopped it.
fn with_advice_to_resume(error: anyhow::Error, folder: &Path) -> anyhow::Error {
    let is_full = |cause: &io::Error| {
        matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    };
    if !error.is::<Stopped>() && !error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full) {
        return error;
    }
    let how = match Folder::open(folder) {
        Ok(Folder::Scenarios(_)) => format!("the same command and `--resume --out {}`", shell(folder)),
        found => match found.ok().and_then(|found| found.resumed_by()) {
            Some(job) => format!("`vlaprof {} --resume --out {}`", job.command(), shell(folder)),
            None => return error,
        },
    };
    anyhow!(
        "{error:#}\nOnce the cause is fixed, continue with {how}. If the policy's code changes, give another --out."
    )
}

fn dry_run(request: &Request<SweepOrScenarios>, console: &Console) -> Result<Exit> {
    let Request { settings, control, own, scenarios, .. } = request;
    ensure!(!control.resume, "--dry-run plans a whole run; drop --resume");
    let forecast = if scenarios.is_empty() {
        crate::sweep::check(settings, own.sweep.until_settled, own.sweep.layers)?;
        crate::sweep::forecast::dry_run(settings, console)?
    } else {
        crate::compare::scenarios::forecast(scenarios, &own.scenarios.only, console)?
    };
    let text = if request.control.json { json::pretty(&forecast)? } else { forecast.sentence() + "\n" };
    console.print(&text).map(|()| Exit::Done)
}

fn run_scenarios(request: &Request<SweepOrScenarios>, console: &Console) -> Result<Exit> {
    let Request { control, folder, own, scenarios, .. } = request;
    let ScenarioOptions { only, rounds, take_turns, gate, .. } = own.scenarios.clone();
    gate.check()?;
    let time = control.time_limit.map(|span| span.0);
    let schedule =
        Schedule { rounds, takes_turns: take_turns, only, resume: control.resume, time, options: own.sweep };
    // Each scenario keeps its own criteria, but the gate needs to know what the whole study accepts.
    let accepted = request.settings.verdict.only_accept();
    let compare = || {
        crate::compare::gather::compare(
            std::slice::from_ref(folder),
            &Default::default(),
            &accepted,
            &gate,
            false,
        )
    };
    let is_undecided =
        || gate.is_set() && compare().is_ok_and(|found| found.gate.is_some_and(|gate| gate.is_undecided));
    let unmeasured = crate::compare::scenarios::run(scenarios, folder, &schedule, &is_undecided, console)?;
    let comparison = compare()?;
    let exports = own.ci_files.of_a_comparison(&comparison)?;
    // Shares of one study may finish at the same moment, so joining them is left to `compare`.
    if schedule.only.is_empty() {
        report::comparison_files(&comparison, report::Look::default(), folder)?.write_with(
            folder,
            exports,
            &[],
        )?;
        announce(folder, console);
    } else {
        report::write_exports(exports, &[])?;
    }
    let exit = super::review::show_comparison(&comparison, control.json, console)?;
    if unmeasured.is_empty() || !matches!(exit, Exit::Done) {
        return Ok(exit);
    }
    console.notice(&format!(
        "These scenarios were not measured: {}. Continue with --resume.",
        unmeasured.join(", ")
    ));
    Ok(Verdict::Inconclusive.into())
}

/// A failure goes to stdout, where the process that started this one reads it.
pub fn scenario_turn(console: &Console) -> Result<Exit> {
    // A scheduler signals every process of a job, and the death of a Python worker must not count as a failed call.
    console.stop_gently();
    match crate::sweep::turn::serve(console, Console::interrupt) {
        Ok(()) => Ok(Exit::Done),
        Err(error) => console.print(&format!("{error:#}")).map(|()| Exit::Error),
    }
}

pub fn soak(arguments: &MeasureArgs<SoakOptions>, console: &Console) -> Result<Exit> {
    let Request { ref settings, control, ref folder, own: mut plan, .. } = Request::resolve(arguments)?;
    if let Some(limit) = control.time_limit {
        plan.duration = Span(plan.duration.0.min(limit.0));
    }
    if let Some(contents) = Folder::open(folder)?.contents() {
        bail!("{} already contains {contents}; choose another --out", folder.display());
    }
    console.stop_gently();
    let outcome = crate::soak::clients::soak(settings, folder, &plan, console);
    // What was measured before an error is reported too.
    let summary = match crate::soak::review(folder, &Given::nothing()) {
        Ok(summary) => summary,
        Err(unreadable) => return Err(outcome.err().unwrap_or(unreadable)),
    };
    report::soak_files(&summary, report::Look::default())?.write(folder)?;
    announce(folder, console);
    console.show(&report::soak_page(&summary), &summary, control.json)?;
    outcome.map(|()| summary.sweep.verdict.into())
}

fn search_request<'a, Own>(request: &'a Request<Own>, console: &'a Console) -> SearchRequest<'a> {
    let Request { control, folder, keys, .. } = request;
    let time_limit = control.time_limit.map(|span| span.0);
    SearchRequest { keys, folder, resume: control.resume, time_limit, progress: console }
}

pub fn limit(arguments: &MeasureArgs<SearchOptions>, console: &Console) -> Result<Exit> {
    let request = Request::resolve(arguments)?;
    let Request { settings, control, folder, own, .. } = &request;
    console.stop_gently();
    let found = crate::search::limit::run(search_request(&request, console), settings, own)
        .map_err(|error| with_advice_to_resume(error, folder))?;
    announce(folder, console);
    console.show(&report::limit_page(&found), &found, control.json)?;
    Ok(found.verdict.into())
}

pub fn tune(arguments: &MeasureArgs<TuneOptions>, console: &Console) -> Result<Exit> {
    let request = Request::resolve(arguments)?;
    let Request { control, folder, own, .. } = &request;
    console.stop_gently();
    let found = crate::search::tune::run(search_request(&request, console), own)
        .map_err(|error| with_advice_to_resume(error, folder))?;
    announce(folder, console);
    console.show(&report::tuning_page(&found), &found, control.json)?;
    Ok(found.verdict.into())
}

pub fn act(arguments: ActArgs, console: &Console) -> Result<Exit> {
    let ActArgs { images, instruction, state, noise, follow, seed, json, policy } = arguments;
    let mut settings = Settings { policy, ..Settings::defaults() };
    settings.verdict.seed = seed;
    let action = crate::act::act(
        &settings,
        &crate::act::ActRequest { images, instruction, state, noise, follow },
        console,
    )?;
    console.show(&report::action_page(&action), &json::action(&action), json)?;
    Ok(Exit::Done)
}
