//! Warnings on a loop that was recorded live.

use indexmap::IndexMap;

use super::{Run, everywhere};
use crate::analysis::ages::CameraFigures;
use crate::findings::{Finding, Found};
use crate::run::BusyProcess;
use crate::text::escape::excerpt;

pub fn find(run: &Run) -> Vec<Found> {
    let mut all = everywhere(stale_frames(run).into_iter().map(Some));
    let Some(recording) = run.timings.recording() else { return all };
    let period_ms = run.summary.control_loop.period_ms();
    let is_lerobots_loop = run.is_lerobots_loop();
    all.extend(everywhere([
        recording.age_fault.clone().map(|fault| Finding::UnreadableAge { fault }),
        recording.hang_ms(period_ms).map(|silent_ms| Finding::HungRecording { silent_ms, is_lerobots_loop }),
        run.at_rate.as_loop.is_none().then_some(Finding::UnknownRate { is_lerobots_loop }),
        collections(run),
        busy_core(run),
        sleep_inside_ticks(run, period_ms),
    ]));
    all
}

fn stale_frames(run: &Run) -> Vec<Finding> {
    let (cameras, limit_ms) = (&run.summary.cameras, run.settings.frame_age_limit_ms());
    if cameras.is_empty() && run.settings.max_frame_age_ms.is_some() {
        return vec![Finding::UnknownFrameAges];
    }
    let finding = |camera: CameraFigures| {
        // A loop that looks only once in each chunk has few misses, even if every frame is old.
        if camera.stale_ticks as f64 > run.settings.max_miss_rate * camera.ticks as f64 {
            Finding::MostlyStaleFrames { camera, limit_ms }
        } else {
            Finding::StaleFrames { camera, limit_ms }
        }
    };
    let ticks: usize = run.summary.variants.iter().filter_map(|row| row.n_steps).sum();
    let silent = cameras
        .iter()
        .filter(|camera| camera.silent_ticks as f64 > run.settings.max_miss_rate * ticks as f64);
    let stale = cameras.iter().filter(|camera| camera.stale_ticks > 0).cloned().map(finding);
    stale.chain(silent.map(|camera| Finding::SilentCamera { camera: camera.clone() })).collect()
}

fn collections(run: &Run) -> Option<Finding> {
    let found = run.summary.garbage_collection?;
    Some(Finding::GarbageCollection {
        misses: found.misses,
        caused: found.misses_caused,
        mean_ms: found.mean_ms_in_misses?,
    })
}

fn busy_core(run: &Run) -> Option<Finding> {
    const LEAST_SHARE_OF_MISSES: f64 = 0.25;
    let found = run.summary.cpu_wait?;
    if (found.misses_caused as f64) < LEAST_SHARE_OF_MISSES * found.misses as f64 {
        return None;
    }
    Some(Finding::WaitsForACore {
        misses: found.misses,
        caused: found.misses_caused,
        mean_ms: found.mean_ms_in_misses?,
        busiest: busiest(&run.summary.busy_processes),
    })
}

/// Processes of one name, such as a data loader's workers, count as one.
fn busiest(processes: &[BusyProcess]) -> Vec<String> {
    const MOST_NAMED: usize = 3;
    const LEAST_CORES: f64 = 0.05;
    let mut by_name: IndexMap<&str, (Vec<String>, f64)> = IndexMap::new();
    for process in processes {
        let (pids, cores) = by_name.entry(&process.name).or_default();
        pids.push(process.pid.to_string());
        *cores += process.cores;
    }
    by_name.retain(|_, (_, cores)| *cores >= LEAST_CORES);
    by_name.sort_by(|_, a, _, b| b.1.total_cmp(&a.1));
    let describe = |(name, (pids, cores)): (&str, (Vec<String>, f64))| {
        format!("{} (pid {}; {:.0}% of a core)", excerpt(name, 60), pids.join(", "), 100.0 * cores)
    };
    by_name.into_iter().take(MOST_NAMED).map(describe).collect()
}

/// A loop that paces itself inside its ticks makes each of them one period and a little.
fn sleep_inside_ticks(run: &Run, period_ms: f64) -> Option<Finding> {
    let periods = run.summary.variants[0].e2e_ms_pooled_p50? / period_ms;
    (!run.is_lerobots_loop() && (0.99..1.05).contains(&periods)).then_some(Finding::SleepInsideTicks)
}
