//! The joint that jumps most, with the boundaries of its chunks.

use vlaprof_verdict::stats::median;

use super::{BLUE, Chart, Point, Scale, Series, Style, Subject, Topic, VERMILION, plain};
use crate::analysis::Analysis;

pub fn chart(analysis: &Analysis, subject: &Subject) -> Option<Chart> {
    let (label, trace) = (analysis.summary.action_jumps.as_ref()?.label(), &analysis.jump_trace);
    let usual_interval_ms =
        median(trace.array_windows().map(|[(before, _), (command, _)]| command.time_ms - before.time_ms))?;
    let mut commands = vec![Point::at(trace[0].0.time_ms / 1000.0, trace[0].1)];
    let mut boundaries = Vec::new();
    for [(earlier, before), (command, value)] in trace.array_windows() {
        // Through a pause the robot holds its last command, and a sloping line would hide the jump that follows.
        if command.time_ms - earlier.time_ms > 2.0 * usual_interval_ms {
            commands.push(Point::at((command.time_ms - usual_interval_ms) / 1000.0, *before));
        }
        commands.push(Point::at(command.time_ms / 1000.0, *value));
        if command.is_new_chunk {
            let span = Some((before.min(*value), before.max(*value)));
            let text = format!("a change of {}", plain(value - before));
            boundaries.push(Point { span, text, ..Point::at(command.time_ms / 1000.0, *value) });
        }
    }
    let title = format!("The worst joint at the boundaries of chunks: {label}");
    Chart::new("action_jumps", title, subject, Scale::numbers("time (s)"), Scale::numbers("command"))
        .on(Topic::Robot)
        .captioned("The commands around the largest change at a boundary. Each bar is the change to a new chunk's first command.")
        .with([
            Series::new("commands", BLUE, Style::Line, commands),
            Series::new("a new chunk", VERMILION, Style::Markers, boundaries),
        ])
}
