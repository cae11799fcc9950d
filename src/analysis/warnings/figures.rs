//! Warnings that show in the figures, or in how the run was made.

use vlaprof_verdict::stats::median;
use vlaprof_verdict::{Mode, Verdict};

use super::{Run, everywhere, machine};
use crate::analysis::VariantSummary;
use crate::analysis::groups::Variant;
use crate::analysis::server::asking_interval_ms;
use crate::findings::{Finding, Found, OutlierCause};
use crate::lerobot::obstacles;
use crate::run::CPU_WAIT;
use crate::steps::{ColumnInfo, Field, Phase, Steps};

pub fn find(run: &Run) -> Vec<Found> {
    let (rows, manifest) = (&run.summary.variants[..], run.timings.manifest.as_ref());
    let limit_note = manifest.and_then(|manifest| manifest.policy.prompt_limit_note.clone());
    let padding = padding(rows, limit_note.is_some());
    let mut all = Vec::from_iter(truncation(rows, limit_note.filter(|_| padding.is_none())));
    all.extend(everywhere([padding, unaccounted_time(rows)]));
    all.extend(stages_beyond_their_step(run));
    all.extend(everywhere([failed_steps(&run.timings.steps, rows), outliers(run), unpaired(rows)]));
    all.extend(short_chunks(run));
    all.extend(everywhere([too_light_a_load(run)]));
    if let Some(manifest) = manifest {
        all.extend(machine::find(manifest));
        all.extend(manifest.policy.doubts().into_iter().map(Found::from));
        all.extend(lerobots_obstacles(run));
    }
    all
}

fn truncation(rows: &[VariantSummary], limit_note: Option<String>) -> Option<Found> {
    let cut: Vec<usize> = (0..rows.len()).filter(|&variant| rows[variant].truncated == Some(true)).collect();
    let among_several = (rows.len() > 1).then(|| cut.iter().map(|&variant| rows[variant].name()).collect());
    (!cut.is_empty()).then(|| Finding::Truncation { among_several, limit_note }.in_variants(cut))
}

fn padding(rows: &[VariantSummary], is_by_design: bool) -> Option<Finding> {
    let whole: Vec<&VariantSummary> = rows.iter().filter(|row| row.truncated != Some(true)).collect();
    let length =
        |row: &VariantSummary| row.instruction_tokens.or(row.target_instruction_tokens).or(row.axis_value);
    let (first, last) = (whole.first()?, whole.last()?);
    let tokens = first.input_tokens?;
    let is_flat = length(first) != length(last) && whole.iter().all(|row| row.input_tokens == Some(tokens));
    is_flat.then_some(Finding::Padding { tokens, is_by_design })
}

/// How far the stages may be from their step, for the clock's own cost and a log's rounding.
fn tolerance_ms(wall_ms: f64) -> f64 {
    const SHARE_OF_THE_STEP: f64 = 0.05;
    const LEAST_MS: f64 = 0.5;
    (SHARE_OF_THE_STEP * wall_ms).max(LEAST_MS)
}

fn unaccounted_time(rows: &[VariantSummary]) -> Option<Finding> {
    let gaps =
        rows.iter().filter_map(|row| Some((row.median(Field::UnaccountedMs)?, row.median(Field::E2eMs)?)));
    let (gap_ms, latency_ms) = gaps.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
    (gap_ms.abs() > tolerance_ms(latency_ms)).then_some(Finding::UnaccountedTime { gap_ms, latency_ms })
}

/// Stages may overlap, but none can take longer than its call. If one does, the wall time cannot be trusted.
fn stages_beyond_their_step(run: &Run) -> Vec<Found> {
    let mut all = Vec::new();
    let steps = &run.timings.steps;
    for (index, variant) in run.observed.variants.iter().enumerate() {
        // A stage may run only in the slow steps, so it is compared with the steps that it ran in.
        let outlasts = |stage: &&ColumnInfo| {
            let stage_ms = steps.values(&stage.name);
            let excess_ms = |&row: &usize| {
                let wall_ms = steps.latency_ms(row)?;
                Some(stage_ms[row] - wall_ms - tolerance_ms(wall_ms))
            };
            median(variant.rows_in_time_order.iter().filter_map(excess_ms)).is_some_and(|ms| ms > 0.0)
        };
        if let Some(stage) = steps.columns().iter().filter(|column| column.is_stage_of_step()).find(outlasts)
        {
            all.push(Finding::StageBeyondItsCall { stage: stage.stem().into() }.in_variants(vec![index]));
        }
    }
    all
}

fn failed_steps(steps: &Steps, rows: &[VariantSummary]) -> Option<Finding> {
    let count = rows.iter().filter_map(|row| row.failed_steps).sum();
    let measured_errors = steps.errors.iter().filter(|(row, _)| steps.phase(*row) == Phase::Measure);
    let error = measured_errors.map(|(_, text)| text).min().cloned();
    (count > 0).then_some(Finding::FailedCalls { count, error })
}

fn outliers(run: &Run) -> Option<Finding> {
    let rows = || run.summary.variants.iter().filter(|row| row.outliers > Some(0));
    let cause = match run.summary.interruption_behind_misses() {
        Some((kind, _)) if kind.stage == CPU_WAIT.stage => Some(OutlierCause::CpuWait),
        Some(_) => Some(OutlierCause::GarbageCollection),
        None => run.has_a_regular_stall.then_some(OutlierCause::RegularStall),
    };
    Some(Finding::Outliers {
        count: rows().filter_map(|row| row.outliers).sum(),
        slowest_ms: rows().filter_map(|row| row.e2e_ms_max).reduce(f64::max)?,
        cause,
    })
}

fn unpaired(rows: &[VariantSummary]) -> Option<Finding> {
    rows.iter().any(|row| row.deltas_paired == Some(false)).then_some(Finding::Unpaired)
}

fn short_chunks(run: &Run) -> Vec<Found> {
    let control = &run.summary.control_loop;
    let Some(chunk) = control.chunk else { return Vec::new() };
    let mut short = Vec::new();
    for (index, variant) in run.observed.variants.iter().enumerate() {
        let counts = variant
            .rows_in_time_order
            .iter()
            .filter_map(|&row| run.timings.steps.get(Field::ActionRows, row));
        if let Some(fewest) = counts.reduce(f64::min).filter(|&fewest| fewest < f64::from(chunk)) {
            short.push((index, fewest as usize));
        }
    }
    let fewest = short.iter().map(|&(_, returned)| returned).min();
    let mut all = everywhere([fewest.map(|returned| Finding::UnmeasuredChunk { chunk, returned })]);
    // In step mode nothing rests on the chunk but the rate of actions.
    if control.mode != Mode::Step {
        for (index, returned) in short {
            all.push(Finding::ShortChunk { chunk, returned }.in_variants(vec![index]));
        }
    }
    all
}

/// A soak calls on one fixed schedule. A shared server that keeps up with it may not keep up with more frequent calls.
fn too_light_a_load(run: &Run) -> Option<Finding> {
    const LEAST_SHARE_OF_THE_INTERVAL: f64 = 0.95;
    let soak = run.timings.manifest.as_ref()?.soak?;
    let driven_ms = run.summary.control_loop.call_interval_ms();
    let asked_ms = asking_interval_ms(run.summary);
    let is_light = soak.shares_its_server && asked_ms < LEAST_SHARE_OF_THE_INTERVAL * driven_ms;
    is_light.then_some(Finding::LightLoad { asked_ms, driven_ms })
}

fn lerobots_obstacles(run: &Run) -> Vec<Found> {
    let Some(lerobot) = run.timings.lerobot() else { return Vec::new() };
    let (control, steps) = (&run.summary.control_loop, &run.timings.steps);
    let findings = obstacles::find(lerobot, control);
    let are_lerobots_times = findings.iter().all(|finding| finding.doubt().at_worst == Verdict::Fail);
    let mut all: Vec<Found> = findings.into_iter().map(Found::from).collect();
    // The time of a call that failed counts too, since it may have hung.
    let slowest_ms = |variant: &Variant| {
        variant.rows_in_time_order.iter().filter_map(|&row| steps.get(Field::E2eMs, row)).fold(0.0, f64::max)
    };
    let times_ms: Vec<f64> = run.observed.variants.iter().map(slowest_ms).collect();
    let too_slow =
        (0..times_ms.len()).filter(|&variant| obstacles::timeout(control, times_ms[variant]).is_some());
    let timeout = obstacles::timeout(control, times_ms.iter().copied().fold(0.0, f64::max));
    if are_lerobots_times {
        all.extend(timeout.map(|finding| finding.in_variants(too_slow.collect())));
    }
    all
}
