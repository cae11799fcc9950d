//! Whether two runs gave the same outputs for the same inputs.

use sha2::{Digest, Sha256};

use crate::schema::{Agreement, Evidence};

/// Actions may differ by this share of their range, as rounding makes them.
const ACTION_TOLERANCE: f64 = 1e-3;

/// Over the measured steps in a fixed order, whatever order they ran in.
pub fn outputs_sha256(evidence: &Evidence) -> Option<String> {
    let mut hash = Sha256::new();
    evidence.outputs.iter().try_for_each(|step| serde_json::to_writer(&mut hash, &step)).ok()?;
    (!evidence.outputs.is_empty()).then(|| format!("{:x}", hash.finalize()))
}

pub fn between(baseline: &Evidence, other: &Evidence) -> Option<Agreement> {
    let (mut steps, mut tokens, mut matching, mut same_shape) = (0, 0, 0, true);
    let (mut max_action_error, mut lowest, mut highest) = (None::<f64>, f64::MAX, f64::MIN);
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
        for (&a, &b) in ours.actions.iter().zip(&theirs.actions).flat_map(|(a, b)| a.iter().zip(b)) {
            (max_action_error, lowest, highest) =
                (Some(max_action_error.unwrap_or(0.0).max((a - b).abs())), lowest.min(a), highest.max(a));
        }
    }
    let agrees = same_shape
        && matching == tokens
        && max_action_error.is_none_or(|error| error <= ACTION_TOLERANCE * (highest - lowest));
    (steps > 0).then(|| Agreement {
        steps,
        token_match_rate: (tokens > 0).then(|| matching as f64 / tokens as f64),
        max_action_error: max_action_error.filter(|_| same_shape),
        agrees,
    })
}
