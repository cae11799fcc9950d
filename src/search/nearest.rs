//! Chooses the next combination to measure, starting nearest to the preferred one. A combination that changes one
//! setting is always measured. One that changes several is measured only if the single changes predict enough gain.

use std::collections::{HashMap, VecDeque};

/// One index into each list of values; all zeros is the preferred set-up.
pub type Choice = Vec<usize>;

/// A combination is measured if its predicted time is at most this multiple of the budget.
const PROMISING_LOAD: f64 = 1.15;

pub struct NearestFirst {
    waiting: VecDeque<Choice>,
    passed_over: Vec<Choice>,
    /// The share of its budget that a call took; `None` if it could not be measured.
    loads: HashMap<Choice, Option<f64>>,
}

fn changes(choice: &[usize]) -> usize {
    choice.iter().filter(|&&place| place > 0).count()
}

impl NearestFirst {
    pub fn new(sizes: &[usize]) -> Self {
        let mut all: Vec<Choice> = vec![Vec::new()];
        for &size in sizes {
            all = all
                .iter()
                .flat_map(|start| (0..size).map(move |place| [&start[..], &[place]].concat()))
                .collect();
        }
        // Of two equally near combinations, prefer the one that keeps more of the settings that were named first.
        all.sort_by_key(|choice| (choice.iter().sum::<usize>(), choice.clone()));
        Self { waiting: all.into(), passed_over: Vec::new(), loads: HashMap::new() }
    }

    pub fn note(&mut self, choice: &[usize], load: Option<f64>) {
        self.loads.insert(choice.to_vec(), load);
    }

    pub fn next(&mut self) -> Option<Choice> {
        while let Some(choice) = self.waiting.pop_front() {
            if changes(&choice) <= 1 || self.predicted_load(&choice).is_none_or(|load| load <= PROMISING_LOAD)
            {
                return Some(choice);
            }
            self.passed_over.push(choice);
        }
        // Nothing passed, so measure the most promising of the rest, to show how far it is from passing.
        let least_measured = self.loads.values().flatten().copied().fold(f64::INFINITY, f64::min);
        let predicted = std::mem::take(&mut self.passed_over).into_iter();
        let predicted = predicted.filter_map(|choice| Some((self.predictions(&choice)?[1], choice)));
        predicted
            .filter(|(load, _)| *load < least_measured)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, choice)| choice)
    }

    /// Two predictions: one adds the single changes' savings (right for different stages), and one multiplies
    /// their factors. Infinite if one of them could not run.
    fn predictions(&self, choice: &[usize]) -> Option<[f64; 2]> {
        let preferred = (*self.loads.get(&vec![0; choice.len()])?)?;
        let [mut added, mut multiplied] = [preferred; 2];
        for (key, &place) in choice.iter().enumerate().filter(|(_, place)| **place > 0) {
            let mut single = vec![0; choice.len()];
            single[key] = place;
            let load = self.loads.get(&single)?.unwrap_or(f64::INFINITY);
            (added, multiplied) = (added + load - preferred, multiplied * load / preferred);
        }
        Some([added, multiplied])
    }

    /// The lower of the two predictions, raised by the least that it fell short on measured subsets of these changes.
    fn predicted_load(&self, choice: &[usize]) -> Option<f64> {
        let hopeful =
            |choice: &[usize]| self.predictions(choice).map(|[added, multiplied]| added.min(multiplied));
        let is_within = |other: &[usize]| {
            changes(other) > 1 && other.iter().zip(choice).all(|(theirs, own)| theirs <= own)
        };
        let measured = self.loads.iter().filter(|(other, _)| is_within(other));
        let shortfall =
            measured.filter_map(|(other, load)| Some((*load)? - hopeful(other)?)).reduce(f64::min);
        Some(hopeful(choice)? + shortfall.unwrap_or(0.0).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    /// A call takes the time of its cameras plus that of its denoising steps, both scaled by the precision.
    #[test]
    fn the_nearest_that_fits_is_found_in_a_fraction_of_the_trials() {
        let mut rng = vlaprof_seeds::stream(8, &[]);
        let (mut trials, searches) = (0, 200);
        for _ in 0..searches {
            let (camera_ms, step_ms) = (rng.random_range(5.0..100.0), rng.random_range(1.0..40.0));
            let ms = |choice: &[usize]| {
                (camera_ms * [4.0, 3.0, 2.0, 1.0][choice[0]] + step_ms * [10.0, 8.0, 5.0, 2.0][choice[1]])
                    * [1.0, 0.8, 0.6][choice[2]]
            };
            let budget_ms = ms(&[0, 0, 0]) * rng.random_range(0.1..1.0);
            let mut search = NearestFirst::new(&[4, 4, 3]);
            let nearest = search.waiting.iter().find(|choice| ms(choice) <= budget_ms).cloned();
            let mut found = None;
            while found.is_none()
                && let Some(choice) = search.next()
            {
                trials += 1;
                search.note(&choice, Some(ms(&choice) / budget_ms));
                found = (ms(&choice) <= budget_ms).then_some(choice);
            }
            assert_eq!(found, nearest);
        }
        assert!(trials < searches * 48 / 4, "{trials}");
    }
}
