//! Keeps several runs loaded, each in its own process, and lets them take turns of a few calls.

use rand::seq::SliceRandom;
use vlaprof_engine::{Progress, ProgressUnit};
use vlaprof_seeds::stream;

use super::baton::Place;
use super::turn::{Process, Turn, TurnFailure};
use crate::measure::host_available_mb;
use crate::run;

/// A call needs memory beyond what its policy has after loading.
const MEMORY_MARGIN: f64 = 1.25;

/// A run's process, which waits for its next turn or has ended.
struct Member {
    process: Process,
    wants: Option<Place>,
    calls_per_sample: usize,
}

/// For each turn, why it was not measured.
pub type Failures = Vec<Option<TurnFailure>>;

/// `None` if they do not fit in memory together. Then no call has been measured.
pub fn measure(turns: &[Turn], progress: &dyn Progress) -> anyhow::Result<Option<Failures>> {
    let mut failures: Failures = turns.iter().map(|_| None).collect();
    let Some(mut members) = load(turns, &mut failures, progress)? else { return Ok(None) };
    let workloads = turns.iter().map(|turn| &turn.settings.workload);
    let first_calls: usize = workloads.map(|own| own.first_samples() * own.calls_per_sample()).sum();
    progress.begin("Measuring the scenarios in short turns", first_calls as u64, ProgressUnit::Steps);
    let mut rng = stream(turns[0].settings.verdict.seed, &["scenarios"]);
    // Whoever is furthest behind goes first, so that those at the same place get the same input one after the other.
    while let Some(place) = members.iter().filter_map(|(_, member)| member.wants).min()
        && !progress.interrupted()
    {
        let mut due: Vec<&mut Member> = members
            .iter_mut()
            .map(|(_, member)| member)
            .filter(|member| member.wants == Some(place))
            .collect();
        due.shuffle(&mut rng);
        for member in due.into_iter().take_while(|_| !progress.interrupted()) {
            member.process.allow_a_turn();
            member.wants = member.process.next_wish(progress);
            let calls_before = |[sample, call]: Place| sample * member.calls_per_sample + call;
            progress.advance(member.wants.map_or(0, |next| calls_before(next) - calls_before(place)) as u64);
        }
    }
    progress.finish();
    for (index, mut member) in members {
        failures[index] = member.process.failure(progress)?;
    }
    Ok(Some(failures))
}

/// Loads and warms up one after the other. Each member comes with the place of its turn.
fn load(
    turns: &[Turn],
    failures: &mut Failures,
    progress: &dyn Progress,
) -> anyhow::Result<Option<Vec<(usize, Member)>>> {
    let at_first_mb = host_available_mb().unwrap_or(f64::INFINITY);
    let (mut members, mut sizes_mb): (Vec<(usize, Member)>, Vec<f64>) = Default::default();
    let stop =
        |members: Vec<(usize, Member)>| members.into_iter().for_each(|(_, member)| member.process.stop());
    for (index, turn) in turns.iter().enumerate() {
        if failures[index].is_some() || progress.interrupted() {
            continue;
        }
        let left_mb =
            (at_first_mb - sizes_mb.iter().sum::<f64>()).min(host_available_mb().unwrap_or(f64::INFINITY));
        if sizes_mb.iter().any(|size_mb| MEMORY_MARGIN * size_mb > left_mb) {
            stop(members);
            return Ok(None);
        }
        match start(turn, progress)? {
            Ok(member) => members.push((index, member)),
            Err(failure) if members.is_empty() => failures[index] = Some(failure),
            // Only loading it alone tells whether the others were in its way, as on a full GPU.
            Err(_) => {
                stop(members);
                return match start(turn, progress)? {
                    Ok(alone) => {
                        alone.process.stop();
                        Ok(None)
                    }
                    Err(failure) => {
                        failures[index] = Some(failure);
                        load(turns, failures, progress)
                    }
                };
            }
        }
        let manifest = run::read_manifest(&turn.folder).ok();
        sizes_mb.extend(manifest.and_then(|manifest| manifest.resident_memory.after_load_mb));
    }
    Ok(Some(members))
}

fn start(turn: &Turn, progress: &dyn Progress) -> anyhow::Result<Result<Member, TurnFailure>> {
    let mut process = match turn.start(progress)? {
        Ok(process) => process,
        Err(failure) => return Ok(Err(failure)),
    };
    let wants = process.next_wish(progress);
    let failure = if wants.is_none() { process.failure(progress)? } else { None };
    let calls_per_sample = turn.settings.workload.calls_per_sample();
    Ok(failure.map_or(Ok(Member { process, wants, calls_per_sample }), Err))
}
