//! Pure functions over slices. `docs/internals/statistics.md` gives each method and its calibration.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub ci95_low: Option<f64>,
    pub ci95_high: Option<f64>,
}

impl Estimate {
    pub fn new(value: f64, interval: Option<(f64, f64)>) -> Self {
        Self { value, ci95_low: interval.map(|(low, _)| low), ci95_high: interval.map(|(_, high)| high) }
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        self.ci95_low.zip(self.ci95_high)
    }
}

pub mod binomial;
pub mod bootstrap;
pub mod change_points;
pub mod correlation;
pub mod dependence;
pub mod fit;
pub mod level;
pub mod search;
pub mod sequence;
pub mod serial;
pub mod student;

/// The 97.5% point of the normal distribution.
const NORMAL_975: f64 = 1.959_963_984_540_054;

/// The values in rising order. Here and below, NaN stands for a missing value and is left out.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Interpolates linearly between order statistics, as NumPy does by default.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = share * sorted.len().checked_sub(1)? as f64;
    let below = position as usize;
    let above = (below + 1).min(sorted.len() - 1);
    Some(sorted[below] + (sorted[above] - sorted[below]) * (position - below as f64))
}

/// [`quantile`] in linear time, for unsorted values. It reorders them.
pub fn select_quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let position = share * values.len().checked_sub(1)? as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = rest.iter().copied().reduce(f64::min).unwrap_or(below);
    Some(below + (above - below) * position.fract())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    select_quantile(&mut values.into_iter().filter(|value| !value.is_nan()).collect::<Vec<_>>(), 0.5)
}

/// Summed in fixed point, so the order of the values cannot change the result.
pub fn mean(values: &[f64]) -> Option<f64> {
    let present = || values.iter().filter(|value| !value.is_nan());
    let largest = present().map(|value| value.abs()).reduce(f64::max)?;
    let scale = (62.0 - largest.max(1e-200).log2().ceil()).exp2();
    let total: i128 = present().map(|value| i128::from((value * scale) as i64)).sum();
    Some((total / present().count() as i128) as f64 / scale)
}

pub fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

/// The median absolute deviation, scaled to equal the standard deviation of normal data.
pub fn robust_deviation(values: &[f64], center: f64) -> Option<f64> {
    median(values.iter().map(|value| (value - center).abs())).map(|deviation| 1.4826 * deviation)
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn quantiles_equal_numpy() {
        // numpy.quantile([1, 2, 4, 8], [0, 0.5, 0.95, 1])
        for (share, expected) in [(0.0, 1.0), (0.5, 3.0), (0.95, 7.4), (1.0, 8.0)] {
            assert!((quantile(&[1.0, 2.0, 4.0, 8.0], share).unwrap() - expected).abs() < 1e-12);
        }
        assert_eq!(quantile(&[], 0.5), None);
    }

    #[test]
    fn selecting_equals_sorting() {
        let mut rng = vlaprof_seeds::stream(1, &[]);
        for count in 1..200 {
            let mut values: Vec<f64> = (0..count).map(|_| f64::from(rng.random_range(0..50))).collect();
            let share = rng.random();
            assert_eq!(quantile(&sorted(values.clone()), share), select_quantile(&mut values, share));
        }
    }
}
