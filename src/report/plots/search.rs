//! The charts of a limit search and of a tuning.

use vlaprof_verdict::Verdict;

use super::{Chart, GREEN, GREY, Point, Scale, Series, Style, Subject, VERMILION};
use crate::report::pages::axis_words;
use crate::search::tune::Tuning;
use crate::search::{LimitReport, Trial};
use crate::settings::LENGTH_AXIS;

const CAPTION: &str = "Each marker is one trial of the search, in the colour of its verdict.";

/// `place` gives a trial its name and its x, from its number.
fn markers(trials: &[Trial], place: impl Fn(usize, &Trial) -> Option<(String, f64)>) -> [Series; 3] {
    let point = |(number, trial): (usize, &Trial)| {
        let (name, x) = place(number, trial)?;
        Some(Point::named(&name, x, trial.e2e_ms_pooled_p95?, None))
    };
    [(Verdict::Pass, GREEN), (Verdict::Inconclusive, GREY), (Verdict::Fail, VERMILION)].map(
        |(verdict, color)| {
            let own = trials.iter().enumerate().filter(|(_, trial)| trial.verdict == verdict);
            Series::new(verdict.as_ref(), color, Style::Markers, own.filter_map(point))
        },
    )
}

pub fn of_limit(found: &LimitReport) -> Option<Chart> {
    let series = markers(&found.probes, |_, probe| Some((found.words(probe.value?), probe.value?.into())));
    let title = if found.axis == LENGTH_AXIS {
        "The search for the longest instruction"
    } else {
        "The search for the most clients"
    };
    let (x, y) = (Scale::lengths(axis_words(found.axis)), Scale::lengths("p95 latency (ms)"));
    Chart::new("limit", title, &Subject::of(Some(&found.policy)), x, y)
        .captioned(CAPTION)
        .with(series.into_iter().chain([Series::budget_to_scale(found.budget_ms)]))
}

pub fn of_tuning(found: &Tuning) -> Option<Chart> {
    let series = markers(&found.tried, |number, trial| Some((trial.flags(), number as f64)));
    // A trial may change the chunk, and with it the budget.
    let budgets_ms: Vec<f64> = found.tried.iter().filter_map(|trial| trial.budget_ms).collect();
    let common_budget_ms = budgets_ms.first().filter(|&first| budgets_ms.iter().all(|ms| ms == first));
    // The whole flags would not fit beside a narrow chart.
    let values = |trial: &Trial| {
        let values: Vec<String> =
            trial.settings.values().map(|value| value.to_string().replace('"', "")).collect();
        if trial.is_confirmation { "again".into() } else { values.join(" / ") }
    };
    let keys: Vec<String> = found.tried.first()?.settings.keys().map(|key| key.replace('_', " ")).collect();
    let (x, y) = (Scale::names(found.tried.iter().map(values)), Scale::lengths("p95 latency (ms)"));
    Chart::new(
        "trials",
        format!("The trials, by {}", keys.join(" / ")),
        &Subject::of(found.policy.as_ref()),
        x,
        y,
    )
    .captioned(CAPTION)
    .with(series.into_iter().chain(common_budget_ms.copied().map(Series::budget_to_scale)))
}
