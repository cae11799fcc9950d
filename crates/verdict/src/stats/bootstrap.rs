//! The percentile bootstrap of a median.

use rand::Rng;
use rand_distr::{Beta, Distribution};

use super::{quantile, select_quantile};

/// With fewer samples, no confidence interval of a median can reach 95% coverage.
pub const MIN_SAMPLES: usize = 6;

/// The medians of `draws` resamples of `sorted`, or `None` for too few values.
///
/// A resample is `sorted[floor(n * u)]` for n uniform numbers u, and the k-th smallest of those is
/// Beta(k, n + 1 - k). So its median is drawn exactly, without the resample, at a cost independent of n.
pub fn resampled_medians(sorted: &[f64], draws: usize, rng: &mut impl Rng) -> Option<Vec<f64>> {
    let count = sorted.len();
    if count < MIN_SAMPLES {
        return None;
    }
    if sorted[0] == sorted[count - 1] {
        return Some(vec![sorted[0]; draws]);
    }
    let middle_rank = count.div_ceil(2);
    let middle = Beta::new(middle_rank as f64, (count + 1 - middle_rank) as f64).ok()?;
    let value_at = |uniform: f64| sorted[((uniform * count as f64) as usize).min(count - 1)];
    let mut draw = || {
        let lower = middle.sample(rng);
        if count % 2 == 1 {
            return value_at(lower);
        }
        // The next order statistic is the least of the uniform numbers that lie above this one.
        let least = 1.0 - rng.random::<f64>().powf(1.0 / (count - middle_rank) as f64);
        (value_at(lower) + value_at(lower + (1.0 - lower) * least)) / 2.0
    };
    Some((0..draws).map(|_| draw()).collect())
}

/// The central 95% of the draws; `None` if they are too few to have a tail of 2.5%.
pub fn percentile_interval(draws: &mut [f64]) -> Option<(f64, f64)> {
    select_quantile(draws, 0.025).zip(select_quantile(draws, 0.975)).filter(|_| draws.len() >= 40)
}

pub fn median_interval(sorted: &[f64], draws: usize, rng: &mut impl Rng) -> Option<(f64, f64)> {
    percentile_interval(&mut resampled_medians(sorted, draws, rng)?)
}

/// The median of `after` minus that of `before`, for independent samples. If both have enough values, it also
/// returns the bootstrap draws of that difference.
pub fn difference_of_medians(
    before: &[f64],
    after: &[f64],
    draws: usize,
    rng: &mut impl Rng,
) -> Option<(f64, Option<Vec<f64>>)> {
    let both = resampled_medians(after, draws, rng).zip(resampled_medians(before, draws, rng));
    let draws =
        both.map(|(after, before)| after.iter().zip(before).map(|(after, before)| after - before).collect());
    Some((quantile(after, 0.5)? - quantile(before, 0.5)?, draws))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::median;
    use vlaprof_seeds::stream;

    /// Every one of the n^n resamples is listed, which gives the exact distribution to compare with.
    #[test]
    fn draws_follow_the_exact_bootstrap_distribution() {
        for count in [6usize, 7] {
            let values: Vec<f64> = (0..count).map(|i| f64::from(1 << i)).collect();
            let resamples = count.pow(count as u32);
            let pick = |code: usize, place: usize| values[code / count.pow(place as u32) % count];
            let exact: Vec<f64> = (0..resamples)
                .map(|code| median((0..count).map(|place| pick(code, place))).unwrap())
                .collect();
            let drawn = resampled_medians(&values, 100_000, &mut stream(1, &[])).unwrap();
            for limit in 1..40 {
                let share = |all: &[f64]| {
                    all.iter().filter(|&&v| v <= f64::from(limit)).count() as f64 / all.len() as f64
                };
                assert!((share(&exact) - share(&drawn)).abs() < 0.006, "{count} values, up to {limit}");
            }
        }
    }

    #[test]
    fn five_samples_give_no_interval() {
        assert_eq!(median_interval(&[1.0, 2.0, 3.0, 4.0, 5.0], 100, &mut stream(1, &[])), None);
    }
}
