//! The pages of the smaller commands.

use super::{overruled, subject, watched};
use crate::report::page::{Column, Page, Table};
use crate::schema::*;
use crate::text::number::{bytes, plain, short};

pub fn limit_page(found: &LimitReport) -> Page {
    let ([shortest, longest], goal) = (
        found.searched_lengths,
        format!("{} Hz ({} ms a call)", found.target_control_hz, plain(found.budget_ms)),
    );
    let beyond =
        found.shortest_not_passing().map_or(String::new(), |tokens| match found.min_failing_length {
            Some(failing) if failing == tokens => format!("; {tokens} fails"),
            Some(failing) => format!("; {tokens} is inconclusive, and {failing} fails"),
            None => format!("; {tokens} is inconclusive"),
        });
    let headline = match (found.outcome, found.max_passing_length, found.probes.first()) {
        (LimitOutcome::All, ..) => format!("All lengths from {shortest} to {longest} tokens hold {goal}."),
        (LimitOutcome::None, ..) => {
            format!("None of the lengths holds {goal}: even {shortest} tokens fails.")
        }
        (LimitOutcome::Found, Some(tokens), _) => {
            format!("The longest instruction shown to hold {goal} has {tokens} tokens{beyond}.")
        }
        (_, Some(tokens), _) => {
            format!("INCONCLUSIVE: {tokens} tokens holds {goal}, and nothing longer was measured.")
        }
        (_, _, Some(probe)) => {
            format!("INCONCLUSIVE for {goal}, even at {shortest} tokens: {}.", probe.verdict_reason)
        }
        _ => "INCONCLUSIVE: no probe was finished.".into(),
    };
    let longest_passing = found.probes.iter().find(|probe| Some(probe.length) == found.max_passing_length);
    let watched = longest_passing.and_then(|probe| probe.watched_s).map(watched).unwrap_or_default();
    let headline = headline + &watched + &overruled(&found.accepted);
    let stop = if found.stopped_early {
        ", and stopped before it was done; raise --max-steps or --time-limit to narrow it"
    } else {
        ""
    };
    let columns: &[Column<LimitProbe>] = &[
        ("tokens", &|probe| Some(probe.length.to_string())),
        ("median ms", &|probe| probe.e2e_ms_median.map(short)),
        ("p95 ms", &|probe| probe.e2e_ms_pooled_p95.map(short)),
        ("verdict", &|probe| Some(format!("{}: {}", probe.verdict.name(), probe.verdict_reason))),
    ];
    Page {
        title: subject(Some(&found.policy)),
        verdict: Some(found.verdict),
        headline,
        notes: found.policy.notes.clone(),
        findings: vec![format!(
            "The search used {} of its budget of {} steps{stop}. \
             It assumes that a longer instruction is never faster.",
            found.steps_used, found.max_steps
        )],
        warnings: found.warnings.clone(),
        tables: vec![Table::of("Probes, in order", &found.probes, columns)],
        environment: Vec::new(),
    }
}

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
        warnings: Vec::from_iter(action.policy.wrong_kernels_warning()),
        tables: vec![Table::of("One cold step; `vlaprof run` measures the steady state", &times, columns)],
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
        ("a step gives", &|size| Some(size.description.into())),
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
