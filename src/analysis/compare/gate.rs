//! `--fail-if-slower`: the regression gate.

use crate::schema::*;
use crate::text::number::percent;

/// The worst of the runs' results.
pub fn judge(runs: &[ComparedRun], skipped: &[Skipped], max_slowdown: f64, noise_floor: f64) -> Gate {
    let against_baseline = |run: &ComparedRun| {
        let against = run.against.as_ref()?;
        Some(judge_run(
            run,
            runs.iter().find(|other| other.name == against.baseline)?,
            against,
            max_slowdown,
            noise_floor,
        ))
    };
    let not_run = skipped
        .iter()
        .map(|skipped| (Verdict::Inconclusive, format!("{} was not run to its end", skipped.name)));
    let worst = runs.iter().filter_map(against_baseline).chain(not_run).max_by_key(|(verdict, _)| *verdict);
    let (verdict, reason) =
        worst.unwrap_or((Verdict::Inconclusive, "there are no two sweeps to compare".into()));
    Gate { max_slowdown, verdict, reason }
}

fn judge_run(
    run: &ComparedRun,
    baseline: &ComparedRun,
    against: &Against,
    max_slowdown: f64,
    noise_floor: f64,
) -> (Verdict, String) {
    let (least_speedup, limit, overall) =
        (1.0 / (1.0 + max_slowdown), percent(max_slowdown), &against.overall);
    let slower = |contrast: &Contrast| {
        let place = contrast.variant_id.as_ref().map(|id| format!(" at {id}")).unwrap_or_default();
        format!(
            "{} takes {} longer than {}{place}, beyond the {limit} allowed",
            run.name,
            percent(1.0 / contrast.speedup.value - 1.0),
            baseline.name
        )
    };
    let is_beyond = overall.speedup.value < least_speedup;
    // One variant, or the tail, must be surely beyond the limit: there are many of them to be unlucky.
    let in_one = against
        .variants
        .iter()
        .find(|contrast| contrast.speedup.ci95_high.is_some_and(|high| high < least_speedup));
    let tails = run.e2e_ms_pooled_p95.zip(baseline.e2e_ms_pooled_p95).filter(|_| {
        run.variants.len() == against.variants.len() && baseline.variants.len() == against.variants.len()
    });
    let in_the_tail =
        tails.and_then(|(own, other)| own.ci95_low.zip(other.ci95_high)).is_some_and(|(own_ms, other_ms)| {
            own_ms * least_speedup > other_ms * (1.0 + noise_floor.max(against.noise_margin))
        });
    if let Some(contrast) = (is_beyond && overall.outcome == Outcome::Slower).then_some(overall).or(in_one) {
        (Verdict::Fail, slower(contrast))
    } else if in_the_tail {
        (
            Verdict::Fail,
            format!("the p95 of {} is more than {limit} above that of {}", run.name, baseline.name),
        )
    } else if run.failed_steps > 0 && baseline.failed_steps == 0 {
        (Verdict::Fail, format!("{} has failed steps, and {} has none", run.name, baseline.name))
    } else if overall.outcome == Outcome::TooFewSamples {
        (Verdict::Inconclusive, format!("{} has too few samples for an interval", run.name))
    } else if is_beyond {
        (
            Verdict::Inconclusive,
            format!(
                "{}, but within the {} of noise between runs; run both as scenarios, which take turns",
                slower(overall),
                percent(against.noise_margin)
            ),
        )
    } else {
        (Verdict::Pass, format!("no run is more than {limit} slower"))
    }
}
