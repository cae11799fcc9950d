//! Checks for what CUDA needs at run time. Without this, burn panics on a thread of its own.

#[cfg(feature = "cuda")]
mod compile_cache;
mod driver;
mod peaks;
mod toolkit;

use anyhow::Result;

use self::driver::Driver;
use super::Hardware;
use crate::host_memory::free_host_bytes;
use crate::schema::Precision;

/// Ampere is the first with bf16.
const FIRST_BF16_ARCHITECTURE: u32 = 80;

pub fn probe(index: usize) -> Result<Hardware> {
    let driver = Driver::open()?;
    let card = driver.card(index)?;
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    let nvrtc_version = toolkit::check()?;
    #[cfg(feature = "cuda")]
    compile_cache::enable(&driver.architectures(), &nvrtc_version);
    let mut precisions = vec![Precision::F16, Precision::F32];
    if card.architecture >= FIRST_BF16_ARCHITECTURE {
        precisions.insert(0, Precision::Bf16);
    }
    Ok(Hardware {
        driver: Some(driver.version()?),
        // A Jetson shares the host's memory, and its driver counts the page cache as taken.
        free_bytes: if card.is_integrated { free_host_bytes() } else { Some(driver.free_bytes(index)?) },
        precisions,
        arithmetics: Vec::new(),
        peaks: peaks::rated(&card),
        gpu: Some(card.name),
        notes: Vec::new(),
    })
}
