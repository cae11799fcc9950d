//! The page of a search for the longest instruction, or the most clients.

use vlaprof_verdict::search::{Bracket, LimitOutcome};

use super::{environment_facts, overruled, server, subject, watched};
use crate::report::page::{Column, KeyFigure, Overview, Page, Table};
use crate::search::{LimitReport, Trial, results};
use crate::settings::LENGTH_AXIS;
use crate::soak::shared_server::timing_of_clients;
use crate::text::number::{plain, short};

fn outcome_sentence(found: &LimitReport) -> String {
    let goal = format!("{} Hz ({} ms a call)", found.target_control_hz, plain(found.budget_ms));
    let ([least, most], is_by_length) = (found.searched_values, found.axis == LENGTH_AXIS);
    let (least_words, most_words) = (found.words(least), found.words(most));
    let bracket = Bracket::of(&results(&found.probes));
    let beyond = match (bracket.not_passing, bracket.failing) {
        (Some(value), Some(failing)) if failing == value => format!("; {value} fails"),
        (Some(value), Some(failing)) => format!("; {value} is inconclusive, and {failing} fails"),
        (Some(value), None) => format!("; {value} is inconclusive"),
        (None, _) => String::new(),
    };
    let passing = bracket.confirmed.map(|value| found.words(value)).unwrap_or_default();
    match found.outcome {
        LimitOutcome::All if is_by_length && least == most => format!("It meets {goal} at {most_words}."),
        LimitOutcome::All if is_by_length => {
            format!(
                "It meets {goal} at {least} and at {most_words}. The lengths between them were not measured."
            )
        }
        LimitOutcome::All => format!("The server meets {goal} for {most_words}, the most that were tried."),
        LimitOutcome::None if is_by_length => {
            format!("It does not meet {goal}, even at {least_words}, the shortest of the lengths.")
        }
        LimitOutcome::None => format!("The server does not meet {goal}, even for {least_words}."),
        LimitOutcome::Found if is_by_length => {
            format!("The longest instruction shown to meet {goal} has {passing}{beyond}.")
        }
        LimitOutcome::Found => format!("The server is shown to meet {goal} for up to {passing}{beyond}."),
        LimitOutcome::Inconclusive => why_inconclusive(found, bracket, &goal),
    }
}

fn why_inconclusive(found: &LimitReport, bracket: Bracket, goal: &str) -> String {
    let at_the_lower_end = found.probes.iter().rfind(|probe| probe.value == Some(found.searched_values[0]));
    match (bracket.passing.map(|value| found.words(value)), at_the_lower_end) {
        (Some(passing), _) if bracket.confirmed != bracket.passing => {
            format!(
                "INCONCLUSIVE: for {goal}, {passing} passed a short run, and no run of full length has confirmed it."
            )
        }
        (Some(passing), _) => {
            format!("INCONCLUSIVE: it meets {goal} at {passing}, and no larger value was measured.")
        }
        (None, Some(probe)) => {
            format!(
                "INCONCLUSIVE: for {goal}, even at {}, {}.",
                found.words(found.searched_values[0]),
                probe.verdict_reason
            )
        }
        (None, None) => "INCONCLUSIVE: no trial was finished.".into(),
    }
}

fn overview(found: &LimitReport, best: Option<&Trial>) -> Overview {
    let hz = found.target_control_hz;
    let passing = found.max_passing_value.map(|value| found.words(value));
    let shown = best.or(found.probes.first());
    let place = shown.and_then(|probe| probe.value).map(|value| format!(" at {}", found.words(value)));
    Overview {
        created_utc: found.probes.first().and_then(|probe| probe.created_utc.clone()),
        answer: match (found.outcome, &passing) {
            (LimitOutcome::All | LimitOutcome::Found, Some(passing)) => {
                format!("It meets {hz} Hz with {passing}")
            }
            (LimitOutcome::None, _) => format!("It does not meet {hz} Hz"),
            _ => format!("The search found no limit for {hz} Hz"),
        },
        figures: vec![
            KeyFigure::new("The most that passes", passing, ""),
            KeyFigure::new(
                "The least that fails",
                found.min_failing_value.map(|value| found.words(value)),
                "",
            ),
            KeyFigure::time(
                format!("p95{}", place.unwrap_or_default()),
                shown.and_then(|own| own.e2e_ms_pooled_p95),
                "",
            ),
            KeyFigure::budget(Some(found.budget_ms), "for a call"),
        ],
        ..Overview::default()
    }
}

pub fn limit_page(found: &LimitReport) -> Page {
    let best = found.probes.iter().rfind(|probe| probe.value == found.max_passing_value);
    let last = found.probes.last();
    let watched = best.and_then(|probe| probe.watched_s).map(watched).unwrap_or_default();
    let stop = if found.stopped_early {
        ", and stopped before it was done; continue with --resume, and raise --max-steps if the calls ran out"
    } else {
        ""
    };
    let assumption = match found.axis {
        LENGTH_AXIS => {
            "It measured only the lengths in the table, and assumes that a longer instruction is never faster."
                .into()
        }
        _ => format!("The calls are counted for each of the clients. {}", timing_of_clients(found.is_staggered)),
    };
    let mut findings = vec![format!(
        "The search used {} of the {} calls allowed{stop}. {assumption}",
        found.steps_used, found.max_steps
    )];
    findings.extend(best.and_then(|probe| probe.link.as_ref()).map(server::link_sentence));
    let axis_title = format!("{}s", found.noun());
    let columns: &[Column<Trial>] = &[
        (&axis_title, &|probe| {
            Some(format!("{}{}", probe.value?, if probe.is_confirmation { ", at full length" } else { "" }))
        }),
        ("verdict", &|probe| Some(probe.verdict.to_string())),
        ("median ms", &|probe| probe.e2e_ms_median.map(short)),
        ("p95 ms", &|probe| probe.e2e_ms_pooled_p95.map(short)),
        ("in the queue, ms", &|probe| probe.queue_ms.map(short)),
        ("why", &|probe| Some(probe.verdict_reason.clone())),
    ];
    Page {
        overview: overview(found, best),
        title: subject(Some(&found.policy)),
        verdict: Some(found.verdict),
        headline: outcome_sentence(found) + &watched + &overruled(&found.accepted),
        notes: found.policy.notes.clone(),
        findings,
        warnings: found.warnings.clone(),
        tables: vec![Table::of("Trials, in order", &found.probes, columns)],
        environment: environment_facts(
            last.and_then(|probe| probe.environment.as_ref()),
            Some(&found.policy),
        ),
        ..Page::default()
    }
}
