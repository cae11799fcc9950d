//! Whether two runs gave the same outputs for the same inputs.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::run::InputsAndOutputs;

#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub steps: usize,
    pub token_match_rate: Option<f64>,
    pub max_action_error: Option<f64>,
    /// From the lowest of the baseline's values to the highest.
    pub action_range: Option<f64>,
    /// Equal tokens, and actions within a thousandth of their dimension's range.
    pub agrees: bool,
}

/// An action may differ by this share of its dimension's range, as rounding makes it.
const SHARE_OF_RANGE: f64 = 1e-3;
/// A dimension that hardly moves may still differ in the last digits of an f32.
const SHARE_OF_SIZE: f64 = 1e-6;

/// One dimension of the actions. Each has its own tolerance, so that a gripper with a range of 255 does not hide an
/// error in a joint with a range of 0.01.
#[derive(Clone, Copy)]
struct Dimension {
    lowest: f64,
    highest: f64,
    max_error: f64,
}

impl Dimension {
    const UNSEEN: Self = Self { lowest: f64::INFINITY, highest: f64::NEG_INFINITY, max_error: 0.0 };

    fn add(&mut self, baseline: f64, other: f64) {
        self.lowest = self.lowest.min(baseline);
        self.highest = self.highest.max(baseline);
        self.max_error = self.max_error.max((baseline - other).abs());
    }

    fn agrees(&self) -> bool {
        let size = self.lowest.abs().max(self.highest.abs());
        self.max_error <= SHARE_OF_RANGE * (self.highest - self.lowest) + SHARE_OF_SIZE * size
    }
}

/// Over the measured steps in a fixed order, whatever order they ran in.
pub fn outputs_sha256(stored: &InputsAndOutputs) -> Option<String> {
    let mut hash = Sha256::new();
    stored.outputs.iter().try_for_each(|step| serde_json::to_writer(&mut hash, &step)).ok()?;
    (!stored.outputs.is_empty()).then(|| format!("{:x}", hash.finalize()))
}

pub fn between(baseline: &InputsAndOutputs, other: &InputsAndOutputs) -> Option<Agreement> {
    let (mut steps, mut tokens, mut matching, mut same_shape) = (0, 0, 0, true);
    let mut dimensions: Vec<Dimension> = Vec::new();
    for (ours, theirs) in
        baseline.outputs.iter().filter_map(|(key, ours)| Some((ours, other.outputs.get(key)?)))
    {
        steps += 1;
        // A server gives actions only, so tokens count where both sides have them.
        if !ours.tokens.is_empty() && !theirs.tokens.is_empty() {
            tokens += ours.tokens.len().max(theirs.tokens.len());
            matching += ours.tokens.iter().zip(&theirs.tokens).filter(|(a, b)| a == b).count();
        }
        same_shape &= ours.actions.iter().map(Vec::len).eq(theirs.actions.iter().map(Vec::len));
        for (our_row, their_row) in ours.actions.iter().zip(&theirs.actions) {
            dimensions.resize(dimensions.len().max(our_row.len().min(their_row.len())), Dimension::UNSEEN);
            for ((dimension, &a), &b) in dimensions.iter_mut().zip(our_row).zip(their_row) {
                dimension.add(a, b);
            }
        }
    }
    if same_shape && tokens == 0 && dimensions.is_empty() {
        return None;
    }
    let max_action_error = dimensions.iter().map(|dimension| dimension.max_error).reduce(f64::max);
    let lowest = dimensions.iter().map(|dimension| dimension.lowest).reduce(f64::min);
    let highest = dimensions.iter().map(|dimension| dimension.highest).reduce(f64::max);
    Some(Agreement {
        action_range: highest.zip(lowest).map(|(highest, lowest)| highest - lowest),
        steps,
        token_match_rate: (tokens > 0).then(|| matching as f64 / tokens as f64),
        max_action_error: max_action_error.filter(|_| same_shape),
        agrees: same_shape && matching == tokens && dimensions.iter().all(Dimension::agrees),
    })
}
