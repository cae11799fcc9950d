//! What vlaprof finds in a run beside its figures: the warnings, and what they do to the verdict.

mod catalog;
mod cause;
mod jetson;
mod mismatch;
#[cfg(test)]
mod reference;
mod words;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::{Doubt, Verdict};

pub use self::catalog::{Finding, OutlierCause, WarningCode};
pub use self::cause::{Cause, CauseCode};
pub use self::jetson::{ClockFault, ClockRemedy};
pub use self::mismatch::Mismatch;

/// What a finding does to the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Informs,
    /// A pass becomes inconclusive, and a fail stays a fail.
    WithholdsPass,
    /// The same, and `--accept` cannot overrule it.
    ForbidsPass,
    /// The misses show nothing, so a fail becomes inconclusive too.
    VoidsMisses,
    /// The robot's calls would be faster, so a fail becomes inconclusive, and a pass stays a pass.
    VoidsAFail,
    /// The verdict is a fail, whatever the times are, and `--accept` cannot overrule it.
    Fails,
    /// `compare --trend` keeps the runs in separate histories.
    SplitsHistory,
}

/// A finding in words, as JSON and reports have it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    pub advice: String,
}

impl WarningCode {
    /// It is about how LeRobot would run the policy, and casts no doubt on the times.
    pub fn is_about_lerobot(self) -> bool {
        matches!(self, Self::LerobotStops | Self::UnlikeLerobot | Self::UntimedGuidance)
    }

    pub fn can_be_accepted(self) -> bool {
        self.effects()
            .iter()
            .any(|effect| !matches!(effect, Effect::Informs | Effect::ForbidsPass | Effect::Fails))
    }
}

impl Finding {
    pub fn warning(&self) -> Warning {
        let words = self.words();
        Warning { code: self.code(), message: words.message, advice: words.advice }
    }

    pub fn is_doubt(&self) -> bool {
        !matches!(self.effect(), Effect::Informs | Effect::SplitsHistory)
    }

    pub fn is_overruled_by(&self, accept: &[WarningCode]) -> bool {
        self.code().can_be_accepted() && accept.contains(&self.code())
    }

    /// What the judge is told of a finding that is a doubt.
    pub fn doubt(&self) -> Doubt {
        let (at_best, at_worst) = match self.effect() {
            Effect::VoidsMisses => (Verdict::Inconclusive, Verdict::Inconclusive),
            Effect::VoidsAFail => (Verdict::Pass, Verdict::Inconclusive),
            Effect::Fails => (Verdict::Fail, Verdict::Fail),
            _ => (Verdict::Inconclusive, Verdict::Fail),
        };
        Doubt { reason: self.words().reason, at_best, at_worst }
    }

    pub fn in_variants(self, variants: Vec<usize>) -> Found {
        Found { finding: self, variants: Some(variants) }
    }
}

/// A finding, with the variants whose verdicts it affects.
#[derive(Clone, Debug)]
pub struct Found {
    pub finding: Finding,
    /// `None` stands for all of them.
    variants: Option<Vec<usize>>,
}

impl From<Finding> for Found {
    fn from(finding: Finding) -> Self {
        Self { finding, variants: None }
    }
}

pub fn warnings(all: &[Found]) -> Vec<Warning> {
    let findings = all.iter().map(|found| &found.finding);
    let (details, main): (Vec<_>, Vec<_>) = findings.partition(|finding| finding.words().is_detail);
    let mut warnings: Vec<Warning> = main.into_iter().map(Finding::warning).collect();
    // Whatever withholds a pass needs a warning, which has the advice and the code for --accept.
    for detail in details {
        if warnings.iter().all(|warning| warning.code != detail.code()) {
            warnings.push(detail.warning());
        }
    }
    warnings
}

/// The findings that put this variant's verdict in doubt, whether or not they are overruled.
pub fn doubts_of(all: &[Found], variant: usize) -> Vec<Finding> {
    let affects_it = |found: &&Found| found.variants.as_ref().is_none_or(|own| own.contains(&variant));
    all.iter().filter(affects_it).map(|found| &found.finding).filter(|own| own.is_doubt()).cloned().collect()
}

/// The doubts that `accept` leaves for the judge.
pub fn standing<'a>(doubts: impl IntoIterator<Item = &'a Finding>, accept: &[WarningCode]) -> Vec<Doubt> {
    doubts.into_iter().filter(|doubt| !doubt.is_overruled_by(accept)).map(Finding::doubt).collect()
}

/// The codes that `accept` overruled, for the report to state.
pub fn overruled<'a>(
    doubts: impl IntoIterator<Item = &'a Finding>,
    accept: &[WarningCode],
) -> Vec<WarningCode> {
    let overruled = doubts.into_iter().filter(|doubt| doubt.is_overruled_by(accept));
    overruled.map(Finding::code).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
