//! A least-squares line through points that come in clusters, one cluster for each sample.

use rand::Rng;

use super::NORMAL_975;
use super::bootstrap::{MIN_SAMPLES, percentile_interval};

/// Above this many samples the normal approximation is as good as the bootstrap, and far cheaper.
const MAX_BOOTSTRAP_CLUSTERS: usize = 2000;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub cluster: u32,
    pub x: f64,
    pub y: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    fn plus(self, other: &Sums) -> Sums {
        Sums {
            count: self.count + other.count,
            x: self.x + other.x,
            y: self.y + other.y,
            xx: self.xx + other.xx,
            xy: self.xy + other.xy,
            yy: self.yy + other.yy,
        }
    }

    fn x_spread(&self) -> f64 {
        self.xx - self.x * self.x / self.count
    }

    fn slope(&self) -> Option<f64> {
        (self.x_spread() > 1e-12 * self.xx)
            .then(|| (self.xy - self.x * self.y / self.count) / self.x_spread())
    }
}

#[derive(Clone, Debug)]
pub struct Line {
    pub slope: f64,
    pub intercept: f64,
    /// `None` when y does not vary.
    pub r2: Option<f64>,
    clusters: Vec<Sums>,
    total: Sums,
}

impl Line {
    /// `None` when x does not vary. The order of each cluster's points must depend only on the data.
    pub fn through(points: &[Point]) -> Option<Line> {
        // Subtracting the minimum keeps the sums precise when memory is 14,844 MiB and varies by 1.
        let x_origin = points.iter().map(|point| point.x).reduce(f64::min)?;
        let y_origin = points.iter().map(|point| point.y).reduce(f64::min)?;
        let mut clusters =
            vec![Sums::default(); points.iter().map(|point| point.cluster as usize + 1).max()?];
        for point in points {
            let (x, y, cluster) =
                (point.x - x_origin, point.y - y_origin, &mut clusters[point.cluster as usize]);
            *cluster = cluster.plus(&Sums { count: 1.0, x, y, xx: x * x, xy: x * y, yy: y * y });
        }
        clusters.retain(|cluster| cluster.count > 0.0);
        // Ordered by value, so that neither the order of rows nor the samples' names can change the rounding.
        clusters.sort_unstable_by(|a, b| {
            a.y.total_cmp(&b.y).then(a.xy.total_cmp(&b.xy)).then(a.x.total_cmp(&b.x))
        });
        let total = clusters.iter().fold(Sums::default(), Sums::plus);
        let slope = total.slope()?;
        let y_spread = total.yy - total.y * total.y / total.count;
        Some(Line {
            slope,
            intercept: y_origin + total.y / total.count - slope * (x_origin + total.x / total.count),
            r2: (y_spread > 0.0).then(|| (slope * slope * total.x_spread() / y_spread).min(1.0)),
            clusters,
            total,
        })
    }

    /// The slope's 95% confidence interval, from resampling whole clusters.
    pub fn slope_interval(&self, draws: usize, rng: &mut impl Rng) -> Option<(f64, f64)> {
        let count = self.clusters.len();
        if count < MIN_SAMPLES {
            return None;
        }
        if count > MAX_BOOTSTRAP_CLUSTERS {
            let margin = NORMAL_975 * self.cluster_robust_error();
            return Some((self.slope - margin, self.slope + margin));
        }
        let mut picks = vec![0u32; count];
        let mut resample = || {
            rng.fill(&mut picks[..]);
            let picked =
                picks.iter().map(|&pick| &self.clusters[((u64::from(pick) * count as u64) >> 32) as usize]);
            picked.fold(Sums::default(), Sums::plus).slope()
        };
        percentile_interval(&mut (0..draws).filter_map(|_| resample()).collect::<Vec<_>>())
    }

    fn cluster_robust_error(&self) -> f64 {
        let (x_mean, count) = (self.total.x / self.total.count, self.clusters.len() as f64);
        let offset = self.total.y / self.total.count - self.slope * x_mean;
        let score = |sums: &Sums| {
            let residuals = sums.y - offset * sums.count - self.slope * sums.x;
            sums.xy - offset * sums.x - self.slope * sums.xx - x_mean * residuals
        };
        let score_squares: f64 = self.clusters.iter().map(|sums| score(sums).powi(2)).sum();
        (score_squares * count / (count - 1.0)).sqrt() / self.total.x_spread()
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::StandardNormal;

    use super::*;
    use vlaprof_seeds::stream;

    #[test]
    fn a_flat_x_has_no_line() {
        let points: Vec<Point> =
            (0..9).map(|cluster| Point { cluster, x: 48.0, y: f64::from(cluster) }).collect();
        assert!(Line::through(&points).is_none());
    }

    /// With x at 0 and 1, unit noise and k clusters, the slope's standard error is sqrt(2 / k).
    #[test]
    fn both_kinds_of_interval_have_the_textbook_width() {
        let mut rng = stream(3, &[]);
        for clusters in [2000, 2001] {
            let mut point = |index: u32| {
                let (x, noise): (f64, f64) = (f64::from(index % 2), rng.sample(StandardNormal));
                Point { cluster: index / 2, x, y: f64::from(index / 2) + 3.0 * x + noise }
            };
            let points: Vec<Point> = (0..2 * clusters).map(&mut point).collect();
            let (low, high) = Line::through(&points).unwrap().slope_interval(2000, &mut rng).unwrap();
            let expected = 2.0 * NORMAL_975 * (2.0 / f64::from(clusters)).sqrt();
            assert!(
                ((high - low) / expected - 1.0).abs() < 0.08 && low < 3.05 && high > 2.95,
                "{low} to {high}"
            );
        }
    }
}
