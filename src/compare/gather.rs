//! Gathers run folders, studies and tables for a comparison.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vlaprof_engine::Silent;
use vlaprof_logs::TableOptions;

use super::{CompareOptions, Comparison, GateOptions, NamedSoak, Side, Skipped};
use crate::analysis::Depth;
use crate::review::{Review, review};
use crate::run::{self, Folder, InputsAndOutputs, Manifest, ScenarioEntry};
use crate::settings::{Given, Layered, VerdictSettings};
use crate::soak::{self, SoakSummary};
use crate::threads;

/// Files up to this size are read two at a time. Larger ones take turns, to spare memory.
const MOST_BYTES_READ_TOGETHER: u64 = 512 << 20;

enum Loaded {
    Sweep(Box<(Review, InputsAndOutputs)>),
    Soak(Box<SoakSummary>),
}

fn load(path: &Path, table: &TableOptions, flags: &Given<VerdictSettings>) -> Result<Loaded> {
    if Folder::open(path)?.is_soak() {
        // A soak is valid only for the rate that it ran at, so it keeps its own criteria.
        let accepted = flags.over(&VerdictSettings::defaults())?.only_accept();
        return Ok(Loaded::Soak(Box::new(soak::review(path, &accepted)?)));
    }
    let review = review(path, table, flags, Depth::Verdicts, &Silent)?;
    ensure!(
        review.timings.is_some(),
        "{} is a summary; a comparison needs the run folder or per-call times",
        path.display()
    );
    let stored = run::folder_of(path).map(run::read_inputs_and_outputs).transpose()?.unwrap_or_default();
    Ok(Loaded::Sweep(Box::new((review, stored))))
}

fn load_all(paths: &[&PathBuf], table: &TableOptions, flags: &Given<VerdictSettings>) -> Result<Vec<Loaded>> {
    let size_bytes = |path: &&PathBuf| path.metadata().map_or(0, |file| file.len());
    let mut loaded = Vec::new();
    for pair in paths.chunks(2) {
        match pair {
            [first, second] if pair.iter().map(size_bytes).sum::<u64>() <= MOST_BYTES_READ_TOGETHER => {
                let (first, second) =
                    threads::both(|| load(first, table, flags), || load(second, table, flags));
                loaded.extend([first?, second?]);
            }
            _ => {
                for path in pair {
                    loaded.push(load(path, table, flags)?);
                }
            }
        }
    }
    Ok(loaded)
}

#[derive(Default)]
struct Gathered {
    sides: Vec<Side>,
    soaks: Vec<NamedSoak>,
    skipped: Vec<Skipped>,
    /// The scenarios that one folder has no trace of. Another share of the study may have them.
    not_run: Vec<String>,
    /// The runs that cannot be read, each with its start time if that is known.
    unreadable: Vec<(Option<String>, Skipped)>,
    folders: Vec<(String, PathBuf)>,
    /// In a history, a scenario is named after its study too.
    is_trend: bool,
}

impl Gathered {
    /// A run that was not named itself, and cannot be read, is set aside: a night's job may have crashed.
    fn runs_among(&mut self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let mut runs = Vec::new();
        for path in paths {
            let inside = run::runs_in(path);
            if inside.is_empty() {
                runs.push(path.clone());
            }
            for folder in inside {
                let read = match Folder::open(&folder) {
                    Ok(Folder::Scenarios(_) | Folder::SharedSoak(_)) => Ok(()),
                    _ => run::load_timings(&folder).map(drop),
                };
                match read {
                    Ok(()) => runs.push(folder),
                    Err(error) => {
                        let skipped = Skipped { name: name_of(&folder), reason: format!("{error:#}") };
                        self.unreadable.push((run::start_time_utc(&folder), skipped));
                    }
                }
            }
        }
        runs
    }

    fn add_scenario(
        &mut self,
        study: &Path,
        entry: &ScenarioEntry,
        table: &TableOptions,
        flags: &Given<VerdictSettings>,
    ) {
        let (name, folder) = (entry.name.clone(), run::scenario_folder(study, &entry.name));
        // One that stopped in a late round is listed with its reason, and compared as far as it got.
        let mut reason = run::read_skip(study, &name);
        let name = if self.is_trend { format!("{}/{name}", name_of(study)) } else { name };
        let is_empty = matches!(Folder::open(&folder), Ok(Folder::Other));
        if !is_empty {
            match load(&folder, table, flags) {
                Ok(loaded) => self.add(&name, &folder, Some(entry), loaded),
                Err(error) => reason = reason.or(Some(format!("{error:#}"))),
            }
        }
        match reason {
            Some(reason) => self.skipped.push(Skipped { name, reason }),
            None if is_empty => self.not_run.push(name),
            None => {}
        }
    }

    fn add(&mut self, name: &str, path: &Path, scenario: Option<&ScenarioEntry>, loaded: Loaded) {
        let name = crate::text::unused_name(name, |name| self.sides.iter().any(|side| side.name == *name));
        self.folders.extend(run::folder_of(path).map(|folder| (name.clone(), folder.to_owned())));
        match loaded {
            Loaded::Soak(summary) => self.soaks.push(NamedSoak { name, summary: *summary }),
            Loaded::Sweep(sweep) => {
                let (Review { analysis, timings }, stored) = *sweep;
                self.sides.extend(timings.map(|timings| Side {
                    name,
                    baseline: scenario.and_then(|entry| entry.baseline.clone()).filter(|_| !self.is_trend),
                    is_scenario: scenario.is_some(),
                    swept: scenario.map(|entry| entry.swept.clone()).unwrap_or_default(),
                    analysis,
                    timings,
                    stored,
                }));
            }
        }
    }
}

/// A log has no start time, so with one among them the runs stay in the order given.
fn put_in_time_order(sides: &mut [Side]) {
    if sides.iter().all(|side| side.timings.manifest.is_some()) {
        sides.sort_by_key(|side| side.timings.manifest.as_ref().map(Manifest::start_time));
    }
}

pub fn name_of(path: &Path) -> String {
    let shown = std::path::absolute(run::folder_of(path).unwrap_or(path)).unwrap_or_else(|_| path.to_owned());
    shown.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn scenarios_in(path: &Path) -> Result<Option<Vec<ScenarioEntry>>> {
    match Folder::open(path)? {
        Folder::Scenarios(entries) => Ok(Some(entries)),
        _ => Ok(None),
    }
}

/// A study's folder stands for its scenarios, and any other folder for the runs in it. Shares of one study, made with `--only`, are joined.
pub fn compare(
    paths: &[PathBuf],
    table: &TableOptions,
    flags: &Given<VerdictSettings>,
    gate: &GateOptions,
    is_trend: bool,
) -> Result<Comparison> {
    gate.check()?;
    let settings = flags.over(&VerdictSettings::defaults())?;
    let mut gathered = Gathered { is_trend, ..Gathered::default() };
    let mut paths = gathered.runs_among(paths);
    // One slow night that is named twice would look like a lasting change.
    let mut seen = HashSet::new();
    paths.retain(|path| !is_trend || seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    let studies = paths.iter().map(|path| scenarios_in(path)).collect::<Result<Vec<_>>>()?;
    let single_runs: Vec<&PathBuf> =
        paths.iter().zip(&studies).filter(|(_, entries)| entries.is_none()).map(|(path, _)| path).collect();
    let mut single_runs = load_all(&single_runs, table, flags)?.into_iter();
    for (path, entries) in paths.iter().zip(&studies) {
        let Some(entries) = entries.clone() else {
            let loaded = single_runs.next().context("a run was not read")?;
            gathered.add(&name_of(path), path, None, loaded);
            continue;
        };
        for entry in &entries {
            gathered.add_scenario(path, entry, table, flags);
        }
    }
    let Gathered { mut sides, soaks, mut skipped, not_run, unreadable, folders, .. } = gathered;
    // Shares keep their sweep file's order, and so its baseline, in whatever order a shell lists them.
    if let [Some(entries), others @ ..] = &studies[..]
        && others.iter().all(|other| other.as_ref() == Some(entries))
    {
        sides.sort_by_key(|side| {
            entries.iter().position(|entry| entry.name == side.name).unwrap_or(usize::MAX)
        });
    }
    if is_trend {
        put_in_time_order(&mut sides);
    }
    // In a history, a crashed run does not affect the gate if there are later runs.
    let latest_utc =
        sides.last().and_then(|side| side.timings.manifest.as_ref()).map(|manifest| &manifest.created_utc);
    let is_past = |(utc, _): &(Option<String>, Skipped)| {
        is_trend && utc.as_ref().zip(latest_utc).is_some_and(|(own, latest)| own < latest)
    };
    let (past, recent): (Vec<_>, Vec<_>) = unreadable.into_iter().partition(is_past);
    skipped.extend(recent.into_iter().map(|(_, skipped)| skipped));
    for name in not_run {
        let is_elsewhere =
            sides.iter().any(|side| side.name == name) || soaks.iter().any(|soak| soak.name == name);
        if !is_elsewhere {
            skipped.push(Skipped { name, reason: "it has not been run in this folder".into() });
        }
    }
    let mut listed = HashSet::new();
    skipped.retain(|skipped| listed.insert(skipped.name.clone()));
    if sides.is_empty() && soaks.is_empty() {
        let reasons: Vec<String> =
            skipped.iter().map(|Skipped { name, reason }| format!("{name}: {reason}")).collect();
        bail!("no run or scenario can be read: {}", reasons.join("; "));
    }
    let mut comparison = super::compare(
        &sides,
        soaks,
        skipped,
        &CompareOptions {
            gate: *gate,
            is_trend,
            accept: &settings.accept,
            draws: settings.bootstrap,
            seed: settings.seed,
        },
    )?;
    comparison.skipped.extend(past.into_iter().map(|(_, skipped)| skipped));
    Ok(Comparison { folders, ..comparison })
}
