//! One step, as it is measured or read.

use std::ops::{Index, IndexMut};

use anyhow::{Result, ensure};

use super::{Field, Role};

/// Of one run.
pub const MAX_NAMED_STAGES: usize = 64;
const MAX_STAGE_NAME_CHARS: usize = 100;

/// A step's numbers. What was not measured is `None`, never 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings {
    fields: [Option<f64>; Field::COUNT],
    /// The stages that are not built in, by the names of their columns.
    pub named_stages_ms: Vec<(String, f64)>,
}

impl Default for Readings {
    fn default() -> Self {
        Self { fields: [None; Field::COUNT], named_stages_ms: Vec::new() }
    }
}

impl Readings {
    /// Counts `ms` towards the stage of any name. A built-in part, such as `vision`, counts towards its stage too.
    pub fn add_to_stage(&mut self, name: &str, ms: f64) -> Result<()> {
        let column = format!("{name}_ms");
        if let Some(field) = Field::named(&column) {
            ensure!(
                matches!(field.role(), Role::Stage | Role::Part),
                "{name:?} cannot name a stage, since {column} means something else; choose another name"
            );
            let parent = field.parent().filter(|&parent| parent != Field::E2eMs);
            for field in [field].into_iter().chain(parent) {
                *self[field].get_or_insert(0.0) += ms;
            }
        } else if let Some((_, total_ms)) =
            self.named_stages_ms.iter_mut().find(|(known, _)| *known == column)
        {
            *total_ms += ms;
        } else {
            ensure!(
                (1..=MAX_STAGE_NAME_CHARS).contains(&name.chars().count())
                    && !name.contains(char::is_control),
                "a stage's name must be one line of 1 to {MAX_STAGE_NAME_CHARS} characters"
            );
            self.named_stages_ms.push((column, ms));
        }
        Ok(())
    }

    /// The sum of the stages that were measured.
    pub fn stage_total_ms(&self) -> Option<f64> {
        let stages = Field::ALL
            .iter()
            .filter(|field| field.role() == Role::Stage && field.parent() == Some(Field::E2eMs));
        let built_in = stages.filter_map(|&field| self[field]);
        built_in.chain(self.named_stages_ms.iter().map(|(_, ms)| *ms)).reduce(|a, b| a + b)
    }

    /// Memory is in MiB.
    pub fn set_mb(&mut self, field: Field, bytes: u64) {
        self[field] = Some(bytes as f64 / f64::from(1 << 20));
    }

    /// Takes over every number that `other` has.
    pub fn overlay(&mut self, other: &Readings) {
        for (own, theirs) in self.fields.iter_mut().zip(other.fields) {
            *own = theirs.or(*own);
        }
        self.named_stages_ms.extend_from_slice(&other.named_stages_ms);
    }
}

impl Index<Field> for Readings {
    type Output = Option<f64>;

    fn index(&self, field: Field) -> &Option<f64> {
        &self.fields[field as usize]
    }
}

impl IndexMut<Field> for Readings {
    fn index_mut(&mut self, field: Field) -> &mut Option<f64> {
        &mut self.fields[field as usize]
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::AsRefStr, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Warmup,
    #[default]
    Measure,
    /// A call after the pause that the robot would leave. It enters no latency figure.
    Paced,
}

impl Phase {
    /// By discriminant.
    pub const ALL: [Self; 3] = [Self::Warmup, Self::Measure, Self::Paced];
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::AsRefStr, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Error,
    Timeout,
}

impl Status {
    /// By discriminant.
    pub const ALL: [Self; 3] = [Self::Ok, Self::Error, Self::Timeout];
}

/// One step. A table from elsewhere may name no sample or variant.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub phase: Phase,
    pub status: Status,
    pub error: String,
    pub sample_id: String,
    pub variant_id: String,
    /// Steps of different episodes have no gap between them.
    pub episode: u32,
    pub readings: Readings,
}
