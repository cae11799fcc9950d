//! The gate's options, and what the judge is told of a comparison.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_verdict::gate::{self, GateCriteria, GatedRun, RunPair};
use vlaprof_verdict::{Ruling, Verdict};

use super::agreement::Agreement;
use super::pairing::PairDoubt;
use super::{CompareOptions, ComparedRun, Gate, Skipped};
use crate::findings::{WarningCode, overruled};
use crate::text::number::parse_share;

#[derive(Clone, Copy, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct GateOptions {
    /// Exit with 1 if a run is shown to be slower than its baseline by more than this, as in 5%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    #[schemars(with = "Value", extend("type" = ["number", "string"]))]
    pub fail_if_slower: Option<f64>,
    /// Exit with 1 if an action differs from the baseline's by more than this share of its range [default: 1%]
    #[arg(long, value_name = "SHARE", value_parser = parse_share, num_args = 0..=1, default_missing_value = "1%")]
    #[schemars(with = "Value", extend("type" = ["number", "string"]))]
    pub fail_if_outputs_differ: Option<f64>,
    /// How much two steady runs of the same set-up may differ by chance, if they did not take turns
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value = "10%")]
    // A higher default would hide most real regressions. A noisy machine's own drift is added to it.
    #[schemars(with = "Value", extend("type" = ["number", "string"]))]
    pub noise_floor: f64,
}

impl GateOptions {
    pub fn is_set(&self) -> bool {
        self.fail_if_slower.is_some() || self.fail_if_outputs_differ.is_some()
    }

    pub fn check(&self) -> anyhow::Result<()> {
        let mut shares =
            [self.fail_if_slower, self.fail_if_outputs_differ, Some(self.noise_floor)].into_iter().flatten();
        anyhow::ensure!(
            shares.all(|share| share >= 0.0),
            "--noise-floor, --fail-if-slower and --fail-if-outputs-differ cannot be negative"
        );
        Ok(())
    }
}

/// Each pair is a run, its baseline, and the reasons to doubt their difference.
pub fn judge(
    pairs: &[(&ComparedRun, &ComparedRun, &[PairDoubt])],
    without_baseline: &[(&str, &str)],
    skipped: &[Skipped],
    options: &CompareOptions,
) -> Gate {
    let GateOptions { fail_if_slower, fail_if_outputs_differ: max_action_error, noise_floor } = options.gate;
    let doubts = pairs.iter().flat_map(|(_, _, doubts)| *doubts);
    let accepted = overruled(doubts.map(|doubt| &doubt.finding), options.accept);
    let pairs: Vec<RunPair> =
        pairs.iter().map(|(run, baseline, doubts)| run_pair(run, baseline, doubts, options.accept)).collect();
    let skipped: Vec<&str> = skipped.iter().map(|skipped| skipped.name.as_str()).collect();
    let with_limit = |max_slowdown: f64, judges_medians: bool| {
        let criteria = GateCriteria {
            max_slowdown,
            judges_medians,
            max_action_error,
            noise_floor,
            is_trend: options.is_trend,
        };
        gate::judge(&pairs, without_baseline, &skipped, &criteria)
    };
    let limit = fail_if_slower.unwrap_or(f64::INFINITY);
    let Ruling { verdict, reason } = with_limit(limit, true);
    let needs_only_its_medians =
        verdict == Verdict::Inconclusive && with_limit(limit, false).verdict == Verdict::Pass;
    let is_undecided =
        verdict == Verdict::Inconclusive && with_limit(f64::INFINITY, true).verdict == Verdict::Pass;
    Gate {
        max_slowdown: fail_if_slower,
        max_action_error,
        verdict,
        reason,
        is_undecided,
        needs_only_its_medians,
        accepted,
    }
}

fn run_pair<'a>(
    run: &'a ComparedRun,
    baseline: &'a ComparedRun,
    doubts: &[PairDoubt],
    accept: &[WarningCode],
) -> RunPair<'a> {
    let against = run.against.as_ref();
    let gated = |run: &'a ComparedRun, side: usize| {
        let very_slow = against.map(|against| against.very_slow_calls[side]).unwrap_or_default();
        GatedRun {
            name: &run.name,
            failed_calls: run.failed_steps + run.calls_never_started,
            calls: run.n_steps + run.calls_never_started,
            very_slow_calls: very_slow.count,
            very_slow_calls_in_long_turns: very_slow.count_in_long_turns,
            very_slow_ms: very_slow.ms_per_call,
            mean_ms: run.e2e_ms_mean.map_or(0.0, |mean| mean.value),
        }
    };
    let named = |own: &PairDoubt| {
        let mut doubt = own.finding.doubt();
        if let Some(run) = &own.run {
            doubt.reason = format!("in {run}, {}", doubt.reason);
        }
        doubt
    };
    RunPair {
        run: gated(run, 1),
        baseline: gated(baseline, 0),
        has_several_variants: run.variants.len() > 1,
        contrasts: against.map(|against| (&against.overall, &against.variants[..])),
        rounds: against.map_or(0, |against| against.rounds),
        noise_margin: against.map_or(0.0, |against| against.noise_margin),
        action_error: against
            .and_then(|against| against.agreement.as_ref())
            .map(Agreement::error_for_the_gate),
        doubts: doubts.iter().filter(|doubt| !doubt.finding.is_overruled_by(accept)).map(named).collect(),
    }
}
