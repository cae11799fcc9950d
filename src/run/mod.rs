//! Timings on disk: run folders, tables from elsewhere, and lone summaries.

mod evidence;
mod folder;
mod line;
mod resources;
mod samples;
mod scenarios;
mod table;
mod writer;

use std::path::Path;

use anyhow::{Context, Result};

pub use self::evidence::read_evidence;
pub use self::folder::{holds_run, is_raw_data, read_manifest};
pub use self::resources::{ResourceLog, read_resources};
pub use self::scenarios::{read_scenarios, read_skip, scenario_folder, write_scenarios, write_skip};
pub use self::table::{TableOptions, TimeUnit};
pub use self::writer::{Claim, RunWriter};
use crate::schema::{Progress, Summary, Timings};

pub enum Source {
    Timings(Box<Timings>),
    Summary(Box<Summary>),
}

/// The run folder that `path` is, or is the `samples.csv` or `run.json` of.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let is_part = path.file_name().is_some_and(|name| name == folder::SAMPLES || name == folder::MANIFEST);
    let parent = path.parent().filter(|parent| is_part && parent.join(folder::MANIFEST).is_file());
    let parent = parent.map(|parent| if parent.as_os_str().is_empty() { Path::new(".") } else { parent });
    path.is_dir().then_some(path).or(parent)
}

/// Reads whatever `report` and `check` accept.
pub fn load(path: &Path, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    match folder_of(path) {
        Some(folder) => Ok(Source::Timings(Box::new(folder::read(folder, options)?))),
        None => table::read(path, options, progress),
    }
}

/// [`load`], for a path that is known to hold steps.
pub fn load_timings(path: &Path) -> Result<Timings> {
    let timings = match load(path, &TableOptions::default(), &crate::schema::Silent)? {
        Source::Timings(timings) => Some(*timings),
        Source::Summary(_) => None,
    };
    timings.with_context(|| {
        format!("{} is a summary; give the run folder or its per-call times", path.display())
    })
}
