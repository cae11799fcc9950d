//! The chart of a limit search.

use vlaprof_verdict::Verdict;

use super::{Chart, GREEN, GREY, Point, RGBColor, Scale, Series, Style, Subject, VERMILION};
use crate::report::pages::axis_words;
use crate::search::{LimitReport, Trial};
use crate::settings::LENGTH_AXIS;

pub fn of_limit(found: &LimitReport) -> Option<Chart> {
    let probes = |(verdict, color): (Verdict, RGBColor)| {
        let point = |probe: &Trial| {
            Some(Point::named(
                &found.words(probe.value?),
                probe.value?.into(),
                probe.e2e_ms_pooled_p95?,
                None,
            ))
        };
        Series::new(
            verdict.as_ref(),
            color,
            Style::Markers,
            found.probes.iter().filter(|probe| probe.verdict == verdict).filter_map(point),
        )
    };
    let series =
        [(Verdict::Pass, GREEN), (Verdict::Inconclusive, GREY), (Verdict::Fail, VERMILION)].map(probes);
    let chart = Chart::new(
        "limit",
        if found.axis == LENGTH_AXIS {
            "The search for the longest instruction"
        } else {
            "The search for the most clients"
        },
        &Subject::of(Some(&found.policy)),
        Scale::lengths(axis_words(found.axis)),
        Scale::lengths("p95 latency (ms)"),
    )
    .captioned("Each marker is one trial of the search, in the colour of its verdict.");
    chart.with(series.into_iter().chain([Series::budget_to_scale(found.budget_ms)]))
}
