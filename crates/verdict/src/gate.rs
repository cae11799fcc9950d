//! The gate: whether a run is slower than its baseline, or gives other outputs, by more than is allowed.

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
/// An undecided gate doubles its rounds this often. So it looks up to three times, which needs a wider interval.
pub const MOST_DOUBLINGS: u32 = 2;
pub const CONFIDENCE_OF_A_LOOK: f64 = 0.97;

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

#[derive(Clone, Copy)]
pub struct GateCriteria {
    /// Infinite where only the outputs are gated.
    pub max_slowdown: f64,
    /// Without them, only the tail of the latency is judged.
    pub judges_medians: bool,
    /// As a share of an action's range.
    pub max_action_error: Option<f64>,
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
    /// Those that took far longer than the baseline's slow calls do, and the time that they add to an average call.
    pub very_slow_calls: usize,
    /// One busy moment of the machine may have caused all of these, so they cannot fail a gate.
    pub very_slow_calls_in_long_turns: usize,
    pub very_slow_ms: f64,
    pub mean_ms: f64,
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
    /// The largest error as a share of its action's range; `None` if no outputs could be compared.
    pub action_error: Option<f64>,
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
        // A doubt comes first, since more samples would not remove it.
        rulings.extend((!pair.doubts.is_empty()).then(|| rule_on_doubts(&pair.doubts)));
        rulings.extend(rule_on_speed(pair, criteria));
        rulings.extend(criteria.max_action_error.map(|limit| rule_on_outputs(pair, limit)));
        rulings.push(rule_on_failures(pair));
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

    fn passed(&self) -> Ruling {
        Ruling::pass(format!(
            "{} more than {} slower in the median, over its whole confidence interval",
            if self.is_trend {
                "compared with the runs just before it, the latest run is not"
            } else {
                "no run is"
            },
            percent(self.max_slowdown)
        ))
    }
}

impl RunPair<'_> {
    /// ` at L016`, or nothing where there is no other variant.
    fn place(&self, contrast: &Contrast) -> String {
        let variant_id = contrast.variant_id.as_ref().filter(|_| self.has_several_variants);
        variant_id.map(|id| format!(" at {}", vlaprof_text::variant_name(id))).unwrap_or_default()
    }

    /// The noise floor guards a fail. It is no measurement, so it does not stand in the way of a pass.
    fn assumed_margin(&self, criteria: &GateCriteria) -> f64 {
        if self.rounds < MIN_ROUNDS { criteria.noise_floor } else { 0.0 }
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

    fn advice(&self) -> &'static str {
        match self.rounds {
            0 => "measure more samples, and measure both runs as scenarios, which take turns",
            rounds if rounds < MIN_ROUNDS => "measure more samples, in at least three rounds (--rounds)",
            _ => "measure more samples, in more rounds (--rounds)",
        }
    }

    fn within_noise(&self, finding: &str) -> Ruling {
        Ruling::unknown(format!(
            "{finding}, but its confidence interval and the {} of noise between runs leave that uncertain; {}",
            percent(self.noise_margin),
            self.advice()
        ))
    }

    fn too_wide(&self, contrast: &Contrast, worst_slowdown: f64, criteria: &GateCriteria) -> Ruling {
        Ruling::unknown(format!(
            "{} may take up to {} longer than {}{}, and {} is allowed; {}",
            self.run.name,
            percent(worst_slowdown),
            self.baseline.name,
            self.place(contrast),
            percent(criteria.max_slowdown),
            self.advice()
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
    if criteria.max_slowdown.is_infinite() {
        return Vec::new();
    }
    let contrasts = || [overall].into_iter().chain(variants);
    let medians = contrasts()
        .filter(|_| criteria.judges_medians)
        .map(|contrast| rule_on_median(pair, contrast, criteria));
    let tails = contrasts().map(|contrast| rule_on_tail(pair, contrast, criteria));
    medians.chain(tails).chain([rule_on_very_slow_calls(pair, criteria)]).collect()
}

fn rule_on_median(pair: &RunPair, contrast: &Contrast, criteria: &GateCriteria) -> Ruling {
    let Some((worst_speedup, best_speedup)) = contrast.speedup.interval() else {
        return pair.without_interval(contrast);
    };
    let is_beyond = |speedup: f64| 1.0 / speedup > criteria.most_ratio();
    // Among many variants, one may look slow by chance, so a single one fails only if it is certainly beyond the limit.
    let fails = match contrast.variant_id {
        Some(_) => is_beyond(best_speedup),
        None => is_beyond(contrast.speedup.value) && contrast.outcome == Outcome::Slower,
    };
    let worst_measured_speedup = worst_speedup * (1.0 + pair.assumed_margin(criteria));
    if fails {
        Ruling::fail(pair.slower(contrast, criteria))
    } else if is_beyond(contrast.speedup.value) {
        pair.within_noise(&pair.slower(contrast, criteria))
    } else if is_beyond(worst_measured_speedup) {
        pair.too_wide(contrast, 1.0 / worst_measured_speedup - 1.0, criteria)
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
    let noise = criteria.noise_floor.max(pair.noise_margin);
    // The p95 of one variant rests on a few calls, so only that of all calls counts by its estimate.
    let is_far_beyond =
        contrast.variant_id.is_none() && contrast.p95_ratio.value > criteria.most_ratio() * (1.0 + noise);
    if least_ratio > criteria.most_ratio() * (1.0 + noise) {
        Ruling::fail(finding)
    } else if least_ratio > criteria.most_ratio() || is_far_beyond {
        pair.within_noise(&finding)
    } else {
        criteria.passed()
    }
}

/// Calls that are too rare for the p95 count by the time that they add.
fn rule_on_very_slow_calls(pair: &RunPair, criteria: &GateCriteria) -> Ruling {
    let RunPair { run, baseline, .. } = pair;
    let slowdown = (run.very_slow_ms - baseline.very_slow_ms) / baseline.mean_ms;
    if slowdown <= criteria.max_slowdown {
        return criteria.passed();
    }
    let finding = format!(
        "{} of the {} calls of {} are very slow, against {} of {} in {}. That adds {} to the mean, which is more than the \
         {} allowed",
        run.very_slow_calls,
        run.calls,
        run.name,
        baseline.very_slow_calls,
        baseline.calls,
        baseline.name,
        percent(slowdown),
        percent(criteria.max_slowdown)
    );
    let in_baseline = MissCount::independent(baseline.very_slow_calls, baseline.calls);
    let in_short_turns =
        MissCount::independent(run.very_slow_calls - run.very_slow_calls_in_long_turns, run.calls);
    // Without rounds, one busy moment of the machine may have hit only one of the runs.
    if pair.rounds >= MIN_ROUNDS && in_short_turns.lower_bound(ALPHA) > in_baseline.upper_bound() {
        Ruling::fail(finding)
    } else if 2 * run.very_slow_calls_in_long_turns > run.very_slow_calls {
        Ruling::unknown(format!("{finding}; most came while it ran alone, so measure with --take-turns"))
    } else {
        Ruling::unknown(format!("{finding}; {}", pair.advice()))
    }
}

fn rule_on_outputs(pair: &RunPair, limit: f64) -> Ruling {
    let (run, baseline, allowed) = (pair.run.name, pair.baseline.name, percent(limit));
    match pair.action_error {
        None => Ruling::unknown(format!(
            "the outputs of {run} and {baseline} cannot be compared; measure both with the same inputs"
        )),
        Some(f64::INFINITY) => Ruling::fail(format!("{run} does not give the outputs of {baseline}")),
        Some(error) if error > limit => Ruling::fail(format!(
            "an action of {run} differs from that of {baseline} by {} of its range, which is more than the {allowed} allowed",
            percent(error)
        )),
        Some(_) => Ruling::pass(format!("no action differs by more than {allowed} of its range")),
    }
}

/// A set-up's speed-up, pooled over repeats of its study.
pub fn judge_pooled(name: &str, speedup: Option<Estimate>, max_slowdown: f64) -> Ruling {
    let Some((speedup, (worst, best))) =
        speedup.and_then(|speedup| Some((speedup.value, speedup.interval()?)))
    else {
        return Ruling::unknown(format!("{name} was compared with its baseline in fewer than two repeats"));
    };
    let ([slowdown, worst_slowdown], allowed) =
        ([speedup, worst].map(|own| 1.0 / own - 1.0), percent(max_slowdown));
    if slowdown > max_slowdown && best < 1.0 {
        Ruling::fail(format!(
            "{name} takes {} longer, which is more than the {allowed} allowed",
            percent(slowdown)
        ))
    } else if worst_slowdown > max_slowdown {
        Ruling::unknown(format!(
            "{name} may take up to {} longer, and {allowed} is allowed; measure more repeats",
            percent(worst_slowdown)
        ))
    } else {
        Ruling::pass(format!("over the repeats, no run is more than {allowed} slower"))
    }
}

/// `own` has what the gate of each repeat says, by its name, unless only noise leaves that undecided. `absent` names
/// the repeats that are missing or unfinished.
pub fn judge_repeats(pooled: Vec<Ruling>, own: Vec<(&str, Ruling)>, absent: &[&str]) -> Ruling {
    let in_repeat =
        |(name, ruling): (&str, Ruling)| Ruling { reason: format!("in {name}, {}", ruling.reason), ..ruling };
    let absent = absent
        .iter()
        .map(|name| Ruling::unknown(format!("{name} is missing, unfinished or unlike the others")));
    Ruling::of_all(pooled.into_iter().chain(own.into_iter().map(in_repeat)).chain(absent))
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
