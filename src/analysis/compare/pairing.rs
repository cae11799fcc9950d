//! What two runs have in common, and how they differ.

use super::{CompareOptions, Side};
use crate::schema::{Manifest, Round, VariantSummary};

/// With fewer rounds, Student's t is so wide that the noise floor says more.
pub const MIN_ROUNDS: usize = 3;

pub struct Pairing<'a> {
    pub sides: [&'a Side; 2],
    pub options: &'a CompareOptions,
    /// The shared variants' places in each side.
    pub variants: Vec<[usize; 2]>,
    /// The first sample of each round, if the two runs took turns.
    pub round_starts: Vec<usize>,
    pub is_paired: bool,
    pub mismatches: Vec<String>,
}

impl<'a> Pairing<'a> {
    /// `None` if the runs share no variant.
    pub fn new(baseline: &'a Side, other: &'a Side, options: &'a CompareOptions) -> Option<Self> {
        let sides = [baseline, other];
        let [ours, theirs] = sides.map(|side| &side.analysis.summary.variants);
        let shared = |(index, row): (usize, &VariantSummary)| {
            Some([index, theirs.iter().position(|other| other.variant_id == row.variant_id)?])
        };
        let mut variants: Vec<[usize; 2]> = ours.iter().enumerate().filter_map(shared).collect();
        let mut mismatches = Vec::new();
        if variants.is_empty() {
            (ours.len() == 1 && theirs.len() == 1).then(|| variants.push([0, 0]))?;
            mismatches
                .push(format!("the variants differ: {} and {}", theirs[0].variant_id, ours[0].variant_id));
        } else if variants.len() < ours.len().max(theirs.len()) {
            mismatches.push(format!("only the {} shared variants are compared", variants.len()));
        }

        let inputs_differ = baseline
            .evidence
            .inputs
            .iter()
            .any(|(key, input)| other.evidence.inputs.get(key).is_some_and(|theirs| theirs != input));
        let [our_samples, their_samples] =
            [0, 1].map(|side| &sides[side].analysis.details[variants[0][side]].sample_ids);
        let is_paired = !inputs_differ && our_samples.iter().take(1000).any(|id| their_samples.contains(id));
        mismatches.extend((!is_paired).then(|| {
            format!(
                "the inputs {}, so samples are not paired and outputs not compared",
                if inputs_differ { "differ" } else { "are unknown" }
            )
        }));
        let prompt = |row: &VariantSummary| row.input_tokens.filter(|_| row.multimodal_seq_len.is_some());
        if let Some((a, b)) = variants
            .iter()
            .filter_map(|&[a, b]| prompt(&ours[a]).zip(prompt(&theirs[b])))
            .find(|(a, b)| (a - b).abs() > 1.0)
        {
            mismatches.push(format!("the padding or the template differs: prompts of {b} and {a} tokens"));
        }
        let [our_ms, their_ms] = sides.map(|side| side.analysis.summary.budget_ms);
        mismatches
            .extend((our_ms != their_ms).then(|| {
                format!("the verdicts are for different budgets, {their_ms:.1} and {our_ms:.1} ms")
            }));
        let mut round_starts = Vec::new();
        if let [Some(a), Some(b)] = sides.map(|side| side.timings.manifest.as_ref()) {
            let host = |manifest: &Manifest| {
                format!("{} ({})", manifest.host.as_deref().unwrap_or("unnamed"), manifest.environment.cpu)
            };
            mismatches.extend((host(a) != host(b)).then(|| {
                format!("the hosts differ, {} and {}, so this compares machines too", host(b), host(a))
            }));
            mismatches.extend(
                (a.settings.get("paced") != b.settings.get("paced"))
                    .then(|| "only one of the two is paced".into()),
            );
            if host(a) == host(b) && is_paired && took_turns(&a.rounds, &b.rounds) {
                round_starts = a.rounds.iter().map(|round| round.first_sample).collect();
            }
        }
        Some(Self { sides, options, variants, round_starts, is_paired, mismatches })
    }

    pub fn has_rounds(&self) -> bool {
        !self.round_starts.is_empty()
    }
}

/// Whether each round had the same samples, and neither run began a round before the other's last.
fn took_turns(a: &[Round], b: &[Round]) -> bool {
    let follows = |a: &[Round], b: &[Round]| {
        a[1..].iter().zip(b).all(|(next, previous)| next.started_unix_ms > previous.started_unix_ms)
    };
    a.len() >= MIN_ROUNDS
        && a.iter().map(|round| round.first_sample).eq(b.iter().map(|round| round.first_sample))
        && follows(a, b)
        && follows(b, a)
}
