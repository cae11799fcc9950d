//! Many rows, held by column so that millions fit in memory.

use std::collections::HashMap;

use super::{Field, Manifest, Phase, Row, Status};

/// Distinct names, numbered in order of first sight.
#[derive(Clone, Debug, Default)]
pub struct Names {
    names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        self.names.push(name.to_owned());
        self.numbers.insert(name.to_owned(), self.names.len() as u32 - 1);
        self.names.len() as u32 - 1
    }

    pub fn all(&self) -> &[String] {
        &self.names
    }
}

#[derive(Clone, Debug, Default)]
pub struct Steps {
    pub phases: Vec<Phase>,
    pub statuses: Vec<Status>,
    /// For each row, its place in `sample_ids`. Without ids, every row is its own sample.
    pub samples: Vec<u32>,
    pub sample_ids: Names,
    /// For each row, its place in `variant_ids`.
    pub variants: Vec<u32>,
    pub variant_ids: Names,
    /// The rows with an error text, and that text.
    pub errors: Vec<(usize, String)>,
    /// By field; NaN where a row has no value, and only as long as its last value.
    columns: Vec<Vec<f64>>,
}

/// How late a paced step began.
pub fn wait_ms(due_ms: Option<f64>, start_ms: Option<f64>) -> f64 {
    due_ms.zip(start_ms).map_or(0.0, |(due_ms, start_ms)| (start_ms - due_ms).max(0.0))
}

impl Steps {
    pub fn push(&mut self, row: &Row) {
        let index = self.len();
        self.phases.push(row.phase);
        self.statuses.push(row.status);
        self.samples.push(if row.sample_id.is_empty() {
            index as u32
        } else {
            self.sample_ids.number(&row.sample_id)
        });
        self.variants.push(self.variant_ids.number(&row.variant_id));
        if !row.error.is_empty() {
            self.errors.push((index, row.error.clone()));
        }
        self.columns.resize_with(Field::COUNT, Vec::new);
        for (&field, column) in Field::ALL.iter().zip(&mut self.columns) {
            if let Some(value) = row.readings[field] {
                column.resize(index, f64::NAN);
                column.push(value);
            }
        }
    }

    /// Marks a row as failed, unless it is already.
    pub fn fail(&mut self, row: usize, status: Status, error: String) {
        if self.statuses[row] == Status::Ok {
            self.statuses[row] = status;
            self.errors.push((row, error));
        }
    }

    /// Forgets every row from `rows` on.
    pub fn truncate(&mut self, rows: usize) {
        self.phases.truncate(rows);
        self.statuses.truncate(rows);
        self.samples.truncate(rows);
        self.variants.truncate(rows);
        self.errors.retain(|(row, _)| *row < rows);
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub fn len(&self) -> usize {
        self.phases.len()
    }

    pub fn is_empty(&self) -> bool {
        self.phases.is_empty()
    }

    pub fn has_sample_ids(&self) -> bool {
        !self.sample_ids.names.is_empty()
    }

    pub fn sample_id(&self, row: usize) -> Option<&str> {
        self.sample_ids.names.get(self.samples[row] as usize).map(String::as_str)
    }

    pub fn variant_id(&self, row: usize) -> &str {
        &self.variant_ids.names[self.variants[row] as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.columns.get(field as usize).is_some_and(|column| !column.is_empty())
    }

    pub fn get(&self, field: Field, row: usize) -> Option<f64> {
        self.columns.get(field as usize)?.get(row).copied().filter(|value| !value.is_nan())
    }

    /// The step's latency, unless it failed: a failed step enters no latency figure.
    pub fn latency_ms(&self, row: usize) -> Option<f64> {
        self.get(Field::E2eMs, row).filter(|_| self.statuses[row] == Status::Ok)
    }
}

/// Everything that an analysis starts from.
#[derive(Clone, Debug, Default)]
pub struct Timings {
    pub steps: Steps,
    /// Absent for a table from elsewhere.
    pub manifest: Option<Manifest>,
    /// How the rows were read, where that is not obvious.
    pub notes: Vec<String>,
}
