//! Tests on values in time order.

use super::{quantile, sorted};

/// The standard deviation of the Mann-Kendall score of `count` values without a trend.
fn score_deviation(count: usize) -> f64 {
    let count = count as f64;
    (count * (count - 1.0) * (2.0 * count + 5.0) / 18.0).sqrt()
}

fn pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(index, a)| items[index + 1..].iter().map(move |b| (a, b)))
}

/// The Mann-Kendall score of a monotonic trend, in standard deviations.
pub fn trend_z(values: &[f64]) -> f64 {
    let score: f64 = pairs(values).map(|(a, b)| f64::from(i8::from(b > a) - i8::from(b < a))).sum();
    score / score_deviation(values.len())
}

/// The Theil-Sen slope of `(x, y)` points, which is robust to a single stall, and Sen's 95% confidence interval.
pub fn robust_slope(points: &[(f64, f64)]) -> Option<(f64, Option<(f64, f64)>)> {
    let slopes = sorted(pairs(points).filter(|(a, b)| a.0 != b.0).map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)));
    let rank = |z: f64| ((slopes.len() as f64 + z * score_deviation(points.len())) / 2.0).round();
    let at = |rank: f64| slopes.get(rank as usize).copied().filter(|_| rank >= 0.0);
    Some((quantile(&slopes, 0.5)?, at(rank(-1.96) - 1.0).zip(at(rank(1.96)))))
}

pub fn longest_run(flags: impl IntoIterator<Item = bool>) -> usize {
    let runs = flags.into_iter().scan(0, |run, flag| {
        *run = if flag { *run + 1 } else { 0 };
        Some(*run)
    });
    runs.max().unwrap_or(0)
}

/// The chance that a Poisson count with this mean is at least `count`.
pub fn poisson_tail(count: usize, mean: f64) -> f64 {
    match count {
        0 => 1.0,
        _ if mean <= 0.0 => 0.0,
        _ => statrs::function::gamma::gamma_lr(count as f64, mean),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_robust_slope_equals_scipys() {
        // scipy.stats.theilslopes of these values against 0, 1, 2...
        let values = [2.0, 3.0, 2.5, 4.0, 90.0, 5.0, 4.5, 7.0, 6.5, 8.0];
        let points: Vec<(f64, f64)> = (0..).map(f64::from).zip(values).collect();
        assert_eq!(robust_slope(&points), Some((0.625, Some((2.5 / 6.0, 0.9)))));
    }

    #[test]
    fn scores_equal_their_formulas() {
        assert!((trend_z(&[1.0, 2.0, 4.0, 3.0]) - 4.0 / (26.0f64 / 3.0).sqrt()).abs() < 1e-12);
        assert_eq!(longest_run([true, false, true, true, false]), 2);
        assert!((poisson_tail(2, 1.0) - (1.0 - 2.0 / std::f64::consts::E)).abs() < 1e-9);
    }
}
