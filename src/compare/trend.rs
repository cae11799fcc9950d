//! Runs as a history: where it became slower or faster, and stayed so.

use std::ops::Range;

use indexmap::IndexMap;
use serde::Serialize;
use vlaprof_verdict::stats::change_points::{self, Levels};
use vlaprof_verdict::stats::median;

use super::{ComparedRun, Side};
use crate::findings::WarningCode;
use crate::steps::pieces_of_a_step;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Trend {
    /// Runs of one machine and one workload. The latest run's comes first.
    pub histories: Vec<History>,
    /// Of all histories, in the order of the runs.
    pub changes: Vec<LastingChange>,
    pub outliers: Vec<Outlier>,
}

#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub runs: Vec<String>,
    /// What keeps it apart from the first.
    pub differs_by: Option<String>,
    /// The standard deviation of a run's median, as a share. `None` if the runs are too few to look for changes.
    pub noise: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::AsRefStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TrendFigure {
    Median,
    P95,
}

#[derive(Clone, Debug, Serialize)]
pub struct LastingChange {
    /// The first at the new level.
    pub run: String,
    pub source_commit: Option<String>,
    /// The p95 is named only where the median did not change in the same way.
    pub figure: TrendFigure,
    pub before_ms: f64,
    pub after_ms: f64,
    /// As a share: 0.15 is 15% slower.
    pub change: f64,
    pub stage: Option<String>,
    pub stage_change_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outlier {
    pub run: String,
    /// Of its median against that of the runs around it, as a share.
    pub change: f64,
    /// No later run shows whether it lasts.
    pub is_latest: bool,
}

/// The chances that a flat history shows a change in its median, and in its p95 alone.
const FALSE_RATE_OF_MEDIAN: f64 = 0.015;
const FALSE_RATE_OF_P95: f64 = 0.005;
/// A history that is steadier than this would show changes too small to matter.
const LEAST_NOISE: f64 = 0.005;
/// A change of the p95 this near to one of the median, in its run and in its size, is the same change.
const SAME_CHANGE_RUNS: usize = 2;
const SAME_CHANGE_SHARE: f64 = 0.15;
const LEAST_SHARE_OF_A_STAGE: f64 = 1.0 / 3.0;

/// Runs are compared only where all of these are equal.
#[derive(PartialEq, Eq, Hash)]
struct Conditions {
    machine: String,
    workload: String,
    set_up: String,
}

impl Conditions {
    fn of(side: &Side, ignores_host: bool) -> Self {
        let variants: Vec<&str> =
            side.analysis.summary.variants.iter().map(|row| row.variant_id.as_str()).collect();
        let Some(manifest) = &side.timings.manifest else {
            return Self { machine: "unknown".into(), workload: variants.join(","), set_up: String::new() };
        };
        let (environment, is_paced) = (&manifest.environment, side.analysis.summary.paced);
        let host = manifest.host.as_deref().filter(|_| !ignores_host);
        let cores = format!("{} cores", environment.cpu_cores);
        let machine = [host, Some(&environment.cpu), Some(&cores), environment.gpu.as_deref()];
        let policy = &manifest.policy;
        let scenario = side.name.rsplit('/').next().filter(|_| side.is_scenario);
        let steps = policy.denoise_steps.map(|steps| format!("{steps} denoising steps"));
        let arithmetic = policy.arithmetic.map(|arithmetic| format!("{} arithmetic", arithmetic));
        let set_up = [
            scenario,
            Some(&policy.family),
            policy.device.as_deref(),
            policy.precision.as_deref(),
            arithmetic.as_deref(),
            steps.as_deref(),
        ];
        Self {
            machine: machine.into_iter().flatten().collect::<Vec<_>>().join(", "),
            workload: format!("{} {variants:?} {is_paced}", manifest.workload_sha256),
            set_up: set_up.into_iter().flatten().collect::<Vec<_>>().join(", "),
        }
    }

    fn difference_from(&self, first: &Self) -> Option<String> {
        if self.machine != first.machine {
            Some(format!("another machine ({})", self.machine))
        } else if self.set_up != first.set_up {
            Some(format!("another set-up ({})", self.set_up))
        } else {
            (self.workload != first.workload).then(|| "another workload: other inputs or lengths".into())
        }
    }
}

/// The places of each history's runs, with what keeps it apart from the first, which is the latest run's.
fn histories(sides: &[Side], accept: &[WarningCode]) -> Vec<(Vec<usize>, Option<String>)> {
    let mut groups: IndexMap<Conditions, Vec<usize>> = IndexMap::new();
    for (place, side) in sides.iter().enumerate().rev() {
        groups
            .entry(Conditions::of(side, accept.contains(&WarningCode::Mismatch)))
            .or_default()
            .insert(0, place);
    }
    let Some((first, _)) = groups.first() else { return Vec::new() };
    groups.iter().map(|(conditions, places)| (places.clone(), conditions.difference_from(first))).collect()
}

/// For the gate: the latest run of each history that is still being measured, with the middle one of the runs before it.
pub fn gated_pairs(sides: &[Side], accept: &[WarningCode]) -> Vec<(usize, usize)> {
    const RUNS_BEFORE: usize = 5;
    let all = histories(sides, accept);
    let Some([.., last_but_one, _]) = all.first().map(|(places, _)| &places[..]) else { return Vec::new() };
    let median_ms = |place: usize| {
        let rows = sides[place].analysis.summary.variants.iter();
        rows.map(|row| row.e2e_ms_pooled_p50.unwrap_or(f64::INFINITY)).sum::<f64>()
    };
    let mut pairs = Vec::new();
    for (places, _) in &all {
        if let Some((&latest, before)) = places.split_last().filter(|(latest, _)| *latest > last_but_one) {
            let mut recent = before[before.len().saturating_sub(RUNS_BEFORE)..].to_vec();
            recent.sort_by(|&a, &b| median_ms(a).total_cmp(&median_ms(b)));
            pairs.extend(recent.get(recent.len().saturating_sub(1) / 2).map(|&baseline| (latest, baseline)));
        }
    }
    pairs
}

pub fn find(sides: &[Side], runs: &[ComparedRun], accept: &[WarningCode]) -> Trend {
    let mut trend = Trend::default();
    for (places, differs_by) in histories(sides, accept) {
        let all = || places.iter().map(|&place| &runs[place]);
        let timed: Vec<&ComparedRun> =
            all().filter(|run| figure_ms(run, TrendFigure::Median).is_some()).collect();
        let noise = add_changes(&mut trend, &timed);
        trend.histories.push(History {
            runs: all().map(|run| run.name.clone()).collect(),
            differs_by,
            noise,
        });
    }
    trend.changes.sort_by_key(|change| runs.iter().position(|run| run.name == change.run));
    trend
}

fn figure_ms(run: &ComparedRun, figure: TrendFigure) -> Option<f64> {
    let estimate = if figure == TrendFigure::Median { run.median_ms() } else { run.e2e_ms_pooled_p95 };
    estimate.map(|estimate| estimate.value).filter(|&ms| ms > 0.0)
}

/// Noise grows with the time, so levels are looked for among the logarithms.
fn levels(runs: &[&ComparedRun], figure: TrendFigure, false_rate: f64) -> Option<Levels> {
    let logarithms: Option<Vec<f64>> = runs.iter().map(|run| figure_ms(run, figure).map(f64::ln)).collect();
    change_points::find(&logarithms?, false_rate, LEAST_NOISE)
}

/// The level that holds `place`.
fn level_around(levels: &Levels, place: usize, count: usize) -> Range<usize> {
    let start = levels.starts.iter().copied().rfind(|&start| start <= place).unwrap_or(0);
    start..levels.starts.iter().copied().find(|&start| start > place).unwrap_or(count)
}

/// Returns the noise between the runs.
fn add_changes(trend: &mut Trend, runs: &[&ComparedRun]) -> Option<f64> {
    let of_median = levels(runs, TrendFigure::Median, FALSE_RATE_OF_MEDIAN)?;
    trend.changes.extend(
        of_median.starts.iter().filter_map(|&start| change(runs, &of_median, start, TrendFigure::Median)),
    );
    let of_p95 = levels(runs, TrendFigure::P95, FALSE_RATE_OF_P95).unwrap_or_default();
    for &start in &of_p95.starts {
        let Some(own) = change(runs, &of_p95, start, TrendFigure::P95) else { continue };
        let near = of_median.starts.iter().filter(|other| other.abs_diff(start) <= SAME_CHANGE_RUNS);
        let is_alike =
            |other: LastingChange| ((1.0 + own.change) / (1.0 + other.change)).ln().abs() < SAME_CHANGE_SHARE;
        if !near.filter_map(|&other| change(runs, &of_median, other, TrendFigure::Median)).any(is_alike) {
            trend.changes.push(own);
        }
    }
    for &place in &of_median.outliers {
        let around = &runs[level_around(&of_median, place, runs.len())];
        let usual_ms = median(around.iter().filter_map(|run| figure_ms(run, TrendFigure::Median)))?;
        let change = figure_ms(runs[place], TrendFigure::Median)? / usual_ms - 1.0;
        trend.outliers.push(Outlier {
            run: runs[place].name.clone(),
            change,
            is_latest: place + 1 == runs.len(),
        });
    }
    Some(of_median.noise)
}

fn change(
    runs: &[&ComparedRun],
    levels: &Levels,
    start: usize,
    figure: TrendFigure,
) -> Option<LastingChange> {
    let [before, after] = [start - 1, start].map(|place| &runs[level_around(levels, place, runs.len())]);
    let level_ms = |runs: &[&ComparedRun]| median(runs.iter().filter_map(|run| figure_ms(run, figure)));
    let (before_ms, after_ms) = (level_ms(before)?, level_ms(after)?);
    let stage = stage_behind(before, after, after_ms - before_ms).filter(|_| figure == TrendFigure::Median);
    let (stage, stage_change_ms) = stage.unzip();
    Some(LastingChange {
        run: runs[start].name.clone(),
        source_commit: runs[start].source_commit.clone(),
        figure,
        before_ms,
        after_ms,
        change: after_ms / before_ms - 1.0,
        stage,
        stage_change_ms,
    })
}

/// A stage that a run does not have took none of its time.
fn stage_behind(before: &[&ComparedRun], after: &[&ComparedRun], change_ms: f64) -> Option<(String, f64)> {
    let level_ms = |runs: &[&ComparedRun], name: &str| {
        median(runs.iter().map(|run| run.medians.get(name).map_or(0.0, |estimate| estimate.value)))
    };
    let pieces = [before.last()?, after.first()?].into_iter().flat_map(|run| pieces_of_a_step(&run.columns));
    let moved = pieces.filter(|piece| !piece.occasional).filter_map(|piece| {
        Some((piece.stem().to_owned(), level_ms(after, &piece.name)? - level_ms(before, &piece.name)?))
    });
    let most = moved.max_by(|a, b| (a.1 / change_ms).total_cmp(&(b.1 / change_ms)))?;
    (most.1 / change_ms >= LEAST_SHARE_OF_A_STAGE).then_some(most)
}
