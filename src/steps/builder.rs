//! Steps while they are read, row by row or column by column.

use std::collections::HashMap;
use std::sync::Arc;

use polars::prelude::*;

use super::{ColumnInfo, Field, Phase, Role, Row, Status, Steps};
use crate::text::secrets::{scrub, scrub_log};

/// Distinct names, numbered in order of first sight.
#[derive(Default)]
struct Names {
    names: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, u32>,
    last_number: u32,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        // Most rows have the name of the one before.
        if self.names.get(self.last_number as usize).is_none_or(|last| **last != *name) {
            self.last_number = match self.numbers.get(name) {
                Some(&number) => number,
                None => {
                    let (name, number) = (Arc::<str>::from(name), self.names.len() as u32);
                    self.names.push(scrub_log(&name).into());
                    self.numbers.insert(name, number);
                    number
                }
            };
        }
        self.last_number
    }
}

/// A numeric column: NaN where a row has no value.
pub struct Numbers {
    pub info: ColumnInfo,
    pub values: Vec<f64>,
}

#[derive(Default)]
pub struct StepsBuilder {
    phases: Vec<Phase>,
    pub statuses: Vec<Status>,
    samples: Vec<u32>,
    sample_ids: Names,
    variants: Vec<u32>,
    variant_ids: Names,
    pub episodes: Vec<u32>,
    errors: Vec<(usize, String)>,
    /// By field, and only as long as its last value.
    fields: Vec<Vec<f64>>,
    /// After the built-in ones that came in rows.
    pub other_columns: Vec<Numbers>,
}

fn set(values: &mut Vec<f64>, row: usize, value: f64) {
    values.resize(row, f64::NAN);
    values.push(value);
}

impl StepsBuilder {
    pub fn len(&self) -> usize {
        self.phases.len()
    }

    pub fn is_empty(&self) -> bool {
        self.phases.is_empty()
    }

    pub fn is_measured(&self, row: usize) -> bool {
        self.phases[row] == Phase::Measure
    }

    pub fn sample(&self, row: usize) -> u32 {
        self.samples[row]
    }

    pub fn push(&mut self, row: &Row) {
        let index = self.len();
        self.phases.push(row.phase);
        self.statuses.push(row.status);
        self.episodes.push(row.episode);
        self.samples.push(if row.sample_id.is_empty() {
            index as u32
        } else {
            self.sample_ids.number(&row.sample_id)
        });
        self.variants.push(self.variant_ids.number(&row.variant_id));
        if !row.error.is_empty() {
            self.errors.push((index, scrub(&row.error).into()));
        }
        self.fields.resize_with(Field::COUNT, Vec::new);
        for (&field, values) in Field::ALL.iter().zip(&mut self.fields) {
            if let Some(value) = row.readings[field] {
                set(values, index, value);
            }
        }
        for (name, ms) in &row.readings.named_stages_ms {
            let known = self.other_columns.iter().position(|column| column.info.name == *name);
            let place = known.unwrap_or(self.other_columns.len());
            if known.is_none() {
                self.other_columns.push(Numbers { info: ColumnInfo::stage(name), values: Vec::new() });
            }
            set(&mut self.other_columns[place].values, index, *ms);
        }
    }

    /// Marks a row as failed, unless it is already.
    pub fn fail(&mut self, row: usize, status: Status, error: String) {
        if self.statuses[row] == Status::Ok {
            self.statuses[row] = status;
            self.errors.push((row, scrub(&error).into()));
        }
    }

    /// Keeps the rows for which `is_kept` holds.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        fn retain_rows<T>(values: &mut Vec<T>, is_kept: impl Fn(usize) -> bool) {
            let mut rows = 0..;
            values.retain(|_| rows.next().is_some_and(&is_kept));
        }
        let kept_rows: Vec<usize> = (0..self.len()).filter(|&row| is_kept(row)).collect();
        let errors = std::mem::take(&mut self.errors).into_iter();
        self.errors =
            errors.filter_map(|(row, text)| Some((kept_rows.binary_search(&row).ok()?, text))).collect();
        retain_rows(&mut self.phases, &is_kept);
        retain_rows(&mut self.statuses, &is_kept);
        for numbers in [&mut self.samples, &mut self.variants, &mut self.episodes] {
            retain_rows(numbers, &is_kept);
        }
        for values in
            self.fields.iter_mut().chain(self.other_columns.iter_mut().map(|column| &mut column.values))
        {
            retain_rows(values, &is_kept);
        }
        if self.sample_ids.names.is_empty() {
            self.samples = (0..self.len() as u32).collect();
        }
    }

    pub fn finish(self) -> PolarsResult<Steps> {
        let rows = self.len();
        let built_in =
            Field::ALL.iter().zip(self.fields).map(|(field, values)| Numbers { info: field.info(), values });
        let mut columns: Vec<Numbers> = built_in.chain(self.other_columns).collect();
        columns.retain(|column| column.values.iter().any(|value| !value.is_nan()));
        let successes = self.statuses.iter().filter(|&&status| status == Status::Ok).count();
        for Numbers { info, values } in &mut columns {
            info.occasional = 2 * values.iter().filter(|value| !value.is_nan()).count() < successes;
            values.resize(rows, f64::NAN);
            values.shrink_to_fit();
        }
        correct_parents(&mut columns);

        let phases =
            UInt8Chunked::from_vec("phase".into(), self.phases.iter().map(|&phase| phase as u8).collect());
        let statuses = UInt8Chunked::from_vec(
            "status".into(),
            self.statuses.iter().map(|&status| status as u8).collect(),
        );
        let [samples, variants, episodes] =
            [("sample", self.samples), ("variant", self.variants), ("episode", self.episodes)]
                .map(|(name, numbers)| UInt32Chunked::from_vec(name.into(), numbers));
        let (columns, numbers): (Vec<ColumnInfo>, Vec<Float64Chunked>) = columns
            .into_iter()
            .map(|Numbers { info, values }| (info.clone(), with_nulls(&info.name, values)))
            .unzip();
        let mut all = vec![phases.clone().into_column(), statuses.clone().into_column()];
        all.extend([&samples, &variants, &episodes].map(|column| column.clone().into_column()));
        all.extend(numbers.iter().map(|column| column.clone().into_column()));
        Ok(Steps {
            own_peaks_mb: None,
            frame: DataFrame::new(rows, all)?,
            numbers: numbers.iter().map(|column| column.downcast_as_array().clone()).collect(),
            place_of_field: std::array::from_fn(|field| {
                columns.iter().position(|info| info.name == Field::ALL[field].name())
            }),
            columns,
            phases: phases.downcast_as_array().clone(),
            statuses: statuses.downcast_as_array().clone(),
            samples: samples.downcast_as_array().clone(),
            variants: variants.downcast_as_array().clone(),
            episodes: episodes.downcast_as_array().clone(),
            sample_ids: self.sample_ids.names.into(),
            variant_ids: self.variant_ids.names.into(),
            errors: self.errors,
        })
    }
}

/// polars skips nulls and not NaN, so each NaN is marked as a null too.
pub(super) fn with_nulls(name: &str, values: Vec<f64>) -> Float64Chunked {
    let has_gaps = values.iter().any(|value| value.is_nan());
    let validity = has_gaps.then(|| values.iter().map(|value| !value.is_nan()).collect());
    Float64Chunked::from_vec_validity(name.into(), values, validity)
}

/// Believes the numbers: a time whose parent was not measured, or is mostly shorter, is a stage of its own.
pub fn correct_parents(columns: &mut [Numbers]) {
    for place in 0..columns.len() {
        let Numbers { info, values } = &columns[place];
        if !matches!(info.role, Role::Stage | Role::Part) || info.is_stage_of_step() {
            continue;
        }
        let fits_its_parent =
            columns.iter().find(|parent| info.is_inside(&parent.info.name)).is_some_and(|parent| {
                let longer = values.iter().zip(&parent.values).filter(|(own, parent)| own > parent).count();
                2 * longer <= values.len()
            });
        if !fits_its_parent {
            columns[place].info = ColumnInfo::stage(&info.name);
        }
    }
}
