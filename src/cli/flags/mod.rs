//! The commands and their arguments.

mod settings;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use self::settings::{Control, JudgeFlags, PolicyFlags, WorkloadFlags, overrides, share};
use crate::run::{TableOptions, TimeUnit};

/// Tells whether a vision-language-action policy holds a control rate on this hardware, and what breaks it
#[derive(Parser)]
#[command(
    name = "vlaprof",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  vlaprof run                          the default sweep, offline
  vlaprof run --model python:policy.py your own policy
  vlaprof check latencies.csv          a verdict on times that you logged

Exit status: 0 done or pass, 1 fail, 2 bad usage or error, 3 inconclusive, 130 interrupted"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure a sweep, then analyse and plot it
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof run
  vlaprof run --model HuggingFaceTB/SmolVLM-256M-Instruct --images frames/ --lengths 16,64,128
  vlaprof run --model smolvla --weights seeded --sweep cameras=1,2,3 --mode async --chunk 50
  vlaprof run --resume --out runs/mine"
    )]
    Run(RunArgs),

    /// Rebuild the reports and plots of a run folder, a timing table or a summary.json
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof report runs/mine --target-hz 30
  vlaprof report log.json --records raw --map e2e_ms=t_total_s --out report/"
    )]
    Report(ReportArgs),

    /// Give the control-loop verdict, as an exit status too: 0 pass, 1 fail, 3 inconclusive
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof check runs/mine --target-hz 30 --mode async --chunk 50
  vlaprof check latencies.csv --unit s --json"
    )]
    Check(CheckArgs),

    /// Find the longest instruction that holds the rate, between the ends of --lengths
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof limit --target-hz 40 --lengths 8,1024
  vlaprof limit --model python:policy.py --resolution 8 --max-steps 1500"
    )]
    Limit(LimitArgs),

    /// Take one step, and print its ids, tokens, actions and stage times
    #[command(after_help = "\
Examples:
  vlaprof act --instruction 'pick up the cup'
  vlaprof act --model ./openvla-7b --precision bf16 --image frame.png --unnorm-key bridge_orig")]
    Act(ActArgs),

    /// List the presets, with the memory that each needs and whether it fits
    #[command(after_help = "Examples:\n  vlaprof models\n  vlaprof models --device cuda --json")]
    Models {
        /// The device whose free memory counts
        #[arg(long, default_value = "cpu")]
        device: String,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },

    /// List the devices that work, and why the others do not
    #[command(after_help = "Examples:\n  vlaprof devices\n  vlaprof devices --json")]
    Devices {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
}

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
}

#[derive(Args)]
pub struct LimitArgs {
    /// The search stops before it would take more steps than this [default: 3000]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<usize>,
    /// The search stops once it is this many tokens wide [default: 1]
    #[arg(long, value_name = "TOKENS")]
    pub resolution: Option<u32>,
    #[command(flatten)]
    pub measure: MeasureArgs,
}

/// What `report` and `check` read, and how they judge it.
#[derive(Args)]
pub struct SourceArgs {
    /// A run folder; a table in CSV, TSV, JSON Lines, JSON or Parquet; or a summary.json
    pub path: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Read one of our columns from one of yours; with nothing after `=`, leave it unread
    #[arg(long, value_name = "OURS=YOURS", value_delimiter = ',', value_parser = mapping, help_heading = "Timing tables")]
    map: Vec<(String, String)>,
    /// The unit of time columns whose names state none
    #[arg(long, ignore_case = true, help_heading = "Timing tables")]
    unit: Option<TimeUnit>,
    /// The key, or dotted path, of the array of calls inside a JSON file
    #[arg(long, value_name = "KEY", help_heading = "Timing tables")]
    records: Option<String>,
    #[command(flatten)]
    pub judge: JudgeFlags,
}

impl SourceArgs {
    pub fn table_options(&self) -> TableOptions {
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
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub source: SourceArgs,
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
