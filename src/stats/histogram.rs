//! Quantiles of a stream, in memory that does not grow with it.
//! `hdrhistogram` counts only integers, and does not interpolate as every other quantile here does.

use std::collections::BTreeMap;

/// A bucket keeps this many bits of the mantissa, so a quantile is within 0.05% of a value of the stream.
const KEPT_BITS: u32 = 10;
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - KEPT_BITS;

/// For values that are not negative, whose bits sort as they do.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    buckets: BTreeMap<u64, u64>,
    count: u64,
    sum: f64,
    pub max: Option<f64>,
}

impl Histogram {
    pub fn add(&mut self, value: f64) {
        *self.buckets.entry(value.to_bits() >> DROPPED_BITS).or_default() += 1;
        (self.count, self.sum, self.max) =
            (self.count + 1, self.sum + value, super::larger(self.max, Some(value)));
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// Interpolates between order statistics, as [`super::quantile`] does.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let position = share * self.count.checked_sub(1)? as f64;
        let at_rank = |rank: u64| {
            let mut seen = 0;
            let (bucket, _) = self.buckets.iter().find(|&(_, count)| {
                seen += count;
                seen > rank
            })?;
            Some(f64::from_bits(bucket << DROPPED_BITS | 1 << (DROPPED_BITS - 1)).min(self.max?))
        };
        let (below, above) = (at_rank(position as u64)?, at_rank(position.ceil() as u64)?);
        Some(below + (above - below) * position.fract())
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn quantiles_are_near_the_exact_ones() {
        let mut rng = crate::seeds::stream(1, &[]);
        let values = crate::stats::sorted((0..5000).map(|_| rng.random_range(-3.0..8.0f64).exp()));
        let mut histogram = Histogram::default();
        values.iter().for_each(|&value| histogram.add(value));
        for share in [0.0, 0.5, 0.95, 0.99, 1.0] {
            assert!(
                (histogram.quantile(share).unwrap() / crate::stats::quantile(&values, share).unwrap() - 1.0)
                    .abs()
                    < 5e-4
            );
        }
    }
}
