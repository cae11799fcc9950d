//! A stretch of one run, measured in a process of its own.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vlaprof_engine::Progress;

use super::StopAt;
use super::baton::{self, Place};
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
    /// They may be secret, so they are given to the process and never stored.
    #[serde(skip)]
    pub variables: BTreeMap<String, String>,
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
            let samples = timings.steps.measured(0..timings.steps.len()).len() / stored.calls_per_sample();
            return samples >= self.stop_at.least_samples
                && (!self.wants_layers || manifest.layers.is_some());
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

    pub fn take(&self, progress: &dyn Progress) -> Result<Option<TurnFailure>> {
        match self.start(progress)? {
            Ok(mut process) => {
                process.next_wish(progress);
                process.failure(progress)
            }
            Err(failure) => Ok(Some(failure).filter(|_| !progress.interrupted())),
        }
    }

    pub fn start(&self, progress: &dyn Progress) -> Result<Result<Process, TurnFailure>> {
        if !run::wait_until_free(&self.folder, progress) {
            let reason = format!("another process is still using {}", self.folder.display());
            return Ok(Err(TurnFailure::FolderInUse(reason)));
        }
        if self.soak.is_some() {
            run::set_aside(&self.folder)?;
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(TURN_COMMAND).envs(&self.variables).stdin(Stdio::piped()).stdout(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().context("cannot start a process for the scenario")?;
        if let Some(stdin) = &mut child.stdin {
            // The flag is not stored with the settings, so it is sent separately.
            writeln!(stdin, "{}", serde_json::json!((self, self.settings.workload.leaves_out_cut_lengths)))?;
        }
        let stdout = BufReader::new(child.stdout.take().context("the scenario's process has no output")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Ok(Process { child, lines, complaint: Vec::new() }))
    }
}

/// A turn that has begun. It stops when its stdin closes, which also happens if this process is killed.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
    complaint: Vec<String>,
}

impl Process {
    pub fn allow_a_turn(&mut self) {
        // If it has died, waiting for its next wish finds that out.
        let _ = self.child.stdin.as_mut().map(|stdin| stdin.write_all(b"\n"));
    }

    /// Waits until it wants its next turn. `None` if it has ended, or the user has interrupted.
    pub fn next_wish(&mut self, progress: &dyn Progress) -> Option<Place> {
        while !progress.interrupted() {
            match self.lines.recv_timeout(Duration::from_millis(50)) {
                Ok(line) => match line.strip_prefix(baton::WANTS) {
                    Some(place) => return serde_json::from_str(place).ok(),
                    None => self.complaint.push(line),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        None
    }

    pub fn stop(mut self) {
        let _ = self.child.wait();
    }

    /// Stops it, and tells why it failed, if it did.
    pub fn failure(&mut self, progress: &dyn Progress) -> Result<Option<TurnFailure>> {
        let status = self.child.wait()?;
        if status.success() || progress.interrupted() {
            return Ok(None);
        }
        let reason = if self.complaint.is_empty() {
            format!("its process ended with {status}")
        } else {
            scrub(&self.complaint.join("\n")).into()
        };
        Ok(Some(TurnFailure::CannotRun(reason)))
    }
}

/// For a process whose parent shows the progress.
struct OnlyNotices<'a>(&'a dyn Progress);

impl Progress for OnlyNotices<'_> {
    fn notice(&self, message: &str) {
        self.0.notice(message);
    }

    fn interrupted(&self) -> bool {
        self.0.interrupted()
    }
}

/// The other side of [`Turn::start`]. `stop` is called when stdin closes.
pub fn serve(progress: &dyn Progress, stop: fn()) -> Result<()> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let (Turn { mut settings, folder, stop_at, soak, wants_layers, .. }, leaves_out_cut_lengths) =
        serde_json::from_str(&line)?;
    settings.workload.leaves_out_cut_lengths = leaves_out_cut_lengths;
    std::thread::spawn(move || {
        baton::listen();
        stop();
    });
    // In a log, the parent's one line for each round is enough.
    let is_quiet = stop_at.together.is_some() || !std::io::stderr().is_terminal();
    let progress = if is_quiet { &OnlyNotices(progress) } else { progress };
    match soak {
        Some(plan) => soak::run(&settings, &folder, &plan, progress),
        None => {
            let extra = sweep::ExtraCalls { layers: wants_layers, diagnosis: false, memory: true };
            sweep::run(&settings, &folder, true, stop_at, extra, progress).map(drop)
        }
    }
}
