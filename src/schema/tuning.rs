//! `tune.json`: the search for the passing set-up nearest to the preferred one.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::{Overrides, PolicyInfo, Verdict, Warning, WarningCode};

/// One set-up that was measured. Its times are those of its slowest variant.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trial {
    /// The keys that are tuned.
    pub settings: Overrides,
    pub folder: PathBuf,
    /// The same set-up again, on fresh samples.
    pub is_confirmation: bool,
    pub verdict: Verdict,
    pub verdict_reason: String,
    /// Why it could not be measured.
    pub error: Option<String>,
    pub steps: usize,
    pub watched_s: Option<f64>,
    pub budget_ms: Option<f64>,
    pub e2e_ms_median: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    /// These are against the preferred set-up, on the same samples.
    pub saved_ms: Option<f64>,
    pub max_action_change: Option<f64>,
    /// Of the range of the preferred set-up's actions.
    pub max_action_change_share: Option<f64>,
    pub token_match_rate: Option<f64>,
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

    pub fn flags(&self) -> String {
        flags_of(&self.settings)
    }
}

/// `--cameras 2 --precision int8`.
pub fn flags_of(settings: &Overrides) -> String {
    let flag = |(key, value): (&String, &Value)| match (key.replace('_', "-"), value) {
        (name, Value::Bool(true)) => format!("--{name}"),
        (name, Value::Bool(false)) => format!("without --{name}"),
        (name, other) => format!("--{name} {}", other.to_string().trim_matches(['"', '[', ']'])),
    };
    settings.iter().map(flag).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tuning {
    pub verdict: Verdict,
    /// The tuned keys of the set-up that passed twice.
    pub best: Option<Overrides>,
    pub sweep_file: Option<PathBuf>,
    /// Without one, the trial whose median step is the least share of its budget.
    pub closest: Option<Trial>,
    pub combinations: usize,
    pub stopped_early: bool,
    pub tried: Vec<Trial>,
    /// These are the best's or the closest's.
    pub policy: Option<PolicyInfo>,
    pub warnings: Vec<Warning>,
    pub accepted: Vec<WarningCode>,
}
