//! The interval of a mean of a few independent values.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Half the width of the 95% interval; `None` for fewer than two values.
pub fn margin(values: &[f64]) -> Option<f64> {
    let (mean, count) = (super::mean(values)?, values.len() as f64);
    let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    Some(t * (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt())
}

#[cfg(test)]
mod tests {
    #[test]
    fn equals_the_tables() {
        // t is 3.1824 at three degrees of freedom, and the standard error here is sqrt(5 / 12).
        assert!(
            (super::margin(&[1.0, 2.0, 3.0, 4.0]).unwrap() - 3.1824 * (5.0f64 / 12.0).sqrt()).abs() < 1e-3
        );
        assert_eq!(super::margin(&[1.0]), None);
    }
}
