//! Tells whether a vision-language-action policy holds a control rate, and what breaks it.
//!
//! The commands, flags, exit codes and files are the stable interface; `docs/architecture.md` maps the code.

mod analysis;
mod cli;
mod engine;
mod measure;
mod net;
mod panics;
mod policy;
mod report;
mod run;
mod schema;
mod seeds;
mod stats;
mod study;
mod text;
mod workload;

pub use cli::main;

/// What this package's own benchmarks need. It is not part of the API and may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::analysis::analyse;
    pub use crate::measure::{Harness, schedule};
    pub use crate::policy::Policy;
    pub use crate::run::{RunWriter, load_timings};
    pub use crate::schema::*;
    pub use crate::seeds::stream;
    pub use crate::workload::{Inputs, Workload};
}
