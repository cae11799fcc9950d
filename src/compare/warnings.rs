//! The warnings of a comparison. One that several runs share appears once.

use std::mem::discriminant;

use indexmap::IndexMap;

use super::{Against, ComparedRun, Side, has_worked};
use crate::findings::{Finding, Warning, WarningCode};
use crate::text::listed;

/// From this many runs on, a warning is shared even if its figures differ.
const FEWEST_RUNS_OF_A_LIKE_WARNING: usize = 4;

/// A warning whose message lacks the name of its run, which comes before it.
struct OfRun<'a> {
    run: &'a str,
    warning: Warning,
}

pub fn of_runs(sides: &[Side], runs: &[ComparedRun]) -> Vec<Warning> {
    // Mismatches are alike only if they are of one kind, and against one baseline.
    let mut alike: IndexMap<_, Vec<OfRun>> = IndexMap::new();
    for run in runs {
        let Some(against) = &run.against else { continue };
        for finding in outputs_differ(against).into_iter().chain(mismatches(sides, run, against)) {
            let kind = match &finding {
                Finding::SetUpsDiffer { mismatch, .. } => Some((discriminant(mismatch), &against.baseline)),
                _ => None,
            };
            alike
                .entry((finding.code(), kind))
                .or_default()
                .push(OfRun { run: &run.name, warning: finding.warning() });
        }
    }
    for side in sides {
        for warning in of_its_own_report(side) {
            alike.entry((warning.code, None)).or_default().push(OfRun { run: &side.name, warning });
        }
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

fn outputs_differ(against: &Against) -> Option<Finding> {
    let agreement = against.agreement.as_ref().filter(|agreement| !agreement.agrees)?;
    Some(Finding::OutputsDiffer {
        baseline: against.baseline.clone(),
        token_match_rate: agreement.token_match_rate,
        action_error: agreement.action_error_share,
    })
}

fn mismatches(sides: &[Side], run: &ComparedRun, against: &Against) -> Vec<Finding> {
    let is_scenario = |name: &String| sides.iter().any(|side| side.name == *name && side.is_scenario);
    let are_scenarios = is_scenario(&run.name) && is_scenario(&against.baseline);
    let finding =
        |mismatch| Finding::SetUpsDiffer { baseline: against.baseline.clone(), mismatch, are_scenarios };
    against.mismatches.iter().cloned().map(finding).collect()
}

/// Those that could skew a comparison. The rest concern a single run's tail, and stay in its own report.
fn of_its_own_report(side: &Side) -> impl Iterator<Item = Warning> {
    let skews_a_comparison = |warning: &&Warning| {
        use WarningCode::{BusyMachine, DebugBuild, FailedSteps, Gaps, IncompleteRun, LowClocks, Restarts};
        let mut doubts = side.analysis.details.iter().flat_map(|detail| &detail.doubts);
        matches!(
            warning.code,
            FailedSteps | BusyMachine | DebugBuild | LowClocks | IncompleteRun | Restarts | Gaps
        ) || doubts.any(|doubt| doubt.code() == warning.code)
    };
    side.analysis.summary.warnings.iter().filter(skews_a_comparison).map(|warning| {
        let mut message = format!(": {}", warning.message);
        if warning.code == WarningCode::FailedSteps && !has_worked(side) {
            message += " No call worked, so its speed is not compared.";
        }
        Warning { message, ..warning.clone() }
    })
}
