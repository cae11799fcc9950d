//! Finds the longest instruction that holds the rate, by bisection with fresh measurements.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Session;
use super::review::review_folder;
use super::sweep::{self, Allowance};
use crate::run::Claim;
use crate::schema::*;
use crate::workload::Inputs;
use crate::{judge, report};

/// Searches from the shortest to the longest of the lengths. Each probe is a run folder of its own.
pub fn search(
    settings: &Settings,
    folder: &Path,
    options: &SearchOptions,
    time_limit: Option<Duration>,
    progress: &dyn Progress,
) -> Result<LimitReport> {
    settings.validate()?;
    ensure!(
        settings.workload.sweep.is_none(),
        "limit searches instruction lengths; for another axis, use `run --sweep`"
    );
    // A probe's prompts may differ by a token or two, and each such length adds a warm-up step.
    let probe_steps = settings.workload.samples * settings.workload.repeats
        + settings.workload.warmup
        + if settings.workload.warmup > 0 { 2.min(settings.workload.samples - 1) } else { 0 };
    ensure!(
        options.max_steps >= probe_steps,
        "one probe takes up to {probe_steps} steps; raise --max-steps, or lower --samples or --repeats"
    );
    let _claim = Claim::take_for(folder, "limit.json")?;
    let mut session =
        Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
    let (shortest, longest) = settings.workload.lengths.range();
    let probe_settings = |tokens: u32| {
        let mut probe = settings.clone();
        probe.workload.lengths = Lengths::single(tokens);
        probe.verdict.reference = None;
        probe
    };
    let (_, manifest) = session.plan(&probe_settings(longest))?;

    let control = settings.verdict.control_loop()?;
    let mut found = LimitReport::new((shortest, longest), &control, options.max_steps, manifest.policy);
    let began = Instant::now();
    while let Some(tokens) = next_length(&found, options.resolution) {
        let time = time_limit.map(|time| time.saturating_sub(began.elapsed()));
        if found.steps_used + probe_steps > options.max_steps || time.is_some_and(|time| time.is_zero()) {
            found.stopped_early = true;
            break;
        }
        let claim = Claim::take(&folder.join(length_variant_id(tokens.into())), false)?;
        if sweep::measure(
            &mut session,
            &probe_settings(tokens),
            &claim,
            Allowance { time, samples: None },
            progress,
        )? != RunStatus::Complete
        {
            found.stopped_early = true;
            break;
        }
        let review = review_folder(claim.folder())?;
        report::write_run(&review.analysis, claim.folder())?;
        found.add(tokens, &review.analysis.summary, review.timings.map_or(0, |timings| timings.steps.len()));
        judge::search::conclude(&mut found);
        progress.notice(&format!("{tokens} tokens: {}", review.analysis.summary.verdict.name()));
    }
    report::write_limit(&found, folder)?;
    Ok(found)
}

/// The ends first, then the middle of what lies between a pass and a length not shown to pass.
fn next_length(found: &LimitReport, resolution_tokens: u32) -> Option<u32> {
    let [shortest, longest] = found.searched_lengths;
    match (found.max_passing_length, found.shortest_not_passing()) {
        (None, None) => Some(shortest),
        (None, Some(_)) => None,
        (Some(passing), None) => (passing < longest).then_some(longest),
        (Some(passing), Some(beyond)) => {
            (beyond - passing > resolution_tokens.max(1)).then_some(passing.midpoint(beyond))
        }
    }
}
