//! The page of a soak.

use vlaprof_verdict::{Mode, Verdict};

use super::{budget_words, environment_facts, goal, overruled, rate_words, server, subject, watched};
use crate::analysis::windows::Drift;
use crate::analysis::{Summary, VariantSummary};
use crate::report::page::{Column, KeyFigure, Overview, Page, Table, Topic, with_interval};
use crate::run::RunStatus;
use crate::soak::SoakSummary;
use crate::text::number::{percent, plain, short};

pub fn soak_headline(soak: &SoakSummary) -> String {
    let (goal, seconds, reason) =
        (goal(&soak.sweep.control_loop), plain(soak.duration_s), &soak.verdict_reason);
    let sentence = match soak.sweep.verdict {
        Verdict::Pass => {
            format!(
                "PASS: it met {goal} for {seconds} s; {reason}.{}",
                soak.sweep.watched_s.map(watched).unwrap_or_default()
            )
        }
        Verdict::Fail => format!("FAIL: it did not meet {goal} for {seconds} s; {reason}."),
        Verdict::Inconclusive => format!("INCONCLUSIVE for {goal} after {seconds} s: {reason}."),
    };
    sentence + &overruled(&soak.sweep.accepted)
}

fn overview(soak: &SoakSummary) -> Overview {
    let Summary { control_loop, verdict, .. } = &soak.sweep;
    let goal = format!("{} for {} s", rate_words(control_loop), plain(soak.duration_s));
    let scope = soak.sweep.watched_s.filter(|_| *verdict == Verdict::Pass).map(watched).unwrap_or_default();
    let delayed = if soak.deadline_misses > soak.failed_steps {
        ", including those that a slow call delayed"
    } else {
        ""
    };
    let counts = format!("{} of {} calls{delayed}", soak.deadline_misses, soak.calls_due);
    Overview {
        created_utc: soak.sweep.created_utc.clone(),
        answer: match verdict {
            Verdict::Pass => format!("It met {goal}"),
            Verdict::Fail => format!("It did not meet {goal}"),
            Verdict::Inconclusive => format!("The data cannot tell whether it met {goal}"),
        },
        evidence: Some(format!("{}.{scope}{}", soak.verdict_reason, overruled(&soak.sweep.accepted))),
        figures: vec![
            KeyFigure::time("Median", soak.e2e_ms_pooled_p50, ""),
            match soak.e2e_ms_pooled_p95 {
                // A few long calls can fail a soak, and the p95 does not show them.
                Some(ms) if *verdict == Verdict::Fail && ms < soak.sweep.budget_ms => {
                    KeyFigure::time("Slowest call", soak.e2e_ms_max, format!("the p95 is {} ms", short(ms)))
                }
                p95_ms => KeyFigure::time("p95", p95_ms, ""),
            },
            KeyFigure::budget(Some(soak.sweep.budget_ms), format!("for {}", budget_words(control_loop))),
            KeyFigure::new("Missed", Some(percent(soak.miss_rate)), counts),
        ],
        ..Overview::default()
    }
}

fn by_variant(soak: &SoakSummary) -> Table {
    let columns: &[Column<VariantSummary>] = &[
        super::run::NAME,
        ("calls", &|row| Some(row.n_steps?.to_string())),
        ("median ms", &|row| row.e2e_ms_pooled_p50.map(short)),
        ("p99 ms", &|row| row.e2e_ms_pooled_p99.map(short)),
        ("miss rate", &|row| row.miss_rate.map(percent)),
        ("verdict", &|row| Some(row.verdict.to_string())),
    ];
    Table {
        is_detail: soak.sweep.variants.len() == 1,
        ..Table::of("By variant", &soak.sweep.variants, columns)
    }
}

pub fn soak_page(soak: &SoakSummary) -> Page {
    let (count, resources) = (|count: u64| Some(count.to_string()), &soak.resources);
    let timing = [
        ("calls due", count(soak.calls_due)),
        ("missed", count(soak.deadline_misses)),
        ("of those, never started", count(soak.calls_never_started)),
        ("of those, failed", count(soak.failed_steps)),
        ("most misses in a row", count(soak.longest_miss_run)),
        ("largest gap between results, ms", soak.largest_gap_ms.map(short)),
        ("jitter of the results, ms", soak.jitter_ms.map(short)),
        ("latency, median ms", soak.e2e_ms_pooled_p50.map(short)),
        ("latency, p99 ms", soak.e2e_ms_pooled_p99.map(short)),
        ("latency, max ms", soak.e2e_ms_max.map(short)),
        ("from due to done, p99 ms", soak.response_ms_p99.map(short)),
        ("from due to done, max ms", soak.response_ms_max.map(short)),
        ("age of the actions, mean ms", soak.sweep.action_age_ms_mean.map(short)),
        ("age of the actions, max ms", soak.sweep.action_age_ms_max.map(short)),
    ];
    let machine = [
        ("least available memory, MiB", resources.min_host_available_mb),
        ("lowest CPU clock, MHz", resources.min_cpu_frequency_mhz),
        ("highest CPU temperature, °C", resources.max_cpu_temperature_c),
        ("most GPU memory, MiB", resources.max_gpu_memory_mb),
        ("lowest GPU clock, MHz", resources.min_gpu_clock_mhz),
        ("highest GPU temperature, °C", resources.max_gpu_temperature_c),
        ("processes killed for memory", resources.oom_kills),
    ];
    let columns: &[Column<(&str, Option<String>)>] =
        &[("figure", &|(name, _)| Some((*name).to_owned())), ("value", &|(_, value)| value.clone())];
    let drift = |what: &str, unit: &str, drift: Option<Drift>| {
        let Drift { at_start, at_end, per_minute, ci95_low, ci95_high, .. } = drift?;
        let interval = ci95_low.zip(ci95_high);
        let slope = format!("a slope of {} {unit} a minute", with_interval(per_minute?, interval));
        Some(if interval.is_some_and(|(low, high)| (low..=high).contains(&0.0)) {
            format!("{what} has {slope}, so no drift is shown.")
        } else {
            format!("{what} went from {} to {} {unit}, {slope}.", short(at_start), short(at_end))
        })
    };
    let behind = (soak.calls_never_started > 0 && soak.sweep.status != Some(RunStatus::Failed)).then(|| {
        let flags = if soak.shared_server.is_some() { "--clients or --target-hz" } else { "--target-hz" };
        let other_way = if soak.sweep.control_loop.mode == Mode::Step {
            ", or queue a chunk with --mode async"
        } else {
            ""
        };
        format!("The policy fell behind its schedule and never caught up; lower {flags}{other_way}.")
    });
    let readings: Vec<_> =
        machine.into_iter().filter_map(|(name, value)| Some((name, Some(plain(value?))))).collect();
    let largest_stages = super::brief::where_the_time_goes(&soak.sweep)
        .filter(|_| soak.sweep.verdict == Verdict::Fail && soak.sweep.causes.is_empty());
    let mut tables = Vec::from_iter(soak.shared_server.as_ref().map(server::by_client));
    tables.extend([
        Table::of("Calls and their schedule", &timing, columns).on(Topic::Tail),
        by_variant(soak),
        super::run::stages(&soak.sweep),
        Table::of("The machine, between calls", &readings, columns).on(Topic::Method),
    ]);
    Page {
        title: format!("Soak of {}", subject(soak.sweep.policy.as_ref())),
        verdict: Some(soak.sweep.verdict),
        headline: soak_headline(soak),
        overview: Overview { advice: behind.or(largest_stages), ..overview(soak) },
        causes: soak.sweep.causes.clone(),
        notes: soak.sweep.notes.clone(),
        findings: [
            super::findings::new_instruction(&soak.sweep),
            soak.shared_server.as_ref().and_then(server::queue_sentence),
            soak.sweep.link.as_ref().map(server::link_sentence),
            drift("Latency", "ms", soak.latency_drift_ms),
            drift("Memory", "MiB", soak.memory_drift_mb),
        ]
        .into_iter()
        .flatten()
        .collect(),
        warnings: soak.sweep.warnings.clone(),
        tables,
        environment: environment_facts(soak.sweep.environment.as_ref(), soak.sweep.policy.as_ref()),
        command: soak.sweep.command.clone(),
        ..Page::default()
    }
}
