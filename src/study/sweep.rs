//! Measures a sweep into its run folder, from the start or from where it stopped.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};

use super::Session;
use super::recording::{Recorder, record};
use crate::analysis::check_reference;
use crate::measure::{Pace, Planned};
use crate::run::{self, Claim};
use crate::schema::*;
use crate::workload::Inputs;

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
    crate::policy::check(&settings.policy_request().settings)?;
    check_reference(&settings.workload.variants(), &settings.verdict)?;
    let claim = Claim::take(folder, resume)?;
    ensure!(
        !run::is_soak(folder),
        "{} holds a soak, which cannot be resumed; choose another --out",
        folder.display()
    );
    ensure!(!run::is_recording(folder), "{} holds a recorded loop; choose another --out", folder.display());
    refuse_changes(settings, folder)?;
    if resume && allowance.samples.is_none() && !run::holds_run(folder) {
        progress.notice(&format!("There is no run to resume in {}, so this starts one.", folder.display()));
    }
    let mut session =
        Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
    measure(&mut session, settings, &claim, allowance, progress)
}

/// A run in `folder` can go on only with the settings that it began with.
pub fn refuse_changes(settings: &Settings, folder: &Path) -> Result<()> {
    if !run::holds_run(folder) {
        return Ok(());
    }
    let changes = Settings::defaults().with(&run::read_manifest(folder)?.settings)?.differences(settings);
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
    let (workload, mut manifest) = session.plan(settings)?;
    let Manifest { load_time_ms, resident_memory, .. } = manifest;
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
    let measure_the_rest = |recorder: &mut Recorder, plan: &[Planned], manifest: &mut Manifest| {
        let started_unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        if let Some(first) = plan.iter().find(|planned| planned.phase == Phase::Measure) {
            manifest.rounds.push(Round {
                first_sample: first.sample,
                started_unix_ms,
                load_time_ms,
                resident_memory,
            });
        }
        drive(recorder, plan, settings, allowance).with_context(|| {
            let folder = folder.display();
            format!(
                "the run stopped; once that is mended, go on with `vlaprof run --resume --out {folder}`, \
                 or start again if it needs other flags"
            )
        })
    };
    record(&mut *session.policy, (workload, manifest), settings, folder, progress, measure_the_rest)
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
    recorder: &mut Recorder,
    plan: &[Planned],
    settings: &Settings,
    allowance: Allowance,
) -> Result<RunStatus> {
    let (began, progress) = (Instant::now(), recorder.progress);
    let mut pace = settings.workload.paced.then_some(Pace::new(&settings.verdict.control_loop()?));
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
            if !recorder.step(planned, due)? {
                return Ok(RunStatus::Interrupted);
            }
        }
    }
    recorder.complete()
}
