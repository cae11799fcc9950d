//! Flags and sweep files to a study, and its result to the terminal and an exit status.

mod commands;
mod console;
mod flags;
mod request;

use std::process::ExitCode;

use clap::Parser;
use vlaprof_engine::Progress;
use vlaprof_verdict::Verdict;

use self::console::Console;
use self::flags::Cli;
use crate::text::secrets::scrub;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Fail = 1,
    Error = 2,
    Inconclusive = 3,
    Interrupted = 130,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Done,
            Verdict::Fail => Self::Fail,
            Verdict::Inconclusive => Self::Inconclusive,
        }
    }
}

/// Runs the `vlaprof` command with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, verbose } = Cli::parse();
    let console = Console::new(verbose);
    let exit = commands::dispatch(command, &console).unwrap_or_else(|error| {
        console.finish();
        console.notice(&scrub(&format!("error: {error:#}")));
        Exit::Error
    });
    ExitCode::from(if console.interrupted() { Exit::Interrupted } else { exit } as u8)
}
