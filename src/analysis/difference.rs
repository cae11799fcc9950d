//! How far one set of samples lies above another: between two variants, or between two runs.

use polars::prelude::*;
use rand::Rng;
use vlaprof_verdict::stats::bootstrap::{difference_of_medians, percentile_interval, resampled_medians};
use vlaprof_verdict::stats::{quantile, sorted};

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
        let (after_frame, before_frame) = (self.frame("after")?, before.frame("before")?);
        let joined = if self.keys == before.keys {
            after_frame.hstack(&[before_frame.column("before")?.clone()])?
        } else {
            let in_order =
                JoinArgs { maintain_order: MaintainOrderJoin::Left, ..JoinArgs::new(JoinType::Inner) };
            after_frame.join(&before_frame, ["sample"], ["sample"], in_order, None)?
        };
        let rises = joined.column("after")?.f64()? - joined.column("before")?.f64()?;
        Ok(joined.column("sample")?.u32()?.into_no_null_iter().zip(rises.into_no_null_iter()).collect())
    }
}

/// Two sets of samples, set against each other.
pub enum Matched {
    /// Each shared sample's own difference.
    Paired(BySample),
    Unpaired {
        before: BySample,
        after: BySample,
    },
}

pub struct Difference {
    pub estimate: f64,
    /// Bootstrap draws of the estimate; `None` with too few samples.
    pub draws: Option<Vec<f64>>,
}

impl Matched {
    /// Paired if any sample is shared. It calls polars, and so has no place in a parallel loop.
    pub fn by_sample(before: BySample, after: BySample) -> Self {
        if !before.keys.is_empty() && !after.keys.is_empty() {
            let rises = after.less(&before).expect("two frames of whole keys and numbers can be joined");
            if !rises.keys.is_empty() {
                return Self::Paired(rises);
            }
        }
        Self::Unpaired { before, after }
    }

    /// The median of the differences if paired, and else the difference of the medians.
    pub fn difference(&self, draws: usize, rng: &mut impl Rng) -> Option<Difference> {
        let in_order = |samples: &BySample| sorted(samples.values.iter().copied());
        let (estimate, draws) = match self {
            Self::Paired(rises) => {
                let rises = in_order(rises);
                (quantile(&rises, 0.5)?, resampled_medians(&rises, draws, rng))
            }
            Self::Unpaired { before, after } => {
                difference_of_medians(&in_order(before), &in_order(after), draws, rng)?
            }
        };
        Some(Difference { estimate, draws })
    }
}

impl Difference {
    pub fn interval(&self) -> Option<(f64, f64)> {
        percentile_interval(&mut self.draws.clone()?)
    }
}
