//! What two runs have in common, and how they differ.

use std::collections::HashSet;
use std::ops::Range;

use vlaprof_verdict::gate::MIN_ROUNDS;

use super::samples::{keys_in_baseline, places, share_samples};
use super::{CompareOptions, Side};
use crate::analysis::VariantSummary;
use crate::findings::{Finding, Mismatch, WarningCode};
use crate::run::{Manifest, Round, Together};
use crate::steps::Field;

pub struct Pairing<'a> {
    pub sides: [&'a Side; 2],
    pub options: &'a CompareOptions<'a>,
    /// The places in each side of the variants that both measured with success.
    pub variants: Vec<[usize; 2]>,
    /// The first sample of each round, if the two runs took turns.
    pub round_starts: Vec<usize>,
    pub has_short_turns: bool,
    /// By the second run's sample key; `None` if the samples are not paired.
    pub keys_in_baseline: Option<Vec<Option<u32>>>,
    pub mismatches: Vec<Mismatch>,
}

pub struct PairDoubt {
    pub finding: Finding,
    /// The run that it was found in, unless it is about the pair.
    pub run: Option<String>,
}

impl<'a> Pairing<'a> {
    /// `None` if the runs share no variant.
    pub fn new(baseline: &'a Side, other: &'a Side, options: &'a CompareOptions) -> Option<Self> {
        let mut pairing = Self {
            sides: [baseline, other],
            options,
            variants: Vec::new(),
            round_starts: Vec::new(),
            has_short_turns: false,
            keys_in_baseline: None,
            mismatches: Vec::new(),
        };
        pairing.match_variants();
        if pairing.variants.is_empty() {
            return None;
        }
        pairing.match_samples();
        pairing.compare_prompts_and_budgets();
        if let Some([a, b]) = pairing.manifests() {
            pairing.compare_manifests(a, b);
        }
        Some(pairing)
    }

    pub fn is_paired(&self) -> bool {
        self.keys_in_baseline.is_some()
    }

    pub fn has_the_same_inputs(&self) -> bool {
        self.is_paired() && !self.mismatches.iter().any(|mismatch| matches!(mismatch, Mismatch::Inputs))
    }

    fn manifests(&self) -> Option<[&'a Manifest; 2]> {
        let [a, b] = self.sides.map(|side| side.timings.manifest.as_ref());
        Some([a?, b?])
    }

    fn are_scenarios(&self) -> bool {
        self.sides.iter().all(|side| side.is_scenario)
    }

    pub fn has_rounds(&self) -> bool {
        self.round_starts.len() >= MIN_ROUNDS
    }

    fn rows(&self) -> [&'a [VariantSummary]; 2] {
        self.sides.map(|side| &side.analysis.summary.variants[..])
    }

    fn match_variants(&mut self) {
        let [ours, theirs] = self.rows();
        for (index, row) in ours.iter().enumerate() {
            let place = theirs.iter().position(|other| other.variant_id == row.variant_id);
            self.variants.extend(place.map(|place| [index, place]));
        }
        if let ([], [our_only], [their_only]) = (&self.variants[..], ours, theirs) {
            self.variants.push([0, 0]);
            self.mismatches.push(Mismatch::Variants(their_only.name(), our_only.name()));
        }
        self.variants.retain(|&[a, b]| ours[a].e2e_ms_max.is_some() && theirs[b].e2e_ms_max.is_some());
        if self.variants.len() < ours.len().max(theirs.len()) {
            self.mismatches.push(Mismatch::SharedVariants(self.variants.len()));
        }
    }

    fn match_samples(&mut self) {
        let [baseline, other] = self.sides;
        let inputs_differ = baseline
            .stored
            .inputs
            .iter()
            .any(|(key, input)| other.stored.inputs.get(key).is_some_and(|theirs| theirs != input));
        let keys = keys_in_baseline(baseline, other);
        let shared = keys.iter().flatten().count();
        // A few ids in common are chance, and a comparison on them would leave out most of both runs.
        let are_alike = shared > 0 && 2 * shared >= keys.len().min(baseline.timings.steps.sample_ids.len());
        let run_through_variants = [0, 1]
            .into_iter()
            .all(|side| share_samples(&self.sides[side].analysis, &places(&self.variants, side)));
        // Two samples that were measured at the same time share the machine's state, even if their inputs differ.
        let were_side_by_side = self.manifests().is_some_and(|[a, b]| {
            let had_rounds =
                a.rounds.len() >= MIN_ROUNDS && took_turns(&a.rounds, &b.rounds, self.are_scenarios());
            a.host == b.host && (had_rounds || !measured_together(&a.rounds, &b.rounds).is_empty())
        });
        if are_alike && run_through_variants && (were_side_by_side || !inputs_differ) {
            self.keys_in_baseline = Some(keys);
        }
        if inputs_differ {
            self.mismatches.push(Mismatch::Inputs);
        } else if !self.is_paired() {
            self.mismatches.push(Mismatch::UnknownInputs);
        }
    }

    fn compare_prompts_and_budgets(&mut self) {
        let [ours, theirs] = self.rows();
        let prompt = |row: &VariantSummary| row.input_tokens.filter(|_| row.multimodal_seq_len.is_some());
        let mut prompts = self.variants.iter().filter_map(|&[a, b]| prompt(&ours[a]).zip(prompt(&theirs[b])));
        if let Some((a, b)) = prompts.find(|(a, b)| (a - b).abs() > 1.0) {
            self.mismatches.push(Mismatch::PromptTokens(b, a));
        }
        let [our_ms, their_ms] = self.sides.map(|side| side.analysis.summary.budget_ms);
        if our_ms != their_ms {
            self.mismatches.push(Mismatch::BudgetsMs(their_ms, our_ms));
        }
    }

    fn compare_manifests(&mut self, a: &Manifest, b: &Manifest) {
        let host = |manifest: &Manifest| {
            format!("{} ({})", manifest.host.as_deref().unwrap_or("unnamed"), manifest.environment.cpu)
        };
        let together = measured_together(&a.rounds, &b.rounds);
        if host(a) != host(b) {
            self.mismatches.push(Mismatch::Hosts(host(b), host(a)));
        } else if self.is_paired() && !together.is_empty() {
            self.keep_samples(|id| {
                !Together::is_in_a_long_turn(id) && together.iter().any(|(samples, _)| samples.contains(&id))
            });
            let rounds = together.iter().map(|(_, rounds)| *rounds).max().unwrap_or(1);
            let [ours, theirs] = [a, b].map(|manifest| manifest.settings.workload.calls_per_sample());
            self.cut_into_rounds(rounds, ours.min(theirs));
        } else if self.is_paired() && took_turns(&a.rounds, &b.rounds, self.are_scenarios()) {
            self.round_starts = a.rounds.iter().map(|round| round.first_sample).collect();
            self.keep_samples(|id| id < a.settings.workload.first_samples());
        }
        if a.settings.workload.paced != b.settings.workload.paced {
            self.mismatches.push(Mismatch::Pacing);
        }
    }

    /// A scenario may measure samples alone, and their differences would include the machine's drift.
    fn keep_samples(&mut self, is_kept: impl Fn(usize) -> bool) {
        let ids = &self.sides[0].timings.steps.sample_ids;
        for key in self.keys_in_baseline.iter_mut().flatten() {
            key.take_if(|key| ids[*key as usize].parse().is_ok_and(|id| !is_kept(id)));
        }
    }

    /// Short turns have no rounds of their own, so each round is an equal part of their samples.
    fn cut_into_rounds(&mut self, rounds: usize, calls_per_sample: usize) {
        let [before, after] = self.values(&self.variants, Field::E2eMs.name());
        let in_baseline: HashSet<u32> = before.keys.into_iter().collect();
        let ids = &self.sides[0].timings.steps.sample_ids;
        let paired = after.keys.into_iter().filter(|key| in_baseline.contains(key));
        let mut samples: Vec<usize> = paired.filter_map(|key| ids[key as usize].parse().ok()).collect();
        samples.sort_unstable();
        // The calls of one turn share their noise, so they cannot stand for several rounds.
        let turns = (samples.len() * calls_per_sample).div_ceil(Together::CALLS_PER_TURN);
        let rounds = rounds.min(samples.len()).min(turns);
        self.round_starts = (0..rounds).map(|round| samples[round * samples.len() / rounds]).collect();
        self.has_short_turns = true;
    }

    /// Why the second run may be slower than it looks beside the first.
    pub fn doubts(&self) -> Vec<PairDoubt> {
        let [baseline, other] = self.sides;
        let [ours, _] = self.rows();
        let mut doubts = Vec::new();
        for (index, row) in ours.iter().enumerate() {
            if self.variants.binary_search_by_key(&index, |places| places[0]).is_err() {
                let finding = Finding::MissingVariant {
                    variant_id: row.name(),
                    baseline: baseline.name.clone(),
                    run: other.name.clone(),
                };
                doubts.push(PairDoubt { finding, run: None });
            }
        }
        for &[a, b] in &self.variants {
            let (before, after) = (&baseline.analysis.details[a].doubts, &other.analysis.details[b].doubts);
            // Two runs that cut the same instructions did the same work. The chunk and the pause concern the
            // budget, and not the speed.
            let is_cut =
                |doubts: &[Finding]| doubts.iter().any(|doubt| doubt.code() == WarningCode::Truncation);
            let matters = |doubt: &&Finding| match doubt.code() {
                WarningCode::Truncation => is_cut(before) != is_cut(after),
                code => !matches!(code, WarningCode::ChunkMismatch | WarningCode::SlowAfterIdle),
            };
            for (side, own) in [(other, after), (baseline, before)] {
                for finding in own.iter().filter(matters).cloned() {
                    doubts.push(PairDoubt { finding, run: Some(side.name.clone()) });
                }
            }
        }
        doubts
    }
}

/// The samples that both measured while they were loaded together, each with the rounds that were planned by then.
fn measured_together(a: &[Round], b: &[Round]) -> Vec<(Range<usize>, usize)> {
    let samples = |rounds: &[Round], place: usize| {
        rounds[place].first_sample..rounds.get(place + 1).map_or(usize::MAX, |next| next.first_sample)
    };
    let shared = |(place, round): (usize, &Round)| {
        let together = round.together?;
        let ours = samples(a, place);
        let theirs = samples(b, b.iter().position(|other| other.together == Some(together))?);
        Some((ours.start.max(theirs.start)..ours.end.min(theirs.end), together.rounds))
    };
    a.iter().enumerate().filter_map(shared).collect()
}

/// Whether each round had the same samples, and neither run began a round before the other's last.
/// Any two runs have one round, which counts only for scenarios.
fn took_turns(a: &[Round], b: &[Round], are_scenarios: bool) -> bool {
    let follows = |a: &[Round], b: &[Round]| {
        a[1..].iter().zip(b).all(|(next, previous)| next.started_unix_ms > previous.started_unix_ms)
    };
    a.iter().chain(b).all(|round| round.together.is_none())
        && a.len() >= if are_scenarios { 1 } else { 2 }
        && a.iter().map(|round| round.first_sample).eq(b.iter().map(|round| round.first_sample))
        && follows(a, b)
        && follows(b, a)
}
