//! Calls are not independent: some share an input, and neighbours in time share the machine's state.

use super::correlation::intraclass;
use super::serial::autocorrelation_time;

/// Long visits are cut, so that drift can be seen even in a run with very few inputs.
const FEWEST_VISITS: usize = 32;
const MOST_UNCUT_STEPS: usize = 8;

/// Which calls share an input. Every slice given to it has one value for each call, in time order.
pub struct Layout {
    /// The calls' indices, grouped by input.
    by_input: Vec<u32>,
    input_sizes: Vec<u32>,
    /// A visit is a stretch of consecutive calls on one input: a sweep's sample, or one call of a soak.
    visit_sizes: Vec<u32>,
}

/// How many calls count as one independent call.
#[derive(Clone, Copy, Debug)]
pub struct Dependence {
    /// The intraclass correlation of the calls on one input.
    pub correlation: f64,
    /// The factor that comes from shared inputs alone.
    pub by_input: f64,
    /// The factor from shared inputs or from autocorrelation, whichever is larger.
    pub overall: f64,
}

impl Layout {
    pub fn new(input_of_step: &[u32]) -> Self {
        let mut by_input: Vec<u32> = (0..input_of_step.len() as u32).collect();
        by_input.sort_by_key(|&step| input_of_step[step as usize]);
        let inputs = by_input.chunk_by(|&a, &b| input_of_step[a as usize] == input_of_step[b as usize]);
        let longest_visit = (input_of_step.len() / FEWEST_VISITS).max(MOST_UNCUT_STEPS);
        let visits = input_of_step.chunk_by(|a, b| a == b).flat_map(|visit| visit.chunks(longest_visit));
        Self {
            input_sizes: inputs.map(|steps| steps.len() as u32).collect(),
            visit_sizes: visits.map(|steps| steps.len() as u32).collect(),
            by_input,
        }
    }

    pub fn inputs(&self) -> usize {
        self.input_sizes.len()
    }

    pub fn visits(&self) -> usize {
        self.visit_sizes.len()
    }

    fn values_by_input<'a>(&'a self, values: &'a [f64]) -> impl Iterator<Item = impl Iterator<Item = f64>> {
        split(&self.by_input, &self.input_sizes)
            .map(move |steps| steps.iter().map(move |&at| values[at as usize]))
    }

    pub fn dependence(&self, values: &[f64]) -> Dependence {
        if self.inputs() == values.len() {
            return Dependence { correlation: 0.0, by_input: 1.0, overall: autocorrelation_time(values) };
        }
        if values.iter().all(|&value| value == values[0]) {
            return Dependence { correlation: 0.0, by_input: 1.0, overall: 1.0 };
        }
        let correlation = intraclass(self.values_by_input(values));
        let by_input = design_effect(&self.input_sizes, correlation);
        let within_visits = intraclass(split(values, &self.visit_sizes).map(|visit| visit.iter().copied()));
        let in_time = design_effect(&self.visit_sizes, within_visits) * self.autocorrelation_time(values);
        Dependence { correlation, by_input, overall: by_input.max(in_time) }
    }

    /// The autocorrelation time, counted in visits.
    pub fn autocorrelation_time(&self, values: &[f64]) -> f64 {
        let mean = |visit: &[f64]| visit.iter().sum::<f64>() / visit.len() as f64;
        autocorrelation_time(&split(values, &self.visit_sizes).map(mean).collect::<Vec<_>>())
    }

    /// The variance that the mean of `values` has when whole inputs are resampled.
    pub fn variance_of_mean(&self, values: &[f64]) -> f64 {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let deviations =
            self.values_by_input(values).map(|input| input.map(|value| value - mean).sum::<f64>());
        deviations.map(|deviation| (deviation / count).powi(2)).sum()
    }
}

fn split<'a, T>(items: &'a [T], sizes: &'a [u32]) -> impl Iterator<Item = &'a [T]> {
    let mut rest = items;
    sizes.iter().filter_map(move |&size| rest.split_off(..size as usize))
}

/// If the groups differ in size, it uses the group size averaged over calls, not over groups.
fn design_effect(group_sizes: &[u32], correlation: f64) -> f64 {
    let sizes = || group_sizes.iter().map(|&size| f64::from(size));
    let usual_size = sizes().map(|size| size * size).sum::<f64>() / sizes().sum::<f64>();
    1.0 + (usual_size - 1.0) * correlation
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_repeats_count_once_whether_adjacent_or_a_lap_apart() {
        let value_of = |input: &u32| f64::from(input * 37 % 64);
        let adjacent: Vec<u32> = (0..192).map(|step| step / 3).collect();
        let in_laps: Vec<u32> = (0..192).map(|step| step % 64).collect();
        for inputs in [adjacent, in_laps] {
            let found = Layout::new(&inputs).dependence(&inputs.iter().map(value_of).collect::<Vec<_>>());
            assert_eq!([found.correlation, found.by_input, found.overall], [1.0, 3.0, 3.0]);
        }
    }

    #[test]
    fn a_spell_shows_even_on_one_input() {
        let spell: Vec<f64> = (0..640).map(|step| f64::from((100..120).contains(&step))).collect();
        assert_eq!(Layout::new(&[0; 640]).dependence(&spell).overall, 20.0);
    }
}
