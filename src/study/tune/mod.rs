//! Finds the passing set-up nearest to the preferred one. Each trial is a scenario, run until it is settled.

mod grid;
mod search;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use self::grid::Grid;
use self::search::Search;
use super::review::review_folder;
use super::sweep::StopAt;
use super::turn::Turn;
use crate::analysis::agreement;
use crate::run::{self, Folder, FolderLock, Resumable, scenario_folder};
use crate::schema::*;
use crate::{report, sweep_file};

struct Tuner<'a> {
    /// The settings that all trials share.
    given: Overrides,
    folder: &'a Path,
    deadline: Option<Instant>,
    progress: &'a dyn Progress,
}

/// `keys` are the flags and a sweep file's keys. A resumed tuning takes the same path, and reads the trials that it has.
pub fn run(
    keys: &Overrides,
    folder: &Path,
    resume: bool,
    time_limit: Option<Duration>,
    progress: &dyn Progress,
) -> Result<Tuning> {
    let (mut given, settings) = (keys.clone(), Settings::defaults().to_overrides());
    given.retain(|key, _| settings.contains_key(key));
    // The winner's sweep file lies elsewhere.
    sweep_file::anchor_paths(&mut given, &std::env::current_dir()?)?;
    let TuneOptions { tries } = TuneOptions::defaults().with_own(keys)?;
    let grid = Grid::parse(&tries)?;
    grid.check(&given)?;
    let _lock =
        lock(folder, resume, given.clone().into_iter().chain([("try".into(), tries.into())]).collect())?;

    let tuner = Tuner { given, folder, deadline: time_limit.map(|time| Instant::now() + time), progress };
    let mut found = Tuning { combinations: grid.combinations(), ..Tuning::default() };
    found.stopped_early = !tuner.search(&grid, &mut found)?;
    if let Some(error) = found.tried.first().and_then(|trial| trial.error.as_ref())
        && found.tried.iter().all(|trial| trial.error.is_some())
    {
        bail!("no set-up could be measured; the preferred one failed with: {error}");
    }
    conclude(&mut found);
    if let Some(best) = &found.best {
        found.sweep_file = Some(run::write_winner(folder, &tuner.with_given(best))?);
    }
    Ok(found)
}

fn lock(folder: &Path, resume: bool, asked: Overrides) -> Result<FolderLock> {
    let Folder::Tuning(earlier) = Folder::open(folder)? else {
        let lock = FolderLock::take_for_several(folder)?;
        return run::write_tuning(folder, &asked).map(|()| lock);
    };
    let lock = FolderLock::take(folder, resume.then_some(Resumable::Tune))?;
    ensure!(
        earlier == asked,
        "cannot resume {} with changed settings; drop those flags, or start a new tuning with another --out",
        folder.display()
    );
    Ok(lock)
}

fn conclude(found: &mut Tuning) {
    let confirmed = found.tried.iter().find(|trial| trial.is_confirmation && trial.verdict == Verdict::Pass);
    let loads = found.tried.iter().filter_map(|trial| Some((trial.load()?, trial)));
    let closest =
        loads.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| trial).filter(|_| confirmed.is_none());
    found.verdict = crate::judge::search::of_tuning(&found.tried, found.stopped_early);
    found.best = confirmed.map(|trial| trial.settings.clone());
    if let Some(trial) = confirmed.or(closest).cloned() {
        (found.policy, found.warnings, found.accepted) = (trial.policy, trial.warnings, trial.accepted);
    }
    found.closest = closest.cloned();
}

impl Tuner<'_> {
    fn with_given(&self, keys: &Overrides) -> Overrides {
        self.given.clone().into_iter().chain(keys.clone()).collect()
    }

    /// Returns whether it came to its end.
    fn search(&self, grid: &Grid, found: &mut Tuning) -> Result<bool> {
        let mut search = Search::new(&grid.sizes());
        while let Some(choice) = search.next() {
            let Some(mut trial) = self.measure(grid.keys(&choice), &choice, None)? else { return Ok(false) };
            refuse_another_experiment(&trial, &found.tried)?;
            if let Some(preferred) = found.tried.first() {
                compare_with(&mut trial, preferred)?;
            }
            search.note(&choice, trial.load());
            let has_passed = trial.verdict == Verdict::Pass;
            found.tried.push(trial);
            if has_passed {
                // The first of many to pass may have been lucky.
                let fresh_seed = Some(found.tried.len() as u64);
                let Some(again) = self.measure(grid.keys(&choice), &choice, fresh_seed)? else {
                    return Ok(false);
                };
                refuse_another_experiment(&again, &found.tried)?;
                let is_confirmed = again.verdict == Verdict::Pass;
                found.tried.push(again);
                if is_confirmed {
                    break;
                }
            }
        }
        Ok(true)
    }

    /// `None` if the time ran out, or the user interrupted.
    fn measure(&self, keys: Overrides, choice: &[usize], seed_offset: Option<u64>) -> Result<Option<Trial>> {
        let mut settings = Settings::from_given(&self.with_given(&keys))?;
        settings.verdict.seed = settings.verdict.seed.wrapping_add(seed_offset.unwrap_or(0));
        let places: Vec<String> = choice.iter().map(|place| (place + 1).to_string()).collect();
        let (kind, verb) =
            if seed_offset.is_some() { ("confirmation", "Confirming") } else { ("trial", "Trying") };
        let name = format!("{kind}-{}", places.join("-"));
        let folder = scenario_folder(self.folder, &name);
        let trial =
            Trial { settings: keys, folder, is_confirmation: seed_offset.is_some(), ..Trial::default() };

        let time = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let is_finished =
            || run::read_manifest(&trial.folder).is_ok_and(|manifest| manifest.status.is_finished());
        if !is_finished() {
            if self.progress.interrupted() || time.is_some_and(|time| time.is_zero()) {
                return Ok(None);
            }
            self.progress.notice(&format!("{verb} {}", trial.flags()));
            let (samples, until_settled) = (Some(settings.workload.samples), !settings.workload.paced);
            let stop_at = StopAt { time, samples, until_settled };
            let turn =
                Turn { settings, folder: trial.folder.clone(), stop_at, soak: None, wants_layers: false };
            if let Some(failure) = turn.take(self.progress)? {
                let error = failure.reason().to_owned();
                self.progress.notice(&format!("It could not be measured: {error}"));
                return Ok(Some(Trial { error: Some(error), ..trial }));
            }
        }
        is_finished().then(|| with_results(trial.clone())).transpose()
    }
}

fn with_results(trial: Trial) -> Result<Trial> {
    let analysis = review_folder(&trial.folder)?.analysis;
    report::write_run(&analysis, report::Look::Titled, &trial.folder)?;
    let summary = analysis.summary;
    let largest = |figure: fn(&VariantSummary) -> Option<f64>| {
        summary.variants.iter().filter_map(figure).reduce(f64::max)
    };
    Ok(Trial {
        verdict: summary.verdict,
        verdict_reason: summary.reason(),
        steps: analysis.rows.len(),
        watched_s: summary.watched_s,
        budget_ms: Some(summary.budget_ms),
        e2e_ms_median: largest(|row| row.median(Field::E2eMs)),
        e2e_ms_pooled_p95: largest(|row| row.e2e_ms_pooled_p95),
        policy: summary.policy,
        warnings: summary.warnings,
        accepted: summary.accepted,
        ..trial
    })
}

/// A resumed tuning reads its earlier trials, which must still be of the same policy on the same machine.
fn refuse_another_experiment(trial: &Trial, earlier: &[Trial]) -> Result<()> {
    let Some(policy) = &trial.policy else { return Ok(()) };
    let current = crate::policy::current_revision(&policy.model)?;
    let mut of_this_model =
        earlier.iter().filter_map(|trial| trial.policy.as_ref()).filter(|other| other.model == policy.model);
    ensure!(
        (current.is_none() || current == policy.revision)
            && of_this_model.all(|other| other.revision == policy.revision),
        "{} has changed since this tuning began; restore it, or start a new tuning with another --out",
        policy.model
    );
    let (cpu, this_cpu) =
        (run::read_manifest(&trial.folder)?.environment.cpu, crate::measure::environment(policy).cpu);
    ensure!(
        cpu == this_cpu,
        "this tuning began on {cpu}, and this is {this_cpu}; start a new one with another --out"
    );
    Ok(())
}

fn compare_with(trial: &mut Trial, preferred: &Trial) -> Result<()> {
    trial.saved_ms = preferred.e2e_ms_median.zip(trial.e2e_ms_median).map(|(before, after)| before - after);
    if trial.saved_ms.is_none() {
        return Ok(());
    }
    let (before, after) =
        (run::read_inputs_and_outputs(&preferred.folder)?, run::read_inputs_and_outputs(&trial.folder)?);
    if let Some(Agreement { max_action_error, action_range, token_match_rate, .. }) =
        agreement::between(&before, &after)
    {
        (trial.max_action_change, trial.token_match_rate) = (max_action_error, token_match_rate);
        trial.max_action_change_share = max_action_error
            .zip(action_range.filter(|&range| range > 0.0))
            .map(|(change, range)| change / range);
    }
    Ok(())
}
