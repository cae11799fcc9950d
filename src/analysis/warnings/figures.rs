//! Warnings that show in the figures, or in how the run was made.

use super::{Found, Run, machine};
use crate::analysis::VariantSummary;
use crate::analysis::server::asking_interval_ms;
use crate::findings::{Doubt, WarningCode};
use crate::judge::Mode;
use crate::stats::median;
use crate::steps::{ColumnInfo, Field, Phase, Steps};
use crate::text::escape::excerpt;
use crate::text::number::{counted, plain, short};

pub fn find(run: &Run, found: &mut Found) {
    let (rows, manifest) = (&run.summary.variants[..], run.timings.manifest.as_ref());
    truncation(rows, found);
    found.warn(WarningCode::Padding, padding(rows));
    found.warn(WarningCode::UnaccountedTime, unaccounted_time(rows));
    doubt_stages_beyond_their_step(run, found);
    found.warn(WarningCode::FailedSteps, failed_steps(&run.timings.steps, rows));
    found.warn(WarningCode::Outliers, outliers(rows));
    found.warn(WarningCode::Unpaired, unpaired(rows));
    chunk_mismatch(run, found);
    too_light_a_load(run, found);
    machine::find(manifest, found);
    for (warning, doubt) in manifest.iter().flat_map(|manifest| manifest.policy.doubts()) {
        found.warnings.push(warning);
        found.doubt_all(doubt.code, &doubt.reason);
    }
}

fn truncation(rows: &[VariantSummary], found: &mut Found) {
    let mut cut = Vec::new();
    for (variant, row) in rows.iter().enumerate().filter(|(_, row)| row.truncated == Some(true)) {
        found.doubt(variant, WarningCode::Truncation, "the policy cut these instructions short");
        cut.push(row.variant_id.as_str());
    }
    if !cut.is_empty() {
        let message = match rows {
            [_] => "The policy truncated the instructions.".into(),
            _ => format!(
                "The policy truncated the instructions of {}; they are left out of the fits.",
                excerpt(&cut.join(", "), 200)
            ),
        };
        found.warn(WarningCode::Truncation, Some(message));
    }
}

fn padding(rows: &[VariantSummary]) -> Option<String> {
    let whole: Vec<&VariantSummary> = rows.iter().filter(|row| row.truncated != Some(true)).collect();
    let length =
        |row: &VariantSummary| row.instruction_tokens.or(row.target_instruction_tokens).or(row.axis_value);
    let (first, last) = (whole.first()?, whole.last()?);
    let padded_tokens = first.input_tokens?;
    (length(first) != length(last) && whole.iter().all(|row| row.input_tokens == first.input_tokens)).then(
        || {
            let tokens = plain(padded_tokens);
            format!(
                "The curve is flat because every prompt is padded to {tokens} tokens, so there is no slope per token."
            )
        },
    )
}

/// How far the stages may be from their step, for the clock's own cost and a log's rounding.
fn tolerance_ms(wall_ms: f64) -> f64 {
    const SHARE_OF_THE_STEP: f64 = 0.05;
    const LEAST_MS: f64 = 0.5;
    (SHARE_OF_THE_STEP * wall_ms).max(LEAST_MS)
}

fn unaccounted_time(rows: &[VariantSummary]) -> Option<String> {
    let gaps =
        rows.iter().filter_map(|row| Some((row.median(Field::UnaccountedMs)?, row.median(Field::E2eMs)?)));
    let (gap_ms, wall_ms) = gaps.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
    let (gap, wall) = (short(gap_ms.abs()), short(wall_ms));
    (gap_ms.abs() > tolerance_ms(wall_ms)).then(|| if gap_ms > 0.0 {
            format!("{gap} ms of the {wall} ms latency are not in any stage. The verdict uses the whole {wall} ms.")
        } else {format!(
            "The stages add up to {gap} ms more than the latency of {wall} ms, so they overlap or a unit is wrong."
        )})
}

/// Stages may overlap, but none can take longer than its call. If one does, the wall time cannot be trusted.
fn doubt_stages_beyond_their_step(run: &Run, found: &mut Found) {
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
            let reason = format!("{} takes longer than the whole call or tick", stage.stem());
            found.doubt(index, WarningCode::UnaccountedTime, reason);
        }
    }
}

fn failed_steps(steps: &Steps, rows: &[VariantSummary]) -> Option<String> {
    let failed =
        Some(rows.iter().filter_map(|row| row.failed_steps).sum::<usize>()).filter(|&failed| failed > 0)?;
    let measured_errors = steps.errors.iter().filter(|(row, _)| steps.phase(*row) == Phase::Measure);
    let example = measured_errors
        .map(|(_, text)| text)
        .min()
        .map(|text| format!(" One error was: {}.", excerpt(text, 400).trim_end_matches('.')));
    let (failed, example) = (counted(failed, "failure"), example.unwrap_or_default());
    Some(format!(
        "The run had {failed}. Each counts as a miss, and is left out of the latency figures.{example}"
    ))
}

fn outliers(rows: &[VariantSummary]) -> Option<String> {
    let count: usize = rows.iter().filter_map(|row| row.outliers).sum();
    let slowest_ms = rows
        .iter()
        .filter(|row| row.outliers.is_some_and(|count| count > 0))
        .filter_map(|row| row.e2e_ms_max)
        .reduce(f64::max)?;
    let (count, slowest) = (counted(count, "outlier"), short(slowest_ms));
    Some(format!(
        "The run had {count}, far slower than the rest and up to {slowest} ms. Outliers stay in the figures, because \
         each one delays a control loop."
    ))
}

fn unpaired(rows: &[VariantSummary]) -> Option<String> {
    let is_unpaired = rows.iter().any(|row| row.deltas_paired == Some(false));
    is_unpaired
        .then(|| "The variants share no sample_id, so their samples cannot be paired. The differences are between medians.".into())
}

fn chunk_mismatch(run: &Run, found: &mut Found) {
    let control = &run.summary.control_loop;
    let Some(chunk) = control.chunk else { return };
    let mut fewest_of_all = chunk as usize;
    for (index, variant) in run.observed.variants.iter().enumerate() {
        let returned = variant
            .rows_in_time_order
            .iter()
            .filter_map(|&row| run.timings.steps.get(Field::ActionRows, row));
        let Some(fewest) = returned.reduce(f64::min).filter(|&fewest| fewest < f64::from(chunk)) else {
            continue;
        };
        fewest_of_all = fewest_of_all.min(fewest as usize);
        // In step mode nothing rests on the chunk but the rate of actions.
        if control.mode != Mode::Step {
            let reason =
                format!("--chunk is {chunk}, but the policy returned {}", counted(fewest as usize, "action"));
            found.doubt(index, WarningCode::ChunkMismatch, reason);
        }
    }
    if fewest_of_all < chunk as usize {
        let message = format!(
            "--chunk is {chunk}, but the policy returned {}, so a chunk of {chunk} was not measured.",
            counted(fewest_of_all, "action")
        );
        found.warn(WarningCode::ChunkMismatch, Some(message));
    }
}

/// A soak calls on one fixed schedule. A shared server that keeps up with it may not keep up with more frequent calls.
fn too_light_a_load(run: &Run, found: &mut Found) {
    const LEAST_SHARE_OF_THE_INTERVAL: f64 = 0.95;
    let soak = run.timings.manifest.as_ref().and_then(|manifest| manifest.soak);
    let (driven_ms, asked_ms) =
        (run.summary.control_loop.call_interval_ms(), asking_interval_ms(run.summary));
    if soak.is_some_and(|soak| soak.shares_its_server) && asked_ms < LEAST_SHARE_OF_THE_INTERVAL * driven_ms {
        let reason = format!(
            "at these latencies LeRobot's client would call every {} ms, but each client called only every {} ms",
            short(asked_ms),
            short(driven_ms)
        );
        let doubt = Doubt::new(WarningCode::LightLoad, reason);
        found.withhold(doubt.warning(doubt.code.advice()), doubt);
    }
}
