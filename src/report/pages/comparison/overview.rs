//! The first screen of a comparison, a history and a repeated study.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::gate::Outcome;
use vlaprof_verdict::stats::Estimate;

use super::{common_rate, differs, fastest_that_differs, holding};
use crate::compare::repeats::{PooledRun, Repeats};
use crate::compare::trend::Trend;
use crate::compare::{ComparedRun, Comparison, Gate};
use crate::report::page::shown;
use crate::report::page::{KeyFigure, Overview};
use crate::text::number::{counted, short};

fn answer_of(gate: &Gate) -> String {
    match gate.verdict {
        Verdict::Pass => "The change is within the limits",
        Verdict::Fail => "The change does not pass the gate",
        Verdict::Inconclusive => "The data cannot tell whether the change is within the limits",
    }
    .into()
}

/// A gate is about the slowest run, and any other comparison about the fastest.
fn featured<Run>(runs: &[Run], has_gate: bool, speedup: impl Fn(&Run) -> Option<Estimate>) -> Option<&Run> {
    let sign = if has_gate { -1.0 } else { 1.0 };
    let compared = runs.iter().filter_map(|run| Some((run, sign * speedup(run)?.value)));
    compared.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(run, _)| run)
}

fn median(name: &str, ms: Option<Estimate>) -> KeyFigure {
    KeyFigure::estimated_time(format!("Median of {name:.40}"), ms)
}

fn speedup(name: &str, speedup: Estimate) -> KeyFigure {
    let note =
        speedup.interval().map(|(low, high)| format!("95% interval: {} to {}", short(low), short(high)));
    let value = format!("{} times", short(speedup.value));
    KeyFigure::new(format!("Speed-up of {name:.40}"), Some(value), note.unwrap_or_default())
}

fn median_of_run(name: &str, run: Option<&ComparedRun>) -> KeyFigure {
    let mut figure = median(name, run.and_then(ComparedRun::median_ms));
    if let Some(count @ 2..) = run.map(|run| run.variants.len()) {
        figure.name += &format!(", averaged over {count} variants");
    }
    figure
}

fn passing(verdicts: Vec<Verdict>, rate: &str) -> KeyFigure {
    let count = verdicts.iter().filter(|&&verdict| verdict == Verdict::Pass).count();
    KeyFigure::new(format!("Shown to meet {rate}"), Some(format!("{count} of {}", verdicts.len())), "")
}

pub fn of_comparison(comparison: &Comparison) -> Overview {
    let Comparison { runs, gate, trend, .. } = comparison;
    let created_utc = runs.iter().filter_map(|run| run.created_utc.clone()).max();
    let mut overview = match trend {
        Some(trend) => of_history(trend, runs),
        None => of_runs(runs, gate.as_ref()),
    };
    let models: Vec<_> = runs.iter().map(|run| run.model.as_ref()).collect();
    let common_model =
        models.first().copied().flatten().filter(|_| models.iter().all(|own| *own == models[0]));
    overview.context = common_model.cloned();
    overview.answer = gate.as_ref().map_or(overview.answer, answer_of);
    // A gate compares the runs with each other, so its pass says nothing of the rate.
    let judged = if trend.is_some() { &runs[runs.len().saturating_sub(1)..] } else { runs };
    let failing = judged.iter().filter(|run| run.verdict == Verdict::Fail).count();
    if failing > 0 && trend.is_some() {
        overview.answer += ". The latest run misses its rate";
    } else if failing > 0 && gate.is_some() {
        overview.answer += &format!(". The rate is missed by {}", counted(failing, "run"));
    }
    Overview { created_utc, ..overview }
}

fn of_runs(runs: &[ComparedRun], gate: Option<&Gate>) -> Overview {
    let has_gate = gate.is_some();
    let mut overview = Overview {
        answer: "No clear difference in speed".into(),
        advice: holding(runs),
        ..Overview::default()
    };
    let chosen = fastest_that_differs(runs)
        .filter(|_| !has_gate)
        .or_else(|| featured(runs, has_gate, |run| Some(run.against.as_ref()?.overall.speedup)));
    let Some((run, against)) = chosen.and_then(|run| Some((run, run.against.as_ref()?))) else {
        return Overview { answer: "Nothing to compare".into(), ..overview };
    };
    if let Some((stage, difference_ms)) = run.stage_behind_difference()
        && matches!(against.overall.outcome, Outcome::Faster | Outcome::Slower)
    {
        let (name, stage, difference_ms) = (&run.name, stage.label(), shown(&difference_ms));
        let cause = format!("In {name}, the stage that changed most is {stage}, by {difference_ms} ms.");
        overview.advice =
            Some(overview.advice.into_iter().fold(cause, |cause, rest| format!("{cause} {rest}")));
    }
    let baseline = runs.iter().find(|other| other.name == against.baseline);
    overview.figures = vec![
        median_of_run(&against.baseline, baseline),
        median_of_run(&run.name, Some(run)),
        speedup(&run.name, against.overall.speedup),
        passing(runs.iter().map(|run| run.verdict).collect(), &common_rate(runs)),
    ];
    let added_share = |ratio: f64| (ratio - 1.0).max(0.0);
    let is_mostly_in_the_tail = added_share(against.overall.p95_ratio.value)
        > gate.and_then(|gate| gate.max_slowdown).unwrap_or(f64::INFINITY)
            + 2.0 * added_share(1.0 / against.overall.speedup.value);
    if is_mostly_in_the_tail && gate.is_some_and(|gate| gate.verdict != Verdict::Pass) {
        let p95 = |run: &ComparedRun| {
            KeyFigure::estimated_time(format!("p95 of {:.40}", run.name), run.e2e_ms_pooled_p95)
        };
        overview.figures.splice(..2, baseline.into_iter().chain([run]).map(p95));
    }
    let with_outcome = |outcome: Outcome| -> Vec<&ComparedRun> {
        runs.iter()
            .filter(|run| run.against.as_ref().is_some_and(|own| own.overall.outcome == outcome))
            .collect()
    };
    let clause = |(outcome, word): (Outcome, &str)| match with_outcome(outcome)[..] {
        [] => None,
        [only] => Some(format!("{:.60} is {word}", only.name)),
        ref several => Some(format!("{} set-ups are {word}", several.len())),
    };
    let clauses = [(Outcome::Faster, "faster"), (Outcome::Slower, "slower")].into_iter().filter_map(clause);
    if let Some(answer) = clauses.reduce(|faster, slower| format!("{faster}, and {slower}")) {
        overview.answer = answer;
    } else if !with_outcome(Outcome::TooFewSamples).is_empty() {
        overview.answer = "Too few samples to tell".into();
    }
    if runs.iter().any(|run| run.failed_steps > 0) {
        overview.answer += ". Some calls failed";
    } else if runs.iter().any(differs) {
        overview.answer += ". Some outputs differ";
    }
    overview
}

fn of_history(trend: &Trend, runs: &[ComparedRun]) -> Overview {
    let latest = runs.last();
    let answer = match trend.changes.len() {
        0 if trend.histories.first().is_none_or(|history| history.noise.is_none()) => {
            "Too few runs to look for a change".into()
        }
        0 => "No lasting change is shown".into(),
        1 if trend.changes[0].change > 0.0 => "One lasting slowdown".into(),
        1 => "One lasting speed-up".into(),
        count => counted(count, "lasting change"),
    };
    let figures = vec![
        median_of_run("the latest run", latest),
        KeyFigure::estimated_time("p95 of the latest run", latest.and_then(|run| run.e2e_ms_pooled_p95)),
        KeyFigure::new("Outliers", Some(trend.outliers.len().to_string()), ""),
        passing(runs.iter().map(|run| run.verdict).collect(), &common_rate(runs)),
    ];
    Overview { answer, figures, ..Overview::default() }
}

pub fn of_repeats(found: &Repeats) -> Overview {
    let Repeats { gate, runs, repeats, .. } = found;
    let figures = |run: &PooledRun| {
        let baseline = runs.iter().find(|other| Some(&other.name) == run.baseline.as_ref())?;
        Some(vec![
            median(&baseline.name, baseline.median_ms),
            median(&run.name, run.median_ms),
            speedup(&run.name, run.speedup?),
            passing(
                runs.iter().map(|run| run.verdict).collect(),
                &common_rate(&repeats.first()?.comparison.runs),
            ),
        ])
    };
    let all_runs = repeats.iter().flat_map(|repeat| &repeat.comparison.runs);
    Overview {
        created_utc: all_runs.filter_map(|run| run.created_utc.clone()).max(),
        answer: gate
            .as_ref()
            .map_or_else(|| format!("{} over their repeats", counted(runs.len(), "set-up")), answer_of),
        figures: featured(runs, gate.is_some(), |run| run.speedup).and_then(figures).unwrap_or_default(),
        ..Overview::default()
    }
}
