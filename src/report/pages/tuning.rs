//! The page of a tuning.

use super::{overruled, subject, watched};
use crate::report::page::{Column, Page, Table};
use crate::schema::{Trial, Tuning, Verdict, flags_of};
use crate::text::escape::excerpt;
use crate::text::number::{counted, percent, plain, short};

fn how_far_off(closest: &Trial) -> Option<String> {
    let (median_ms, budget_ms) = (closest.e2e_ms_median?, closest.budget_ms?);
    let start = format!(" The closest was {}, with a median of {} ms", closest.flags(), short(median_ms));
    Some(match median_ms > budget_ms {
        true => format!(
            "{start}: {} ms over its budget of {}, or {:.2} times it.",
            short(median_ms - budget_ms),
            plain(budget_ms),
            median_ms / budget_ms
        ),
        false => format!("{start} against a budget of {}: {}.", plain(budget_ms), closest.verdict_reason),
    })
}

fn headline(found: &Tuning) -> String {
    if let Some((best, confirmation)) = found.best.as_ref().zip(found.tried.last()) {
        return format!(
            "PASS: the nearest set-up that holds the rate is {}. On fresh samples, {}.{}{}",
            flags_of(best),
            confirmation.verdict_reason,
            confirmation.watched_s.map(watched).unwrap_or_default(),
            overruled(&found.accepted)
        );
    }
    let start = match (found.verdict, found.stopped_early) {
        (Verdict::Fail, _) => "FAIL: none of the set-ups that were measured holds the rate.",
        (_, true) => {
            "INCONCLUSIVE: the search stopped before it had confirmed a set-up; go on with --resume."
        }
        _ => "INCONCLUSIVE: no set-up was confirmed to hold the rate.",
    };
    start.to_owned() + &found.closest.as_ref().and_then(how_far_off).unwrap_or_default()
}

pub fn tuning_page(found: &Tuning) -> Page {
    let columns: &[Column<Trial>] = &[
        ("set-up", &|trial| {
            Some(if trial.is_confirmation { "the same, on fresh samples".into() } else { trial.flags() })
        }),
        ("steps", &|trial| Some(trial.steps.to_string())),
        ("median ms", &|trial| trial.e2e_ms_median.map(short)),
        ("saves ms", &|trial| trial.saved_ms.map(short)),
        ("actions move by", &|trial| trial.max_action_change.map(short)),
        ("of their range", &|trial| trial.max_action_change_share.map(percent)),
        ("equal tokens", &|trial| trial.token_match_rate.map(percent)),
        ("verdict", &|trial| {
            Some(trial.error.as_ref().map_or(trial.verdict.name().into(), |error| excerpt(error, 80)))
        }),
    ];
    let measured = found.tried.iter().filter(|trial| !trial.is_confirmation && trial.error.is_none()).count();
    let mut findings = vec![
        format!(
            "It measured {measured} of {}, nearest first. It passes over those that its single changes show to be too slow.",
            counted(found.combinations, "combination")
        ),
        "Savings and the largest change of an action are against the first row. Only the robot can tell whether the \
         actions are still good."
            .into(),
    ];
    findings.extend(
        found.sweep_file.as_ref().map(|path| format!("The winner is the sweep file {}.", path.display())),
    );
    Page {
        title: format!("Tuning of {}", subject(found.policy.as_ref())),
        verdict: Some(found.verdict),
        headline: headline(found),
        notes: found.policy.iter().flat_map(|policy| policy.notes.clone()).collect(),
        findings,
        warnings: found.warnings.clone(),
        tables: vec![Table::of("Trials, in order", &found.tried, columns)],
        environment: Vec::new(),
    }
}
