//! Each sample's mean, median, p95 and p99, by polars.

use std::ops::Range;
use std::sync::OnceLock;

use polars::prelude::*;

use super::Steps;
use super::builder::with_nulls;

/// Some rows, grouped by variant and sample. A variant's groups stand together, in the order of their first rows.
pub struct Groups {
    /// Group by group.
    rows: Vec<usize>,
    /// Where each group starts in `rows`, and then where the last ends.
    edges: Vec<usize>,
    /// The same for polars, where there are repeats.
    positions: OnceLock<GroupPositions>,
}

impl Groups {
    pub fn new(steps: &Steps, rows: &[usize]) -> PolarsResult<Self> {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|&row| steps.variant(row));
        if steps.sample_ids.is_empty() {
            return Ok(Self { edges: (0..=rows.len()).collect(), rows, positions: OnceLock::new() });
        }
        let picked = IdxCa::from_vec("row".into(), rows.iter().map(|&row| row as IdxSize).collect());
        let keys = steps.frame.select(["variant", "sample"])?.take(&picked)?;
        let mut groups =
            Self { rows: Vec::with_capacity(rows.len()), edges: vec![0], positions: OnceLock::new() };
        for group in keys.group_by_stable(["variant", "sample"])?.get_groups().iter() {
            match group {
                GroupsIndicator::Idx((_, places)) => {
                    groups.rows.extend(places.iter().map(|&at| rows[at as usize]))
                }
                GroupsIndicator::Slice([first, count]) => {
                    groups.rows.extend(&rows[first as usize..][..count as usize])
                }
            }
            groups.edges.push(groups.rows.len());
        }
        Ok(groups)
    }

    pub fn len(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn rows(&self, group: usize) -> &[usize] {
        &self.rows[self.places(group)]
    }

    fn places(&self, group: usize) -> Range<usize> {
        self.edges[group]..self.edges[group + 1]
    }

    pub fn has_repeats(&self) -> bool {
        self.rows.len() > self.len()
    }

    /// `value_of_row` for each row, group by group. Without repeats, that is each group's every statistic.
    pub fn values(&self, value_of_row: impl Fn(usize) -> f64) -> Vec<f64> {
        self.rows.iter().map(|&row| value_of_row(row)).collect()
    }

    /// Each group's mean of its [`Self::values`], leaving out NaN; NaN for a group with nothing else.
    pub fn means(&self, values: Vec<f64>) -> PolarsResult<Vec<f64>> {
        let positions = self.positions.get_or_init(|| {
            let places = |group: usize| {
                (self.edges[group] as IdxSize, self.places(group).map(|at| at as IdxSize).collect())
            };
            GroupsType::Idx((0..self.len()).map(places).collect()).into_sliceable()
        });
        let frame = with_nulls("value", values).into_column().into_frame();
        #[expect(deprecated, reason = "its successor needs `lazy`, which doubles polars' crates")]
        let means = GroupBy::new(&frame, Vec::new(), positions.clone(), None).mean()?;
        Ok(with_nans(means.column("value_mean")?.f64()?))
    }

    /// The same for each of these quantiles, interpolated linearly as NumPy's are by default. polars' own grouped
    /// quantile copies every group for every share; here one sort serves all.
    pub fn quantiles(&self, values: Vec<f64>, shares: &[f64]) -> PolarsResult<Vec<Vec<f64>>> {
        let count = |group: usize| values[self.places(group)].iter().filter(|value| !value.is_nan()).count();
        let counts: Vec<usize> = (0..self.len()).map(count).collect();
        let group_of_row =
            (0..self.len()).flat_map(|group| self.places(group).map(move |_| group as u32)).collect();
        let groups = UInt32Chunked::from_vec("group".into(), group_of_row).into_column();
        let frame = DataFrame::new(values.len(), vec![groups, with_nulls("value", values).into_column()])?;
        // The stable sort is a merge, which gains from the groups being in order already.
        let sorted =
            frame.sort(["group", "value"], SortMultipleOptions::default().with_maintain_order(true))?;
        let sorted = sorted.column("value")?.f64()?;
        shares.iter().map(|&share| self.quantile(sorted, &counts, share)).collect()
    }

    /// Nulls are sorted first, so a group's `count` values are its last.
    fn quantile(&self, sorted: &Float64Chunked, counts: &[usize], share: f64) -> PolarsResult<Vec<f64>> {
        let (mut below, mut above, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (&end, &count) in self.edges[1..].iter().zip(counts) {
            let (end, count) = (end as IdxSize, count as IdxSize);
            let position = share * f64::from(count.saturating_sub(1));
            let place = end - count + position as IdxSize;
            below.push(place.min(end - 1));
            above.push((place + 1).min(end - 1));
            weights.push(position - f64::from(position as IdxSize));
        }
        let order_statistics = |places: Vec<IdxSize>| sorted.take(&IdxCa::from_vec("place".into(), places));
        let (below, above) = (order_statistics(below)?, order_statistics(above)?);
        let weights = Float64Chunked::from_vec("weight".into(), weights);
        Ok(with_nans(&(&below + &(&(&above - &below) * &weights))))
    }
}

fn with_nans(column: &Float64Chunked) -> Vec<f64> {
    match column.cont_slice() {
        Ok(without_nulls) => without_nulls.to_vec(),
        Err(_) => column.iter().map(|value| value.unwrap_or(f64::NAN)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_equal_numpy_and_leave_out_gaps() {
        let groups = Groups { rows: (0..8).collect(), edges: vec![0, 5, 7, 8], positions: OnceLock::new() };
        let nan = f64::NAN;
        let values = vec![8.0, nan, 1.0, 4.0, 2.0, nan, nan, 3.0];
        let mut found = vec![groups.means(values.clone()).unwrap()];
        found.extend(groups.quantiles(values, &[0.5, 0.95, 0.99]).unwrap());
        // numpy.mean and numpy.quantile of [1, 2, 4, 8]
        for (found, expected) in found.iter().zip([3.75, 3.0, 7.4, 7.88]) {
            assert!((found[0] - expected).abs() < 1e-12 && found[1].is_nan() && found[2] == 3.0, "{found:?}");
        }
    }
}
