//! Warnings about the machine and the build that a run was made on.

use super::Found;
use crate::findings::{Warning, WarningCode};
use crate::measure::{Clock, Jetson, PowerMode};
use crate::run::Manifest;

/// Other programs may use this much of a core before the machine counts as busy.
const BUSY_CORES: f64 = 0.25;
/// Two probes of the same product differ by less than this factor.
const PROBE_NOISE: f64 = 1.05;
/// A clock that is read from a counter is a little below the one that is set.
const THROTTLED_SHARE: f64 = 0.9;

pub fn find(manifest: Option<&Manifest>, found: &mut Found) {
    let Some(manifest) = manifest else { return };
    found.warn(WarningCode::BusyMachine, busy_machine(manifest));
    found.warn(WarningCode::DebugBuild, debug_build(manifest));
    found.warn(WarningCode::SlowArithmetic, slow_arithmetic(manifest));
    found.warnings.extend(manifest.environment.jetson.as_ref().and_then(low_clocks));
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

fn slow_arithmetic(manifest: &Manifest) -> Option<String> {
    let ratio = manifest.device_limits.as_ref()?.time_over_f32.filter(|&ratio| ratio > PROBE_NOISE)?;
    Some(format!(
        "On this CPU, {} arithmetic is slower than f32: a large matrix multiplication takes {ratio:.2} times as long.",
        manifest.policy.arithmetic?.name()
    ))
}

fn low_clocks(jetson: &Jetson) -> Option<Warning> {
    let mut sentences = Vec::new();
    let faster_mode = jetson.fastest_mode().filter(|_| jetson.is_in_a_slower_mode());
    if let (Some(current), Some(faster)) = (&jetson.power_mode, faster_mode) {
        sentences
            .push(format!("This Jetson is in the power mode {current}, and its fastest is {}.", faster.name));
    }
    // In the fastest of the modes that have a power limit, the cap is the most that this board can do.
    let is_mode_known = jetson.power_mode.is_some() && !jetson.power_modes.is_empty();
    let is_cap_final = is_mode_known
        && !jetson.is_in_a_slower_mode()
        && jetson.power_mode.as_ref().is_some_and(|mode| !mode.contains("MAXN"));
    let mut is_capped = false;
    for (name, Clock { current_mhz, min_mhz, max_mhz, board_max_mhz }) in jetson.clocks() {
        if max_mhz < board_max_mhz && !is_cap_final {
            is_capped = true;
            sentences.push(format!(
                "The Jetson's {name} is limited to {max_mhz:.0} of its {board_max_mhz:.0} MHz."
            ));
        } else if current_mhz < THROTTLED_SHARE * min_mhz {
            is_capped = true;
            sentences.push(format!(
                "The Jetson's {name} is throttled to {current_mhz:.0} of its {max_mhz:.0} MHz."
            ));
        } else if min_mhz < max_mhz {
            sentences.push(format!(
                "The Jetson's {name} clock may drop from {max_mhz:.0} to {min_mhz:.0} MHz between calls."
            ));
        }
    }
    if sentences.is_empty() {
        return None;
    }
    let mut warning = Warning::new(WarningCode::LowClocks, sentences.join(" "));
    if let Some(PowerMode { id, .. }) = faster_mode {
        warning.advice = format!("To raise the clocks, run: sudo nvpmodel -m {id} && sudo jetson_clocks");
    } else if is_capped && !is_mode_known {
        warning.advice =
            "The power mode could not be read. On the host, choose the fastest mode in /etc/nvpmodel.conf \
                          with `sudo nvpmodel -m ID`, and then run: sudo jetson_clocks"
                .into();
    } else if is_capped {
        warning.advice = "Check the cooling and the power supply, and then run: sudo jetson_clocks".into();
    }
    Some(warning)
}
