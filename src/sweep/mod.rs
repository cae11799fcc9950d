//! Measures a sweep into its run folder, from the start or from where it stopped.

mod baton;
mod defaults;
mod diagnosis;
mod driver;
pub mod forecast;
mod layers;
mod memory;
pub mod same_code;
mod session;
pub mod stepper;
pub mod together;
pub mod turn;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Progress;
use vlaprof_verdict::Mode;
use vlaprof_verdict::lerobot::DEFAULT_REFILL_S;
use vlaprof_verdict::watch::Watch;

use self::driver::Driver;
pub use self::driver::StopAt;
use self::same_code::refuse_changed_code;
pub use self::session::{Session, set_threads};
use self::stepper::{Stepper, record};
use crate::analysis::check_reference;
use crate::measure::{Environment, Order, raise_cpu_limits};
use crate::policy::PolicyKind;
use crate::report;
use crate::run::{self, Folder, FolderLock, Manifest, Resumable, Round, RunStatus};
use crate::settings::Settings;
use crate::workload::Inputs;

/// Marks an error after which the job can be resumed. Only the command knows how, so it adds that advice.
#[derive(Debug)]
pub struct Stopped(pub String);

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
#[command(next_help_heading = "The run")]
pub struct SweepOptions {
    /// Load and warm up, print the number of calls and their expected time, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Stop as soon as a fail is clear. A pass always takes the whole run
    #[arg(long)]
    pub until_settled: bool,
    /// After the run, time each module and operation of each stage, in separate calls
    #[arg(long)]
    pub layers: bool,
    /// Skip the calls after the run that look for what makes a Python policy slow, and for each variant's memory
    #[arg(long)]
    pub no_diagnosis: bool,
}

/// The calls that follow the measured ones.
#[derive(Clone, Copy)]
pub struct ExtraCalls {
    pub layers: bool,
    pub diagnosis: bool,
    /// Those that measure each variant's memory, for a Python policy. The engine always gets them.
    pub memory: bool,
}

/// A virtual machine's threads may share a core for a whole second, so probes must lie further apart than that.
const TIME_BETWEEN_PROBES: Duration = Duration::from_secs(2);

const RESUMED: &str = "The run was stopped and resumed, so its calls come from more than one process.";

/// Everything that can be wrong without a model is checked before one loads.
pub fn check(settings: &Settings, until_settled: bool, wants_layers: bool) -> Result<()> {
    let kind = settings.check()?;
    ensure!(
        !(until_settled && settings.workload.paced),
        "--until-settled pauses to compute the verdict, which would break the schedule of --paced; drop one"
    );
    ensure!(
        !(wants_layers && kind.is_server()),
        "--layers cannot see inside a server; load its model with lerobot:, transformers: or python:"
    );
    check_reference(&settings.workload.variants(), &settings.verdict)
}

pub fn run(
    settings: &Settings,
    folder: &Path,
    resume: bool,
    stop_at: StopAt,
    extra: ExtraCalls,
    progress: &dyn Progress,
) -> Result<RunStatus> {
    let settings = &if resume { with_stored_defaults(settings, folder)? } else { settings.clone() };
    check(settings, stop_at.until_settled, extra.layers)?;
    refuse_changed_code_of(settings, folder)?;
    let lock = FolderLock::take(folder, resume.then_some(Resumable::Run))?;
    refuse_changes(settings, folder)?;
    report::Kind::Run.check_folder(folder)?;
    if resume && !stop_at.is_part_of_a_job() && stored_settings(folder)?.is_none() {
        progress.notice(&format!("There is no run to resume in {}, so this starts one.", folder.display()));
    }
    let mut session =
        Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
    let mut settings = session.without_cut_lengths(settings)?;
    check_reference(&settings.workload.variants(), &settings.verdict)
        .context("the lengths that the model would cut are left out, unless --lengths names them")?;
    if settings.workload.paced {
        settings = session.with_chunk(&settings)?;
    }
    let was_finished = Folder::open(folder)?.manifest().is_some_and(|manifest| manifest.status.is_finished());
    let status = measure(&mut session, &settings, &lock, stop_at, progress)?;
    // This comes first, because the other extra calls load tools that stay in memory.
    let wants_memory = extra.memory || settings.check()? == PolicyKind::BuiltIn;
    if wants_memory && status.is_finished() && !was_finished && settings.workload.variants().len() > 1 {
        memory::add_to_run(&mut session, &settings, folder, progress)?;
    }
    if extra.layers && status.is_finished() {
        layers::add_to_run(&mut session, &settings, folder, progress)?;
    }
    // A process that made no call is cold, and would show other causes than the run had.
    let can_diagnose = status.is_finished() && !was_finished && settings.check()?.runs_in_python();
    if extra.diagnosis && can_diagnose && !progress.interrupted() {
        diagnosis::add_to_run(&mut session, &settings, folder, progress)?;
    }
    Ok(status)
}

/// The settings of the run in `folder`, if there is one.
pub fn stored_settings(folder: &Path) -> Result<Option<Settings>> {
    Ok(Folder::open(folder)?.manifest().map(|manifest| manifest.settings))
}

/// A run in `folder` keeps the defaults that came from its model when it began.
fn with_stored_defaults(settings: &Settings, folder: &Path) -> Result<Settings> {
    let mut settings = settings.clone();
    if let Some(stored) = stored_settings(folder)? {
        if std::mem::take(&mut settings.workload.leaves_out_cut_lengths) {
            settings.workload.lengths = stored.workload.lengths;
        }
        settings.workload.samples = settings.workload.samples.or(stored.workload.samples);
        let (control, began_with) = (&mut settings.verdict.control, stored.verdict.control);
        if control.mode == Mode::Auto && began_with.mode == Mode::Step {
            control.mode = Mode::Step;
        }
        if control.refill_s.is_none() && began_with.refill_s == Some(DEFAULT_REFILL_S) {
            control.refill_s = began_with.refill_s;
        }
        if stored.workload.paced {
            control.inference_type = control.inference_type.or(began_with.inference_type);
        }
        if settings.verdict.lacks_its_chunk() {
            settings.verdict.control.chunk = began_with.chunk;
        }
    }
    Ok(settings)
}

/// It comes before any advice to resume, which could not help. A run of another model has its own refusal.
pub fn refuse_changed_code_of(settings: &Settings, folder: &Path) -> Result<()> {
    match stored_settings(folder)? {
        Some(stored) if stored.policy.model == settings.policy.model => {
            refuse_changed_code(&settings.policy.model, folder)
        }
        _ => Ok(()),
    }
}

/// A run in `folder` can go on only with the settings that it began with.
pub fn refuse_changes(settings: &Settings, folder: &Path) -> Result<()> {
    let Some(stored) = stored_settings(folder)?.filter(|_| !run::may_start_again(folder)) else {
        return Ok(());
    };
    let changes = stored.differences(&with_stored_defaults(settings, folder)?);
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
    lock: &FolderLock,
    stop_at: StopAt,
    progress: &dyn Progress,
) -> Result<RunStatus> {
    let folder = lock.folder();
    let (workload, mut manifest) = session.plan(settings)?;
    let Manifest { load_time_ms, resident_memory, .. } = manifest;
    let round = Round {
        first_sample: 0,
        started_unix_ms: 0,
        load_time_ms,
        resident_memory,
        together: stop_at.together,
    };
    // Until the policy has loaded, its settings stay in the folder for another --resume.
    run::remove_if_unmeasured(folder)?;
    if let Some(mut earlier) = Folder::open(folder)?.manifest() {
        check_same_experiment(&earlier, &manifest)
            .with_context(|| format!("cannot resume {}", folder.display()))?;
        if stop_at.until_settled && earlier.status == RunStatus::Settled {
            return Ok(RunStatus::Settled);
        }
        // If the commit has changed, not all of the run's calls come from the commit that it names.
        if earlier.source_commit.is_some()
            && (earlier.source_commit != manifest.source_commit || manifest.source_is_modified == Some(true))
        {
            earlier.source_is_modified = Some(true);
        }
        if earlier.host != manifest.host {
            let host = manifest.host.as_deref().unwrap_or("an unnamed host");
            earlier
                .notes
                .push(format!("The run was resumed on {host}, so its calls come from more than one host."));
            earlier.notes.dedup();
        }
        let is_next_round = stop_at.round.is_some() && earlier.status == RunStatus::TimeLimit;
        if earlier.status != RunStatus::Complete
            && !is_next_round
            && !earlier.notes.iter().any(|note| note == RESUMED)
        {
            earlier.notes.push(RESUMED.into());
        }
        manifest = Manifest { status: RunStatus::Running, ..earlier };
    }
    manifest
        .watch
        .get_or_insert(Watch { planned_samples: settings.workload.first_samples(), ..Watch::default() });
    let measure_the_rest = |stepper: &mut Stepper, order: Order| {
        let began = Instant::now();
        let outcome = Driver::new(stepper, order, settings, stop_at, folder)?.drive(round);
        if let Some(limits) = &mut stepper.manifest.device_limits
            && began.elapsed() >= TIME_BETWEEN_PROBES
        {
            raise_cpu_limits(limits, settings.policy.asked_precision());
        }
        // A scenario or a search's trial is resumed through its own command, and a function cannot be resumed.
        if stop_at.is_part_of_a_job() || settings.check()? == PolicyKind::Function {
            return outcome;
        }
        outcome.context(Stopped("the run stopped".into()))
    };
    record(&mut *session.policy, (workload, manifest), settings, folder, progress, measure_the_rest)
}

/// Timings from another workload, model or machine must not be pooled with those already there.
fn check_same_experiment(earlier: &Manifest, now: &Manifest) -> Result<()> {
    let machine = |manifest: &Manifest| {
        let Environment { cpu, threads, gpu, build_profile, tool_version, .. } = &manifest.environment;
        // A policy's file chooses its own threads, and tells them only once it has been called.
        let threads = threads.filter(|_| manifest.policy.family != "python");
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
    if let (Some(began), Some(present)) = (&earlier.policy.cpu_instructions, &now.policy.cpu_instructions) {
        ensure!(
            began == present,
            "it began with {began}, and would continue with {present}; start a new run"
        );
    }
    let power_mode = |manifest: &Manifest| manifest.environment.jetson.as_ref()?.power_mode.clone();
    if let (Some(began), Some(present)) = (power_mode(earlier), power_mode(now)) {
        ensure!(
            began == present,
            "it began in the power mode {began}, and this is {present}; start a new run"
        );
    }
    let choices = earlier.policy.kernel_choices.iter().zip(&now.policy.kernel_choices);
    for (began, present) in choices {
        ensure!(
            began.chosen == present.chosen,
            "it began with the kernel \"{}\" for {} {}, and would continue with \"{}\"; start a new run",
            began.chosen,
            began.kernel,
            began.sizes,
            present.chosen
        );
    }
    ensure!(
        machine(earlier) == machine(now),
        "it began on {}, and this is {}; start a new run",
        machine(earlier),
        machine(now)
    );
    Ok(())
}
