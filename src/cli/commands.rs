//! Each command: from its arguments to a study, and from the result to the terminal.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::Exit;
use super::console::Console;
use super::flags::*;
use super::sweep_file::Request;
use crate::engine::device::Device;
use crate::report::{self, json};
use crate::schema::*;
use crate::study::review::{Review, review, review_folder};
use crate::study::sweep::Allowance;
use crate::study::{self, default_folder};

pub fn dispatch(command: Command, console: &Console) -> Result<Exit> {
    match command {
        Command::Run(arguments) => run(&arguments, console),
        Command::Report(arguments) => report(&arguments, console),
        Command::Check(arguments) => check(&arguments, console),
        Command::Limit(arguments) => limit(&arguments, console),
        Command::Act(arguments) => act(arguments, console),
        Command::Models { device, json } => models(&device, json, console),
        Command::Devices { json } => devices(json, console),
    }
}

fn run(arguments: &RunArgs, console: &Console) -> Result<Exit> {
    let Request { settings, control, .. } = Request::resolve(&arguments.measure)?;
    let folder = control.out.unwrap_or_else(|| default_folder(&settings.model));
    console.stop_gently();
    let allowance = Allowance { time: control.time_limit.map(|span| span.0), samples: None };
    study::sweep::run(&settings, &folder, control.resume, allowance, console)?;
    let analysis = review_folder(&folder)?.analysis;
    write_reports(&analysis, &folder, console)?;
    let mut document = json::to_value(&analysis.summary)?;
    document["run_folder"] = folder.to_string_lossy().into();
    console.show(&report::run_page(&analysis.summary), &document, control.json)?;
    Ok(Exit::Done)
}

fn write_reports(analysis: &Analysis, out: &Path, console: &Console) -> Result<()> {
    report::write_run(analysis, out)?;
    console.notice(&format!("Wrote {} and the plots beside it.", out.join("reports/report.html").display()));
    Ok(())
}

fn review_source(source: &SourceArgs, console: &Console) -> Result<Review> {
    review(&source.path, &source.table_options(), &overrides(&source.judge)?, console)
}

fn report(arguments: &ReportArgs, console: &Console) -> Result<Exit> {
    let path = &arguments.source.path;
    let Review { analysis, timings } = review_source(&arguments.source, console)?;
    let beside =
        || path.with_file_name(format!("{}-report", path.file_stem().unwrap_or_default().to_string_lossy()));
    let own_folder = crate::run::folder_of(path);
    let out: PathBuf = arguments.out.clone().or(own_folder.map(Path::to_owned)).unwrap_or_else(beside);
    let is_same = |a: &Path, b: &Path| a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b));
    ensure!(
        !crate::run::holds_run(&out) || own_folder.is_some_and(|own| is_same(own, &out)),
        "{} holds another run, whose reports this would overwrite; choose another --out",
        out.display()
    );
    ensure!(
        !is_same(path, &out.join("reports/summary.json")),
        "that would overwrite {}; choose another --out",
        path.display()
    );
    drop(timings);
    write_reports(&analysis, &out, console)?;
    console.show(&report::run_page(&analysis.summary), &analysis.summary, arguments.source.json)?;
    Ok(Exit::Done)
}

fn check(arguments: &CheckArgs, console: &Console) -> Result<Exit> {
    let summary = review_source(&arguments.source, console)?.analysis.summary;
    console.show(&report::run_page(&summary), &json::check(&summary), arguments.source.json)?;
    Ok(summary.verdict.into())
}

fn limit(arguments: &LimitArgs, console: &Console) -> Result<Exit> {
    const DEFAULT_MAX_STEPS: usize = 3000;
    let request = Request::resolve(&arguments.measure)?;
    let Request { settings, control, .. } = &request;
    ensure!(!control.resume, "a limit search cannot be resumed; start again with narrower --lengths");
    let budget = study::limit::Budget {
        steps: request.or_key(arguments.max_steps, "max_steps")?.unwrap_or(DEFAULT_MAX_STEPS),
        resolution_tokens: request.or_key(arguments.resolution, "resolution")?.unwrap_or(1),
        time: control.time_limit.map(|span| span.0),
    };
    let folder = control.out.clone().unwrap_or_else(|| default_folder(&settings.model));
    console.stop_gently();
    let found = study::limit::search(settings, &folder, budget, console)?;
    console.notice(&format!(
        "Wrote {}, and a run folder for each probe beside it.",
        folder.join("limit.json").display()
    ));
    console.show(&report::limit_page(&found), &found, control.json)?;
    Ok(found.verdict().into())
}

fn act(arguments: ActArgs, console: &Console) -> Result<Exit> {
    let ActArgs { images, instruction, state, noise, seed, json, policy } = arguments;
    let settings = Settings::default().with(&overrides(&policy)?)?;
    let settings = Settings { seed: seed.unwrap_or(settings.seed), ..settings };
    let action =
        study::act::act(&settings, &study::act::Request { images, instruction, state, noise }, console)?;
    console.show(&report::action_page(&action), &json::action(&action), json)?;
    Ok(Exit::Done)
}

fn models(device: &str, as_json: bool, console: &Console) -> Result<Exit> {
    let free_bytes = device.parse::<Device>()?.probe()?.free_bytes;
    let sizes = crate::engine::preset_sizes(free_bytes)?;
    console.show(
        &report::models_page(&sizes, device, free_bytes),
        &json!({"device": device, "free_bytes": free_bytes, "models": sizes}),
        as_json,
    )?;
    Ok(Exit::Done)
}

fn devices(as_json: bool, console: &Console) -> Result<Exit> {
    let status = |device: Device| {
        let (hardware, reason) = device.probe().map_or_else(
            |error| (Default::default(), Some(format!("{error:#}"))),
            |hardware| (hardware, None),
        );
        let cpu = || {
            (device == Device::Cpu)
                .then(|| crate::measure::environment(&PolicyInfo::default()))
                .map(|found| format!("{}, {}", found.cpu, found.cpu_features.join(" ")))
        };
        let (backend, available) = (device.backend(), reason.is_none());
        DeviceStatus {
            device: device.to_string(),
            backend,
            available,
            name: hardware.gpu.or_else(cpu),
            driver: hardware.driver,
            free_bytes: hardware.free_bytes,
            reason,
        }
    };
    let mut statuses = vec![status(Device::Cpu)];
    for kind in [Device::Cuda, Device::Wgpu] {
        let first = status(kind(0));
        let more = if first.available { 1..64 } else { 0..0 };
        statuses.push(first);
        statuses.extend(more.map(kind).map(status).take_while(|status| status.available));
    }
    console.show(&report::devices_page(&statuses), &json!({"devices": statuses}), as_json)?;
    Ok(Exit::Done)
}
