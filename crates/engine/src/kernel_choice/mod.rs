//! Lets a GPU choose among its kernels when a model loads. The default kernel is always one of them.

mod cache;
mod timing;
mod typical;

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::cache::Cache;
use super::design::Design;
use super::device::{Device, Hardware, OnDevice, explain_panic};
use super::kernel_check::are_wrong_kernels_ignored;
use super::kernels::check::{self, Case};
use super::kernels::{Heads, Kernels};
use super::probes;
use crate::{Precision, Progress, ProgressUnit};

/// The name of the kernel that runs unless a candidate is faster.
pub const DEFAULT_KERNEL: &str = "default";

/// The kernel that a GPU runs for one of a model's products, or for its attention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KernelChoice {
    pub device: String,
    pub kernel: String,
    /// The sizes at which the candidates were timed.
    pub sizes: String,
    pub chosen: String,
    /// Of the default kernel, and of each candidate that passed the kernel check.
    pub times: Vec<KernelTime>,
    /// Those that failed the kernel check, and so were left out.
    pub failed_candidates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KernelTime {
    pub candidate: String,
    pub time_us: f64,
}

/// A candidate must take at most this share of the default's time, so that noise cannot choose a slower one.
const MOST_SHARE_OF_DEFAULT: f64 = 0.97;

/// The choices hold for the rest of the process.
pub fn choose_kernels(
    device: Device,
    hardware: &Hardware,
    design: &Design,
    precision: Precision,
    progress: &dyn Progress,
) -> Result<Vec<KernelChoice>> {
    if device == Device::Cpu {
        return Ok(Vec::new());
    }
    let cache = Cache::new(hardware, precision);
    let job = Choose { device, design, precision, cache, progress, verdicts: HashMap::new() };
    let choose = || {
        let choices = device.run(None, job)??;
        probes::release(device)?;
        Ok(choices)
    };
    vlaprof_text::panics::catch(choose).map_err(|panic| anyhow!(explain_panic(&panic)))?
}

struct Choose<'a> {
    device: Device,
    design: &'a Design,
    precision: Precision,
    cache: Cache,
    progress: &'a dyn Progress,
    /// Whether a candidate passed its check, which for attention depends on the heads.
    verdicts: HashMap<(&'static str, Option<Heads>), bool>,
}

impl OnDevice for Choose<'_> {
    type Output = Result<Vec<KernelChoice>>;

    fn run<B: Kernels>(mut self, device: B::Device, _: Option<B::Device>) -> Self::Output {
        let mut cases = typical::cases(self.design);
        cases.retain(|case| !case.candidates::<B>(self.precision, &device).is_empty());
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        self.progress.begin("Choosing the fastest kernels", cases.len() as u64, ProgressUnit::Steps);
        let mut choices = Vec::new();
        for case in &cases {
            choices.push(self.choose::<B>(case, &device)?);
            self.progress.advance(1);
        }
        self.progress.finish();
        Ok(choices)
    }
}

impl Choose<'_> {
    fn choose<B: Kernels>(&mut self, case: &Case, device: &B::Device) -> Result<KernelChoice> {
        let offered = case.candidates::<B>(self.precision, device);
        let named = |name: &str| offered.iter().copied().find(|&candidate| candidate == name);
        let cached = self.cache.read(case).filter(|times| match fastest(times) {
            DEFAULT_KERNEL => true,
            name => named(name).is_some_and(|candidate| self.is_right::<B>(case, candidate, device)),
        });
        let times = match cached {
            Some(times) => times,
            None => {
                let mut right = offered.clone();
                right.retain(|candidate| self.is_right::<B>(case, candidate, device));
                let times = timing::time_each::<B>(case, &right, self.precision, device)?;
                self.cache.write(case, &times);
                times
            }
        };
        let chosen = fastest(&times).to_owned();
        case.choose::<B>(named(&chosen), self.precision, device);
        let (kernel, sizes) = (case.kernel().to_owned(), case.sizes());
        let is_timed = |name: &&str| times.iter().any(|time| time.candidate == *name);
        let failed_candidates =
            offered.iter().copied().filter(|name| !is_timed(name)).map(str::to_owned).collect();
        Ok(KernelChoice { device: self.device.to_string(), kernel, sizes, chosen, times, failed_candidates })
    }

    /// Runs the candidate on those cases of the quick check that it can take.
    fn is_right<B: Kernels>(&mut self, case: &Case, candidate: &'static str, device: &B::Device) -> bool {
        let heads = if let Case::Attention { heads, .. } = *case { Some(heads) } else { None };
        let precision = self.precision;
        *self.verdicts.entry((candidate, heads)).or_insert_with(|| {
            let mut cases = check::quick_cases(heads.as_slice());
            cases.retain(|case| case.candidates::<B>(precision, device).contains(&candidate));
            let passes = |case: &Case| {
                let check = check::run::<B>(case, Some(candidate), precision, device);
                check.matches || (check.failure.is_none() && are_wrong_kernels_ignored())
            };
            !cases.is_empty() && cases.iter().all(passes)
        })
    }
}

fn fastest(times: &[KernelTime]) -> &str {
    let default = times.iter().find(|time| time.candidate == DEFAULT_KERNEL);
    let best = times.iter().min_by(|one, other| one.time_us.total_cmp(&other.time_us));
    match (default, best) {
        (Some(default), Some(best)) if best.time_us <= MOST_SHARE_OF_DEFAULT * default.time_us => {
            &best.candidate
        }
        _ => DEFAULT_KERNEL,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_stays_unless_a_candidate_is_clearly_faster() {
        let chosen = |wide_us: f64, narrow_us: f64| {
            let times = [(DEFAULT_KERNEL, 100.0), ("wide", wide_us), ("narrow", narrow_us)];
            fastest(&times.map(|(name, time_us)| KernelTime { candidate: name.into(), time_us })).to_owned()
        };
        assert_eq!(chosen(60.0, 80.0), "wide");
        assert_eq!(chosen(130.0, 80.0), "narrow");
        assert_eq!(chosen(130.0, 98.0), DEFAULT_KERNEL);
        assert_eq!(fastest(&[]), DEFAULT_KERNEL);
    }
}
