//! What the page of a history says.

use vlaprof_verdict::stats::change_points::FEWEST_VALUES;

use crate::compare::ComparedRun;
use crate::compare::trend::{LastingChange, Outlier, Trend};
use crate::report::page::{Column, Table, shown};
use crate::steps::stage_label;
use crate::text::listed;
use crate::text::number::{counted, percent, short};

const SHORT_COMMIT_CHARS: usize = 8;
const MOST_NAMED_HISTORIES: usize = 3;

/// `15% slower`.
fn size(change: f64) -> String {
    format!("{} {}", percent(change.abs()), if change > 0.0 { "slower" } else { "faster" })
}

fn short_commit(commit: &str) -> String {
    commit.chars().take(SHORT_COMMIT_CHARS).collect()
}

fn change_sentence(change: &LastingChange) -> String {
    let commit = change.source_commit.as_ref().map(|commit| format!(" (commit {})", short_commit(commit)));
    let mut text = format!(
        "From {}{} on, the {} is {}: it went from {} to {} ms.",
        change.run,
        commit.unwrap_or_default(),
        change.figure,
        size(change.change),
        short(change.before_ms),
        short(change.after_ms)
    );
    if let Some((stage, ms)) = change.stage.as_ref().zip(change.stage_change_ms) {
        let direction = if ms > 0.0 { "more" } else { "less" };
        text += &format!(
            " The stage that changed most is {}, with {} ms {direction}.",
            stage_label(stage),
            short(ms.abs())
        );
    }
    text
}

fn outlier_sentence(outlier: &Outlier) -> String {
    let (run, size) = (&outlier.run, size(outlier.change));
    if outlier.is_latest {
        format!(
            "The latest run of its history, {run}, is {size} than those before it. The next run will show whether \
             that lasts."
        )
    } else {
        format!("{run} is an outlier: it is {size} than the runs around it, and that did not last.")
    }
}

/// Of the latest run's history.
pub fn headline(trend: &Trend, runs: &[ComparedRun]) -> String {
    let Some((history, latest)) = trend.histories.first().zip(runs.last()) else {
        return "There is no sweep to make a history of.".into();
    };
    let count = counted(history.runs.len(), "run");
    let changes: Vec<&LastingChange> =
        trend.changes.iter().filter(|change| history.runs.contains(&change.run)).collect();
    let mut sentences = Vec::new();
    if latest.failed_steps > 0 {
        sentences.push(format!(
            "In the latest run, {}, {} OF {} CALLS OR TICKS FAILED.",
            latest.name, latest.failed_steps, latest.n_steps
        ));
    }
    sentences.push(match (&changes[..], history.noise) {
        ([], None) => format!(
            "The latest run's history has {count}. At least {FEWEST_VALUES} successful runs are needed to look for a \
             change."
        ),
        ([], Some(_)) => format!("No lasting change is shown in {count}, up to {}.", latest.name),
        ([only], _) => change_sentence(only),
        ([.., last], _) => {
            format!("There are {} lasting changes. The last: {}", changes.len(), change_sentence(last))
        }
    });
    sentences.extend(trend.outliers.iter().find(|outlier| outlier.run == latest.name).map(outlier_sentence));
    if changes.len() < trend.changes.len() {
        sentences.push(format!(
            "Other histories have {}.",
            counted(trend.changes.len() - changes.len(), "lasting change")
        ));
    }
    sentences.join(" ")
}

/// Those that `headline` does not already hold, with the most important first.
pub fn findings(trend: &Trend, headline: &str) -> Vec<String> {
    let mut findings: Vec<String> = trend.changes.iter().rev().map(change_sentence).collect();
    findings.extend(trend.outliers.iter().filter(|outlier| outlier.is_latest).map(outlier_sentence));
    findings.extend(trend.outliers.iter().filter(|outlier| !outlier.is_latest).map(outlier_sentence));
    findings.retain(|finding| !headline.contains(finding));
    let noise = trend.histories.first().and_then(|history| history.noise);
    findings.extend(
        noise.map(|noise| format!("From run to run, the median varies by about {}.", percent(noise))),
    );
    for (history, number) in trend.histories.iter().zip(1..).skip(1).take(MOST_NAMED_HISTORIES) {
        let names: Vec<&str> = history.runs.iter().map(String::as_str).collect();
        let cause = history.differs_by.as_deref().unwrap_or_default();
        let extent = if history.noise.is_some() { "" } else { " That is too few runs to look for a change." };
        findings.push(format!(
            "History {number} is listed separately, because it has {cause}: {}.{extent}",
            listed(&names)
        ));
    }
    if trend.histories.len() > MOST_NAMED_HISTORIES + 1 {
        findings.push(format!(
            "In all there are {} histories. If only the host's name changes, as in containers, give --accept mismatch.",
            trend.histories.len()
        ));
    }
    findings
}

pub fn table(trend: &Trend, runs: &[ComparedRun]) -> Table {
    let commit = |run: &ComparedRun| {
        let mark = if run.source_is_modified == Some(true) { "*" } else { "" };
        Some(short_commit(run.source_commit.as_ref()?) + mark)
    };
    let history = |run: &ComparedRun| {
        let place = trend.histories.iter().position(|history| history.runs.contains(&run.name))?;
        (trend.histories.len() > 1).then(|| (place + 1).to_string())
    };
    let event = |run: &ComparedRun| {
        let change = trend.changes.iter().find(|change| change.run == run.name);
        let outlier = trend.outliers.iter().find(|outlier| outlier.run == run.name);
        let lasting = change.map(|change| format!("{} {}", change.figure, size(change.change)));
        lasting.or(outlier.map(|_| "outlier".into()))
    };
    let columns: &[Column<ComparedRun>] = &[
        ("run", &|run| Some(run.name.clone())),
        ("#", &|run| Some((runs.iter().position(|other| other.name == run.name)? + 1).to_string())),
        ("date", &|run| Some(run.created_utc.as_ref()?.chars().take(10).collect())),
        ("commit", &commit),
        ("history", &history),
        ("median ms", &|run| run.median_ms().as_ref().map(shown)),
        ("p95 ms", &|run| run.e2e_ms_pooled_p95.map(|p95| short(p95.value))),
        ("verdict", &|run| Some(run.verdict.to_string())),
        ("change", &event),
    ];
    let is_any_modified = runs.iter().any(|run| run.source_is_modified == Some(true));
    let key = if is_any_modified { "A commit with * had uncommitted changes." } else { "" };
    Table {
        key: key.into(),
        is_never_cut: true,
        ..Table::of("The runs, oldest first [95% confidence interval]", runs, columns)
    }
}
