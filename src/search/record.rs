//! The record of one trial of a search, in `limit.json` and `tune.json`.

use std::path::PathBuf;

use serde::Serialize;
use vlaprof_verdict::Verdict;
use vlaprof_verdict::search::TrialResult;

use crate::analysis::server::Link;
use crate::findings::{Warning, WarningCode};
use crate::policy::PolicyInfo;
use crate::settings::{Overrides, flags_of};

/// One set-up that was measured. Its times are those of its slowest variant.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trial {
    /// The keys that the search varies.
    pub settings: Overrides,
    /// In a limit search, the length or the number of clients.
    pub value: Option<u32>,
    pub folder: PathBuf,
    /// It measures an earlier trial's set-up again.
    pub is_confirmation: bool,
    /// It did not stop early, and was watched for a minute unless the user gave its size.
    pub is_full_length: bool,
    pub verdict: Verdict,
    pub verdict_reason: String,
    /// Why it could not be measured.
    pub error: Option<String>,
    pub steps: usize,
    pub watched_s: Option<f64>,
    pub target_hz: Option<f64>,
    pub budget_ms: Option<f64>,
    /// Of the variant that misses most.
    pub miss_rate: Option<f64>,
    pub e2e_ms_median: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    /// With several clients, the median wait behind the others.
    pub queue_ms: Option<f64>,
    pub link: Option<Link>,
    /// In a tuning, these are against the preferred set-up, on the same samples.
    pub saved_ms: Option<f64>,
    pub max_action_change: Option<f64>,
    /// Of the range of the preferred set-up's actions.
    pub max_action_change_share: Option<f64>,
    pub token_match_rate: Option<f64>,
    #[serde(skip)]
    pub warm_up_steps: usize,
    #[serde(skip)]
    pub created_utc: Option<String>,
    #[serde(skip)]
    pub environment: Option<crate::measure::Environment>,
    #[serde(skip)]
    pub policy: Option<PolicyInfo>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub accepted: Vec<WarningCode>,
}

impl Trial {
    /// The share of its budget that a median step takes.
    pub fn load(&self) -> Option<f64> {
        Some(self.e2e_ms_median? / self.budget_ms?)
    }

    pub fn cpu(&self) -> Option<&String> {
        self.environment.as_ref().map(|environment| &environment.cpu)
    }

    pub fn flags(&self) -> String {
        flags_of(&self.settings)
    }
}

/// What the judge needs to know of each trial.
pub fn results(tried: &[Trial]) -> Vec<TrialResult> {
    let result = |trial: &Trial| TrialResult {
        flags: trial.flags(),
        value: trial.value,
        is_confirmation: trial.is_confirmation,
        is_full_length: trial.is_full_length,
        verdict: trial.verdict,
        verdict_reason: trial.verdict_reason.clone(),
        error: trial.error.clone(),
    };
    tried.iter().map(result).collect()
}

/// Each set-up's last trial, which is its confirmation if it has one.
pub fn latest_trials(tried: &[Trial]) -> Vec<&Trial> {
    let mut latest: Vec<&Trial> = Vec::new();
    for trial in tried {
        latest.retain(|earlier| earlier.settings != trial.settings);
        latest.push(trial);
    }
    latest
}
