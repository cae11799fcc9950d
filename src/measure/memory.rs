//! The peak resident memory of one step, from Linux's high-water mark. Elsewhere it is not measured.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::policy::Location;

/// Of the process that holds the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResidentMemory {
    pub before_load_mb: Option<f64>,
    pub after_load_mb: Option<f64>,
    pub after_run_mb: Option<f64>,
}

pub struct PeakMemory {
    status: File,
    clear_refs: File,
    is_reset: bool,
}

impl PeakMemory {
    pub fn of(location: Location) -> Option<Self> {
        let process = process_folder(location)?;
        let clear_refs = OpenOptions::new().write(true).open(format!("{process}/clear_refs")).ok()?;
        Some(Self { status: File::open(format!("{process}/status")).ok()?, clear_refs, is_reset: false })
    }

    /// Lowers the mark to what is resident now.
    pub fn reset(&mut self) {
        self.is_reset = self.clear_refs.write_all(b"5").is_ok();
    }

    /// `None` without a reset, since the mark would be that of the whole process's life.
    pub fn read_mb(&mut self) -> Option<f64> {
        let mut buffer = [0; 4096];
        let length = self
            .status
            .rewind()
            .and_then(|()| self.status.read(&mut buffer))
            .ok()
            .filter(|_| self.is_reset)?;
        figure_mb(std::str::from_utf8(&buffer[..length]).ok()?, "VmHWM:")
    }
}

/// What is resident now.
pub fn resident_mb(location: Location) -> Option<f64> {
    figure_mb(&std::fs::read_to_string(format!("{}/status", process_folder(location)?)).ok()?, "VmRSS:")
}

fn process_folder(location: Location) -> Option<String> {
    match location {
        Location::ThisProcess => Some("/proc/self".into()),
        Location::Child(pid) => Some(format!("/proc/{pid}")),
        Location::Server => None,
    }
}

fn figure_mb(status: &str, label: &str) -> Option<f64> {
    Some(status.split_once(label)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
