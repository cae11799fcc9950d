//! `limit.json`: the search for the longest instruction, or the most clients, at which the rate is met.

use serde::Serialize;
use vlaprof_verdict::Verdict;
use vlaprof_verdict::search::LimitOutcome;

use super::Trial;
use crate::findings::{Warning, WarningCode};
use crate::policy::PolicyInfo;
use crate::settings::LENGTH_AXIS;

pub const CLIENTS_AXIS: &str = "clients";

#[derive(Clone, Debug, Default, Serialize)]
pub struct LimitReport {
    pub outcome: LimitOutcome,
    pub verdict: Verdict,
    pub accepted: Vec<WarningCode>,
    pub axis: &'static str,
    pub max_passing_value: Option<u32>,
    pub min_failing_value: Option<u32>,
    pub searched_values: [u32; 2],
    /// The same two, in a search over lengths.
    pub max_passing_length: Option<u32>,
    pub min_failing_length: Option<u32>,
    pub target_control_hz: f64,
    pub budget_ms: f64,
    pub max_steps: usize,
    /// The clients took turns, and did not call at the same moment.
    pub is_staggered: bool,
    pub steps_used: usize,
    /// The allowed calls or the time ran out before the search reached its resolution.
    pub stopped_early: bool,
    pub probes: Vec<Trial>,
    pub warnings: Vec<Warning>,
    pub policy: PolicyInfo,
}

impl LimitReport {
    /// `16 tokens`, `1 client`.
    pub fn words(&self, value: u32) -> String {
        crate::text::number::counted(value as usize, self.noun())
    }

    pub fn noun(&self) -> &'static str {
        if self.axis == LENGTH_AXIS { "token" } else { "client" }
    }
}
