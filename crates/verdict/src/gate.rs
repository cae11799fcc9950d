//! `--fail-if-slower`: whether a run is slower than its baseline by more than is allowed.

use std::collections::BTreeMap;

use serde::Serialize;
use vlaprof_text::number::percent;

use super::bounds::MissCount;
use super::{Ruling, rule_on_doubts};
use crate::Doubt;
use crate::stats::Estimate;
use crate::stats::binomial::ALPHA;

/// The fewest rounds that measure the noise between runs. With fewer, Student's t is so wide that the noise floor says more.
pub const MIN_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Faster,
    Slower,
    NoDifferenceShown,
    TooFewSamples,
}

/// A run against its baseline, over one variant or over all that they share.
#[derive(Clone, Debug, Serialize)]
pub struct Contrast {
    pub variant_id: Option<String>,
    pub outcome: Outcome,
    /// The baseline's time over this run's: above 1 is faster.
    pub speedup: Estimate,
    /// This run's p95 over the baseline's, with its failed steps as infinitely slow. JSON has that as null.
    pub p95_ratio: Estimate,
    /// This run's less the baseline's, for the step and for each stage.
    pub differences_ms: BTreeMap<String, Estimate>,
}

pub struct GateCriteria {
    pub max_slowdown: f64,
    /// How far apart two steady runs of the same thing may be, as a share.
    pub noise_floor: f64,
    /// Only the latest runs of a history are judged.
    pub is_trend: bool,
}

pub struct GatedRun<'a> {
    pub name: &'a str,
    /// Both counts include the calls that were due and never made.
    pub failed_calls: usize,
    pub calls: usize,
}

/// One run against its baseline.
pub struct RunPair<'a> {
    pub run: GatedRun<'a>,
    pub baseline: GatedRun<'a>,
    pub has_several_variants: bool,
    /// Over all shared variants, and over each. `None` if either run has no call that worked.
    pub contrasts: Option<(&'a Contrast, &'a [Contrast])>,
    /// In how many rounds the two runs took turns.
    pub rounds: usize,
    /// What the intervals allow for the noise between runs, as a share.
    pub noise_margin: f64,
    pub doubts: Vec<Doubt>,
}

/// `without_baseline` has the names of runs, each with that of the baseline that it lacks.
pub fn judge(
    pairs: &[RunPair],
    without_baseline: &[(&str, &str)],
    skipped: &[&str],
    criteria: &GateCriteria,
) -> Ruling {
    let mut rulings: Vec<Ruling> = Vec::new();
    for pair in pairs {
        rulings.extend(rule_on_speed(pair, criteria));
        rulings.push(rule_on_failures(pair));
        rulings.push(rule_on_doubts(&pair.doubts));
    }
    for name in skipped {
        rulings.push(Ruling::unknown(format!("{name} was not run to its end")));
    }
    for (name, baseline) in without_baseline {
        rulings.push(Ruling::unknown(format!(
            "{name} cannot be compared, since its baseline {baseline} is not a measured sweep; name another baseline"
        )));
    }
    if pairs.is_empty() {
        rulings.push(Ruling::unknown(if criteria.is_trend {
            "the latest run is the first of its history"
        } else {
            "there are fewer than two sweeps to compare"
        }));
    }
    Ruling::of_all(rulings)
}

impl GateCriteria {
    fn most_ratio(&self) -> f64 {
        1.0 + self.max_slowdown
    }

    fn most_ratio_with_noise(&self) -> f64 {
        self.most_ratio() * (1.0 + self.noise_floor)
    }

    fn passed(&self) -> Ruling {
        Ruling::pass(format!(
            "{} more than {} slower in the median, and any further slowdown of a variant or of the p95 is within the \
             noise",
            if self.is_trend {
                "compared with the runs just before it, the latest run is not"
            } else {
                "no run was"
            },
            percent(self.max_slowdown)
        ))
    }
}

impl RunPair<'_> {
    /// ` at L016`, or nothing where there is no other variant.
    fn place(&self, contrast: &Contrast) -> String {
        let variant_id = contrast.variant_id.as_ref().filter(|_| self.has_several_variants);
        variant_id.map(|id| format!(" at {id}")).unwrap_or_default()
    }

    fn slower(&self, contrast: &Contrast, criteria: &GateCriteria) -> String {
        format!(
            "{} takes {} longer than {}{}, which is more than the {} allowed",
            self.run.name,
            percent(1.0 / contrast.speedup.value - 1.0),
            self.baseline.name,
            self.place(contrast),
            percent(criteria.max_slowdown)
        )
    }

    fn within_noise(&self, finding: &str) -> Ruling {
        let advice = match self.rounds {
            0 => "and measure both runs as scenarios, which take turns",
            rounds if rounds < MIN_ROUNDS => "in at least three rounds (--rounds)",
            _ => "in more rounds (--rounds)",
        };
        Ruling::unknown(format!(
            "{finding}, but its confidence interval and the {} of noise between runs leave that uncertain; measure \
             more samples, {advice}",
            percent(self.noise_margin)
        ))
    }

    fn without_interval(&self, contrast: &Contrast) -> Ruling {
        Ruling::unknown(format!(
            "{} has too few samples{} for a confidence interval, or --bootstrap is under 40",
            self.run.name,
            self.place(contrast)
        ))
    }
}

fn rule_on_speed(pair: &RunPair, criteria: &GateCriteria) -> Vec<Ruling> {
    let Some((overall, variants)) = pair.contrasts else {
        return vec![Ruling::unknown(format!(
            "{} or {} has no call that worked",
            pair.run.name, pair.baseline.name
        ))];
    };
    let mut rulings = vec![rule_on_median(pair, overall, criteria)];
    rulings.extend(variants.iter().map(|variant| rule_on_variant(pair, variant, criteria)));
    rulings
        .extend([overall].into_iter().chain(variants).map(|contrast| rule_on_tail(pair, contrast, criteria)));
    rulings
}

fn rule_on_median(pair: &RunPair, overall: &Contrast, criteria: &GateCriteria) -> Ruling {
    let Some((worst_speedup, _)) = overall.speedup.interval() else { return pair.without_interval(overall) };
    let is_beyond = overall.speedup.value < 1.0 / criteria.most_ratio();
    // The noise between runs is in every interval. What remains is the scatter of the samples.
    let worst_sampled_ratio = 1.0 / worst_speedup / (1.0 + pair.noise_margin);
    if is_beyond && overall.outcome == Outcome::Slower {
        Ruling::fail(pair.slower(overall, criteria))
    } else if is_beyond {
        pair.within_noise(&pair.slower(overall, criteria))
    } else if worst_sampled_ratio > criteria.most_ratio_with_noise() {
        Ruling::unknown(format!(
            "the samples of {} scatter so widely that it may take {} longer than {}; measure more of them",
            pair.run.name,
            percent(worst_sampled_ratio - 1.0),
            pair.baseline.name
        ))
    } else {
        criteria.passed()
    }
}

/// A single variant fails only if it is certainly beyond the limit, because among many variants one may look slow by
/// chance.
fn rule_on_variant(pair: &RunPair, variant: &Contrast, criteria: &GateCriteria) -> Ruling {
    let Some((_, best_speedup)) = variant.speedup.interval() else { return pair.without_interval(variant) };
    let ratio = 1.0 / variant.speedup.value;
    let is_shown_slower = variant.outcome == Outcome::Slower && ratio > criteria.most_ratio();
    if best_speedup < 1.0 / criteria.most_ratio() {
        Ruling::fail(pair.slower(variant, criteria))
    } else if is_shown_slower || ratio > criteria.most_ratio_with_noise() {
        pair.within_noise(&pair.slower(variant, criteria))
    } else {
        criteria.passed()
    }
}

fn rule_on_tail(pair: &RunPair, contrast: &Contrast, criteria: &GateCriteria) -> Ruling {
    let Some(least_ratio) = contrast.p95_ratio.ci95_low else { return pair.without_interval(contrast) };
    let (run, baseline, at) = (&pair.run.name, &pair.baseline.name, pair.place(contrast));
    let finding = match contrast.p95_ratio.value {
        f64::INFINITY => {
            format!("{run} has no p95{at}, because many more of its calls fail than those of {baseline}")
        }
        ratio => format!(
            "the p95 of {run}{at} is {} above that of {baseline}, which is more than the {} allowed",
            percent(ratio - 1.0),
            percent(criteria.max_slowdown)
        ),
    };
    // The p95 of one variant rests on a few steps, so it counts only where it is sure.
    let measured_ratio = if contrast.variant_id.is_some() { least_ratio } else { contrast.p95_ratio.value };
    let noise = criteria.noise_floor.max(pair.noise_margin);
    if least_ratio > criteria.most_ratio() * (1.0 + noise) {
        Ruling::fail(finding)
    } else if measured_ratio > criteria.most_ratio_with_noise() {
        pair.within_noise(&finding)
    } else {
        criteria.passed()
    }
}

/// A run fails if its calls certainly fail more often than the baseline's, or if it has failures and the baseline has
/// none.
fn rule_on_failures(pair: &RunPair) -> Ruling {
    let GatedRun { failed_calls: failed, calls, .. } = pair.run;
    let GatedRun { failed_calls: failed_before, calls: calls_before, .. } = pair.baseline;
    if failed as f64 / calls as f64 <= failed_before as f64 / calls_before as f64 {
        return Ruling::pass("failures did not increase");
    }
    let reason = format!(
        "more calls or ticks failed or never came: {failed} of {calls} in {}, and {failed_before} of {calls_before} \
         in {}",
        pair.run.name, pair.baseline.name
    );
    let least_rate = MissCount::independent(failed, calls).lower_bound(ALPHA);
    let is_sure =
        failed_before == 0 || least_rate > MissCount::independent(failed_before, calls_before).upper_bound();
    if is_sure { Ruling::fail(reason) } else { Ruling::unknown(reason) }
}
