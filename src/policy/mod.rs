//! What the harness times: an observation goes in, actions come out, and stages are marked on the way.

mod builtin;
pub mod counter;
mod faults;
mod flags;
mod info;
mod keys;
mod layer_clock;
mod layers;
mod output;
mod python;
mod servers;
mod spec;

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use vlaprof_engine::{Observation, Progress, StageSink};

pub use self::builtin::Builtin;
pub use self::counter::InstructionCounter;
pub use self::counter::TokenCounter;
pub use self::flags::with_inputs;
pub use self::info::{Location, PolicyInfo, SourceModules, note_on_compiled_stages};
pub use self::layers::{LayerPass, LayerTime, pool_layer_time};
pub use self::output::{Output, StepFailure};
pub use self::python::file_revision;
pub use self::spec::{PolicyKind, PolicySpec, python_file};
use crate::findings::Cause;
use crate::settings::{PolicyRequest, VariantPlan};
use crate::steps::Readings;
pub use vlaprof_engine::Purpose;

/// How a policy comes out of [`Policy::prepare`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// It was lost and has started again, so it is as cold as when it was loaded.
    Restarted,
}

#[derive(Default, Deserialize)]
pub struct Diagnosis {
    pub causes: Vec<Cause>,
    /// The error that ended it early.
    pub failure: Option<String>,
}

pub trait Policy {
    fn info(&self) -> &PolicyInfo;

    fn counter(&self) -> &dyn TokenCounter;

    /// Gets ready for a step of this variant, reconnecting if need be. It is not timed.
    fn prepare(&mut self, _variant: &VariantPlan) -> Result<Readiness, StepFailure> {
        Ok(Readiness::Ready)
    }

    /// Makes an untimed call if this instruction is new to the policy. The next step reports its time or its failure.
    fn introduce(&mut self, _observation: &Observation) {}

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Output, StepFailure>;

    /// Adds readings that would take too long to get inside the step.
    fn after_step(&mut self, _readings: &mut Readings) {}

    /// Gives back the memory that it has kept from earlier steps. Returns whether it could try.
    fn release_memory(&mut self) -> bool {
        false
    }

    /// One step by module and operation, which is slower than a measured one.
    fn time_layers(&mut self, _observation: &Observation) -> Result<Vec<LayerTime>> {
        bail!("this kind of policy cannot be split by layer")
    }

    /// Looks for what makes it slow, in further calls. It has `most_time` for those beyond the first fifteen.
    fn diagnose(
        &mut self,
        _observation: &Observation,
        _usual_ms: f64,
        _most_time: Duration,
        _progress: &dyn Progress,
    ) -> Result<Diagnosis> {
        bail!("this kind of policy cannot be diagnosed")
    }

    /// The user's own Python modules that it has imported so far.
    fn source_modules(&mut self) -> Option<&SourceModules> {
        None
    }

    /// Adds what only its calls so far could show.
    fn describe_calls(&self, _info: &mut PolicyInfo) {}
}

pub fn load(request: &PolicyRequest, purpose: Purpose, progress: &dyn Progress) -> Result<Box<dyn Policy>> {
    let spec = PolicySpec::of(&request.settings)?;
    Ok(if spec.kind == PolicyKind::BuiltIn {
        Box::new(Builtin::load(request, purpose, progress)?)
    } else if spec.kind.serves_several_clients() {
        Box::new(servers::ServerPolicy::connect(spec, &request.settings, progress)?)
    } else {
        Box::new(python::PythonPolicy::start(spec, request, progress)?)
    })
}
