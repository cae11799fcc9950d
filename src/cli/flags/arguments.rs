//! Each command's arguments.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Shapes;
use vlaprof_logs::TableOptions;
use vlaprof_verdict::ControlLoop;

use crate::analysis::link::LinkOptions;
use crate::compare::GateOptions;
use crate::compare::scenarios::ScenarioOptions;
use crate::estimate::EstimateOptions;
use crate::report::Look;
use crate::report::exports::CiFiles;
use crate::search::limit::SearchOptions;
use crate::search::tune::TuneOptions;
use crate::settings::{DEFAULT_SEED, Given, Layered, PolicySettings, RunOptions, Settings, VerdictSettings};
use crate::soak::SoakOptions;
use crate::sweep::SweepOptions;

/// What every measuring command takes, and its own options.
#[derive(Args)]
pub struct MeasureArgs<Own: CommandOptions> {
    /// A sweep file, whose keys are these flags; a flag overrides it
    #[arg(value_name = "SWEEP.toml")]
    pub sweep_file: Option<PathBuf>,
    #[command(flatten)]
    pub settings: Given<Settings>,
    /// Vary a setting, as in cameras=1,2,3 or param.NAME=A,B. With `run`, several of these and --lengths make a grid
    #[arg(long, value_name = "KEY=A,B,C", help_heading = "The workload")]
    pub sweep: Vec<String>,
    #[command(flatten)]
    pub options: Given<RunOptions>,
    #[command(flatten)]
    pub own: Given<Own>,
}

/// The options that only one of the measuring commands has.
pub trait CommandOptions: Layered {
    const COMMAND: &str;
    /// The keys that the measuring commands share, and that this one does not use.
    const UNUSED_KEYS: &[&str] = &[];
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct SweepOrScenarios {
    #[command(flatten)]
    #[serde(flatten)]
    pub sweep: SweepOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub scenarios: ScenarioOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub ci_files: CiFiles,
}

impl CommandOptions for SweepOrScenarios {
    const COMMAND: &str = "run";
}

impl CommandOptions for SoakOptions {
    const COMMAND: &str = "soak";
    const UNUSED_KEYS: &[&str] = &["resume", "repeats", "reference", "quantiles", "bootstrap"];
}

impl CommandOptions for SearchOptions {
    const COMMAND: &str = "limit";
    const UNUSED_KEYS: &[&str] = &["sweep", "reference"];
}

impl CommandOptions for TuneOptions {
    const COMMAND: &str = "tune";
}

/// What `report` and `check` read, and how they judge it.
#[derive(Args)]
pub struct SourceArgs {
    /// A run folder; a log in CSV, JSON, Parquet, .npy or plain text; a ROS 2 bag; a summary.json; or - for stdin
    pub path: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub table: TableOptions,
    #[command(flatten)]
    pub judge: Given<VerdictSettings>,
    #[command(flatten)]
    pub link: LinkOptions,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Where reports/ and plots/ go [default: the run folder, or NAME-report beside a file]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write Chrome trace events, for Perfetto [default: reports/trace.json]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub trace: Option<Option<PathBuf>>,
    /// Also write every call or tick as Parquet [default: reports/samples.parquet]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub parquet: Option<Option<PathBuf>>,
    /// Also write LaTeX tables (booktabs) that state their method, for a paper [default: reports/summary.tex]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub latex: Option<Option<PathBuf>>,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub ci_files: CiFiles,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    /// Run folders, timing tables, or folders of runs or of scenarios; the first is the baseline
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Where reports/ and plots/ go [default: runs/<time>-comparison, or the scenarios' folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub ci_files: CiFiles,
    /// Treat the runs as a history, in the order of their start times, and find where it changed
    #[arg(long, conflicts_with = "latex")]
    pub trend: bool,
    /// Also write LaTeX tables (booktabs) that state their method, for a paper [default: reports/comparison.tex]
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub latex: Option<Option<PathBuf>>,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub gate: GateOptions,
    #[command(flatten)]
    pub table: TableOptions,
    #[command(flatten)]
    pub judge: Given<VerdictSettings>,
}

#[derive(Args)]
pub struct EstimateArgs {
    /// A preset (see `vlaprof models`) or a checkpoint folder; for act and gr00t, only published times are shown
    #[arg(long)]
    pub model: String,
    #[command(flatten)]
    pub options: EstimateOptions,
    /// Where reports/ and plots/ go [default: runs/<time>-estimate]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten, next_help_heading = "The policy")]
    pub shapes: Shapes,
    #[command(flatten, next_help_heading = "The verdict")]
    pub control: ControlLoop,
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
    /// Predict each token after these token ids (say, from another precision) instead of the model's own; no times are
    /// printed
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub follow: Option<Vec<u32>>,
    /// The seed of weights and noise
    #[arg(long, default_value_t = DEFAULT_SEED)]
    pub seed: u64,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub policy: PolicySettings,
}

#[derive(Args)]
pub struct RecordArgs {
    /// The run folder [default: runs/<time>-<command>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The interpreter that has LeRobot [default: the command's own]
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// One of LeRobot's commands, or python with a script or -m MODULE, and its arguments
    #[arg(required = true, last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}
