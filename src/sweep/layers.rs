//! Times a call layer by layer. This happens after the measured calls, and does not count as one of them.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use vlaprof_engine::Progress;

use super::Session;
use crate::policy::{LayerPass, LayerTime};
use crate::run;
use crate::settings::Settings;

/// The pass whose time is nearest to the measured median is kept, since the others ran in another machine state.
const MOST_PASSES: usize = 5;
const NEAR_ENOUGH: f64 = 0.03;

pub fn add_to_run(
    session: &mut Session,
    settings: &Settings,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let (workload, _) = session.plan(settings)?;
    let variant = workload.variants.len() - 1;
    let plan = &workload.variants[variant].plan;
    let steps = run::load_timings(folder)?.steps;
    let own_rows = steps.measured(0..steps.len()).into_iter().filter(|&row| steps.variant_id(row) == plan.id);
    let Some(usual_ms) = vlaprof_verdict::stats::median(own_rows.filter_map(|row| steps.latency_ms(row)))
    else {
        return Ok(());
    };

    progress.notice(&format!("Timing the layers at {}...", crate::text::variant_name(&plan.id)));
    // A run that was already finished has not warmed this process up.
    session.try_step(&workload, 0, variant)?;
    let error = |rows: &[LayerTime]| (rows.iter().map(|row| row.ms).sum::<f64>() / usual_ms - 1.0).abs();
    let mut rows: Vec<LayerTime> = Vec::new();
    for pass in (1..=MOST_PASSES).take_while(|_| !progress.interrupted()) {
        session.policy.prepare(plan).map_err(|failure| anyhow!(failure.message))?;
        let timed = session.policy.time_layers(&workload.observation(pass % workload.samples.len(), variant));
        let timed = timed.with_context(|| {
            format!("the calls are saved in {}, but layer timing failed", folder.display())
        })?;
        if rows.is_empty() || error(&timed) < error(&rows) {
            rows = timed;
        }
        if error(&rows) < NEAR_ENOUGH {
            break;
        }
    }
    let mut manifest = run::read_manifest(folder)?;
    crate::analysis::add_layer_shares(&mut rows, manifest.device_limits.as_ref());
    manifest.layers = (!rows.is_empty()).then(|| LayerPass { variant_id: plan.id.clone(), rows });
    run::write_manifest(folder, &manifest)
}
