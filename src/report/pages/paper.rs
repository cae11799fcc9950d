//! Tables that can stand alone: a title says what ran, and a key how it was measured.

use vlaprof_engine::WeightsKind;
use vlaprof_verdict::stats::Estimate;

use super::comparison::{curve_tables, noise, ranking, stage_medians};
use super::run::{MISSED, NAME, POOLED_P95};
use super::{axis_words, findings, goal, metric_words, subject};
use crate::analysis::{Summary, VariantSummary};
use crate::compare::{ComparedRun, Comparison};
use crate::findings::Warning;
use crate::report::page::{Column, Table, shown};
use crate::steps::Field;
use crate::text::number::{counted, plain};

/// So many columns of intervals fit the narrow page of a plain article.
const MOST_RUNS_SIDE_BY_SIDE: usize = 3;

/// Each with the ending of its label.
pub fn run_for_a_paper(summary: &Summary) -> Vec<(String, Table)> {
    let (rows, metric) = (&summary.variants, summary.leading_prefill_metric());
    let has_axis =
        rows.len() > 1 && rows.is_sorted_by(|a, b| a.axis_value.is_some() && a.axis_value < b.axis_value);
    let axis = axis_words(&summary.axis);
    let place = |row: &VariantSummary| row.axis_value.map(plain);
    let columns: &[Column<VariantSummary>] = &[
        if has_axis { (&axis, &place) } else { NAME },
        (metric_words(metric), &|row| row.median_estimate(metric).as_ref().map(shown)),
        ("end to end", &|row| row.median_estimate(Field::E2eMs).as_ref().map(shown)),
        POOLED_P95,
        MISSED,
        ("verdict", &|row| Some(row.verdict.to_string())),
    ];
    let machine = summary
        .environment
        .as_ref()
        .map(|found| format!(" ({}, {})", found.cpu, counted(found.cpu_cores, "core")));
    let what_ran = subject(summary.policy.as_ref()) + &machine.unwrap_or_default();
    let title = format!("{what_ran}: latency in ms, against {}.", goal(&summary.control_loop));
    let sentences = [method(summary)]
        .into_iter()
        .chain(findings::widened_intervals(summary))
        .chain(super::slopes::sentence(summary));
    let key: Vec<String> = sentences.chain(warned(&summary.warnings)).collect();
    let latency = Table { key: key.join(" "), ..Table::of(title, rows, columns) };
    let mut stages = Table {
        title: format!("{what_ran}: the time of each stage in ms."),
        key: "Each is a median over the samples, so the stages need not add up to the whole. A name in parentheses is \
              a part of the stage before it."
            .into(),
        ..super::run::stages(summary)
    };
    // As words, the built-in stages' long names can take two lines, and the table fits the page.
    for header in stages.headers.iter_mut().filter(|name| Field::named(&format!("{name}_ms")).is_some()) {
        *header = header.replace('_', " ");
    }
    let stages = stages.has_figures().then(|| ("-stages".to_owned(), stages));
    [(String::new(), latency)].into_iter().chain(stages).collect()
}

fn method(summary: &Summary) -> String {
    let range = |count: fn(&VariantSummary) -> Option<usize>, noun: &str| {
        let counts = || summary.variants.iter().filter_map(count);
        let (fewest, most) = (counts().min()?, counts().max()?);
        Some(if fewest == most { counted(most, noun) } else { format!("{fewest} to {most} {noun}s") })
    };
    let sizes = range(|row| row.n_samples, "sample").zip(range(|row| row.n_steps, "measurement"));
    let samples =
        sizes.map_or("the samples".into(), |(samples, steps)| format!("{samples} ({steps}) in each row"));
    let mut text = format!("Medians are over {samples}");
    if summary.variants.iter().any(|row| row.e2e_ms_pooled_p95.is_some()) {
        text += ", and the p95 is over all measurements";
    }
    let has_interval = |estimate: Estimate| estimate.interval().is_some();
    if summary.bootstrap.iterations > 0
        && summary.variants.iter().any(|row| row.median_estimate(Field::E2eMs).is_some_and(has_interval))
    {
        text += &format!(
            ". Brackets show 95% confidence intervals for this run, for medians from {} bootstrap resamples of the samples (seed \
             {})",
            summary.bootstrap.iterations, summary.bootstrap.seed
        );
    }
    if summary.variants.iter().any(|row| row.pooled_p95().is_some_and(has_interval)) {
        text += " and for the p95 from order statistics";
    }
    text + "."
}

/// Lists the warnings in the caption, so that they stay with the figures.
fn warned(warnings: &[Warning]) -> Option<String> {
    let mut names: Vec<String> =
        warnings.iter().map(|warning| warning.code.to_string().replace('_', " ")).collect();
    names.sort();
    names.dedup();
    (!names.is_empty()).then(|| format!("Warnings: {}.", names.join(", ")))
}

/// Each with the ending of its label.
pub fn comparison_for_a_paper(comparison: &Comparison) -> Vec<(String, Table)> {
    let key = |method: &str| {
        let sentences = what_ran(comparison)
            .into_iter()
            .chain([method.to_owned()])
            .chain(noise(comparison))
            .chain(not_real(comparison));
        sentences.chain(warned(&comparison.warnings)).collect::<Vec<_>>().join(" ")
    };
    let ranked = ranking(&comparison.runs);
    let method = format!(
        "Medians and speed-ups are over samples. Brackets show 95% bootstrap confidence intervals. {}",
        ranked.key
    );
    let mut tables =
        vec![(String::new(), Table { title: "Set-ups compared.".into(), key: key(&method), ..ranked })];
    for (index, table) in
        comparison.curves.iter().flat_map(|curves| curve_tables(curves, MOST_RUNS_SIDE_BY_SIDE)).enumerate()
    {
        let method = format!(
            "{} Medians and slopes are over samples. Brackets show 95% bootstrap confidence intervals for this run. \
             The noise between runs widens only those of the differences.",
            table.key
        );
        let ending = if index == 0 { "-lengths".into() } else { format!("-lengths-{}", index + 1) };
        tables.push((ending, Table { key: key(&method), ..table }));
    }
    for (index, runs) in comparison.runs.chunks(MOST_RUNS_SIDE_BY_SIDE).enumerate() {
        let method =
            "Medians are over samples. Brackets show 95% bootstrap confidence intervals for this run.";
        let ending = if index == 0 { "-stages".into() } else { format!("-stages-{}", index + 1) };
        tables.push((ending, Table { key: key(method), ..stage_medians(runs) }));
    }
    tables
}

/// Where all runs have it in common.
fn what_ran(comparison: &Comparison) -> Vec<String> {
    let shared = |of: fn(&ComparedRun) -> Option<&String>| {
        let first = of(comparison.runs.first()?)?;
        comparison.runs.iter().all(|run| of(run) == Some(first)).then_some(first)
    };
    let model = shared(|run| run.model.as_ref()).map(|model| format!("The model is {model}."));
    let machine = shared(|run| run.machine.as_ref()).map(|machine| format!("The machine is {machine}."));
    model.into_iter().chain(machine).collect()
}

fn not_real(comparison: &Comparison) -> Option<String> {
    let is_seeded = comparison.runs.iter().any(|run| run.weights == Some(WeightsKind::Seeded));
    is_seeded.then(|| "Some or all runs have seeded random weights.".into())
}
