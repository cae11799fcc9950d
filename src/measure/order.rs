//! The order of the steps.

use std::collections::HashSet;

use rand::seq::SliceRandom;

use crate::schema::{Field, Phase, WorkloadSettings};
use crate::seeds::stream;
use crate::steps::Steps;
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Planned {
    pub phase: Phase,
    pub sample: usize,
    pub variant: usize,
    pub repeat: usize,
}

/// The warm-up, then every measured step that is not among `done`; nothing if none is left.
///
/// The order is sample by sample, with a sample's variants and repeats shuffled. Drift then cancels in paired
/// differences, and a run cut short is a valid smaller run.
pub fn schedule(workload: &Workload, settings: &WorkloadSettings, seed: u64, done: &Steps) -> Vec<Planned> {
    let key = |row: usize| {
        let sample: usize = done.sample_id(row)?.parse().ok()?;
        Some((sample, done.variant_id(row), done.get(Field::Repeat, row)? as usize))
    };
    let done: HashSet<_> = done.measured(0..done.len()).into_iter().filter_map(key).collect();
    let mut steps = warm_up(workload, settings.warmup);
    let warm_up_steps = steps.len();
    for sample in 0..workload.samples.len() {
        let mut variants: Vec<usize> =
            (0..workload.variants.len() * settings.repeats).map(|slot| slot / settings.repeats).collect();
        variants.shuffle(&mut stream(seed, &["order", &sample.to_string()]));
        let mut repeats = vec![0; workload.variants.len()];
        for variant in variants {
            let repeat = repeats[variant];
            repeats[variant] += 1;
            if !done.contains(&(sample, workload.variants[variant].plan.id.as_str(), repeat)) {
                steps.push(Planned { phase: Phase::Measure, sample, variant, repeat });
            }
        }
    }
    if steps.len() == warm_up_steps { Vec::new() } else { steps }
}

/// `count` steps of every variant, and one of each prompt length that those leave out: a device may
/// compile a kernel for every new shape.
fn warm_up(workload: &Workload, count: usize) -> Vec<Planned> {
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
