//! Whether calls meet their deadline.

use rayon::prelude::*;
use vlaprof_text::number::{counted, plain, short};

use super::{Calls, Criteria, Misses, Ruling, Verdict, back_to_back, rule_on_doubts};
use crate::Doubt;
use crate::stats::binomial::fewest_to_certify;
use crate::stats::search::first_holding;
use crate::stats::sorted;

/// Everything known of one variant.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub calls: &'a Calls,
    pub doubts: &'a [Doubt],
    /// Whether its times count from when each call was due.
    pub is_scheduled: bool,
    /// In a loop, the longest run of misses that it took part in among the calls of all variants.
    pub miss_run_in_loop: Option<usize>,
}

pub struct Judgement {
    pub ruling: Ruling,
    pub misses: Misses,
    /// Set only if more samples like these would be enough to decide the verdict.
    pub more_samples_needed: Option<u64>,
}

pub fn judge(evidence: Evidence, criteria: &Criteria) -> Judgement {
    let Evidence { calls, doubts, is_scheduled, miss_run_in_loop } = evidence;
    let mut misses = calls.misses(criteria);
    misses.longest_run = misses.longest_run.max(miss_run_in_loop.unwrap_or(0));
    let more_samples_needed = more_samples_needed(&misses, calls.inputs(), criteria);

    let on_doubts = rule_on_doubts(doubts);
    let on_rate = rule_on_miss_rate(&misses, calls.inputs(), more_samples_needed, criteria);
    let is_free_of_doubt = on_doubts.verdict == Verdict::Pass;
    let mut ruling = Ruling::of_all([
        rule_on_slowest_call(calls, is_scheduled, criteria),
        rule_on_miss_run(misses.longest_run, criteria),
        on_doubts.clone(),
        rule_on_action_age(calls, criteria),
        on_rate.clone(),
    ]);
    if ruling.verdict == Verdict::Pass {
        ruling = Ruling::of_all([on_rate, back_to_back::rule(calls, criteria)]);
    }
    let voids_it = |doubt: &&Doubt| doubt.at_worst < ruling.verdict || doubt.at_worst == doubt.at_best;
    if on_doubts.verdict == Verdict::Fail {
        ruling = on_doubts;
    } else if let Some(doubt) = doubts.iter().find(voids_it) {
        ruling = Ruling::unknown(&doubt.reason);
    }
    let lacks_only_samples = ruling.verdict == Verdict::Inconclusive && is_free_of_doubt;
    Judgement { ruling, misses, more_samples_needed: more_samples_needed.filter(|_| lacks_only_samples) }
}

/// Whether a limit such as --max-latency-ms is exceeded. No further call can undo that.
pub(super) fn breaches_a_gate(calls: &Calls, criteria: &Criteria) -> bool {
    rule_on_gates(calls, &calls.misses(criteria), criteria).verdict == Verdict::Fail
}

fn rule_on_gates(calls: &Calls, misses: &Misses, criteria: &Criteria) -> Ruling {
    Ruling::of_all([
        rule_on_slowest_call(calls, false, criteria),
        rule_on_miss_run(misses.longest_run, criteria),
        rule_on_action_age(calls, criteria),
    ])
}

fn rule_on_action_age(calls: &Calls, criteria: &Criteria) -> Ruling {
    let Some(limit_ms) = criteria.max_action_age_ms else {
        return Ruling::pass("no --max-action-age-ms is set");
    };
    match calls.oldest_action_ms {
        None => Ruling::unknown(
            "--max-action-age-ms is set, and the age of the actions is not known; record it with \
            loop.action(..., observed_s=...)",
        ),
        Some(ms) if ms > limit_ms => Ruling::fail(format!(
            "an action came from an observation that was {} ms old, and --max-action-age-ms is {}",
            short(ms),
            plain(limit_ms)
        )),
        Some(_) => Ruling::pass("no action was older than --max-action-age-ms"),
    }
}

fn rule_on_slowest_call(calls: &Calls, is_scheduled: bool, criteria: &Criteria) -> Ruling {
    let Some(limit_ms) = criteria.max_latency_ms else { return Ruling::pass("no --max-latency-ms is set") };
    let breach = match calls.slowest_ms() {
        None => return Ruling::unknown("no latency was measured"),
        Some(ms) if ms.is_infinite() => "failed or never came".into(),
        Some(ms) if ms > limit_ms && is_scheduled => format!("ended {} ms after it was due", short(ms)),
        Some(ms) if ms > limit_ms => format!("took {} ms", short(ms)),
        Some(_) if calls.never_made() > 0 => "was never started".into(),
        Some(_) => return Ruling::pass("no latency was above --max-latency-ms"),
    };
    Ruling::fail(format!("a call or tick {breach}, and --max-latency-ms is {}", plain(limit_ms)))
}

fn rule_on_miss_run(longest_run: usize, criteria: &Criteria) -> Ruling {
    match criteria.max_consecutive_misses {
        Some(limit) if longest_run > limit => Ruling::fail(format!(
            "{} in a row were missed, and --max-consecutive-misses is {limit}",
            counted(longest_run, "deadline")
        )),
        _ => Ruling::pass("no run of misses was too long"),
    }
}

/// The distinct inputs that a pass needs, since a few may always be slow.
fn fewest_inputs(criteria: &Criteria) -> usize {
    if criteria.fixed_inputs { 1 } else { fewest_to_certify(criteria.max_miss_rate) as usize }
}

/// The verdict on the miss rate if there had been `samples` samples instead of `inputs`.
fn rate_verdict(misses: &Misses, inputs: usize, samples: usize, criteria: &Criteria) -> Verdict {
    match misses.bounds_with(samples as f64 / inputs as f64).verdict(criteria.max_miss_rate) {
        Verdict::Pass if samples < fewest_inputs(criteria) => Verdict::Inconclusive,
        verdict => verdict,
    }
}

/// `None` when the rate is settled, or sits on the limit.
fn more_samples_needed(misses: &Misses, inputs: usize, criteria: &Criteria) -> Option<u64> {
    let settles = |samples: usize| rate_verdict(misses, inputs, samples, criteria) != Verdict::Inconclusive;
    if settles(inputs) {
        return None;
    }
    let enough = (1..24).map(|doublings| inputs << doublings).find(|&samples| settles(samples))?;
    Some((first_holding(inputs, enough, settles) - inputs) as u64)
}

fn rule_on_miss_rate(
    misses: &Misses,
    inputs: usize,
    more_samples: Option<u64>,
    criteria: &Criteria,
) -> Ruling {
    let bounds = misses.bounds();
    let seen = format!("{} of {} were missed", misses.count, counted(misses.deadlines, "deadline"));
    let rate = bounds.words(criteria.max_miss_rate);
    let more = match more_samples {
        Some(more) => format!("about {} would decide the verdict", counted(more as usize, "more sample")),
        None => "the miss rate is too near the limit for more samples to decide".into(),
    };
    match rate_verdict(misses, inputs, inputs, criteria) {
        Verdict::Inconclusive if bounds.verdict(criteria.max_miss_rate) == Verdict::Pass => {
            Ruling::unknown(format!(
                "{seen}, but {} cannot rule out inputs that are always slow; {more} (or --fixed-inputs, if the \
                 robot sees no others)",
                counted(inputs, "sample")
            ))
        }
        Verdict::Inconclusive if misses.deadlines > misses.calls => Ruling::unknown(format!(
            "{seen}, because a long call misses every deadline that passes during it, so {rate}; {more}"
        )),
        Verdict::Inconclusive if misses.drifts() => Ruling::unknown(format!(
            "{seen}, but the latencies drift or are correlated, and count as only {:.0} independent ones, so {rate}; \
             {more}",
            misses.independent_calls()
        )),
        Verdict::Inconclusive => Ruling::unknown(format!("{seen}, so {rate}; {more}")),
        Verdict::Fail => Ruling::fail(format!("{seen} in this run, so {rate}")),
        Verdict::Pass => Ruling::pass(format!("{seen}, so {rate}")),
    }
}

/// Whether `calls` would pass if nothing cast doubt on them.
fn holds(calls: &Calls, criteria: &Criteria) -> bool {
    // This costs no pass over the calls, and settles most of a search.
    if calls.plain_count(criteria.budget_ms).upper_bound() > criteria.max_miss_rate {
        return false;
    }
    let misses = calls.misses(criteria);
    rule_on_gates(calls, &misses, criteria).verdict == Verdict::Pass
        && rate_verdict(&misses, calls.inputs(), calls.inputs(), criteria) == Verdict::Pass
        && back_to_back::rule(calls, criteria).verdict == Verdict::Pass
}

/// The smallest budget at which the calls of every variant pass.
pub fn smallest_passing_budget_ms(variants: &[Calls], criteria: &Criteria) -> Option<f64> {
    let mut candidates_ms = Vec::new();
    for calls in variants {
        // A verdict changes mostly where the budget, or halfway to it, passes a call of the allowed tail.
        let sorted_ms = calls.sorted_ms();
        let tail = &sorted_ms[((1.0 - criteria.max_miss_rate) * (sorted_ms.len() - 1) as f64) as usize..];
        for &ms in tail.iter().filter(|ms| ms.is_finite()) {
            candidates_ms.extend([ms, calls.budget_with_halfway_at(ms)]);
        }
        let after_idle_ms = calls.back_to_back.iter().flat_map(|shared| &shared.extra_after_idle_ms);
        let slowest_ms = sorted_ms.iter().rfind(|ms| ms.is_finite()).unwrap_or(&0.0);
        candidates_ms
            .extend(after_idle_ms.filter(|ms| ms.is_finite()).map(|ms| slowest_ms + 2.0 * ms.max(0.0)));
    }
    let all_hold =
        |budget_ms: f64| variants.par_iter().all(|calls| holds(calls, &criteria.with_budget(budget_ms)));
    // The allowance for drift is estimated at each budget, so verdicts may flicker near the edge. Searching only one
    // side of the given budget keeps the answer consistent with its verdict.
    let mut too_small_ms = 0.0;
    if all_hold(criteria.budget_ms) {
        candidates_ms.retain(|&ms| ms < criteria.budget_ms);
        candidates_ms.push(criteria.budget_ms);
    } else {
        too_small_ms = criteria.budget_ms;
        candidates_ms.retain(|&ms| ms > criteria.budget_ms);
    }
    let mut candidates_ms = sorted(candidates_ms);
    candidates_ms.dedup();
    if !all_hold(*candidates_ms.last()?) {
        return None;
    }
    let rank = first_holding(0, candidates_ms.len(), |rank| all_hold(candidates_ms[rank - 1]));
    let mut passing_ms = candidates_ms[rank - 1];
    if rank > 1 {
        too_small_ms = candidates_ms[rank - 2];
    }
    // Long calls and pauses also change a verdict between two candidates.
    const PRECISION: f64 = 1.002;
    while too_small_ms > 0.0 && passing_ms > PRECISION * too_small_ms {
        let middle_ms = passing_ms.midpoint(too_small_ms);
        if all_hold(middle_ms) { passing_ms = middle_ms } else { too_small_ms = middle_ms }
    }
    Some(passing_ms)
}

/// What a summary without per-call times says about one variant.
pub struct BareFigures {
    pub median_low_ms: Option<f64>,
    /// Some call took at least this long.
    pub slowest_known_ms: Option<f64>,
}

/// It can show a failure, and never a pass: a median says nothing of the tail.
pub fn judge_bare_figures(figures: &BareFigures, criteria: &Criteria) -> Ruling {
    let on_median = match figures.median_low_ms {
        Some(ms) if ms > criteria.budget_ms && criteria.max_miss_rate < 0.5 => {
            Ruling::fail(format!("the median latency is at least {} ms", short(ms)))
        }
        _ => Ruling::unknown("the median does not show too many misses, and a pass needs per-call times"),
    };
    let on_slowest = match (figures.slowest_known_ms, criteria.max_latency_ms) {
        (Some(ms), Some(limit_ms)) if ms > limit_ms => {
            Ruling::fail(format!("a call took {} ms or more, which is above --max-latency-ms", short(ms)))
        }
        _ => Ruling::unknown("a pass needs per-call times"),
    };
    Ruling::of_all([on_median, on_slowest])
}
