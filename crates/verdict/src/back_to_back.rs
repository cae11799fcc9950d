//! How a robot differs from calls that are made back to back: it keeps a schedule, and it pauses between calls.
//! Each rule here can only withhold a pass, because `--paced` is what measures the difference.

use vlaprof_text::number::percent;

use super::bounds::MissCount;
use super::{Calls, Criteria, Ruling, Verdict};
use crate::stats::binomial::{ALPHA, lower_bound};
use crate::stats::{median, quantile};

pub const SLOW_AFTER_IDLE: &str =
    "calls are slower or fail after a pause like the robot's; measure with --paced";

/// A call that took over twice its variant's median.
pub struct Stall {
    /// The time that the calls before it took together.
    pub after_ms: f64,
    pub duration_ms: f64,
}

/// What all variants of a run share.
#[derive(Default)]
pub struct BackToBack {
    pub stalls: Vec<Stall>,
    pub watched_ms: f64,
    /// For each call after a pause, its time beyond its variant's median, in rising order. It is infinite for a call
    /// that failed.
    pub extra_after_idle_ms: Vec<f64>,
}

impl BackToBack {
    /// What a pause usually adds, if clearly more than half of the calls after one are slower than the median.
    pub fn slowdown_after_idle_ms(&self) -> Option<f64> {
        let extra_ms = &self.extra_after_idle_ms;
        let successes = &extra_ms[..extra_ms.partition_point(|ms| ms.is_finite())];
        let slower = successes.iter().filter(|&&ms| ms > 0.0).count();
        let is_clear = lower_bound(slower as f64, successes.len() as f64, ALPHA) > 0.5;
        quantile(successes, 0.5).filter(|_| is_clear)
    }
}

/// For calls that pass as they were measured.
pub(super) fn rule(calls: &Calls, criteria: &Criteria) -> Ruling {
    let Some(shared) = &calls.back_to_back else { return Ruling::pass("the calls kept their own pace") };
    if !criteria.allows_slow_after_idle && is_slow_after_idle(calls, criteria) {
        return Ruling::unknown(SLOW_AFTER_IDLE);
    }
    Ruling::of_all([rule_on_backlog(calls, criteria), rule_on_stalls(shared, criteria)])
}

/// Whether the calls after a pause miss clearly more often than the others, or are slower by more than the others
/// have to spare.
pub fn is_slow_after_idle(calls: &Calls, criteria: &Criteria) -> bool {
    let Some(shared) = calls.back_to_back.as_ref().filter(|own| !own.extra_after_idle_ms.is_empty()) else {
        return false;
    };
    let after_idle_ms = || shared.extra_after_idle_ms.iter().map(|extra_ms| calls.median_ms() + extra_ms);
    let late = after_idle_ms().filter(|&ms| ms > criteria.budget_ms).count();
    let least_rate = MissCount::independent(late, after_idle_ms().count()).lower_bound(ALPHA);
    let breaches_a_gate =
        criteria.max_latency_ms.is_some_and(|limit_ms| after_idle_ms().any(|ms| ms > limit_ms))
            || criteria.max_consecutive_misses.is_some_and(|limit| late > limit);
    if breaches_a_gate || least_rate > calls.misses(criteria).bounds().high {
        return true;
    }
    shared.slowdown_after_idle_ms().is_some_and(|slowdown_ms| {
        let tighter = Criteria { budget_ms: criteria.budget_ms - slowdown_ms, ..*criteria };
        calls.misses(&tighter).bounds().verdict(criteria.max_miss_rate) != Verdict::Pass
    })
}

/// On a schedule, a slow call delays the next ones until their spare time has made up for it.
fn rule_on_backlog(calls: &Calls, criteria: &Criteria) -> Ruling {
    let (mut waited_ms, mut late, mut run, mut longest_run) = (0.0, 0, 0, 0);
    for (response_ms, busy_ms) in calls.response_ms().iter().zip(&calls.busy_ms) {
        let is_late = waited_ms + response_ms > criteria.budget_ms;
        late += usize::from(is_late);
        run = if is_late { run + 1 } else { 0 };
        longest_run = run.max(longest_run);
        waited_ms = (waited_ms + busy_ms - criteria.interval_ms).max(0.0);
    }
    let share = late as f64 / calls.response_ms().len() as f64;
    if share > criteria.max_miss_rate
        || criteria.max_consecutive_misses.is_some_and(|limit| longest_run > limit)
    {
        return Ruling::unknown(format!(
            "on a fixed schedule, slow calls would delay the next ones, and {} of the calls would be late, up to \
             {longest_run} in a row; measure with --paced",
            percent(share)
        ));
    }
    Ruling::pass("the calls would catch up with their schedule")
}

/// A stall that comes every few seconds, and not every few calls, is diluted by the many calls that fit between two.
/// So long stalls, and late ones that come like a timer, are also counted against the deadlines of the time watched.
fn rule_on_stalls(shared: &BackToBack, criteria: &Criteria) -> Ruling {
    let mut stalls: Vec<&Stall> =
        shared.stalls.iter().filter(|stall| stall.duration_ms > criteria.budget_ms).collect();
    if !come_like_a_timer(&stalls) {
        stalls.retain(|stall| stall.duration_ms > 2.0 * criteria.interval_ms);
    }
    let lost_ms: f64 = stalls.iter().map(|stall| stall.duration_ms.max(criteria.interval_ms)).sum();
    let share = lost_ms / shared.watched_ms;
    if share > criteria.max_miss_rate {
        return Ruling::unknown(format!(
            "if the stalls come as often in time on the robot, it misses {} of its deadlines; measure with --paced",
            percent(share.min(1.0))
        ));
    }
    Ruling::pass("stalls took little of the time")
}

fn come_like_a_timer(stalls: &[&Stall]) -> bool {
    const FEWEST_GAPS: usize = 8;
    let gaps_ms: Vec<f64> =
        stalls.array_windows().map(|[first, next]| next.after_ms - first.after_ms).collect();
    let usual_ms = median(gaps_ms.iter().copied()).unwrap_or(0.0);
    let regular = gaps_ms.iter().filter(|&&ms| (ms - usual_ms).abs() < 0.2 * usual_ms).count();
    regular >= FEWEST_GAPS && 3 * regular >= 2 * gaps_ms.len()
}
