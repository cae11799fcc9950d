//! Gathers run folders, studies and tables for a comparison.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::review::review;
use super::soak;
use crate::analysis::{self, CompareOptions, Side};
use crate::import::TableOptions;
use crate::run;
use crate::schema::*;

const NOT_RUN: &str = "it has not been run in this folder";

#[derive(Default)]
struct Gathered {
    sides: Vec<Side>,
    soaks: Vec<NamedSoak>,
    skipped: Vec<Skipped>,
}

impl Gathered {
    fn add(
        &mut self,
        name: &str,
        baseline: Option<String>,
        path: &Path,
        table: &TableOptions,
        flags: &Overrides,
    ) -> Result<()> {
        let name = crate::text::unused_name(name, |name| self.sides.iter().any(|side| side.name == *name));
        if run::is_soak(path) {
            // A soak holds only for the rate that it was driven at, so it keeps its own criteria.
            let accepted = flags.clone().into_iter().filter(|(key, _)| key == "accept").collect();
            self.soaks.push(NamedSoak { name, summary: soak::review(path, &accepted)? });
            return Ok(());
        }
        let review = review(path, table, flags, &Silent)?;
        let timings = review.timings.with_context(|| {
            format!("{} is a summary; a comparison needs the run folder or per-call times", path.display())
        })?;
        let evidence = run::folder_of(path).map(run::read_evidence).transpose()?.unwrap_or_default();
        self.sides.push(Side { name, baseline, analysis: review.analysis, timings, evidence });
        Ok(())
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
    for (path, entries) in paths.iter().zip(&studies) {
        let Some(entries) = entries.clone() else {
            let shown = std::path::absolute(run::folder_of(path).unwrap_or(path))?;
            gathered.add(
                &shown.file_name().unwrap_or_default().to_string_lossy(),
                None,
                path,
                table,
                flags,
            )?;
            continue;
        };
        for ScenarioEntry { name, baseline } in entries {
            let (folder, stated_reason) = (run::scenario_folder(path, &name), run::read_skip(path, &name));
            let unreadable = match run::holds_run(&folder) {
                true => gathered
                    .add(&name, baseline, &folder, table, flags)
                    .err()
                    .map(|error| format!("{error:#}")),
                false => Some(NOT_RUN.into()),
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
