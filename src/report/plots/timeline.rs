//! Steps in time order, with their misses marked.

use vlaprof_verdict::stats::sorted;

use super::sweep::SweepPlots;
use super::{
    BLUE, Chart, GREY, INK, PURPLE, Point, RGBColor, Scale, Series, Style, Subject, Topic, VERMILION, stages,
};
use crate::analysis::Analysis;
use crate::analysis::windows::TimeWindow;
use crate::soak::SoakSummary;

struct Track<'a> {
    windows: &'a [TimeWindow],
    has_clock: bool,
}

impl Track<'_> {
    fn chart(&self, name: &'static str, title: &str, subject: &Subject, y_label: &str) -> Chart {
        let x = Scale::numbers(if self.has_clock { "time (s)" } else { "call or tick" });
        Chart::new(name, title, subject, x, Scale::lengths(y_label))
    }

    /// One long spike must not flatten what lies around the budget.
    fn latency_chart(&self, title: &str, subject: &Subject, y_label: &str, budget_ms: f64) -> Chart {
        let means_ms = sorted(self.windows.iter().filter_map(|window| window.e2e_ms_mean));
        let usual_ms = means_ms.get(means_ms.len().saturating_sub(1) * 9 / 10).copied().unwrap_or(0.0);
        let mut chart = self.chart("timeline", title, subject, y_label).on(Topic::Tail);
        chart.y.break_above = Some(2.0 * budget_ms.max(usual_ms));
        chart
    }

    fn series(
        &self,
        label: &str,
        color: RGBColor,
        style: Style,
        value: impl Fn(&TimeWindow) -> Option<f64>,
    ) -> Series {
        let point = |(index, window): (usize, &TimeWindow)| {
            let first_step = index as u64 * self.windows[0].steps;
            Some(if self.has_clock {
                Point::named(&format!("{:.1} s", window.start_s), window.start_s, value(window)?, None)
            } else {
                Point::named(&format!("number {first_step}"), first_step as f64, value(window)?, None)
            })
        };
        Series::new(label, color, style, self.windows.iter().enumerate().filter_map(point))
    }

    fn latency(&self, budget_ms: f64, is_scheduled: bool) -> Vec<Series> {
        let steps_in_a_point = self.windows.first().map_or(1, |window| window.steps);
        let worst = match (steps_in_a_point, is_scheduled) {
            (1, false) => None,
            (1, true) => Some("with its lateness".to_owned()),
            (steps, false) => Some(format!("worst of {steps}")),
            (steps, true) => Some(format!("worst of {steps}, with lateness")),
        };
        let mean = if steps_in_a_point == 1 { "latency" } else { "mean latency" };
        // A failed step has no time, so its mark sits on the budget.
        let miss = |window: &TimeWindow| {
            (window.misses > 0).then(|| window.response_ms_max.unwrap_or(0.0).max(budget_ms))
        };
        let mut series = Vec::from_iter(
            worst.map(|label| self.series(&label, GREY, Style::Line, |window| window.response_ms_max)),
        );
        series.push(self.series(mean, INK, Style::Line, |window| window.e2e_ms_mean));
        series.push(self.series("a miss", VERMILION, Style::Markers, miss));
        series
    }
}

/// No line crosses a long gap, in which nothing ran.
fn broken_at(series: Series, missing_ticks_s: &[f64]) -> Vec<Series> {
    if series.style != Style::Line {
        return vec![series];
    }
    let ticks_before = |point: &Point| missing_ticks_s.partition_point(|&due_s| due_s < point.x);
    let spells = series.points.chunk_by(|a, b| ticks_before(b) < ticks_before(a) + 3);
    let labels = std::iter::once(series.label.as_str()).chain(std::iter::repeat(""));
    spells
        .zip(labels)
        .map(|(spell, label)| Series::new(label, series.color, Style::Line, spell.iter().cloned()))
        .collect()
}

pub fn of_run(analysis: &Analysis, subject: &Subject) -> Option<Chart> {
    let (windows, budget_ms) = (&analysis.windows, analysis.summary.budget_ms);
    let track = Track { windows: &windows.all, has_clock: windows.has_clock };
    let mut series = track.latency(budget_ms, windows.is_scheduled);
    series = series.into_iter().flat_map(|series| broken_at(series, &windows.missing_ticks_s)).collect();
    let missing = windows.missing_ticks_s.iter().map(|&due_s| Point::at(due_s, budget_ms));
    series.push(Series::new("a tick that never came", PURPLE, Style::Markers, missing));
    series.push(Series::budget(budget_ms));
    track
        .latency_chart("Latency in time order", subject, "latency (ms)", budget_ms)
        .captioned("The latencies in the order in which they were measured. Look here for drift, stalls and misses in a row.")
        .with(series)
}

pub fn of_soak(soak: &SoakSummary) -> Vec<Chart> {
    let track = Track { windows: &soak.timeline, has_clock: true };
    let mut subject = Subject::of(soak.sweep.policy.as_ref());
    subject.text.extend(
        soak.shared_server.as_ref().map(|shared| format!(", the worst of {} clients", shared.clients)),
    );
    let latency = track
        .latency_chart("Latency over the soak", &subject, "time to a result (ms)", soak.sweep.budget_ms)
        .captioned(
            "A call's lateness is the time that it waited behind earlier ones; it counts against the budget.",
        )
        .with(
            track
                .latency(soak.sweep.budget_ms, true)
                .into_iter()
                .chain([Series::budget(soak.sweep.budget_ms)]),
        );
    let memory = track
        .chart("memory", "The policy's memory over the soak", &subject, "peak resident memory (MiB)")
        .captioned("The peak of the policy's process in each group of calls. A steady rise is a leak.")
        .on(Topic::Memory)
        .with([track.series("host", BLUE, Style::Line, |window| window.host_memory_mb)]);
    let stages = stages::of_run(&SweepPlots::new(&soak.sweep, &[]));
    latency.into_iter().chain(stages).chain(memory.map(Chart::shown_unless_flat)).collect()
}
