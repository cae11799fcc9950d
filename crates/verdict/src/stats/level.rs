//! 95% confidence intervals of a level: a median, a quantile or a mean. The machine's drift moves a level, so
//! autocorrelated values count as fewer independent ones.

use rand::Rng;
use rand_distr::{Beta, Distribution};

use super::bootstrap::{MIN_SAMPLES, median_interval, percentile_interval};
use super::correlation::ranks_and_sorted;
use super::dependence::Layout;
use super::serial::autocorrelation_time;
use super::{NORMAL_975, binomial, quantile, robust_deviation, sorted};

/// A short run underestimates its autocorrelation time. Subtracting this many independent values restores the 95%
/// coverage.
const LOST_TO_ESTIMATION: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct LevelInterval {
    pub bounds: (f64, f64),
    /// How many independent values the series is worth, if autocorrelation has widened the interval.
    pub independent_values: Option<f64>,
}

/// The factor by which autocorrelation multiplies the variance of a level of `count` values.
fn variance_factor(count: usize, autocorrelation_time: f64) -> f64 {
    if autocorrelation_time == 1.0 {
        return 1.0;
    }
    count as f64 / (count as f64 / autocorrelation_time - LOST_TO_ESTIMATION).max(1.0)
}

/// The bootstrap of a quantile, for resamples of `resample_size` values. That may be a fraction.
fn quantile_interval(
    sorted: &[f64],
    share: f64,
    resample_size: f64,
    draws: usize,
    rng: &mut impl Rng,
) -> Option<(f64, f64)> {
    let rank = 1.0 + share * (resample_size - 1.0);
    let order_statistic = Beta::new(rank, resample_size + 1.0 - rank).ok()?;
    let value_at = |uniform: f64| sorted[((uniform * sorted.len() as f64) as usize).min(sorted.len() - 1)];
    percentile_interval(&mut order_statistic.sample_iter(rng).take(draws).map(value_at).collect::<Vec<_>>())
}

/// The median's confidence interval, from one value for each sample. NaN marks a sample without a value.
pub fn median_level(in_time_order: &[f64], draws: usize, rng: &mut impl Rng) -> Option<LevelInterval> {
    let values: Vec<f64> = in_time_order.iter().copied().filter(|value| !value.is_nan()).collect();
    if values.len() < MIN_SAMPLES {
        return None;
    }
    let (ranks, values) = ranks_and_sorted(&values);
    let time = autocorrelation_time(&ranks);
    let factor = variance_factor(values.len(), time);
    let bounds = if factor == 1.0 {
        median_interval(&values, draws, rng)?
    } else {
        quantile_interval(&values, 0.5, values.len() as f64 / factor, draws, rng)?
    };
    Some(LevelInterval { bounds, independent_values: (factor > 1.0).then(|| values.len() as f64 / time) })
}

/// How far drift may have moved the median of a series, as a share of it. It is 0 without autocorrelation.
pub fn drift_share(in_time_order: &[f64]) -> f64 {
    let values: Vec<f64> = in_time_order.iter().copied().filter(|value| !value.is_nan()).collect();
    let (ranks, values) = ranks_and_sorted(&values);
    let factor = variance_factor(values.len(), autocorrelation_time(&ranks));
    let Some(median) = quantile(&values, 0.5).filter(|&median| median > 0.0) else { return 0.0 };
    // The variance of a median of n values is pi / 2n times the variance of the values.
    let added_variance = std::f64::consts::FRAC_PI_2 * (factor - 1.0) / values.len() as f64;
    NORMAL_975 * robust_deviation(&values, median).unwrap_or(0.0) * added_variance.sqrt() / median
}

/// The interval of a difference or a slope, with the [`drift_share`] of the times that it comes from. A machine that
/// runs slower multiplies those times, and so their differences too.
pub fn with_drift(value: f64, (low, high): (f64, f64), drift_share: f64) -> (f64, f64) {
    let added = |margin: f64| margin.hypot(drift_share * value) - margin.abs();
    (low - added(value - low), high + added(high - value))
}

/// All the calls of some samples. Its confidence intervals match resampling whole samples, but take linear time.
pub struct Pooled {
    in_time_order: Vec<f64>,
    sorted: Vec<f64>,
    layout: Layout,
    variance_factor: f64,
}

impl Pooled {
    pub fn new(in_time_order: Vec<f64>, sample_of_step: &[u32]) -> Self {
        let sorted = sorted(in_time_order.iter().copied());
        Self { in_time_order, sorted, layout: Layout::new(sample_of_step), variance_factor: 1.0 }
    }

    pub fn allowing_for_drift(in_time_order: Vec<f64>, sample_of_step: &[u32]) -> Self {
        let ((ranks, sorted), layout) = (ranks_and_sorted(&in_time_order), Layout::new(sample_of_step));
        let variance_factor = variance_factor(layout.visits(), layout.autocorrelation_time(&ranks));
        Self { in_time_order, sorted, layout, variance_factor }
    }

    pub fn sorted(&self) -> &[f64] {
        &self.sorted
    }

    /// The quantile without interpolation, which an infinite neighbour would spoil.
    pub fn step_at(&self, share: f64) -> f64 {
        self.sorted[(share * (self.sorted.len() - 1) as f64) as usize]
    }

    pub fn into_sorted(self) -> Vec<f64> {
        self.sorted
    }

    pub fn quantile_interval(&self, share: f64, draws: usize, rng: &mut impl Rng) -> Option<(f64, f64)> {
        quantile_interval(&self.sorted, share, self.independent_steps(share)?, draws, rng)
    }

    /// The quantile's confidence interval, between two of the calls. It uses the binomial distribution, because
    /// the bootstrap's is too narrow far out in a tail.
    /// `None` where even the slowest call may well lie below the quantile.
    pub fn tail_interval(&self, share: f64) -> Option<(f64, f64)> {
        let count = self.sorted.len() as f64;
        let independent = self.independent_steps(share)?.min(count);
        if share.powf(independent) > 0.025 {
            return None;
        }
        let (fewest_above, most_above) = binomial::interval((1.0 - share) * independent, independent);
        let step_below =
            |above: f64| self.sorted[self.sorted.len().saturating_sub(1 + (above * count) as usize)];
        Some((step_below(most_above), step_below(fewest_above)))
    }

    /// The effective number of independent calls for this quantile.
    fn independent_steps(&self, share: f64) -> Option<f64> {
        if self.layout.inputs() < MIN_SAMPLES {
            return None;
        }
        let count = self.sorted.len() as f64;
        let threshold = self.step_at(share);
        let is_above: Vec<f64> =
            self.in_time_order.iter().map(|&value| f64::from(value > threshold)).collect();
        let share_above = is_above.iter().sum::<f64>() / count;
        let variance = self.layout.variance_of_mean(&is_above);
        // The variance is 0 if ties leave no call above the quantile, or if every sample has the same share above it.
        let independent = if variance > 1e-18 { share_above * (1.0 - share_above) / variance } else { count };
        Some((independent / self.variance_factor).max(1.0))
    }

    /// Uses a normal approximation of the logarithm, since a mean time is positive and skewed.
    pub fn mean_interval(&self, mean: f64) -> Option<(f64, f64)> {
        if self.layout.inputs() < MIN_SAMPLES || mean <= 0.0 {
            return None;
        }
        let error = (self.variance_factor * self.layout.variance_of_mean(&self.in_time_order)).sqrt();
        let spread = (NORMAL_975 * error / mean).exp();
        Some((mean / spread, mean * spread))
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::StandardNormal;

    use super::*;
    use crate::stats::{mean, select_quantile};
    use vlaprof_seeds::stream;

    /// Of 1,000 runs, the share with a confidence interval of the p95, and the share in which it excludes the true p95.
    fn tail_coverage(samples: u32, repeats: u32, shared_variance: f64) -> [f64; 2] {
        const NORMAL_95: f64 = 1.644_853_6;
        let mut rng = stream(5, &[]);
        let sample_of_step: Vec<u32> = (0..samples * repeats).map(|step| step / repeats).collect();
        let mut covers = || {
            let mut normal = |variance: f64| variance.sqrt() * rng.sample::<f64, _>(StandardNormal);
            let shared: Vec<f64> = (0..samples).map(|_| normal(shared_variance)).collect();
            let steps =
                sample_of_step.iter().map(|&sample| shared[sample as usize] + normal(1.0 - shared_variance));
            let interval = Pooled::allowing_for_drift(steps.collect(), &sample_of_step).tail_interval(0.95);
            interval.map(|(low, high)| (low..=high).contains(&NORMAL_95))
        };
        let given: Vec<bool> = (0..1000).filter_map(|_| covers()).collect();
        [given.len(), given.iter().filter(|&&covers| !covers).count()].map(|count| count as f64 / 1000.0)
    }

    #[test]
    fn a_tails_interval_holds_the_true_quantile() {
        for (samples, repeats, shared_variance) in [(72, 1, 0.0), (64, 3, 0.0), (64, 3, 0.7), (500, 1, 0.0)] {
            let [given, wrong] = tail_coverage(samples, repeats, shared_variance);
            assert!(given > 0.85 && (0.01..0.08).contains(&wrong), "{samples} x {repeats}: {given} {wrong}");
        }
    }

    #[test]
    fn repeats_that_are_nearly_alike_do_not_make_up_for_few_samples() {
        let [given, wrong] = tail_coverage(24, 3, 0.9);
        assert!(given < 0.2 && wrong < 0.05, "{given} {wrong}");
    }

    #[test]
    fn a_tail_has_no_interval_until_a_step_surely_lies_beyond_it() {
        // scipy.stats.quantile_test(range(n), p=share).confidence_interval() is first finite at these n.
        for (share, fewest) in [(0.95, 72), (0.99, 368)] {
            let interval = |count: u32| {
                Pooled::new((0..count).map(f64::from).collect(), &Vec::from_iter(0..count))
                    .tail_interval(share)
            };
            assert_eq!(interval(fewest - 1), None);
            assert_eq!(interval(fewest).unwrap().1, f64::from(fewest - 1));
        }
    }

    #[test]
    fn pooled_intervals_equal_those_of_resampling_whole_samples() {
        let mut rng = stream(4, &[]);
        let mut sample = |_| {
            let own: f64 = rng.sample(StandardNormal);
            [0; 3].map(|_| 50.0 + 2.0 * own + rng.sample::<f64, _>(StandardNormal))
        };
        let samples: Vec<[f64; 3]> = (0..1000).map(&mut sample).collect();
        let pooled = Pooled::new(samples.concat(), &(0..3000).map(|step| step / 3).collect::<Vec<_>>());
        let mut resampled = |figure: &dyn Fn(&mut [f64]) -> Option<f64>| {
            let mut draw = |_| {
                figure(&mut (0..1000).flat_map(|_| samples[rng.random_range(0..1000)]).collect::<Vec<_>>())
            };
            percentile_interval(&mut (0..2000).filter_map(&mut draw).collect::<Vec<_>>()).unwrap()
        };
        let expected =
            [resampled(&|values| select_quantile(values, 0.95)), resampled(&|values| mean(values))];
        let found = [
            pooled.quantile_interval(0.95, 5000, &mut rng),
            pooled.mean_interval(mean(pooled.sorted()).unwrap()),
        ];
        for ((low, high), found) in expected.into_iter().zip(found.map(Option::unwrap)) {
            let tolerance = 0.12 * (high - low);
            assert!(
                (found.0 - low).abs() < tolerance && (found.1 - high).abs() < tolerance,
                "{found:?} {low} {high}"
            );
        }
    }
}
