//! A variant's figures for each metric. They get names such as `e2e_ms_median` only when they are written.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use vlaprof_verdict::stats::Estimate;

use crate::steps::{Field, PREFILL_WITHOUT_VISION_MS};

/// The metrics that get confidence intervals, deltas and slopes. Programs may know the slopes by their places, so a
/// new one goes last.
pub const HEADLINE_METRICS: [&str; 5] = [
    Field::PrefillMs.name(),
    Field::E2eMs.name(),
    Field::PeakGpuMemoryMb.name(),
    Field::PeakHostMemoryMb.name(),
    PREFILL_WITHOUT_VISION_MS,
];

/// The four statistics of a sample's repeats.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics<T> {
    pub mean: T,
    pub median: T,
    pub p95: T,
    pub p99: T,
}

impl<T> Statistics<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Statistics<U> {
        Statistics {
            mean: convert(&self.mean),
            median: convert(&self.median),
            p95: convert(&self.p95),
            p99: convert(&self.p99),
        }
    }

    /// Each with its key in JSON and CSV.
    pub fn with_keys(self, metric: &str) -> [(String, T); 4] {
        [("mean", self.mean), ("median", self.median), ("p95", self.p95), ("p99", self.p99)]
            .map(|(statistic, value)| (format!("{metric}_{statistic}"), value))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MetricFigures {
    /// The mean of the samples' means, the median of their medians, and the p95 and p99 as `--quantiles` says.
    pub over_samples: Statistics<Option<Estimate>>,
    /// The median's difference from that of the reference variant.
    pub delta: Option<Estimate>,
    pub delta_percent: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct Figures {
    pub by_metric: IndexMap<String, MetricFigures>,
    /// Keys of another tool's summary, which are passed on.
    unknown: Map<String, Value>,
}

fn interval_keys(key: &str) -> [String; 2] {
    [format!("{key}_ci95_low"), format!("{key}_ci95_high")]
}

impl From<Figures> for Map<String, Value> {
    fn from(figures: Figures) -> Self {
        let value = |estimate: Option<Estimate>| estimate.map(|estimate| estimate.value);
        let interval = |key: &str, estimate: Option<Estimate>| {
            let bounds = estimate.map_or([None; 2], |estimate| [estimate.ci95_low, estimate.ci95_high]);
            interval_keys(key).into_iter().zip(bounds)
        };
        let mut keys: Vec<(String, Option<f64>)> = Vec::new();
        for (metric, own) in &figures.by_metric {
            keys.extend(own.over_samples.map(|&estimate| value(estimate)).with_keys(metric));
        }
        let headline = HEADLINE_METRICS
            .map(|metric| (metric, figures.by_metric.get(metric).copied().unwrap_or_default()));
        for (metric, own) in headline {
            keys.extend(interval(&format!("{metric}_median"), own.over_samples.median));
            keys.extend(interval(&format!("{metric}_p95"), own.over_samples.p95));
        }
        for (metric, own) in headline {
            let key = format!("delta_{metric}");
            keys.push((key.clone(), value(own.delta)));
            keys.extend(interval(&key, own.delta));
            keys.push((format!("{key}_percent"), own.delta_percent));
        }
        keys.into_iter().map(|(key, number)| (key, number.into())).chain(figures.unknown).collect()
    }
}

impl From<Map<String, Value>> for Figures {
    fn from(keys: Map<String, Value>) -> Self {
        let number = |key: &str| keys.get(key)?.as_f64();
        let estimate = |key: String| {
            let [ci95_low, ci95_high] = interval_keys(&key).map(|key| number(&key));
            Some(Estimate { value: number(&key)?, ci95_low, ci95_high })
        };
        let mut figures = Self::default();
        for metric in keys.keys().filter_map(|key| key.strip_suffix("_median")) {
            let over_samples = Statistics {
                mean: estimate(format!("{metric}_mean")),
                median: estimate(format!("{metric}_median")),
                p95: estimate(format!("{metric}_p95")),
                p99: estimate(format!("{metric}_p99")),
            };
            let (delta, delta_percent) =
                (estimate(format!("delta_{metric}")), number(&format!("delta_{metric}_percent")));
            figures.by_metric.insert(metric.into(), MetricFigures { over_samples, delta, delta_percent });
        }
        let known = Map::from(figures.clone());
        figures.unknown = keys
            .into_iter()
            .filter(|(key, value)| !value.is_null() && known.get(key).is_none_or(Value::is_null))
            .collect();
        figures
    }
}
