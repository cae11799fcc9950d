//! The pass by layer: its largest rows, and how well it stands for the measured steps.

use crate::analysis::Summary;
use crate::policy::LayerTime;
use crate::report::page::{Column, Table, Topic};
use crate::steps::Field;
use crate::text::number::{percent, short};

const SHOWN_ROWS: usize = 12;
const SHOWN_NAME_CHARS: usize = 56;
const MOST_DEPARTURE: f64 = 0.1;
/// A smaller stage's noise says nothing of the pass.
const LEAST_SHARE_OF_A_STEP: f64 = 0.05;

/// The end of a module's name tells the most.
fn shortened(name: &str) -> String {
    let fits = |start: &usize| name[*start..].chars().count() <= SHOWN_NAME_CHARS;
    let start =
        [0].into_iter().chain(name.match_indices('.').map(|(dot, _)| dot + 1)).find(fits).unwrap_or(0);
    if start == 0 { name.into() } else { format!("...{}", &name[start..]) }
}

pub fn table(summary: &Summary) -> Option<Table> {
    let pass = summary.layers.as_ref()?;
    let mut rows = pass.rows.clone();
    rows.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    rows.truncate(SHOWN_ROWS);
    let columns: &[Column<LayerTime>] = &[
        ("stage", &|row| Some(row.stage.clone())),
        ("module", &|row| Some(shortened(&row.module)).filter(|name| !name.is_empty())),
        ("operation", &|row| Some(row.operation.clone())),
        ("calls", &|row| Some(row.calls.to_string())),
        ("ms", &|row| Some(short(row.ms))),
        ("of its stage", &|row| Some(percent(row.share))),
        ("of the roofline", &|row| row.roofline_share.map(percent)),
    ];
    let table = Table::of(
        format!("The largest layers{}, timed separately from the run", summary.place_of(&pass.variant_id)),
        &rows,
        columns,
    )
    .on(Topic::Stages);
    if rows.iter().any(|row| row.roofline_share.is_some_and(|share| share > 1.0)) {
        let key = "Above 100% of the roofline, the limit is wrong for that layer. Its weights may come from the cache.";
        return Some(Table { key: key.into(), ..table });
    }
    Some(table)
}

pub fn finding(summary: &Summary) -> Option<String> {
    let pass = summary.layers.as_ref()?;
    let variant = summary.variants.iter().find(|row| row.variant_id == pass.variant_id)?;
    let departure = |(stage, sum_ms): (&str, f64)| {
        let measured_ms = variant.median(format!("{stage}_ms"))?;
        let is_felt = measured_ms > LEAST_SHARE_OF_A_STEP * variant.median(Field::E2eMs)?;
        (is_felt && (sum_ms / measured_ms - 1.0).abs() > MOST_DEPARTURE).then(|| {
            format!("{} ms in {stage}, which took {} ms in the run", short(sum_ms), short(measured_ms))
        })
    };
    let departures: Vec<String> = pass.stages_ms().into_iter().filter_map(departure).collect();
    Some(if departures.is_empty() {
        "The layers add up to within 10% of each main stage; reports/layers.csv has them all.".into()
    } else {
        format!(
            "The layers add up to {}. Timing each layer adds overhead, and a machine's speed varies, so trust the \
             percentages more than the times.",
            departures.join("; ")
        )
    })
}
