//! The causes that show in the calls or ticks that missed: no action to play, a regular stall, or one slow stage.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::stats::median;

use crate::analysis::remedy::Remedy;
use crate::analysis::{Summary, VariantSummary};
use crate::findings::{Cause, CauseCode};
use crate::steps::{Steps, stage_label};
use crate::text::number::{counted, floored, short};

/// The longest stage that a recorded loop runs in another thread, if that outlasts a tick.
struct Background<'a> {
    stage: &'a str,
    median_ms: f64,
    ticks: usize,
}

pub fn find(summary: &Summary, steps: &Steps) -> Option<Cause> {
    let remedy = summary.remedy.as_ref()?;
    let row = summary.variants.iter().find(|row| row.variant_id == remedy.variant_id)?;
    let background = background(summary, steps);
    if let Some(cause) = background.as_ref().and_then(|background| starved(row, background)) {
        return Some(cause);
    }
    // A collection or a wait for a core is a cause of its own, whichever stage it falls in.
    if summary.interruption_behind_misses().is_some() {
        return None;
    }
    regular_stall(summary, remedy, background.as_ref()).or_else(|| slow_stage(remedy, background.as_ref()))
}

/// A stage that ends during a failed tick counts too, since that is when a starved loop gets its chunk.
fn background<'a>(summary: &Summary, steps: &'a Steps) -> Option<Background<'a>> {
    let stages = steps.columns().iter().filter_map(|column| {
        let stage = column.name.strip_suffix("_background_ms")?;
        Some((stage, median(steps.values(&column.name).iter().copied().filter(|ms| !ms.is_nan()))?))
    });
    let (stage, median_ms) = stages.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let ticks = (median_ms / summary.control_loop.period_ms()).ceil() as usize;
    (ticks > 1).then_some(Background { stage, median_ms, ticks })
}

impl Background<'_> {
    fn sentence(&self) -> String {
        let Self { stage, median_ms, ticks } = self;
        format!(
            "The stage {stage} runs in another thread, and takes {} ms, or {ticks} ticks.",
            short(*median_ms)
        )
    }

    fn advice(&self) -> String {
        format!(
            "ask for the next chunk while more than {} actions are left, or make {} faster.",
            self.ticks, self.stage
        )
    }
}

/// A loop that has no action to send fails its tick.
fn starved(row: &VariantSummary, background: &Background) -> Option<Cause> {
    let failed = row.failed_steps.filter(|&failed| failed > 0 && Some(2 * failed) >= row.deadline_misses)?;
    let message =
        format!("The loop sent no action in {}. {}", counted(failed, "tick"), background.sentence());
    let advice = format!("If the action queue was empty, {}", background.advice());
    Some(Cause::new(CauseCode::Starved, Some(background.median_ms), message, advice))
}

fn regular_stall(summary: &Summary, remedy: &Remedy, background: Option<&Background>) -> Option<Cause> {
    let (length_ms, steps) = (short(remedy.stall_ms?), remedy.stall_period_steps?);
    let period = match remedy.stall_period_s {
        Some(seconds) => format!("{} s ({steps:.0} ticks)", short(seconds)),
        None => format!("{steps:.0} ticks"),
    };
    let extent = if remedy.is_stage_behind_every_miss { "all" } else { "mostly" };
    let stage = remedy.stall_stage.as_ref().map(|stage| format!(", {extent} in {}", stage_label(stage)));
    let message =
        format!("The loop stalls regularly, for {length_ms} ms every {period}{}.", stage.unwrap_or_default());
    let mut advice = match background {
        Some(background) => if_the_loop_waits(background),
        None => "That usually means that the policy computes its next chunk inside the loop, or that a logger or a \
            camera works periodically. Move that work to another thread."
            .into(),
    };
    if summary.verdict != Verdict::Fail {
        advice +=
            &format!(" To make such a pause fail, give --max-latency-ms {}.", floored(summary.budget_ms));
    }
    Some(Cause::new(CauseCode::RegularStall, remedy.stall_ms, message, advice))
}

fn if_the_loop_waits(background: &Background) -> String {
    format!("{} If the loop waits for it, {}", background.sentence(), background.advice())
}

fn slow_stage(remedy: &Remedy, background: Option<&Background>) -> Option<Cause> {
    let (stage, growth_ms) =
        (stage_label(remedy.stage_behind_misses.as_ref()?), remedy.stage_behind_misses_growth_ms?);
    let message = format!(
        "The stage that causes the misses is {stage}. When a deadline was missed, it took {} ms more than usual, on \
         average.",
        short(growth_ms)
    );
    let advice =
        background.map_or("Look for what it waits for, or does only now and then.".into(), if_the_loop_waits);
    Some(Cause::new(CauseCode::SlowStage, Some(growth_ms), message, advice))
}
