//! What only a recorded loop has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::findings::Cause;

/// Something that stops a loop's thread wherever it is. Its time is also in whatever stage it stopped.
pub struct Interruption {
    /// It stands in for a stage in `stage_behind_misses`.
    pub stage: &'static str,
    pub in_tick_column: &'static str,
    /// The time since the tick before.
    pub before_tick_column: &'static str,
}

pub const GARBAGE_COLLECTION: Interruption =
    Interruption { stage: "gc", in_tick_column: "gc_ms", before_tick_column: "gc_between_ticks_ms" };
pub const CPU_WAIT: Interruption = Interruption {
    stage: "cpu_wait",
    in_tick_column: "cpu_wait_ms",
    before_tick_column: "cpu_wait_between_ticks_ms",
};

/// The age of a tick's oldest frame. Each camera has a column too, whose name ends in this.
pub const FRAME_AGE_MS: &str = "frame_age_ms";
/// The end of a camera's other column, which only a tick with a new frame has: the time since the frame before.
pub const FRAME_INTERVAL_MS: &str = "frame_interval_ms";
pub const ACTION_AGE_MS: &str = "action_age_ms";

impl Interruption {
    pub fn has_column(&self, name: &str) -> bool {
        name == self.in_tick_column || name == self.before_tick_column
    }
}

/// What marks a run folder as a live loop's, written by the Python package.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    /// How long no tick had ended when the recording did, unless the loop was pausing on purpose.
    pub silent_at_end_ms: f64,
    /// That silence is a tick that never ended, and not other work after the loop.
    #[serde(default)]
    pub ends_in_a_tick: bool,
    /// Without this, a column of that name is a stage of the user's.
    #[serde(default)]
    pub has_cpu_wait: bool,
    /// The same for the columns of ages.
    #[serde(default)]
    pub has_ages: bool,
    /// Why the time of a frame or an observation could not be read, as a clause.
    pub age_fault: Option<String>,
    /// LeRobot's robot has no cameras that tell when they took their frames, or not only such cameras.
    #[serde(default)]
    pub hides_frame_ages: bool,
    /// While the loop waited for a core; the busiest first.
    #[serde(default)]
    pub busy_processes: Vec<BusyProcess>,
    /// Without this, a `commands.csv` in the folder is not vlaprof's.
    #[serde(default)]
    pub has_commands: bool,
    /// Why no more commands were recorded, as a clause.
    pub commands_fault: Option<String>,
    /// Those that only the recorder can see.
    #[serde(default)]
    pub causes: Vec<Cause>,
    #[serde(default)]
    pub compiled_stages: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BusyProcess {
    pub name: String,
    pub pid: u32,
    pub cores: f64,
}

impl Recording {
    pub fn is_part_of_a_tick(&self, column: &str) -> bool {
        let is_interruption =
            GARBAGE_COLLECTION.has_column(column) || (self.has_cpu_wait && CPU_WAIT.has_column(column));
        !is_interruption
            && !self.is_an_age(column)
            && !column.ends_with("_background_ms")
            && !column.ends_with("_between_ticks_ms")
    }

    pub fn is_an_age(&self, column: &str) -> bool {
        self.has_ages
            && [FRAME_AGE_MS, FRAME_INTERVAL_MS, ACTION_AGE_MS].iter().any(|end| column.ends_with(end))
    }

    /// The silence at its end, if that is longer than a loop takes to wind up.
    pub fn hang_ms(&self, period_ms: f64) -> Option<f64> {
        const MOST_SILENCE_MS: f64 = 1000.0;
        const MOST_SILENT_PERIODS: f64 = 3.0;
        Some(self.silent_at_end_ms).filter(|&ms| ms > MOST_SILENCE_MS.max(MOST_SILENT_PERIODS * period_ms))
    }
}
