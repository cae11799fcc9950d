//! Lets a Python policy look for what makes it slow. This happens after the measured calls, and changes none of them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use vlaprof_engine::Progress;
use vlaprof_verdict::stats::median;

use super::Session;
use crate::analysis::watched_s;
use crate::policy::Diagnosis;
use crate::run;
use crate::settings::Settings;
use crate::text::escape::excerpt;
use crate::text::secrets::scrub;

const MOST_SHARE_OF_THE_RUN: f64 = 0.1;

pub fn add_to_run(
    session: &mut Session,
    settings: &Settings,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    progress.notice("Looking for causes, in a few more calls...");
    let Diagnosis { mut causes, failure } = diagnose(session, settings, folder, progress)
        .unwrap_or_else(|error| Diagnosis { causes: Vec::new(), failure: Some(format!("{error:#}")) });
    for cause in &mut causes {
        for text in [&mut cause.message].into_iter().chain(&mut cause.location) {
            *text = scrub(text).into_owned();
        }
    }
    let mut manifest = run::read_manifest(folder)?;
    manifest.diagnosis = Some(causes);
    manifest.notes.extend(failure.map(|error| {
        let error = excerpt(scrub(&error).lines().next().unwrap_or_default(), 300);
        format!("The search for causes stopped early, which changes no figure. Its error was: {error}")
    }));
    run::write_manifest(folder, &manifest)
}

/// In the slowest variant.
fn diagnose(
    session: &mut Session,
    settings: &Settings,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Diagnosis> {
    let (workload, _) = session.plan(settings)?;
    let timings = run::load_timings(folder)?;
    let (steps, rows) = (&timings.steps, timings.steps.measured(0..timings.steps.len()));
    let medians_ms = workload.variants.iter().enumerate().filter_map(|(index, variant)| {
        let own_rows = rows.iter().filter(|&&row| steps.variant_id(row) == variant.plan.id);
        Some((index, median(own_rows.filter_map(|&row| steps.latency_ms(row)))?))
    });
    let Some((variant, usual_ms)) = medians_ms.max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return Ok(Diagnosis::default());
    };
    session.policy.prepare(&workload.variants[variant].plan).map_err(|failure| anyhow!(failure.message))?;
    let most_time = Duration::from_secs_f64(MOST_SHARE_OF_THE_RUN * watched_s(&timings));
    session.policy.diagnose(&workload.observation(0, variant), usual_ms, most_time, progress)
}
