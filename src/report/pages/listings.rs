//! The pages of the smaller commands.

use vlaprof_engine::{ModelSize, Precision};

use super::subject;
use crate::act::Action;
use crate::findings::Finding;
use crate::report::page::{Column, Page, Table};
use crate::steps::Field;
use crate::text::number::{bytes, short};

pub fn action_page(action: &Action) -> Page {
    let output = &action.output;
    let times: Vec<(&str, f64)> = Field::ALL
        .iter()
        .filter(|field| field.is_duration())
        .filter_map(|&field| Some((field.name(), output.readings[field]?)))
        .chain(output.readings.named_stages_ms.iter().map(|(name, ms)| (name.as_str(), *ms)))
        .collect();
    let columns: &[Column<(&str, f64)>] =
        &[("part", &|(name, _)| Some((*name).to_owned())), ("ms", &|(_, ms)| Some(short(*ms)))];
    let mut lines = vec![
        format!("instruction: {}", action.instruction),
        format!("input_ids: {:?}", output.input_ids),
        format!("tokens: {:?}", output.tokens),
    ];
    lines.extend(output.text.as_ref().map(|text| format!("text: {text:?}")));
    lines.push(format!("actions:{}", if output.actions.is_empty() { " []" } else { "" }));
    lines.extend(output.actions.iter().map(|row| format!("  {row:.6?}")));
    Page {
        title: subject(Some(&action.policy)),
        notes: action.policy.notes.clone(),
        warnings: action.policy.doubts().iter().map(Finding::warning).collect(),
        tables: vec![Table::of(
            "One call without warm-up; `vlaprof run` measures the steady state",
            &times,
            columns,
        )],
        findings: lines,
        ..Page::default()
    }
}

pub fn models_page(sizes: &[ModelSize], device: &str, free_bytes: Option<u64>) -> Page {
    let needs = |precision: Precision| {
        move |size: &ModelSize| {
            let need = size.memory.iter().find(|need| need.precision == precision)?;
            Some(format!(
                "{}{}",
                bytes(need.needed_bytes),
                need.fits.map_or("", |fits| if fits { " yes" } else { "  no" })
            ))
        }
    };
    let columns: &[Column<ModelSize>] = &[
        ("model", &|size| Some(size.name.into())),
        ("parameters", &|size| Some(format!("{} M", short(size.parameters as f64 / 1e6)))),
        ("f32", &needs(Precision::F32)),
        ("f16, bf16", &needs(Precision::F16)),
        ("int8", &needs(Precision::Int8)),
        ("a call returns", &|size| Some(size.description.into())),
    ];
    Page {
        title: format!(
            "Presets, on {device} with {} free",
            free_bytes.map_or("an unknown amount".into(), bytes)
        ),
        tables: vec![Table::of("Memory needed, and whether it fits", sizes, columns)],
        findings: vec![
            "With --weights seeded a preset needs no download. \
             --model also takes a checkpoint folder or a hub id."
                .into(),
        ],
        ..Page::default()
    }
}
