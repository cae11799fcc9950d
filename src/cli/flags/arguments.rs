//! Each command's arguments.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::settings::{Control, JudgeFlags, PolicyFlags, WorkloadFlags};
use crate::import::{TableOptions, TimeUnit};
use crate::schema::Span;
use crate::text::number::{parse_finite, parse_share};

/// What every measuring command takes.
#[derive(Args)]
pub struct MeasureArgs {
    /// A sweep file, whose keys are these flags; a flag overrides it
    #[arg(value_name = "SWEEP.toml")]
    pub sweep_file: Option<PathBuf>,
    #[command(flatten)]
    pub policy: PolicyFlags,
    #[command(flatten)]
    pub workload: WorkloadFlags,
    #[command(flatten)]
    pub judge: JudgeFlags,
    #[command(flatten)]
    pub control: Control,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub measure: MeasureArgs,
    #[command(flatten)]
    pub scenarios: ScenarioFlags,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Scenarios")]
pub struct ScenarioFlags {
    /// Run only this scenario of the sweep file; `compare` joins the shares
    #[arg(long, value_name = "NAME")]
    only: Option<Vec<String>>,
    /// How many turns the scenarios take [default: 4]
    #[arg(long, value_name = "N")]
    rounds: Option<usize>,
    /// The length of the scenarios that are soaks
    #[arg(long, value_name = "SPAN")]
    duration: Option<Span>,
    #[command(flatten)]
    #[serde(flatten)]
    gate: GateFlags,
}

#[derive(Args, Serialize)]
pub struct GateFlags {
    /// Exit with 1 if a run is shown to be slower than its baseline by more than this, as in 5%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub fail_if_slower: Option<f64>,
    /// How far apart two steady runs of the same thing may be, where they did not take turns [default: 10%]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub noise_floor: Option<f64>,
}

#[derive(Args)]
pub struct LimitArgs {
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub measure: MeasureArgs,
}

#[derive(Args, Serialize)]
pub struct SearchFlags {
    /// The search stops before it would take more steps than this [default: 3000]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// The search stops once it is this many tokens wide [default: 1]
    #[arg(long, value_name = "TOKENS")]
    resolution: Option<u32>,
}

#[derive(Args)]
pub struct SoakArgs {
    #[command(flatten)]
    pub soak: SoakFlags,
    #[command(flatten)]
    pub measure: MeasureArgs,
}

#[derive(Args, Serialize)]
pub struct SoakFlags {
    /// How long to drive the policy [default: 10m]
    #[arg(long, value_name = "SPAN")]
    duration: Option<Span>,
    /// Stop, with a report, before the host's available memory falls below this [default: 512]
    #[arg(long, value_name = "MIB", value_parser = parse_finite)]
    min_free_memory_mb: Option<f64>,
}

/// What `report` and `check` read, and how they judge it.
#[derive(Args)]
pub struct SourceArgs {
    /// A run folder; a table in CSV, TSV, JSON Lines, JSON or Parquet; or a summary.json
    pub path: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub table: TableFlags,
    #[command(flatten)]
    pub judge: JudgeFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Timing tables")]
pub struct TableFlags {
    /// Read one of our columns from one of yours; with nothing after `=`, leave it unread
    #[arg(long, value_name = "OURS=YOURS", value_delimiter = ',', value_parser = mapping)]
    map: Vec<(String, String)>,
    /// The unit of time columns whose names state none
    #[arg(long, ignore_case = true)]
    unit: Option<TimeUnit>,
    /// The key, or dotted path, of the array of calls inside a JSON file
    #[arg(long, value_name = "KEY")]
    records: Option<String>,
}

impl TableFlags {
    pub fn options(&self) -> TableOptions {
        TableOptions { map: self.map.clone(), unit: self.unit, records: self.records.clone() }
    }
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(ours, theirs)| (ours.trim().into(), theirs.trim().into()))
        .ok_or("write it like e2e_ms=t_total_s")
}

#[derive(Args)]
pub struct ReportArgs {
    /// Where reports/ and plots/ go [default: the run folder, or NAME-report beside a file]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write Chrome trace events, for Perfetto [default: reports/trace.json]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub trace: Option<Option<PathBuf>>,
    /// Also write the steps as Parquet [default: reports/samples.parquet]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub parquet: Option<Option<PathBuf>>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Also write a JUnit file, with a test case for each variant
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    /// Run folders, timing tables or folders of scenarios; the first is the baseline
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Where reports/ and plots/ go [default: runs/<time>-comparison, or the scenarios' folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub gate: GateFlags,
    #[command(flatten)]
    pub table: TableFlags,
    #[command(flatten)]
    pub judge: JudgeFlags,
}

#[derive(Args)]
pub struct ActArgs {
    /// A camera frame; repeat it in the model's camera order [default: an embedded frame]
    #[arg(long = "image", value_name = "FILE")]
    pub images: Vec<PathBuf>,
    /// The task, in words [default: an embedded one]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub instruction: Option<String>,
    /// The robot's state, as in --state=-0.1,0.2 [default: zeros]
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', allow_hyphen_values = true)]
    pub state: Option<Vec<f32>>,
    /// The starting noise of a flow model, as a JSON array of rows [default: drawn by --seed]
    #[arg(long, value_name = "FILE.json")]
    pub noise: Option<PathBuf>,
    /// The seed of weights and noise [default: 7]
    #[arg(long)]
    pub seed: Option<u64>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub policy: PolicyFlags,
}
