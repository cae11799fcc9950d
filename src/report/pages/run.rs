//! The page of a sweep.

use super::{axis_words, environment_facts, findings, metric_words, subject};
use crate::analysis::ages::CameraFigures;
use crate::analysis::{Summary, VariantSummary};
use crate::report::page::{Column, Page, Table, shown};
use crate::run::{FRAME_AGE_MS, FRAME_INTERVAL_MS};
use crate::steps::{ColumnInfo, Field, PREFILL_WITHOUT_VISION_MS, Role, Unit};
use crate::text::number::{percent, plain, short};

pub const NAME: Column<'static, VariantSummary> = ("variant", &|row| Some(row.variant_id.clone()));

pub fn run_page(summary: &Summary) -> Page {
    let mut environment = environment_facts(summary);
    let facts = [
        ("Load time", summary.load_time_ms.map(|ms| format!("{} ms", short(ms)))),
        ("Time covered", summary.watched_s.map(|seconds| format!("{} s", plain(seconds)))),
        ("Peak host memory", summary.peak_host_memory_mb.map(|mb| format!("{} MiB", short(mb)))),
        ("First call", summary.cold_start_ms.map(|ms| format!("{} ms", short(ms)))),
        (
            "Confidence intervals",
            Some(format!(
                "95%, by the percentile bootstrap: {} resamples of the samples, seed {}. An interval is for this run; \
                 on a shared machine, another run may fall outside it.",
                summary.bootstrap.iterations, summary.bootstrap.seed
            )),
        ),
    ];
    environment.extend(facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    let mut tables = vec![latency(summary), prefill(summary), stages(summary), other_times(summary)];
    tables.extend(super::layers::table(summary));
    tables.push(super::inference_types::table(summary));
    tables.push(cameras(summary));
    tables.extend([deadline(summary), robot(summary), memory(summary), super::roofline::table(summary)]);
    Page {
        title: subject(summary.policy.as_ref()),
        verdict: Some(summary.verdict),
        headline: findings::headline(summary),
        next_line: super::inference_types::how_to_pass(summary),
        causes: summary.causes.clone(),
        notes: summary.notes.clone(),
        findings: findings::all(summary, findings::Extent::Full),
        brief: Some(Box::new(super::brief::page(summary))),
        warnings: summary.warnings.clone(),
        tables,
        environment,
    }
}

fn delta(summary: &Summary, row: &VariantSummary, metric: impl AsRef<str>) -> Option<String> {
    row.metric(metric).delta.as_ref().map(shown).filter(|_| row.variant_id != summary.reference_variant)
}

pub const POOLED_P95: Column<'static, VariantSummary> = ("p95", &|row| row.pooled_p95().as_ref().map(shown));

pub const MISSED: Column<'static, VariantSummary> = ("missed", &|row| {
    Some(format!("{}/{}", row.deadline_misses?, row.n_steps? + row.calls_never_started.unwrap_or(0)))
});

pub fn latency(summary: &Summary) -> Table {
    let against = format!("against {}", summary.reference_variant);
    // The median is over samples. Where that of all steps is another figure, a reader of the plots needs both.
    let departs = |row: &VariantSummary| {
        row.e2e_ms_pooled_p50
            .zip(row.median(Field::E2eMs))
            .is_some_and(|(pooled, median)| (pooled - median).abs() > 0.02 * median)
    };
    let shows_p50 = summary.variants.iter().any(departs);
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        ("L_input", &|row| row.input_tokens.map(plain)),
        ("median", &|row| row.median_estimate(Field::E2eMs).as_ref().map(shown)),
        (&against, &|row| delta(summary, row, Field::E2eMs)),
        ("p50 of all times", &|row| row.e2e_ms_pooled_p50.filter(|_| shows_p50).map(short)),
        POOLED_P95,
        ("p99", &|row| row.pooled_p99().as_ref().map(shown)),
        ("max", &|row| row.e2e_ms_max.map(short)),
        MISSED,
        ("verdict", &|row| Some(row.verdict.to_string())),
    ];
    Table {
        key: names(summary)
            .into_iter()
            .chain(findings::widened_intervals(summary))
            .collect::<Vec<_>>()
            .join(" "),
        ..Table::of(
            "End-to-end latency in ms [95% confidence interval for this run]",
            &summary.variants,
            columns,
        )
    }
}

/// What `L016` and `L_input` stand for.
fn names(summary: &Summary) -> Vec<String> {
    let Some(first) = summary.variants.first() else { return Vec::new() };
    let (id, mut sentences) = (&first.variant_id, Vec::new());
    if let Some(value) = first.axis_value.filter(|_| id.ends_with(|last: char| last.is_ascii_digit())) {
        sentences.push(format!("{id} is the variant with {} {}.", plain(value), axis_words(&summary.axis)));
    }
    if first.input_tokens.is_some() {
        sentences.push("L_input counts the prompt's tokens, with template and without images.".into());
    }
    sentences
}

fn prefill(summary: &Summary) -> Table {
    let (metric, against) =
        (summary.leading_prefill_metric(), format!("against {}", summary.reference_variant));
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        (metric_words(metric), &|row| row.median_estimate(metric).as_ref().map(shown)),
        (&against, &|row| delta(summary, row, metric)),
        ("all of prefill", &|row| {
            row.median_estimate(Field::PrefillMs)
                .as_ref()
                .map(shown)
                .filter(|_| metric == PREFILL_WITHOUT_VISION_MS)
        }),
        (&against, &|row| {
            delta(summary, row, Field::PrefillMs).filter(|_| metric == PREFILL_WITHOUT_VISION_MS)
        }),
    ];
    let table =
        Table::of("Prefill, median ms [95% confidence interval for this run]", &summary.variants, columns);
    Table { is_detail: summary.variants.len() == 1, ..table }
}

/// `shown` has a header for each column.
fn medians(title: &str, summary: &Summary, shown: &[(String, &ColumnInfo)]) -> Table {
    let cells: Vec<_> = shown
        .iter()
        .map(|(_, column)| move |row: &VariantSummary| row.median(&column.name).map(short))
        .collect();
    let columns =
        shown.iter().zip(&cells).map(|((header, _), cell)| -> Column<VariantSummary> { (header, cell) });
    Table::of(title, &summary.variants, &[NAME].into_iter().chain(columns).collect::<Vec<_>>())
}

fn labelled(column: &ColumnInfo) -> (String, &ColumnInfo) {
    (column.label().to_owned(), column)
}

/// Each stage is followed by what lies inside it, in brackets.
fn stages(summary: &Summary) -> Table {
    let mut shown = Vec::new();
    for stage in summary.columns.iter().filter(|column| column.is_stage_of_step()) {
        shown.push(labelled(stage));
        let inner = summary.columns.iter().filter(|column| column.is_inside(&stage.name));
        shown.extend(inner.map(|column| (format!("({})", column.label()), column)));
    }
    let is_felt = |rest: &&ColumnInfo| {
        summary.variants.iter().any(|row| row.median(&rest.name).is_some_and(|ms| ms != 0.0))
    };
    shown.extend(
        summary.columns.iter().filter(|column| column.role == Role::Rest).filter(is_felt).map(labelled),
    );
    medians("Stages, median ms", summary, &shown)
}

/// The terminal shows them only if some are the log's own.
fn other_times(summary: &Summary) -> Table {
    // Most ticks are not interrupted, so that median says nothing.
    let is_shown = |column: &&ColumnInfo| {
        column.role == Role::Measure
            && column.unit == Unit::Ms
            && ![FRAME_AGE_MS, FRAME_INTERVAL_MS].iter().any(|end| column.name.ends_with(end))
            && !summary.interruptions().any(|(kind, _)| kind.has_column(&column.name))
    };
    let times = || summary.columns.iter().filter(is_shown);
    let table = medians("Other times, median ms", summary, &times().map(labelled).collect::<Vec<_>>());
    Table { is_detail: times().all(|column| column.field().is_some()), ..table }
}

pub fn cameras(summary: &Summary) -> Table {
    let columns: &[Column<CameraFigures>] = &[
        ("camera", &|camera| Some(camera.name.clone())),
        ("new frames/s", &|camera| camera.frames_per_sec.map(short)),
        ("median age, ms", &|camera| Some(short(camera.frame_age_ms_median))),
        ("max age, ms", &|camera| Some(short(camera.frame_age_ms_max))),
        ("too old", &|camera| Some(format!("{}/{}", camera.stale_ticks, camera.ticks))),
    ];
    Table::of("The cameras' frames", &summary.cameras, columns)
}

fn memory(summary: &Summary) -> Table {
    let sizes = summary.columns.iter().filter(|column| column.unit == Unit::Mib);
    medians("Memory, median MiB", summary, &sizes.map(labelled).collect::<Vec<_>>()).detail()
}

fn deadline(summary: &Summary) -> Table {
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        ("samples", &|row| Some(row.n_samples?.to_string())),
        ("effective sample size", &|row| row.independent_steps.map(|steps| format!("{steps:.0}"))),
        ("p50 of all times, ms", &|row| row.e2e_ms_pooled_p50.map(short)),
        ("miss rate", &|row| row.miss_rate.map(percent)),
        ("most misses in a row", &|row| Some(row.longest_miss_run?.to_string())),
        ("why", &|row| Some(format!("{}: {}", row.verdict, row.verdict_reason))),
    ];
    Table::of("The deadline", &summary.variants, columns).detail()
}

fn robot(summary: &Summary) -> Table {
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        ("calls/s", &|row| row.calls_per_sec.filter(|_| !summary.paced).map(short)),
        ("actions/s", &|row| row.actions_per_sec.filter(|_| !summary.paced).map(short)),
        ("decoded tokens/s", &|row| row.median("decode_tokens_per_sec").map(short)),
        ("drafts accepted", &|row| {
            Some(percent(row.metric(Field::DraftAcceptance).over_samples.mean?.value))
        }),
        ("idle ticks", &|row| {
            row.queue.as_ref().map(|queue| format!("{}/{}", queue.idle_ticks, queue.ticks))
        }),
        ("action age, mean ms", &|row| row.queue.as_ref()?.action_age_ms_mean.map(short)),
        ("action age, max ms", &|row| row.queue.as_ref()?.action_age_ms_max.map(short)),
        ("pause, ms", &|row| row.pause_ms.map(short)),
        ("effective Hz", &|row| row.effective_hz.map(short)),
    ];
    Table::of("Rates, and the replayed action queue", &summary.variants, columns).detail()
}
