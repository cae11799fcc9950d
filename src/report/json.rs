//! The JSON documents that commands print and write.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantArray;
use vlaprof_engine::Stage;

use crate::act::Action;
use crate::analysis::Summary;
use crate::steps::Field;
use crate::text::number::as_whole;

/// Whole numbers are written without a point, so that a count reads as an integer in any language.
pub fn to_value(document: &impl Serialize) -> Result<Value> {
    fn tidy(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(tidy),
            Value::Object(keys) => keys.values_mut().for_each(tidy),
            _ if value.is_f64() => {
                *value = value.as_f64().and_then(as_whole).map_or_else(|| value.take(), Value::from)
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value(document)?;
    tidy(&mut value);
    Ok(value)
}

pub fn pretty(document: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&to_value(document)?)? + "\n")
}

pub fn check(summary: &Summary) -> Value {
    json!({
        "verdict": summary.verdict,
        "headline": super::run_page(summary).headline,
        "budget_ms": summary.budget_ms,
        "target_control_hz": summary.target_control_hz,
        "max_miss_rate": summary.max_miss_rate,
        "watched_s": summary.watched_s,
        "loop_hz": summary.loop_hz,
        "action_age_ms_mean": summary.action_age_ms_mean,
        "action_age_ms_max": summary.action_age_ms_max,
        "cameras": summary.cameras,
        "accepted": summary.accepted,
        "control_loop": summary.control_loop,
        "axis": summary.axis,
        "max_passing_length": summary.max_passing_length,
        "max_passing_value": summary.max_passing_value,
        "max_hz": summary.max_hz,
        "max_hz_is_of_calls_only": summary.max_hz_is_of_calls_only,
        "calls_only": summary.calls_only,
        "status": summary.status,
        "causes": summary.causes,
        "remedy": summary.remedy,
        "under_async": summary.under_async,
        "under_lerobot": summary.under_lerobot,
        "garbage_collection": summary.garbage_collection,
        "cpu_wait": summary.cpu_wait,
        "busy_processes": summary.busy_processes,
        "action_jumps": summary.action_jumps,
        "against_estimate": summary.against_estimate,
        "link": summary.link,
        "modelled_link": summary.modelled_link,
        "seeded_weights": summary.environment.as_ref().map(|environment| environment.seeded_weights),
        "notes": summary.notes,
        "warnings": summary.warnings,
        "cliffs": summary.cliffs,
        "slopes_between_cliffs": summary.slopes_between_cliffs,
        "variants": summary.variants,
    })
}

pub fn action(action: &Action) -> Value {
    let Action { policy, instruction, output } = action;
    let mut document = json!({
        "instruction": instruction,
        "input_ids": output.input_ids,
        "tokens": output.tokens,
        "text": output.text,
        "actions": output.actions,
        "policy": policy,
    });
    let is_shown = |field: &&Field| {
        output.readings[**field].is_some()
            || Stage::VARIANTS.iter().copied().any(|stage| Field::from(stage) == **field)
    };
    for &field in Field::ALL.iter().filter(is_shown) {
        document[field.name()] = output.readings[field].into();
    }
    for (name, ms) in &output.readings.named_stages_ms {
        document[name] = (*ms).into();
    }
    document["truncated"] = output.readings[Field::Truncated].map(|flag| flag > 0.0).into();
    document
}
