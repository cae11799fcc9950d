//! Where a call's time goes, for the variants of a run or for the runs of a comparison.

use indexmap::IndexMap;
use rand::Rng;
use vlaprof_seeds::stream;

use super::sweep::SweepPlots;
use super::{
    BLUE, Chart, GREEN, GREY, INK, ORANGE, PURPLE, Point, RGBColor, SKY, Scale, Series, Style, Subject,
    Topic, YELLOW,
};
use crate::compare::ComparedRun;
use crate::steps::{ColumnInfo, Field, PREFILL_WITHOUT_VISION_MS, Role, pieces_of_a_step};
use crate::text::number::short;

/// A smaller share of a call is too thin to see.
const SLIVER_SHARE: f64 = 0.02;
/// These stages always have these colours. Another stage takes one that is left, by its name.
const COLORS: [(&str, RGBColor); 7] = [
    ("prefill", BLUE),
    ("vision", GREEN),
    ("decode", PURPLE),
    ("image_preprocess", SKY),
    ("host_to_device", ORANGE),
    ("tokenize", YELLOW),
    ("postprocess", RGBColor(120, 84, 60)),
];
const CAPTION: &str = "The median time of each stage. Stages under 2% of the total are not named.";

struct Piece {
    /// The stage's name, which gives the piece its colour.
    stem: String,
    label: String,
    ms: f64,
}

struct Bar {
    name: String,
    place: f64,
    pieces: Vec<Piece>,
}

impl Bar {
    fn total_ms(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.ms).sum()
    }
}

/// One stage in every bar.
struct Layer {
    label: String,
    color: RGBColor,
    times_ms: Vec<f64>,
}

pub fn of_run(sweep: &SweepPlots) -> Option<Chart> {
    let summary = sweep.summary;
    let bar = |(row, place): (&crate::analysis::VariantSummary, f64)| Bar {
        name: row.name(),
        place,
        pieces: pieces(&summary.columns, &|metric| row.median(metric)),
    };
    let bars: Vec<Bar> = sweep.variants().map(bar).collect();
    let layers = layers(&bars);
    let mut chart = sweep.chart("stages", "Where the time goes", Scale::lengths("median time (ms)"));
    chart = chart.on(Topic::Stages).captioned(CAPTION).shown_if(bars[0].pieces.len() > 1);
    if bars.len() > 1 {
        // A far budget would flatten the stages, and the plot of the latency shows it.
        let is_near = bars.iter().any(|bar| 3.0 * bar.total_ms() > summary.budget_ms);
        let budget = is_near.then(|| Series::budget_to_scale(summary.budget_ms));
        return chart.with(stacked(&bars, layers, sweep.is_crowded()).into_iter().chain(budget));
    }
    let x = Scale::names(layers.iter().map(|layer| layer.label.clone()));
    // A stage with a small median may still cause the misses.
    let slow =
        pieces(&summary.columns, &|metric| Some(summary.variants[0].metric(metric).over_samples.p95?.value));
    let p95 = |(layer, place): (&Layer, u32)| {
        let piece = slow.iter().find(|piece| piece.label == layer.label && piece.ms > 0.0)?;
        Some(Point::named(&piece.label, place.into(), piece.ms, None))
    };
    let p95s = Series::new("p95", INK, Style::Markers, layers.iter().zip(0..).filter_map(p95));
    let alone = |(Layer { label, color, times_ms }, place): (Layer, u32)| {
        let text = format!("{label}: {} ms", short(times_ms[0]));
        let point = Point { x: place.into(), y: times_ms[0], span: Some((0.0, times_ms[0])), text };
        Series::new("", color, Style::Bars, [point])
    };
    let y = Scale::lengths("time (ms)");
    Chart { x, y, is_sideways: true, ..chart }.with(layers.into_iter().zip(0..).map(alone).chain([p95s]))
}

pub fn of_comparison(runs: &[ComparedRun], subject: &Subject) -> Option<Chart> {
    let bar = |(run, place): (&ComparedRun, u32)| {
        let mut pieces = pieces(&run.columns, &|metric| run.medians.get(metric).map(|median| median.value));
        if pieces.is_empty() {
            let whole = |ms| Piece { stem: String::new(), label: "whole call".into(), ms };
            pieces.extend(run.median_ms().map(|median| whole(median.value)));
        }
        Bar { name: run.name.clone(), place: place.into(), pieces }
    };
    let bars: Vec<Bar> = runs.iter().zip(0..).map(bar).collect();
    let names = Scale::names(bars.iter().map(|bar| bar.name.clone()));
    Chart::new("latency", "Where the time goes", subject, names, Scale::lengths("median time (ms)"))
        .on(Topic::Stages)
        .captioned(if runs.iter().any(|run| run.variants.len() > 1) {
            CAPTION.replacen('.', ", averaged over the variants.", 1)
        } else {
            CAPTION.into()
        })
        .with(stacked(&bars, layers(&bars), false))
}

fn stacked(bars: &[Bar], layers: Vec<Layer>, is_crowded: bool) -> Vec<Series> {
    let (mut heights_ms, mut series) = (vec![0.0; bars.len()], Vec::new());
    for layer in layers {
        let mut points = Vec::new();
        for ((bar, ms), height_ms) in bars.iter().zip(layer.times_ms).zip(&mut heights_ms) {
            let text = if is_crowded { String::new() } else { format!("{}: {} ms", bar.name, short(ms)) };
            points.push(Point {
                x: bar.place,
                y: *height_ms + ms,
                span: Some((*height_ms, *height_ms + ms)),
                text,
            });
            *height_ms += ms;
        }
        let style = if is_crowded { Style::Area } else { Style::Bars };
        series.push(Series::new(layer.label, layer.color, style, points));
    }
    series
}

/// The stages that are large enough to see, and then the rest as one.
fn layers(bars: &[Bar]) -> Vec<Layer> {
    let mut stages: IndexMap<&str, Layer> = IndexMap::new();
    for (place, bar) in bars.iter().enumerate() {
        for Piece { stem, label, ms } in &bar.pieces {
            let empty = || Layer { label: label.clone(), color: GREY, times_ms: vec![0.0; bars.len()] };
            let layer = stages.entry(stem).or_insert_with(empty);
            layer.times_ms[place] += ms;
            // One run may time a part that another does not.
            if layer.label != *label {
                layer.label = stem.clone();
            }
        }
    }
    let totals_ms: Vec<f64> = bars.iter().map(Bar::total_ms).collect();
    let largest_share = |layer: &Layer| {
        layer.times_ms.iter().zip(&totals_ms).map(|(ms, total)| ms / total).fold(0.0, f64::max)
    };
    let mut shares: Vec<f64> = stages.values().map(largest_share).collect();
    shares.sort_by(|a, b| b.total_cmp(a));
    // No two layers share a colour.
    let least_share = shares.get(COLORS.len()).map_or(SLIVER_SHARE, |&share| share.max(SLIVER_SHARE));
    // While the colours suffice, a sliver keeps its own, so that the others' colours do not depend on the times.
    let has_enough = stages.len() <= COLORS.len();
    let has_a_color = |layer: &Layer| has_enough || largest_share(layer) > least_share;
    let is_left = |(stem, _): &(&str, RGBColor)| !stages.get(stem).is_some_and(has_a_color);
    let mut left = COLORS.into_iter().filter(is_left).collect::<Vec<_>>();
    let mut rest = Layer { label: "the rest".into(), color: GREY, times_ms: vec![0.0; bars.len()] };
    let mut shown = Vec::new();
    for (stem, mut layer) in stages {
        if has_a_color(&layer) {
            layer.color = take_color(stem, &mut left);
        }
        if largest_share(&layer) > least_share {
            shown.push(layer);
        } else {
            rest.times_ms.iter_mut().zip(layer.times_ms).for_each(|(sum_ms, ms)| *sum_ms += ms);
        }
    }
    shown.extend(Some(rest).filter(|rest| largest_share(rest) > SLIVER_SHARE));
    shown
}

/// A name prefers the same colours in every report, whichever other stages there are.
fn take_color(stem: &str, left: &mut Vec<(&str, RGBColor)>) -> RGBColor {
    let liking = |(name, _): &(&str, RGBColor)| stream(0, &[stem, name]).random::<u32>();
    let own = COLORS.into_iter().find(|(name, _)| *name == stem);
    let chosen = own.or_else(|| left.iter().copied().max_by_key(liking));
    left.retain(|other| Some(*other) != chosen);
    chosen.map_or(GREY, |(_, color)| color)
}

/// A stage with a named part, as prefill has the vision towers, is two pieces.
fn pieces(columns: &[ColumnInfo], median_ms: &dyn Fn(&str) -> Option<f64>) -> Vec<Piece> {
    let piece = |column: &ColumnInfo| Piece {
        stem: column.stem().into(),
        label: column.label().into(),
        ms: median_ms(&column.name).unwrap_or(0.0).max(0.0),
    };
    let mut pieces = Vec::new();
    for stage in pieces_of_a_step(columns).into_iter().filter(|stage| !stage.occasional) {
        let is_part = |column: &&ColumnInfo| {
            column.role == Role::Part && column.is_inside(&stage.name) && !column.occasional
        };
        let mut whole = piece(stage);
        if let Some(part) = columns.iter().find(is_part).map(piece) {
            whole.label += &format!(" without {}", part.label);
            // A difference of medians is not the median of the differences, which the table has.
            let as_in_the_table =
                median_ms(PREFILL_WITHOUT_VISION_MS).filter(|_| stage.field() == Some(Field::PrefillMs));
            whole.ms = as_in_the_table.unwrap_or(whole.ms - part.ms).max(0.0);
            pieces.push(part);
        }
        pieces.push(whole);
    }
    pieces
}
