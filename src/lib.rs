//! Measures whether a vision-language-action policy meets a control rate, and where its time goes.
//!
//! Most people use the `vlaprof` command. This library does the same for a policy written in Rust: implement
//! [`Policy`], and call [`profile`].
//!
//! ```no_run
#![doc = include_str!("../examples/own_policy.rs")]
//! ```

mod act;
mod analysis;
mod api;
mod cli;
mod compare;
mod estimate;
mod findings;
mod import;
mod lerobot;
mod measure;
mod policy;
mod python_package;
mod report;
mod review;
mod run;
mod search;
mod settings;
mod soak;
mod steps;
mod sweep;
mod sweep_file;
mod threads;
mod workload;

pub use api::{Error, Image, Policy, Report, Step, profile};
pub use cli::main;
pub use vlaprof_engine::Stage;
use vlaprof_text::{self as text, panics};
pub use vlaprof_verdict::Verdict;

/// What this package's own benchmarks and tests need. It is not part of the API, and may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use vlaprof_engine::Silent;
    pub use vlaprof_seeds::stream;
    pub use vlaprof_verdict::ControlLoop;

    pub use crate::analysis::{Depth, Summary, analyse};
    pub use crate::compare::{CompareOptions, GateOptions, Side, compare};
    pub use crate::findings::WarningCode;
    pub use crate::review::review;
    pub use crate::run::load_timings;
    pub use crate::settings::{Given, Layered, VerdictSettings};
    pub use crate::soak::figures::analyse_soak;
    pub use crate::steps::{Cadence, Field, Phase, Row, Status, StepsBuilder, Timings};
    pub use vlaprof_verdict::watch::{PACED_CALLS, SoFar, WATCH_S, Watch};
}

/// For the pages of the manual that are generated from the program.
#[cfg(test)]
fn assert_page_is_current(page: &str, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    if std::env::var_os("VLAPROF_TEST_UPDATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "{page} is out of date; its first lines say how to write it"
    );
}
