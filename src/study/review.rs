//! Analyses timings that are already on disk.

use std::path::Path;

use anyhow::Result;

use crate::analysis;
use crate::import::{self, Source, TableOptions};
use crate::run;
use crate::schema::*;

pub struct Review {
    pub analysis: Analysis,
    /// Absent when only a summary was given.
    pub timings: Option<Timings>,
}

/// `flags` override what the run or the summary was made with, which overrides the defaults.
pub fn review(
    path: &Path,
    table: &TableOptions,
    flags: &Overrides,
    progress: &dyn Progress,
) -> Result<Review> {
    let layered = |stored: &Overrides| {
        let settings = Settings::defaults().with(stored)?.verdict.with(flags)?;
        let used_by = [
            ("threshold", &[Mode::Async][..]),
            ("horizon", &[Mode::Rtc]),
            ("max_pause_ms", &[Mode::Sync]),
            ("slack_ticks", &[Mode::Async, Mode::Rtc]),
        ];
        for (key, _) in
            used_by.iter().filter(|(key, modes)| flags.contains_key(*key) && !modes.contains(&settings.mode))
        {
            progress
                .notice(&format!("--{} does not change the budget in this --mode.", key.replace('_', "-")));
        }
        settings.validate().map(|()| settings)
    };
    match load(path, table, progress)? {
        Source::Timings(timings) => {
            let settings = layered(
                &timings.manifest.as_ref().map(|manifest| manifest.settings.clone()).unwrap_or_default(),
            )?;
            Ok(Review { analysis: analysis::analyse(&timings, &settings)?, timings: Some(*timings) })
        }
        Source::Summary(summary) => {
            let settings = layered(&judged_with(&summary)?)?;
            Ok(Review { analysis: analysis::recheck(*summary, &settings)?, timings: None })
        }
    }
}

fn load(path: &Path, table: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    let Some(folder) = run::folder_of(path) else { return import::read(path, table, progress) };
    let mut timings = run::load_timings(folder)?;
    if !table.map.is_empty() {
        timings.steps = import::read_steps(&folder.join(run::SAMPLES), table)?;
    }
    Ok(Source::Timings(Box::new(timings)))
}

/// A run folder, as it was made.
pub fn review_folder(folder: &Path) -> Result<Review> {
    review(folder, &TableOptions::default(), &Overrides::new(), &Silent)
}

/// The settings that a summary states. Another tool's may state only the rate.
fn judged_with(summary: &Summary) -> Result<Overrides> {
    let mut stated = Overrides::new();
    if summary.control_loop.target_hz > 0.0 {
        stated = serde_json::from_value(serde_json::to_value(summary.control_loop)?)?;
        stated.insert("max_latency_ms".into(), summary.max_latency_ms.into());
    } else if summary.target_control_hz > 0.0 {
        stated.insert("target_hz".into(), summary.target_control_hz.into());
    }
    Ok(stated)
}
