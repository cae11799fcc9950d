//! The tables of a comparison.

use vlaprof_engine::WeightsKind;

use crate::compare::agreement::Agreement;
use crate::compare::{ComparedRun, Estimates, VariantFigures};
use crate::measure::ResidentMemory;
use crate::report::page::{Column, Table, Topic, shown};
use crate::steps::{ColumnInfo, Field, Role};
use crate::text::number::{counted, percent, short};
use crate::text::variant_name;

pub fn all(runs: &[ComparedRun]) -> Vec<Table> {
    let compared: Vec<&ComparedRun> = runs.iter().filter(|run| run.against.is_some()).collect();
    let mut tables = vec![Table { is_never_cut: true, ..ranking(runs) }];
    if compared.len() <= MOST_RUNS_SIDE_BY_SIDE {
        tables.push(stages(runs, &compared));
    } else {
        tables.push(largest_changes(&compared));
        tables.extend(compared.chunks(MOST_RUNS_SIDE_BY_SIDE).map(|some| {
            let title = format!("Difference in each stage in ms, from {:.40} on", some[0].name);
            Table { title, ..stages(runs, some).detail() }
        }));
    }
    tables.push(kv_transfer(runs));
    tables.extend(details(runs));
    tables
}

pub fn details(runs: &[ComparedRun]) -> [Table; 4] {
    [throughput(runs), by_variant(runs), loading(runs), identity(runs)]
}

/// So many columns of intervals fit a terminal.
pub const MOST_RUNS_SIDE_BY_SIDE: usize = 4;

fn largest_changes(runs: &[&ComparedRun]) -> Table {
    let columns: &[Column<&ComparedRun>] = &[
        ("run", &|run| Some(run.name.clone())),
        ("end to end", &|run| {
            run.against.as_ref()?.overall.differences_ms.get(Field::E2eMs.name()).map(shown)
        }),
        ("stage that changed most", &|run| Some(run.stage_behind_difference()?.0.label().to_owned())),
        ("in that stage", &|run| Some(shown(&run.stage_behind_difference()?.1))),
    ];
    Table {
        is_never_cut: true,
        ..Table::of("Difference from the baseline, in ms", runs, columns).on(Topic::Stages)
    }
}

const NAME: Column<'static, ComparedRun> = ("run", &|run| Some(run.name.clone()));

fn agreement_word(agreement: &Agreement) -> &'static str {
    match (agreement.agrees, agreement.differs_much()) {
        (true, _) => "agree",
        (false, false) => "close",
        (false, true) => "DIFFER",
    }
}

pub fn ranking(runs: &[ComparedRun]) -> Table {
    fn agreement(run: &ComparedRun) -> Option<&Agreement> {
        run.against.as_ref()?.agreement.as_ref()
    }
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("control rate", &|run| Some(run.verdict.to_string())),
        ("median ms", &|run| run.median_ms().as_ref().map(shown)),
        ("speed-up", &|run| Some(shown(&run.against.as_ref()?.overall.speedup))),
        ("rank", &|run| Some(run.rank.to_string())),
        ("against", &|run| Some(run.against.as_ref()?.baseline.clone())),
        ("outputs", &|run| agreement(run).map(|found| agreement_word(found).into())),
        ("tokens equal", &|run| agreement(run)?.token_match_rate.map(percent)),
        ("error, of the range", &|run| agreement(run)?.action_error_share.map(percent)),
        ("failures", &|run| (run.failed_steps > 0).then(|| run.failed_steps.to_string())),
        ("weights", &|run| Some(if run.weights? == WeightsKind::Seeded { "seeded" } else { "real" }.into())),
    ];
    let title = "Ranking (equal ranks mean no clear difference) [95% confidence interval]";
    let mut key = "A median's interval is for this run.".to_owned();
    if runs.iter().any(|run| run.variants.len() > 1) {
        key += " It is averaged over the variants.";
    }
    if let Some(independent) = runs.iter().filter_map(|run| run.independent_samples).reduce(f64::min) {
        let worth = counted(independent.round().max(1.0) as usize, "independent sample");
        key += &format!(" Drift has widened some, and a run is worth as few as {worth}.");
    }
    Table { key, ..Table::of(title, runs, columns) }
}

fn stages(all: &[ComparedRun], runs: &[&ComparedRun]) -> Table {
    let title = "Difference from the baseline, in ms";
    by_stage(title, all, runs, |run| Some(&run.against.as_ref()?.overall.differences_ms))
}

pub fn stage_medians(runs: &[ComparedRun]) -> Table {
    by_stage("The time of each stage, in ms", runs, &runs.iter().collect::<Vec<_>>(), |run| {
        Some(&run.medians)
    })
}

/// A row for each stage of `all`, and a column for each of `runs`.
fn by_stage(
    title: &str,
    all: &[ComparedRun],
    runs: &[&ComparedRun],
    times: fn(&ComparedRun) -> Option<&Estimates>,
) -> Table {
    let mut parts: Vec<&ColumnInfo> = Vec::new();
    let is_shown = |column: &&ColumnInfo| {
        column.is_duration() && (column.role != Role::Measure || column.field().is_none())
    };
    for column in all.iter().flat_map(|run| &run.columns).filter(is_shown) {
        if parts.iter().all(|known| known.name != column.name) {
            parts.push(column);
        }
    }
    parts.sort_by_key(|part| part.role == Role::Total);
    let cells: Vec<_> =
        runs.iter().map(|run| move |part: &&ColumnInfo| times(run)?.get(&part.name).map(shown)).collect();
    let has_a_time = |part: &&ColumnInfo| {
        runs.iter()
            .filter_map(|run| times(run)?.get(&part.name))
            .any(|ms| ms.value != 0.0 || part.role != Role::Rest)
    };
    parts.retain(has_a_time);
    let name: Column<&ColumnInfo> = ("stage", &|part| Some(part.label().into()));
    let columns = runs.iter().zip(&cells).map(|(run, cell)| -> Column<&ColumnInfo> { (&run.name, cell) });
    Table::of(title, &parts, &[name].into_iter().chain(columns).collect::<Vec<_>>()).on(Topic::Stages)
}

fn throughput(runs: &[ComparedRun]) -> Table {
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("mean ms", &|run| run.e2e_ms_mean.as_ref().map(shown)),
        ("p95 ms", &|run| run.e2e_ms_pooled_p95.as_ref().map(shown)),
        ("calls/s", &|run| run.calls_per_sec.as_ref().map(shown)),
        ("count", &|run| Some(run.n_steps.to_string())),
        ("failed", &|run| Some(run.failed_steps.to_string())),
    ];
    Table::of("Latency and throughput over the whole run", runs, columns).detail()
}

type Cell<'a> = (&'a ComparedRun, &'a VariantFigures);

fn cells(runs: &[ComparedRun]) -> impl Iterator<Item = Cell<'_>> {
    runs.iter().flat_map(|run| run.variants.iter().map(move |variant| (run, variant)))
}

fn median(metric: &str) -> impl Fn(&Cell) -> Option<String> {
    move |(_, variant)| variant.medians.get(metric).map(shown)
}

fn kv_transfer(runs: &[ComparedRun]) -> Table {
    let rows: Vec<Cell> =
        cells(runs).filter(|(_, variant)| variant.medians.contains_key("kv_transfer_ms")).collect();
    let columns: &[Column<Cell>] = &[
        ("run", &|(run, _)| Some(run.name.clone())),
        ("variant", &|(_, variant)| Some(variant_name(&variant.variant_id))),
        ("transfer ms", &median("kv_transfer_ms")),
        ("% of prefill", &median("kv_transfer_percent_of_prefill")),
        ("KV cache MiB", &median("kv_cache_mb")),
    ];
    Table::of("The transfer of the KV cache to the decoding device", &rows, columns).on(Topic::Stages)
}

fn by_variant(runs: &[ComparedRun]) -> Table {
    let rows: Vec<Cell> = cells(runs).collect();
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
        ("variant", &|(_, variant)| Some(variant_name(&variant.variant_id))),
        ("latency ms", &median("e2e_ms")),
        ("speed-up", &speedup),
        ("first token ms", &median("first_token_ms")),
        ("decoded tokens/s", &median("decode_tokens_per_sec")),
        ("largest token gap ms", &median("max_token_gap_ms")),
        ("drafts accepted", &median("draft_acceptance")),
        ("KV MiB", &median("kv_cache_mb")),
        ("control rate", &|(_, variant)| Some(variant.verdict.to_string())),
    ];
    Table::of("Medians by variant", &rows, columns).detail()
}

fn loading(runs: &[ComparedRun]) -> Table {
    let resident = |run: &ComparedRun, key: &str, once: fn(ResidentMemory) -> Option<f64>| {
        run.resident_memory_over_rounds.get(key).map(shown).or_else(|| once(run.resident_memory?).map(short))
    };
    let columns: &[Column<ComparedRun>] = &[
        NAME,
        ("load ms", &|run| run.load_time_ms.as_ref().map(shown)),
        ("MiB before load", &|run| resident(run, "before_load_mb", |memory| memory.before_load_mb)),
        ("MiB after load", &|run| resident(run, "after_load_mb", |memory| memory.after_load_mb)),
        ("MiB after the run", &|run| resident(run, "after_run_mb", |memory| memory.after_run_mb)),
        ("MiB after load, difference", &|run| run.against.as_ref()?.resident_difference_mb.map(short)),
    ];
    Table::of("Loading, and resident memory", runs, columns).on(Topic::Memory).detail()
}

fn identity(runs: &[ComparedRun]) -> Table {
    let columns: &[Column<ComparedRun>] = &[
        ("run", &|run| run.run_id.clone().or(Some(run.name.clone()))),
        ("model", &|run| run.model.clone()),
        ("backend", &|run| run.backend.clone()),
        ("device", &|run| run.device.clone()),
        ("precision", &|run| run.precision.clone()),
        ("arithmetic", &|run| Some(run.arithmetic?.to_string())),
        ("machine", &|run| run.machine.clone()),
        ("host", &|run| run.host.clone()),
        ("hash of the outputs", &|run| Some(run.outputs_sha256.as_ref()?[..12].to_owned())),
    ];
    Table::of("What each run used", runs, columns).on(Topic::Method).detail()
}
