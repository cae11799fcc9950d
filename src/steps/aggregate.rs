//! Each sample's mean, median, p95 and p99, and each variant's p95 and p99, by polars.

#![expect(
    deprecated,
    reason = "the successors of these aggregations need `lazy`, which doubles polars' crates"
)]

use std::ops::Range;

use polars::prelude::*;

use super::Steps;
use super::builder::with_nulls;
use crate::analysis::Statistics;

/// Some rows, grouped by variant and sample. A variant's groups stand together, in the order of their first rows.
pub struct Groups {
    /// Group by group.
    rows: Vec<usize>,
    /// Where each group starts in `rows`, and then where the last ends.
    edges: Vec<usize>,
}

impl Groups {
    pub fn new(steps: &Steps, rows: &[usize]) -> PolarsResult<Self> {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|&row| steps.variant(row));
        if steps.sample_ids.is_empty() {
            return Ok(Self { edges: (0..=rows.len()).collect(), rows });
        }
        let picked = IdxCa::from_vec("row".into(), rows.iter().map(|&row| row as IdxSize).collect());
        let keys = steps.frame.select(["variant", "sample"])?.take(&picked)?;
        let mut groups = Self { rows: Vec::with_capacity(rows.len()), edges: vec![0] };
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

    /// The rows, group by group. The values that the methods below take are in this order.
    pub fn all_rows(&self) -> &[usize] {
        &self.rows
    }

    /// Each group's statistics, leaving out NaN; NaN for a group with nothing else.
    /// Quantiles are interpolated linearly, as NumPy's are by default.
    pub fn statistics(&self, values: Vec<f64>) -> PolarsResult<Statistics<Vec<f64>>> {
        let frame = with_nulls("value", values).into_column().into_frame();
        let by_sample = self.group_by(&frame);
        Ok(Statistics {
            mean: only_column(by_sample.mean()?)?,
            median: only_column(by_sample.median()?)?,
            p95: only_column(by_sample.quantile(0.95, QuantileMethod::Linear)?)?,
            p99: only_column(by_sample.quantile(0.99, QuantileMethod::Linear)?)?,
        })
    }

    /// The medians alone, where nothing else is needed.
    pub fn medians(&self, values: Vec<f64>) -> PolarsResult<Vec<f64>> {
        let frame = with_nulls("value", values).into_column().into_frame();
        only_column(self.group_by(&frame).median()?)
    }

    /// The p95 and the p99 of some groups together, leaving out NaN.
    pub fn pooled_tail(&self, values: &[f64], groups: Range<usize>) -> PolarsResult<[Option<f64>; 2]> {
        let own = &values[self.edges[groups.start]..self.edges[groups.end]];
        let column = with_nulls("value", own.to_vec());
        Ok([column.quantile(0.95, QuantileMethod::Linear)?, column.quantile(0.99, QuantileMethod::Linear)?])
    }

    fn group_by<'a>(&self, frame: &'a DataFrame) -> GroupBy<'a> {
        /// For groups that may overlap, polars uses its rolling kernels. They take a third of the CPU time on groups
        /// of 3 rows, and far more on groups of 100.
        const MOST_REPEATS_FOR_ROLLING: usize = 8;
        let slices =
            self.edges.array_windows().map(|&[start, end]| [start as IdxSize, (end - start) as IdxSize]);
        let may_overlap = self.rows.len() <= MOST_REPEATS_FOR_ROLLING * self.len();
        let groups = GroupsType::new_slice(slices.collect(), may_overlap, true);
        GroupBy::new(frame, Vec::new(), groups.into_sliceable(), None)
    }
}

/// With NaN for a null.
fn only_column(frame: DataFrame) -> PolarsResult<Vec<f64>> {
    Ok(frame[0].f64()?.iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_groups_give_the_same_statistics() {
        let groups = Groups { rows: (0..202).collect(), edges: vec![0, 101, 202] };
        let found = groups.statistics((0..202).rev().map(f64::from).collect()).unwrap();
        // The last group holds the whole numbers from 0 to 100.
        assert_eq!([found.mean[1], found.median[1], found.p95[1], found.p99[1]], [50.0, 50.0, 95.0, 99.0]);
    }

    #[test]
    fn statistics_equal_numpy_and_leave_out_gaps() {
        let groups = Groups { rows: (0..8).collect(), edges: vec![0, 5, 7, 8] };
        let nan = f64::NAN;
        let values = vec![8.0, nan, 1.0, 4.0, 2.0, nan, nan, 3.0];
        let Statistics { mean, median, p95, p99 } = groups.statistics(values).unwrap();
        // numpy.mean and numpy.quantile of [1, 2, 4, 8]
        for (found, expected) in [mean, median, p95, p99].iter().zip([3.75, 3.0, 7.4, 7.88]) {
            assert!((found[0] - expected).abs() < 1e-12 && found[1].is_nan() && found[2] == 3.0, "{found:?}");
        }
    }
}
