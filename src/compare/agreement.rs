//! Whether two runs gave the same outputs for the same inputs.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::run::InputsAndOutputs;

#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub steps: usize,
    pub token_match_rate: Option<f64>,
    pub max_action_error: Option<f64>,
    /// The largest error of a dimension, as a share of that dimension's range in the baseline.
    pub action_error_share: Option<f64>,
    /// From the lowest of the baseline's values to the highest.
    pub action_range: Option<f64>,
    /// Equal tokens, and actions within a thousandth of their dimension's range.
    pub agrees: bool,
}

/// An action may differ by this share of its dimension's range, as rounding makes it.
const SHARE_OF_RANGE: f64 = 1e-3;
/// A dimension that hardly moves may still differ in the last digits of an f32.
const SHARE_OF_SIZE: f64 = 1e-6;
/// A narrower number format changes an action by up to about this share of its range.
const SHARE_OF_ROUNDING: f64 = 0.01;

impl Agreement {
    /// Whether the difference is more than another number format explains.
    pub fn differs_much(&self) -> bool {
        !self.agrees && self.error_for_the_gate() > SHARE_OF_ROUNDING
    }

    /// Outputs without comparable actions are either the same, or infinitely far apart.
    pub fn error_for_the_gate(&self) -> f64 {
        self.action_error_share.unwrap_or(if self.agrees { 0.0 } else { f64::INFINITY })
    }
}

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

    fn error_share(&self) -> f64 {
        let size = self.lowest.abs().max(self.highest.abs());
        let range = self.highest - self.lowest + size * SHARE_OF_SIZE / SHARE_OF_RANGE;
        if self.max_error == 0.0 { 0.0 } else { self.max_error / range }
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
    let error_share = dimensions.iter().map(Dimension::error_share).reduce(f64::max);
    Some(Agreement {
        action_error_share: error_share.filter(|share| same_shape && share.is_finite()),
        action_range: highest.zip(lowest).map(|(highest, lowest)| highest - lowest),
        steps,
        token_match_rate: (tokens > 0).then(|| matching as f64 / tokens as f64),
        max_action_error: max_action_error.filter(|_| same_shape),
        agrees: same_shape && matching == tokens && error_share.is_none_or(|share| share <= SHARE_OF_RANGE),
    })
}
