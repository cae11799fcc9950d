//! Each command: from its arguments to a study, and from the result to the terminal.

mod devices;
mod estimate;
mod measure;
mod record;
mod review;
mod tools;

use std::path::Path;

use anyhow::{Result, ensure};
use vlaprof_engine::Progress;

use super::Exit;
use super::console::Console;
use super::flags::Command;
use crate::run::Folder;

pub fn dispatch(command: Command, console: &Console) -> Result<Exit> {
    match command {
        Command::Run(arguments) => measure::run(&arguments, console),
        Command::Soak(arguments) => measure::soak(&arguments, console),
        Command::Limit(arguments) => measure::limit(&arguments, console),
        Command::Record(arguments) => record::record(&arguments),
        Command::Tune(arguments) => measure::tune(&arguments, console),
        Command::Estimate(arguments) => estimate::estimate(&arguments, console),
        Command::Act(arguments) => measure::act(*arguments, console),
        Command::ScenarioTurn => measure::scenario_turn(console),
        Command::Report(arguments) => review::report(&arguments, console),
        Command::Check(arguments) => review::check(&arguments, console),
        Command::Compare(arguments) => review::compare(&arguments, console),
        Command::Models { device, json } => tools::models(&device, json, console),
        Command::Devices { check, small, device, json } => {
            devices::devices(device.as_deref(), check, small, json, console)
        }
        Command::Init { file } => tools::init(&file, console),
        Command::Schema { kind } => tools::schema(kind, console),
        Command::Completions { shell } => tools::completions(shell, console),
    }
}

fn announce(out: &Path, console: &Console) {
    console.notice(&format!("Wrote {}", out.join("reports/report.html").display()));
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn refuse_another_runs_folder(out: &Path, own: Option<&Path>) -> Result<()> {
    let is_taken = Folder::open(out)?.contents().is_some();
    ensure!(
        !is_taken || own.is_some_and(|own| is_same(own, out)),
        "{} contains another run, whose reports this would overwrite; choose another --out",
        out.display()
    );
    Ok(())
}
