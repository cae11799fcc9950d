//! The page of a search for the longest instruction, or the most clients.

use super::{overruled, server, subject, watched};
use crate::report::page::{Column, Page, Table};
use crate::schema::*;
use crate::text::number::{plain, short};

fn outcome_sentence(found: &LimitReport) -> String {
    let goal = format!("{} Hz ({} ms a call)", found.target_control_hz, plain(found.budget_ms));
    let ([least, most], is_by_length) = (found.searched_values, found.axis == LENGTH_AXIS);
    let (least_words, most_words) = (found.words(least), found.words(most));
    let beyond = found.least_not_passing().map_or(String::new(), |value| match found.min_failing_value {
        Some(failing) if failing == value => format!("; {value} fails"),
        Some(failing) => format!("; {value} is inconclusive, and {failing} fails"),
        None => format!("; {value} is inconclusive"),
    });
    let passing = found.max_passing_value.map(|value| found.words(value));
    match (found.outcome, passing, found.probes.first()) {
        (LimitOutcome::All, ..) if is_by_length => {
            format!("All lengths from {least} to {most_words} hold {goal}.")
        }
        (LimitOutcome::All, ..) => {
            format!("The server holds {goal} for {most_words}, the most that were tried.")
        }
        (LimitOutcome::None, ..) if is_by_length => {
            format!("None of the lengths holds {goal}: even {least_words} fails.")
        }
        (LimitOutcome::None, ..) => format!("The server does not hold {goal}, even for {least_words}."),
        (LimitOutcome::Found, Some(passing), _) if is_by_length => {
            format!("The longest instruction shown to hold {goal} has {passing}{beyond}.")
        }
        (LimitOutcome::Found, Some(passing), _) => {
            format!("The server is shown to hold {goal} for up to {passing}{beyond}.")
        }
        (_, Some(passing), _) => {
            format!("INCONCLUSIVE: it holds {goal} at {passing}, and nothing beyond was measured.")
        }
        (_, _, Some(probe)) => {
            format!("INCONCLUSIVE for {goal}, even at {least_words}: {}.", probe.verdict_reason)
        }
        _ => "INCONCLUSIVE: no probe was finished.".into(),
    }
}

pub fn limit_page(found: &LimitReport) -> Page {
    let best = found.probes.iter().find(|probe| Some(probe.value) == found.max_passing_value);
    let watched = best.and_then(|probe| probe.watched_s).map(watched).unwrap_or_default();
    let stop = match found.stopped_early {
        true => ", and stopped before it was done; raise --max-steps or --time-limit to narrow it",
        false => "",
    };
    let assumption = match found.axis {
        LENGTH_AXIS => "It assumes that a longer instruction is never faster.",
        _ => "It counts each client's own, and staggers the clients evenly, which is their best case.",
    };
    let mut findings = vec![format!(
        "The search used {} of its budget of {} steps{stop}. {assumption}",
        found.steps_used, found.max_steps
    )];
    findings.extend(best.and_then(|probe| probe.link.as_ref()).map(server::link_sentence));
    let axis_title = format!("{}s", found.noun());
    let columns: &[Column<LimitProbe>] = &[
        (&axis_title, &|probe| Some(probe.value.to_string())),
        ("median ms", &|probe| probe.e2e_ms_median.map(short)),
        ("p95 ms", &|probe| probe.e2e_ms_pooled_p95.map(short)),
        ("in the queue, ms", &|probe| probe.queue_ms.map(short)),
        ("verdict", &|probe| Some(format!("{}: {}", probe.verdict.name(), probe.verdict_reason))),
    ];
    Page {
        title: subject(Some(&found.policy)),
        verdict: Some(found.verdict),
        headline: outcome_sentence(found) + &watched + &overruled(&found.accepted),
        notes: found.policy.notes.clone(),
        findings,
        warnings: found.warnings.clone(),
        tables: vec![Table::of("Probes, in order", &found.probes, columns)],
        environment: Vec::new(),
    }
}
