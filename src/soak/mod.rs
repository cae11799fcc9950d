//! Drives a policy at its control rate for a long time.

pub mod clients;
pub mod figures;
pub mod shared_server;
mod summary;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::{Progress, ProgressUnit};
use vlaprof_verdict::{ControlLoop, Verdict};

use self::clients::Clients;
use self::figures::analyse_soak;
use self::shared_server::{RoundTrips, worst_client};
pub use self::summary::{ResourceExtremes, SoakSummary};
use crate::analysis::{Depth, analyse};
use crate::measure::{Order, Pacer, Planned, ResourceProbe, host_available_mb};
use crate::run::{self, ClientCount, Folder, FolderLock, Manifest, ResourceLog, RunStatus, SoakRecord};
use crate::settings::{Given, Layered, Settings, Span, VerdictSettings, milliseconds};
use crate::steps::Timings;
use crate::sweep::Session;
use crate::sweep::stepper::{Stepper, record};
use crate::text::number::parse_finite;
use crate::workload::Inputs;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct SoakOptions {
    /// How long to keep calling the policy
    #[arg(long, value_name = "SPAN", default_value = "10m")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Span,
    /// The number of robots on one server, each with its own connection; the verdict is for the worst one
    #[arg(long, value_name = "N")]
    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub clients: Option<Clients>,
    /// With --clients, space the clients' calls evenly. Without it they call at the same moment
    #[arg(long)]
    pub stagger: bool,
    /// Stop, with a report, before the host's available memory falls below this
    #[arg(long, value_name = "MIB", value_parser = parse_finite, default_value_t = 512.0)]
    pub min_free_memory_mb: f64,
}

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Time before the first call, to make its frames and to take the first readings of the machine.
pub const TIME_TO_PREPARE: Duration = Duration::from_millis(50);
const READING_INTERVAL: Duration = Duration::from_secs(1);

pub fn paced(settings: &Settings) -> Settings {
    let mut paced = settings.clone();
    paced.workload.paced = true;
    paced
}

/// Measures one client into `folder`. A soak that loses its policy ends with the error beside what it measured.
pub fn run(settings: &Settings, folder: &Path, plan: &SoakOptions, progress: &dyn Progress) -> Result<()> {
    let settings = &paced(settings);
    settings.check()?;
    let lock = FolderLock::take(folder, None)?;
    let mut session =
        Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
    let settings = session.without_cut_lengths(settings)?;
    let settings = &session.with_chunk(&settings)?;
    measure(&mut session, settings, &lock, plan, &|| Instant::now() + TIME_TO_PREPARE, progress)
}

/// `first_due` is asked once, when the warm-up is over.
pub fn measure(
    session: &mut Session,
    settings: &Settings,
    lock: &FolderLock,
    plan: &SoakOptions,
    first_due: &dyn Fn() -> Instant,
    progress: &dyn Progress,
) -> Result<()> {
    run::remove_if_unmeasured(lock.folder())?;
    let (workload, mut manifest) = session.plan(settings)?;
    manifest.soak = Some(SoakRecord {
        duration_ms: milliseconds(plan.duration.0),
        calls_due: 0,
        shares_its_server: plan.clients.is_some_and(|clients| clients.most > 1),
    });
    let soak = |stepper: &mut Stepper, mut order: Order| {
        let steps = order.missing_calls(settings.workload.first_samples());
        let (control, mut calls_due) = (settings.verdict.control_loop()?, 0);
        let outcome = drive(stepper, &steps, &control, plan, first_due, lock.folder(), &mut calls_due);
        stepper.manifest.soak = stepper.manifest.soak.map(|record| SoakRecord { calls_due, ..record });
        outcome.context("the soak stopped")
    };
    let mut one_lap = settings.clone();
    one_lap.workload.repeats = 1;
    record(&mut *session.policy, (workload, manifest), &one_lap, lock.folder(), progress, soak).map(drop)
}

pub fn calls_within(duration: Duration, control: &ControlLoop) -> u64 {
    (milliseconds(duration) / control.call_interval_ms() - 1e-9).ceil().max(1.0) as u64
}

/// Cycles through the workload's samples, so that even a short soak uses many inputs.
fn drive(
    stepper: &mut Stepper,
    measured: &[Planned],
    control: &ControlLoop,
    plan: &SoakOptions,
    first_due: &dyn Fn() -> Instant,
    folder: &Path,
    calls_due: &mut u64,
) -> Result<RunStatus> {
    let (progress, interval_ms) = (stepper.progress, control.call_interval_ms());
    let warm_up = stepper.warm_up.clone();
    progress.begin("Warming up", warm_up.len() as u64, ProgressUnit::Steps);
    for planned in warm_up {
        if !stepper.step(planned, None)? {
            return Ok(RunStatus::Interrupted);
        }
    }

    // A Python policy tells its GPU only once it has been called.
    let mut watch = ResourceMonitor::new(stepper.policy_info().cuda_index.unwrap_or(0), folder, plan)?;
    let duration = plan.duration.0;
    let samples: Vec<&[Planned]> = measured.chunk_by(|a, b| a.sample == b.sample).collect();
    let total_calls = calls_within(duration, control);
    progress.begin("Soaking", total_calls, ProgressUnit::Steps);
    let mut began = first_due();
    let mut pace = Pacer::starting_at(began, control);
    // A call that is still waiting when its budget has passed has missed, and need not be made.
    let grace = Duration::from_secs_f64(control.budget_ms() / 1000.0) + MEMORY_CHECK_INTERVAL;
    for call in 0..total_calls as usize {
        if began.elapsed() > duration + grace {
            break;
        }
        if watch.finds_memory_running_out(began.elapsed())? && call > 0 {
            return Ok(RunStatus::Safeguard);
        }
        let (lap, variants) = (call / samples.len(), samples[call % samples.len()]);
        let planned = Planned { repeat: lap / variants.len(), ..variants[lap % variants.len()] };
        let introduction = stepper.introduce(planned);
        began += introduction;
        pace.postpone(introduction);
        let stepped = stepper.step(planned, Some(pace.approach_next(progress)));
        if let Ok(false) = stepped {
            return Ok(RunStatus::Interrupted);
        }
        let overdue_ms = milliseconds(began.elapsed().saturating_sub(grace));
        *calls_due = total_calls.min((overdue_ms / interval_ms) as u64);
        stepped?;
    }
    *calls_due = total_calls;
    stepper.complete()
}

/// Logs the machine's readings between calls, and guards its memory.
struct ResourceMonitor {
    probe: ResourceProbe,
    log: ResourceLog,
    min_free_mb: f64,
    last_free_mb: Option<f64>,
    next_check: Duration,
    next_reading: Duration,
}

impl ResourceMonitor {
    fn new(cuda_index: usize, folder: &Path, plan: &SoakOptions) -> Result<Self> {
        Ok(Self {
            probe: ResourceProbe::new(cuda_index),
            log: ResourceLog::create(folder)?,
            min_free_mb: plan.min_free_memory_mb,
            last_free_mb: None,
            next_check: Duration::ZERO,
            next_reading: Duration::ZERO,
        })
    }

    fn finds_memory_running_out(&mut self, now: Duration) -> Result<bool> {
        if now < self.next_check {
            return Ok(false);
        }
        let free_mb = host_available_mb();
        // Room is kept for a few more drops like the last, since a leak goes on until the next check.
        let is_running_out = free_mb.is_some_and(|free_mb| {
            let drop_mb = self.last_free_mb.map_or(0.0, |last_mb| (last_mb - free_mb).max(0.0));
            free_mb - 3.0 * drop_mb < self.min_free_mb
        });
        if now >= self.next_reading || is_running_out {
            self.log.append(&self.probe.read(milliseconds(now)))?;
            self.next_reading = now + READING_INTERVAL;
        }
        (self.next_check, self.last_free_mb) = (now + MEMORY_CHECK_INTERVAL, free_mb);
        Ok(is_running_out)
    }
}

/// The summary of a soak's folder; `flags` override what it was made with.
pub fn review(folder: &Path, flags: &Given<VerdictSettings>) -> Result<SoakSummary> {
    let Folder::SharedSoak(ClientCount { clients }) = Folder::open(folder)? else {
        return Ok(review_one(folder, flags)?.0);
    };
    let (mut soaks, mut shared, mut alone) = (Vec::new(), RoundTrips::default(), RoundTrips::default());
    for client in 1..=clients {
        let (soak, timings) = review_one(&run::client_folder(folder, client), flags)?;
        shared.add(&timings.steps);
        soaks.push(soak);
    }
    let timings = run::load_timings(&run::alone_folder(folder))?;
    alone.add(&timings.steps);
    let warnings_alone = analyse(&timings, &VerdictSettings::defaults(), Depth::Verdicts)?.summary.warnings;
    worst_client(soaks, shared, alone, warnings_alone)
}

/// `None` for a soak that was cut off, which has to start again. One that broke down with a fail has its result.
pub fn finished(folder: &Path) -> Option<SoakSummary> {
    review(folder, &Given::nothing()).ok().filter(|soak| {
        matches!(soak.sweep.status, Some(RunStatus::Complete | RunStatus::Safeguard))
            || soak.sweep.verdict == Verdict::Fail
    })
}

fn review_one(folder: &Path, flags: &Given<VerdictSettings>) -> Result<(SoakSummary, Timings)> {
    let Manifest { settings: Settings { verdict: measured, .. }, policy, .. } = run::read_manifest(folder)?;
    let settings = flags.over(&measured)?;
    settings.validate()?;
    let settings = settings.for_policy(policy.lerobot.as_ref(), None)?;
    let control = settings.control_loop()?;
    ensure!(
        control.call_interval_ms() == measured.control_loop()?.call_interval_ms(),
        "a soak is valid only for the rate and mode that it ran with ({} Hz); run a new soak for another rate or mode",
        measured.control.target_hz
    );
    let timings = run::load_timings(folder)?;
    Ok((analyse_soak(&timings, &run::read_resources(folder)?, &settings)?, timings))
}
