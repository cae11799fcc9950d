//! A trace for Perfetto.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::policy::{LayerPass, LayerTime};
use crate::report::files::Export;
use crate::report::ownership::TRACE;
use crate::steps::{Field, Steps};

/// Chrome trace events: a slice for each step, and inside it one for each stage, laid end to end.
pub fn trace<'a>(steps: &'a Steps, layers: Option<&'a LayerPass>, title: &'a str, path: &Path) -> Export<'a> {
    let write = move |file: &mut (dyn Write + Send)| {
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
        let of_layers = layers.map(|pass| layer_slices(pass, end_ms)).unwrap_or_default();
        of_layers.iter().try_for_each(|slice| write!(file, ",\n{slice}"))?;
        Ok(writeln!(file, "\n]}}")?)
    };
    Export { path: path.into(), form: TRACE, content: Box::new(write) }
}

fn slice(name: &str, category: &str, at_ms: f64, ms: f64, details: Value) -> Value {
    let (ts, dur) = (1000.0 * at_ms, 1000.0 * ms);
    json!({"name": name, "cat": category, "ph": "X", "ts": ts, "dur": dur, "pid": 1, "tid": 1, "args": details})
}

/// The pass after the last step: its stages, their modules, and each one's operations with all their calls as one.
fn layer_slices(pass: &LayerPass, start_ms: f64) -> Vec<Value> {
    // In whole microseconds, so that rounding lets no slice stick out of its parent.
    let length_us = |rows: &[LayerTime]| rows.iter().map(|row| (1000.0 * row.ms).round()).sum::<f64>();
    let span = |name: &str, category: &str, at_us: f64, rows: &[LayerTime], details: Value| {
        let mut event = slice(name, category, 0.0, 0.0, details);
        (event["ts"], event["dur"]) = (at_us.into(), length_us(rows).into());
        event
    };
    let mut at_us = (1000.0 * start_ms).ceil() + 1.0;
    let mut slices =
        vec![span(&format!("layers of {}", pass.variant_id), "layers", at_us, &pass.rows, json!({}))];
    for stage in pass.rows.chunk_by(|a, b| a.stage == b.stage) {
        slices.push(span(&stage[0].stage, "layers stage", at_us, stage, json!({})));
        let mut by_module = stage.to_vec();
        by_module.sort_by_key(|row| stage.iter().position(|first| first.module == row.module));
        for module in by_module.chunk_by(|a, b| a.module == b.module) {
            let name = if module[0].module.is_empty() { "no module" } else { &module[0].module };
            slices.push(span(name, "module", at_us, module, json!({})));
            for operation in module.chunks(1) {
                let LayerTime { operation: name, calls, .. } = &operation[0];
                slices.push(span(name, "operation", at_us, operation, json!({"calls": calls})));
                at_us += length_us(operation);
            }
        }
    }
    slices
}

fn slices(steps: &Steps, row: usize, start_ms: f64, wall_ms: f64) -> Vec<Value> {
    let details = json!({
        "phase": steps.phase(row).as_ref(),
        "status": steps.status(row).as_ref(),
        "sample_id": steps.sample_id(row),
        "step": row,
    });
    let (mut slices, mut at_ms) =
        (vec![slice(steps.variant_id(row), "step", start_ms, wall_ms, details)], start_ms);
    for stage in steps.columns().iter().filter(|column| column.is_stage_of_step()) {
        let measured_ms = steps.values(&stage.name)[row];
        if !measured_ms.is_nan() {
            // Rounding must not let a stage stick out of its step, which a viewer would drop.
            let ms = measured_ms.min(start_ms + wall_ms - at_ms).max(0.0);
            slices.push(slice(stage.label(), "stage", at_ms, ms, json!({})));
            at_ms += ms;
        }
    }
    slices
}
