//! The device's GEMM rate and memory bandwidth, for the roofline: as rated for a card, or else as measured.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::engine::device::Device;
use crate::engine::probes::{self, Probe};
use crate::host_memory::free_host_bytes;
use crate::panics::catch;
use crate::schema::{DeviceLimits, Precision};
use crate::text::MIB;

/// No less than the last-level cache of NVIDIA's GPUs; it stands in where a GPU does not tell its own.
const GPU_CACHE_BYTES: u64 = 128 * MIB;
/// Every adapter allows a buffer this large. A cache may flatter it, which only lowers the least time.
const SURE_BUFFER_BYTES: u64 = 120 * MIB;
const TIME_PER_PROBE: Duration = Duration::from_millis(300);

/// `None` where a probe cannot run: the run itself does not depend on it.
pub fn device_limits(device: Device, precision: Option<Precision>) -> Option<DeviceLimits> {
    let hardware = device.probe().ok()?;
    let precision = hardware.precision(precision).ok()?;
    let Some(peaks) = hardware.peaks else { return measured_limits(device, precision) };
    Some(DeviceLimits {
        gemm_gflop_per_sec: if precision == Precision::F32 {
            peaks.f32_gflop_per_sec
        } else {
            peaks.half_gflop_per_sec
        },
        memory_gb_per_sec: peaks.memory_gb_per_sec,
        cache_gb: peaks.cache_gb,
        is_rated: true,
    })
}

fn measured_limits(device: Device, precision: Precision) -> Option<DeviceLimits> {
    let cache_bytes =
        if device == Device::Cpu { cpu_cache_bytes().unwrap_or(64 * MIB) } else { GPU_CACHE_BYTES };
    let matrix_bytes = (8 * cache_bytes).clamp(128 * MIB, 1024 * MIB);
    free_host_bytes().is_none_or(|free_bytes| free_bytes > 2 * matrix_bytes).then_some(())?;
    let rate = |probe: &dyn Fn() -> Result<Probe>| catch(|| best_rate(probe()?)).ok()?.ok();
    let gemm_gflop_per_sec = rate(&|| probes::arithmetic(device, precision));
    let memory_gb_per_sec = [matrix_bytes, SURE_BUFFER_BYTES]
        .into_iter()
        .find_map(|bytes| rate(&|| probes::memory(device, bytes)));
    let _ = catch(|| probes::release(device));
    Some(DeviceLimits {
        gemm_gflop_per_sec: gemm_gflop_per_sec?,
        memory_gb_per_sec: memory_gb_per_sec?,
        cache_gb: cache_bytes as f64 / 1e9,
        is_rated: false,
    })
}

/// In thousands of millions a second, over the fastest of a few runs.
fn best_rate(mut probe: Probe) -> Result<f64> {
    (probe.run)()?;
    let (began, mut runs, mut best) = (Instant::now(), 0, Duration::MAX);
    while runs < 2 || began.elapsed() < TIME_PER_PROBE {
        let start = Instant::now();
        (probe.run)()?;
        (runs, best) = (runs + 1, best.min(start.elapsed()));
    }
    Ok(probe.amount / best.as_secs_f64() / 1e9)
}

/// All the last-level caches together: a large CPU has one for each group of cores.
fn cpu_cache_bytes() -> Option<u64> {
    let largest_cache = |cpu: usize| {
        let cache = |index: u8| {
            let read = |name: &str| {
                std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{index}/{name}"))
                    .ok()
            };
            Some((
                read("shared_cpu_list")?,
                read("size")?.trim().strip_suffix('K')?.parse::<u64>().ok()? * 1024,
            ))
        };
        (0..5).filter_map(cache).max_by_key(|(_, bytes)| *bytes)
    };
    let by_sharers: BTreeMap<String, u64> = (0..).map_while(largest_cache).collect();
    by_sharers.into_values().reduce(|a, b| a + b)
}
