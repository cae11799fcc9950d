//! `--fail-if-slower`: the regression gate.

use crate::analysis::rules::MissBounds;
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
    let is_tail_beyond =
        |noise: f64| run.least_p95_ratio(baseline).is_some_and(|ratio| ratio * least_speedup > 1.0 + noise);
    let tail = format!("the p95 of {} is more than {limit} above that of {}", run.name, baseline.name);
    let within_noise = |finding: String| {
        let (noise, advice) = (percent(against.noise_margin), "run both as scenarios, which take turns");
        (Verdict::Inconclusive, format!("{finding}, but within the {noise} of noise between runs; {advice}"))
    };
    let (failures, failed_more) = more_failures(run, baseline);
    if let Some(contrast) = (is_beyond && overall.outcome == Outcome::Slower).then_some(overall).or(in_one) {
        (Verdict::Fail, slower(contrast))
    } else if is_tail_beyond(noise_floor.max(against.noise_margin)) {
        (Verdict::Fail, tail)
    } else if failures != Verdict::Pass {
        (failures, failed_more)
    } else if overall.outcome == Outcome::TooFewSamples {
        (Verdict::Inconclusive, format!("{} has too few samples for an interval", run.name))
    } else if is_beyond {
        within_noise(slower(overall))
    } else if is_tail_beyond(noise_floor) {
        within_noise(tail)
    } else {
        (Verdict::Pass, format!("no run measured more than {limit} slower"))
    }
}

/// A run fails if its steps surely fail more often than the baseline's, or if only its own do.
fn more_failures(run: &ComparedRun, baseline: &ComparedRun) -> (Verdict, String) {
    let [own, other] =
        [run, baseline].map(|run| MissBounds::new(run.failed_steps as f64, run.n_steps as f64, 1.0));
    let verdict = if run.failed_steps * baseline.n_steps <= baseline.failed_steps * run.n_steps {
        Verdict::Pass
    } else if baseline.failed_steps == 0 || own.low > other.high {
        Verdict::Fail
    } else {
        Verdict::Inconclusive
    };
    let [own, other] =
        [run, baseline].map(|run| format!("{} of {} in {}", run.failed_steps, run.n_steps, run.name));
    (verdict, format!("more steps failed: {own}, and {other}"))
}
