//! Makes calls and records them in a run folder, from opening it to writing the status. Sweeps and soaks share this.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use vlaprof_engine::Progress;
use vlaprof_verdict::ControlLoop;
use vlaprof_verdict::stats::larger;

use super::same_code::{add_modules, refuse_newer_modules};
use crate::measure::{Harness, LoadWatch, Order, Planned, ThrottleWatch, resident_mb, warm_up};
use crate::policy::{Location, Output, Policy, PolicyInfo, Readiness, StepFailure};
use crate::run::{Manifest, RunStatus, RunWriter, Watchdog, write_manifest};
use crate::settings::{Settings, VerdictSettings};
use crate::steps::{Field, Phase, Row, Status};
use crate::text::number::counted;
use crate::workload::Workload;

/// After this many failures in a row, a policy that is lost or has never worked is given up.
const MOST_FAILURES_IN_A_ROW: usize = 5;
/// A policy is also given up if it is lost this many times in a row, each time almost as soon as it has started.
const MOST_SHORT_LIVES: usize = 5;
const MOST_FAILURES_SHOWN: usize = 3;
/// Keeps a wild budget from overflowing a clock.
const LONGEST_WATCHED_BUDGET_S: f64 = 1e6;

/// Opens `folder`, and lets `drive` add calls to it. The manifest is written however `drive` ends.
pub fn record(
    policy: &mut dyn Policy,
    (mut workload, mut manifest): (Workload, Manifest),
    settings: &Settings,
    folder: &Path,
    progress: &dyn Progress,
    drive: impl FnOnce(&mut Stepper, Order) -> Result<RunStatus>,
) -> Result<RunStatus> {
    if let Some(imported) = policy.source_modules() {
        if crate::run::has_measured_call(folder) {
            refuse_newer_modules(&settings.policy.model, &manifest, imported)?;
        }
        add_modules(&mut manifest, imported)?;
    }
    let (writer, done) = RunWriter::open(folder, &manifest)?;
    let order = Order::new(&settings.workload, settings.verdict.seed).after(&done);
    workload.grow_to(order.distinct_samples(), policy.counter())?;
    let mut stepper = Stepper {
        load: LoadWatch::start(policy.info().location),
        warm_up: warm_up(&workload, settings.workload.warmup),
        harness: Harness::new(policy, &mut workload, settings.verdict.seed, &done),
        writer,
        watchdog: manifest.soak.is_none().then(|| Watchdog::start(folder)).transpose()?,
        manifest,
        folder,
        criteria: &settings.verdict,
        control: None,
        failures: Failures::default(),
        returned_actions: None,
        latency_ms: None,
        has_called: false,
        total_latency_ms: 0.0,
        throttle_watch: ThrottleWatch::default(),
        progress,
    };
    stepper.write_inputs()?;
    let outcome = drive(&mut stepper, order);
    progress.finish();

    let Stepper { writer, mut manifest, failures, has_called, total_latency_ms, load, .. } = stepper;
    manifest.restarts += failures.restarts;
    let location = policy.info().location;
    policy.describe_calls(&mut manifest.policy);
    manifest.status = *outcome.as_ref().unwrap_or(&RunStatus::Failed);
    manifest.other_busy_cores = larger(manifest.other_busy_cores, load.other_busy_cores(location));
    if has_called {
        let wait_share = load.cpu_wait_ms(location).map(|ms| (ms / total_latency_ms).min(1.0));
        manifest.cpu_wait_share = larger(manifest.cpu_wait_share, wait_share);
        manifest.environment.threads = manifest.policy.threads;
        manifest.resident_memory.after_run_mb = resident_mb(location);
        if let Some(round) = manifest.rounds.last_mut() {
            round.resident_memory.after_run_mb = manifest.resident_memory.after_run_mb;
        }
    }
    let finished = writer.finish(&manifest);
    outcome.and_then(|status| finished.map(|()| status))
}

pub struct Stepper<'a> {
    harness: Harness<'a>,
    writer: RunWriter,
    /// A soak has none, because it cannot be resumed.
    watchdog: Option<Watchdog>,
    pub manifest: Manifest,
    folder: &'a Path,
    criteria: &'a VerdictSettings,
    pub warm_up: Vec<Planned>,
    failures: Failures,
    /// How many actions the latest successful call returned.
    pub returned_actions: Option<u32>,
    /// The robot's loop, once a call has told the chunk.
    pub control: Option<ControlLoop>,
    /// Of the latest call.
    pub latency_ms: Option<f64>,
    pub has_called: bool,
    /// Of this process's calls.
    total_latency_ms: f64,
    throttle_watch: ThrottleWatch,
    load: LoadWatch,
    pub progress: &'a dyn Progress,
}

impl Stepper<'_> {
    pub fn workload(&self) -> &Workload {
        self.harness.workload()
    }

    pub fn policy_info(&self) -> &PolicyInfo {
        self.harness.policy_info()
    }

    /// The time in `wait` is left out of the run's clock, and what runs meanwhile is no load on this policy.
    pub fn while_idle<T>(&mut self, wait: impl FnOnce(Location) -> T) -> T {
        let (began, location) = (Instant::now(), self.harness.policy_info().location);
        let result = self.load.leaving_out(|| wait(location));
        self.harness.leave_out(began.elapsed());
        result
    }

    fn write_inputs(&self) -> Result<()> {
        let workload = self.workload();
        for variant in &workload.variants {
            self.writer.write_variant(&variant.plan.id, &workload.describe(variant))?;
        }
        Ok(())
    }

    /// Makes new samples, up to `count` in all. Returns the warm-up calls for the prompt lengths that are new.
    pub fn add_samples(&mut self, count: usize, warm_up_count: usize) -> Result<Vec<Planned>> {
        let before = self.workload().samples.len();
        // A policy that was just lost cannot count tokens. The run then measures its samples again.
        let _ = self.harness.grow_workload_to(count);
        self.write_inputs()?;
        let all = warm_up(self.workload(), warm_up_count);
        let new: Vec<Planned> = all
            .into_iter()
            .filter(|planned| planned.sample >= before && planned.repeat >= warm_up_count)
            .collect();
        self.warm_up.extend(&new);
        Ok(new)
    }

    /// Lets a policy that keeps its last instruction meet this call's. Returns how long that took, which is left out
    /// of the run's clock.
    pub fn introduce(&mut self, planned: Planned) -> Duration {
        // Several clients overwrite each other's instruction, on the robots too.
        let is_shared = self.manifest.soak.is_some_and(|soak| soak.shares_its_server);
        if !self.harness.policy_info().keeps_its_instruction || is_shared {
            return Duration::ZERO;
        }
        self.harness.introduce(planned)
    }

    /// Makes a call and stores it, unless the user has interrupted; returns whether it did.
    /// A policy that was restarted is warmed up again first. It fails once going on would only record more failures.
    pub fn step(&mut self, planned: Planned, due: Option<Instant>) -> Result<bool> {
        let mut warm_up_left = Vec::new().into_iter();
        while !self.progress.interrupted() {
            let next = warm_up_left.next();
            let prepared = self.harness.prepare(next.unwrap_or(planned));
            if let Ok(Readiness::Restarted) = prepared {
                self.failures.note_restart()?;
                self.note_modules()?;
                warm_up_left = self.warm_up.clone().into_iter();
                continue;
            }
            let (row, outcome) = match next {
                Some(warm_up) => self.harness.step(warm_up, prepared.map(drop), None),
                None => self.watched_step(planned, prepared.map(drop), due),
            };
            self.note_modules()?;
            // Ctrl-C may reach a server in the same terminal too, and that is no failure of the policy. A
            // time-out does count as a failure: a hang is often what the user has interrupted.
            if row.status == Status::Error && self.progress.interrupted() {
                break;
            }
            if let Ok(output) = &outcome {
                self.returned_actions = Some(output.actions.len() as u32);
                self.note_hindrances(row.phase, output);
            }
            (self.latency_ms, self.has_called) = (row.readings[Field::E2eMs], true);
            self.total_latency_ms += self.latency_ms.unwrap_or(0.0);
            self.writer.append(&row, outcome.as_ref().ok())?;
            self.failures.note(row.phase, outcome.as_ref().err(), self.progress)?;
            if self.control.is_none() && self.returned_actions.is_some() {
                let criteria =
                    self.criteria.for_policy(self.manifest.policy.lerobot.as_ref(), self.returned_actions)?;
                self.control = Some(criteria.control_loop()?);
            }
            if next.is_none() {
                self.progress.advance(1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn note_hindrances(&mut self, phase: Phase, output: &Output) {
        let Manifest { compilations, throttling, .. } = &mut self.manifest;
        if output.compile_ms > 0.0 && self.has_called {
            let calls = if phase == Phase::Warmup {
                &mut compilations.warm_up_calls
            } else {
                &mut compilations.measured_calls
            };
            *calls += 1;
            compilations.total_ms += output.compile_ms;
        }
        if let Some(index) = self.harness.policy_info().cuda_index {
            self.throttle_watch.read(index, throttling);
        }
    }

    fn watched_step(
        &mut self,
        planned: Planned,
        prepared: Result<(), StepFailure>,
        due: Option<Instant>,
    ) -> (Row, Result<Output, StepFailure>) {
        let Some(watchdog) = self.watchdog.as_ref().filter(|_| planned.phase != Phase::Warmup) else {
            return self.harness.step(planned, prepared, due);
        };
        // Until the policy has told its chunk, the budget may be as short as one period.
        let control = self.control.or_else(|| self.criteria.control_loop().ok());
        let budget_ms =
            control.map_or(1000.0 / self.criteria.control.target_hz, |control| control.budget_ms());
        let budget_s = budget_ms.min(self.criteria.max_latency_ms.unwrap_or(f64::INFINITY)) / 1000.0;
        let begins_at = due.unwrap_or_else(Instant::now).max(Instant::now());
        let budget = Duration::from_secs_f64(budget_s.min(LONGEST_WATCHED_BUDGET_S));
        watchdog.begin(self.harness.call_in_flight(planned, begins_at), begins_at, budget);
        let stepped = self.harness.step(planned, prepared, due);
        watchdog.end();
        stepped
    }

    /// A policy may import a module at any call. It is stored before that call is, so that a kill cannot lose it.
    fn note_modules(&mut self) -> Result<()> {
        match self.harness.source_modules() {
            Some(imported) if add_modules(&mut self.manifest, imported)? => {
                write_manifest(self.folder, &self.manifest)
            }
            _ => Ok(()),
        }
    }

    /// The status of a run that has made all its calls, if any of them worked.
    pub fn complete(&self) -> Result<RunStatus> {
        let Failures { in_a_row, has_worked, last_message, .. } = &self.failures;
        ensure!(*has_worked || *in_a_row == 0, "every call failed, the last with: {last_message}");
        Ok(RunStatus::Complete)
    }
}

#[derive(Default)]
struct Failures {
    in_a_row: usize,
    has_worked: bool,
    last_message: String,
    shown: usize,
    restarts: usize,
    /// Restarts in a row that came before a second measured call had worked.
    short_lives: usize,
    measured_since_restart: usize,
}

impl Failures {
    fn note_restart(&mut self) -> Result<()> {
        self.restarts += 1;
        self.short_lives = if self.measured_since_restart < 2 { self.short_lives + 1 } else { 0 };
        self.measured_since_restart = 0;
        ensure!(
            self.short_lives < MOST_SHORT_LIVES,
            "the policy is in a restart loop: it was restarted {} in a row, and lost again each time, the last with: {}",
            counted(self.short_lives, "time"),
            self.last_message
        );
        Ok(())
    }

    fn note(&mut self, phase: Phase, failure: Option<&StepFailure>, progress: &dyn Progress) -> Result<()> {
        let Some(failure) = failure else {
            (self.in_a_row, self.has_worked) = (0, true);
            self.measured_since_restart += usize::from(phase == Phase::Measure);
            return Ok(());
        };
        self.in_a_row += 1;
        if failure.message != self.last_message && self.shown < MOST_FAILURES_SHOWN {
            self.shown += 1;
            progress.notice(&format!("A call failed: {}", failure.message));
        }
        self.last_message.clone_from(&failure.message);
        if self.in_a_row >= MOST_FAILURES_IN_A_ROW && (failure.lost || !self.has_worked) {
            bail!("{} in a row failed, the last with: {}", counted(self.in_a_row, "call"), failure.message);
        }
        Ok(())
    }
}
