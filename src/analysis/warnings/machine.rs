//! Warnings about the machine and the build that a run was made on.

use super::everywhere;
use crate::findings::{ClockFault, ClockRemedy, Finding, Found};
use crate::measure::{Clock, Jetson, PowerMode};
use crate::run::Manifest;

/// Other programs may use this much of a core before the machine counts as busy.
const BUSY_CORES: f64 = 0.25;
/// Two probes of the same product differ by less than this factor.
const PROBE_NOISE: f64 = 1.05;
/// A clock that is read from a counter is a little below the one that is set.
const THROTTLED_SHARE: f64 = 0.9;

pub fn find(manifest: &Manifest) -> Vec<Found> {
    everywhere([
        busy_machine(manifest),
        (manifest.environment.build_profile == "debug").then_some(Finding::DebugBuild),
        slow_arithmetic(manifest),
        manifest.environment.jetson.as_ref().and_then(low_clocks),
    ])
}

fn busy_machine(manifest: &Manifest) -> Option<Finding> {
    let cores = manifest.environment.cpu_cores;
    let busy_cores = manifest.other_busy_cores.filter(|&busy| busy > BUSY_CORES.max(0.1 * cores as f64))?;
    Some(Finding::BusyMachine { busy_cores, cores })
}

fn slow_arithmetic(manifest: &Manifest) -> Option<Finding> {
    let time_over_f32 =
        manifest.device_limits.as_ref()?.time_over_f32.filter(|&ratio| ratio > PROBE_NOISE)?;
    Some(Finding::SlowArithmetic { arithmetic: manifest.policy.arithmetic?, time_over_f32 })
}

fn low_clocks(jetson: &Jetson) -> Option<Finding> {
    let mut faults = Vec::new();
    let faster_mode = jetson.fastest_mode().filter(|_| jetson.is_in_a_slower_mode());
    if let (Some(current), Some(faster)) = (&jetson.power_mode, faster_mode) {
        faults.push(ClockFault::SlowMode { current: current.clone(), fastest: faster.name.clone() });
    }
    // In the fastest of the modes that have a power limit, the cap is the most that this board can do.
    let is_mode_known = jetson.power_mode.is_some() && !jetson.power_modes.is_empty();
    let is_cap_final = is_mode_known
        && !jetson.is_in_a_slower_mode()
        && jetson.power_mode.as_ref().is_some_and(|mode| !mode.contains("MAXN"));
    for (name, Clock { current_mhz, min_mhz, max_mhz, board_max_mhz }) in jetson.clocks() {
        if max_mhz < board_max_mhz && !is_cap_final {
            faults.push(ClockFault::Capped { name, max_mhz, board_max_mhz });
        } else if current_mhz < THROTTLED_SHARE * min_mhz {
            faults.push(ClockFault::Throttled { name, current_mhz, max_mhz });
        } else if min_mhz < max_mhz {
            faults.push(ClockFault::MayDrop { name, max_mhz, min_mhz });
        }
    }
    let has_only_old_modes = jetson.fastest_mode().is_some_and(|mode| mode.name.contains("15W"));
    if jetson.board.contains("Orin Nano") && has_only_old_modes {
        faults.push(ClockFault::NoSuperMode);
    }
    let is_capped =
        faults.iter().any(|fault| matches!(fault, ClockFault::Capped { .. } | ClockFault::Throttled { .. }));
    let remedy = match faster_mode {
        Some(&PowerMode { id, .. }) => ClockRemedy::ChangeMode { id },
        None if is_capped && !is_mode_known => ClockRemedy::FindMode,
        None if is_capped => ClockRemedy::CheckCooling,
        None if matches!(faults[..], [ClockFault::NoSuperMode]) => ClockRemedy::FlashSuper,
        None => ClockRemedy::LockClocks,
    };
    (!faults.is_empty()).then_some(Finding::LowClocks { faults, remedy })
}
