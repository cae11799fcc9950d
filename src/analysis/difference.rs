//! How far one set of samples lies above another: between two variants, or between two runs.
//!
//! Never call polars inside a parallel loop: a rayon thread that waits for polars' own pool takes up the next
//! item meanwhile, and so on until its stack overflows.

use polars::prelude::*;
use rand::Rng;

use crate::stats::bootstrap::{difference_of_medians, percentile_interval, resampled_medians};
use crate::stats::{quantile, sorted};

/// A value for each sample that has one, in time order. A sample has the same key on both sides.
#[derive(Clone, Debug, Default)]
pub struct BySample {
    pub keys: Vec<u32>,
    pub values: Vec<f64>,
}

impl FromIterator<(u32, f64)> for BySample {
    fn from_iter<Pairs: IntoIterator<Item = (u32, f64)>>(pairs: Pairs) -> Self {
        let (keys, values) = pairs.into_iter().filter(|(_, value)| !value.is_nan()).unzip();
        Self { keys, values }
    }
}

impl BySample {
    pub fn pairs(&self) -> impl Iterator<Item = (u32, f64)> {
        self.keys.iter().copied().zip(self.values.iter().copied())
    }

    fn frame(&self, name: &str) -> PolarsResult<DataFrame> {
        df!("sample" => &self.keys, name => &self.values)
    }

    /// Its values less those of `before`, for the samples that both have.
    fn less(&self, before: &BySample) -> PolarsResult<BySample> {
        let in_order = JoinArgs { maintain_order: MaintainOrderJoin::Left, ..JoinArgs::new(JoinType::Inner) };
        let joined =
            self.frame("after")?.join(&before.frame("before")?, ["sample"], ["sample"], in_order, None)?;
        let rises = joined.column("after")?.f64()? - joined.column("before")?.f64()?;
        Ok(joined.column("sample")?.u32()?.into_no_null_iter().zip(rises.into_no_null_iter()).collect())
    }
}

pub struct Difference {
    pub estimate: f64,
    /// Bootstrap draws of the estimate; `None` with too few samples.
    pub draws: Option<Vec<f64>>,
    /// Each shared sample's own difference; `None` when it is unpaired.
    pub rises: Option<BySample>,
}

impl Difference {
    /// The median of the differences over shared samples; with none shared, [`Self::unpaired`].
    pub fn between(before: &BySample, after: &BySample, draws: usize, rng: &mut impl Rng) -> Option<Self> {
        if before.keys.is_empty() || after.keys.is_empty() {
            return None;
        }
        let rises = after.less(before).expect("two frames of whole keys and numbers can be joined");
        let in_order = sorted(rises.values.iter().copied());
        match quantile(&in_order, 0.5) {
            Some(estimate) => {
                Some(Self { estimate, draws: resampled_medians(&in_order, draws, rng), rises: Some(rises) })
            }
            None => Self::unpaired(before, after, draws, rng),
        }
    }

    /// The difference of the medians.
    pub fn unpaired(before: &BySample, after: &BySample, draws: usize, rng: &mut impl Rng) -> Option<Self> {
        let [before, after] = [before, after].map(|side| sorted(side.values.iter().copied()));
        let (estimate, draws) = difference_of_medians(&before, &after, draws, rng)?;
        Some(Self { estimate, draws, rises: None })
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        percentile_interval(&mut self.draws.clone()?)
    }
}
