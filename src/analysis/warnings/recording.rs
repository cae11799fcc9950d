//! Warnings on a loop that was recorded live.

use indexmap::IndexMap;

use super::{Found, Run};
use crate::findings::{Doubt, Warning, WarningCode};
use crate::run::BusyProcess;
use crate::text::escape::excerpt;
use crate::text::number::{counted, short};

pub fn find(run: &Run, found: &mut Found) {
    let Some(recording) = run.timings.recording() else {
        return;
    };
    let mut withhold = |code: WarningCode, reason: &str, advice: &str| {
        let doubt = Doubt::new(code, reason);
        found.withhold(doubt.warning(advice), doubt);
    };
    let period_ms = run.summary.control_loop.period_ms();
    if let Some(hang_ms) = recording.hang_ms(period_ms) {
        withhold(
            WarningCode::IncompleteRun,
            &format!("no tick came in the last {} s of the recording", short(hang_ms / 1000.0)),
            if run.is_lerobots_loop() {
                "If the loop did not hang, give --accept incomplete_run."
            } else {
                "If the loop did not hang, end the `with` block with it, or give --accept incomplete_run."
            },
        );
    }
    if run.at_rate.as_loop.is_none() {
        withhold(
            WarningCode::UnknownRate,
            "no episode has two ticks, so the loop's rate is not known",
            if run.is_lerobots_loop() {
                "Record a longer episode."
            } else {
                WarningCode::UnknownRate.advice()
            },
        );
    }
    found.warn(WarningCode::GarbageCollection, collections(run));
    found.warnings.extend(busy_core(run));
    found.warnings.extend(sleep_inside_ticks(run, period_ms));
}

fn collections(run: &Run) -> Option<String> {
    let found = run.summary.garbage_collection?;
    Some(format!(
        "Of the {} that missed, {} fall on Python's garbage collections, and would have been on time without them. \
         Those took {} ms on average.",
        counted(found.misses, "tick"),
        found.misses_caused,
        short(found.mean_ms_in_misses?)
    ))
}

fn busy_core(run: &Run) -> Option<Warning> {
    const LEAST_SHARE_OF_MISSES: f64 = 0.25;
    let found = run.summary.cpu_wait?;
    if (found.misses_caused as f64) < LEAST_SHARE_OF_MISSES * found.misses as f64 {
        return None;
    }
    let mut message = format!(
        "Of the {} that missed, {} would have been on time, had the loop not waited for a CPU core. \
         Those waits took {} ms on average.",
        counted(found.misses, "tick"),
        found.misses_caused,
        short(found.mean_ms_in_misses?)
    );
    let names = busiest(&run.summary.busy_processes);
    let advice = if names.is_empty() {
        "No busy process was seen. Look for short-lived ones, for those outside this container, and for a limit on \
         the container's CPU time."
    } else {
        message += &format!(" The busiest processes at those times: {}.", names.join(", "));
        "Stop that work, or keep it off the loop's core with taskset, or raise the loop's priority with chrt."
    };
    Some(Warning { code: WarningCode::BusyMachine, message, advice: advice.into() })
}

/// Processes of one name, such as a data loader's workers, count as one.
fn busiest(processes: &[BusyProcess]) -> Vec<String> {
    const MOST_NAMED: usize = 3;
    const LEAST_CORES: f64 = 0.05;
    let mut by_name: IndexMap<&str, (Vec<String>, f64)> = IndexMap::new();
    for process in processes {
        let (pids, cores) = by_name.entry(&process.name).or_default();
        pids.push(process.pid.to_string());
        *cores += process.cores;
    }
    by_name.retain(|_, (_, cores)| *cores >= LEAST_CORES);
    by_name.sort_by(|_, a, _, b| b.1.total_cmp(&a.1));
    let describe = |(name, (pids, cores)): (&str, (Vec<String>, f64))| {
        format!("{} (pid {}; {:.0}% of a core)", excerpt(name, 60), pids.join(", "), 100.0 * cores)
    };
    by_name.into_iter().take(MOST_NAMED).map(describe).collect()
}

/// A loop that paces itself inside its ticks makes each of them one period and a little.
fn sleep_inside_ticks(run: &Run, period_ms: f64) -> Option<Warning> {
    let periods = run.summary.variants[0].e2e_ms_pooled_p50? / period_ms;
    (!run.is_lerobots_loop() && (0.99..1.05).contains(&periods)).then(|| Warning {
        code: WarningCode::Mismatch,
        message: "A typical tick takes almost exactly one period, so it may include the loop's sleep.".into(),
        advice: "Sleep after `with loop.tick()`, not inside it.".into(),
    })
}
