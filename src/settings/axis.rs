//! What a sweep varies: the instruction's length, or one setting of the model.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use vlaprof_engine::Axis;

use super::Lengths;

pub const LENGTH_AXIS: &str = "instruction_length";

/// `--sweep cameras=1,2,3`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sweep {
    pub axis: Axis,
    pub values: Vec<u32>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage =
            || format!("write it like cameras=1,2,3; the axes are {}", Axis::ALL.map(Axis::flag).join(", "));
        let (name, values) = text.split_once('=').ok_or_else(usage)?;
        let axis = Axis::ALL
            .into_iter()
            .find(|axis| axis.key().eq_ignore_ascii_case(&name.trim().replace('-', "_")))
            .ok_or_else(usage)?;
        let values = values.parse::<Lengths>().ok().filter(|values| values.range().1 as usize <= axis.most());
        let values = values.ok_or_else(|| {
            format!("{} takes a list or from:to:step, from 1 to {}", axis.flag(), axis.most())
        })?;
        Ok(Self { axis, values: values.tokens().to_vec() })
    }
}

impl TryFrom<String> for Sweep {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Sweep> for String {
    fn from(sweep: Sweep) -> String {
        format!(
            "{}={}",
            sweep.axis.flag(),
            sweep.values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
        )
    }
}

/// One point of a sweep.
#[derive(Clone, Debug, PartialEq)]
pub struct VariantPlan {
    pub id: String,
    pub axis_value: u32,
    pub target_tokens: u32,
    /// What `axis_value` sets, unless that is the length.
    pub axis: Option<Axis>,
}
