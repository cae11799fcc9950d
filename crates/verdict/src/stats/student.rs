//! Margins from the spread of a few values, by Student's t.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{mean, median, robust_deviation};

const MOST_STRETCHES: usize = 8;

/// The sample variance, and the two-sided point of t; `None` for fewer than two values.
fn variance_and_t(values: &[f64], confidence: f64) -> Option<(f64, f64)> {
    let (mean, freedom) = (mean(values)?, values.len() as f64 - 1.0);
    let t = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.5 + confidence / 2.0);
    Some((values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom, t))
}

/// Half the width of the 95% confidence interval of the mean.
pub fn margin(values: &[f64]) -> Option<f64> {
    margin_at(values, 0.95)
}

pub fn margin_at(values: &[f64], confidence: f64) -> Option<f64> {
    variance_and_t(values, confidence).map(|(variance, t)| t * (variance / values.len() as f64).sqrt())
}

/// How far a series drifts: the 95% range of the medians of its parts. The scatter from one value to the next is
/// subtracted, so a steady series usually gives 0. By chance it can give up to about that scatter.
pub fn drift_margin(in_time_order: &[f64]) -> Option<f64> {
    let (count, stretches) = (in_time_order.len(), MOST_STRETCHES.min(in_time_order.len() / 2));
    let stretch = |index: usize| &in_time_order[index * count / stretches..(index + 1) * count / stretches];
    let levels: Vec<f64> =
        (0..stretches).filter_map(|index| median(stretch(index).iter().copied())).collect();
    let (variance, t) = variance_and_t(&levels, 0.95)?;
    let changes: Vec<f64> = in_time_order.array_windows().map(|[a, b]| b - a).collect();
    let scatter_variance = robust_deviation(&changes, 0.0)?.powi(2) / 2.0;
    // The variance of a median of m values is pi / 2m times the variance of the values.
    let by_chance = std::f64::consts::FRAC_PI_2 * scatter_variance * stretches as f64 / count as f64;
    Some(t * (variance - by_chance).max(0.0).sqrt())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slow_period_is_drift_and_scatter_is_not() {
        let series = |spell: f64| -> Vec<f64> {
            (0..32)
                .map(|at| f64::from(at * 7 % 5) + if (8..16).contains(&at) { spell } else { 0.0 })
                .collect()
        };
        // From NumPy's medians and variance, and SciPy's t.
        assert!((super::drift_margin(&series(6.0)).unwrap() - 5.5910).abs() < 1e-3);
        assert_eq!(
            [super::drift_margin(&series(0.0)), super::drift_margin(&[1.0, 2.0, 3.0])],
            [Some(0.0), None]
        );
    }

    #[test]
    fn equals_the_tables() {
        // t is 3.1824 at three degrees of freedom, and the standard error here is sqrt(5 / 12).
        assert!(
            (super::margin(&[1.0, 2.0, 3.0, 4.0]).unwrap() - 3.1824 * (5.0f64 / 12.0).sqrt()).abs() < 1e-3
        );
        assert_eq!(super::margin(&[1.0]), None);
    }
}
