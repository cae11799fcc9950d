//! A summary in sentences.

use super::{axis_words, goal};
use crate::report::page::with_interval;
use crate::schema::*;
use crate::text::escape::excerpt;
use crate::text::number::{floored, percent, plain, short};

/// The variant that sets the verdict: the first that fails, else the one with the most doubt.
fn deciding_variant(summary: &Summary) -> Option<&VariantSummary> {
    let mut rows = summary.variants.iter().filter(|row| row.verdict == summary.verdict);
    let doubt = |row: &VariantSummary| (row.miss_rate_high, row.e2e_ms_pooled_p95);
    match summary.verdict {
        Verdict::Fail => rows.next(),
        _ => rows.reduce(|worst, row| if doubt(row) > doubt(worst) { row } else { worst }),
    }
}

pub fn headline(summary: &Summary) -> String {
    let Some(row) = deciding_variant(summary) else { return String::new() };
    let (goal, several) = (goal(&summary.control_loop), summary.variants.len() > 1);
    let reason = if several {
        format!("at {}, {}", excerpt(&row.variant_id, 60), row.verdict_reason)
    } else {
        row.verdict_reason.clone()
    };
    let up_to =
        summary.max_passing_value.map(|value| format!("{} {}", plain(value), axis_words(&summary.axis)));
    match (summary.verdict, up_to) {
        (Verdict::Pass, _) => {
            format!("PASS: it holds {goal}{}; {reason}.", if several { " in every variant" } else { "" })
        }
        (Verdict::Fail, Some(up_to)) => format!("FAIL: it holds {goal} only up to {up_to}; {reason}."),
        (Verdict::Fail, None) => format!("FAIL: it does not hold {goal}; {reason}."),
        (Verdict::Inconclusive, Some(up_to)) => {
            format!("INCONCLUSIVE: it holds {goal} up to {up_to}, and beyond that is unproven; {reason}.")
        }
        (Verdict::Inconclusive, None) => format!("INCONCLUSIVE for {goal}: {reason}."),
    }
}

pub fn all(summary: &Summary) -> Vec<String> {
    let slowest = summary
        .variants
        .iter()
        .reduce(|slowest, row| if row.median("e2e_ms") > slowest.median("e2e_ms") { row } else { slowest });
    let mut findings: Vec<Option<String>> = Vec::new();
    if let Some(remedy) = &summary.remedy {
        let row = summary.variants.iter().find(|row| row.variant_id == remedy.variant_id);
        findings.extend([
            largest_stage(remedy),
            chunk_advice(summary, remedy),
            row.and_then(|row| headroom(summary, row)),
        ]);
    }
    findings.push(summary.max_hz.map(|hz| format!("The highest rate that passes is {} Hz.", floored(hz))));
    findings.extend(
        summary
            .slopes
            .iter()
            .filter(|slope| slope.metric.ends_with("_ms_median"))
            .map(|slope| growth(summary, slope, "")),
    );
    for cliff in &summary.cliffs {
        let (metric, excess) = (
            metric_words(&cliff.metric),
            with_interval(cliff.excess_ms, Some((cliff.ci95_low, cliff.ci95_high))),
        );
        findings.push(Some(format!(
            "A cliff between {} and {}: {metric} jumps by {excess} ms beyond its usual rise.",
            cliff.from_variant, cliff.to_variant
        )));
    }
    let stretch = |stretch: &Stretch| {
        growth(summary, &stretch.slope, &format!(", from {} to {}", stretch.from_variant, stretch.to_variant))
    };
    findings.extend(summary.slopes_between_cliffs.iter().map(stretch));
    findings.extend(slowest.into_iter().flat_map(|row| [rates(summary, row), robot(summary, row)]));
    findings.into_iter().flatten().collect()
}

fn metric_words(metric: &str) -> &'static str {
    if metric.starts_with("prefill") { "prefill" } else { "a step" }
}

fn growth(summary: &Summary, slope: &Slope, scope: &str) -> Option<String> {
    let (rise_ms, units, what) = match summary.axis == LENGTH_AXIS {
        true => (slope.per_token?, 100.0, "100 more tokens add".to_owned()),
        false => (slope.per_unit?, 1.0, format!("One more of the {} adds", axis_words(&summary.axis))),
    };
    let interval = slope.ci95_low.zip(slope.ci95_high).map(|(low, high)| (units * low, units * high));
    Some(format!(
        "{what} {} ms to {}{scope}.",
        with_interval(units * rise_ms, interval),
        metric_words(&slope.metric)
    ))
}

fn largest_stage(remedy: &Remedy) -> Option<String> {
    let (stage, share) = (remedy.largest_stage.as_ref()?, percent(remedy.largest_stage_share?));
    Some(format!("The largest part of a step is {stage}: {share} at {}.", remedy.variant_id))
}

fn chunk_advice(summary: &Summary, remedy: &Remedy) -> Option<String> {
    let (chunk, hz) = (remedy.smallest_chunk?, summary.target_control_hz);
    let flags = match remedy.smallest_chunk_horizon {
        Some(horizon) => format!("--mode rtc --chunk {chunk} --horizon {horizon}"),
        None => format!("--mode async --chunk {chunk}"),
    };
    Some(format!(
        "The smallest chunk that would hold {hz} Hz at these latencies is {chunk} actions ({flags})."
    ))
}

fn headroom(summary: &Summary, row: &VariantSummary) -> Option<String> {
    let (least_ms, measured_ms, hz) = (row.least_ms()?, row.median("e2e_ms")?, summary.target_control_hz);
    let basis = format!(
        "At this device's measured limits a step of {} takes about {} ms",
        row.variant_id,
        short(least_ms)
    );
    // The limit is that of f32 sums, which integer instructions could beat.
    let is_int8 = summary.policy.as_ref()?.precision.as_deref() == Some("int8");
    // On a shared machine the probes themselves vary by about this factor.
    const MARGIN: f64 = 1.5;
    Some(match least_ms > MARGIN * summary.budget_ms {
        true if is_int8 => {
            format!("{basis}: no software with f32 arithmetic reaches {hz} Hz on this device.")
        }
        true => format!("{basis}: no software reaches {hz} Hz on this device at this precision."),
        false if least_ms > summary.budget_ms => {
            format!("{basis}: even the best software would hardly reach {hz} Hz.")
        }
        false => format!("{basis}: there is a factor of {:.1} left for software.", measured_ms / least_ms),
    })
}

fn at(summary: &Summary, row: &VariantSummary) -> String {
    if summary.variants.len() > 1 { format!(" at {}, the slowest", row.variant_id) } else { String::new() }
}

fn rates(summary: &Summary, row: &VariantSummary) -> Option<String> {
    let actions =
        row.actions_per_sec.map(|rate| format!(" and {} actions/s", short(rate))).unwrap_or_default();
    Some(format!(
        "Back to back, the policy gives {} calls/s{actions}{}.",
        short(row.calls_per_sec?),
        at(summary, row)
    ))
}

fn robot(summary: &Summary, row: &VariantSummary) -> Option<String> {
    let queue =
        row.queue.as_ref().filter(|queue| summary.control_loop.mode != Mode::Step || queue.idle_ticks > 0)?;
    let (idle, ticks, oldest) = (queue.idle_ticks, queue.ticks, short(queue.action_age_ms_max?));
    let pauses = row.pause_ms.zip(row.effective_hz).map(|(ms, hz)| {
        format!(" It pauses {} ms after each chunk, for an effective {} Hz.", short(ms), short(hz))
    });
    Some(format!(
        "In a replay{}, the robot idles on {idle} of {ticks} ticks, \
         and acts on observations up to {oldest} ms old.{}",
        at(summary, row).replace(", the slowest", ""),
        pauses.unwrap_or_default()
    ))
}
