//! `limit.json`: the search for the longest instruction, or the most clients, that hold the rate.

use serde::Serialize;

use super::{
    ControlLoop, Field, LENGTH_AXIS, Link, PolicyInfo, SoakSummary, Summary, Verdict, Warning, WarningCode,
};

pub const CLIENTS_AXIS: &str = "clients";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitOutcome {
    /// Some values hold, and a larger one was not shown to.
    Found,
    All,
    None,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
pub struct LimitProbe {
    pub value: u32,
    pub length: Option<u32>,
    pub verdict: Verdict,
    pub verdict_reason: String,
    pub e2e_ms_median: Option<f64>,
    pub e2e_ms_pooled_p95: Option<f64>,
    /// With several clients, the median wait behind the others.
    pub queue_ms: Option<f64>,
    pub link: Option<Link>,
    pub steps: usize,
    pub watched_s: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LimitReport {
    pub outcome: LimitOutcome,
    pub verdict: Verdict,
    pub accepted: Vec<WarningCode>,
    pub axis: &'static str,
    pub max_passing_value: Option<u32>,
    pub min_failing_value: Option<u32>,
    pub searched_values: [u32; 2],
    /// The same three, in a search over lengths.
    pub max_passing_length: Option<u32>,
    pub min_failing_length: Option<u32>,
    pub searched_lengths: Option<[u32; 2]>,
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
    pub fn new(
        axis: &'static str,
        ends: [u32; 2],
        control: &ControlLoop,
        max_steps: usize,
        policy: PolicyInfo,
    ) -> Self {
        Self {
            outcome: LimitOutcome::Inconclusive,
            verdict: Verdict::Inconclusive,
            accepted: Vec::new(),
            axis,
            max_passing_value: None,
            min_failing_value: None,
            searched_values: ends,
            max_passing_length: None,
            min_failing_length: None,
            searched_lengths: (axis == LENGTH_AXIS).then_some(ends),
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

    /// `16 tokens`, `1 client`.
    pub fn words(&self, value: u32) -> String {
        crate::text::number::counted(value as usize, self.noun())
    }

    pub fn noun(&self) -> &'static str {
        if self.axis == LENGTH_AXIS { "token" } else { "client" }
    }

    pub fn values_with(&self, wanted: impl Fn(Verdict) -> bool) -> impl Iterator<Item = u32> {
        self.probes.iter().filter(move |probe| wanted(probe.verdict)).map(|probe| probe.value)
    }

    pub fn least_not_passing(&self) -> Option<u32> {
        self.values_with(|verdict| verdict != Verdict::Pass).min()
    }

    /// Takes in the summary of a run at one length.
    pub fn add_run(&mut self, length: u32, summary: &Summary, steps: usize) {
        let row = &summary.variants[0];
        let probe = LimitProbe {
            value: length,
            length: Some(length),
            verdict: row.verdict,
            verdict_reason: row.verdict_reason.clone(),
            e2e_ms_median: row.median(Field::E2eMs),
            e2e_ms_pooled_p95: row.e2e_ms_pooled_p95,
            queue_ms: None,
            link: summary.link,
            steps,
            watched_s: summary.watched_s,
        };
        self.policy = summary.policy.clone().unwrap_or_default();
        self.add(probe, &summary.warnings, &summary.accepted);
    }

    pub fn add_soak(&mut self, clients: u32, soak: &SoakSummary) {
        let probe = LimitProbe {
            value: clients,
            length: None,
            verdict: soak.sweep.verdict,
            verdict_reason: soak.verdict_reason.clone(),
            e2e_ms_median: soak.e2e_ms_pooled_p50,
            e2e_ms_pooled_p95: soak.e2e_ms_pooled_p95,
            queue_ms: soak.shared_server.as_ref().and_then(|shared| shared.queue_ms),
            link: soak.sweep.link,
            steps: soak.calls_due as usize,
            watched_s: soak.sweep.watched_s,
        };
        self.policy = soak.sweep.policy.clone().unwrap_or_default();
        self.add(probe, &soak.sweep.warnings, &soak.sweep.accepted);
    }

    fn add(&mut self, probe: LimitProbe, warnings: &[Warning], accepted: &[WarningCode]) {
        for warning in warnings {
            if self.warnings.iter().all(|known| known.code != warning.code) {
                let message = format!("At {}: {}", self.words(probe.value), warning.message);
                self.warnings.push(Warning { message, ..warning.clone() });
            }
        }
        for code in accepted {
            if !self.accepted.contains(code) {
                self.accepted.push(*code);
            }
        }
        self.steps_used += probe.steps;
        self.probes.push(probe);
    }
}
