//! `estimate`: which devices will do, before any is measured.

use anyhow::Result;

use super::{announce, refuse_another_runs_folder};
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::EstimateArgs;
use crate::report;
use crate::run::default_folder;

pub fn estimate(arguments: &EstimateArgs, console: &Console) -> Result<Exit> {
    let mut settings = arguments.shapes_and_budget.settings.clone();
    settings.policy.model.clone_from(&arguments.model);
    let out = arguments.out.clone().unwrap_or_else(|| default_folder("estimate"));
    refuse_another_runs_folder(&out, None)?;
    let estimate =
        crate::estimate::estimate(&settings, &arguments.options, &arguments.shapes_and_budget.typed)?;
    report::estimate_files(&estimate)?.write(&out)?;
    announce(&out, console);
    console.show(&report::estimate_page(&estimate), &estimate, arguments.json)?;
    Ok(Exit::Done)
}
