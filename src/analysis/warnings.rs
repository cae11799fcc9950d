//! Warnings that show in the figures, or in how the run was made.

use crate::schema::*;
use crate::text::escape::excerpt;
use crate::text::number::{counted, plain, short};

/// Other programs may use this much of a core before the machine counts as busy.
const BUSY_CORES: f64 = 0.25;

pub fn find(timings: &Timings, summary: &Summary) -> Vec<Warning> {
    let rows = &summary.variants[..];
    let manifest = timings.manifest.as_ref();
    let found = [
        (WarningCode::Truncation, truncation(rows)),
        (WarningCode::Padding, padding(rows)),
        (WarningCode::UnaccountedTime, unaccounted_time(rows)),
        (WarningCode::FailedSteps, failed_steps(&timings.steps, rows)),
        (WarningCode::Outliers, outliers(rows)),
        (WarningCode::Unpaired, unpaired(rows)),
        (WarningCode::ChunkMismatch, chunk_mismatch(&timings.steps, &summary.control_loop)),
        (WarningCode::IncompleteRun, manifest.and_then(|manifest| incomplete_run(manifest, rows))),
    ];
    found
        .into_iter()
        .filter_map(|(code, message)| Some(Warning::new(code, message?)))
        .chain(manifest.into_iter().flat_map(of_manifest))
        .collect()
}

pub fn of_manifest(manifest: &Manifest) -> Vec<Warning> {
    let busy = busy_machine(manifest).map(|message| Warning::new(WarningCode::BusyMachine, message));
    busy.into_iter()
        .chain(debug_build(manifest).map(|message| Warning::new(WarningCode::DebugBuild, message)))
        .collect()
}

fn truncation(rows: &[VariantSummary]) -> Option<String> {
    let cut: Vec<&str> =
        rows.iter().filter(|row| row.truncated == Some(true)).map(|row| row.variant_id.as_str()).collect();
    let names = excerpt(&cut.join(", "), 200);
    (!cut.is_empty())
        .then(|| format!("The policy truncated the instructions of {names}; they are left out of the fits."))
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
                "The curve is flat because padded: every prompt is {tokens} tokens long, \
                 so there is no slope per token."
            )
        },
    )
}

fn unaccounted_time(rows: &[VariantSummary]) -> Option<String> {
    let gaps = rows.iter().filter_map(|row| Some((row.median("unaccounted_ms")?, row.median("e2e_ms")?)));
    let (gap_ms, wall_ms) = gaps.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
    let (gap, wall) = (short(gap_ms.abs()), short(wall_ms));
    (gap_ms.abs() > (0.05 * wall_ms).max(0.5)).then(|| match gap_ms > 0.0 {
        true => {
            format!("{gap} ms of a {wall} ms step are in no stage. The verdict uses the whole {wall} ms.")
        }
        false => format!(
            "The stages add up to {gap} ms more than the {wall} ms step, so they overlap or a unit is wrong."
        ),
    })
}

fn failed_steps(steps: &Steps, rows: &[VariantSummary]) -> Option<String> {
    let failed =
        Some(rows.iter().filter_map(|row| row.failed_steps).sum::<usize>()).filter(|&failed| failed > 0)?;
    let measured_errors = steps.errors.iter().filter(|(row, _)| steps.phases[*row] == Phase::Measure);
    let example =
        measured_errors.map(|(_, text)| text).min().map(|text| format!(" One said: {}", excerpt(text, 400)));
    let (failed, example) = (counted(failed, "step"), example.unwrap_or_default());
    Some(format!("{failed} failed; each counts as a miss and enters no latency figure.{example}"))
}

fn outliers(rows: &[VariantSummary]) -> Option<String> {
    let count: usize = rows.iter().filter_map(|row| row.outliers).sum();
    let slowest_ms =
        rows.iter().filter(|row| row.outliers > Some(0)).filter_map(|row| row.e2e_ms_max).reduce(f64::max)?;
    let (count, slowest) = (counted(count, "step"), short(slowest_ms));
    Some(format!(
        "{count} took far longer than the rest, up to {slowest} ms. \
         Outliers are kept: a control loop feels every one."
    ))
}

fn unpaired(rows: &[VariantSummary]) -> Option<String> {
    let is_unpaired = rows.iter().any(|row| row.deltas_paired == Some(false));
    is_unpaired
        .then(|| "The variants share no sample_id, so deltas are unpaired: differences of medians.".into())
}

fn chunk_mismatch(steps: &Steps, control: &ControlLoop) -> Option<String> {
    let chunk = control.chunk?;
    let returned = (0..steps.len()).filter_map(|row| steps.get(Field::ActionRows, row)).reduce(f64::min)?;
    (returned < f64::from(chunk)).then(|| {
        format!(
            "--chunk is {chunk}, but the policy returned {}; \
             the result assumes a longer chunk costs no more time.",
            counted(returned as usize, "action")
        )
    })
}

fn busy_machine(manifest: &Manifest) -> Option<String> {
    let cores = manifest.environment.cpu_cores;
    let busy = manifest.other_busy_cores.filter(|&busy| busy > BUSY_CORES.max(0.1 * cores as f64))?;
    Some(format!("The machine was busy: other programs used {busy:.1} of its {cores} cores."))
}

fn debug_build(manifest: &Manifest) -> Option<String> {
    let is_debug = manifest.environment.build_profile == "debug";
    is_debug.then(|| "This was measured by a debug build of vlaprof, which is many times slower.".into())
}

fn incomplete_run(manifest: &Manifest, rows: &[VariantSummary]) -> Option<String> {
    let cause = match manifest.status {
        RunStatus::Complete => return None,
        RunStatus::Running => "was killed or is still going",
        RunStatus::Interrupted => "was interrupted",
        RunStatus::TimeLimit => "reached its time limit",
        RunStatus::Failed | RunStatus::Safeguard => "stopped on an error",
    };
    let samples = rows.iter().filter_map(|row| row.n_samples).max()?;
    Some(format!(
        "The run {cause}; this covers {samples} of its {} samples.",
        manifest.settings.get("samples")?
    ))
}
