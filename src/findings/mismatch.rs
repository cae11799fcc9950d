//! How two compared runs differ, apart from their speed.

use std::fmt::{self, Display, Formatter};

use serde::{Serialize, Serializer};

use crate::text::number::counted;

/// Each pair has the baseline's value second.
#[derive(Clone, Debug)]
pub enum Mismatch {
    Variants(String, String),
    SharedVariants(usize),
    Inputs,
    UnknownInputs,
    PromptTokens(f64, f64),
    BudgetsMs(f64, f64),
    Hosts(String, String),
    Pacing,
}

impl Display for Mismatch {
    fn fmt(&self, text: &mut Formatter) -> fmt::Result {
        const UNPAIRED: &str = "so samples are not paired and outputs are not compared";
        match self {
            Self::Variants(a, b) => write!(text, "the variants differ: {a} and {b}"),
            Self::SharedVariants(count) => {
                write!(text, "the comparison covers only {}", counted(*count, "shared variant"))
            }
            Self::Inputs => write!(text, "the inputs differ, {UNPAIRED}"),
            Self::UnknownInputs => write!(text, "the inputs are unknown, {UNPAIRED}"),
            Self::PromptTokens(a, b) => {
                write!(text, "the padding or the template differs: prompts of {a} and {b} tokens")
            }
            Self::BudgetsMs(a, b) => {
                write!(text, "the verdicts are for different budgets, {a:.1} and {b:.1} ms")
            }
            Self::Hosts(a, b) => write!(text, "the hosts differ, {a} and {b}, so this compares machines too"),
            Self::Pacing => write!(text, "only one of the two is paced"),
        }
    }
}

impl Serialize for Mismatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
