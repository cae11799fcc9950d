//! Finds where a series moves to a new level and stays there. The noise is estimated from the series itself.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{median, robust_deviation};

/// The noise cannot be estimated from a shorter series.
pub const FEWEST_VALUES: usize = 6;
/// A level lasts for at least this many values. One alone is an outlier.
const SHORTEST_LEVEL: usize = 2;
const OUTLIER_DEVIATIONS: f64 = 4.0;
/// An outlier is compared with this many values on each side.
const NEIGHBOURS: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub struct Levels {
    /// The index at which each level starts, except the first level.
    pub starts: Vec<usize>,
    pub outliers: Vec<usize>,
    /// The standard deviation within levels.
    pub noise: f64,
}

/// `false_rate` is roughly the probability of finding a change in a flat series.
/// The noise is taken to be at least `least_noise`.
pub fn find(values: &[f64], false_rate: f64, least_noise: f64) -> Option<Levels> {
    if values.len() < FEWEST_VALUES {
        return None;
    }
    // Few of the differences between neighbours cross a change, so their spread is nearly all noise.
    let differences: Vec<f64> = values.array_windows().map(|[before, after]| after - before).collect();
    let rough_noise = (robust_deviation(&differences, 0.0)? / 2f64.sqrt()).max(least_noise);
    let values = &with_overshoots_cut(values, OUTLIER_DEVIATIONS * rough_noise);
    let (mut outliers, places): (Vec<usize>, Vec<usize>) =
        (0..values.len()).partition(|&place| stands_alone(values, place, OUTLIER_DEVIATIONS * rough_noise));
    let sums = Sums::of(places.iter().map(|&place| values[place]));
    let mut bounds = sums.best_split(2.0 * (places.len() as f64).ln() * rough_noise.powi(2));
    // Every index is tested, so the allowed rate of false changes is divided among them.
    let false_rate_of_a_place = false_rate / values.len() as f64;
    let noise = loop {
        let (noise, freedom) = sums.noise(&bounds, least_noise);
        let score = |index: usize| {
            sums.rise_over_its_error(bounds[index - 1], bounds[index], bounds[index + 1]) / noise
        };
        let Some(weakest) = (1..bounds.len() - 1).min_by(|&a, &b| score(a).total_cmp(&score(b))) else {
            break noise;
        };
        let needed = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - false_rate_of_a_place / 2.0);
        if score(weakest) >= needed {
            break noise;
        }
        bounds.remove(weakest);
        sums.settle(&mut bounds);
    };
    // The rough noise may have been too low.
    outliers.retain(|&place| stands_alone(values, place, OUTLIER_DEVIATIONS * noise));
    Some(Levels {
        starts: bounds[1..bounds.len() - 1].iter().map(|&bound| places[bound]).collect(),
        outliers,
        noise,
    })
}

/// A value that overshoots a new level counts as its start, for example when a regression is partly fixed next day.
fn with_overshoots_cut(values: &[f64], distance: f64) -> Vec<f64> {
    let mut cut = values.to_vec();
    for place in (1..values.len() - 1).filter(|&place| stands_alone(values, place, distance)) {
        let Some(usual) = median(values[place.saturating_sub(NEIGHBOURS)..place].iter().copied()) else {
            continue;
        };
        if (values[place + 1] - usual) * (values[place] - usual).signum() > distance {
            cut[place] = values[place + 1];
        }
    }
    cut
}

/// Whether the value is far above, or far below, both its earlier and its later neighbours.
fn stands_alone(values: &[f64], place: usize, distance: f64) -> bool {
    let before = &values[place.saturating_sub(NEIGHBOURS)..place];
    let after = &values[place + 1..values.len().min(place + 1 + NEIGHBOURS)];
    let usual = [before, after].into_iter().filter_map(|side| median(side.iter().copied()));
    let next_to_it = before.last().into_iter().chain(after.first()).copied();
    let gaps = |others: Vec<f64>| others.into_iter().map(|other| values[place] - other).collect::<Vec<_>>();
    let (from_usual, from_next) = (gaps(usual.collect()), gaps(next_to_it.collect()));
    [1.0, -1.0].into_iter().any(|side| {
        from_usual.iter().all(|gap| side * gap > distance)
            && from_next.iter().all(|gap| side * gap > distance / 2.0)
    })
}

/// Running sums of the values and of their squares. Levels are given by their bounds, from 0 to the count.
struct Sums {
    values: Vec<f64>,
    squares: Vec<f64>,
}

impl Sums {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut sums = Self { values: vec![0.0], squares: vec![0.0] };
        for (index, value) in values.enumerate() {
            sums.values.push(sums.values[index] + value);
            sums.squares.push(sums.squares[index] + value * value);
        }
        sums
    }

    fn mean(&self, start: usize, end: usize) -> f64 {
        (self.values[end] - self.values[start]) / (end - start) as f64
    }

    fn squared_error(&self, start: usize, end: usize) -> f64 {
        (self.squares[end] - self.squares[start] - (end - start) as f64 * self.mean(start, end).powi(2))
            .max(0.0)
    }

    /// The split with the least squared error, where each change costs `penalty`, by dynamic programming.
    fn best_split(&self, penalty: f64) -> Vec<usize> {
        let count = self.values.len() - 1;
        let (mut costs, mut last_start) = (vec![f64::INFINITY; count + 1], vec![0; count + 1]);
        costs[0] = 0.0;
        for end in SHORTEST_LEVEL..=count {
            for start in 0..=end - SHORTEST_LEVEL {
                let cost = costs[start] + self.squared_error(start, end) + penalty;
                if cost < costs[end] {
                    (costs[end], last_start[end]) = (cost, start);
                }
            }
        }
        let mut bounds: Vec<usize> =
            std::iter::successors(Some(count), |&end| (end > 0).then(|| last_start[end])).collect();
        bounds.reverse();
        bounds
    }

    /// Moves each change to its best place between its neighbours.
    fn settle(&self, bounds: &mut [usize]) {
        for index in 1..bounds.len() - 1 {
            let (start, end) = (bounds[index - 1], bounds[index + 1]);
            let error = |place: usize| self.squared_error(start, place) + self.squared_error(place, end);
            let best = (start + SHORTEST_LEVEL..=end - SHORTEST_LEVEL)
                .min_by(|&a, &b| error(a).total_cmp(&error(b)));
            bounds[index] = best.unwrap_or(bounds[index]);
        }
    }

    /// The standard deviation within levels, and its degrees of freedom.
    fn noise(&self, bounds: &[usize], least_noise: f64) -> (f64, f64) {
        let squared_error: f64 =
            bounds.array_windows().map(|&[start, end]| self.squared_error(start, end)).sum();
        let freedom = (self.values.len() - bounds.len()).max(1) as f64;
        ((squared_error / freedom).sqrt().max(least_noise), freedom)
    }

    /// The change of level at `place`, divided by its standard error for a noise of 1.
    fn rise_over_its_error(&self, start: usize, place: usize, end: usize) -> f64 {
        let error = (1.0 / (place - start) as f64 + 1.0 / (end - place) as f64).sqrt();
        (self.mean(place, end) - self.mean(start, place)).abs() / error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(level_at: impl Fn(usize) -> f64) -> (Vec<usize>, Vec<usize>) {
        let values: Vec<f64> = (0..30).map(|place| level_at(place) + (2.3 * place as f64).sin()).collect();
        let found = find(&values, 0.02, 0.01).unwrap();
        (found.starts, found.outliers)
    }

    #[test]
    fn one_value_is_an_outlier_wherever_it_stands_and_two_are_a_level() {
        for slow in 0..30 {
            assert_eq!(levels(|place| if place == slow { 30.0 } else { 0.0 }), (vec![], vec![slow]));
        }
        for first in 2..=28 {
            assert_eq!(levels(|place| if place >= first { 30.0 } else { 0.0 }), (vec![first], vec![]));
        }
        assert_eq!(levels(|place| if (10..20).contains(&place) { -9.0 } else { 0.0 }).0, [10, 20]);
        for first in [10, 28] {
            let overshoot = |place: usize| {
                if place == first {
                    40.0
                } else if place > first {
                    15.0
                } else {
                    0.0
                }
            };
            assert_eq!(levels(overshoot), (vec![first], vec![]));
        }
        assert_eq!(find(&[1.0, 1.0, 1.0, 9.0, 9.0], 0.02, 0.01), None);
    }
}
