//! The pages of `devices`.

use serde::Serialize;
use vlaprof_engine::{Arithmetic, KernelCheck, Precision};
use vlaprof_verdict::Verdict;

use crate::report::page::{Column, Page, Table};
use crate::text::number::{bytes, counted, percent};

#[derive(Serialize)]
pub struct DeviceStatus {
    pub device: String,
    pub backend: &'static str,
    pub available: bool,
    pub name: Option<String>,
    pub driver: Option<String>,
    /// What compiles the kernels, for CUDA.
    pub compiler: Option<String>,
    /// A mock driver runs the kernels on the CPU.
    pub is_emulated: bool,
    pub free_bytes: Option<u64>,
    /// The first is the default.
    pub precisions: Vec<Precision>,
    /// What `--arithmetic` takes, on the CPU.
    pub arithmetics: Vec<Arithmetic>,
    /// Why it cannot run.
    pub reason: Option<String>,
    /// For a GPU under `--check`.
    pub kernel_checks: Option<Vec<KernelCheck>>,
}

pub fn devices_page(devices: &[DeviceStatus]) -> Page {
    let columns: &[Column<DeviceStatus>] = &[
        ("device", &|status| Some(status.device.clone())),
        ("works", &|status| Some(if status.available { "yes" } else { "no" }.into())),
        ("free memory", &|status| status.free_bytes.map(bytes)),
        ("precisions", &|status| {
            let names: Vec<&str> = status.precisions.iter().map(|precision| precision.as_ref()).collect();
            status.available.then(|| names.join(", "))
        }),
        ("arithmetic", &|status| {
            let names: Vec<&str> = status.arithmetics.iter().map(|arithmetic| arithmetic.as_ref()).collect();
            (!names.is_empty()).then(|| names.join(", "))
        }),
        ("details", &|status| {
            Some(
                [&status.name, &status.driver, &status.compiler]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(", "),
            )
        }),
    ];
    Page {
        title: "Devices of the built-in engine".into(),
        tables: vec![Table::of("For --device", devices, columns)],
        // A cell would cut off the command that ends a reason.
        findings: devices
            .iter()
            .filter_map(|status| Some(format!("{}: {}", status.device, status.reason.as_ref()?)))
            .collect(),
        ..Page::default()
    }
}

pub fn kernel_check_page(devices: &[DeviceStatus], verdict: Verdict) -> Page {
    let (mut page, mut checked, mut wrong, mut names) = (devices_page(devices), 0, 0, Vec::new());
    for status in devices {
        let Some(checks) = &status.kernel_checks else { continue };
        let failed: Vec<&KernelCheck> = checks.iter().filter(|check| !check.matches).collect();
        page.tables.extend([by_kernel(&status.device, checks), failures(&status.device, &failed)]);
        (checked, wrong) = (checked + checks.len(), wrong + failed.len());
        names.push(if status.is_emulated {
            format!("{} (emulated)", status.device)
        } else {
            status.device.clone()
        });
    }
    let (checks, names) = (counted(checked, "check"), names.join(", "));
    page.headline = match verdict {
        Verdict::Pass => format!("PASS: all {checks} on {names} agree with the CPU."),
        Verdict::Fail => {
            format!("FAIL: {wrong} of {checks} on {names} disagree with the CPU, or could not run.")
        }
        Verdict::Inconclusive => "INCONCLUSIVE: no GPU works here, so nothing was checked.".into(),
    };
    Page { verdict: Some(verdict), ..page }
}

fn by_kernel(device: &str, checks: &[KernelCheck]) -> Table {
    let mut kernels: Vec<&str> = checks.iter().map(|check| check.kernel).collect();
    kernels.sort_unstable();
    kernels.dedup();
    let worst = |kernel: &str, precision: Precision| {
        let own: Vec<_> =
            checks.iter().filter(|check| check.kernel == kernel && check.precision == precision).collect();
        if own.iter().any(|check| !check.matches) {
            return Some("wrong".to_owned());
        }
        own.iter().filter_map(|check| check.share_of_tolerance).reduce(f64::max).map(percent)
    };
    let columns: &[Column<&str>] = &[
        ("kernel", &|kernel| Some((*kernel).to_owned())),
        ("f32", &|kernel| worst(kernel, Precision::F32)),
        ("f16", &|kernel| worst(kernel, Precision::F16)),
        ("bf16", &|kernel| worst(kernel, Precision::Bf16)),
    ];
    Table::of(format!("The largest error on {device}, as a fraction of the tolerance"), &kernels, columns)
}

fn failures(device: &str, failed: &[&KernelCheck]) -> Table {
    let columns: &[Column<&KernelCheck>] = &[
        ("kernel", &|check| Some(check.kernel.to_owned())),
        ("candidate", &|check| check.candidate.map(str::to_owned)),
        ("sizes", &|check| Some(check.sizes.clone())),
        ("precision", &|check| Some(check.precision.to_string())),
        ("error, in tolerances", &|check| check.share_of_tolerance.map(|share| format!("{share:.1}"))),
        ("could not run", &|check| check.failure.clone()),
    ];
    Table::of(format!("Kernels that are wrong on {device}"), failed, columns)
}
