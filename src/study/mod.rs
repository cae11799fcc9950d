//! Whole jobs: workload, measurement, run folder, analysis, report. Nothing here knows of a terminal.

pub mod act;
pub mod clients;
pub mod compare;
mod defaults;
mod driver;
pub mod forecast;
mod layers;
pub mod review;
mod same_code;
pub mod scenarios;
pub mod search;
mod session;
pub mod soak;
mod stepper;
pub mod sweep;
pub mod turn;

use std::path::PathBuf;
use std::time::SystemTime;

pub use self::driver::StopAt;
pub use self::session::Session;

/// Marks an error after which the job can be resumed. Only the command knows how, so it adds that advice.
#[derive(Debug)]
pub struct Stopped(pub String);

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// `runs/<time>-<name>`, with a number added if that is taken.
pub fn default_folder(name: &str) -> PathBuf {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    let last_part = name
        .split('?')
        .next()
        .unwrap_or(name)
        .trim_end_matches('/')
        .rsplit(['/', '\\', '@'])
        .next()
        .unwrap_or(name);
    let stem = format!("runs/{time}-{}", crate::text::escape::file_name(last_part));
    let numbered =
        (1..).map(|copy| PathBuf::from(if copy == 1 { stem.clone() } else { format!("{stem}-{copy}") }));
    numbered.into_iter().find(|folder| !folder.exists()).unwrap_or_default()
}
