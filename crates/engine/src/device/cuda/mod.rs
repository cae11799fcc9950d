//! Checks for what CUDA needs at run time. Without this, burn panics on a thread of its own.

#[cfg(feature = "cuda")]
mod compile_cache;
mod driver;
mod nvrtc;
mod peaks;
mod toolkit;
mod version;

use anyhow::Result;

use self::driver::Driver;
use self::toolkit::Toolkit;
use super::Hardware;
use crate::Precision;
use crate::host::memory::free_host_bytes;

/// Ampere is the first with bf16.
const FIRST_BF16_ARCHITECTURE: u32 = 80;
/// How the name of the mock driver's card starts.
const EMULATOR_NAME: &str = "emulated";

/// NVML knows a card by this. Its own order of the cards is not CUDA's, which puts the fastest first.
pub fn cuda_uuid(index: usize) -> Option<String> {
    Driver::open().ok()?.uuid(index).ok()
}

pub fn probe(index: usize) -> Result<Hardware> {
    let driver = Driver::open()?;
    let driver_version = driver.version()?;
    let card = driver.card(index)?;
    let toolkit = Toolkit::for_card(driver_version, card.architecture)?;
    #[cfg(feature = "cuda")]
    compile_cache::enable(&driver.architectures(), toolkit.version());
    let mut precisions = vec![Precision::F16, Precision::F32];
    if card.architecture >= FIRST_BF16_ARCHITECTURE {
        precisions.insert(0, Precision::Bf16);
    }
    Ok(Hardware {
        driver: Some(format!("CUDA {driver_version}")),
        compiler: Some(format!("NVRTC {}", toolkit.version())),
        // A Jetson shares the host's memory, and its driver counts the page cache as taken.
        free_bytes: if card.is_integrated { free_host_bytes() } else { Some(driver.free_bytes(index)?) },
        precisions,
        arithmetics: Vec::new(),
        multiprocessors: Some(card.multiprocessors),
        peaks: peaks::rated(&card),
        is_emulated: card.name.starts_with(EMULATOR_NAME),
        gpu: Some(card.name),
        notes: Vec::new(),
    })
}
