//! `tune.json`: the search for the passing set-up nearest to the preferred one.

use std::path::PathBuf;

use serde::Serialize;

use super::{Overrides, PolicyInfo, Trial, Verdict, Warning, WarningCode};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tuning {
    pub verdict: Verdict,
    pub verdict_reason: String,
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
