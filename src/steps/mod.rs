//! The table of steps: one polars frame, from reading to reporting, with a description of each numeric column.

mod aggregate;
mod builder;
mod cadence;
mod column;
mod commands;
mod delay;
mod row;

use std::sync::Arc;

use polars::prelude::*;
use vlaprof_logs::Unread;

pub use self::aggregate::Groups;
pub use self::builder::{Numbers, StepsBuilder, correct_parents};
pub use self::cadence::{Cadence, Due, StepKind};
pub use self::column::{
    ColumnInfo, Field, NEW_INSTRUCTION_MS, PREFILL_WITHOUT_VISION_MS, Role, Unit, pieces_of_a_step,
    stage_label,
};
pub use self::commands::{CommandDimension, Commands, SentCommand};
pub use self::delay::ModelledLink;
pub use self::row::{MAX_NAMED_STAGES, Phase, Readings, Row, Status};
use crate::findings::Finding;
use crate::lerobot::LeRobotPolicy;
use crate::run::{Manifest, Recording};

/// A column's buffer. It is shared with the frame, and spares a downcast for each row that is read.
type Cells<T> = <T as PolarsDataType>::Array;

#[derive(Clone, Debug)]
pub struct Steps {
    /// `phase`, `status`, `sample`, `variant` and `episode` as numbers, and then `columns`.
    frame: DataFrame,
    columns: Vec<ColumnInfo>,
    /// A null in the frame is NaN here.
    numbers: Vec<Cells<Float64Type>>,
    place_of_field: [Option<usize>; Field::COUNT],
    phases: Cells<UInt8Type>,
    statuses: Cells<UInt8Type>,
    samples: Cells<UInt32Type>,
    variants: Cells<UInt32Type>,
    episodes: Cells<UInt32Type>,
    /// By sample number. Without ids, every row is its own sample.
    pub sample_ids: Arc<[Arc<str>]>,
    /// By variant number.
    pub variant_ids: Arc<[Arc<str>]>,
    /// The rows with an error text, and that text.
    pub errors: Vec<(usize, String)>,
    /// By row, what stands in for the process's peak memory in the variants' figures.
    pub own_peaks_mb: Option<Vec<f64>>,
}

impl Steps {
    pub fn len(&self) -> usize {
        self.frame.height()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The numeric columns that hold any value. Stages are in the order that they run in.
    pub fn columns(&self) -> &[ColumnInfo] {
        &self.columns
    }

    pub fn column(&self, name: &str) -> Option<&Float64Chunked> {
        self.frame.column(name).ok()?.f64().ok()
    }

    /// By row, with NaN for no value; empty if nothing measured it.
    pub fn values(&self, name: &str) -> &[f64] {
        let place = self.columns.iter().position(|column| column.name == name);
        place.map_or(&[], |place| self.numbers[place].values())
    }

    pub fn has(&self, field: Field) -> bool {
        self.place_of_field[field as usize].is_some()
    }

    pub fn get(&self, field: Field, row: usize) -> Option<f64> {
        let value = self.numbers[self.place_of_field[field as usize]?].values()[row];
        (!value.is_nan()).then_some(value)
    }

    pub fn phase(&self, row: usize) -> Phase {
        Phase::ALL[usize::from(self.phases.values()[row])]
    }

    pub fn status(&self, row: usize) -> Status {
        Status::ALL[usize::from(self.statuses.values()[row])]
    }

    pub fn sample(&self, row: usize) -> u32 {
        self.samples.values()[row]
    }

    pub fn variant(&self, row: usize) -> u32 {
        self.variants.values()[row]
    }

    pub fn episode(&self, row: usize) -> u32 {
        self.episodes.values()[row]
    }

    pub fn sample_id(&self, row: usize) -> Option<&str> {
        self.sample_ids.get(self.sample(row) as usize).map(|id| &**id)
    }

    pub fn variant_id(&self, row: usize) -> &str {
        &self.variant_ids[self.variant(row) as usize]
    }

    /// The step's latency, unless it failed: a failed step enters no latency figure.
    pub fn latency_ms(&self, row: usize) -> Option<f64> {
        self.get(Field::E2eMs, row).filter(|_| self.status(row) == Status::Ok)
    }

    /// All rows in the order they ran: by `step`, or by episode and `start_ms`, if that tells every row apart;
    /// else as listed.
    pub fn time_order(&self) -> Vec<usize> {
        let ordered_by = |key: &dyn Fn(usize) -> Option<(u32, f64)>| {
            let mut keyed = (0..self.len()).map(|row| Some((key(row)?, row))).collect::<Option<Vec<_>>>()?;
            keyed.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            keyed.is_sorted_by(|(a, _), (b, _)| a < b).then(|| keyed.iter().map(|&(_, row)| row).collect())
        };
        ordered_by(&|row| Some((0, self.get(Field::Step, row)?)))
            .or_else(|| ordered_by(&|row| Some((self.episode(row), self.get(Field::StartMs, row)?))))
            .unwrap_or_else(|| (0..self.len()).collect())
    }

    /// Those of `rows` that enter the figures.
    pub fn measured(&self, rows: impl IntoIterator<Item = usize>) -> Vec<usize> {
        rows.into_iter().filter(|&row| self.phase(row) == Phase::Measure).collect()
    }

    /// Makes the first `calls` in time a warm-up.
    pub fn mark_warm_up(&mut self, calls: usize) -> PolarsResult<()> {
        let mut phases = self.phases.values().as_slice().to_vec();
        for row in self.time_order().into_iter().take(calls) {
            phases[row] = Phase::Warmup as u8;
        }
        let phases = UInt8Chunked::from_vec("phase".into(), phases);
        self.phases = phases.downcast_as_array().clone();
        self.frame.with_column(phases.into_column()).map(drop)
    }
}

/// Everything that an analysis starts from.
#[derive(Clone, Debug)]
pub struct Timings {
    pub steps: Steps,
    pub cadence: Cadence,
    /// Each variant has a clock of its own, as with `--by`.
    pub has_streams: bool,
    /// Absent for a table from elsewhere.
    pub manifest: Option<Manifest>,
    /// How the rows were read, where that is not obvious.
    pub notes: Vec<String>,
    /// What reading them showed that withholds a pass.
    pub findings: Vec<Finding>,
    /// What reading them left unexplained.
    pub unread: Vec<Unread>,
    /// The step that a log's timestamps are rounded to.
    pub clock_resolution_ms: f64,
    /// What `--explain` prints.
    pub explanation: String,
    /// Its time is in the steps.
    pub modelled_link: Option<ModelledLink>,
    /// What a recorded loop sent to its robot.
    pub commands: Commands,
}

impl Timings {
    pub fn new(steps: Steps, cadence: Cadence) -> Self {
        Self {
            steps,
            cadence,
            has_streams: false,
            manifest: None,
            notes: Vec::new(),
            findings: Vec::new(),
            unread: Vec::new(),
            clock_resolution_ms: 0.0,
            explanation: String::new(),
            modelled_link: None,
            commands: Commands::default(),
        }
    }

    pub fn lerobot(&self) -> Option<&LeRobotPolicy> {
        self.manifest.as_ref()?.policy.lerobot.as_ref()
    }

    /// What the Python package noted of a live loop.
    pub fn recording(&self) -> Option<&Recording> {
        self.manifest.as_ref()?.recording.as_ref()
    }
}
