//! Whether a device's kernels are right: quickly before every run, and a GPU's in full for `devices --check`.

use anyhow::{Result, bail, ensure};

use super::design::{Design, HeadDesign};
use super::device::{Device, OnDevice};
use super::kernels::check::{self, Case};
use super::kernels::{CpuUnit, Kernels, with_kernels};
use super::probes;
use crate::{Arithmetic, KernelCheck, KernelSet, Precision, Progress, ProgressUnit, Silent};

/// For a driver that only records. The run goes on, with a warning that withholds its pass.
const IGNORE_VARIABLE: &str = "VLAPROF_IGNORE_WRONG_KERNELS";

pub fn are_wrong_kernels_ignored() -> bool {
    std::env::var_os(IGNORE_VARIABLE).is_some_and(|value| value == "1")
}

struct Check<'a> {
    cases: &'a [Case],
    precision: Precision,
    with_candidates: bool,
    progress: &'a dyn Progress,
}

impl OnDevice for Check<'_> {
    type Output = Vec<KernelCheck>;

    fn run<B: Kernels>(self, device: B::Device, _: Option<B::Device>) -> Vec<KernelCheck> {
        let mut checks = Vec::new();
        for case in self.cases.iter().take_while(|_| !self.progress.interrupted()) {
            checks.push(check::run::<B>(case, None, self.precision, &device));
            if self.with_candidates {
                for candidate in case.candidates::<B>(self.precision, &device) {
                    checks.push(check::run::<B>(case, Some(candidate), self.precision, &device));
                }
            }
            self.progress.advance(1);
        }
        checks
    }
}

fn run(device: Device, job: Check) -> Result<Vec<KernelCheck>> {
    let checks = device.run(None, job)?;
    // A device that has failed shows that in its checks.
    let _ = vlaprof_text::panics::catch(|| probes::release(device));
    Ok(checks)
}

/// Every kernel and every candidate, in every precision that the device has.
pub fn check_every_kernel(
    device: Device,
    only_small: bool,
    progress: &dyn Progress,
) -> Result<Vec<KernelCheck>> {
    ensure!(
        device != Device::Cpu,
        "--check compares a GPU with the CPU; name one with --device, or leave that out"
    );
    let (mut cases, precisions, mut checks) = (check::small_cases(), device.probe()?.precisions, Vec::new());
    if !only_small {
        cases.extend(check::real_cases());
    }
    progress.begin(
        &format!("Checking {device}"),
        (cases.len() * precisions.len()) as u64,
        ProgressUnit::Steps,
    );
    for precision in precisions {
        checks.extend(run(device, Check { cases: &cases, precision, with_candidates: true, progress })?);
    }
    progress.finish();
    Ok(checks)
}

/// Checks the kernels that this model will run, which also compiles them. False only if a wrong one is ignored.
pub fn are_kernels_right(
    device: Device,
    design: &Design,
    precision: Precision,
    kernels: KernelSet,
) -> Result<bool> {
    if device == Device::Cpu {
        return Ok(true);
    }
    let mut heads: Vec<_> = design.vision.towers.iter().map(|(_, tower)| tower.attention_heads()).collect();
    heads.push(design.language.sizes.heads);
    if let HeadDesign::Flow(flow) = &design.head {
        heads.push(flow.expert.heads);
    }
    let job =
        Check { cases: &check::quick_cases(&heads), precision, with_candidates: false, progress: &Silent };
    let checks = with_kernels(kernels, || run(device, job))?;
    let advice = match kernels {
        KernelSet::Own => "see `vlaprof devices --check`, or try --kernels burn",
        KernelSet::Burn => "try --kernels own",
    };
    for check in checks.iter().filter(|check| !check.matches) {
        let subject = format!("the {} kernel in {} on {device}", check.kernel, precision);
        match &check.failure {
            Some(failure) => bail!("{subject} cannot run ({failure}); {advice}"),
            None if are_wrong_kernels_ignored() => {}
            None => bail!("{subject} disagrees with the CPU's result, so nothing was timed; {advice}"),
        }
    }
    Ok(checks.iter().all(|check| check.matches))
}

/// Some units' instructions have run on no CPU of ours, so each is compared with its portable twin.
pub fn checked_cpu_unit(arithmetic: Arithmetic) -> Result<&'static CpuUnit> {
    let unit = CpuUnit::of(arithmetic);
    ensure!(
        unit.matches_its_twin(),
        "the {} kernel for {} gives wrong sums on this CPU, so nothing was timed; try another --arithmetic, or --kernels burn",
        unit.name,
        arithmetic
    );
    Ok(unit)
}
