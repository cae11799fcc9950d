//! A step as one line of `samples.csv` and one of `outputs.jsonl`.

use std::io;

use csv::ByteRecord;
use serde::Serialize;

use crate::policy::Output;
use crate::steps::{Field, Row};
use crate::text::escape::{excerpt, spreadsheet};
use crate::text::number::write_exact;

const MAX_ERROR_CHARS: usize = 2000;

/// The text columns that follow `field` in the file.
fn texts_after(field: Field, row: &Row) -> Vec<(&'static str, String)> {
    match field {
        Field::Step => vec![
            ("phase", row.phase.to_string()),
            ("status", row.status.to_string()),
            ("error", spreadsheet(&excerpt(&row.error, MAX_ERROR_CHARS))),
        ],
        Field::StartMs => {
            vec![("sample_id", spreadsheet(&row.sample_id)), ("variant_id", spreadsheet(&row.variant_id))]
        }
        _ => Vec::new(),
    }
}

/// A line is made whole in memory, so that one write stores it.
fn csv_line(record: &ByteRecord) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(1024).from_writer(Vec::new());
    writer.write_byte_record(record)?;
    writer.into_inner().map_err(|error| error.into_error())
}

/// `named_stages` follow the built-in columns.
pub fn header(named_stages: &[String]) -> io::Result<Vec<u8>> {
    let texts = |field: Field| texts_after(field, &Row::default()).into_iter().map(|(name, _)| name);
    let built_in = Field::ALL.iter().flat_map(|&field| std::iter::once(field.name()).chain(texts(field)));
    csv_line(&built_in.chain(named_stages.iter().map(String::as_str)).map(spreadsheet).collect())
}

pub fn sample(row: &Row, named_stages: &[String]) -> io::Result<Vec<u8>> {
    let (mut record, mut digits) = (ByteRecord::with_capacity(512, 64), Vec::new());
    for &field in Field::ALL {
        digits.clear();
        match row.readings[field] {
            Some(flag) if field == Field::Truncated => digits.extend((flag != 0.0).to_string().bytes()),
            Some(value) => write_exact(&mut digits, value),
            None => {}
        }
        record.push_field(&digits);
        texts_after(field, row).iter().for_each(|(_, text)| record.push_field(text.as_bytes()));
    }
    for name in named_stages {
        digits.clear();
        if let Some((_, ms)) = row.readings.named_stages_ms.iter().find(|(own, _)| own == name) {
            write_exact(&mut digits, *ms);
        }
        record.push_field(&digits);
    }
    csv_line(&record)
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
pub fn write_output(line: &mut Vec<u8>, row: &Row, output: Option<&Output>) -> io::Result<()> {
    let whole = |field: Field| row.readings[field].map(|value| value as u64);
    let record = OutputLine {
        step: whole(Field::Step),
        phase: row.phase.as_ref(),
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
