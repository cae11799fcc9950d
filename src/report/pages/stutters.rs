//! Sentences on what makes a robot stutter, even one that meets its rate.

use crate::analysis::jumps::ActionJumps;
use crate::report::page::with_interval;
use crate::text::number::short;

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
