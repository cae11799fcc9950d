//! Where a step's time goes.

use super::sweep::SweepPlots;
use super::{Chart, GREY, PALETTE, Point, Scale, Series, Style};
use crate::analysis::Summary;
use crate::steps::{ColumnInfo, Field, PREFILL_WITHOUT_VISION_MS, Role, pieces_of_a_step};
use crate::text::number::short;

/// A smaller share of a step is too thin to see.
const SLIVER_SHARE: f64 = 0.02;

struct Layer {
    label: String,
    /// Of each variant.
    times_ms: Vec<f64>,
}

pub fn chart(sweep: &SweepPlots) -> Option<Chart> {
    let layers = layers(sweep.summary);
    let totals_ms = sum(&layers, sweep.places.len());
    let largest_share = |layer: &Layer| {
        layer.times_ms.iter().zip(&totals_ms).map(|(ms, total)| ms / total).fold(0.0, f64::max)
    };
    let mut shares: Vec<f64> = layers.iter().map(largest_share).collect();
    shares.sort_by(|a, b| b.total_cmp(a));
    // No two layers share a colour.
    let least_share = shares.get(PALETTE.len()).map_or(SLIVER_SHARE, |&share| share.max(SLIVER_SHARE));
    let (shown, slivers): (Vec<Layer>, Vec<Layer>) =
        layers.into_iter().partition(|layer| largest_share(layer) > least_share);
    let rest = Layer { label: "the rest".into(), times_ms: sum(&slivers, sweep.places.len()) };
    let rest = (largest_share(&rest) > SLIVER_SHARE).then_some((rest, GREY));

    let mut heights_ms = vec![0.0; sweep.places.len()];
    let mut series = Vec::new();
    for (layer, color) in shown.into_iter().zip(PALETTE).chain(rest) {
        let mut points = Vec::new();
        for (((row, x), ms), height_ms) in sweep.variants().zip(layer.times_ms).zip(&mut heights_ms) {
            let text = if sweep.is_crowded() {
                String::new()
            } else {
                format!("{}: {} ms", row.variant_id, short(ms))
            };
            points.push(Point { x, y: *height_ms + ms, span: Some((*height_ms, *height_ms + ms)), text });
            *height_ms += ms;
        }
        series.push(Series::new(
            layer.label,
            color,
            if sweep.is_crowded() { Style::Area } else { Style::Bars },
            points,
        ));
    }
    series.push(Series::budget(sweep.summary.budget_ms));
    sweep
        .chart("stages", "Where the time goes", Scale::lengths("median time (ms)"))
        .captioned(
            "The median time of each stage, stacked. Stages under 2% of the total are only in the table.",
        )
        .with(series)
}

fn sum(layers: &[Layer], variants: usize) -> Vec<f64> {
    (0..variants).map(|variant| layers.iter().map(|layer| layer.times_ms[variant]).sum()).collect()
}

/// A stage with a named part, as prefill has the vision towers, is two layers.
fn layers(summary: &Summary) -> Vec<Layer> {
    let layer = |label: String, metric: &str| {
        let times_ms = summary.variants.iter().map(|row| row.median(metric).unwrap_or(0.0).max(0.0));
        Layer { label, times_ms: times_ms.collect() }
    };
    let mut layers = Vec::new();
    for piece in pieces_of_a_step(&summary.columns).into_iter().filter(|piece| !piece.occasional) {
        let is_part = |column: &&ColumnInfo| {
            column.role == Role::Part && column.is_inside(&piece.name) && !column.occasional
        };
        let mut whole = layer(piece.label().into(), &piece.name);
        if let Some(part) = summary.columns.iter().find(is_part) {
            let part = layer(part.label().into(), &part.name);
            whole.label += &format!(" without {}", part.label);
            for (ms, part_ms) in whole.times_ms.iter_mut().zip(&part.times_ms) {
                *ms = (*ms - part_ms).max(0.0);
            }
            // A difference of medians is not the median of the differences, which the table has.
            if piece.field() == Some(Field::PrefillMs)
                && summary.variants.iter().any(|row| row.median(PREFILL_WITHOUT_VISION_MS).is_some())
            {
                whole = layer(whole.label, PREFILL_WITHOUT_VISION_MS);
            }
            layers.push(part);
        }
        layers.push(whole);
    }
    layers
}
