//! Warnings on the calls that were made after the pause that a robot leaves.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::stats::median;
use vlaprof_verdict::watch::PACED_CALLS;

use super::Run;
use crate::findings::{Finding, Found};
use crate::steps::Phase;

pub fn find(run: &Run) -> Vec<Found> {
    let Some(shared) = &run.observed.back_to_back else { return Vec::new() };
    let manifest = run.timings.manifest.as_ref();
    let was_cut_short =
        manifest.is_some_and(|manifest| manifest.watch.is_some() && !manifest.status.is_finished());
    let lacks_its_calls = was_cut_short && shared.extra_after_idle_ms.len() < PACED_CALLS;
    if shared.extra_after_idle_ms.is_empty() && !lacks_its_calls {
        return Vec::new();
    }
    let (mut all, mut slow) = (Vec::new(), Vec::new());
    for (variant, judgement) in run.observed.judge(run.at_rate, &[], run.settings).iter().enumerate() {
        if judgement.misses.bounds().verdict(run.settings.max_miss_rate) != Verdict::Pass {
            continue;
        }
        if run.at_rate.is_slow_after_idle(variant, run.settings) {
            slow.push(variant);
        } else if lacks_its_calls {
            all.push(Finding::NoCallsAfterAPause.in_variants(vec![variant]));
        }
    }
    if !slow.is_empty() {
        all.push(slow_after_idle(run).in_variants(slow));
    }
    all
}

fn slow_after_idle(run: &Run) -> Finding {
    let steps = &run.timings.steps;
    let paced: Vec<usize> =
        run.all_rows.iter().copied().filter(|&row| steps.phase(row) == Phase::Paced).collect();
    let is_late = |&&row: &&usize| steps.latency_ms(row).is_none_or(|ms| ms > run.at_rate.budget_ms);
    let after_pause_ms = median(paced.iter().filter_map(|&row| steps.latency_ms(row)));
    let variant = run.summary.variants.iter().find(|row| row.variant_id == steps.variant_id(paced[0]));
    Finding::SlowAfterIdle {
        calls: paced.len(),
        late: paced.iter().filter(is_late).count(),
        failed: paced.iter().filter(|&&row| steps.latency_ms(row).is_none()).count(),
        medians_ms: after_pause_ms.zip(variant.and_then(|row| row.e2e_ms_pooled_p50)),
    }
}
