//! `devices`: what works here, and whether the GPUs' kernels are right.

use anyhow::Result;
use serde_json::json;
use vlaprof_engine::check_every_kernel;
use vlaprof_engine::device::Device;

use crate::cli::Exit;
use crate::cli::console::Console;
use crate::policy::PolicyInfo;
use crate::report::{self, DeviceStatus};

const MOST_GPUS: usize = 64;

pub fn devices(
    only: Option<&str>,
    is_check: bool,
    only_small: bool,
    as_json: bool,
    console: &Console,
) -> Result<Exit> {
    let devices = match only {
        Some(device) => vec![device.parse()?],
        None => every_device(),
    };
    let mut statuses = Vec::new();
    for device in devices {
        let mut status = status(device);
        // One that was asked for by name has to be checked, or say why it cannot be.
        if is_check && (only.is_some() || (status.available && device != Device::Cpu)) {
            status.kernel_checks = Some(check_every_kernel(device, only_small, console)?);
        }
        statuses.push(status);
    }
    if !is_check {
        console.show(&report::devices_page(&statuses), &json!({"devices": statuses}), as_json)?;
        return Ok(Exit::Done);
    }
    let checks = statuses.iter().flat_map(|status| status.kernel_checks.iter().flatten());
    let verdict = vlaprof_verdict::kernels(checks.map(|check| check.matches));
    let document = json!({"verdict": verdict, "devices": statuses});
    console.show(&report::kernel_check_page(&statuses, verdict), &document, as_json)?;
    Ok(verdict.into())
}

/// The first GPU of each kind is listed even if it does not work, with the reason.
fn every_device() -> Vec<Device> {
    let mut devices = vec![Device::Cpu];
    for kind in [Device::Cuda, Device::Wgpu] {
        let working = (0..MOST_GPUS).take_while(|&index| kind(index).probe().is_ok()).count();
        devices.extend((0..working.max(1)).map(kind));
    }
    devices
}

fn status(device: Device) -> DeviceStatus {
    let (hardware, reason) = match device.probe() {
        Ok(hardware) => (hardware, None),
        Err(error) => (Default::default(), Some(format!("{error:#}"))),
    };
    let cpu = || {
        let found = crate::measure::environment(&PolicyInfo::default());
        format!("{}, {}", found.cpu, found.cpu_features.join(" "))
    };
    DeviceStatus {
        device: device.to_string(),
        backend: device.backend(),
        available: reason.is_none(),
        name: if device == Device::Cpu { Some(cpu()) } else { hardware.gpu },
        driver: hardware.driver,
        compiler: hardware.compiler,
        is_emulated: hardware.is_emulated,
        free_bytes: hardware.free_bytes,
        precisions: hardware.precisions,
        arithmetics: hardware.arithmetics,
        reason,
        kernel_checks: None,
    }
}
