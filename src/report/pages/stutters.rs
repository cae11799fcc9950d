//! Sentences on what makes a robot stutter, even one that meets its rate.

use vlaprof_verdict::Verdict;

use crate::analysis::Summary;
use crate::analysis::jumps::ActionJumps;
use crate::analysis::remedy::Remedy;
use crate::report::page::with_interval;
use crate::steps::stage_label;
use crate::text::number::{floored, short};

pub fn regular_stall(summary: &Summary, remedy: &Remedy) -> Option<String> {
    let row = summary.variants.iter().find(|row| row.variant_id == remedy.variant_id)?;
    let (misses, ticks) = (row.deadline_misses?, row.n_steps? + row.calls_never_started.unwrap_or(0));
    let (length_ms, steps) = (short(remedy.stall_ms?), remedy.stall_period_steps?);
    let period = match remedy.stall_period_s {
        Some(seconds) => format!("{} s ({steps:.0} ticks)", short(seconds)),
        None => format!("{steps:.0} ticks"),
    };
    let extent = if remedy.is_stage_behind_every_miss { "all" } else { "mostly" };
    let stage = remedy
        .stall_stage
        .as_ref()
        .map(|stage| format!(", {extent} in {}", stage_label(stage)))
        .unwrap_or_default();
    let mut text = format!(
        "The loop stalls regularly: {misses} of {ticks} ticks missed, with a stall of {length_ms} ms every {period}{stage}."
    );
    if summary.interruption_behind_misses().is_none() {
        text += " That usually means that the policy computes its next chunk inside the loop, or that a logger or a \
             camera works periodically. Move that work to another thread.";
    }
    if summary.verdict != Verdict::Fail {
        text += &format!(" To make such a pause fail, give --max-latency-ms {}.", floored(summary.budget_ms));
    }
    Some(text)
}

pub fn action_jumps(jumps: &ActionJumps) -> String {
    let (boundaries, joint) = (jumps.boundaries, jumps.label());
    let mut text = if jumps.change_within_chunks > 0.0 {
        format!(
            "At the {boundaries} boundaries between chunks, the command usually changes {} times as much as within \
             chunks, in the worst joint ({joint}).",
            with_interval(jumps.ratio, jumps.ci95_low.zip(jumps.ci95_high))
        )
    } else {
        format!(
            "The worst joint ({joint}) stands still within chunks, and usually changes by {} at their {boundaries} boundaries.",
            short(jumps.change_at_boundaries)
        )
    };
    if !jumps.is_jump {
        text += " No jump is shown.";
    }
    match &jumps.with_latency {
        Some(found) if found.grows || jumps.is_jump => {
            let correlation = with_interval(found.correlation, Some((found.ci95_low, found.ci95_high)));
            let claim = if found.grows { "grows" } else { "is not shown to grow" };
            text += &format!(
                " The change {claim} with the call's latency ({}): the rank correlation is {correlation}.",
                found.column
            );
        }
        None if jumps.is_jump => {
            text += " Whether it grows with the call's latency is not known. To find out, record at least six calls as \
                 a stage. Their latencies and their jumps must vary.";
        }
        _ => {}
    }
    if !jumps.grippers.is_empty() {
        let indices: Vec<String> = jumps.grippers.iter().map(usize::to_string).collect();
        text += &format!(" This was taken for a gripper and left out: dimension {}.", indices.join(" and "));
    }
    text
}
