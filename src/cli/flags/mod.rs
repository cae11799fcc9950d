//! The commands and their arguments.

mod arguments;
#[cfg(test)]
mod reference;
mod short_help;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

pub use self::arguments::{
    ActArgs, CheckArgs, CommandOptions, CompareArgs, EstimateArgs, MeasureArgs, RecordArgs, ReportArgs,
    SourceArgs, SweepOrScenarios,
};
use self::short_help::arrange_help;
use crate::search::limit::SearchOptions;
use crate::search::tune::TuneOptions;
use crate::soak::SoakOptions;

/// Tells whether a vision-language-action policy meets a control rate on this hardware, and if not, why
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
    /// Print every table and every warning
    #[arg(long, global = true, display_order = 100)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure a sweep, then analyse and plot it
    #[command(
        allow_negative_numbers = true,
        mut_args = arrange_help::<SweepOrScenarios>,
        after_help = "\
Examples:
  vlaprof run
  vlaprof run --model HuggingFaceTB/SmolVLM-256M-Instruct --images frames/ --lengths 16,64,128
  vlaprof run --model smolvla --weights seeded --sweep cameras=1,2,3 --mode async
  vlaprof run --model smolvla --weights seeded --until-settled --layers
  vlaprof run --resume --out runs/mine"
    )]
    Run(MeasureArgs<SweepOrScenarios>),

    /// Rebuild the reports and plots of a run folder, a timing table or a summary.json
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof report runs/mine --target-hz 30
  vlaprof report runs/mine --latex --bare --out paper/
  vlaprof report log.json --records raw --map e2e_ms=t_total_s --out report/"
    )]
    Report(ReportArgs),

    /// Say whether a run or a log meets the control rate; exit with 0 (pass), 1 (fail) or 3 (inconclusive)
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof check runs/mine --target-hz 30 --mode async --chunk 50
  vlaprof check latencies.csv --unit s --json"
    )]
    Check(CheckArgs),

    /// Find the longest instruction within --lengths, or the most --clients, at which the rate is met
    #[command(
        allow_negative_numbers = true,
        mut_args = arrange_help::<SearchOptions>,
        after_help = "\
Examples:
  vlaprof limit --target-hz 40 --lengths 8,1024
  vlaprof limit --model python:policy.py --resolution 8 --max-steps 1500
  vlaprof limit --model openpi:ws://localhost:8000 --clients 1,16
  vlaprof limit --resume --out runs/limit --max-steps 6000"
    )]
    Limit(MeasureArgs<SearchOptions>),

    /// Find the set-up that meets the rate and is nearest to the one you prefer; the exit status is as for `check`
    #[command(
        allow_negative_numbers = true,
        mut_args = arrange_help::<TuneOptions>,
        after_help = "\
Examples:
  vlaprof tune --model smolvla --mode async --target-hz 30 --try denoise-steps=10,5,2 --try cameras=3,2
  vlaprof tune --resume --out runs/tuning"
    )]
    Tune(MeasureArgs<TuneOptions>),

    /// Compare runs with the first one, sample by sample, and rank them
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof compare runs/before runs/after --fail-if-slower 5%
  vlaprof compare runs/precision --latex --bare --out paper
  vlaprof compare nightly --trend --comment comment.md"
    )]
    Compare(CompareArgs),

    /// Call a policy at its control rate for a long time; the exit status is as for `check`
    #[command(
        allow_negative_numbers = true,
        mut_args = arrange_help::<SoakOptions>,
        after_help = "\
Examples:
  vlaprof soak --duration 10m
  vlaprof soak --model openpi:ws://localhost:8000 --target-hz 50 --mode async --chunk 50 --duration 1h
  vlaprof soak --model openpi:ws://localhost:8000 --clients 4"
    )]
    Soak(MeasureArgs<SoakOptions>),

    /// Record the control loop of a LeRobot command without changing its code, and report on it
    #[command(after_help = "\
Examples:
  vlaprof record --out runs/loop -- lerobot-rollout --robot.type=so101_follower --policy.path=my/policy
  vlaprof record -- python my_rollout.py

It exits as the command does. For a loop of your own, see `vlaprof.record` in the Python package")]
    Record(RecordArgs),

    /// Estimate which devices are fast enough, and whether a latency is normal; it needs no weights and no GPU
    #[command(
        allow_negative_numbers = true,
        after_help = "\
Examples:
  vlaprof estimate --model pi05 --cameras 2 --target-hz 30 --mode lerobot
  vlaprof estimate --model smolvla --on 'orin nano super' --measured-ms 900
  vlaprof estimate --model pi0 --peak-tflops 60 --memory-gbps 450 --memory-gb 16

It measures nothing, so it exits with 0 whatever the outlook"
    )]
    Estimate(Box<EstimateArgs>),

    /// Make one call, and print its token ids, tokens, actions and stage times
    #[command(after_help = "\
Examples:
  vlaprof act --instruction 'pick up the cup'
  vlaprof act --model ./openvla-7b --precision bf16 --image frame.png --unnorm-key bridge_orig")]
    Act(Box<ActArgs>),

    /// List the presets, with the memory that each needs and whether it fits
    #[command(after_help = "Examples:\n  vlaprof models\n  vlaprof models --device cuda --json")]
    Models {
        /// The device whose free memory decides whether a preset fits
        #[arg(long, default_value = "cpu")]
        device: String,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },

    /// List the devices that work, and why the others do not
    #[command(after_help = "Examples:\n  vlaprof devices\n  vlaprof devices --check --json")]
    Devices {
        /// Compare every kernel of each GPU with the CPU's; exit 1 if one is wrong, and 3 with no GPU
        #[arg(long)]
        check: bool,
        /// Check only small sizes, and leave out those of the real models
        #[arg(long, requires = "check")]
        small: bool,
        /// Only this device, such as cuda:1
        #[arg(long)]
        device: Option<String>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },

    /// Write a commented sweep file to start from
    #[command(after_help = "Examples:\n  vlaprof init\n  vlaprof init my-robot.toml")]
    Init {
        /// The file to write; an existing file is never overwritten
        #[arg(default_value = "sweep.toml")]
        file: PathBuf,
    },

    /// Print the JSON Schema of summary.json or of sweep files
    #[command(after_help = "Examples:\n  vlaprof schema summary\n  vlaprof schema sweep > sweep.schema.json")]
    Schema { kind: SchemaKind },

    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(vlaprof completions bash)\n  vlaprof completions zsh > \
             ~/.zfunc/_vlaprof")]
    Completions { shell: clap_complete::Shell },

    #[command(name = crate::sweep::turn::TURN_COMMAND, hide = true)]
    ScenarioTurn,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaKind {
    Summary,
    Sweep,
}
