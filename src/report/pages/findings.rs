//! A summary in sentences.

use vlaprof_verdict::{Mode, Verdict};

use super::{advice, axis_words, goal, metric_words, overruled, watched};
use crate::analysis::remedy::Remedy;
use crate::analysis::{Summary, VariantSummary};
use crate::findings::WarningCode;
use crate::report::page::with_interval;
use crate::settings::LENGTH_AXIS;
use crate::steps::{NEW_INSTRUCTION_MS, pieces_of_a_step, stage_label};
use crate::text::number::{counted, floored, percent, plain, short};
use crate::text::variant_name;

pub fn headline(summary: &Summary) -> String {
    format!("{}; {}{}", verdict_clause(summary), evidence(summary), overruled(&summary.accepted))
}

/// Why the verdict is what it is, and what a pass does not cover. It begins with a clause.
pub fn evidence(summary: &Summary) -> String {
    let mut text = summary.reason() + ".";
    if summary.verdict == Verdict::Pass {
        if summary.calls_only {
            text += " There are no timestamps to show whether a loop met that rate.";
        }
        text.extend(summary.watched_s.map(watched));
    }
    text
}

/// The result in a few words. `goal` names the rate.
pub fn answer(summary: &Summary, goal: &str) -> String {
    let mut condition = summary.modelled_link.map(super::server::over_link).unwrap_or_default();
    if super::inference_types::replaces_other_advice(summary) && summary.control_loop.inference_type.is_none()
    {
        condition += " in a loop of your own";
    }
    let scope = match summary.variants.len() {
        1 => "",
        _ if summary.axis == LENGTH_AXIS && summary.variants.iter().all(|row| row.axis_value.is_some()) => {
            " at every length"
        }
        _ => " in every variant",
    };
    let up_to =
        summary.max_passing_value.map(|value| format!("{} {}", plain(value), axis_words(&summary.axis)));
    match (summary.verdict, up_to) {
        (Verdict::Pass, _) if summary.calls_only => {
            format!("the calls fit the budget of {goal}{condition}{scope}")
        }
        (Verdict::Pass, _) => format!("it meets {goal}{condition}{scope}"),
        (Verdict::Fail, Some(up_to)) => format!("it meets {goal}{condition} only up to {up_to}"),
        (Verdict::Fail, None) if summary.has_too_old_actions() => {
            format!("its actions are too old at {goal}{condition}")
        }
        (Verdict::Fail, None) => format!("it does not meet {goal}{condition}"),
        (Verdict::Inconclusive, Some(up_to)) => {
            format!("it meets {goal}{condition} up to {up_to}, and beyond that the data cannot tell")
        }
        (Verdict::Inconclusive, None) => format!("the data cannot tell whether it meets {goal}{condition}"),
    }
}

pub fn verdict_clause(summary: &Summary) -> String {
    format!("{}: {}", summary.verdict.as_ref().to_uppercase(), answer(summary, &goal(&summary.control_loop)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// What a reader needs to act on the verdict.
    Brief,
    Full,
}

pub fn all(summary: &Summary, extent: Extent) -> Vec<String> {
    let is_full = extent == Extent::Full;
    let advises_on_modes = !super::inference_types::replaces_other_advice(summary);
    // A full page has a table of slopes.
    let mut findings = vec![super::slopes::sentence(summary).filter(|_| !is_full)];
    if let Some(remedy) = &summary.remedy {
        findings.extend([
            advice::on_chunks(summary, remedy)
                .filter(|_| advises_on_modes && summary.verdict == Verdict::Fail),
            summary
                .deciding_variant()
                .and_then(|row| super::roofline::headroom(summary, row))
                .filter(|_| is_full),
        ]);
    }
    findings.push(summary.action_jumps.as_ref().map(super::stutters::action_jumps));
    // A full page has this on its first screen after a fail.
    findings.push(under_async(summary).filter(|_| !is_full || summary.verdict != Verdict::Fail));
    findings.push(summary.loop_hz.map(|hz| format!("The loop ran at {hz:.2} Hz on average.")));
    findings.push(recorded_action_age(summary));
    findings.push(new_instruction(summary));
    // A full page has this on its first screen after a pass.
    findings.push(highest_rate(summary).filter(|_| !is_full || summary.verdict != Verdict::Pass));
    findings.push(slowdown_after_idle(summary));
    for cliff in &summary.cliffs {
        let (metric, excess) = (
            metric_words(&cliff.metric),
            with_interval(cliff.excess_ms, Some((cliff.ci95_low, cliff.ci95_high))),
        );
        findings.push(Some(format!(
            "There is a cliff between {} and {}: {metric} rises by {excess} ms more than usual.",
            variant_name(&cliff.from_variant),
            variant_name(&cliff.to_variant)
        )));
    }
    findings.extend(summary.deciding_variant().into_iter().flat_map(|row| {
        [
            rates(summary, row).filter(|_| is_full),
            robot(summary, row).filter(|_| summary.control_loop.mode != Mode::Step),
        ]
    }));
    findings.push(advice::on_a_fail_without_idling(summary));
    findings.push(super::layers::finding(summary));
    findings.push(starved_calls(summary));
    findings.push(summary.link.as_ref().map(super::server::link_sentence));
    findings.push(super::server::smaller_images(summary));
    findings.push(summary.against_estimate.as_ref().map(|placement| placement.sentence.clone()));
    findings.into_iter().flatten().collect()
}

pub fn under_async(summary: &Summary) -> Option<String> {
    advice::under_async(summary).filter(|_| !super::inference_types::replaces_other_advice(summary))
}

fn recorded_action_age(summary: &Summary) -> Option<String> {
    let (mean_ms, max_ms) = (short(summary.action_age_ms_mean?), short(summary.action_age_ms_max?));
    let is_recorded = summary.variants.iter().all(|row| row.queue.is_none());
    is_recorded.then(|| format!("The robot acted on observations that were {mean_ms} ms old on average, and up to {max_ms} ms old."))
}

pub fn new_instruction(summary: &Summary) -> Option<String> {
    let first_ms =
        summary.variants.iter().filter_map(|row| row.median(NEW_INSTRUCTION_MS)).reduce(f64::max)?;
    Some(format!(
        "The first call with a new instruction takes {} ms, because the server encodes the text. A robot makes that \
         call once for each task, so the other figures leave it out.",
        short(first_ms)
    ))
}

pub fn highest_rate(summary: &Summary) -> Option<String> {
    let rate_hz = floored(summary.max_hz?);
    Some(if summary.control_loop.mode == Mode::Sync {
        format!("The pause between two chunks is shorter than one tick only up to {rate_hz} Hz.")
    } else if summary.max_hz_is_of_calls_only {
        format!("The highest rate that passes with --calls-only is {rate_hz} Hz.")
    } else {
        format!("The highest rate that passes is {rate_hz} Hz, with a margin for noise and drift.")
    })
}

fn slowdown_after_idle(summary: &Summary) -> Option<String> {
    /// Nearly every policy is a little slower after a pause, because the caches are cold.
    const LEAST_SHARE_OF_THE_BUDGET: f64 = 0.1;
    let has_warning = summary.warnings.iter().any(|warning| warning.code == WarningCode::SlowAfterIdle);
    let slowdown_ms = summary.slowdown_after_idle_ms?;
    (!has_warning && slowdown_ms > LEAST_SHARE_OF_THE_BUDGET * summary.budget_ms).then(|| {
        format!(
            "After a pause, a call takes {} ms longer. The verdicts allow for that, and --paced puts it in the figures.",
            short(slowdown_ms)
        )
    })
}

/// For the key of a table with confidence intervals.
pub fn widened_intervals(summary: &Summary) -> Option<String> {
    let sizes = summary.variants.iter().filter_map(|row| Some((row.independent_samples?, row.n_samples?)));
    let (independent, samples) = sizes.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let worth = counted(independent.round().max(1.0) as usize, "independent sample");
    Some(format!(
        "Latency drifted, so the {samples} samples are worth only about {worth}, which widens the intervals."
    ))
}

pub fn largest_stage(summary: &Summary, remedy: &Remedy) -> Option<String> {
    // Of a step without stages of its own, the link is the only part, however small.
    if summary.modelled_link.is_some() && pieces_of_a_step(&summary.columns).len() == 1 {
        return None;
    }
    let (stage, share) = (stage_label(remedy.largest_stage.as_ref()?), percent(remedy.largest_stage_share?));
    let place = summary.place_of(&remedy.variant_id);
    Some(format!("The largest part of the latency is {stage}: {share}{place}."))
}

fn rates(summary: &Summary, row: &VariantSummary) -> Option<String> {
    // A policy that idles between calls may be slower or faster than one that does not.
    if summary.paced {
        return None;
    }
    let actions =
        row.actions_per_sec.map(|rate| format!(" and {} actions/s", short(rate))).unwrap_or_default();
    Some(format!(
        "Back to back, the policy gives {} calls/s{actions}{}.",
        short(row.calls_per_sec?),
        summary.place_of(&row.variant_id)
    ))
}

fn robot(summary: &Summary, row: &VariantSummary) -> Option<String> {
    let queue = row.queue.as_ref()?;
    let (idle, ticks, oldest) = (queue.idle_ticks, queue.ticks, short(queue.action_age_ms_max?));
    let pauses = row.pause_ms.zip(row.effective_hz).map(|(ms, hz)| {
        format!(
            " It pauses for {} ms after each chunk, so on average it plays {} actions a second.",
            short(ms),
            short(hz)
        )
    });
    Some(format!(
        "In a replay of these latencies{}, the robot idles on {idle} of {ticks} ticks, and acts on observations up to \
         {oldest} ms old.{}",
        summary.place_of(&row.variant_id),
        pauses.unwrap_or_default()
    ))
}

fn starved_calls(summary: &Summary) -> Option<String> {
    let count: usize = summary.variants.iter().filter_map(|row| row.queue.as_ref()?.starved_calls).sum();
    (count > 0).then(|| {
        format!(
            "The action queue became empty during {}. Each counts as a miss, even if it was within the budget. \
             LeRobot asks for a chunk when {} are left, or earlier after a slow call. It drops a chunk that \
             comes too late.",
            counted(count, "call"),
            counted(summary.control_loop.refill_at_actions() as usize, "action")
        )
    })
}
