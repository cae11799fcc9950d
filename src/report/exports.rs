//! Results for other tools: Perfetto, CI servers and data frames.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use polars::prelude::{Column, DataFrame, ParquetWriter};
use serde_json::{Value, json};

use super::{cannot_write, create};
use crate::schema::*;
use crate::text::escape::markup;

/// Chrome trace events: a slice for each step, and inside it one for each stage, laid end to end.
pub fn write_trace(steps: &Steps, title: &str, path: &Path) -> Result<()> {
    let write = || {
        let mut file = BufWriter::new(create(path)?);
        let name = json!({"name": "process_name", "ph": "M", "pid": 1, "tid": 1, "args": {"name": title}});
        write!(file, "{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{name}")?;
        let starts_ms = (0..steps.len()).filter_map(|row| steps.get(Field::StartMs, row));
        let (origin_ms, mut end_ms) = (starts_ms.reduce(f64::min).unwrap_or(0.0), 0.0);
        for row in 0..steps.len() {
            let start_ms = steps.get(Field::StartMs, row).map_or(end_ms, |ms| ms - origin_ms);
            let wall_ms = steps.get(Field::E2eMs, row).unwrap_or(0.0);
            end_ms = start_ms + wall_ms;
            slices(steps, row, start_ms, wall_ms).iter().try_for_each(|slice| write!(file, ",\n{slice}"))?;
        }
        writeln!(file, "\n]}}")?;
        file.flush()
    };
    write().with_context(|| cannot_write(path))
}

fn slices(steps: &Steps, row: usize, start_ms: f64, wall_ms: f64) -> Vec<Value> {
    let slice = |name: &str, category: &str, at_ms: f64, ms: f64, details: Value| {
        let (ts, dur) = (1000.0 * at_ms, 1000.0 * ms);
        json!({
            "name": name, "cat": category, "ph": "X", "ts": ts, "dur": dur, "pid": 1, "tid": 1, "args": details
        })
    };
    let details = json!({
        "phase": steps.phases[row].name(),
        "status": steps.statuses[row].name(),
        "sample_id": steps.sample_id(row),
        "step": row,
    });
    let (mut slices, mut at_ms) =
        (vec![slice(steps.variant_id(row), "step", start_ms, wall_ms, details)], start_ms);
    for field in Stage::ALL.map(Stage::field).into_iter().chain([Field::EncodeMs, Field::RoundTripMs]) {
        // Rounding must not let a stage stick out of its step, which a viewer would drop.
        if let Some(ms) = steps.get(field, row).map(|ms| ms.min(start_ms + wall_ms - at_ms).max(0.0)) {
            slices.push(slice(field.name().trim_end_matches("_ms"), "stage", at_ms, ms, json!({})));
            at_ms += ms;
        }
    }
    slices
}

/// The steps, with the columns of `samples.csv`.
pub fn write_parquet(steps: &Steps, path: &Path) -> Result<()> {
    let rows = || 0..steps.len();
    let mut errors: Vec<Option<&str>> = vec![None; steps.len()];
    steps.errors.iter().for_each(|(row, text)| errors[*row] = Some(text));
    let mut columns = vec![
        Column::new("phase".into(), steps.phases.iter().map(|phase| phase.name()).collect::<Vec<_>>()),
        Column::new("status".into(), steps.statuses.iter().map(|status| status.name()).collect::<Vec<_>>()),
        Column::new("error".into(), errors),
        Column::new("variant_id".into(), rows().map(|row| steps.variant_id(row)).collect::<Vec<_>>()),
    ];
    columns.extend(steps.has_sample_ids().then(|| {
        Column::new("sample_id".into(), rows().map(|row| steps.sample_id(row)).collect::<Vec<_>>())
    }));
    columns.extend(Field::ALL.iter().map(|&field| match field {
        Field::Truncated => Column::new(
            field.name().into(),
            rows().map(|row| steps.get(field, row).map(|flag| flag > 0.0)).collect::<Vec<_>>(),
        ),
        _ => Column::new(field.name().into(), rows().map(|row| steps.get(field, row)).collect::<Vec<_>>()),
    }));
    let write =
        || anyhow::Ok(ParquetWriter::new(create(path)?).finish(&mut DataFrame::new(steps.len(), columns)?)?);
    write().map(drop).with_context(|| cannot_write(path))
}

/// A test case for each name, verdict and reason. Inconclusive is an error: a skip would look green.
pub fn write_junit(page: &super::Page, cases: &[(&str, Verdict, &str)], path: &Path) -> Result<()> {
    let count = |wanted: Verdict| cases.iter().filter(|(_, verdict, _)| *verdict == wanted).count();
    let counts = format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\"",
        cases.len(),
        count(Verdict::Fail),
        count(Verdict::Inconclusive)
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n<testsuite name=\"{}\" \
         {counts}>\n",
        markup(&page.title)
    );
    for (name, verdict, reason) in cases {
        let body = match verdict {
            Verdict::Pass => String::new(),
            Verdict::Fail => format!("<failure type=\"fail\" message=\"{}\"/>", markup(reason)),
            Verdict::Inconclusive => format!("<error type=\"inconclusive\" message=\"{}\"/>", markup(reason)),
        };
        xml += &format!("<testcase classname=\"vlaprof\" name=\"{}\">{body}</testcase>\n", markup(name));
    }
    let lines = [&page.headline]
        .into_iter()
        .chain(&page.notes)
        .chain(page.warnings.iter().map(|warning| &warning.message));
    super::write(
        path,
        format!(
            "{xml}<system-out>{}</system-out>\n</testsuite>\n</testsuites>\n",
            lines.map(|line| markup(line) + "\n").collect::<String>()
        ),
    )
}
