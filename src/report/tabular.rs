//! `summary.csv` and `per_sample.csv`. An empty cell is a figure that was not measured.

use std::io::Write;

use anyhow::Result;
use rayon::prelude::*;
use serde_json::{Map, Value};

use crate::schema::{Analysis, Summary, VariantDetail};
use crate::text::escape::csv_cell;
use crate::text::number::write_exact;

const ROWS_PER_BLOCK: usize = 4096;
const BLOCKS_AT_ONCE: usize = 8;

/// A row for each variant, with its plain figures and the queue's.
pub fn summary_csv(summary: &Summary) -> Result<String> {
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
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => csv_cell(text),
        Some(other) => csv_cell(&other.to_string()),
    };
    let header = columns.iter().map(|key| csv_cell(key)).collect::<Vec<_>>().join(",");
    let lines =
        rows.iter().map(|row| columns.iter().map(|key| cell(row.get(*key))).collect::<Vec<_>>().join(","));
    Ok(std::iter::once(header).chain(lines).map(|line| line + "\n").collect())
}

/// Streams in blocks, since a million samples make hundreds of megabytes. Columns that nothing measured are
/// left out.
pub fn write_per_sample(analysis: &Analysis, file: &mut impl Write) -> std::io::Result<()> {
    let named = analysis.details.iter().take(1).flat_map(|detail| &detail.per_sample);
    let names: Vec<&str> =
        named.filter(|(_, values)| !values.is_empty()).map(|(name, _)| name.as_str()).collect();
    writeln!(file, "variant_id,sample_id,{}", names.join(","))?;
    for (row, detail) in analysis.summary.variants.iter().zip(&analysis.details) {
        let (variant, samples) = (csv_cell(&row.variant_id), row.n_samples.unwrap_or(0));
        let starts: Vec<usize> = (0..samples).step_by(ROWS_PER_BLOCK).collect();
        for starts in starts.chunks(BLOCKS_AT_ONCE) {
            let blocks: Vec<Vec<u8>> = starts
                .par_iter()
                .map(|&start| block(&variant, detail, start..samples.min(start + ROWS_PER_BLOCK)))
                .collect();
            blocks.iter().try_for_each(|block| file.write_all(block))?;
        }
    }
    Ok(())
}

fn block(variant: &str, detail: &VariantDetail, samples: std::ops::Range<usize>) -> Vec<u8> {
    let mut text = Vec::new();
    for sample in samples {
        text.extend(variant.bytes().chain([b',']));
        text.extend(
            detail.sample_ids.get(sample).map_or_else(|| sample.to_string(), |id| csv_cell(id)).bytes(),
        );
        let mut previous = (f64::NAN, 0..0);
        for value in detail.per_sample.iter().filter_map(|(_, values)| values.get(sample)) {
            text.push(b',');
            let start = text.len();
            // With one repeat a sample's four statistics are one number, which is formatted once.
            if *value == previous.0 {
                text.extend_from_within(previous.1)
            } else {
                write_exact(&mut text, *value)
            }
            previous = (*value, start..text.len());
        }
        text.push(b'\n');
    }
    text
}
