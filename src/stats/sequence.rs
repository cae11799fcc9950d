//! Tests on values in time order.

/// The Mann-Kendall score of a monotonic trend, in standard deviations.
pub fn trend_z(values: &[f64]) -> f64 {
    let pairs =
        values.iter().enumerate().flat_map(|(index, a)| values[index + 1..].iter().map(move |b| (a, b)));
    let score: f64 = pairs.map(|(a, b)| f64::from(i8::from(b > a) - i8::from(b < a))).sum();
    let count = values.len() as f64;
    score / (count * (count - 1.0) * (2.0 * count + 5.0) / 18.0).sqrt()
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
    fn scores_equal_their_formulas() {
        assert!((trend_z(&[1.0, 2.0, 4.0, 3.0]) - 4.0 / (26.0f64 / 3.0).sqrt()).abs() < 1e-12);
        assert_eq!(longest_run([true, false, true, true, false]), 2);
        assert!((poisson_tail(2, 1.0) - (1.0 - 2.0 / std::f64::consts::E)).abs() < 1e-9);
    }
}
