//! Judges measured calls as if they had also crossed a link.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use vlaprof_logs::Pings;
use vlaprof_verdict::Verdict;
use vlaprof_verdict::lerobot::InferenceType;
use vlaprof_verdict::stats::median;
use vlaprof_verdict::stats::search::first_holding;

use super::{Analysis, Depth, analyse, watched_s};
use crate::findings::Finding;
use crate::settings::VerdictSettings;
use crate::steps::{Cadence, ModelledLink, Phase, Timings};
use crate::text::number::parse_finite;

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "A modelled link")]
pub struct LinkOptions {
    /// Judge the calls as if each had also crossed a network link with this round-trip time
    #[arg(long, value_name = "MS", value_parser = parse_finite, conflicts_with = "link_ping")]
    pub link_rtt_ms: Option<f64>,
    /// Add the time to send a request at this speed, in Mbit/s
    #[arg(long, value_name = "N", value_parser = parse_finite)]
    pub link_mbit: Option<f64>,
    /// Replay the round trips in this output of ping, in order; a lost packet is a miss
    #[arg(long, value_name = "FILE")]
    pub link_ping: Option<PathBuf>,
}

impl LinkOptions {
    pub fn is_given(&self) -> bool {
        self.link_rtt_ms.is_some() || self.link_mbit.is_some() || self.link_ping.is_some()
    }
}

const STAGE: &str = "modelled_link_ms";
const LOST: &str = "the modelled link lost its packet.";
/// A request is shrunk in so many steps, to find the largest that passes.
const SIZE_STEPS: usize = 1000;

/// `log` is that of `--link-ping`. Returns the analysis, and the timings with the link's time in them.
pub fn analyse_over_link(
    measured: &Timings,
    options: &LinkOptions,
    log: Option<&Pings>,
    settings: &VerdictSettings,
) -> Result<(Analysis, Timings)> {
    let pings = log.map(|log| &log.round_trips_ms[..]);
    let sent_bytes = request_bytes(measured, options)?;
    let (round_trips_ms, mut timings) = with_round_trips(measured, options, pings, settings)?;
    // The other types run on the robot, where there is no link.
    if let Some(lerobot) = timings.manifest.as_mut().and_then(|manifest| manifest.policy.lerobot.as_mut())
        && lerobot.support_of(InferenceType::Remote).is_some()
    {
        lerobot.supported.retain(|supported| supported.inference_type == InferenceType::Remote);
    }
    timings.unread.extend(log.and_then(|log| log.unread.clone()));
    let crossed = |bytes: Option<usize>| {
        let sending_ms =
            bytes.zip(options.link_mbit).map(|(bytes, mbit)| 8.0 * bytes as f64 / (1000.0 * mbit));
        let delays_ms: Vec<Option<f64>> =
            round_trips_ms.iter().map(|&ms| Some(ms? + sending_ms.unwrap_or(0.0))).collect();
        let mut timings = timings.clone();
        timings.steps.add_delays(STAGE, &delays_ms, LOST)?;
        timings.modelled_link = Some(ModelledLink {
            rtt_ms: options.link_rtt_ms,
            mbit_per_sec: options.link_mbit,
            sending_ms,
            pings: pings.map(<[_]>::len),
            lost_pings: pings.map(|pings| pings.iter().filter(|ping| ping.is_none()).count()),
            passing_bytes: None,
        });
        anyhow::Ok(timings)
    };
    let passes_with = |bytes: usize| {
        let analysis = crossed(Some(bytes)).and_then(|timings| analyse(&timings, settings, Depth::Verdicts));
        analysis.is_ok_and(|analysis| analysis.summary.verdict == Verdict::Pass)
    };
    let timings = crossed(sent_bytes)?;
    let mut analysis = analyse(&timings, settings, Depth::Full)?;
    let summary = &mut analysis.summary;
    if measured.cadence == Cadence::OWN_CALLS {
        summary.watched_s = Some(watched_s(measured));
    }
    if let (Some(link), Some(bytes)) = (&mut summary.modelled_link, sent_bytes)
        && summary.verdict != Verdict::Pass
        && passes_with(0)
    {
        let first_failing = first_holding(0, SIZE_STEPS, |step| !passes_with(bytes * step / SIZE_STEPS));
        link.passing_bytes = Some(bytes * (first_failing - 1) / SIZE_STEPS);
    }
    Ok((analysis, timings))
}

/// `None` where no speed is asked for.
fn request_bytes(measured: &Timings, options: &LinkOptions) -> Result<Option<usize>> {
    let Some(mbit) = options.link_mbit else { return Ok(None) };
    ensure!(mbit >= 0.001, "--link-mbit is {mbit}; give a speed of at least 0.001");
    let bytes = measured.manifest.as_ref().and_then(|manifest| manifest.policy.sent_bytes_per_call);
    bytes.map(Some).context(
        "--link-mbit needs the size of a request, which only the run folder of a server has; measure the policy \
         behind its server, or drop --link-mbit",
    )
}

/// The link's round trip by row, and the timings with what there is to say of them.
fn with_round_trips(
    measured: &Timings,
    options: &LinkOptions,
    pings: Option<&[Option<f64>]>,
    settings: &VerdictSettings,
) -> Result<(Vec<Option<f64>>, Timings)> {
    ensure!(
        [Cadence::OWN_CALLS, Cadence::LOGGED_CALLS].contains(&measured.cadence),
        "a link is added to a policy's calls, and these are the ticks of a loop; measure the calls with `vlaprof run`"
    );
    let rtt_ms = options.link_rtt_ms.unwrap_or(0.0);
    ensure!((0.0..=1e9).contains(&rtt_ms), "--link-rtt-ms is {rtt_ms}; give a time from 0 to 1000000000");
    let (steps, mut timings) = (&measured.steps, measured.clone());
    let mut round_trips_ms = vec![Some(rtt_ms); steps.len()];
    let Some(pings) = pings else { return Ok((round_trips_ms, timings)) };

    // The calls after a pause are compared with the median call, so they get the median ping.
    let usual_ms = median(pings.iter().flatten().copied());
    for row in (0..steps.len()).filter(|&row| steps.phase(row) == Phase::Paced) {
        round_trips_ms[row] = usual_ms;
    }
    // Every variant meets the same pings, so that their differences stay their own.
    let mut variants = vec![Vec::new(); steps.variant_ids.len()];
    for row in steps.measured(steps.time_order()) {
        variants[steps.variant(row) as usize].push(row);
    }
    let (mut is_thinned, mut most_calls) = (false, 0);
    for rows in variants.iter().filter(|rows| !rows.is_empty()) {
        for (&row, &ping) in rows.iter().zip(thinned(pings, rows.len()).iter().cycle()) {
            round_trips_ms[row] = ping;
        }
        is_thinned |= pings.len() > rows.len();
        most_calls = most_calls.max(rows.len());
    }
    if is_thinned {
        let note = "There are more pings than calls, so only some pings are used. Their order and the fraction of slow \
             ones stay the same.";
        timings.notes.push(note.into());
    }
    if pings.len() < most_calls {
        timings.findings.push(Finding::TooFewPings { pings: pings.len(), calls: most_calls });
    } else if is_thinned && settings.max_consecutive_misses.is_some() {
        timings.findings.push(Finding::ThinnedPings);
    }
    Ok((round_trips_ms, timings))
}

/// At most `count` pings, in their order. Each is the worst of those that it stands for, so that under no budget
/// is a smaller share late than in the whole log.
fn thinned(pings: &[Option<f64>], count: usize) -> Vec<Option<f64>> {
    let count = count.min(pings.len());
    let badness = |place: usize| pings[place].unwrap_or(f64::INFINITY);
    let mut worst_first: Vec<usize> = (0..pings.len()).collect();
    worst_first.sort_by(|&a, &b| badness(b).total_cmp(&badness(a)));
    let mut kept: Vec<usize> = (0..count).map(|group| worst_first[group * pings.len() / count]).collect();
    kept.sort_unstable();
    kept.into_iter().map(|place| pings[place]).collect()
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn thinning_keeps_the_share_of_late_pings_under_any_budget() {
        let mut rng = vlaprof_seeds::stream(27, &[]);
        for _ in 0..200 {
            let (length, count) = (rng.random_range(1..500), rng.random_range(1..100));
            let pings: Vec<Option<f64>> =
                (0..length).map(|_| Some(rng.random_range(0.0..100.0)).filter(|&ms| ms > 3.0)).collect();
            let budget_ms = rng.random_range(0.0..110.0);
            let late_share = |pings: &[Option<f64>]| {
                let late = pings.iter().filter(|ping| ping.is_none_or(|ms| ms > budget_ms)).count();
                late as f64 / pings.len() as f64
            };
            let kept = thinned(&pings, count);
            let excess = late_share(&kept) - late_share(&pings);
            assert!((-1e-9..=1.0 / kept.len() as f64).contains(&excess), "{excess}");
        }
    }
}
