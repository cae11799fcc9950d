//! Measures a sweep into its run folder, from the start or from where it stopped.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::Session;
use crate::analysis::check_reference;
use crate::measure::{Harness, LoadWatch, Pace, Planned, resident_mb, schedule};
use crate::run::{self, Claim, RunWriter};
use crate::schema::*;
use crate::text::number::counted;
use crate::workload::Inputs;

/// After this many failures in a row, a policy that is lost or has never worked is given up.
const MOST_FAILURES_IN_A_ROW: usize = 5;

/// How far one go at a run may get.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// From the start of the warm-up; a step under way is finished.
    pub time: Option<Duration>,
    /// Stop before the sample of this number.
    pub samples: Option<usize>,
}

/// Everything that can be wrong without a model is checked before one loads.
pub fn run(
    settings: &Settings,
    folder: &Path,
    resume: bool,
    allowance: Allowance,
    progress: &dyn Progress,
) -> Result<RunStatus> {
    settings.validate()?;
    crate::policy::check(settings)?;
    check_reference(settings)?;
    let claim = Claim::take(folder, resume)?;
    ensure!(
        !super::soak::is_soak(folder),
        "{} holds a soak, which cannot be resumed; choose another --out",
        folder.display()
    );
    refuse_changes(settings, folder)?;
    let mut session = Session::open(Inputs::load(settings)?, settings, progress)?;
    measure(&mut session, settings, &claim, allowance, progress)
}

/// A run in `folder` can go on only with the settings that it began with.
pub fn refuse_changes(settings: &Settings, folder: &Path) -> Result<()> {
    if !run::holds_run(folder) {
        return Ok(());
    }
    let changes = Settings::default().with(&run::read_manifest(folder)?.settings)?.differences(settings);
    ensure!(
        changes.is_empty(),
        "cannot resume {} with changed settings: {}. Drop those flags, or start a new run with another --out",
        folder.display(),
        changes.join("; ")
    );
    Ok(())
}

pub fn measure(
    session: &mut Session,
    settings: &Settings,
    claim: &Claim,
    allowance: Allowance,
    progress: &dyn Progress,
) -> Result<RunStatus> {
    let folder = claim.folder();
    let (mut workload, mut manifest) = session.plan(settings)?;
    let load_time_ms = manifest.load_time_ms;
    if run::holds_run(folder) {
        let mut earlier = run::read_manifest(folder)?;
        // Mending a policy file is the usual step before resuming, so that is noted and not refused.
        if manifest.policy.family == "python" && earlier.policy.revision != manifest.policy.revision {
            earlier.notes.push(
                "The policy file was changed in the middle of this run, so its steps come from two versions."
                    .into(),
            );
            earlier.policy.revision.clone_from(&manifest.policy.revision);
        }
        check_same_experiment(&earlier, &manifest)
            .with_context(|| format!("cannot resume {}", folder.display()))?;
        manifest = Manifest { status: RunStatus::Running, ..earlier };
    }
    let (mut writer, done) = RunWriter::open(folder, &manifest)?;
    workload
        .variants
        .iter()
        .try_for_each(|variant| writer.write_variant(&variant.plan.id, &workload.describe(variant)))?;
    let plan = schedule(&workload, settings, &done);
    let started_unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let first_measured = plan.iter().find(|planned| planned.phase == Phase::Measure);
    manifest.rounds.extend(first_measured.map(|planned| Round {
        first_sample: planned.sample,
        started_unix_ms,
        load_time_ms,
    }));

    let load = LoadWatch::start(session.policy.info().location);
    let mut harness = Harness::new(&mut *session.policy, &mut workload, settings.seed, &done);
    let outcome = drive(&mut harness, &mut writer, &plan, settings, allowance, progress);
    progress.finish();
    manifest.status = *outcome.as_ref().unwrap_or(&RunStatus::Failed);
    manifest.other_busy_cores =
        [manifest.other_busy_cores, load.other_busy_cores(session.policy.info().location)]
            .into_iter()
            .flatten()
            .reduce(f64::max);
    if !plan.is_empty() {
        manifest.resident_memory.after_run_mb = resident_mb(session.policy.info().location);
    }
    let finished = writer.finish(&manifest);
    let status = outcome.with_context(|| {
        format!(
            "the run stopped; once that is mended, go on with `vlaprof run --resume --out {}`",
            folder.display()
        )
    })?;
    finished.map(|()| status)
}

/// Timings from another workload, model or machine must not be pooled with those already there.
fn check_same_experiment(earlier: &Manifest, now: &Manifest) -> Result<()> {
    let machine = |manifest: &Manifest| {
        let Environment { cpu, threads, gpu, build_profile, tool_version, .. } = &manifest.environment;
        format!(
            "{cpu}, {} threads, {}, vlaprof {tool_version} {build_profile}",
            threads.unwrap_or(0),
            gpu.as_deref().unwrap_or("no GPU")
        )
    };
    ensure!(
        earlier.workload_sha256 == now.workload_sha256,
        "its images, instructions or tokenizer have changed; restore them, or start a new run"
    );
    ensure!(
        (&earlier.policy.revision, earlier.policy.parameters)
            == (&now.policy.revision, now.policy.parameters),
        "the model has changed since it began; restore it, or start a new run"
    );
    ensure!(
        machine(earlier) == machine(now),
        "it began on {}, and this is {}; start a new run",
        machine(earlier),
        machine(now)
    );
    Ok(())
}

fn drive(
    harness: &mut Harness,
    writer: &mut RunWriter,
    plan: &[Planned],
    settings: &Settings,
    allowance: Allowance,
    progress: &dyn Progress,
) -> Result<RunStatus> {
    let (began, mut failures) = (Instant::now(), FailureCount::default());
    let mut pace = settings.paced.then_some(Pace::new(&ControlLoop::new(settings)?));
    for steps in plan.chunk_by(|a, b| a.phase == b.phase) {
        let is_measured = steps[0].phase == Phase::Measure;
        let is_allowed = |planned: &Planned| {
            !is_measured || allowance.samples.is_none_or(|samples| planned.sample < samples)
        };
        progress.begin(
            if is_measured { "Measuring" } else { "Warming up" },
            steps.partition_point(is_allowed) as u64,
            ProgressUnit::Steps,
        );
        for &planned in steps {
            if !is_allowed(&planned) || allowance.time.is_some_and(|time| began.elapsed() >= time) {
                return Ok(RunStatus::TimeLimit);
            }
            let due = pace.as_mut().filter(|_| is_measured).map(|pace| pace.approach_next(progress));
            if progress.interrupted() {
                return Ok(RunStatus::Interrupted);
            }
            let (row, outcome) = harness.step(planned, due);
            // Ctrl-C may reach a server in the same terminal too, and that is no failure of the policy.
            if outcome.is_err() && progress.interrupted() {
                return Ok(RunStatus::Interrupted);
            }
            writer.append(&row, outcome.as_ref().ok())?;
            failures.note(outcome.as_ref().err(), progress)?;
            progress.advance(1);
        }
    }
    failures.require_a_success()?;
    Ok(RunStatus::Complete)
}

#[derive(Default)]
pub struct FailureCount {
    in_a_row: usize,
    has_worked: bool,
    last_message: String,
    shown: usize,
}

impl FailureCount {
    /// Fails once going on would only record more failures.
    pub fn note(&mut self, failure: Option<&StepFailure>, progress: &dyn Progress) -> Result<()> {
        const MOST_SHOWN: usize = 3;
        let Some(failure) = failure else {
            (self.in_a_row, self.has_worked) = (0, true);
            return Ok(());
        };
        self.in_a_row += 1;
        if failure.message != self.last_message && self.shown < MOST_SHOWN {
            self.shown += 1;
            progress.notice(&format!("A step failed: {}", failure.message));
        }
        self.last_message.clone_from(&failure.message);
        if self.in_a_row >= MOST_FAILURES_IN_A_ROW && (failure.lost || !self.has_worked) {
            bail!("{} in a row failed, the last with: {}", counted(self.in_a_row, "step"), failure.message);
        }
        Ok(())
    }

    pub fn require_a_success(&self) -> Result<()> {
        ensure!(
            self.has_worked || self.in_a_row == 0,
            "every step failed, the last with: {}",
            self.last_message
        );
        Ok(())
    }
}
