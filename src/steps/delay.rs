//! Adds a stage that was not measured to the steps.

use polars::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::with_nulls;
use super::{ColumnInfo, Field, Status, Steps};

/// The link that the calls are judged over. It was not measured.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelledLink {
    pub rtt_ms: Option<f64>,
    pub mbit_per_sec: Option<f64>,
    /// The time that a request takes at that speed.
    pub sending_ms: Option<f64>,
    /// In the whole ping log.
    pub pings: Option<usize>,
    pub lost_pings: Option<usize>,
    /// Where the verdict is no pass, the largest request with which it would be one.
    pub passing_bytes: Option<usize>,
}

impl Steps {
    /// `delays_ms` is by row. A step without one never gets its answer, and fails with `error`.
    pub fn add_delays(&mut self, stage: &str, delays_ms: &[Option<f64>], error: &str) -> PolarsResult<()> {
        let mut statuses = self.statuses.values().as_slice().to_vec();
        let mut totals_ms = self.values(Field::E2eMs.name()).to_vec();
        let mut stage_ms = vec![f64::NAN; self.len()];
        for (row, delay_ms) in delays_ms.iter().enumerate() {
            match delay_ms {
                _ if self.latency_ms(row).is_none() => {}
                Some(delay_ms) => {
                    stage_ms[row] = *delay_ms;
                    totals_ms[row] += delay_ms;
                }
                None => {
                    statuses[row] = Status::Timeout as u8;
                    self.errors.push((row, error.to_owned()));
                }
            }
        }
        self.errors.sort_by_key(|(row, _)| *row);
        if self.has(Field::ScheduledMs) && self.has(Field::StartMs) {
            self.set_column(Field::StartMs.info(), self.starts_after_ms(&stage_ms))?;
        }
        self.set_column(Field::E2eMs.info(), totals_ms)?;
        self.set_column(ColumnInfo::stage(stage), stage_ms)?;
        let statuses = UInt8Chunked::from_vec("status".into(), statuses);
        self.statuses = statuses.downcast_as_array().clone();
        self.frame.with_column(statuses.into_column()).map(drop)
    }

    /// On a schedule, a longer call holds up the next one unless there was idle time between them.
    fn starts_after_ms(&self, delays_ms: &[f64]) -> Vec<f64> {
        let measured_ms = self.values(Field::StartMs.name());
        let mut starts_ms = measured_ms.to_vec();
        for &[before, row] in self.measured(self.time_order()).array_windows() {
            let end_ms = measured_ms[before] + self.get(Field::E2eMs, before).unwrap_or(0.0);
            let idle_ms = measured_ms[row] - end_ms;
            let late_ms = starts_ms[before] - measured_ms[before] + delays_ms[before].max(0.0);
            // A clock that starts again belongs to another episode or round.
            if measured_ms[row] >= measured_ms[before] && self.episode(row) == self.episode(before) {
                starts_ms[row] += (late_ms - idle_ms.max(0.0)).max(0.0);
            }
        }
        starts_ms
    }

    fn set_column(&mut self, info: ColumnInfo, values: Vec<f64>) -> PolarsResult<()> {
        let column = with_nulls(&info.name, values);
        let numbers = column.downcast_as_array().clone();
        match self.columns.iter().position(|own| own.name == info.name) {
            Some(place) => self.numbers[place] = numbers,
            None => {
                self.columns.push(info);
                self.numbers.push(numbers);
            }
        }
        self.frame.with_column(column.into_column()).map(drop)
    }
}
