//! The charts of a comparison.

use super::*;
use crate::schema::{ComparedRun, Comparison, Estimate, WeightsKind};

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
