//! The page of a comparison.

mod curves;
mod overview;
mod repeats;
mod tables;
mod trend;

use std::ops::Range;

use vlaprof_verdict::Verdict;
use vlaprof_verdict::gate::{MIN_ROUNDS, Outcome};
use vlaprof_verdict::stats::Estimate;

pub use self::curves::tables as curve_tables;
pub use self::repeats::{repeats_for_a_paper, repeats_page};
pub use self::tables::{ranking, stage_medians};
pub use self::trend::findings as trend_findings;
use super::overruled;
use super::soak::soak_headline;
use crate::compare::agreement::Agreement;
use crate::compare::{Against, ComparedRun, Comparison};
use crate::report::page::{Page, Table, shown};
use crate::text::listed;
use crate::text::number::{floored, percent};

const MOST_RUNS_IN_SENTENCES: usize = 8;

fn differs(run: &ComparedRun) -> bool {
    run.against.as_ref().and_then(|against| against.agreement.as_ref()).is_some_and(Agreement::differs_much)
}

pub fn sentence(run: &ComparedRun) -> Option<String> {
    let (Against { baseline, overall, .. }, name) = (run.against.as_ref()?, &run.name);
    let mut outputs = String::from(if differs(run) { ", but ITS OUTPUTS DIFFER" } else { "" });
    outputs.extend(
        (run.failed_steps > 0)
            .then(|| format!(", but {} OF ITS {} CALLS OR TICKS FAILED", run.failed_steps, run.n_steps)),
    );
    let speedup = shown(&overall.speedup);
    let claim = match overall.outcome {
        Outcome::Faster => format!("is faster than {baseline}, with a speed-up of {speedup}"),
        Outcome::Slower => format!("is {} slower than {baseline}", slowdown(&overall.speedup)),
        Outcome::NoDifferenceShown => {
            format!("against {baseline}: no difference shown, with a speed-up of {speedup}")
        }
        Outcome::TooFewSamples => {
            format!("against {baseline}: too few samples to tell, with a speed-up of {speedup}")
        }
    };
    Some(format!("{name} {claim}{outputs}."))
}

/// `14% [9%, 20%]`.
fn slowdown(speedup: &Estimate) -> String {
    let added = |speedup: f64| percent(1.0 / speedup - 1.0);
    let interval = speedup.interval().map(|(low, high)| format!(" [{}, {}]", added(high), added(low)));
    added(speedup.value) + &interval.unwrap_or_default()
}

/// The fastest of those that are shown to differ from their baseline.
fn fastest_that_differs(runs: &[ComparedRun]) -> Option<&ComparedRun> {
    let contrasts = runs.iter().filter_map(|run| Some((run, &run.against.as_ref()?.overall)));
    let shown_apart =
        contrasts.filter(|(_, contrast)| matches!(contrast.outcome, Outcome::Faster | Outcome::Slower));
    shown_apart.max_by(|a, b| a.1.speedup.value.total_cmp(&b.1.speedup.value)).map(|(run, _)| run)
}

/// `30 Hz`, if all runs have that target.
fn common_rate(runs: &[ComparedRun]) -> String {
    match runs {
        [first, ..] if runs.iter().all(|run| run.target_control_hz == first.target_control_hz) => {
            format!("{} Hz", first.target_control_hz)
        }
        _ => "the control rate".into(),
    }
}

fn headline(comparison: &Comparison) -> String {
    if let Some(gate) = &comparison.gate {
        let outputs = if comparison.runs.iter().any(differs) { ", and THE OUTPUTS DIFFER" } else { "" };
        return format!(
            "{}: {}{outputs}.{}",
            gate.verdict.as_ref().to_uppercase(),
            gate.reason,
            overruled(&gate.accepted)
        );
    }
    if let Some(found) = &comparison.trend {
        return trend::headline(found, &comparison.runs);
    }
    let contrasts = || comparison.runs.iter().filter_map(|run| Some((run, &run.against.as_ref()?.overall)));
    match fastest_that_differs(&comparison.runs).and_then(sentence) {
        Some(sentence) => sentence,
        None if contrasts().next().is_none() => {
            "There is nothing to compare: fewer than two sweeps were measured successfully.".into()
        }
        None if contrasts().any(|(_, contrast)| contrast.outcome == Outcome::TooFewSamples) => {
            "No difference shown: a confidence interval needs at least 6 samples.".into()
        }
        None if comparison.runs.iter().any(differs) => {
            "No difference shown in speed, but THE OUTPUTS DIFFER.".into()
        }
        None => "No difference shown: the confidence interval of each speed-up includes 1.".into(),
    }
}

/// What a comparison of medians would hide: a worse tail, and a failed soak.
fn alarms(comparison: &Comparison) -> impl Iterator<Item = String> {
    let tail = |run: &ComparedRun| {
        let against = run.against.as_ref().filter(|against| against.overall.outcome != Outcome::Slower)?;
        let ratio = against.overall.p95_ratio.ci95_low.filter(|ratio| ratio.is_finite())?;
        (ratio > 1.0 + against.noise_margin).then(|| {
            format!(
                "The p95 of {} is at least {} times that of {}.",
                run.name,
                floored(ratio),
                against.baseline
            )
        })
    };
    let failed = comparison.soaks.iter().filter(|soak| soak.summary.sweep.verdict == Verdict::Fail);
    let tails = comparison.runs.iter().filter(|_| comparison.gate.is_none()).filter_map(tail);
    tails.chain(failed.map(|soak| format!("The soak {} FAILED.", soak.name)))
}

/// Which set-ups to choose from.
fn holding(runs: &[ComparedRun]) -> Option<String> {
    let passing = runs.iter().filter(|run| run.verdict == Verdict::Pass && !differs(run));
    let names: Vec<&str> = passing.map(|run| run.name.as_str()).collect();
    let scope = if runs.iter().any(differs) {
        "Among the runs whose outputs do not differ"
    } else {
        "Among these runs"
    };
    let rate = common_rate(runs);
    (!runs.is_empty()).then(|| match names[..] {
        [] => format!("{scope}, none is shown to meet {rate}. Each run's own report says why."),
        _ => format!("{scope}, {rate} is met by: {}.", listed(&names)),
    })
}

/// How the intervals allow for the noise between runs.
pub fn noise(comparison: &Comparison) -> impl Iterator<Item = String> {
    let widest = |rounds: Range<usize>| {
        let all = comparison.runs.iter().filter_map(|run| run.against.as_ref());
        let margins =
            all.filter(|against| rounds.contains(&against.rounds)).map(|against| against.noise_margin);
        margins.reduce(f64::max).map(percent)
    };
    let widened = |margin: String| {
        format!(
            "the confidence intervals are widened by up to {margin}. That covers a noise floor of {} (--noise-floor), \
             and the drift within each run.",
            percent(comparison.noise_floor)
        )
    };
    let in_rounds = widest(MIN_ROUNDS..usize::MAX).map(|margin| {
        let how = if comparison.runs.iter().filter_map(|run| run.against.as_ref()).any(|own| own.has_short_turns) {
            " of four calls"
        } else {
            ""
        };
        let level = if comparison.gate.is_some() { " For the gate, that margin has a confidence of 97%." } else { "" };
        format!(
            "Where runs took turns{how}, the confidence intervals cover the spread between their rounds, up to {margin}.{level}"
        )
    });
    let in_few_rounds = widest(1..MIN_ROUNDS).map(|margin| {
        format!(
            "Three rounds are needed to measure the noise between runs (--rounds). Where runs had fewer, {}",
            widened(margin)
        )
    });
    let single = widest(0..1).map(|margin| format!("Where runs did not take turns, {}", widened(margin)));
    in_rounds.into_iter().chain(in_few_rounds).chain(single)
}

pub fn comparison_page(comparison: &Comparison) -> Page {
    let (runs, headline) = (&comparison.runs, headline(comparison));
    let skipped =
        comparison.skipped.iter().map(|skipped| format!("{} was skipped: {}", skipped.name, skipped.reason));
    let soaks =
        comparison.soaks.iter().map(|soak| format!("{}: {}", soak.name, soak_headline(&soak.summary)));
    let accepting = runs.iter().filter(|run| !run.accepted.is_empty());
    // With many runs, their table says the same in less room.
    let sentences = runs
        .iter()
        .filter_map(sentence)
        .filter(|sentence| *sentence != headline && runs.len() <= MOST_RUNS_IN_SENTENCES);
    let failures = runs.iter().filter(|run| run.failed_steps > 0).map(|run| {
        format!("In {}, {} of {} calls or ticks failed.", run.name, run.failed_steps, run.n_steps)
    });
    let names = runs
        .iter()
        .map(|run| run.name.as_str())
        .chain(comparison.soaks.iter().map(|soak| soak.name.as_str()));
    let mut tables = tables::all(runs);
    let mut slopes = Vec::new();
    if let Some(found) = &comparison.curves {
        let is_detail = found.runs.len() > MOST_RUNS_IN_SENTENCES;
        tables.splice(
            1..1,
            curves::tables(found, tables::MOST_RUNS_SIDE_BY_SIDE)
                .into_iter()
                .map(|table| Table { is_detail, ..table }),
        );
        slopes.extend(curves::slope_sentences(found, runs).into_iter().filter(|_| !is_detail));
    }
    let slopes_if =
        |is_clear: bool| slopes.iter().filter(move |(_, own)| *own == is_clear).map(|(text, _)| text.clone());
    let (mut kind, mut history) = ("Comparison", Vec::new());
    if let Some(found) = &comparison.trend {
        (kind, history) = ("History", trend::findings(found, &headline));
        tables = [trend::table(found, runs)].into_iter().chain(tables::details(runs)).collect();
    }
    let method: Vec<String> =
        ["95%, by the bootstrap over samples.".into()].into_iter().chain(noise(comparison)).collect();
    Page {
        overview: overview::of_comparison(comparison),
        title: format!("{kind} of {}", listed(&names.collect::<Vec<_>>())),
        verdict: comparison.gate.as_ref().map(|gate| gate.verdict),
        notes: comparison.notes.clone(),
        asides: sentences.chain(slopes_if(false)).chain(noise(comparison)).collect(),
        findings: failures
            .chain(slopes_if(true))
            .chain(history)
            .chain(accepting.map(|run| format!("In {},{}", run.name, overruled(&run.accepted))))
            .chain(soaks)
            .chain(skipped)
            .collect(),
        warnings: comparison.warnings.clone(),
        tables,
        environment: vec![("Confidence intervals".into(), method.join(" "))],
        headline: alarms(comparison).fold(headline, |headline, alarm| format!("{headline} {alarm}")),
        ..Page::default()
    }
}
