//! What to do about chunks, in flags that can be pasted. Flags are given only where they are known to pass.

use vlaprof_verdict::{ControlLoop, Mode, Verdict};

use crate::analysis::chunked::UnderAsync;
use crate::analysis::remedy::Remedy;
use crate::analysis::{Summary, VariantSummary};
use crate::findings::{Cause, CauseCode};
use crate::run::RunStatus;
use crate::text::number::{counted, plain};

fn flags(control: &ControlLoop) -> String {
    let chunk = control.chunk_actions();
    match control.mode {
        Mode::Lerobot => format!("--mode lerobot --chunk {chunk} --refill-s {}", control.refill_s()),
        Mode::Rtc => format!("--mode rtc --chunk {chunk} --horizon {}", control.horizon.unwrap_or(0)),
        _ => format!("--mode async --chunk {chunk} --threshold {}", control.threshold),
    }
}

pub fn on_chunks(summary: &Summary, remedy: &Remedy) -> Option<String> {
    // Thresholds and horizons are no settings of LeRobot's client.
    let with_this_chunk =
        passing_settings(summary, remedy).filter(|_| summary.control_loop.mode != Mode::Lerobot);
    with_this_chunk.or_else(|| smallest_chunk(summary, remedy))
}

fn passing_settings(summary: &Summary, remedy: &Remedy) -> Option<String> {
    let (chunk, given) = (remedy.chunk?, summary.control_loop);
    let thresholds = remedy.passing_thresholds.map(|[lowest, highest]| {
        let threshold = 0.5f64.clamp(lowest, highest);
        let flags = flags(&ControlLoop { mode: Mode::Async, chunk: Some(chunk), threshold, ..given });
        format!("thresholds from {lowest} to {highest} ({flags})")
    });
    let horizons = remedy.passing_horizons.map(|[lowest, highest]| {
        let flags =
            flags(&ControlLoop { mode: Mode::Rtc, chunk: Some(chunk), horizon: Some(chunk / 2), ..given });
        format!("horizons from {lowest} to {highest} ({flags})")
    });
    let ways: Vec<String> = thresholds.into_iter().chain(horizons).collect();
    (!ways.is_empty()).then(|| {
        format!("With this chunk of {chunk} actions, the policy passes at {}.", ways.join(", and at "))
    })
}

fn smallest_chunk(summary: &Summary, remedy: &Remedy) -> Option<String> {
    let control = remedy.smallest_loop(&summary.control_loop)?;
    // At the best threshold or horizon, a chunk has only to outlast two calls.
    let least_chunk = match control.mode {
        Mode::Lerobot => control.chunk_actions(),
        _ => 2 * (control.budget_ticks() + control.slack_ticks),
    };
    let need = |chunk: u32| {
        format!(
            "To reach {} Hz at these latencies, each call must return {chunk} actions",
            summary.target_control_hz
        )
    };
    let (chunk, unknown) = (control.chunk_actions(), "If the policy returns fewer, it needs retraining.");
    // These two only say when or where the time was lost.
    let can_be_mended = |cause: &Cause| !matches!(cause.code, CauseCode::RegularStall | CauseCode::SlowStage);
    Some(match (summary.returned_actions, remedy.does_smallest_chunk_pass) {
        (Some(returned), _) if least_chunk > returned && summary.causes.iter().any(can_be_mended) => {
            format!(
                "Mend the causes before you change the chunk. {}, and it returns {returned}.",
                need(least_chunk)
            )
        }
        (Some(returned), _) if least_chunk > returned => {
            format!(
                "{}. The policy returns {returned}, so it needs retraining, or it must become faster.",
                need(least_chunk)
            )
        }
        (Some(returned), true) if chunk <= returned => format!("{} ({}).", need(chunk), flags(&control)),
        (Some(returned), _) => format!(
            "{}, and the policy returns {returned}. It may pass if the robot asks for the next chunk while half a \
             chunk is left. There are too few calls to show that, so measure more.",
            need(least_chunk)
        ),
        (None, true) => format!("{} ({}). {unknown}", need(chunk), flags(&control)),
        (None, false) => format!(
            "{}. There are too few calls to show that it would then pass. {unknown}",
            need(least_chunk)
        ),
    })
}

pub fn under_async(summary: &Summary) -> Option<String> {
    let UnderAsync { chunk, budget_ms, verdict } = summary.under_async?;
    let was_cut_short = verdict == Verdict::Inconclusive && summary.status == Some(RunStatus::Settled);
    // A run that passes as it is makes its paced calls for its own mode, whose pause is shorter.
    if verdict == Verdict::Pass
        && summary.verdict == Verdict::Pass
        && summary.watched_s.is_some()
        && !summary.paced
    {
        return Some(format!(
            "The policy returns {chunk} actions per call. With --mode async, the budget is {} ms per call. The \
             robot then pauses for longer, so measure in that mode before you use it.",
            plain(budget_ms)
        ));
    }
    let hint = if was_cut_short { "; --resume measures the missing samples" } else { "" };
    Some(format!(
        "The policy returns {chunk} actions per call. With --mode async, the budget is {} ms per call, and the \
         verdict is {}{hint}.",
        plain(budget_ms),
        verdict
    ))
}

/// The replay counts only an empty queue, and the verdict more than that.
pub fn on_a_fail_without_idling(summary: &Summary) -> Option<String> {
    let never_idles = |row: &&VariantSummary| row.queue.as_ref().is_some_and(|queue| queue.idle_ticks == 0);
    let row = summary.variants.iter().filter(|row| row.verdict == Verdict::Fail).find(never_idles)?;
    let during_long_calls = row.calls_due_during_long_calls?;
    let late = counted(row.deadline_misses.filter(|&misses| misses > 0)? - during_long_calls, "late call");
    let control = &summary.control_loop;
    let consequence = match control.mode {
        Mode::Auto | Mode::Step | Mode::Sync => return None,
        Mode::Rtc => format!(
            "it would keep playing its old chunk beyond the horizon of {} actions. It would react later than that \
             horizon intends, and its chunks may no longer join smoothly",
            control.horizon?
        ),
        Mode::Async | Mode::Lerobot => {
            "it would have used up its reserve of actions. Two such calls in a row would leave it without an action"
                .into()
        }
    };
    Some(format!("The robot would not stand still, but on {late} {consequence}."))
}
