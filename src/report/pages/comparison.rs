//! The page of a comparison.

use super::soak::soak_headline;
use crate::report::page::{Column, Page, Table, with_interval};
use crate::schema::*;
use crate::text::number::{percent, short};

fn shown(estimate: &Estimate) -> String {
    with_interval(estimate.value, estimate.interval())
}

fn outcome_words(contrast: &Contrast) -> &'static str {
    match contrast.outcome {
        Outcome::Faster => "faster",
        Outcome::Slower => "slower",
        Outcome::NoDifferenceShown => "no difference shown",
        Outcome::TooFewSamples => "too few samples to tell",
    }
}

fn differs(run: &ComparedRun) -> bool {
    run.against
        .as_ref()
        .and_then(|against| against.agreement.as_ref())
        .is_some_and(|agreement| !agreement.agrees)
}

fn sentence(run: &ComparedRun) -> Option<String> {
    let (Against { baseline, overall, .. }, name) = (run.against.as_ref()?, &run.name);
    let (speedup, mut outputs) =
        (shown(&overall.speedup), String::from(if differs(run) { ", but ITS OUTPUTS DIFFER" } else { "" }));
    outputs.extend(
        (run.failed_steps > 0)
            .then(|| format!(", but {} OF ITS {} STEPS FAILED", run.failed_steps, run.n_steps)),
    );
    Some(match overall.outcome {
        Outcome::Faster | Outcome::Slower => format!(
            "{name} is {} than {baseline}, at {speedup} times its speed{outputs}.",
            outcome_words(overall)
        ),
        _ => format!(
            "{name} against {baseline}: {}, at {speedup} times its speed{outputs}.",
            outcome_words(overall)
        ),
    })
}

fn headline(comparison: &Comparison) -> String {
    if let Some(gate) = &comparison.gate {
        let outputs = if comparison.runs.iter().any(differs) { ", and THE OUTPUTS DIFFER" } else { "" };
        return format!("{}: {}{outputs}.", gate.verdict.name().to_uppercase(), gate.reason);
    }
    let contrasts = || comparison.runs.iter().filter_map(|run| Some((run, &run.against.as_ref()?.overall)));
    let shown_apart =
        contrasts().filter(|(_, contrast)| matches!(contrast.outcome, Outcome::Faster | Outcome::Slower));
    let best = shown_apart.max_by(|a, b| a.1.speedup.value.total_cmp(&b.1.speedup.value));
    match best.and_then(|(run, _)| sentence(run)) {
        Some(sentence) => sentence,
        None if contrasts().next().is_none() => {
            "Nothing to compare: fewer than two sweeps were measured.".into()
        }
        None if contrasts().any(|(_, contrast)| contrast.outcome == Outcome::TooFewSamples) => {
            "No difference shown: an interval needs 6 samples.".into()
        }
        None if comparison.runs.iter().any(differs) => {
            "No difference shown in speed, but THE OUTPUTS DIFFER.".into()
        }
        None => "No difference shown.".into(),
    }
}

/// How the intervals allow for the noise between runs.
fn noise(comparison: &Comparison) -> impl Iterator<Item = String> {
    let widest = |method: &str| {
        let all = comparison.runs.iter().filter_map(|run| run.against.as_ref());
        let margins =
            all.filter(|against| against.run_to_run_noise == method).map(|against| against.noise_margin);
        margins.reduce(f64::max).map(percent)
    };
    let in_rounds = widest("rounds").map(|margin| {
        format!("Where runs took turns, the intervals cover the spread between their rounds, up to {margin}.")
    });
    let single = widest("noise_floor").map(|margin| {
        format!(
            "Where runs did not take turns, the intervals are widened by up to {margin}: a noise floor of {} \
             (--noise-floor), and the wander of the runs' own speed.",
            percent(comparison.noise_floor)
        )
    });
    in_rounds.into_iter().chain(single)
}

pub fn comparison_page(comparison: &Comparison) -> Page {
    let (runs, headline) = (&comparison.runs, headline(comparison));
    let skipped =
        comparison.skipped.iter().map(|skipped| format!("{} was skipped: {}", skipped.name, skipped.reason));
    let soaks =
        comparison.soaks.iter().map(|soak| format!("{}: {}", soak.name, soak_headline(&soak.summary)));
    let sentences = runs.iter().filter_map(sentence).filter(|sentence| *sentence != headline);
    Page {
        title: format!(
            "Comparison of {}",
            runs.iter()
                .map(|run| run.name.as_str())
                .chain(comparison.soaks.iter().map(|soak| soak.name.as_str()))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        verdict: comparison.gate.as_ref().map(|gate| gate.verdict),
        notes: comparison.notes.clone(),
        findings: noise(comparison).chain(skipped).chain(soaks).chain(sentences).collect(),
        warnings: comparison.warnings.clone(),
        tables: vec![
            ranking(runs),
            stages(runs),
            throughput(runs),
            by_variant(runs),
            loading(runs),
            identity(runs),
        ],
        environment: Vec::new(),
        headline,
    }
}

const NAME: Column<'static, ComparedRun> = ("run", &|run| Some(run.name.clone()));

fn ranking(runs: &[ComparedRun]) -> Table {
    fn agreement(run: &ComparedRun) -> Option<&Agreement> {
        run.against.as_ref()?.agreement.as_ref()
    }
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("rank", &|run| Some(run.rank.to_string())),
        ("median ms", &|run| run.medians.get("e2e_ms").map(shown)),
        ("speed-up", &|run| Some(shown(&run.against.as_ref()?.overall.speedup))),
        ("against", &|run| Some(run.against.as_ref()?.baseline.clone())),
        ("outputs", &|run| Some(if agreement(run)?.agrees { "agree" } else { "DIFFER" }.into())),
        ("tokens equal", &|run| agreement(run)?.token_match_rate.map(percent)),
        ("action error", &|run| agreement(run)?.max_action_error.map(short)),
        ("failed steps", &|run| (run.failed_steps > 0).then(|| run.failed_steps.to_string())),
        ("weights", &|run| Some(if run.weights? == WeightsKind::Seeded { "seeded" } else { "real" }.into())),
        ("verdict", &|run| Some(run.verdict.name().into())),
    ];
    Table::of("Ranking; runs not shown to differ share a rank [95% interval]", runs, columns)
}

fn stages(runs: &[ComparedRun]) -> Table {
    let fields: Vec<Field> = Stage::ALL
        .map(Stage::field)
        .into_iter()
        .chain([Field::ServerMs, Field::TransportMs, Field::E2eMs])
        .collect();
    let cells: Vec<_> = runs
        .iter()
        .map(|run| {
            move |field: &Field| run.against.as_ref()?.overall.differences_ms.get(field.name()).map(shown)
        })
        .collect();
    let fields: Vec<Field> =
        fields.into_iter().filter(|field| cells.iter().any(|cell| cell(field).is_some())).collect();
    let name: Column<Field> = ("stage", &|field| Some(field.name().trim_end_matches("_ms").into()));
    let columns = runs.iter().zip(&cells).map(|(run, cell)| -> Column<Field> { (&run.name, cell) });
    Table::of(
        "Difference from the baseline, in ms",
        &fields,
        &[name].into_iter().chain(columns).collect::<Vec<_>>(),
    )
}

fn throughput(runs: &[ComparedRun]) -> Table {
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("mean ms", &|run| run.e2e_ms_mean.as_ref().map(shown)),
        ("p50 ms", &|run| run.e2e_ms_pooled_p50.as_ref().map(shown)),
        ("p95 ms", &|run| run.e2e_ms_pooled_p95.as_ref().map(shown)),
        ("calls/s", &|run| run.calls_per_sec.as_ref().map(shown)),
        ("steps", &|run| Some(run.n_steps.to_string())),
        ("failed", &|run| Some(run.failed_steps.to_string())),
    ];
    Table::of("All steps", runs, columns).detail()
}

fn by_variant(runs: &[ComparedRun]) -> Table {
    type Cell<'a> = (&'a ComparedRun, &'a VariantFigures);
    let rows: Vec<Cell> =
        runs.iter().flat_map(|run| run.variants.iter().map(move |variant| (run, variant))).collect();
    let median = |metric: &'static str| move |(_, variant): &Cell| variant.medians.get(metric).map(shown);
    let speedup = |(run, variant): &Cell| {
        let contrast = run
            .against
            .as_ref()?
            .variants
            .iter()
            .find(|contrast| contrast.variant_id.as_ref() == Some(&variant.variant_id))?;
        Some(shown(&contrast.speedup))
    };
    let columns: &[Column<Cell>] = &[
        ("run", &|(run, _)| Some(run.name.clone())),
        ("variant", &|(_, variant)| Some(variant.variant_id.clone())),
        ("step ms", &median("e2e_ms")),
        ("speed-up", &speedup),
        ("first token ms", &median("first_token_ms")),
        ("decoded tokens/s", &median("decode_tokens_per_sec")),
        ("largest token gap ms", &median("max_token_gap_ms")),
        ("drafts accepted", &median("draft_acceptance")),
        ("KV MiB", &median("kv_cache_mb")),
        ("KV transfer ms", &median("kv_transfer_ms")),
        ("transfer, % of prefill", &median("kv_transfer_percent_of_prefill")),
        ("verdict", &|(_, variant)| Some(variant.verdict.name().into())),
    ];
    Table::of("Medians by variant", &rows, columns).detail()
}

fn loading(runs: &[ComparedRun]) -> Table {
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("load ms", &|run| run.load_time_ms.as_ref().map(shown)),
        ("MiB before load", &|run| run.resident_memory?.before_load_mb.map(short)),
        ("MiB after load", &|run| run.resident_memory?.after_load_mb.map(short)),
        ("MiB after the run", &|run| run.resident_memory?.after_run_mb.map(short)),
        ("MiB after load, difference", &|run| run.against.as_ref()?.resident_difference_mb.map(short)),
    ];
    Table::of("Loading, and resident memory", runs, columns).detail()
}

fn identity(runs: &[ComparedRun]) -> Table {
    let columns: &[Column<ComparedRun>] = &[
        ("run", &|run| run.run_id.clone().or(Some(run.name.clone()))),
        ("model", &|run| run.model.clone()),
        ("backend", &|run| run.backend.clone()),
        ("device", &|run| run.device.clone()),
        ("precision", &|run| run.precision.clone()),
        ("host", &|run| run.host.clone()),
        ("hash of the outputs", &|run| Some(run.outputs_sha256.as_ref()?[..12].to_owned())),
    ];
    Table::of("Environment", runs, columns).detail()
}
