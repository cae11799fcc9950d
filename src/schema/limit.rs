//! `limit.json`: the search for the longest instruction that holds the rate.

use serde::Serialize;

use super::{ControlLoop, PolicyInfo, Summary, Verdict, Warning, WarningCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitOutcome {
    /// Some lengths hold, and a longer one was not shown to.
    Found,
    All,
    None,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
pub struct LimitProbe {
    pub length: u32,
    pub verdict: Verdict,
    pub verdict_reason: String,
    pub e2e_ms_median: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    pub steps: usize,
    pub watched_s: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LimitReport {
    pub outcome: LimitOutcome,
    pub verdict: Verdict,
    pub accepted: Vec<WarningCode>,
    pub max_passing_length: Option<u32>,
    pub min_failing_length: Option<u32>,
    pub searched_lengths: [u32; 2],
    pub target_control_hz: f64,
    pub budget_ms: f64,
    pub max_steps: usize,
    pub steps_used: usize,
    /// The steps or the time ran out before the search reached its resolution.
    pub stopped_early: bool,
    pub probes: Vec<LimitProbe>,
    pub warnings: Vec<Warning>,
    pub policy: PolicyInfo,
}

impl LimitReport {
    pub fn new(lengths: (u32, u32), control: &ControlLoop, max_steps: usize, policy: PolicyInfo) -> Self {
        Self {
            outcome: LimitOutcome::Inconclusive,
            verdict: Verdict::Inconclusive,
            accepted: Vec::new(),
            max_passing_length: None,
            min_failing_length: None,
            searched_lengths: lengths.into(),
            target_control_hz: control.target_hz,
            budget_ms: control.budget_ms(),
            max_steps,
            steps_used: 0,
            stopped_early: false,
            probes: Vec::new(),
            warnings: Vec::new(),
            policy,
        }
    }

    pub fn lengths_with(&self, wanted: impl Fn(Verdict) -> bool) -> impl Iterator<Item = u32> {
        self.probes.iter().filter(move |probe| wanted(probe.verdict)).map(|probe| probe.length)
    }

    pub fn shortest_not_passing(&self) -> Option<u32> {
        self.lengths_with(|verdict| verdict != Verdict::Pass).min()
    }

    /// Takes in the summary of a run at one length.
    pub fn add(&mut self, length: u32, summary: &Summary, steps: usize) {
        let row = &summary.variants[0];
        let (verdict, verdict_reason) = (row.verdict, row.verdict_reason.clone());
        self.probes.push(LimitProbe {
            length,
            verdict,
            verdict_reason,
            e2e_ms_median: row.median("e2e_ms"),
            e2e_ms_pooled_p95: row.e2e_ms_pooled_p95,
            steps,
            watched_s: summary.watched_s,
        });
        self.steps_used += steps;
        for warning in &summary.warnings {
            if self.warnings.iter().all(|known| known.code != warning.code) {
                self.warnings.push(Warning {
                    message: format!("At {length} tokens: {}", warning.message),
                    ..warning.clone()
                });
            }
        }
        for code in &summary.accepted {
            if !self.accepted.contains(code) {
                self.accepted.push(*code);
            }
        }
    }
}
