//! Correlations: between two series, and among the repeats of one sample.

use super::NORMAL_975;

/// Ranks from 0, with ties sharing their average; and the values in rising order.
pub fn ranks_and_sorted(values: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut ranks = vec![0.0; values.len()];
    let mut first = 0;
    for ties in order.chunk_by(|a, b| a.0 == b.0) {
        let shared = first as f64 + (ties.len() - 1) as f64 / 2.0;
        ties.iter().for_each(|&(_, index)| ranks[index] = shared);
        first += ties.len();
    }
    (ranks, order.into_iter().map(|(value, _)| value).collect())
}

/// Spearman's rank correlation; `None` if either series is constant.
pub fn spearman(first: &[f64], second: &[f64]) -> Option<f64> {
    let middle = (first.len() as f64 - 1.0) / 2.0;
    let (mut product, mut first_squares, mut second_squares) = (0.0, 0.0, 0.0);
    for (a, b) in ranks_and_sorted(first).0.into_iter().zip(ranks_and_sorted(second).0) {
        product += (a - middle) * (b - middle);
        first_squares += (a - middle).powi(2);
        second_squares += (b - middle).powi(2);
    }
    Some(product / f64::sqrt(first_squares * second_squares)).filter(|correlation| correlation.is_finite())
}

/// The 95% confidence interval of Spearman's correlation, by Fisher's transform with Fieller's variance. It needs
/// more than three pairs.
pub fn spearman_interval(correlation: f64, pairs: usize) -> (f64, f64) {
    let (centre, margin) =
        (correlation.clamp(-1.0, 1.0).atanh(), NORMAL_975 * (1.06 / (pairs as f64 - 3.0)).sqrt());
    ((centre - margin).tanh(), (centre + margin).tanh())
}

/// The one-way ANOVA intraclass correlation, clipped to [0, 1]; 0 where the data cannot show one.
pub fn intraclass(groups: impl Iterator<Item = impl Iterator<Item = f64>>) -> f64 {
    let (mut group_count, mut count, mut size_squares) = (0.0, 0.0, 0.0);
    let (mut total, mut squares, mut group_squares) = (0.0, 0.0, 0.0);
    for group in groups {
        let (size, sum, sum_of_squares) = group.fold((0.0, 0.0, 0.0), |(size, sum, squares), value| {
            (size + 1.0, sum + value, squares + value * value)
        });
        group_count += 1.0;
        count += size;
        size_squares += size * size;
        total += sum;
        squares += sum_of_squares;
        group_squares += sum * sum / size;
    }
    let between = (group_squares - total * total / count) / (group_count - 1.0);
    let within = (squares - group_squares) / (count - group_count);
    let typical_size = (count - size_squares / count) / (group_count - 1.0);
    let correlation: f64 = (between - within) / (between + (typical_size - 1.0) * within);
    if correlation.is_finite() { correlation.clamp(0.0, 1.0) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(groups: &[&[f64]]) -> f64 {
        intraclass(groups.iter().map(|group| group.iter().copied()))
    }

    #[test]
    fn equals_the_anova_formula() {
        // Mean squares: between 26/3, within 1/2, so (26/3 - 1/2) / (26/3 + 1/2).
        assert!((of(&[&[1.0, 2.0], &[2.0, 3.0], &[5.0, 6.0]]) - 49.0 / 55.0).abs() < 1e-12);
        assert_eq!(of(&[&[1.0, 1.0], &[0.0, 0.0]]), 1.0);
        assert_eq!(of(&[&[0.0, 0.0], &[0.0, 0.0]]), 0.0);
        assert_eq!(of(&[&[1.0], &[2.0]]), 0.0);
        assert_eq!(of(&[&[1.0, 2.0, 3.0]]), 0.0);
    }

    #[test]
    fn rank_correlation_equals_scipy() {
        // scipy.stats.spearmanr([1, 2, 3, 4, 5], [5, 6, 7, 8, 7])
        let correlation = spearman(&[1.0, 2.0, 3.0, 4.0, 5.0], &[5.0, 6.0, 7.0, 8.0, 7.0]).unwrap();
        assert!((correlation - 0.820_782_681_668_123).abs() < 1e-12);
        assert_eq!(spearman(&[1.0, 2.0], &[3.0, 3.0]), None);
    }

    #[test]
    fn ties_share_a_rank() {
        assert_eq!(ranks_and_sorted(&[5.0, 1.0, 5.0, f64::INFINITY]).0, [1.5, 0.0, 1.5, 3.0]);
    }
}
