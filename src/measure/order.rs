//! The order of the steps.

use std::collections::HashSet;
use std::ops::Range;

use rand::seq::SliceRandom;
use vlaprof_seeds::stream;

use crate::settings::WorkloadSettings;
use crate::steps::{Phase, Steps};
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Planned {
    pub phase: Phase,
    pub sample: usize,
    pub variant: usize,
    pub repeat: usize,
}

/// Hands out a run's measured calls, sample by sample, with a sample's variants and repeats shuffled. Drift then
/// affects all variants alike, and a run cut short is a valid smaller run.
pub struct Order {
    seed: u64,
    variants: usize,
    repeats: usize,
    /// By sample, the calls that have been handed out.
    calls_of_sample: Vec<usize>,
}

impl Order {
    pub fn new(settings: &WorkloadSettings, seed: u64) -> Self {
        Self {
            seed,
            variants: settings.variants().len(),
            repeats: settings.repeats,
            calls_of_sample: Vec::new(),
        }
    }

    /// Goes on from the measured calls in `done`.
    pub fn after(mut self, done: &Steps) -> Self {
        for row in done.measured(0..done.len()) {
            if let Some(sample) = done.sample_id(row).and_then(|id| id.parse().ok()) {
                *self.calls_of(sample) += 1;
            }
        }
        self
    }

    fn calls_of(&mut self, sample: usize) -> &mut usize {
        if self.calls_of_sample.len() <= sample {
            self.calls_of_sample.resize(sample + 1, 0);
        }
        &mut self.calls_of_sample[sample]
    }

    /// One more than the highest sample that has a call.
    pub fn distinct_samples(&self) -> usize {
        self.calls_of_sample.len()
    }

    pub fn measured_calls(&self) -> usize {
        self.calls_of_sample.iter().sum()
    }

    /// A sample that was measured again counts again.
    pub fn measured_samples(&self) -> usize {
        self.measured_calls() / (self.variants * self.repeats)
    }

    /// The calls that finish an unfinished sample, and those of each sample before `end` that has none.
    pub fn missing_calls(&mut self, end: usize) -> Vec<Planned> {
        let mut calls = Vec::new();
        for sample in 0..end.max(self.distinct_samples()) {
            let made = self.calls_of_sample.get(sample).copied().unwrap_or(0);
            if (made == 0 && sample < end) || !made.is_multiple_of(self.variants * self.repeats) {
                calls.extend(self.calls_for(sample));
            }
        }
        calls
    }

    /// The calls of whichever of `samples` has had the fewest, so a new sample comes before any is measured again.
    pub fn one_more_of(&mut self, samples: Range<usize>) -> Vec<Planned> {
        let least_measured =
            samples.min_by_key(|&sample| self.calls_of_sample.get(sample).copied().unwrap_or(0));
        least_measured.map(|sample| self.calls_for(sample)).unwrap_or_default()
    }

    /// Each variant's repeats of `sample`, or what is left of them.
    fn calls_for(&mut self, sample: usize) -> Vec<Planned> {
        let per_lap = self.variants * self.repeats;
        let made = *self.calls_of(sample);
        let lap = made / per_lap;
        let name = if lap == 0 { sample.to_string() } else { format!("{sample}/{lap}") };
        let mut variants: Vec<usize> = (0..per_lap).map(|slot| slot / self.repeats).collect();
        variants.shuffle(&mut stream(self.seed, &["order", &name]));
        let (mut calls, mut next_repeats) = (Vec::new(), vec![lap * self.repeats; self.variants]);
        for variant in variants {
            calls.push(Planned { phase: Phase::Measure, sample, variant, repeat: next_repeats[variant] });
            next_repeats[variant] += 1;
        }
        *self.calls_of(sample) = (lap + 1) * per_lap;
        calls.split_off(made % per_lap)
    }
}

/// `count` steps of every variant, and one of each prompt length that those leave out: a device may
/// compile a kernel for every new shape.
pub fn warm_up(workload: &Workload, count: usize) -> Vec<Planned> {
    let mut steps = Vec::new();
    for (index, variant) in workload.variants.iter().enumerate().filter(|_| count > 0) {
        let shape = |sample: usize| {
            variant.prompts[sample].input_tokens.unwrap_or(variant.prompts[sample].instruction_tokens)
        };
        let mut samples: Vec<usize> = (0..count).map(|step| step % variant.prompts.len()).collect();
        let mut seen: HashSet<usize> = samples.iter().map(|&sample| shape(sample)).collect();
        samples.extend((0..variant.prompts.len()).filter(|&sample| seen.insert(shape(sample))));
        let planned = |(repeat, sample)| Planned { phase: Phase::Warmup, sample, variant: index, repeat };
        steps.extend(samples.into_iter().enumerate().map(planned));
    }
    steps
}
