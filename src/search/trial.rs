//! One trial of a search: what it is to measure, and its record from its folder.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use vlaprof_verdict::Verdict;
use vlaprof_verdict::watch::WATCH_S;

use super::Trial;
use crate::analysis::Summary;
use crate::report::{self, Look};
use crate::review::{Review, review_folder};
use crate::run::{Folder, Manifest, RunStatus};
use crate::settings::Settings;
use crate::soak;
use crate::steps::{Field, Phase, Steps};

pub struct Plan {
    /// The name of the trial's folder.
    pub name: String,
    pub settings: Settings,
    /// Its record, as yet without results.
    pub trial: Trial,
    /// It stops at a clear fail, and is not watched for a whole minute.
    pub is_short: bool,
    /// How long a soak must last to be of full length.
    pub full_soak_s: f64,
}

impl Plan {
    /// A short run may fall between two stalls, so the answer is measured again at full length.
    pub fn into_confirmation(self) -> Self {
        Self {
            name: format!("confirmation-{}", self.name.trim_start_matches("trial-")),
            trial: Trial { is_confirmation: true, ..self.trial },
            is_short: false,
            ..self
        }
    }

    /// Also writes the trial's own report. `None` unless the folder contains all that this plan asks for.
    pub fn read_finished(&self, folder: &Path) -> Result<Option<Trial>> {
        let trial = Trial { folder: folder.to_owned(), ..self.trial.clone() };
        let found = match Folder::open(folder)? {
            Folder::Sweep(manifest) if manifest.status.is_finished() => Some(read_sweep(trial, &manifest)?),
            found if found.is_soak() => read_soak(trial, self.full_soak_s)?,
            _ => None,
        };
        Ok(found.filter(|trial| self.is_short || trial.is_full_length || trial.verdict == Verdict::Fail))
    }

    /// A resumed search reads its earlier trials, which must still be of the same policy on the same machine.
    pub fn refuse_another_experiment(trial: &Trial, earlier: &[Trial]) -> Result<()> {
        let (Some(policy), Some(cpu)) = (&trial.policy, trial.cpu()) else { return Ok(()) };
        let mut of_this_model = earlier
            .iter()
            .filter_map(|trial| trial.policy.as_ref())
            .filter(|other| other.model == policy.model);
        ensure!(
            of_this_model.all(|other| other.revision == policy.revision),
            "{} has changed since this search began; restore it, or start again with another --out",
            policy.model
        );
        let this_cpu = crate::measure::environment(policy).cpu;
        ensure!(
            *cpu == this_cpu,
            "this search began on {cpu}, and this is {this_cpu}; start again with another --out"
        );
        Ok(())
    }
}

fn read_sweep(trial: Trial, manifest: &Manifest) -> Result<Trial> {
    let Review { analysis, timings } = review_folder(&trial.folder)?;
    report::run_files(&analysis, Look::default())?.write(&trial.folder)?;
    let (rows, steps) = (&analysis.summary.variants, analysis.rows.len());
    let was_watched =
        manifest.settings.workload.samples.is_some() || analysis.summary.watched_s >= Some(WATCH_S);
    let trial = Trial {
        is_full_length: analysis.summary.status == Some(RunStatus::Complete) && was_watched,
        verdict_reason: analysis.summary.reason(),
        steps,
        warm_up_steps: timings.map_or(0, |timings| warm_up_steps(&timings.steps)),
        e2e_ms_median: rows.iter().filter_map(|row| row.median(Field::E2eMs)).reduce(f64::max),
        e2e_ms_pooled_p95: rows.iter().filter_map(|row| row.e2e_ms_pooled_p95).reduce(f64::max),
        ..trial
    };
    Ok(with_summary(trial, analysis.summary))
}

fn warm_up_steps(steps: &Steps) -> usize {
    (0..steps.len()).filter(|&row| steps.phase(row) == Phase::Warmup).count()
}

fn read_soak(trial: Trial, full_s: f64) -> Result<Option<Trial>> {
    let Some(soak) = soak::finished(&trial.folder) else { return Ok(None) };
    let has_ended = matches!(soak.sweep.status, Some(RunStatus::Complete | RunStatus::Safeguard));
    report::soak_files(&soak, Look::default())?.write(&trial.folder)?;
    let calls_of_a_full_soak = soak::calls_within(Duration::from_secs_f64(full_s), &soak.sweep.control_loop);
    let trial = Trial {
        is_full_length: has_ended && soak.calls_due >= calls_of_a_full_soak,
        verdict_reason: soak.verdict_reason,
        steps: soak.calls_due as usize,
        e2e_ms_median: soak.e2e_ms_pooled_p50,
        e2e_ms_pooled_p95: soak.e2e_ms_pooled_p95,
        queue_ms: soak.shared_server.and_then(|shared| shared.queue_ms),
        ..trial
    };
    Ok(Some(with_summary(trial, soak.sweep)))
}

fn with_summary(trial: Trial, summary: Summary) -> Trial {
    Trial {
        verdict: summary.verdict,
        watched_s: summary.watched_s,
        budget_ms: Some(summary.budget_ms),
        target_hz: Some(summary.target_control_hz),
        miss_rate: summary.variants.iter().filter_map(|row| row.miss_rate).reduce(f64::max),
        link: summary.link,
        created_utc: summary.created_utc,
        environment: summary.environment,
        policy: summary.policy,
        warnings: summary.warnings,
        accepted: summary.accepted,
        ..trial
    }
}
