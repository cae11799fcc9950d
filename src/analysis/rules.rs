//! What makes a pass, a failure and drift, alike for a sweep and a soak.

use crate::schema::{Settings, Verdict, Warning, WarningCode};
use crate::stats::binomial::{fewest_to_certify, lower_bound, upper_bound};
use crate::stats::sequence::trend_z;
use crate::text::number::{counted, percent, plain, short};

/// The one-sided 95% bounds on a miss rate.
#[derive(Clone, Copy)]
pub struct MissBounds {
    pub low: f64,
    pub high: f64,
}

impl MissBounds {
    /// Steps that are not independent count for less: each for `weight`.
    pub fn new(misses: f64, steps: f64, weight: f64) -> Self {
        let (misses, steps) = (misses * weight, steps * weight);
        Self { low: lower_bound(misses, steps), high: upper_bound(misses, steps) }
    }

    /// What the bounds alone say.
    pub fn verdict(self, settings: &Settings) -> Verdict {
        // One miss in one step gives a bound of exactly 5%, which rounding must not tip over.
        if self.low > settings.max_miss_rate * (1.0 + 1e-9) {
            Verdict::Fail
        } else if self.high <= settings.max_miss_rate {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// `the miss rate is at most 1.5% (5% allowed)`.
    pub fn words(self, settings: &Settings) -> String {
        let (low, high) = (percent(self.low), percent(self.high));
        let rate = match self.verdict(settings) {
            Verdict::Pass => format!("at most {high}"),
            Verdict::Fail => format!("at least {low}"),
            Verdict::Inconclusive => format!("{low} to {high}"),
        };
        format!("the miss rate is {rate} ({} allowed)", percent(settings.max_miss_rate))
    }
}

/// The distinct inputs that a pass needs, since a few may always be slow.
pub fn fewest_inputs(settings: &Settings) -> u64 {
    if settings.fixed_inputs { 0 } else { fewest_to_certify(settings.max_miss_rate) }
}

/// Why a gate fails, if one does. `slowest_ms` is infinite if a step failed.
pub fn breached_gate(slowest_ms: f64, longest_miss_run: usize, settings: &Settings) -> Option<String> {
    if let Some(limit_ms) = settings.max_latency_ms.filter(|&limit_ms| slowest_ms > limit_ms) {
        let what = match (slowest_ms.is_finite(), settings.paced) {
            (false, _) => "failed".into(),
            (true, false) => format!("took {} ms", short(slowest_ms)),
            (true, true) => format!("ended {} ms after it was due", short(slowest_ms)),
        };
        return Some(format!("a step {what}, and --max-latency-ms is {}", plain(limit_ms)));
    }
    let limit = settings.max_consecutive_misses.filter(|&limit| longest_miss_run > limit)?;
    Some(format!(
        "{} in a row missed, and --max-consecutive-misses is {limit}",
        counted(longest_miss_run, "step")
    ))
}

/// Why the steps may not have timed the work that they stand for, which withholds a pass.
pub fn doubt(warnings: &[Warning], is_truncated: bool) -> Option<&'static str> {
    let has = |code: WarningCode| warnings.iter().any(|warning| warning.code == code);
    let doubts = [
        (has(WarningCode::QueuePops), "most calls look like queue pops, not inference"),
        (has(WarningCode::CachedRepeats), "repeats look cached"),
        (is_truncated, "the policy cut these instructions short"),
    ];
    doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt))
}

/// Whether `levels` have a trend (Mann-Kendall, p < 0.01) that has moved them by over 5%.
pub fn is_drift(levels: &[f64], change_share: f64) -> bool {
    trend_z(levels).abs() > 2.58 && change_share.abs() > 0.05 && change_share.is_finite()
}
