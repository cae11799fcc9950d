//! `comparison.json`: runs side by side.

use std::collections::BTreeMap;

use serde::Serialize;
use vlaprof_engine::{Arithmetic, WeightsKind};
use vlaprof_verdict::Verdict;
use vlaprof_verdict::gate::Contrast;
use vlaprof_verdict::stats::Estimate;

use super::curves::Curves;
use super::trend::Trend;
use crate::compare::agreement::Agreement;
use crate::findings::{Mismatch, Warning, WarningCode};
use crate::measure::ResidentMemory;
use crate::settings::Overrides;
use crate::soak::SoakSummary;
use crate::steps::{ColumnInfo, Field, pieces_of_a_step};

#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Against {
    pub baseline: String,
    pub paired: bool,
    /// `rounds` or `noise_floor`: how the intervals allow for the difference between any two runs.
    pub run_to_run_noise: &'static str,
    /// In how many the two runs took turns; 0 if they did not.
    pub rounds: usize,
    /// They were loaded together, and took turns of a few calls.
    pub has_short_turns: bool,
    /// That allowance, as a share of the time.
    pub noise_margin: f64,
    #[serde(flatten)]
    pub overall: Contrast,
    pub variants: Vec<Contrast>,
    /// `None` where the inputs differ, or no outputs were kept.
    pub agreement: Option<Agreement>,
    pub load_time_difference_ms: Option<f64>,
    pub resident_difference_mb: Option<f64>,
    /// How the two workloads or machines differ.
    pub mismatches: Vec<Mismatch>,
    #[serde(skip)]
    pub baseline_columns: Vec<ColumnInfo>,
    /// Of the baseline and of this run.
    #[serde(skip)]
    pub very_slow_calls: [VerySlowCalls; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct VerySlowCalls {
    pub count: usize,
    pub count_in_long_turns: usize,
    /// What they add to an average call.
    pub ms_per_call: f64,
}

/// Medians over samples, by metric.
pub type Estimates = BTreeMap<String, Estimate>;

#[derive(Clone, Debug, Serialize)]
pub struct VariantFigures {
    pub variant_id: String,
    pub axis_value: Option<f64>,
    pub n_samples: usize,
    pub verdict: Verdict,
    pub medians: Estimates,
}

#[derive(Clone, Debug, Serialize)]
pub struct ComparedRun {
    pub name: String,
    /// Among the runs with its baseline: one more than the number shown to be faster, so ties share a rank.
    pub rank: usize,
    pub verdict: Verdict,
    pub verdict_reason: String,
    pub target_control_hz: f64,
    /// Its values in a grid, by key.
    #[serde(skip_serializing_if = "Overrides::is_empty")]
    pub swept: Overrides,
    #[serde(skip)]
    pub is_finished: bool,
    pub accepted: Vec<WarningCode>,
    pub watched_s: Option<f64>,
    pub run_id: Option<String>,
    pub created_utc: Option<String>,
    pub source_commit: Option<String>,
    pub source_is_modified: Option<bool>,
    pub host: Option<String>,
    /// Its CPU and GPU, for a caption.
    #[serde(skip)]
    pub machine: Option<String>,
    pub model: Option<String>,
    pub backend: Option<String>,
    pub device: Option<String>,
    pub precision: Option<String>,
    pub arithmetic: Option<Arithmetic>,
    pub weights: Option<WeightsKind>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_emulated: bool,
    pub n_steps: usize,
    pub failed_steps: usize,
    pub calls_never_started: usize,
    pub e2e_ms_mean: Option<Estimate>,
    /// How many independent samples the run is worth, if drift has widened its median's interval.
    pub independent_samples: Option<f64>,
    pub e2e_ms_pooled_p50: Option<Estimate>,
    pub e2e_ms_pooled_p95: Option<Estimate>,
    pub calls_per_sec: Option<Estimate>,
    pub load_time_ms: Option<Estimate>,
    pub resident_memory: Option<ResidentMemory>,
    /// The same by key, as means over the rounds.
    pub resident_memory_over_rounds: Estimates,
    pub columns: Vec<ColumnInfo>,
    /// Of each sample's mean over the variants.
    pub medians: Estimates,
    pub variants: Vec<VariantFigures>,
    pub outputs_sha256: Option<String>,
    /// Absent for a baseline.
    pub against: Option<Against>,
}

impl ComparedRun {
    /// The one median of the latency that a report shows. It is over samples, as in the run's own report.
    pub fn median_ms(&self) -> Option<Estimate> {
        self.medians.get(Field::E2eMs.name()).copied()
    }

    /// The stage whose time moved most in the direction of the whole step's, among those that are shown to move.
    pub fn stage_behind_difference(&self) -> Option<(&ColumnInfo, Estimate)> {
        const LEAST_SHARE_OF_A_CALL: f64 = 0.01;
        let against = self.against.as_ref()?;
        let (differences_ms, least_ms) =
            (&against.overall.differences_ms, LEAST_SHARE_OF_A_CALL * self.median_ms()?.value);
        let direction = differences_ms.get(Field::E2eMs.name())?.value.signum();
        let has_moved = |(_, difference): &(_, Estimate)| {
            direction * difference.value > least_ms
                && difference
                    .interval()
                    .is_some_and(|(low, high)| direction * low > 0.0 && direction * high > 0.0)
        };
        let pieces =
            [&self.columns, &against.baseline_columns].into_iter().flat_map(|own| pieces_of_a_step(own));
        let moved =
            pieces.filter_map(|piece| Some((piece, *differences_ms.get(&piece.name)?))).filter(has_moved);
        moved.max_by(|a, b| a.1.value.abs().total_cmp(&b.1.value.abs()))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct NamedSoak {
    pub name: String,
    #[serde(flatten)]
    pub summary: SoakSummary,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gate {
    pub max_slowdown: Option<f64>,
    pub max_action_error: Option<f64>,
    pub verdict: Verdict,
    pub reason: String,
    /// Only the noise stands in the way of a verdict, so more rounds may give one.
    #[serde(skip)]
    pub is_undecided: bool,
    /// Only its medians are undecided, so repeats of the study can decide it.
    #[serde(skip)]
    pub needs_only_its_medians: bool,
    pub accepted: Vec<WarningCode>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub format_version: u32,
    pub noise_floor: f64,
    pub gate: Option<Gate>,
    pub runs: Vec<ComparedRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curves: Option<Curves>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trend: Option<Trend>,
    pub soaks: Vec<NamedSoak>,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
    /// Of the runs that have one, each with its run's name.
    #[serde(skip)]
    pub folders: Vec<(String, std::path::PathBuf)>,
    /// What `--explain` prints.
    #[serde(skip)]
    pub explanation: String,
}
