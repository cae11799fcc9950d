//! The settings that come from the loaded model, where nobody gave them.

use anyhow::{Result, anyhow};
use vlaprof_engine::Observation;

use super::Session;
use crate::measure::time_step;
use crate::policy::{Output, StepFailure};
use crate::settings::{Lengths, Settings, VerdictSettings};
use crate::steps::Readings;
use crate::workload::Workload;

impl Session<'_> {
    pub fn without_cut_lengths(&mut self, settings: &Settings) -> Result<Settings> {
        let mut fitted = settings.clone();
        fitted.workload.leaves_out_cut_lengths = false;
        if !settings.workload.leaves_out_cut_lengths || settings.workload.sweep.is_some() {
            return Ok(fitted);
        }
        if self.policy.info().takes_no_text {
            fitted.workload.lengths = Lengths::single(settings.workload.lengths.range().0);
            self.notes.push("This policy reads no text, so only one instruction length is measured.".into());
            return Ok(fitted);
        }
        let Some(tokens) = self.first_cut_length(&self.plan(settings)?.0)? else { return Ok(fitted) };
        fitted.workload.lengths = settings.workload.lengths.below(tokens);
        if fitted.workload.lengths != settings.workload.lengths {
            let longest = fitted.workload.lengths.range().1;
            self.notes.push(format!(
                "Lengths beyond {longest} tokens are left out, since the model would cut them; --lengths overrides that."
            ));
        }
        Ok(fitted)
    }

    fn first_cut_length(&self, workload: &Workload) -> Result<Option<u32>> {
        for (index, variant) in workload.variants.iter().enumerate() {
            for sample in 0..workload.samples.len() {
                let Observation { instruction, images, state } = workload.observation(sample, index);
                if self.policy.counter().cuts(instruction, state, images.len())? {
                    return Ok(Some(variant.plan.target_tokens));
                }
            }
        }
        Ok(None)
    }

    /// For a job that needs its budget before it measures. The call that this may make hides the cold start.
    pub fn with_chunk(&mut self, settings: &Settings) -> Result<Settings> {
        let verdict = settings.verdict.for_policy(self.policy.info().lerobot.as_ref(), None)?;
        if !verdict.lacks_its_chunk() {
            return Ok(Settings { verdict, ..settings.clone() });
        }
        let (_, output) = self.try_step(&self.plan(settings)?.0, 0, 0)?;
        let verdict = self.with_played_chunk(&settings.verdict, &output)?;
        self.notes.push(
            "One call was made first to learn the chunk size, so the cold start is not measured. Give \
             --chunk to measure it."
                .into(),
        );
        Ok(Settings { verdict, ..settings.clone() })
    }

    pub fn with_played_chunk(&self, settings: &VerdictSettings, output: &Output) -> Result<VerdictSettings> {
        settings.for_policy(self.policy.info().lerobot.as_ref(), Some(output.actions.len() as u32))
    }

    /// Makes a call that is not stored.
    pub fn try_step(
        &mut self,
        workload: &Workload,
        sample: usize,
        variant: usize,
    ) -> Result<(Readings, Output)> {
        let explain = |failure: StepFailure| anyhow!(failure.message);
        self.policy.prepare(&workload.variants[variant].plan).map_err(explain)?;
        let (readings, outcome) = time_step(&mut *self.policy, &workload.observation(sample, variant));
        Ok((readings, outcome.map_err(explain)?))
    }
}
