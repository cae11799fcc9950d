//! The warnings of a comparison. One that several runs share appears once.

use indexmap::IndexMap;

use super::{Against, ComparedRun, Side, has_worked};
use crate::findings::{Warning, WarningCode};
use crate::text::listed;
use crate::text::number::{percent, short};

/// From this many runs on, a warning is shared even if its figures differ.
const FEWEST_RUNS_OF_A_LIKE_WARNING: usize = 4;

/// A warning whose message lacks the name of its run, which comes before it.
struct OfRun<'a> {
    run: &'a str,
    warning: Warning,
}

pub fn of_runs(sides: &[Side], runs: &[ComparedRun]) -> Vec<Warning> {
    let mut all = Vec::new();
    for run in runs {
        let Some(against) = &run.against else { continue };
        let own = outputs_differ(against).into_iter().chain(mismatches(sides, run, against));
        all.extend(own.map(|warning| OfRun { run: &run.name, warning }));
    }
    for side in sides {
        all.extend(of_its_own_report(side).map(|warning| OfRun { run: &side.name, warning }));
    }
    let mut alike: IndexMap<(String, String), Vec<OfRun>> = IndexMap::new();
    for one in all {
        // Only a mismatch has messages of several kinds.
        let words = one
            .warning
            .message
            .chars()
            .filter(|letter| one.warning.code == WarningCode::Mismatch && !letter.is_ascii_digit());
        alike.entry((one.warning.code.name(), words.collect())).or_default().push(one);
    }
    alike.into_values().flat_map(|group| once_if_shared(&group)).collect()
}

fn once_if_shared(group: &[OfRun]) -> Vec<Warning> {
    let named = |names: &str, one: &OfRun| Warning {
        message: format!("{names}{}", one.warning.message),
        ..one.warning.clone()
    };
    let (first, mut names) = (&group[0], group.iter().map(|one| one.run).collect::<Vec<_>>());
    names.dedup();
    if group.iter().all(|one| one.warning == first.warning) {
        vec![named(&listed(&names), first)]
    } else if names.len() >= FEWEST_RUNS_OF_A_LIKE_WARNING {
        vec![named(&format!("This concerns {}. For example, {}", listed(&names), first.run), first)]
    } else {
        group.iter().map(|one| named(one.run, one)).collect()
    }
}

fn outputs_differ(against: &Against) -> Option<Warning> {
    let agreement = against.agreement.as_ref().filter(|agreement| !agreement.agrees)?;
    let tokens = agreement.token_match_rate.map(|rate| format!("{} of its tokens match", percent(rate)));
    let actions =
        agreement.max_action_error.map(|error| format!("its actions are off by up to {}", short(error)));
    let how = tokens
        .into_iter()
        .chain(actions)
        .reduce(|a, b| format!("{a}, and {b}"))
        .unwrap_or("they have another shape".into());
    Some(Warning::new(
        WarningCode::OutputsDiffer,
        format!(" does not give the outputs of {}: {how}.", against.baseline),
    ))
}

fn mismatches(sides: &[Side], run: &ComparedRun, against: &Against) -> Vec<Warning> {
    let is_scenario = |name: &String| sides.iter().any(|side| side.name == *name && side.is_scenario);
    let mismatch = |text: &String| {
        let mut warning =
            Warning::new(WarningCode::Mismatch, format!(" against {}: {text}.", against.baseline));
        if against.budget_mismatch.as_ref() == Some(text) {
            warning.advice =
                "The speed-up does not depend on that. To judge all runs in the same way, give `vlaprof \
                 compare` one --target-hz and --mode."
                    .into();
        } else if is_scenario(&run.name) && is_scenario(&against.baseline) {
            warning.advice = "The speed-up includes that difference.".into();
        }
        warning
    };
    against.mismatches.iter().map(mismatch).collect()
}

/// Those that could skew a comparison. The rest concern a single run's tail, and stay in its own report.
fn of_its_own_report(side: &Side) -> impl Iterator<Item = Warning> {
    let skews_a_comparison = |warning: &&Warning| {
        use WarningCode::*;
        let mut doubts = side.analysis.details.iter().flat_map(|detail| &detail.doubts);
        matches!(
            warning.code,
            FailedSteps | BusyMachine | DebugBuild | LowClocks | IncompleteRun | Restarts | Gaps
        ) || doubts.any(|doubt| doubt.code == warning.code)
    };
    side.analysis.summary.warnings.iter().filter(skews_a_comparison).map(|warning| {
        let mut message = format!(": {}", warning.message);
        if warning.code == WarningCode::FailedSteps && !has_worked(side) {
            message += " No call worked, so its speed is not compared.";
        }
        Warning { message, ..warning.clone() }
    })
}
