//! 95% Clopper-Pearson bounds on a miss rate. Counts may be fractions, since they are effective sample sizes.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::beta_reg;

/// The chance that a 95% bound is wrong.
pub const ALPHA: f64 = 0.05;

/// The quantile of Beta(a, b) that has this `share` of the distribution below it.
fn beta_quantile(a: f64, b: f64, share: f64) -> f64 {
    if a.min(b) > 2000.0 {
        // statrs cuts its continued fraction short for large shapes, so this expansion is more exact there.
        let (z, total) = (Normal::standard().inverse_cdf(share), a + b);
        let deviation = (a * b / (total + 1.0)).sqrt() / total;
        let skewness = 2.0 * (b - a) * (total + 1.0).sqrt() / ((total + 2.0) * (a * b).sqrt());
        return a / total + deviation * (z + skewness * (z * z - 1.0) / 6.0);
    }
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..56 {
        let middle = (low + high) / 2.0;
        *(if beta_reg(a, b, middle) < share { &mut low } else { &mut high }) = middle;
    }
    (low + high) / 2.0
}

/// A one-sided bound, which is wrong with this `chance`.
pub fn lower_bound(misses: f64, steps: f64, chance: f64) -> f64 {
    if misses <= 0.0 { 0.0 } else { beta_quantile(misses, steps - misses + 1.0, chance) }
}

pub fn upper_bound(misses: f64, steps: f64) -> f64 {
    if misses >= steps { 1.0 } else { beta_quantile(misses + 1.0, steps - misses, 1.0 - ALPHA) }
}

/// The two-sided confidence interval, for a run in which some calls miss and some do not.
pub fn interval(misses: f64, steps: f64) -> (f64, f64) {
    (lower_bound(misses, steps, ALPHA / 2.0), beta_quantile(misses + 1.0, steps - misses, 1.0 - ALPHA / 2.0))
}

/// How many independent calls without a miss it takes to show that the miss rate is below `rate`: 59 for 5%.
pub fn fewest_to_certify(rate: f64) -> u64 {
    (ALPHA.ln() / (-rate).ln_1p()).ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_equal_scipy() {
        // scipy.stats.beta.ppf(0.05, k, n - k + 1) and .ppf(0.95, k + 1, n - k)
        for (misses, steps, low, high) in [
            (0.0, 59.0, 0.0000000e+00, 4.9507610e-02),
            (3.0, 192.0, 4.2720031e-03, 3.9886140e-02),
            (0.4, 21.5, 1.9019231e-05, 1.6077373e-01),
            (1990.0, 40000.0, 4.7973522e-02, 5.1575011e-02),
            (2001.0, 40000.0, 4.8243832e-02, 5.1854671e-02),
            (1500.0, 20000000.0, 7.1843544e-05, 7.8264351e-05),
            (50000.0, 1000000.0, 4.9641975e-02, 5.0359951e-02),
            (30.0, 30.0, 9.0496615e-01, 1.0000000e+00),
        ] {
            assert!((lower_bound(misses, steps, ALPHA) - low).abs() <= 2e-5 * low, "{misses} of {steps}");
            assert!((upper_bound(misses, steps) - high).abs() <= 2e-5 * high, "{misses} of {steps}");
        }
    }

    #[test]
    fn fifty_nine_steps_certify_five_percent() {
        assert_eq!(fewest_to_certify(0.05), 59);
        assert!(upper_bound(0.0, 59.0) <= 0.05 && upper_bound(0.0, 58.0) > 0.05);
    }
}
