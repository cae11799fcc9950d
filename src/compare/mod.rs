//! Runs side by side. Timings of different runs are set against each other, and never pooled.

pub mod agreement;
mod comparison;
mod contrast;
pub mod curves;
mod figures;
mod gate;
pub mod gather;
pub mod grid;
mod pairing;
pub mod repeats;
mod samples;
pub mod scenarios;
pub mod schedule;
pub mod trend;
mod warnings;

use anyhow::{Context, Result};
use rayon::prelude::*;
use vlaprof_engine::WeightsKind;
use vlaprof_verdict::gate::Outcome;

pub use self::comparison::{
    Against, ComparedRun, Comparison, Estimates, Gate, NamedSoak, Skipped, VariantFigures,
};
pub use self::gate::GateOptions;
use self::pairing::Pairing;
use crate::analysis::Analysis;
use crate::compare::pairing::PairDoubt;
use crate::findings::WarningCode;
use crate::run::{FORMAT_VERSION, InputsAndOutputs, Manifest};
use crate::settings::Overrides;
use crate::steps::Timings;

/// One run, analysed.
pub struct Side {
    pub name: String,
    /// The name of its baseline. Without one, the first run is the baseline.
    pub baseline: Option<String>,
    /// A sweep file set it up, so it differs from the other scenarios on purpose.
    pub is_scenario: bool,
    pub swept: Overrides,
    pub analysis: Analysis,
    pub timings: Timings,
    pub stored: InputsAndOutputs,
}

#[derive(Clone, Copy, Debug)]
pub struct CompareOptions<'a> {
    pub gate: GateOptions,
    /// The runs are a history, in their order.
    pub is_trend: bool,
    pub accept: &'a [WarningCode],
    pub draws: usize,
    pub seed: u64,
}

pub fn compare(
    sides: &[Side],
    soaks: Vec<NamedSoak>,
    skipped: Vec<Skipped>,
    options: &CompareOptions,
) -> Result<Comparison> {
    // No other run stands in for a named baseline that was not measured.
    let baseline_of = |(index, side): (usize, &Side)| {
        side.baseline
            .as_ref()
            .map_or(0, |name| sides.iter().position(|other| other.name == *name).unwrap_or(index))
    };
    let baselines: Vec<usize> = if options.is_trend {
        baselines_in_a_history(sides, options)
    } else {
        sides.iter().enumerate().map(baseline_of).collect()
    };
    let (mut contrasts, mut doubts) = (Vec::new(), Vec::new());
    for (index, side) in sides.iter().enumerate() {
        let is_comparable =
            baselines[index] != index && has_worked(side) && has_worked(&sides[baselines[index]]);
        let found = is_comparable.then(|| against(&sides[baselines[index]], side, options));
        let (against, own_doubts) = found.transpose()?.unzip();
        contrasts.push(against);
        doubts.push(own_doubts.unwrap_or_default());
    }
    let ranks = ranks(sides, &baselines, &contrasts, options);
    let runs: Vec<ComparedRun> = (sides, ranks, contrasts)
        .into_par_iter()
        .map(|(side, rank, against)| figures::describe(side, rank, against, options))
        .collect();
    let mut warnings = warnings::of_runs(sides, &runs);
    let of_pairs = doubts.iter().flatten().filter(|doubt| doubt.run.is_none());
    warnings.extend(of_pairs.map(|doubt| doubt.finding.warning()));
    let gated = (0..runs.len()).filter(|&run| baselines[run] != run);
    let pairs: Vec<_> = gated.map(|run| (&runs[run], &runs[baselines[run]], &doubts[run][..])).collect();
    let gate =
        options.gate.is_set().then(|| gate::judge(&pairs, &without_baseline(sides), &skipped, options));
    Ok(Comparison {
        format_version: FORMAT_VERSION,
        noise_floor: options.gate.noise_floor,
        gate,
        warnings,
        explanation: sides.iter().filter_map(explanation).collect(),
        notes: notes(sides, &runs, &soaks),
        curves: if options.is_trend { None } else { curves::find(sides, &runs, options) },
        trend: options.is_trend.then(|| trend::find(sides, &runs, options.accept)),
        runs,
        soaks,
        skipped,
        folders: Vec::new(),
    })
}

/// Only the gate needs any.
fn baselines_in_a_history(sides: &[Side], options: &CompareOptions) -> Vec<usize> {
    let mut baselines: Vec<usize> = (0..sides.len()).collect();
    if options.gate.is_set() {
        for (latest, baseline) in trend::gated_pairs(sides, options.accept) {
            baselines[latest] = baseline;
        }
    }
    baselines
}

/// Each run that names a baseline which is no measured sweep, with that baseline's name.
fn without_baseline(sides: &[Side]) -> Vec<(&str, &str)> {
    let named = sides.iter().filter_map(|side| Some((side.name.as_str(), side.baseline.as_deref()?)));
    named.filter(|(_, baseline)| sides.iter().all(|side| side.name != *baseline)).collect()
}

fn has_worked(side: &Side) -> bool {
    side.analysis.summary.variants.iter().any(|row| row.e2e_ms_max.is_some())
}

/// For each run, one more than the number of runs with its baseline that are shown to be faster.
fn ranks(
    sides: &[Side],
    baselines: &[usize],
    contrasts: &[Option<Against>],
    options: &CompareOptions,
) -> Vec<usize> {
    let mut ranks: Vec<usize> =
        sides.iter().map(|side| if has_worked(side) { 1 } else { sides.len() }).collect();
    for second in 0..sides.len() {
        for first in 0..second {
            let is_rival_of =
                |run: usize, rival: usize| baselines[run] == baselines[rival] || baselines[run] == rival;
            if !is_rival_of(first, second) && !is_rival_of(second, first) {
                continue;
            }
            // Always the earlier run first, so that two runs cannot each lose to the other.
            let outcome = match &contrasts[second] {
                Some(against) if baselines[second] == first => Some(against.overall.outcome),
                _ => {
                    Pairing::new(&sides[first], &sides[second], options).and_then(|pairing| pairing.outcome())
                }
            };
            match outcome {
                Some(Outcome::Slower) if is_rival_of(second, first) => ranks[second] += 1,
                Some(Outcome::Faster) if is_rival_of(first, second) => ranks[first] += 1,
                _ => {}
            }
        }
    }
    ranks
}

fn notes(sides: &[Side], runs: &[ComparedRun], soaks: &[NamedSoak]) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for note in sides.iter().flat_map(|side| &side.analysis.summary.notes) {
        let having: Vec<&str> = sides
            .iter()
            .filter(|side| side.analysis.summary.notes.contains(note))
            .map(|side| side.name.as_str())
            .collect();
        let note = if having.len() == sides.len() {
            note.clone()
        } else {
            format!("{}: {note}", crate::text::listed(&having))
        };
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    for (name, baseline) in without_baseline(sides) {
        let why =
            if soaks.iter().any(|soak| soak.name == baseline) { "is a soak" } else { "was not measured" };
        notes.push(format!("{name} is compared with nothing, since its baseline {baseline} {why}."));
    }
    if !soaks.is_empty() {
        notes.push("Soaks are listed with their own verdicts, and are neither ranked nor gated.".into());
    }
    notes.extend(short_runs(sides, runs));
    let is_seeded_and_compared = |run: &ComparedRun| {
        run.weights == Some(WeightsKind::Seeded)
            && run.against.as_ref().is_some_and(|a| a.agreement.is_some())
    };
    if runs.iter().any(is_seeded_and_compared) {
        notes.push(
            "With seeded random weights the outputs vary little, so equal outputs and accepted drafts prove less.".into(),
        );
    }
    notes
}

/// A short run may lie entirely within one slow period of the machine, and then shows no drift.
fn short_runs(sides: &[Side], runs: &[ComparedRun]) -> Option<String> {
    const LEAST_SECONDS: f64 = 10.0;
    let is_short = |name: &str| {
        let steps = sides.iter().filter(|side| side.name == name).map(|side| &side.timings.steps);
        let total_ms: f64 =
            steps.flat_map(|steps| (0..steps.len()).filter_map(|row| steps.latency_ms(row))).sum();
        total_ms < 1000.0 * LEAST_SECONDS
    };
    let is_doubtful = |run: &ComparedRun| {
        let single = run.against.as_ref().filter(|against| against.run_to_run_noise == "noise_floor");
        single.is_some_and(|against| is_short(&run.name) || is_short(&against.baseline))
    };
    runs.iter().any(is_doubtful).then(|| {
        format!(
            "Runs of under {LEAST_SECONDS} s cannot show how a shared machine's speed drifts, so a difference may \
             come from the machine. Measure for longer, or {}.",
            if runs.iter().filter_map(|run| run.against.as_ref()).any(|against| against.rounds > 0) {
                "in at least three rounds (--rounds)"
            } else {
                "as scenarios"
            }
        )
    })
}

/// With the reasons to doubt it.
fn against(baseline: &Side, side: &Side, options: &CompareOptions) -> Result<(Against, Vec<PairDoubt>)> {
    let apart = || {
        format!(
            "{} and {} share no variant with successful calls; measure both with the same --lengths or --sweep",
            baseline.name, side.name
        )
    };
    let pairing = Pairing::new(baseline, side, options).with_context(apart)?;
    let (overall, noise_margin, variants) = pairing.contrasts().with_context(apart)?;
    let difference = |figure: fn(&Manifest) -> Option<f64>| {
        Some(figure(side.timings.manifest.as_ref()?)? - figure(baseline.timings.manifest.as_ref()?)?)
    };
    let against = Against {
        baseline: baseline.name.clone(),
        paired: pairing.is_paired(),
        run_to_run_noise: if pairing.has_rounds() { "rounds" } else { "noise_floor" },
        rounds: pairing.round_starts.len(),
        noise_margin,
        overall,
        variants,
        agreement: agreement::between(&baseline.stored, &side.stored)
            .filter(|_| pairing.has_the_same_inputs()),
        has_short_turns: pairing.has_short_turns,
        baseline_columns: baseline.analysis.summary.columns.clone(),
        very_slow_calls: pairing.very_slow_calls(),
        load_time_difference_ms: difference(|manifest| manifest.load_time_ms),
        resident_difference_mb: difference(|manifest| manifest.resident_memory.after_load_mb),
        mismatches: pairing.mismatches.clone(),
    };
    Ok((against, pairing.doubts()))
}

fn explanation(side: &Side) -> Option<String> {
    let text = &side.timings.explanation;
    (!text.is_empty()).then(|| format!("{}: {text}", crate::text::escape::line(&side.name)))
}
