//! The charts of a comparison.

use vlaprof_verdict::stats::Estimate;

use super::{
    Chart, GREY, INK, Point, Scale, Series, Style, Subject, VERMILION, WeightsKind, curves, stages, trend,
};
use crate::compare::curves::{Curve, Curves};
use crate::compare::repeats::Repeats;
use crate::compare::{ComparedRun, Comparison};

pub const COMPARISON_CHARTS: [&str; 4] = ["trend", "curves", "speedup", "latency"];

/// The curves of every kind of machine.
pub fn of_repeats(found: &Repeats) -> Option<Chart> {
    let mut all =
        Curves { runs: Vec::new(), ..found.machines.iter().find_map(|machine| machine.curves.clone())? };
    for machine in &found.machines {
        for curve in machine.curves.iter().flat_map(|curves| &curves.runs) {
            let host = machine.hosts.first().filter(|_| found.machines.len() > 1);
            let name = host.map_or(curve.name.clone(), |host| format!("{}, like {host}", curve.name));
            all.runs.push(Curve { name, ..curve.clone() });
        }
    }
    let chart = curves::chart(&all, &subject_of(&found.repeats.first()?.comparison.runs))?;
    Some(
        chart.captioned(
            "Each set-up's median latency, with its 95% t-interval over the repeats, and the budget.",
        ),
    )
}

fn subject_of(runs: &[ComparedRun]) -> Subject {
    let seeded: Vec<&str> = runs
        .iter()
        .filter(|run| run.weights == Some(WeightsKind::Seeded))
        .map(|run| run.name.as_str())
        .collect();
    let emulated: Vec<&str> =
        runs.iter().filter(|run| run.is_emulated).map(|run| run.name.as_str()).collect();
    let labelled = [("Emulated GPU", &emulated), ("Seeded random weights", &seeded)]
        .into_iter()
        .filter(|(_, names)| !names.is_empty());
    let labels: Vec<String> =
        labelled.map(|(label, names)| format!("{label}: {}", crate::text::listed(names))).collect();
    Subject::new(labels.join(". "), !seeded.is_empty(), !emulated.is_empty())
}

pub fn of_comparison(comparison: &Comparison) -> Vec<Chart> {
    let runs = &comparison.runs;
    let subject = subject_of(runs);
    if let Some(found) = &comparison.trend {
        return Vec::from_iter(trend::chart(found, runs, &subject));
    }
    let names = Scale::names(runs.iter().map(|run| run.name.clone()));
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
    let speedup = Chart::new(
        "speedup",
        "Speed against the baseline",
        &subject,
        names,
        Scale::numbers("speed-up (above 1 is faster)"),
    )
    .captioned(
        "Each run's speed divided by its baseline's. If the 95% confidence interval includes 1, no difference is \
         shown.",
    )
    .with([
        Series::rule("baseline", GREY, 1.0),
        markers("outputs agree", INK, &speedup_if(Some(true))),
        markers("OUTPUTS DIFFER", VERMILION, &speedup_if(Some(false))),
        markers("outputs not compared", GREY, &speedup_if(None)),
    ]);
    let curves = comparison.curves.as_ref().and_then(|found| curves::chart(found, &subject));
    [curves, stages::of_comparison(runs, &subject), speedup].into_iter().flatten().collect()
}
