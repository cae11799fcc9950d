//! A run's values over several variants, as a comparison takes them.

use std::collections::HashMap;

use super::Side;
use crate::analysis::difference::BySample;
use crate::analysis::{Analysis, VariantDetail};

/// One side's places among pairs of variants.
pub fn places(variants: &[[usize; 2]], side: usize) -> Vec<usize> {
    variants.iter().map(|places| places[side]).collect()
}

/// Whether most samples of these variants were measured in all of them.
pub fn share_samples(analysis: &Analysis, variants: &[usize]) -> bool {
    let details = || variants.iter().map(|&variant| &analysis.details[variant]);
    if variants.len() == 1 {
        return true;
    }
    let mut sightings = vec![0; key_count(details())];
    for &key in details().flat_map(|detail| &detail.sample_keys) {
        sightings[key as usize] += 1;
    }
    let in_all = sightings.iter().filter(|&&count| count == variants.len()).count();
    details().any(|detail| 2 * in_all >= detail.sample_keys.len())
}

fn key_count<'a>(details: impl Iterator<Item = &'a VariantDetail>) -> usize {
    details.flat_map(|detail| &detail.sample_keys).max().map_or(0, |&last| last as usize + 1)
}

/// For each sample that all of `variants` measured, the mean over them of its median. Where the variants have
/// samples of their own, the first of each stand together, then the second, and so on.
pub fn by_sample(analysis: &Analysis, variants: &[usize], metric: &str) -> BySample {
    let of_variant = |&variant: &usize| -> BySample {
        let detail = &analysis.details[variant];
        detail.sample_keys.iter().copied().zip(detail.per_sample.medians(metric).iter().copied()).collect()
    };
    let mut all: Vec<BySample> = variants.iter().map(of_variant).collect();
    if all.len() == 1 || all.iter().all(|samples| samples.keys.is_empty()) {
        return all.pop().unwrap_or_default();
    }
    if !share_samples(analysis, variants) {
        for samples in &mut all {
            samples.keys = (0..samples.keys.len() as u32).collect();
        }
    }
    let mut totals = vec![(0.0, 0); key_count(variants.iter().map(|&variant| &analysis.details[variant]))];
    for (key, value) in all.iter().flat_map(BySample::pairs) {
        let (total, count) = &mut totals[key as usize];
        *total += value;
        *count += 1;
    }
    let complete = all[0].keys.iter().filter(|&&key| totals[key as usize].1 == all.len());
    complete.map(|&key| (key, totals[key as usize].0 / all.len() as f64)).collect()
}

/// For each of `other`'s sample keys, the key of the same `sample_id` in `baseline`.
pub fn keys_in_baseline(baseline: &Side, other: &Side) -> Vec<Option<u32>> {
    let [ours, theirs] = [baseline, other].map(|side| &side.timings.steps.sample_ids);
    let keys: HashMap<&str, u32> = ours.iter().map(|id| &**id).zip(0..).collect();
    theirs.iter().map(|id| keys.get(&**id).copied()).collect()
}

/// The latencies of `variants` in time order, and their samples. A failed step is left out, unless `failed_ms` stands in for it.
pub fn pooled_steps(side: &Side, variants: &[usize], failed_ms: Option<f64>) -> (Vec<f64>, Vec<u32>) {
    let (steps, details) = (&side.timings.steps, &side.analysis.details);
    let rows = if let [only] = variants { &details[*only].rows } else { &side.analysis.rows };
    let mut is_wanted = vec![false; steps.variant_ids.len()];
    for &variant in variants {
        is_wanted[steps.variant(details[variant].rows[0]) as usize] = true;
    }
    rows.iter()
        .filter(|&&row| is_wanted[steps.variant(row) as usize])
        .filter_map(|&row| Some((steps.latency_ms(row).or(failed_ms)?, steps.sample(row))))
        .unzip()
}
