//! The pooled tail of a variant, and whether it holds the budget.

use super::groups::Variant;
use super::rules::{self, MissBounds};
use crate::schema::{Settings, Steps, Summary, VariantSummary, Verdict};
use crate::stats::correlation::{intraclass, ranks};
use crate::stats::search::first_holding;
use crate::stats::sequence::longest_run;
use crate::stats::{quantile, robust_deviation, sorted};
use crate::text::number::counted;

/// A variant's response times, with infinity for a failed step: it is later than any deadline.
pub struct Tail<'a> {
    settings: &'a Settings,
    by_sample_ms: Vec<f64>,
    sample_sizes: Vec<usize>,
    in_time_order_ms: Vec<f64>,
    sorted_ms: Vec<f64>,
    rank_correlation: f64,
    /// Of the steps that did not fail, without any wait before them.
    pub sorted_latencies_ms: Vec<f64>,
}

/// The misses against one budget.
struct Misses {
    count: usize,
    correlation: f64,
    /// What correlated repeats divide the evidence by.
    design_effect: f64,
    longest_run: usize,
}

impl<'a> Tail<'a> {
    pub fn new(steps: &Steps, variant: &Variant, settings: &'a Settings) -> Self {
        let latency_ms = |row: &usize| steps.response_ms(*row).unwrap_or(f64::INFINITY);
        let by_sample_ms: Vec<f64> = variant.samples().flatten().map(latency_ms).collect();
        let mut tail = Self {
            settings,
            sorted_ms: sorted(by_sample_ms.iter().copied()),
            by_sample_ms,
            sample_sizes: variant.samples().map(<[usize]>::len).collect(),
            in_time_order_ms: variant.rows_in_time_order.iter().map(latency_ms).collect(),
            rank_correlation: 0.0,
            sorted_latencies_ms: sorted(
                variant.rows_in_time_order.iter().filter_map(|&row| steps.latency_ms(row)),
            ),
        };
        if variant.has_repeats() {
            tail.rank_correlation = tail.correlation_of(&ranks(&tail.by_sample_ms), |rank| rank);
        }
        tail
    }

    fn correlation_of(&self, by_sample: &[f64], transform: impl Fn(f64) -> f64 + Copy) -> f64 {
        let mut rest = by_sample;
        let groups = self.sample_sizes.iter().filter_map(|&size| rest.split_off(..size));
        intraclass(groups.map(|group| group.iter().map(move |&value| transform(value))))
    }

    fn misses(&self, budget_ms: f64) -> Misses {
        let steps = self.sorted_ms.len();
        let miss_correlation =
            self.correlation_of(&self.by_sample_ms, |ms| f64::from(u8::from(ms > budget_ms)));
        let correlation = miss_correlation.max(self.rank_correlation);
        // The number of repeats, weighted so that uneven samples count as the average step meets them.
        let repeats = self.sample_sizes.iter().map(|&size| (size * size) as f64).sum::<f64>() / steps as f64;
        Misses {
            count: steps - self.sorted_ms.partition_point(|&ms| ms <= budget_ms),
            correlation,
            design_effect: 1.0 + (repeats - 1.0) * correlation,
            longest_run: longest_run(self.in_time_order_ms.iter().map(|&ms| ms > budget_ms)),
        }
    }

    /// The bounds, had there been `samples` samples like these.
    fn bounds(&self, misses: &Misses, samples: usize) -> MissBounds {
        let weight = samples as f64 / self.sample_sizes.len() as f64 / misses.design_effect;
        MissBounds::new(misses.count as f64, self.sorted_ms.len() as f64, weight)
    }

    fn rate_verdict(&self, misses: &Misses, samples: usize) -> Verdict {
        match self.bounds(misses, samples).verdict(self.settings) {
            Verdict::Pass if (samples as u64) < rules::fewest_inputs(self.settings) => Verdict::Inconclusive,
            verdict => verdict,
        }
    }

    fn breached_gate(&self, misses: &Misses) -> Option<String> {
        rules::breached_gate(*self.sorted_ms.last()?, misses.longest_run, self.settings)
    }

    fn verdict(&self, misses: &Misses) -> Verdict {
        self.breached_gate(misses)
            .map_or_else(|| self.rate_verdict(misses, self.sample_sizes.len()), |_| Verdict::Fail)
    }

    /// How many more samples like these would settle the verdict; `None` when the rate sits on the limit.
    fn more_samples_needed(&self, misses: &Misses) -> Option<u64> {
        let settles = |samples: usize| self.rate_verdict(misses, samples) != Verdict::Inconclusive;
        let have = self.sample_sizes.len();
        let enough = (1..24).map(|doublings| have << doublings).find(|&samples| settles(samples))?;
        Some((first_holding(have, enough, settles) - have) as u64)
    }

    fn reason(&self, misses: &Misses, row: &VariantSummary) -> String {
        let bounds = self.bounds(misses, self.sample_sizes.len());
        let seen = format!("{} of {} missed", misses.count, counted(self.sorted_ms.len(), "step"));
        let more =
            row.more_samples_needed.map_or("the rate is too near the limit to settle".into(), |more| {
                format!("about {} would settle it", counted(more as usize, "more sample"))
            });
        let rate = format!("{seen}, so {}", bounds.words(self.settings));
        match row.verdict {
            Verdict::Pass => rate,
            Verdict::Fail => self.breached_gate(misses).unwrap_or(rate),
            Verdict::Inconclusive if bounds.verdict(self.settings) == Verdict::Pass => format!(
                "{seen}, but {} cannot rule out inputs that are always slow; {more} (or --fixed-inputs, if the \
                 robot sees no others)",
                counted(self.sample_sizes.len(), "sample")
            ),
            Verdict::Inconclusive => format!("{rate}; {more}"),
        }
    }

    pub fn describe(&self, row: &mut VariantSummary, budget_ms: f64) {
        let (latencies_ms, steps) = (&self.sorted_latencies_ms[..], self.sorted_ms.len());
        let misses = self.misses(budget_ms);
        let MissBounds { low, high } = self.bounds(&misses, self.sample_sizes.len());
        row.n_steps = Some(steps);
        row.failed_steps = Some(steps - latencies_ms.len());
        [row.e2e_ms_pooled_p50, row.e2e_ms_pooled_p95, row.e2e_ms_pooled_p99, row.e2e_ms_max] =
            [0.5, 0.95, 0.99, 1.0].map(|share| quantile(latencies_ms, share));
        row.outliers = row.e2e_ms_pooled_p50.and_then(|median_ms| {
            let fence_ms =
                (median_ms + 10.0 * robust_deviation(latencies_ms, median_ms)?).max(1.5 * median_ms);
            Some(latencies_ms.len() - latencies_ms.partition_point(|&ms| ms <= fence_ms))
        });
        row.deadline_misses = Some(misses.count);
        row.miss_rate = Some(misses.count as f64 / steps as f64);
        (row.miss_rate_low, row.miss_rate_high) = (Some(low), Some(high));
        row.intraclass_correlation = Some(misses.correlation);
        row.longest_miss_run = Some(misses.longest_run);
        row.verdict = self.verdict(&misses);
        if row.verdict == Verdict::Inconclusive {
            row.more_samples_needed = self.more_samples_needed(&misses);
        }
        row.verdict_reason = self.reason(&misses, row);
    }
}

/// The smallest budget at which every variant passes.
pub fn smallest_passing_budget_ms(tails: &[Tail]) -> Option<f64> {
    let candidates_ms =
        sorted(tails.iter().flat_map(|tail| tail.sorted_ms.iter().copied().filter(|ms| ms.is_finite())));
    let all_pass = |rank: usize| {
        tails.iter().all(|tail| tail.verdict(&tail.misses(candidates_ms[rank - 1])) == Verdict::Pass)
    };
    let most = Some(candidates_ms.len()).filter(|&most| most > 0 && all_pass(most))?;
    Some(candidates_ms[first_holding(0, most, all_pass) - 1])
}

/// Turns a pass into `inconclusive` where the steps did not time the work they stand for.
/// Returns whether every variant is free of such doubt.
pub fn withhold_doubtful_passes(summary: &mut Summary) -> bool {
    let mut free_of_doubt = true;
    for row in &mut summary.variants {
        let Some(doubt) = rules::doubt(&summary.warnings, row.truncated == Some(true)) else { continue };
        free_of_doubt = false;
        if row.verdict != Verdict::Fail {
            (row.verdict, row.verdict_reason, row.more_samples_needed) =
                (Verdict::Inconclusive, doubt.into(), None);
        }
    }
    free_of_doubt
}
