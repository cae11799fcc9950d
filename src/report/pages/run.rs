//! The page of a sweep.

use vlaprof_verdict::Verdict;

use super::{budget_words, environment_facts, findings, metric_words, overruled, rate_words, subject};
use crate::analysis::ages::CameraFigures;
use crate::analysis::{Summary, VariantSummary};
use crate::report::page::{Column, KeyFigure, Overview, Page, Table, Topic, capitalised, shown};
use crate::run::{FRAME_AGE_MS, FRAME_INTERVAL_MS};
use crate::steps::{ColumnInfo, Field, PREFILL_WITHOUT_VISION_MS, Role, Unit};
use crate::text::number::{percent, plain, short};
use crate::text::variant_name;

pub const NAME: Column<'static, VariantSummary> = ("variant", &|row| Some(row.name()));

pub fn run_page(summary: &Summary) -> Page {
    let mut environment = environment_facts(summary.environment.as_ref(), summary.policy.as_ref());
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
    let mut tables = vec![
        latency(summary),
        super::slopes::table(summary),
        prefill(summary),
        stages(summary),
        other_times(summary),
    ];
    tables.extend(super::layers::table(summary));
    tables.push(super::inference_types::table(summary));
    tables.push(cameras(summary));
    tables.extend([deadline(summary), robot(summary), memory(summary), super::roofline::table(summary)]);
    let page = Page {
        overview: overview(summary),
        // A modelled link is added by the command that wrote the report.
        command: summary.command.clone().filter(|_| summary.modelled_link.is_none()),
        title: match (&summary.policy, &summary.log_name) {
            (None, Some(name)) if name != "-" => format!("Timings from {name}"),
            (policy, _) => subject(policy.as_ref()),
        },
        verdict: Some(summary.verdict),
        headline: findings::headline(summary),
        next_line: super::inference_types::how_to_pass(summary),
        causes: summary.causes.clone(),
        notes: summary.notes.clone(),
        findings: findings::all(summary, findings::Extent::Full),
        warnings: summary.warnings.clone(),
        tables,
        environment,
        ..Page::default()
    };
    Page { brief: Some(Box::new(super::brief::page(summary, &page))), ..page }
}

fn overview(summary: &Summary) -> Overview {
    let figures = |row: &VariantSummary| {
        let place = summary.place_of(&row.variant_id);
        let counts = MISSED.1(row).map(|counts| format!("{}, with ", counts.replace('/', " of ")));
        let mut allowed = format!("{}{} allowed", counts.unwrap_or_default(), percent(summary.max_miss_rate));
        if let Some(count @ 1..) = row.calls_never_started {
            allowed += &format!("; {count} never started");
        }
        vec![
            KeyFigure::estimated_time(format!("Median{place}"), row.median_estimate(Field::E2eMs)),
            KeyFigure::estimated_time(format!("p95{place}"), row.pooled_p95()),
            KeyFigure::budget(
                Some(summary.budget_ms),
                format!("for {}", budget_words(&summary.control_loop)),
            ),
            KeyFigure::new(format!("Missed{place}"), row.miss_rate.map(percent), allowed),
        ]
    };
    let next = match summary.verdict {
        Verdict::Pass => findings::highest_rate(summary),
        _ => Some(format!("Next: {}", super::brief::next_action(summary))),
    };
    let largest_stage = super::brief::where_the_time_goes(summary);
    let mut sentences: Vec<String> = match summary.verdict {
        Verdict::Pass => next.into_iter().collect(),
        _ if summary.causes.is_empty() => largest_stage.into_iter().chain(next).collect(),
        Verdict::Inconclusive => next.into_iter().collect(),
        Verdict::Fail => summary.tune_command.as_ref().and(next).into_iter().collect(),
    };
    sentences.splice(0..0, findings::under_async(summary).filter(|_| summary.verdict == Verdict::Fail));
    Overview {
        created_utc: summary.created_utc.clone(),
        answer: capitalised(&findings::answer(summary, &rate_words(&summary.control_loop))),
        evidence: Some(findings::evidence(summary) + &overruled(&summary.accepted)),
        figures: summary.deciding_variant().map(figures).unwrap_or_default(),
        advice: Some(sentences.join(" ")).filter(|advice| !advice.is_empty()),
        context: summary.environment.as_ref().filter(|own| own.gpu.is_none()).map(|own| own.cpu.clone()),
    }
}

fn against(summary: &Summary) -> String {
    format!("against {}", variant_name(&summary.reference_variant))
}

fn delta(summary: &Summary, row: &VariantSummary, metric: impl AsRef<str>) -> Option<String> {
    row.metric(metric).delta.as_ref().map(shown).filter(|_| row.variant_id != summary.reference_variant)
}

pub const POOLED_P95: Column<'static, VariantSummary> = ("p95", &|row| row.pooled_p95().as_ref().map(shown));

pub const MISSED: Column<'static, VariantSummary> = ("missed", &|row| {
    Some(format!("{}/{}", row.deadline_misses?, row.n_steps? + row.calls_never_started.unwrap_or(0)))
});

pub fn latency(summary: &Summary) -> Table {
    let against = against(summary);
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        ("verdict", &|row| Some(row.verdict.to_string())),
        ("median", &|row| row.median_estimate(Field::E2eMs).as_ref().map(shown)),
        POOLED_P95,
        MISSED,
        ("p99", &|row| row.pooled_p99().as_ref().map(shown)),
        ("max", &|row| row.e2e_ms_max.map(short)),
        (&against, &|row| delta(summary, row, Field::E2eMs)),
        ("prompt tokens", &|row| row.input_tokens.map(plain)),
    ];
    let has_prompts = summary.variants.iter().any(|row| row.input_tokens.is_some());
    let on_prompts =
        has_prompts.then(|| "The prompt is the instruction with its template, and without images.".into());
    let has_lost_calls = summary.variants.iter().any(|row| row.calls_never_started > Some(0));
    let on_misses = has_lost_calls.then(|| {
        "The misses include the calls that were due during a slow one, and so never started.".into()
    });
    let key: Vec<String> =
        on_misses.into_iter().chain(on_prompts).chain(findings::widened_intervals(summary)).collect();
    let title = "End-to-end latency in ms [95% confidence interval for this run]";
    Table { key: key.join(" "), ..Table::of(title, &summary.variants, columns) }
}

fn prefill(summary: &Summary) -> Table {
    let (metric, against) = (summary.leading_prefill_metric(), against(summary));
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
    table.on(Topic::Stages).detail()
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
pub fn stages(summary: &Summary) -> Table {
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
    medians("Stages, median ms", summary, &shown).on(Topic::Stages)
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
    Table { is_detail: times().all(|column| column.field().is_some()), ..table.on(Topic::Stages) }
}

pub fn cameras(summary: &Summary) -> Table {
    let columns: &[Column<CameraFigures>] = &[
        ("camera", &|camera| Some(camera.name.clone())),
        ("new frames/s", &|camera| camera.frames_per_sec.map(short)),
        ("median age, ms", &|camera| Some(short(camera.frame_age_ms_median))),
        ("max age, ms", &|camera| Some(short(camera.frame_age_ms_max))),
        ("too old", &|camera| Some(format!("{}/{}", camera.stale_ticks, camera.ticks))),
    ];
    Table::of("The cameras' frames", &summary.cameras, columns).on(Topic::Robot)
}

fn memory(summary: &Summary) -> Table {
    let sizes = summary.columns.iter().filter(|column| column.unit == Unit::Mib);
    medians("Memory, median MiB", summary, &sizes.map(labelled).collect::<Vec<_>>())
        .on(Topic::Memory)
        .detail()
}

fn deadline(summary: &Summary) -> Table {
    let columns: &[Column<VariantSummary>] = &[
        NAME,
        ("samples", &|row| Some(row.n_samples?.to_string())),
        ("effective number of calls", &|row| row.independent_steps.map(|steps| format!("{steps:.0}"))),
        ("miss rate", &|row| row.miss_rate.map(percent)),
        ("most misses in a row", &|row| Some(row.longest_miss_run?.to_string())),
        ("why", &|row| Some(format!("{}: {}", row.verdict, row.verdict_reason))),
    ];
    Table::of("The deadline", &summary.variants, columns).on(Topic::Tail).detail()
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
    Table::of("Rates, and the replayed action queue", &summary.variants, columns).on(Topic::Robot).detail()
}
