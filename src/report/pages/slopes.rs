//! How the figures grow along the swept axis.

use super::{axis_words, metric_words};
use crate::analysis::Summary;
use crate::analysis::slopes::Slope;
use crate::report::page::{Column, Table, Topic, with_interval};
use crate::settings::LENGTH_AXIS;
use crate::steps::Field;
use crate::text::variant_name;

/// The step along an axis that a slope is given for.
pub fn step_words(axis: &str) -> String {
    match axis {
        LENGTH_AXIS => "100 more tokens".into(),
        "model_chunk" => "each action in a chunk".into(),
        other => format!("each {}", axis_words(other).trim_end_matches('s')),
    }
}

/// For one such step, with its interval.
fn rise(summary: &Summary, slope: &Slope) -> Option<String> {
    let (rise, units) =
        if summary.axis == LENGTH_AXIS { (slope.per_token?, 100.0) } else { (slope.per_unit?, 1.0) };
    let interval = slope.ci95_low.zip(slope.ci95_high).map(|(low, high)| (units * low, units * high));
    Some(with_interval(units * rise, interval))
}

/// The clearest comes first.
fn of_times(summary: &Summary) -> impl Iterator<Item = &Slope> {
    let mut metrics = vec![summary.leading_prefill_metric(), Field::PrefillMs.name(), Field::E2eMs.name()];
    metrics.dedup();
    metrics.into_iter().filter_map(|metric| summary.slope_of(metric))
}

pub fn table(summary: &Summary) -> Table {
    let mut rows: Vec<(String, &Slope)> =
        of_times(summary).map(|slope| (format!("{}, ms", metric_words(&slope.metric)), slope)).collect();
    for (field, name) in [(Field::PeakGpuMemoryMb, "GPU"), (Field::PeakHostMemoryMb, "host")] {
        rows.extend(summary.slope_of(field.name()).map(|slope| (format!("peak {name} memory, MiB"), slope)));
    }
    for stretch in &summary.slopes_between_cliffs {
        let (first, last) = (variant_name(&stretch.from_variant), variant_name(&stretch.to_variant));
        rows.push((
            format!("{} from {first} to {last}, ms", metric_words(&stretch.slope.metric)),
            &stretch.slope,
        ));
    }
    rows.retain(|(_, slope)| rise(summary, slope).is_some());
    let effect = |slope: &Slope| match slope.ci95_low {
        None => "no interval",
        Some(_) if slope.is_clear() => "clear",
        Some(_) => "not clear",
    };
    let columns: &[Column<(String, &Slope)>] = &[
        ("figure", &|(name, _)| Some(name.clone())),
        ("slope", &|(_, slope)| rise(summary, slope)),
        ("effect", &|(_, slope)| Some(effect(slope).into())),
    ];
    let title = format!("The increase for {} [95% confidence interval]", step_words(&summary.axis));
    Table::of(title, &rows, columns).on(Topic::Slopes)
}

/// The clearest slope, for where there is no room for the table.
pub fn sentence(summary: &Summary) -> Option<String> {
    let (slope, rise) = of_times(summary).find_map(|slope| Some((slope, rise(summary, slope)?)))?;
    let (step, metric) =
        (crate::report::page::capitalised(&step_words(&summary.axis)), metric_words(&slope.metric));
    let adds = if summary.axis == LENGTH_AXIS { "add" } else { "adds" };
    Some(match slope.ci95_low {
        None => {
            format!("{step} may add {rise} ms to {metric}; there is no confidence interval to confirm it.")
        }
        Some(_) if slope.is_clear() => format!("{step} {adds} {rise} ms to {metric}."),
        Some(_) => format!("{step} had no clear effect on {metric}: the slope is {rise} ms."),
    })
}
