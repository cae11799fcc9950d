//! The instruction lengths of a sweep.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub const MAX_LENGTH_TOKENS: u32 = 131_072;
pub const MAX_VARIANTS: usize = 4096;

/// Distinct token counts, in rising order; never empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lengths(Vec<u32>);

impl Lengths {
    pub fn single(tokens: u32) -> Self {
        Self(vec![tokens])
    }

    /// Those below `tokens`, and in any case the shortest.
    pub fn below(&self, tokens: u32) -> Self {
        Self(self.0[..self.0.partition_point(|&own| own < tokens).max(1)].to_vec())
    }

    pub fn tokens(&self) -> &[u32] {
        &self.0
    }

    pub fn range(&self) -> (u32, u32) {
        (self.0[0], self.0[self.0.len() - 1])
    }
}

impl FromStr for Lengths {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| match part.trim().parse() {
            Ok(tokens @ 1..=MAX_LENGTH_TOKENS) => Ok(tokens),
            _ => Err(format!(
                "{:?} is not a token count from 1 to {MAX_LENGTH_TOKENS}; write 16,64,128 or 16:128:16",
                part.trim()
            )),
        };
        let mut lengths: Vec<u32> = Vec::new();
        for item in text.split(',') {
            match item.split(':').map(number).collect::<Result<Vec<_>, _>>()?[..] {
                [tokens] => lengths.push(tokens),
                [from, to, step] if from <= to => lengths.extend((from..=to).step_by(step as usize)),
                _ => {
                    return Err(format!(
                        "{item:?} is not a rising range; write from:to:step, as in 16:128:16"
                    ));
                }
            }
            if lengths.len() > MAX_VARIANTS {
                return Err(format!("that is over the limit of {MAX_VARIANTS} lengths; use a larger step"));
            }
        }
        lengths.sort_unstable();
        lengths.dedup();
        Ok(Self(lengths))
    }
}

impl<'de> Deserialize<'de> for Lengths {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = match Value::deserialize(deserializer)? {
            Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
            other => plain(&other),
        };
        text.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_parse() {
        assert_eq!("64, 16:48:16,16".parse::<Lengths>().unwrap().tokens(), [16, 32, 48, 64]);
        assert_eq!(serde_json::from_str::<Lengths>("[8, 4]").unwrap().tokens(), [4, 8]);
        for bad in ["", "0", "16:8:1", "1:9:0", "1:9", "x", "1:99999:1"] {
            assert!(bad.parse::<Lengths>().is_err(), "{bad}");
        }
    }
}
