//! Measures whether a vision-language-action policy meets a control rate, and where its time goes.
//!
//! Most people use the `vlaprof` command. This library does the same for a policy written in Rust: implement
//! [`Policy`], and call [`profile`].
//!
//! ```no_run
#![doc = include_str!("../examples/own_policy.rs")]
//! ```

mod analysis;
mod api;
mod cli;
mod estimate;
mod import;
mod judge;
mod measure;
mod policy;
mod python_package;
mod report;
mod run;
mod schema;
mod stats;
mod steps;
mod study;
mod sweep_file;
mod threads;
mod workload;

pub use api::{Error, Image, Policy, Report, Step, profile};
pub use cli::main;
pub use schema::Verdict;
pub use vlaprof_engine::Stage;
use vlaprof_text::{self as text, panics};

/// What this package's own benchmarks need. It is not part of the API, and may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::{CompareOptions, Depth, Side, analyse, analyse_soak, compare};
    pub use crate::judge::watch::{SoFar, WATCH_S};
    pub use crate::run::load_timings;
    pub use crate::schema::{
        Field, Layered, PACED_CALLS, Phase, Row, Status, Summary, VerdictSettings, WarningCode, Watch,
    };
    pub use crate::steps::{Cadence, StepsBuilder, Timings};
    pub use crate::study::review::review;
    pub use vlaprof_engine::Silent;
    pub use vlaprof_seeds::stream;
}
