//! One search, with two strategies: `limit` and `tune`. They share the running of a trial, its record, resuming, and
//! the confirmation of the answer.

mod grid;
pub mod limit;
mod limit_report;
mod nearest;
mod record;
mod trial;
pub mod tune;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use vlaprof_engine::Progress;
use vlaprof_verdict::watch::WATCH_S;

pub use self::limit_report::{CLIENTS_AXIS, LimitReport};
pub use self::record::{Trial, latest_trials, results};
use self::trial::Plan;
use crate::run::{self, Folder, FolderLock, Resumable};
use crate::settings::{Layered, Overrides, Settings};
use crate::sweep::StopAt;
use crate::sweep::same_code::refuse_changed_code;
use crate::{report, sweep_file};

/// These only say how far a search goes, so a resumed one may change them.
const BUDGET_KEYS: [&str; 2] = ["max_steps", "resolution"];

trait Strategy {
    /// `None` once it has an answer, or nothing left to try.
    fn next_trial(&mut self, tried: &[Trial]) -> Result<Option<Plan>>;

    /// The set-up that will be the answer if it passes a run of full length.
    fn unconfirmed_answer(&self, tried: &[Trial]) -> Result<Option<Plan>>;

    /// Measures or resumes a trial in `folder`. If it fails and the search can continue, returns the reason.
    fn measure(
        &mut self,
        plan: &Plan,
        folder: &Path,
        stop_at: StopAt,
        progress: &dyn Progress,
    ) -> Result<Option<String>>;
}

/// What a search was asked for on the command line.
#[derive(Clone, Copy)]
pub struct SearchRequest<'a> {
    /// The flags, over the keys of a sweep file or of the search that is resumed.
    pub keys: &'a Overrides,
    pub folder: &'a Path,
    pub resume: bool,
    pub time_limit: Option<Duration>,
    pub progress: &'a dyn Progress,
}

impl SearchRequest<'_> {
    /// The given keys that belong to `Group`. Their paths are absolute, so that they are valid in any working folder.
    fn keys_of<Group: Layered>(&self) -> Result<Overrides> {
        let (mut given, own) = (self.keys.clone(), Group::defaults().to_overrides());
        given.retain(|key, _| own.contains_key(key));
        sweep_file::anchor_paths(&mut given, &std::env::current_dir()?)?;
        Ok(given)
    }
}

struct Search<'a> {
    request: SearchRequest<'a>,
    command: Resumable,
    /// The keys that its folder keeps for `--resume`.
    asked: Overrides,
    tried: Vec<Trial>,
    _lock: FolderLock,
}

impl<'a> Search<'a> {
    /// `Options` are the command's own flags.
    fn open<Options: Layered>(request: SearchRequest<'a>, command: Resumable) -> Result<Self> {
        let asked: Overrides =
            request.keys_of::<Settings>()?.into_iter().chain(request.keys_of::<Options>()?).collect();
        let lock = match Folder::open(request.folder)? {
            Folder::Tuning(earlier) | Folder::Limit(Some(earlier)) => {
                let lock = FolderLock::take(request.folder, request.resume.then_some(command))?;
                let is_kept = |(key, value): (&String, _)| {
                    BUDGET_KEYS.contains(&key.as_str()) || earlier.get(key) == Some(value)
                };
                ensure!(
                    asked.iter().all(is_kept),
                    "cannot resume {} with changed settings; drop those flags, or start again with another --out",
                    request.folder.display()
                );
                lock
            }
            _ => FolderLock::take_for_several(request.folder)?,
        };
        let kind = if command == Resumable::Tune { report::Kind::Tuning } else { report::Kind::Limit };
        kind.check_folder(request.folder)?;
        Ok(Self { request, command, asked, tried: Vec::new(), _lock: lock })
    }

    /// Returns whether the search finished. A resumed search takes the same path, and reads the trials that it has.
    fn run(&mut self, strategy: &mut impl Strategy) -> Result<bool> {
        run::write_search(self.request.folder, self.command, &self.asked)?;
        let (began, mut visited) = (Instant::now(), Vec::new());
        loop {
            let plan = match strategy.next_trial(&self.tried)? {
                Some(plan) => plan,
                None => match strategy.unconfirmed_answer(&self.tried)? {
                    Some(plan) => plan.into_confirmation(),
                    None => return Ok(true),
                },
            };
            let time = self.request.time_limit.map(|limit| limit.saturating_sub(began.elapsed()));
            visited.push((plan.settings.policy.model.clone(), self.request.folder.join(&plan.name)));
            refuse_changed_files(&visited)?;
            let Some(trial) = self.run_trial(strategy, &plan, time)? else { return Ok(false) };
            refuse_changed_files(&visited)?;
            Plan::refuse_another_experiment(&trial, &self.tried)?;
            self.tried.push(trial);
            // With another budget, a resumed search might never come back to a confirmation that it has.
            if !plan.trial.is_confirmation {
                let plan = plan.into_confirmation();
                let folder = self.request.folder.join(&plan.name);
                refuse_changed_code(&plan.settings.policy.model, &folder)?;
                self.tried.extend(plan.read_finished(&folder)?);
            }
        }
    }

    /// `None` if the time ran out, or the user interrupted.
    fn run_trial(
        &self,
        strategy: &mut impl Strategy,
        plan: &Plan,
        time: Option<Duration>,
    ) -> Result<Option<Trial>> {
        let (folder, progress) = (self.request.folder.join(&plan.name), self.request.progress);
        if let Some(trial) = plan.read_finished(&folder)? {
            return Ok(Some(trial));
        }
        if progress.interrupted() || time == Some(Duration::ZERO) {
            return Ok(None);
        }
        let verb = if plan.trial.is_confirmation { "Confirming" } else { "Trying" };
        progress.notice(&format!("{verb} {}", plan.trial.flags()));
        let stop_at = StopAt {
            time,
            round: None,
            watch_s: if plan.is_short { 0.0 } else { WATCH_S },
            until_settled: plan.is_short && !plan.settings.workload.paced,
            is_trial: true,
            ..StopAt::default()
        };
        if let Some(error) = strategy.measure(plan, &folder, stop_at, progress)? {
            progress.notice(&format!("It could not be measured: {error}"));
            return Ok(Some(Trial { folder, error: Some(error), ..plan.trial.clone() }));
        }
        let trial = plan.read_finished(&folder)?;
        if let Some(trial) = &trial {
            progress.notice(&format!("{}: {}", trial.flags(), trial.verdict));
        }
        Ok(trial)
    }
}

/// Each trial's model and folder. A file may also change between two trials of one search.
fn refuse_changed_files(trials: &[(String, PathBuf)]) -> Result<()> {
    trials.iter().try_for_each(|(model, folder)| refuse_changed_code(model, folder))
}
