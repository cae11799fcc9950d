//! A step as one line of `samples.csv` and one of `outputs.jsonl`.

use std::io::Write;

use serde::Serialize;

use crate::schema::{Field, Output, Row};
use crate::text::escape::{csv_cell, excerpt};

const MAX_ERROR_CHARS: usize = 2000;

/// The text columns that follow `field` in the file.
fn texts_after(field: Field, row: &Row) -> Vec<(&'static str, String)> {
    match field {
        Field::Step => vec![
            ("phase", row.phase.name().into()),
            ("status", row.status.name().into()),
            ("error", csv_cell(&excerpt(&row.error, MAX_ERROR_CHARS))),
        ],
        Field::StartMs => {
            vec![("sample_id", csv_cell(&row.sample_id)), ("variant_id", csv_cell(&row.variant_id))]
        }
        _ => Vec::new(),
    }
}

pub fn header() -> String {
    let texts = |field: Field| texts_after(field, &Row::default()).into_iter().map(|(name, _)| name);
    let names: Vec<&str> =
        Field::ALL.iter().flat_map(|&field| std::iter::once(field.name()).chain(texts(field))).collect();
    names.join(",") + "\n"
}

pub fn write_sample(line: &mut Vec<u8>, row: &Row) -> std::io::Result<()> {
    for &field in Field::ALL {
        match row.readings[field] {
            Some(flag) if field == Field::Truncated => write!(line, "{}", flag != 0.0)?,
            Some(value) => crate::text::number::write_exact(line, value),
            None => {}
        }
        line.push(b',');
        for (_, text) in texts_after(field, row) {
            line.extend(text.bytes().chain([b',']));
        }
    }
    line.pop();
    line.push(b'\n');
    Ok(())
}

#[derive(Serialize)]
struct OutputLine<'a> {
    step: Option<u64>,
    phase: &'a str,
    sample_id: Option<u64>,
    variant_id: &'a str,
    repeat: Option<u64>,
    tokens: Option<&'a [u32]>,
    actions: Option<&'a [Vec<f64>]>,
}

/// `output` is absent for a failed step.
pub fn write_output(line: &mut Vec<u8>, row: &Row, output: Option<&Output>) -> std::io::Result<()> {
    let whole = |field: Field| row.readings[field].map(|value| value as u64);
    let record = OutputLine {
        step: whole(Field::Step),
        phase: row.phase.name(),
        sample_id: row.sample_id.parse().ok(),
        variant_id: &row.variant_id,
        repeat: whole(Field::Repeat),
        tokens: output.map(|output| &output.tokens[..]),
        actions: output.map(|output| &output.actions[..]),
    };
    serde_json::to_writer(&mut *line, &record)?;
    line.push(b'\n');
    Ok(())
}
