//! Times one step after another. Everything but the policy's call happens outside the clock.

mod clock;
mod environment;
mod jetson;
mod limits;
mod load;
mod memory;
mod order;
mod pace;
mod resources;
mod source;
mod throttling;

use std::time::{Duration, Instant};

use vlaprof_engine::Observation;
use vlaprof_seeds::stream;

use self::clock::StageClock;
pub use self::environment::Environment;
pub use self::environment::{environment, host_name};
pub use self::jetson::{Clock, Jetson, PowerMode};
pub use self::limits::{CpuCeiling, DeviceLimits};
pub use self::limits::{device_limits, raise_cpu_limits, time_over_f32};
pub use self::load::LoadWatch;
pub use self::memory::PeakMemory;
pub use self::memory::ResidentMemory;
pub use self::memory::resident_mb;
pub use self::order::{Order, Planned, warm_up};
pub use self::pace::{Pacer, approach};
pub use self::resources::ResourceReading;
pub use self::resources::{ResourceProbe, host_available_mb};
pub use self::source::source_state;
pub use self::throttling::{ThrottleWatch, Throttling};
use crate::policy::{Location, Output, Policy, PolicyInfo, Readiness, SourceModules, StepFailure};
use crate::run::CallInFlight;
use crate::settings::milliseconds;
use crate::steps::{Field, Phase, Readings, Row, Steps};
use crate::text::secrets::scrub;
use crate::workload::{SensorNoise, Workload};

/// Times one call. The readings hold the stages, the wall time and whatever the policy itself knows.
pub fn time_step(
    policy: &mut dyn Policy,
    observation: &Observation,
) -> (Readings, Result<Output, StepFailure>) {
    let mut clock = StageClock::start();
    let outcome = policy.step(observation, &mut clock);
    let (mut readings, named) = clock.stop();
    let outcome = outcome.and_then(|output| Ok(named.map(|()| output)?));
    policy.after_step(&mut readings);
    match &outcome {
        Ok(output) => {
            readings.overlay(&output.readings);
            readings[Field::ActionRows] = Some(output.actions.len() as f64).filter(|&rows| rows > 0.0);
            let rest_ms =
                readings[Field::E2eMs].zip(readings.stage_total_ms()).map(|(wall, stages)| wall - stages);
            // Of a server's own stages nothing is known.
            let is_a_server = policy.info().location == Location::Server;
            // Times are whole nanoseconds, so anything finer is the rounding of their sum.
            readings[Field::UnaccountedMs] =
                rest_ms.filter(|_| !is_a_server).map(|ms| (ms * 1e6).round() / 1e6 + 0.0);
        }
        Err(_) => {
            let wall_ms = std::mem::take(&mut readings)[Field::E2eMs];
            readings[Field::E2eMs] = wall_ms;
        }
    }
    (readings, outcome)
}

pub struct Harness<'a> {
    policy: &'a mut dyn Policy,
    workload: &'a mut Workload,
    seed: u64,
    noise: SensorNoise,
    /// It changes when a worker is replaced.
    location: Location,
    memory: Option<PeakMemory>,
    next_step: usize,
    began: Instant,
    /// The run's time before it was resumed.
    earlier_ms: f64,
}

impl<'a> Harness<'a> {
    /// Numbers and times go on from the steps in `earlier`.
    pub fn new(policy: &'a mut dyn Policy, workload: &'a mut Workload, seed: u64, earlier: &Steps) -> Self {
        let end_ms = |row: usize| Some(earlier.get(Field::StartMs, row)? + earlier.get(Field::E2eMs, row)?);
        Self {
            location: policy.info().location,
            memory: PeakMemory::of(policy.info().location),
            policy,
            workload,
            seed,
            noise: SensorNoise::default(),
            next_step: earlier.len(),
            began: Instant::now(),
            earlier_ms: earlier.len().checked_sub(1).and_then(end_ms).map_or(0.0, f64::ceil),
        }
    }

    pub fn leave_out(&mut self, pause: Duration) {
        self.began += pause;
    }

    pub fn policy_info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    pub fn workload(&self) -> &Workload {
        self.workload
    }

    pub fn grow_workload_to(&mut self, samples: usize) -> anyhow::Result<()> {
        self.workload.grow_to(samples, self.policy.counter())
    }

    pub fn source_modules(&mut self) -> Option<&SourceModules> {
        self.policy.source_modules()
    }

    /// What is known of the next call, if it begins at `moment`.
    pub fn call_in_flight(&self, planned: Planned, moment: Instant) -> CallInFlight {
        let plan = &self.workload.variants[planned.variant].plan;
        CallInFlight {
            step: self.next_step,
            is_paced: planned.phase == Phase::Paced,
            sample: planned.sample,
            variant_id: plan.id.clone(),
            axis_value: plan.axis_value,
            repeat: planned.repeat,
            start_ms: self.earlier_ms + milliseconds(moment - self.began),
            elapsed_ms: 0.0,
        }
    }

    pub fn prepare(&mut self, planned: Planned) -> Result<Readiness, StepFailure> {
        self.policy.prepare(&self.workload.variants[planned.variant].plan)
    }

    /// Returns how long it took, which is left out of the run's clock.
    pub fn introduce(&mut self, planned: Planned) -> Duration {
        let began = Instant::now();
        self.policy.introduce(&self.workload.observation(planned.sample, planned.variant));
        let elapsed = began.elapsed();
        self.leave_out(elapsed);
        elapsed
    }

    /// With `due`, the step waits for that moment. If it could not be `prepared`, that is its failure.
    pub fn step(
        &mut self,
        planned: Planned,
        prepared: Result<(), StepFailure>,
        due: Option<Instant>,
    ) -> (Row, Result<Output, StepFailure>) {
        let Workload { scenes, samples, variants, .. } = &mut *self.workload;
        let (sample, variant) = (&samples[planned.sample], &variants[planned.variant]);
        let (prompt, frames) =
            (&variant.prompts[planned.sample], &mut scenes[sample.scene].frames[..variant.cameras]);
        let sample_id = planned.sample.to_string();
        // A measured step has the same noise in every run; the others never repeat one, even on resuming.
        let draw = if planned.phase == Phase::Measure { planned.repeat } else { self.next_step };
        self.noise.add(
            frames,
            &mut stream(
                self.seed,
                &[planned.phase.as_ref(), &sample_id, &variant.plan.id, &draw.to_string()],
            ),
        );
        if self.location != self.policy.info().location {
            self.location = self.policy.info().location;
            self.memory = PeakMemory::of(self.location);
        }
        self.memory.iter_mut().for_each(PeakMemory::reset);
        due.inspect(|due| std::thread::sleep(due.saturating_duration_since(Instant::now())));

        let run_ms = |moment: Instant| self.earlier_ms + milliseconds(moment - self.began);
        let start_ms = run_ms(Instant::now());
        let observation =
            Observation { instruction: &prompt.instruction, images: frames, state: &sample.state };
        let (timed, outcome) = match prepared {
            Ok(()) => time_step(self.policy, &observation),
            Err(failure) => (Readings::default(), Err(failure)),
        };
        let outcome =
            outcome.map_err(|failure| StepFailure { message: scrub(&failure.message).into(), ..failure });

        let mut readings = Readings::default();
        readings[Field::PeakHostMemoryMb] = self.memory.as_mut().and_then(PeakMemory::read_mb);
        self.noise.remove(frames);
        readings[Field::ScheduledMs] = due.map(run_ms).filter(|_| planned.phase == Phase::Measure);
        readings[Field::LInput] = prompt.input_tokens.map(|tokens| tokens as f64);
        readings[Field::Truncated] = prompt.truncated.map(f64::from);
        readings.overlay(&timed);
        for (name, _) in &mut readings.named_stages_ms {
            *name = scrub(name.strip_suffix("_ms").unwrap_or(name)).into_owned() + "_ms";
        }
        for (field, value) in [
            (Field::Step, self.next_step as f64),
            (Field::StartMs, start_ms),
            (Field::AxisValue, variant.plan.axis_value.into()),
            (Field::Repeat, planned.repeat as f64),
            (Field::TargetLInstr, variant.plan.target_tokens.into()),
            (Field::LInstr, prompt.instruction_tokens as f64),
        ] {
            readings[field] = Some(value);
        }
        self.next_step += 1;
        let (status, error) = outcome
            .as_ref()
            .err()
            .map(|failure| (failure.status, failure.message.clone()))
            .unwrap_or_default();
        (
            Row {
                phase: planned.phase,
                status,
                error,
                sample_id,
                variant_id: variant.plan.id.clone(),
                episode: 0,
                readings,
            },
            outcome,
        )
    }
}
