//! The page of a tuning.

use std::path::PathBuf;

use vlaprof_verdict::Verdict;

use super::{environment_facts, overruled, subject, watched};
use crate::report::page::{Column, KeyFigure, Overview, Page, Table};
use crate::search::Trial;
use crate::search::tune::Tuning;
use crate::text::escape::excerpt;
use crate::text::number::{counted, percent, plain, short};

fn how_far_off(closest: &Trial) -> Option<String> {
    let (median_ms, budget_ms) = (closest.e2e_ms_median?, closest.budget_ms?);
    let start = format!(" The closest was {}, with a median of {} ms", closest.flags(), short(median_ms));
    Some(if median_ms > budget_ms {
        format!(
            "{start}. That is {} ms over its budget of {} ms, or {:.2} times the budget.",
            short(median_ms - budget_ms),
            plain(budget_ms),
            median_ms / budget_ms
        )
    } else {
        format!("{start} against a budget of {} ms: {}.", plain(budget_ms), closest.verdict_reason)
    })
}

fn headline(found: &Tuning) -> String {
    let start = format!("{}: {}.", found.verdict.as_ref().to_uppercase(), found.verdict_reason);
    match (found.tried.last(), &found.closest) {
        (Some(confirmation), _) if found.verdict == Verdict::Pass => format!(
            "{start} When it was measured again, {}.{}{}",
            confirmation.verdict_reason,
            confirmation.watched_s.map(watched).unwrap_or_default(),
            overruled(&found.accepted)
        ),
        (_, Some(closest)) if closest.verdict == Verdict::Fail && !closest.is_confirmation => {
            start + &how_far_off(closest).unwrap_or_default()
        }
        _ => start,
    }
}

fn overview(found: &Tuning) -> Overview {
    let (name, chosen) = match found.verdict {
        Verdict::Pass => ("chosen", found.tried.last()),
        _ => ("closest", found.closest.as_ref()),
    };
    let median = |name: &str, trial: Option<&Trial>| {
        let (ms, flags) = (trial.and_then(|own| own.e2e_ms_median), trial.map(Trial::flags));
        KeyFigure::time(format!("Median of the {name} set-up"), ms, flags.unwrap_or_default())
    };
    let rate = chosen.and_then(|trial| trial.target_hz).map_or("the rate".into(), |hz| format!("{hz} Hz"));
    let saved = |path: &PathBuf| format!("The chosen set-up is saved as the sweep file {}.", path.display());
    Overview {
        created_utc: found.tried.first().and_then(|trial| trial.created_utc.clone()),
        answer: match found.verdict {
            Verdict::Pass => format!("A set-up meets {rate}"),
            Verdict::Fail => format!("No set-up meets {rate}"),
            Verdict::Inconclusive => format!("No set-up is shown to meet {rate}"),
        },
        figures: vec![
            median("preferred", found.tried.first()),
            median(name, chosen),
            KeyFigure::budget(chosen.and_then(|trial| trial.budget_ms), "for a call"),
            KeyFigure::new("Trials", Some(found.tried.len().to_string()), ""),
        ],
        advice: found.sweep_file.as_ref().map(saved),
        ..Overview::default()
    }
}

pub fn tuning_page(found: &Tuning) -> Page {
    let columns: &[Column<Trial>] = &[
        ("set-up", &|trial| {
            Some(if trial.is_confirmation { "the same, measured again".into() } else { trial.flags() })
        }),
        ("verdict", &|trial| {
            Some(trial.error.as_ref().map_or(trial.verdict.to_string(), |error| excerpt(error, 80)))
        }),
        ("median ms", &|trial| trial.e2e_ms_median.map(short)),
        ("p95 ms", &|trial| trial.e2e_ms_pooled_p95.map(short)),
        ("missed", &|trial| trial.miss_rate.map(percent)),
        ("saves ms", &|trial| trial.saved_ms.map(short)),
        ("actions move by", &|trial| trial.max_action_change.map(short)),
        ("of their range", &|trial| trial.max_action_change_share.map(percent)),
        ("equal tokens", &|trial| trial.token_match_rate.map(percent)),
        ("calls", &|trial| Some(trial.steps.to_string())),
    ];
    let measured = found.tried.iter().filter(|trial| !trial.is_confirmation && trial.error.is_none()).count();
    let findings = vec![
        format!(
            "The search measured {measured} of {}, starting nearest to your preferred set-up. It skips a combination \
             if the trials of single settings show that it would be too slow.",
            counted(found.combinations, "combination")
        ),
        "The time saved and the largest change of an action are relative to the first row. Only the robot can tell \
         whether the actions are still good."
            .into(),
    ];
    Page {
        overview: overview(found),
        title: format!("Tuning of {}", subject(found.policy.as_ref())),
        verdict: Some(found.verdict),
        headline: headline(found),
        notes: found.policy.iter().flat_map(|policy| policy.notes.clone()).collect(),
        findings,
        warnings: found.warnings.clone(),
        tables: vec![Table::of("Trials, in order", &found.tried, columns)],
        environment: environment_facts(
            found.tried.iter().find_map(|trial| trial.environment.as_ref()),
            found.policy.as_ref(),
        ),
        ..Page::default()
    }
}
