//! The short form of a sweep's page, which fits on one screen.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::watch::WATCH_S;

use super::findings::{self, Extent};
use super::overruled;
use crate::analysis::{Summary, VariantSummary};
use crate::findings::{Warning, WarningCode};
use crate::report::page::Page;
use crate::steps::{Field, Role};
use crate::text::number::{percent, short};

const MOST_STAGES: usize = 3;
/// These are common and never change a verdict, so they share one line.
const MINOR_WARNINGS: [WarningCode; 4] =
    [WarningCode::ColdStart, WarningCode::NewLengthStall, WarningCode::Outliers, WarningCode::Bursty];

pub fn page(summary: &Summary, full: &Page) -> Page {
    let mut tables = vec![super::run::latency(summary)];
    tables.extend(super::layers::table(summary));
    tables.push(super::inference_types::table(summary));
    tables.push(super::run::cameras(summary));
    let mut lines = Vec::from_iter(where_the_time_goes(summary));
    lines.extend(findings::all(summary, Extent::Brief));
    lines.push(format!("Evidence: {}", findings::evidence(summary)));
    lines.push(format!("Next: {} --verbose prints every table.", next_action(summary)));
    Page {
        title: full.title.clone(),
        verdict: Some(summary.verdict),
        headline: format!("{}.{}", findings::verdict_clause(summary), overruled(&summary.accepted)),
        next_line: full.next_line.clone(),
        causes: summary.causes.clone(),
        notes: summary.notes.clone(),
        findings: lines,
        warnings: with_minor_ones_joined(full),
        tables,
        ..Page::default()
    }
}

pub fn where_the_time_goes(summary: &Summary) -> Option<String> {
    let whole_ms = |row: &VariantSummary| row.median(Field::E2eMs).unwrap_or(0.0);
    let row = summary.deciding_variant().filter(|row| whole_ms(row) > 0.0)?;
    let pieces = summary
        .columns
        .iter()
        .filter(|column| (column.is_stage_of_step() || column.role == Role::Rest) && !column.occasional);
    // A policy without stages of its own has nothing to split.
    pieces.clone().find(|piece| piece.role != Role::Rest && row.median(&piece.name).is_some())?;
    let mut stages: Vec<(&str, f64)> =
        pieces.filter_map(|piece| Some((piece.label(), row.median(&piece.name)?))).collect();
    // The stages' medians may add up to more than the call's.
    let whole_ms = whole_ms(row).max(stages.iter().map(|(_, ms)| ms).sum());
    stages.retain(|(_, ms)| *ms >= 0.01 * whole_ms);
    stages.sort_by(|a, b| b.1.total_cmp(&a.1));
    let describe = |(name, ms): &(&str, f64)| {
        format!("{name} {} ms ({})", short(*ms), percent((100.0 * ms / whole_ms).round() / 100.0))
    };
    let largest: Vec<String> = stages.iter().take(MOST_STAGES).map(describe).collect();
    (!largest.is_empty())
        .then(|| format!("Where the time goes{}: {}.", summary.place_of(&row.variant_id), largest.join(", ")))
}

pub fn next_action(summary: &Summary) -> String {
    // vlaprof made the calls of such a run itself, and so can make more.
    let is_own_run = summary.policy.as_ref().is_some_and(|policy| policy.family != "loop");
    let rows = || summary.variants.iter().filter(|row| row.verdict == Verdict::Inconclusive);
    let samples_needed =
        rows().filter_map(|row| Some(row.n_samples? as u64 + row.more_samples_needed?)).max();
    // Only the engine and torch tell their threads, and only they have layers to show.
    let has_layers = summary.policy.as_ref().is_some_and(|policy| policy.threads.is_some());
    let passes_with_lerobot = summary.under_lerobot.iter().any(|row| row.verdict == Verdict::Pass);
    match (summary.verdict, samples_needed) {
        (Verdict::Fail | Verdict::Inconclusive, _) if passes_with_lerobot => {
            "run LeRobot with the flags below the verdict.".into()
        }
        (Verdict::Pass, _) if is_own_run => {
            "to look for longer or rarer stalls, run `vlaprof soak` on the same policy.".into()
        }
        (Verdict::Pass, _) => "to fail on a single slow call too, give --max-latency-ms.".into(),
        (Verdict::Fail, _) if summary.is_refused_by_lerobot() => {
            "choose an --inference-type that LeRobot has for this policy.".into()
        }
        (Verdict::Fail, _) if summary.has_too_old_actions() => {
            "play fewer actions of each chunk, or make the calls faster, so that the actions are newer."
                .into()
        }
        (Verdict::Fail, _) if is_own_run && !summary.causes.is_empty() => {
            let search =
                summary.tune_command.as_ref().map(|command| format!(" If it still fails, run `{command}`."));
            format!("mend the main cause, and measure again.{}", search.unwrap_or_default())
        }
        (Verdict::Fail, _) if let Some(command) = &summary.tune_command => {
            format!("search for a set-up that passes, with `{command}`.")
        }
        (Verdict::Fail, _) if has_layers && summary.layers.is_none() => {
            "measure again with --layers, to see the slowest operations.".into()
        }
        (Verdict::Fail, _) => {
            "the report's plot of latency in time order shows when the misses happened.".into()
        }
        // --samples would turn off the minute of watching.
        (Verdict::Inconclusive, Some(_)) if is_own_run && summary.watched_s.is_some_and(|s| s < WATCH_S) => {
            "measure again without --samples or --time-limit.".into()
        }
        (Verdict::Inconclusive, Some(samples)) if is_own_run => {
            format!("measure again with --samples {samples}.")
        }
        (Verdict::Inconclusive, Some(_)) => "record for longer.".into(),
        (Verdict::Inconclusive, None) if summary.warnings.is_empty() => "measure more calls.".to_owned(),
        (Verdict::Inconclusive, None) => "follow the advice of the warnings.".to_owned(),
    }
}

fn with_minor_ones_joined(full: &Page) -> Vec<Warning> {
    let (minor, mut shown): (Vec<Warning>, Vec<Warning>) =
        full.other_warnings().cloned().partition(|warning| MINOR_WARNINGS.contains(&warning.code));
    let [first, others @ ..] = &minor[..] else { return shown };
    let mut joined = first.clone();
    if !others.is_empty() {
        let codes: Vec<String> = others.iter().map(|warning| format!("[{}]", warning.code)).collect();
        joined.advice += &format!(" The report also has {}.", codes.join(" and "));
    }
    shown.insert(0, joined);
    shown
}
