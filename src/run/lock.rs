//! Keeps one run from overwriting another.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vlaprof_engine::Progress;

use super::folder::{Folder, OUTPUTS, Resumable, VARIANTS};
use super::in_flight::IN_FLIGHT;
use super::resources::RESOURCES;
use super::samples::SAMPLES;
use super::unmeasured;

const LOCK: &str = ".lock";
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The sole right to write one folder. The system releases it when the process ends, however it ends.
pub struct FolderLock {
    folder: PathBuf,
    _file: File,
    /// Whether the folder and the lock's file were there before.
    had_folder: bool,
    had_file: bool,
}

impl FolderLock {
    /// Locks a folder for a new run, or for the command that is `resuming` what it holds.
    pub fn take(folder: &Path, resuming: Option<Resumable>) -> Result<Self> {
        let shown = folder.display();
        let cannot_write = || format!("cannot write to {shown}; choose another --out");
        let (had_folder, had_file) = (folder.exists(), folder.join(LOCK).exists());
        fs::create_dir_all(folder).with_context(cannot_write)?;
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(folder.join(LOCK))
            .with_context(cannot_write)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another run is using {shown}; wait for it, or choose another --out")
            }
            Err(TryLockError::Error(error)) => {
                return Err(error).context(format!("cannot lock {shown}; choose another --out"));
            }
        }
        let lock = Self { folder: folder.to_owned(), _file: file, had_folder, had_file };
        if unmeasured::may_start_again(folder) {
            return Ok(lock);
        }
        let found = Folder::open(folder)?;
        match (found.contents(), found.resumed_by()) {
            (Some(contents), Some(owner)) => ensure!(
                resuming == Some(owner),
                "{shown} already contains {contents}; finish it with `vlaprof {} --resume --out {}`, or choose another --out",
                owner.command(),
                crate::text::escape::shell(folder)
            ),
            (Some(contents), None) => bail!("{shown} already contains {contents}; choose another --out"),
            (None, _) => refuse_foreign_files(folder)?,
        }
        Ok(lock)
    }

    /// Locks a new folder that will have several runs in it.
    pub fn take_for_several(folder: &Path) -> Result<Self> {
        let lock = Self::take(folder, None)?;
        ensure!(
            !holds_a_run(folder) && !holds_runs(folder),
            "{} already contains runs; choose another --out",
            folder.display()
        );
        Ok(lock)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// For a folder that holds no run.
pub fn refuse_foreign_files(folder: &Path) -> Result<()> {
    for name in [SAMPLES, OUTPUTS, VARIANTS, RESOURCES, IN_FLIGHT, "reports", "plots"] {
        ensure!(
            folder.join(name).symlink_metadata().is_err(),
            "{} already contains {name}, which a run would overwrite; choose another --out",
            folder.display()
        );
    }
    Ok(())
}

/// Returns whether the folder became free. The child of a killed run keeps its lock until its step ends.
pub fn wait_until_free(folder: &Path, progress: &dyn Progress) -> bool {
    let is_in_use = || {
        File::open(folder.join(LOCK))
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    };
    if is_in_use() {
        progress.notice(&format!("Waiting for another process to finish with {}...", folder.display()));
    }
    let began = Instant::now();
    while is_in_use() {
        if began.elapsed() > LONGEST_WAIT || progress.interrupted() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}

/// Whether any folder inside it holds a run.
pub fn holds_runs(folder: &Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| holds_a_run(&entry.path()))
}

/// A run that cannot be read counts too.
fn holds_a_run(folder: &Path) -> bool {
    match Folder::open(folder) {
        Ok(found) => found.is_soak() || found.manifest().is_some(),
        Err(_) => true,
    }
}

impl Drop for FolderLock {
    /// A run that never started leaves nothing behind.
    fn drop(&mut self) {
        if !self.had_file && !holds_a_run(&self.folder) {
            let _ = fs::remove_file(self.folder.join(LOCK));
        }
        if !self.had_folder {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
