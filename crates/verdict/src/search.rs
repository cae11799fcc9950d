//! What the trials of a search show together. A trial that stopped early is never the answer.

use std::collections::HashMap;

use serde::Serialize;

use super::{Ruling, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitOutcome {
    /// Some values meet the rate, and a larger one was not shown to meet it.
    Found,
    /// Both ends meet the rate.
    All,
    /// The lower end fails.
    None,
    #[default]
    Inconclusive,
}

#[derive(Clone, Debug, Default)]
pub struct TrialResult {
    /// The flags of what the search varies, which tell one set-up from another.
    pub flags: String,
    /// In a limit search, the length or the number of clients.
    pub value: Option<u32>,
    pub is_confirmation: bool,
    pub is_full_length: bool,
    pub verdict: Verdict,
    pub verdict_reason: String,
    /// Why it could not be measured.
    pub error: Option<String>,
}

/// Where the trials of a limit search put the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bracket {
    /// The largest value that passed, below all that did not.
    pub passing: Option<u32>,
    /// The same among the runs of full length.
    pub confirmed: Option<u32>,
    pub not_passing: Option<u32>,
    pub failing: Option<u32>,
}

impl Bracket {
    pub fn of(tried: &[TrialResult]) -> Self {
        // A confirmation takes the place of the earlier trial of its value.
        let latest: HashMap<_, _> = tried.iter().map(|trial| (trial.value, trial)).collect();
        let values = |is_wanted: fn(&TrialResult) -> bool| {
            latest.values().filter(move |trial| is_wanted(trial)).filter_map(|trial| trial.value)
        };
        let not_passing = values(|trial| trial.verdict != Verdict::Pass).min();
        let is_below = |value: &u32| not_passing.is_none_or(|beyond| *value < beyond);
        Self {
            passing: values(|_| true).filter(is_below).max(),
            confirmed: values(|trial| trial.is_full_length).filter(is_below).max(),
            not_passing,
            failing: values(|trial| trial.verdict == Verdict::Fail).min(),
        }
    }

    /// `most` is the upper end of the search.
    pub fn conclusion(self, most: u32) -> (LimitOutcome, Verdict) {
        match self {
            Self { confirmed: Some(value), .. } if value == most => (LimitOutcome::All, Verdict::Pass),
            Self { confirmed: Some(_), not_passing: Some(_), .. } => (LimitOutcome::Found, Verdict::Pass),
            Self { passing: None, failing: Some(_), .. } if self.failing == self.not_passing => {
                (LimitOutcome::None, Verdict::Fail)
            }
            _ => (LimitOutcome::Inconclusive, Verdict::Inconclusive),
        }
    }
}

/// A pass needs a confirmation, and every nearer set-up measured. A fail needs a finished search in which every
/// trial ran and failed.
pub fn of_tuning(tried: &[TrialResult], stopped_early: bool) -> Ruling {
    let unmeasured = tried.iter().find_map(|trial| Some((&trial.flags, trial.error.as_ref()?)));
    let unconfirmed = tried.iter().find(|trial| trial.is_confirmation);
    let inconclusive = tried.iter().find(|trial| trial.verdict != Verdict::Fail);
    let winner = tried.iter().find(|trial| trial.is_confirmation && trial.verdict == Verdict::Pass);
    match (winner, unmeasured) {
        (Some(winner), None) => {
            Ruling::pass(format!("the nearest set-up that is shown to meet the rate is {}", winner.flags))
        }
        (Some(winner), Some((nearer, error))) => Ruling::unknown(format!(
            "{} meets the rate, but {nearer} is nearer and was not measured ({error}). Fix that and continue with \
             --resume, or take it out of --try",
            winner.flags
        )),
        (None, _) if stopped_early => {
            Ruling::unknown("the search stopped before it had confirmed a set-up; continue with --resume")
        }
        (None, Some((flags, error))) => {
            Ruling::unknown(format!("no set-up was confirmed, and {flags} was not measured ({error})"))
        }
        (None, None) => match (unconfirmed, inconclusive) {
            (Some(again), _) => Ruling::unknown(format!(
                "{} passed at first, but not in its confirmation: {}",
                again.flags, again.verdict_reason
            )),
            (None, Some(trial)) => Ruling::unknown(format!(
                "no set-up was shown to meet the rate. With {}, {}",
                trial.flags, trial.verdict_reason
            )),
            (None, None) => Ruling::fail("none of the set-ups that were measured meets the rate"),
        },
    }
}
