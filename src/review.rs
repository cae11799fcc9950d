//! Analyses timings that are already on disk.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use vlaprof_engine::{Progress, Silent};
use vlaprof_logs::TableOptions;
use vlaprof_verdict::Mode;

use crate::analysis::link::LinkOptions;
use crate::analysis::{self, Analysis, Depth, Summary};
use crate::import::{self, Source};
use crate::lerobot::LeRobotPolicy;
use crate::run;
use crate::settings::{Given, Layered, VerdictSettings};
use crate::steps::Timings;
use crate::text::number::counted;

pub struct Review {
    pub analysis: Analysis,
    /// Absent when only a summary was given.
    pub timings: Option<Timings>,
}

/// `flags` override what the run or the summary was made with, which overrides the defaults.
pub fn review(
    path: &Path,
    table: &TableOptions,
    flags: &Given<VerdictSettings>,
    depth: Depth,
    progress: &dyn Progress,
) -> Result<Review> {
    match load(path, table, progress)? {
        Source::Timings(timings) => {
            let settings = settings_for(&timings, flags, progress)?;
            let mut analysis = analysis::analyse(&timings, &settings, depth)?;
            if let Some(manifest) = timings.manifest.as_ref().filter(|_| depth == Depth::Full) {
                analysis.summary.against_estimate = crate::estimate::place_run(&analysis.summary, manifest);
            }
            // That command would measure the run, and not choose among its rows.
            analysis.summary.command.take_if(|_| table.reshapes() || table.skip > 0 || table.calls_only);
            analysis.summary.log_name = path.file_name().map(|name| name.to_string_lossy().into_owned());
            Ok(Review { analysis, timings: Some(*timings) })
        }
        Source::Summary(summary) => {
            if flags.keys().contains_key("quantiles") {
                progress.notice("--quantiles does not change a summary, because it contains no calls.");
            }
            let settings = layered(&judged_with(&summary), flags, None, progress)?;
            Ok(Review { analysis: analysis::recheck(*summary, &settings)?, timings: None })
        }
    }
}

/// Like [`review`], as if the calls had also crossed a link.
pub fn review_over_link(
    path: &Path,
    table: &TableOptions,
    flags: &Given<VerdictSettings>,
    link: &LinkOptions,
    progress: &dyn Progress,
) -> Result<Review> {
    let pings = link.link_ping.as_deref().map(vlaprof_logs::read_pings).transpose()?;
    let Source::Timings(measured) = load(path, table, progress)? else {
        bail!("a link's delay is added to each call, and a summary contains no calls; give the run folder")
    };
    let settings = settings_for(&measured, flags, progress)?;
    let (analysis, timings) = analysis::analyse_over_link(&measured, link, pings.as_ref(), &settings)?;
    Ok(Review { analysis, timings: Some(timings) })
}

fn settings_for(
    timings: &Timings,
    flags: &Given<VerdictSettings>,
    progress: &dyn Progress,
) -> Result<VerdictSettings> {
    let stored = timings
        .manifest
        .as_ref()
        .map_or_else(VerdictSettings::defaults, |manifest| manifest.settings.verdict.clone());
    let settings = layered(&stored, flags, timings.lerobot(), progress)?;
    ensure!(
        timings.recording().is_none() || settings.control.resolved().mode == Mode::Step,
        "a recorded loop is judged by its real ticks, so no execution mode is simulated; drop --mode or --inference-type"
    );
    Ok(settings)
}

fn layered(
    stored: &VerdictSettings,
    flags: &Given<VerdictSettings>,
    lerobot: Option<&LeRobotPolicy>,
    progress: &dyn Progress,
) -> Result<VerdictSettings> {
    let settings = flags.over(stored)?;
    // In LeRobot's table, some row uses each of these.
    let has_rows = lerobot.is_some_and(|lerobot| lerobot.judged_type(&settings.control).is_some());
    let used_by = [
        ("threshold", &[Mode::Async][..]),
        ("horizon", &[Mode::Rtc]),
        ("refill_s", &[Mode::Lerobot]),
        ("queue_threshold", &[]),
        ("max_pause_ms", &[Mode::Sync]),
        ("slack_ticks", &[Mode::Async, Mode::Rtc, Mode::Lerobot]),
    ];
    for (key, _) in used_by.iter().filter(|(key, modes)| {
        !has_rows && flags.keys().contains_key(*key) && !modes.contains(&settings.control.mode)
    }) {
        progress.notice(&format!("--{} does not change the budget in this --mode.", key.replace('_', "-")));
    }
    settings.validate().map(|()| settings)
}

fn load(path: &Path, table: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    let mut source = match run::folder_of(path) {
        Some(folder) => load_folder(folder, table)?.into(),
        None => import::read(path, table, progress)?,
    };
    if let Source::Timings(timings) = &mut source
        && table.skip > 0
    {
        let calls = timings.steps.len();
        ensure!(table.skip < calls, "--skip {} leaves none of the {calls} calls; lower it", table.skip);
        timings.steps.mark_warm_up(table.skip)?;
        timings.notes.push(format!("The first {} count as warm-up.", counted(table.skip, "call")));
    }
    Ok(source)
}

/// With flags that choose rows or columns, its `samples.csv` is read like any other table.
fn load_folder(folder: &Path, table: &TableOptions) -> Result<Timings> {
    table.refuse_topics()?;
    let mut timings = run::load_timings(folder)?;
    let is_read_as_a_table = table.reshapes() || table.calls_only;
    ensure!(
        timings.recording().is_none() || !is_read_as_a_table,
        "a recorded loop is judged as a whole, and only --skip applies; to choose among its rows, copy its \
         samples.csv elsewhere and check that"
    );
    if table.explain {
        timings.explanation = "vlaprof wrote this folder, so nothing in it is guessed.\n\n".into();
    }
    if is_read_as_a_table
        && let Source::Timings(reshaped) = import::read(&folder.join(run::SAMPLES), table, &Silent)?
    {
        (timings.steps, timings.explanation) = (reshaped.steps, reshaped.explanation);
    }
    Ok(timings)
}

/// A run folder, as it was made.
pub fn review_folder(folder: &Path) -> Result<Review> {
    review(folder, &TableOptions::default(), &Given::nothing(), Depth::Full, &Silent)
}

/// The settings that a summary states. Another tool's may state only the rate.
fn judged_with(summary: &Summary) -> VerdictSettings {
    let mut stated = VerdictSettings::defaults();
    if summary.control_loop.target_hz > 0.0 {
        stated.control = summary.control_loop;
        stated.max_latency_ms = summary.max_latency_ms;
    } else if summary.target_control_hz > 0.0 {
        stated.control.target_hz = summary.target_control_hz;
    }
    stated
}
