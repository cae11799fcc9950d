//! One study, repeated on one machine or on many. Set-ups are compared within each repeat, and those results are pooled.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use vlaprof_logs::TableOptions;
use vlaprof_verdict::stats::{Estimate, mean, median, robust_deviation, student};
use vlaprof_verdict::{Ruling, Verdict, gate};

use super::curves::{Curve, CurvePoint, CurveSlope, Curves};
use super::gather::{self, name_of, scenarios_in};
use super::{ComparedRun, Comparison, Gate, GateOptions, Skipped};
use crate::run::{self, FORMAT_VERSION, ScenarioEntry};
use crate::settings::{Given, VerdictSettings};
use crate::text::listed;
use crate::text::number::percent;

/// `comparison.json` for a folder of repeats. Every interval is a t-interval over them.
#[derive(Serialize)]
pub struct Repeats {
    pub format_version: u32,
    pub gate: Option<Gate>,
    /// Over all machines.
    pub runs: Vec<PooledRun>,
    pub machines: Vec<Machine>,
    /// The repeats that are missing, unfinished, or of another study.
    pub skipped: Vec<Skipped>,
    /// Those that are far from the others. They still count.
    pub outliers: Vec<Skipped>,
    pub repeats: Vec<Repeat>,
}

#[derive(Serialize)]
pub struct Repeat {
    pub name: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Serialize)]
pub struct PooledRun {
    pub name: String,
    pub repeats: usize,
    /// The worst of its repeats.
    pub verdict: Verdict,
    pub baseline: Option<String>,
    pub speedup: Option<Estimate>,
    pub variant_speedups: BTreeMap<String, Option<Estimate>>,
    /// Only for one kind of machine.
    pub median_ms: Option<Estimate>,
}

#[derive(Serialize)]
pub struct Machine {
    pub machine: String,
    pub hosts: Vec<String>,
    pub runs: Vec<PooledRun>,
    pub curves: Option<Curves>,
}

/// A set-up in one repeat.
type Measured<'a> = (&'a Repeat, &'a ComparedRun);

/// `None` unless the paths are repeats of one study. Shares of a study, made with `--only`, are no repeats.
pub fn pool(
    paths: &[PathBuf],
    table: &TableOptions,
    flags: &Given<VerdictSettings>,
    options: &GateOptions,
) -> Result<Option<Repeats>> {
    let Some((folders, entries)) = repeats_among(paths) else { return Ok(None) };
    options.check()?;
    let (mut repeats, mut skipped) = (Vec::new(), missing_repeats(paths, &folders));
    for (folder, name) in folders.iter().zip(names_of(&folders)) {
        if let Some(reason) = entries.iter().find_map(|entry| difference(entry, folder, &folders)) {
            skipped.push(Skipped { name, reason });
            continue;
        }
        match gather::compare(std::slice::from_ref(folder), table, flags, options, false) {
            Ok(comparison) => {
                skipped
                    .extend(why_unfinished(&comparison).map(|reason| Skipped { name: name.clone(), reason }));
                repeats.push(Repeat { name, comparison });
            }
            Err(error) => skipped.push(Skipped { name, reason: format!("{error:#}") }),
        }
    }
    let all = repeats.iter().flat_map(|repeat| repeat.comparison.runs.iter().map(move |run| (repeat, run)));
    let finished: Vec<Measured> = all.filter(|(_, run)| run.is_finished).collect();
    let mut by_machine: IndexMap<&str, Vec<Measured>> = IndexMap::new();
    for &(repeat, run) in &finished {
        by_machine
            .entry(run.machine.as_deref().unwrap_or("an unknown machine"))
            .or_default()
            .push((repeat, run));
    }
    let mut runs = pooled_runs(&entries, &finished);
    for run in &mut runs {
        run.median_ms.take_if(|_| by_machine.len() > 1);
    }
    Ok(Some(Repeats {
        format_version: FORMAT_VERSION,
        gate: options.is_set().then(|| judge(&runs, &repeats, &skipped, options)),
        machines: by_machine.iter().map(|(machine, own)| describe_machine(machine, &entries, own)).collect(),
        outliers: by_machine.values().flat_map(|own| outliers(own)).collect(),
        runs,
        skipped,
        repeats,
    }))
}

fn repeats_among(paths: &[PathBuf]) -> Option<(Vec<PathBuf>, Vec<ScenarioEntry>)> {
    let inside = |path: &PathBuf| {
        Some(run::runs_in(path)).filter(|runs| !runs.is_empty()).unwrap_or(vec![path.clone()])
    };
    // A repeat that is named twice would narrow the intervals.
    let mut seen = IndexSet::new();
    let mut folders: Vec<PathBuf> = paths.iter().flat_map(inside).collect();
    folders.retain(|folder| seen.insert(folder.canonicalize().ok()));
    let studies: Vec<Vec<ScenarioEntry>> =
        folders.iter().map(|folder| scenarios_in(folder).ok()?).collect::<Option<_>>()?;
    let entries = studies.first().filter(|&first| studies.iter().all(|other| other == first))?;
    let has_run =
        |folder: &&PathBuf, entry: &ScenarioEntry| run::scenario_folder(folder, &entry.name).exists();
    let is_repeated =
        |entry: &ScenarioEntry| folders.iter().filter(|folder| has_run(folder, entry)).count() > 1;
    let has_absent_ones = !missing_repeats(paths, &folders).is_empty();
    (entries.iter().any(is_repeated) || has_absent_ones).then(|| (folders, entries.clone()))
}

/// How a scenario in `folder` differs from the first repeat that has it. The seed and the paths may differ.
fn difference(entry: &ScenarioEntry, folder: &Path, all: &[PathBuf]) -> Option<String> {
    let manifest = |study: &Path| run::read_manifest(&run::scenario_folder(study, &entry.name)).ok();
    let (mut own, first) = (manifest(folder)?, all.iter().find_map(|study| manifest(study))?);
    if own.policy.revision != first.policy.revision {
        return Some(format!("its {} ran another revision of the policy than the first repeat", entry.name));
    }
    own.settings.verdict.seed = first.settings.verdict.seed;
    own.settings.policy.python.clone_from(&first.settings.policy.python);
    if own.policy.revision.is_some() {
        own.settings.policy.model.clone_from(&first.settings.policy.model);
    }
    let changes = first.settings.differences(&own.settings);
    (!changes.is_empty()).then(|| {
        format!("its {} has other settings than the first repeat: {}", entry.name, changes.join("; "))
    })
}

/// Their folders' names, or their paths if two have the same name.
fn names_of(folders: &[PathBuf]) -> Vec<String> {
    let names: IndexSet<String> = folders.iter().map(|folder| name_of(folder)).collect();
    if names.len() == folders.len() {
        names.into_iter().collect()
    } else {
        folders.iter().map(|folder| folder.display().to_string()).collect()
    }
}

/// `repeat-` and 12 for `repeat-12`.
fn numbered(folder: &Path) -> Option<(String, u32)> {
    let name = name_of(folder);
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    Some((stem.to_owned(), name[stem.len()..].parse().ok()?))
}

/// The numbers that have no study, from the lowest to the highest that has a folder.
fn missing_repeats(paths: &[PathBuf], studies: &[PathBuf]) -> Vec<Skipped> {
    /// Wider gaps are between job ids or dates.
    const MOST_MISSING: u32 = 1000;
    let Some(found) = studies.iter().map(|study| numbered(study)).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let Some((stem, _)) = found.first().filter(|(stem, _)| found.iter().all(|(other, _)| other == stem))
    else {
        return Vec::new();
    };
    let parents = paths.iter().filter(|path| !studies.contains(path));
    let folders = parents.flat_map(|path| std::fs::read_dir(path).into_iter().flatten().flatten());
    let alike = folders.filter_map(|entry| numbered(&entry.path())).filter(|(other, _)| other == stem);
    let numbers: Vec<u32> = alike.map(|(_, number)| number).collect();
    let Some((&first, &last)) = numbers.iter().min().zip(numbers.iter().max()) else { return Vec::new() };
    let expected = if last - first <= MOST_MISSING { (first..=last).collect() } else { numbers };
    let missing = expected.into_iter().filter(|number| found.iter().all(|(_, own)| own != number));
    missing
        .map(|number| Skipped { name: format!("{stem}{number}"), reason: "it is missing".into() })
        .collect()
}

fn why_unfinished(comparison: &Comparison) -> Option<String> {
    let unfinished = comparison.runs.iter().filter(|run| !run.is_finished).map(|run| run.name.as_str());
    let names: IndexSet<&str> =
        unfinished.chain(comparison.skipped.iter().map(|own| own.name.as_str())).collect();
    (!names.is_empty())
        .then(|| format!("it is unfinished, and these are left out: {}", listed(&Vec::from_iter(names))))
}

fn over_repeats(values: impl Iterator<Item = f64>) -> Option<Estimate> {
    let values: Vec<f64> = values.collect();
    let value = mean(&values)?;
    Some(Estimate::new(value, student::margin(&values).map(|margin| (value - margin, value + margin))))
}

/// For times and ratios, which vary by a factor and cannot be negative.
fn geometric(values: impl Iterator<Item = f64>) -> Option<Estimate> {
    let logarithm = over_repeats(values.map(f64::ln))?;
    Some(Estimate::new(
        logarithm.value.exp(),
        logarithm.interval().map(|(low, high)| (low.exp(), high.exp())),
    ))
}

fn pooled_runs<'a>(entries: &[ScenarioEntry], measured: &[Measured<'a>]) -> Vec<PooledRun> {
    let pooled = |entry: &ScenarioEntry| {
        let own: Vec<&Measured> = measured.iter().filter(|(_, run)| run.name == entry.name).collect();
        let baseline =
            Some(entry.baseline.as_ref().unwrap_or(&entries[0].name)).filter(|name| **name != entry.name);
        let against = |&&(repeat, run): &&Measured<'a>| {
            let is_finished =
                repeat.comparison.runs.iter().any(|run| Some(&run.name) == baseline && run.is_finished);
            run.against.as_ref().filter(|against| is_finished && Some(&against.baseline) == baseline)
        };
        let contrasts: Vec<_> = own.iter().filter_map(against).collect();
        let mut by_variant: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for contrast in contrasts.iter().flat_map(|against| &against.variants) {
            by_variant
                .entry(contrast.variant_id.clone().unwrap_or_default())
                .or_default()
                .push(contrast.speedup.value);
        }
        (!own.is_empty()).then(|| PooledRun {
            name: entry.name.clone(),
            repeats: own.len(),
            verdict: vlaprof_verdict::worst(own.iter().map(|(_, run)| run.verdict)),
            baseline: baseline.cloned(),
            speedup: geometric(contrasts.iter().map(|against| against.overall.speedup.value)),
            variant_speedups: by_variant
                .into_iter()
                .map(|(id, own)| (id, geometric(own.into_iter())))
                .collect(),
            median_ms: geometric(own.iter().filter_map(|(_, run)| Some(run.median_ms()?.value))),
        })
    };
    entries.iter().filter_map(pooled).collect()
}

fn describe_machine(machine: &str, entries: &[ScenarioEntry], measured: &[Measured]) -> Machine {
    let hosts: IndexSet<String> = measured.iter().filter_map(|(_, run)| run.host.clone()).collect();
    let mut by_name: IndexMap<&str, Vec<&Curve>> = IndexMap::new();
    for (repeat, run) in measured {
        let curves = repeat.comparison.curves.iter().flat_map(|curves| &curves.runs);
        by_name.entry(&run.name).or_default().extend(curves.filter(|curve| curve.name == run.name));
    }
    let runs: Vec<Curve> = by_name.values().filter_map(|curves| pooled_curve(curves)).collect();
    let any = measured.iter().find_map(|(repeat, _)| repeat.comparison.curves.as_ref());
    Machine {
        machine: machine.into(),
        hosts: hosts.into_iter().collect(),
        runs: pooled_runs(entries, measured),
        curves: any.map(|any| Curves { runs, ..any.clone() }),
    }
}

fn pooled_curve(curves: &[&Curve]) -> Option<Curve> {
    let point = |&CurvePoint { axis_value, .. }: &CurvePoint| {
        let alike =
            curves.iter().flat_map(|curve| &curve.points).filter(|point| point.axis_value == axis_value);
        Some(CurvePoint {
            axis_value,
            e2e_ms_median: geometric(alike.map(|point| point.e2e_ms_median.value))?,
        })
    };
    let slope = |&CurveSlope { metric, .. }: &CurveSlope| {
        let alike = || curves.iter().filter_map(|curve| curve.slope_of(metric));
        Some(CurveSlope {
            metric,
            slope_ms: over_repeats(alike().map(|slope| slope.slope_ms.value))?,
            difference_ms: over_repeats(alike().filter_map(|slope| Some(slope.difference_ms?.value))),
        })
    };
    let first = *curves.first()?;
    Some(Curve {
        n_samples: curves.iter().map(|curve| curve.n_samples).sum(),
        points: first.points.iter().filter_map(point).collect(),
        slopes: first.slopes.iter().filter_map(slope).collect(),
        ..first.clone()
    })
}

/// Among the repeats on one kind of machine.
fn outliers(measured: &[Measured]) -> Vec<Skipped> {
    const LEAST_FACTOR: f64 = 1.1;
    const LEAST_DEVIATIONS: f64 = 5.0;
    let outlier = |(repeat, run): &Measured| {
        let others = measured.iter().filter(|(other, own)| own.name == run.name && other.name != repeat.name);
        let others: Vec<f64> = others.filter_map(|(_, own)| Some(own.median_ms()?.value.ln())).collect();
        let usual = median(others.iter().copied()).filter(|_| others.len() >= 2)?;
        let distance = run.median_ms()?.value.ln() - usual;
        let is_far =
            distance.abs() > LEAST_FACTOR.ln().max(LEAST_DEVIATIONS * robust_deviation(&others, usual)?);
        let (change, word) = (percent(distance.exp_m1().abs()), if distance > 0.0 { "more" } else { "less" });
        let host = run.host.as_deref().unwrap_or("an unnamed host");
        let reason = format!("on {host}, {} takes {change} {word} time than in the other repeats", run.name);
        is_far.then(|| Skipped { name: repeat.name.clone(), reason })
    };
    measured.iter().filter_map(outlier).collect()
}

fn judge(runs: &[PooledRun], repeats: &[Repeat], skipped: &[Skipped], options: &GateOptions) -> Gate {
    let compared = runs.iter().filter(|run| run.baseline.is_some());
    let speedups = compared.flat_map(|run| {
        let at_variants =
            run.variant_speedups.iter().map(|(id, speedup)| (format!("{} at {id}", run.name), *speedup));
        [(run.name.clone(), run.speedup)].into_iter().chain(at_variants)
    });
    let pooled = speedups
        .filter_map(|(name, speedup)| Some(gate::judge_pooled(&name, speedup, options.fail_if_slower?)));
    let gates =
        repeats.iter().filter_map(|repeat| Some((repeat.name.as_str(), repeat.comparison.gate.as_ref()?)));
    let decided = gates.clone().filter(|(_, gate)| !gate.needs_only_its_medians);
    let own =
        decided.map(|(name, gate)| (name, Ruling { verdict: gate.verdict, reason: gate.reason.clone() }));
    let absent: Vec<&str> = skipped.iter().map(|skipped| skipped.name.as_str()).collect();
    let Ruling { verdict, reason } = gate::judge_repeats(pooled.collect(), own.collect(), &absent);
    let accepted: IndexSet<_> = gates.flat_map(|(_, gate)| gate.accepted.clone()).collect();
    Gate {
        max_slowdown: options.fail_if_slower,
        max_action_error: options.fail_if_outputs_differ,
        verdict,
        reason,
        is_undecided: false,
        needs_only_its_medians: false,
        accepted: accepted.into_iter().collect(),
    }
}
