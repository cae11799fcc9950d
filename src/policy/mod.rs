//! What the harness times: an observation goes in, actions come out, and stages are marked on the way.

mod builtin;

use anyhow::Result;

pub use self::builtin::Builtin;
pub use crate::engine::Purpose;
use crate::schema::*;

pub trait Policy {
    fn info(&self) -> &PolicyInfo;

    fn counter(&self) -> &dyn TokenCounter;

    /// Gets ready for a step of this variant. It is not timed.
    fn prepare(&mut self, _variant: &VariantPlan) -> Result<(), StepFailure> {
        Ok(())
    }

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Output, StepFailure>;

    /// Adds readings that would take too long to get inside the step.
    fn after_step(&mut self, _readings: &mut Readings) {}
}

/// Whether `--model` names something for the built-in engine.
pub fn is_builtin(_model: &str) -> bool {
    true
}

pub fn shown_name(model: &str) -> &str {
    model
}

pub fn load(settings: &Settings, purpose: Purpose, progress: &dyn Progress) -> Result<Box<dyn Policy>> {
    Ok(Box::new(Builtin::load(settings, purpose, progress)?))
}
