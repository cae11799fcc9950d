//! The robot's action queue, replayed.

use vlaprof_verdict::Mode;

use super::{BLUE, Chart, GREEN, Point, Scale, Series, Style, Subject, Topic, VERMILION, plain};
use crate::analysis::Analysis;

pub fn chart(analysis: &Analysis, subject: &Subject) -> Option<Chart> {
    let summary = &analysis.summary;
    let (row, detail) = analysis.deciding_variant()?;
    // In step mode there is no queue, and only idle ticks are worth a picture.
    row.queue.as_ref().filter(|queue| queue.idle_ticks > 0 || summary.control_loop.mode != Mode::Step)?;
    let period_ms = summary.control_loop.period_ms();
    let ticks = || detail.queue_trace.iter().zip(0..).map(|(tick, number)| (f64::from(number), tick));
    let queued = ticks()
        .map(|(x, tick)| Point::at(x, tick.queued.into()))
        .filter(|_| summary.control_loop.mode != Mode::Step);
    // No line crosses an idle tick, which has no action.
    let ages: Vec<_> = ticks().map(|(x, tick)| Some(Point::at(x, tick.action_age_ms? / period_ms))).collect();
    let spells = ages.split(Option::is_none).filter(|spell| !spell.is_empty());
    let labels = std::iter::once("age of the action, in ticks").chain(std::iter::repeat(""));
    let ages = spells.zip(labels).map(|(spell, label)| {
        let style = if spell.len() == 1 { Style::Markers } else { Style::Line };
        Series::new(label, GREEN, style, spell.iter().flatten().cloned())
    });
    let idle = ticks().filter(|(_, tick)| tick.action_age_ms.is_none()).map(|(x, _)| Point::at(x, 0.0));
    let series = [
        Series::new("actions queued", BLUE, Style::Line, queued),
        Series::new("idle tick", VERMILION, Style::Markers, idle),
    ];
    let title = format!("The action queue, replayed{}", summary.place_of(&row.variant_id));
    let x = Scale::numbers(format!("control tick ({} ms each)", plain(period_ms)));
    Chart::new("action_queue", title, subject, x, Scale::lengths("actions, or ticks"))
        .on(Topic::Robot)
        .shown_if(summary.control_loop.mode != Mode::Step)
        .captioned(
            "The first ticks of a simulated robot with the measured latencies. On an idle tick it has no action.",
        )
        .with(series.into_iter().chain(ages))
}
