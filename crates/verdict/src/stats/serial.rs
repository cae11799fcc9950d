//! The autocorrelation time of a series: the number of values that count as one independent value.

/// A longer series is averaged in blocks first, which keeps the cost linear.
const MOST_BLOCKS: usize = 2048;
/// The one-sided 99% point of the normal distribution.
const NORMAL_99: f64 = 2.326;

/// The integrated autocorrelation time, by Geyer's initial monotone sequence. It is exactly 1 unless the
/// first two lags show correlation, so that independent values keep their full weight.
pub fn autocorrelation_time(in_time_order: &[f64]) -> f64 {
    let count = in_time_order.len() as f64;
    let mean = in_time_order.iter().sum::<f64>() / count;
    let variance = autocovariance(in_time_order, mean, 0);
    // If all values are equal, their variance is only rounding error.
    if count < 4.0 || variance <= (1e-9 * mean).powi(2) {
        return 1.0;
    }
    let first_lags = autocovariance(in_time_order, mean, 1) + autocovariance(in_time_order, mean, 2);
    if first_lags / variance <= NORMAL_99 * (2.0 / count).sqrt() {
        return 1.0;
    }
    let block_size = in_time_order.len().div_ceil(MOST_BLOCKS);
    let blocks: Vec<f64> = in_time_order
        .chunks(block_size)
        .map(|block| block.iter().map(|value| value - mean).sum::<f64>() / block_size as f64)
        .collect();
    (block_size as f64 * long_run_variance(&blocks) / variance).max(1.0)
}

fn autocovariance(values: &[f64], mean: f64, lag: usize) -> f64 {
    let products = values.iter().zip(values.iter().skip(lag)).map(|(a, b)| (a - mean) * (b - mean));
    products.sum::<f64>() / values.len() as f64
}

/// The sum of all autocovariances. They are added in pairs, since the true pair sums are positive and decreasing.
fn long_run_variance(centered: &[f64]) -> f64 {
    let mut total = -autocovariance(centered, 0.0, 0);
    let mut pair = f64::INFINITY;
    for lag in (0..centered.len() - 1).step_by(2) {
        pair = pair.min(autocovariance(centered, 0.0, lag) + autocovariance(centered, 0.0, lag + 1));
        if pair <= 0.0 {
            break;
        }
        total += 2.0 * pair;
    }
    total
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;

    fn drifting(keep: f64, count: usize) -> Vec<f64> {
        let mut rng = vlaprof_seeds::stream(2, &[]);
        let mut level = 0.0;
        let mut next = |_| {
            level = keep * level + rng.sample::<f64, _>(StandardNormal);
            level
        };
        (0..count).map(&mut next).collect()
    }

    /// A series that keeps a fraction k of its last deviation has the autocorrelation time (1 + k) / (1 - k).
    #[test]
    fn equals_the_formula_with_and_without_blocks() {
        for (keep, count, expected) in [(0.5, 2000, 3.0), (0.9, 200_000, 19.0), (0.98, 200_000, 99.0)] {
            let found = autocorrelation_time(&drifting(keep, count));
            assert!((found / expected - 1.0).abs() < 0.2, "{found} is not {expected}");
        }
    }

    #[test]
    fn independent_and_equal_values_keep_their_weight() {
        for values in [drifting(0.0, 1000), vec![0.1; 1000], vec![1.0], Vec::new()] {
            assert_eq!(autocorrelation_time(&values), 1.0);
        }
    }
}
