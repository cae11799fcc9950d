//! What a comment on a pull request says below its verdict, with the most important first.

use vlaprof_engine::WeightsKind;
use vlaprof_verdict::Verdict;

use super::comparison::{sentence, trend_findings};
use super::findings;
use crate::analysis::Summary;
use crate::compare::{Against, ComparedRun, Comparison};
use crate::report::page::shown;
use crate::steps::Field;
use crate::text::listed;
use crate::text::number::{percent, short};

const MOST_RUNS: usize = 3;
const MOST_CAUSES: usize = 2;

pub fn comment_on_a_run(summary: &Summary) -> Vec<String> {
    let figures = summary.deciding_variant().and_then(|row| {
        let (median_ms, p95_ms) = (short(row.median(Field::E2eMs)?), short(row.e2e_ms_pooled_p95?));
        Some(format!(
            "The median is {median_ms} ms, and the p95 is {p95_ms} ms{}.",
            summary.place_of(&row.variant_id)
        ))
    });
    let causes =
        summary.causes.iter().take(MOST_CAUSES).map(|cause| format!("{} {}", cause.message, cause.advice));
    let largest_stage = summary.remedy.as_ref().and_then(|remedy| findings::largest_stage(summary, remedy));
    figures.into_iter().chain(causes).chain(largest_stage).collect()
}

pub fn comment_on_a_comparison(comparison: &Comparison, headline: &str) -> Vec<String> {
    let runs = &comparison.runs;
    let mut compared: Vec<(&ComparedRun, &Against)> =
        runs.iter().filter_map(|run| Some((run, run.against.as_ref()?))).collect();
    compared.sort_by(|a, b| a.1.overall.speedup.value.total_cmp(&b.1.overall.speedup.value));
    let mut points = Vec::from_iter(caveat(runs));
    points.extend(compared.iter().take(MOST_RUNS).filter_map(|(run, _)| change_of(run, headline)));
    if compared.len() > MOST_RUNS {
        points.push(format!(
            "Those are the slowest {MOST_RUNS} of {} runs, relative to their baselines.",
            compared.len()
        ));
    }
    let mut judged = &runs[..];
    if let Some(trend) = &comparison.trend {
        points.extend(trend_findings(trend, headline).into_iter().take(MOST_RUNS));
        judged = &runs[runs.len().saturating_sub(1)..];
        points.extend(judged.first().and_then(latest_figures));
    }
    points.push(rate_verdicts(judged));
    let skipped: Vec<&str> = comparison.skipped.iter().map(|skipped| skipped.name.as_str()).collect();
    if !skipped.is_empty() {
        points.insert(0, format!("These were skipped: {}.", listed(&skipped)));
    }
    points
}

fn caveat(runs: &[ComparedRun]) -> Option<String> {
    let is_seeded = runs.iter().any(|run| run.weights == Some(WeightsKind::Seeded));
    is_seeded.then(|| "Some or all of these runs have seeded random weights.".into())
}

fn change_of(run: &ComparedRun, headline: &str) -> Option<String> {
    let against = run.against.as_ref()?;
    let difference_ms = against.overall.differences_ms.get(Field::E2eMs.name())?;
    let change = 1.0 / against.overall.speedup.value - 1.0;
    let mut text = sentence(run)
        .filter(|sentence| !headline.contains(sentence))
        .map(|sentence| sentence + " ")
        .unwrap_or_default();
    text += &format!(
        "The latency of {} changes by {} ms ({}{}).",
        run.name,
        shown(difference_ms),
        if change > 0.0 { "+" } else { "" },
        percent(change)
    );
    if let Some((stage, difference_ms)) = run.stage_behind_difference() {
        text +=
            &format!(" The stage that changed most is {}, with {} ms.", stage.label(), shown(&difference_ms));
    }
    Some(text)
}

fn latest_figures(run: &ComparedRun) -> Option<String> {
    let (median_ms, p95_ms) = (short(run.median_ms()?.value), short(run.e2e_ms_pooled_p95?.value));
    Some(format!("In the latest run, the median is {median_ms} ms, and the p95 is {p95_ms} ms."))
}

fn rate_verdicts(runs: &[ComparedRun]) -> String {
    let of_verdict = |verdict: Verdict| {
        let names: Vec<&str> =
            runs.iter().filter(|run| run.verdict == verdict).map(|run| run.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{} for {}", verdict, listed(&names)))
    };
    let parts: Vec<String> =
        [Verdict::Fail, Verdict::Inconclusive, Verdict::Pass].into_iter().filter_map(of_verdict).collect();
    format!(
        "The verdict on the control rate: {}.",
        if parts.is_empty() { "none".into() } else { parts.join("; ") }
    )
}
