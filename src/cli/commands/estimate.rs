//! `estimate`: which devices will do, before any is measured.

use anyhow::Result;

use super::{announce, refuse_another_runs_folder};
use crate::cli::Exit;
use crate::cli::console::Console;
use crate::cli::flags::EstimateArgs;
use crate::report;
use crate::run::default_folder;
use crate::settings::{Layered, Settings};

pub fn estimate(arguments: &EstimateArgs, console: &Console) -> Result<Exit> {
    let mut settings = Settings::defaults();
    settings.policy.model.clone_from(&arguments.model);
    settings.policy.shapes = arguments.shapes.clone();
    settings.verdict.control = arguments.control;
    let out = arguments.out.clone().unwrap_or_else(|| default_folder("estimate"));
    refuse_another_runs_folder(&out, None)?;
    let estimate = crate::estimate::estimate(&settings, &arguments.options)?;
    report::estimate_files(&estimate)?.write(&out)?;
    announce(&out, console);
    console.show(&report::estimate_page(&estimate), &estimate, arguments.json)?;
    Ok(Exit::Done)
}
