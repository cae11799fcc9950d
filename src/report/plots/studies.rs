//! The charts of a soak and of a comparison.

use super::*;
use crate::report::pages::subject;
use crate::schema::{ComparedRun, Comparison, Estimate, SoakSummary, SoakWindow, WeightsKind};

pub fn of_soak(soak: &SoakSummary) -> Vec<Chart> {
    let chart = |name, title: &str, y_label| {
        Chart::new(name, title, &subject(Some(&soak.policy)), XAxis::numbers("time (s)"), y_label)
    };
    let series = |label: &str, color, style, value: &dyn Fn(&SoakWindow) -> Option<f64>| {
        let point = |window: &SoakWindow| {
            Some(Point::named(&format!("{:.1} s", window.start_s), window.start_s, value(window)?, None))
        };
        Series::new(label, color, style, soak.timeline.iter().filter_map(point))
    };
    let timeline = chart("timeline", "Latency over the soak", "time to a result (ms)").with([
        series("worst, from when it was due", ORANGE, Style::Line, &|window| window.response_ms_max),
        series("mean latency", BLUE, Style::Line, &|window| window.e2e_ms_mean),
        series("with a miss", VERMILION, Style::Markers, &|window| {
            (window.misses > 0).then(|| window.response_ms_max.unwrap_or(0.0))
        }),
        Series::budget(soak.budget_ms),
    ]);
    let memory = chart("memory", "The policy's memory over the soak", "peak resident memory (MiB)")
        .with([series("host", BLUE, Style::Line, &|window| window.host_memory_mb)]);
    timeline.into_iter().chain(memory).collect()
}

pub fn of_comparison(comparison: &Comparison) -> Vec<Chart> {
    let runs = &comparison.runs;
    let seeded: Vec<&str> = runs
        .iter()
        .filter(|run| run.weights == Some(WeightsKind::Seeded))
        .map(|run| run.name.as_str())
        .collect();
    let subtitle = format!(
        "With 95% intervals{}",
        if seeded.is_empty() { String::new() } else { format!("; seeded weights: {}", seeded.join(", ")) }
    );
    let chart = |name, title: &str, y_label| {
        Chart::new(
            name,
            title,
            &subtitle,
            XAxis::categories("run", runs.iter().map(|run| run.name.clone())),
            y_label,
        )
    };
    let markers = |label: &str, color, value: &dyn Fn(&ComparedRun) -> Option<Estimate>| {
        let point = |(place, run): (usize, &ComparedRun)| {
            value(run)
                .map(|estimate| Point::named(&run.name, place as f64, estimate.value, estimate.interval()))
        };
        Series::new(label, color, Style::Markers, runs.iter().enumerate().filter_map(point))
    };
    let speedup_if = |agrees: Option<bool>| {
        move |run: &ComparedRun| {
            run.against
                .as_ref()
                .filter(|against| against.agreement.as_ref().map(|agreement| agreement.agrees) == agrees)
                .map(|against| against.overall.speedup)
        }
    };
    let speedup = chart("speedup", "Speed against the baseline", "speed-up (above 1 is faster)").with([
        Series::rule("baseline", GREY, 1.0),
        markers("outputs agree", BLUE, &speedup_if(Some(true))),
        markers("OUTPUTS DIFFER", VERMILION, &speedup_if(Some(false))),
        markers("outputs not compared", SKY, &speedup_if(None)),
    ]);
    let latency = chart("latency", "Latency of each run", "median (ms), averaged over variants").with([
        markers("decode", GREEN, &|run| run.medians.get("decode_ms").copied()),
        markers("prefill", ORANGE, &|run| run.medians.get("prefill_ms").copied()),
        markers("whole step", BLUE, &|run| run.medians.get("e2e_ms").copied()),
    ]);
    speedup.into_iter().chain(latency).collect()
}
