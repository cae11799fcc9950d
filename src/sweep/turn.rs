//! A stretch of one run, measured in a process of its own.

use std::io::{BufRead, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vlaprof_engine::Progress;

use super::StopAt;
use crate::analysis::watched_s;
use crate::run::{self, RunStatus};
use crate::settings::Settings;
use crate::soak::{self, SoakOptions};
use crate::sweep;
use crate::text::secrets::scrub;

/// The hidden command that runs [`serve`].
pub const TURN_COMMAND: &str = "scenario-turn";

/// What one process is to do.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub settings: Settings,
    pub folder: PathBuf,
    pub stop_at: StopAt,
    pub soak: Option<SoakOptions>,
    pub wants_layers: bool,
}

/// Why a turn was not measured, in words.
pub enum TurnFailure {
    /// Another process was using its folder, so it never started.
    FolderInUse(String),
    CannotRun(String),
}

impl TurnFailure {
    pub fn reason(&self) -> &str {
        match self {
            Self::FolderInUse(reason) | Self::CannotRun(reason) => reason,
        }
    }
}

impl Turn {
    pub fn is_done(&self) -> bool {
        if self.soak.is_some() {
            return soak::finished(&self.folder).is_some();
        }
        let Ok(timings) = run::load_timings(&self.folder) else { return false };
        let Some(manifest) = &timings.manifest else { return false };
        let stored = &manifest.settings.workload;
        if manifest.status == RunStatus::Complete
            || (self.stop_at.until_settled && manifest.status == RunStatus::Settled)
        {
            return !self.wants_layers || manifest.layers.is_some();
        }
        // The last round ends the run, so it is done only when the run says so.
        let Some([_, end]) = self.stop_at.round.filter(|[_, end]| *end < stored.first_samples()) else {
            return false;
        };
        let steps = &timings.steps;
        let last_sample = (end - 1).to_string();
        let calls = steps
            .measured(0..steps.len())
            .into_iter()
            .filter(|&row| steps.sample_id(row) == Some(&last_sample));
        calls.count() >= stored.calls_per_sample()
            && (stored.samples.is_some() || watched_s(&timings) >= self.stop_at.watch_s)
    }

    /// The new process stops when its stdin closes, which also happens if this one is killed.
    pub fn take(&self, progress: &dyn Progress) -> Result<Option<TurnFailure>> {
        if !run::wait_until_free(&self.folder, progress) {
            let reason = format!("another process is still using {}", self.folder.display());
            return Ok((!progress.interrupted()).then_some(TurnFailure::FolderInUse(reason)));
        }
        if self.soak.is_some() {
            run::set_aside(&self.folder)?;
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(TURN_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().context("cannot start a process for the scenario")?;
        if let Some(stdin) = &mut child.stdin {
            // The flag is not stored with the settings, so it is sent separately.
            writeln!(stdin, "{}", serde_json::json!((self, self.settings.workload.leaves_out_cut_lengths)))?;
        }
        let stdout = child.stdout.take().context("the scenario's process has no output")?;
        let complaint = std::thread::spawn(move || std::io::read_to_string(stdout).unwrap_or_default());
        while !complaint.is_finished() && !progress.interrupted() {
            std::thread::sleep(Duration::from_millis(50));
        }
        let (status, complaint) = (child.wait()?, complaint.join().unwrap_or_default());
        if status.success() || progress.interrupted() {
            return Ok(None);
        }
        let reason = if complaint.is_empty() {
            format!("its process ended with {status}")
        } else {
            scrub(&complaint).into()
        };
        Ok(Some(TurnFailure::CannotRun(reason)))
    }
}

/// The other side of [`Turn::take`]. `stop` is called when stdin closes.
pub fn serve(progress: &dyn Progress, stop: fn()) -> Result<()> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let (Turn { mut settings, folder, stop_at, soak, wants_layers }, leaves_out_cut_lengths) =
        serde_json::from_str(&line)?;
    settings.workload.leaves_out_cut_lengths = leaves_out_cut_lengths;
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stop();
    });
    match soak {
        Some(plan) => soak::run(&settings, &folder, &plan, progress),
        None => {
            let extra = sweep::ExtraCalls { layers: wants_layers, diagnosis: false };
            sweep::run(&settings, &folder, true, stop_at, extra, progress).map(drop)
        }
    }
}
