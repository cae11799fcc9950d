//! `summary.csv`, `comparison.csv`, `layers.csv` and `per_sample.csv`. An empty cell is a figure that was not measured.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use vlaprof_engine::WeightsKind;

use crate::analysis::{Analysis, PerSample, SampleColumn, Summary, VariantDetail};
use crate::compare::{Comparison, VariantFigures};
use crate::policy::{LayerPass, LayerTime};
use crate::text::escape::spreadsheet;
use crate::text::number::write_exact;

const ROWS_PER_BLOCK: usize = 4096;
const BLOCKS_AT_ONCE: usize = 8;

/// A row for each variant, with its plain figures and the queue's.
pub fn summary_csv(summary: &Summary) -> Result<Vec<u8>> {
    let mut rows: Vec<Map<String, Value>> =
        serde_json::from_value(super::json::to_value(&summary.variants)?)?;
    for row in &mut rows {
        if let Some(Value::Object(queue)) = row.shift_remove("queue") {
            row.extend(queue.into_iter().map(|(key, value)| (format!("queue_{key}"), value)));
        }
        row.insert(
            "seeded_weights".into(),
            summary.environment.as_ref().map(|environment| environment.seeded_weights).into(),
        );
    }
    let columns: Vec<&String> = rows
        .first()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_array())
        .map(|(key, _)| key)
        .collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|key| spreadsheet(key)))?;
    for row in &rows {
        writer.write_record(columns.iter().map(|key| cell(row.get(*key))))?;
    }
    Ok(writer.into_inner()?)
}

/// A row for each set-up, repeat, variant and stage. Each comparison comes with the name of its repeat.
pub fn comparison_csv(comparisons: &[(&str, &Comparison)]) -> Result<Vec<u8>> {
    const OF_A_RUN: [&str; 6] =
        ["set_up", "repeat", "host", "machine", "seeded_weights", "target_control_hz"];
    const OF_A_STAGE: [&str; 8] =
        ["variant_id", "axis_value", "n_samples", "verdict", "stage", "median_ms", "ci95_low", "ci95_high"];
    let runs = || comparisons.iter().flat_map(|(repeat, own)| own.runs.iter().map(move |run| (repeat, run)));
    let swept: IndexSet<&str> = runs().flat_map(|(_, run)| run.swept.keys()).map(String::as_str).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(OF_A_RUN.iter().chain(&swept).chain(&OF_A_STAGE).map(|name| spreadsheet(name)))?;
    for (repeat, run) in runs() {
        let is_seeded = run.weights.map(|weights| weights == WeightsKind::Seeded);
        let of_the_run = json!([run.name, repeat, run.host, run.machine, is_seeded, run.target_control_hz]);
        let swept = json!(swept.iter().map(|&key| run.swept.get(key)).collect::<Vec<_>>());
        for VariantFigures { variant_id, axis_value, n_samples, verdict, medians } in &run.variants {
            for (stage, ms) in medians.iter().filter_map(|(name, ms)| Some((name.strip_suffix("_ms")?, ms))) {
                let of_the_stage = json!([
                    variant_id,
                    axis_value,
                    n_samples,
                    verdict,
                    stage,
                    ms.value,
                    ms.ci95_low,
                    ms.ci95_high
                ]);
                let parts = super::json::to_value(&[&of_the_run, &swept, &of_the_stage])?;
                let values = parts.as_array().into_iter().flatten().filter_map(Value::as_array).flatten();
                writer.write_record(values.map(|value| cell(Some(value))))?;
            }
        }
    }
    Ok(writer.into_inner()?)
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => spreadsheet(text),
        Some(other) => spreadsheet(&other.to_string()),
    }
}

pub fn layers_csv(pass: &LayerPass) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in &pass.rows {
        let [stage, module, operation] =
            [&row.stage, &row.module, &row.operation].map(|text| spreadsheet(text));
        writer.serialize(LayerTime { stage, module, operation, ..row.clone() })?;
    }
    Ok(writer.into_inner()?)
}

/// Columns that nothing measured are left out.
fn sample_columns(per_sample: &PerSample) -> Vec<(String, SampleColumn)> {
    let mut columns = vec![("n_steps".to_owned(), per_sample.steps.clone())];
    columns.extend(per_sample.counts.iter().map(|(field, column)| (field.name().to_owned(), column.clone())));
    for (metric, statistics) in &per_sample.metrics {
        columns.extend(statistics.clone().with_keys(metric));
    }
    columns.retain(|(_, values)| !values.is_empty());
    columns
}

/// Streams in blocks, since a million samples make hundreds of megabytes.
pub fn write_per_sample(analysis: &Analysis, file: &mut impl Write) -> Result<()> {
    let named = analysis.details.first().map(|detail| sample_columns(&detail.per_sample)).unwrap_or_default();
    let names = named.iter().map(|(name, _)| name.as_str());
    csv::Writer::from_writer(&mut *file)
        .write_record(["variant_id", "sample_id"].into_iter().chain(names).map(spreadsheet))?;
    for (row, detail) in analysis.summary.variants.iter().zip(&analysis.details) {
        let (variant, samples) = (spreadsheet(&row.variant_id), row.n_samples.unwrap_or(0));
        let starts: Vec<usize> = (0..samples).step_by(ROWS_PER_BLOCK).collect();
        for starts in starts.chunks(BLOCKS_AT_ONCE) {
            let blocks: Vec<Vec<u8>> = starts
                .par_iter()
                .map(|&start| {
                    block(&variant, &analysis.sample_ids, detail, start..samples.min(start + ROWS_PER_BLOCK))
                })
                .collect::<Result<_>>()?;
            blocks.iter().try_for_each(|block| file.write_all(block))?;
        }
    }
    Ok(())
}

fn block(
    variant: &str,
    sample_ids: &[Arc<str>],
    detail: &VariantDetail,
    samples: std::ops::Range<usize>,
) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let (mut record, mut digits, mut formatted) = (csv::ByteRecord::new(), Vec::new(), f64::NAN);
    let columns = sample_columns(&detail.per_sample);
    for sample in samples {
        record.clear();
        record.push_field(variant.as_bytes());
        record.push_field(
            sample_ids
                .get(detail.sample_keys[sample] as usize)
                .map_or_else(|| sample.to_string(), |id| spreadsheet(id))
                .as_bytes(),
        );
        for &value in columns.iter().filter_map(|(_, values)| values.get(sample)) {
            // With one repeat a sample's four statistics are one number, which is formatted once.
            if value != formatted {
                digits.clear();
                write_exact(&mut digits, value);
                formatted = value;
            }
            record.push_field(&digits);
        }
        writer.write_byte_record(&record)?;
    }
    Ok(writer.into_inner()?)
}
