//! Gathers run folders, studies and tables for a comparison.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::review::{Review, review, run_folder_of};
use super::soak;
use crate::analysis::{self, CompareOptions, Depth, Side};
use crate::import::TableOptions;
use crate::run;
use crate::schema::*;
use crate::threads;

const NOT_RUN: &str = "it has not been run in this folder";

/// Files up to this size are read two at a time. Larger ones take turns, to spare memory.
const MOST_BYTES_READ_TOGETHER: u64 = 512 << 20;

enum Loaded {
    Sweep(Box<(Review, InputsAndOutputs)>),
    Soak(Box<SoakSummary>),
}

fn load(path: &Path, table: &TableOptions, flags: &Overrides) -> Result<Loaded> {
    if run::is_soak(path) {
        // A soak holds only for the rate that it was driven at, so it keeps its own criteria.
        let accepted = flags.clone().into_iter().filter(|(key, _)| key == "accept").collect();
        return Ok(Loaded::Soak(Box::new(soak::review(path, &accepted)?)));
    }
    let review = review(path, table, flags, Depth::Verdicts, &Silent)?;
    ensure!(
        review.timings.is_some(),
        "{} is a summary; a comparison needs the run folder or per-call times",
        path.display()
    );
    let stored = run_folder_of(path).map(run::read_inputs_and_outputs).transpose()?.unwrap_or_default();
    Ok(Loaded::Sweep(Box::new((review, stored))))
}

fn load_all(paths: &[&PathBuf], table: &TableOptions, flags: &Overrides) -> Result<Vec<Loaded>> {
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
}

impl Gathered {
    fn add(&mut self, name: &str, scenario: Option<&ScenarioEntry>, loaded: Loaded) {
        let name = crate::text::unused_name(name, |name| self.sides.iter().any(|side| side.name == *name));
        match loaded {
            Loaded::Soak(summary) => self.soaks.push(NamedSoak { name, summary: *summary }),
            Loaded::Sweep(sweep) => {
                let (Review { analysis, timings }, stored) = *sweep;
                self.sides.extend(timings.map(|timings| Side {
                    name,
                    baseline: scenario.and_then(|entry| entry.baseline.clone()),
                    is_scenario: scenario.is_some(),
                    analysis,
                    timings,
                    stored,
                }));
            }
        }
    }
}

/// A study's folder stands for its scenarios; shares of one study, made with `--only`, are joined.
pub fn compare(
    paths: &[PathBuf],
    table: &TableOptions,
    flags: &Overrides,
    gate: &GateOptions,
) -> Result<Comparison> {
    let &GateOptions { noise_floor, fail_if_slower } = gate;
    ensure!(
        noise_floor >= 0.0 && fail_if_slower.is_none_or(|share| share >= 0.0),
        "--noise-floor and --fail-if-slower cannot be negative"
    );
    let settings = VerdictSettings::defaults().with(flags)?;
    let mut gathered = Gathered::default();
    let studies = paths.iter().map(|path| run::read_scenarios(path)).collect::<Result<Vec<_>>>()?;
    let single_runs: Vec<&PathBuf> =
        paths.iter().zip(&studies).filter(|(_, entries)| entries.is_none()).map(|(path, _)| path).collect();
    let mut single_runs = load_all(&single_runs, table, flags)?.into_iter();
    for (path, entries) in paths.iter().zip(&studies) {
        let Some(entries) = entries.clone() else {
            let shown = std::path::absolute(run_folder_of(path).unwrap_or(path))?;
            let loaded = single_runs.next().context("a run was not read")?;
            gathered.add(&shown.file_name().unwrap_or_default().to_string_lossy(), None, loaded);
            continue;
        };
        for entry in entries {
            let name = entry.name.clone();
            let (folder, stated_reason) = (run::scenario_folder(path, &name), run::read_skip(path, &name));
            let unreadable = match run::holds_run(&folder).then(|| load(&folder, table, flags)) {
                Some(Ok(loaded)) => {
                    gathered.add(&name, Some(&entry), loaded);
                    None
                }
                Some(Err(error)) => Some(format!("{error:#}")),
                None => Some(NOT_RUN.into()),
            };
            // One that stopped in a late round is listed with its reason, and compared as far as it got.
            let reason = stated_reason.or(unreadable);
            gathered.skipped.extend(reason.map(|reason| Skipped { name, reason }));
        }
    }
    let Gathered { mut sides, soaks, mut skipped } = gathered;
    // Shares keep their sweep file's order, and so its baseline, in whatever order a shell lists them.
    if let [Some(entries), others @ ..] = &studies[..]
        && others.iter().all(|other| other.as_ref() == Some(entries))
    {
        sides.sort_by_key(|side| {
            entries.iter().position(|entry| entry.name == side.name).unwrap_or(usize::MAX)
        });
    }
    let reasons = || {
        skipped
            .iter()
            .map(|skipped| format!("{}: {}", skipped.name, skipped.reason))
            .collect::<Vec<_>>()
            .join("; ")
    };
    ensure!(!sides.is_empty() || !soaks.is_empty(), "no scenario was measured: {}", reasons());
    // A scenario that one share lacks may be in another.
    let is_elsewhere = |name: &String| {
        sides.iter().any(|side| side.name == *name) || soaks.iter().any(|soak| soak.name == *name)
    };
    skipped.sort_by_key(|skipped| skipped.reason == NOT_RUN);
    let mut listed = HashSet::new();
    skipped.retain(|skipped| {
        !(skipped.reason == NOT_RUN && is_elsewhere(&skipped.name)) && listed.insert(skipped.name.clone())
    });
    analysis::compare(
        &sides,
        soaks,
        skipped,
        &CompareOptions {
            noise_floor,
            fail_if_slower,
            accept: &settings.accept,
            draws: settings.bootstrap,
            seed: settings.seed,
        },
    )
}
