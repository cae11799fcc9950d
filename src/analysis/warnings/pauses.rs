//! Warnings on the calls that were made after the pause that a robot leaves.

use super::{Found, Run};
use crate::findings::{Warning, WarningCode};
use crate::judge::Verdict;
use crate::judge::back_to_back::SLOW_AFTER_IDLE;
use crate::judge::watch::PACED_CALLS;
use crate::stats::median;
use crate::steps::Phase;
use crate::text::number::{counted, short};

pub fn find(run: &Run, found: &mut Found) {
    let Some(shared) = &run.observed.back_to_back else { return };
    let manifest = run.timings.manifest.as_ref();
    let was_cut_short =
        manifest.is_some_and(|manifest| manifest.watch.is_some() && !manifest.status.is_finished());
    let lacks_its_calls = was_cut_short && shared.extra_after_idle_ms.len() < PACED_CALLS;
    if shared.extra_after_idle_ms.is_empty() && !lacks_its_calls {
        return;
    }
    let mut is_slow = false;
    for (variant, judgement) in run.observed.judge(run.at_rate, &[], run.settings).iter().enumerate() {
        if judgement.misses.bounds().verdict(run.settings.max_miss_rate) != Verdict::Pass {
            continue;
        }
        if run.at_rate.is_slow_after_idle(variant, run.settings) {
            is_slow = true;
            found.doubt(variant, WarningCode::SlowAfterIdle, SLOW_AFTER_IDLE);
        } else if lacks_its_calls {
            let reason = "the run stopped before it had made its calls after a pause";
            found.doubt(variant, WarningCode::IncompleteRun, reason);
        }
    }
    if is_slow {
        found.warnings.push(Warning::new(WarningCode::SlowAfterIdle, describe(run)));
    }
}

fn describe(run: &Run) -> String {
    let steps = &run.timings.steps;
    let paced: Vec<usize> =
        run.all_rows.iter().copied().filter(|&row| steps.phase(row) == Phase::Paced).collect();
    let is_late = |&&row: &&usize| steps.latency_ms(row).is_none_or(|ms| ms > run.at_rate.budget_ms);
    let (late, calls) = (paced.iter().filter(is_late).count(), counted(paced.len(), "call"));
    let mut message =
        format!("After waiting as the robot does between calls, {late} of {calls} missed the deadline.");
    let failed = paced.iter().filter(|&&row| steps.latency_ms(row).is_none()).count();
    if failed > 0 {
        return message + &format!(" Of those, {failed} failed with an error or a timeout.");
    }
    let after_pause_ms = median(paced.iter().filter_map(|&row| steps.latency_ms(row)));
    let variant = run.summary.variants.iter().find(|row| row.variant_id == steps.variant_id(paced[0]));
    if let Some((after_pause_ms, usual_ms)) =
        after_pause_ms.zip(variant.and_then(|row| row.e2e_ms_pooled_p50))
    {
        message += &format!(
            " Their median is {} ms, against {} ms back to back.",
            short(after_pause_ms),
            short(usual_ms)
        );
    }
    message
}
