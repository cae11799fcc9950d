//! Finds the longest instruction, or the most clients, that hold the rate, by bisection with fresh measurements.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::review::review_folder;
use super::sweep::{self, StopAt};
use super::{Session, soak};
use crate::run::FolderLock;
use crate::schema::*;
use crate::workload::Inputs;
use crate::{judge, report};

/// Each probe has a folder of its own.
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
        "limit searches instruction lengths or --clients; for another axis, use `run --sweep`"
    );
    let _lock = FolderLock::take_for_several(folder)?;
    let search = Search { settings, folder, options, time_limit, progress };
    let found = match options.clients {
        Some(clients) => search.over_clients(clients)?,
        None => search.over_lengths()?,
    };
    report::write_limit(&found, folder)?;
    Ok(found)
}

#[derive(Clone, Copy)]
struct Search<'a> {
    settings: &'a Settings,
    folder: &'a Path,
    options: &'a SearchOptions,
    time_limit: Option<Duration>,
    progress: &'a dyn Progress,
}

impl Search<'_> {
    fn refuse_beyond_max_steps(self, probe_steps: usize) -> Result<()> {
        ensure!(
            self.options.max_steps >= probe_steps,
            "one probe takes up to {probe_steps} steps; raise --max-steps, or lower --samples or --repeats"
        );
        Ok(())
    }

    fn over_lengths(self) -> Result<LimitReport> {
        let Self { settings, folder, options, progress, .. } = self;
        let WorkloadSettings { samples, repeats, warmup, .. } = settings.workload;
        // A probe's prompts may differ by a token or two, and each such length adds a warm-up step.
        let probe_steps = samples * repeats + warmup + if warmup > 0 { 2.min(samples - 1) } else { 0 };
        self.refuse_beyond_max_steps(probe_steps)?;
        let mut session =
            Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
        let settings = session.without_cut_lengths(settings)?;
        let settings = &session.with_chunk(&settings)?;
        let ends: [u32; 2] = settings.workload.lengths.range().into();
        let (_, manifest) = session.plan(&at_length(settings, ends[1]))?;
        let control = settings.verdict.control_loop()?;
        let found = LimitReport::new(LENGTH_AXIS, ends, &control, options.max_steps, manifest.policy);
        self.bisect(found, probe_steps, |tokens, time, found| {
            let lock = FolderLock::take(&folder.join(length_variant_id(tokens.into())), None)?;
            let stop_at = StopAt { time, samples: None, until_settled: !settings.workload.paced };
            let status =
                sweep::measure(&mut session, &at_length(settings, tokens), &lock, stop_at, progress)?;
            if status.is_finished() {
                let review = review_folder(lock.folder())?;
                report::write_run(&review.analysis, report::Look::Titled, lock.folder())?;
                let steps = review.timings.map_or(0, |timings| timings.steps.len());
                found.add_run(tokens, &review.analysis.summary, steps);
            }
            Ok(status)
        })
    }

    /// Every client sends the longest of the lengths.
    fn over_clients(self, clients: Clients) -> Result<LimitReport> {
        let Self { folder, options, progress, .. } = self;
        super::clients::refuse_other_policies(self.settings)?;
        let inputs = Inputs::load(&self.settings.workload, self.settings.verdict.seed)?;
        let settings = super::clients::completed(self.settings, inputs)?;
        let settings = at_length(&settings, settings.workload.lengths.range().1);
        let control = settings.verdict.control_loop()?;
        let usual_s = (settings.workload.samples * settings.workload.repeats) as f64
            * control.call_interval_ms()
            / 1000.0;
        let duration = options.duration.unwrap_or(Span(Duration::from_secs_f64(usual_s)));
        let probe_steps = soak::calls_within(duration.0, &control) as usize;
        self.refuse_beyond_max_steps(probe_steps)?;
        let policy = PolicyInfo { model: settings.policy.model.clone(), ..PolicyInfo::default() };
        let ends = [clients.fewest.unwrap_or(1), clients.most];
        let found = LimitReport::new(CLIENTS_AXIS, ends, &control, options.max_steps, policy);
        self.bisect(found, probe_steps, |count, time, found| {
            if time.is_some_and(|time| time < duration.0) {
                return Ok(RunStatus::TimeLimit);
            }
            let (folder, clients) =
                (folder.join(format!("clients-{count}")), Clients { fewest: None, most: count });
            let plan = SoakOptions { duration, clients: Some(clients), ..SoakOptions::defaults() };
            let outcome = super::clients::soak(&settings, &folder, &plan, progress);
            if progress.interrupted() {
                return Ok(RunStatus::Interrupted);
            }
            // A server that buckles under this many has failed, which is a result.
            let summary = match soak::review(&folder, &Overrides::new()) {
                Ok(summary) if outcome.is_ok() || summary.sweep.verdict == Verdict::Fail => summary,
                unusable => return outcome.and(unusable).map(|_| RunStatus::Failed),
            };
            report::write_soak(&summary, report::Look::Titled, &folder)?;
            found.add_soak(count, &summary);
            Ok(RunStatus::Complete)
        })
    }

    /// `probe` gets a value and the time left, and adds its result if it is complete.
    fn bisect(
        self,
        mut found: LimitReport,
        probe_steps: usize,
        mut probe: impl FnMut(u32, Option<Duration>, &mut LimitReport) -> Result<RunStatus>,
    ) -> Result<LimitReport> {
        let began = Instant::now();
        while let Some(value) = next_value(&found, self.options.resolution) {
            let time = self.time_limit.map(|time| time.saturating_sub(began.elapsed()));
            let is_spent = found.steps_used + probe_steps > self.options.max_steps
                || time.is_some_and(|time| time.is_zero());
            let status = if is_spent { Ok(RunStatus::TimeLimit) } else { probe(value, time, &mut found) };
            found.stopped_early = !status.as_ref().is_ok_and(|status| status.is_finished());
            if status.is_err() && !found.probes.is_empty() {
                report::write_limit(&found, self.folder)?;
                self.progress.notice(&format!("What the search had found is in {}.", self.folder.display()));
            }
            status?;
            let Some(last) = found.probes.last().filter(|_| !found.stopped_early) else { break };
            self.progress.notice(&format!("{}: {}", found.words(value), last.verdict.name()));
            judge::search::conclude(&mut found);
        }
        Ok(found)
    }
}

/// The ends first, then the middle of what lies between a pass and a value not shown to pass.
fn next_value(found: &LimitReport, resolution: u32) -> Option<u32> {
    let [least, most] = found.searched_values;
    match (found.max_passing_value, found.least_not_passing()) {
        (None, None) => Some(least),
        (None, Some(_)) => None,
        (Some(passing), None) => (passing < most).then_some(most),
        (Some(passing), Some(beyond)) => {
            (beyond - passing > resolution.max(1)).then_some(passing.midpoint(beyond))
        }
    }
}

fn at_length(settings: &Settings, tokens: u32) -> Settings {
    let mut probe = settings.clone();
    probe.workload.lengths = Lengths::single(tokens);
    probe.verdict.reference = None;
    probe
}
