//! The device's arithmetic rate and memory bandwidth, for the roofline: as rated for a card, or else as measured.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::device::Device;
use vlaprof_engine::host::memory::free_host_bytes;
use vlaprof_engine::probes::{self, Probe};
use vlaprof_engine::{Arithmetic, Precision, ceiling};

use crate::panics::catch;
use crate::text::MIB;

/// A card's rated peaks, or else the best rates seen on the device, outside the steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceLimits {
    pub gemm_gflop_per_sec: f64,
    pub memory_gb_per_sec: f64,
    /// So much of each pass over the weights may come from the cache instead.
    pub cache_gb: f64,
    #[serde(default)]
    pub is_rated: bool,
    /// Where there is none and the rates are not rated, they are those of the engine's own kernels.
    pub cpu_ceiling: Option<CpuCeiling>,
    /// The time of a product in the run's `--arithmetic`, over its time in f32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_over_f32: Option<f64>,
}

/// The rates are the CPU's own: of a loop that never leaves the registers, and of a plain read of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuCeiling {
    /// The fastest for weights of the run's precision.
    pub unit: String,
    pub threads: usize,
    /// These may be faster still.
    pub unprobed_units: Vec<String>,
}

/// No less than the last-level cache of NVIDIA's GPUs; it stands in where a GPU does not tell its own.
const GPU_CACHE_BYTES: u64 = 128 * MIB;
/// Every adapter allows a buffer this large. A cache may flatter it, which only lowers the least time.
const SURE_BUFFER_BYTES: u64 = 120 * MIB;
const TIME_PER_GPU_PROBE: Duration = Duration::from_millis(300);
const TIME_PER_READ_PROBE: Duration = Duration::from_millis(50);
const TIME_PER_UNIT_PROBE: Duration = Duration::from_millis(15);

/// `None` where a probe cannot run: the run itself does not depend on it.
pub fn device_limits(device: Device, precision: Option<Precision>) -> Option<DeviceLimits> {
    let hardware = device.probe().ok()?;
    let precision = hardware.precision(precision).ok()?;
    if hardware.is_emulated {
        return None;
    }
    if device == Device::Cpu {
        return cpu_limits(precision);
    }
    let Some(peaks) = hardware.peaks else { return kernel_limits(device, precision) };
    Some(DeviceLimits {
        gemm_gflop_per_sec: if precision == Precision::F32 {
            peaks.f32_gflop_per_sec
        } else {
            peaks.half_gflop_per_sec
        },
        memory_gb_per_sec: peaks.memory_gb_per_sec,
        cache_gb: peaks.cache_gb,
        is_rated: true,
        time_over_f32: None,
        cpu_ceiling: None,
    })
}

/// The time of a product in this arithmetic, over its time in f32 arithmetic with the same weights.
pub fn time_over_f32(arithmetic: Arithmetic) -> Option<f64> {
    const TURNS: usize = 3;
    if arithmetic == Arithmetic::F32 {
        return None;
    }
    let probe = |own: Arithmetic| probes::cpu_product(arithmetic.precision(), own).ok();
    let (mut narrow, mut in_f32) = (probe(arithmetic)?, probe(Arithmetic::F32)?);
    let (mut narrow_rate, mut f32_rate) = (0.0f64, 0.0f64);
    for _ in 0..TURNS {
        narrow_rate = narrow_rate.max(best_rate(TIME_PER_UNIT_PROBE, &mut narrow).ok()?);
        f32_rate = f32_rate.max(best_rate(TIME_PER_UNIT_PROBE, &mut in_f32).ok()?);
    }
    Some(f32_rate / narrow_rate)
}

/// Probes a CPU again, and keeps the better rates. Other limits stay as they are.
pub fn raise_cpu_limits(limits: &mut DeviceLimits, precision: Option<Precision>) {
    if limits.cpu_ceiling.is_none() {
        return;
    }
    let Some(again) = device_limits(Device::Cpu, precision) else { return };
    limits.memory_gb_per_sec = limits.memory_gb_per_sec.max(again.memory_gb_per_sec);
    if again.gemm_gflop_per_sec > limits.gemm_gflop_per_sec {
        limits.gemm_gflop_per_sec = again.gemm_gflop_per_sec;
        limits.cpu_ceiling = again.cpu_ceiling;
    }
}

fn cpu_limits(precision: Precision) -> Option<DeviceLimits> {
    let cache_bytes = cpu_cache_bytes().unwrap_or(64 * MIB);
    let rate = |duration, work: &dyn Fn() -> f64| best_rate(duration, || Ok(work())).unwrap_or(0.0);
    let memory = ceiling::Unread::new(uncached_bytes(cache_bytes)? as usize).ok()?;
    let (mut unit_rates, mut memory_gb_per_sec) = (Vec::new(), 0.0f64);
    // The units are probed after every read: at any one moment, two threads may share a core.
    for way in ceiling::WAYS_TO_READ {
        memory_gb_per_sec = memory_gb_per_sec.max(rate(TIME_PER_READ_PROBE, &|| memory.read(way)));
        for unit in ceiling::units_for(precision) {
            unit_rates.push((unit, rate(TIME_PER_UNIT_PROBE, &|| ceiling::multiply_in_registers(unit))));
        }
    }
    let (unit, gemm_gflop_per_sec) = unit_rates.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(DeviceLimits {
        gemm_gflop_per_sec,
        memory_gb_per_sec,
        cache_gb: cache_bytes as f64 / 1e9,
        is_rated: false,
        time_over_f32: None,
        cpu_ceiling: Some(CpuCeiling {
            unit: format!("{} in {}", unit.name, unit.arithmetic),
            threads: rayon::current_num_threads(),
            unprobed_units: ceiling::unprobed_units(precision).into_iter().map(str::to_owned).collect(),
        }),
    })
}

/// The best rates of the engine's own kernels, on a GPU that tells no peaks.
fn kernel_limits(device: Device, precision: Precision) -> Option<DeviceLimits> {
    let matrix_bytes = uncached_bytes(GPU_CACHE_BYTES)?;
    let rate = |make: &dyn Fn() -> Result<Probe>| catch(|| best_rate(TIME_PER_GPU_PROBE, make()?)).ok()?.ok();
    let gemm_gflop_per_sec = rate(&|| probes::arithmetic(device, precision));
    let memory_gb_per_sec = [matrix_bytes, SURE_BUFFER_BYTES]
        .into_iter()
        .find_map(|bytes| rate(&|| probes::memory(device, bytes)));
    let _ = catch(|| probes::release(device));
    Some(DeviceLimits {
        gemm_gflop_per_sec: gemm_gflop_per_sec?,
        memory_gb_per_sec: memory_gb_per_sec?,
        cache_gb: GPU_CACHE_BYTES as f64 / 1e9,
        is_rated: false,
        time_over_f32: None,
        cpu_ceiling: None,
    })
}

/// Far more than the cache holds, if the host has room for that.
fn uncached_bytes(cache_bytes: u64) -> Option<u64> {
    let bytes = (8 * cache_bytes).clamp(128 * MIB, 1024 * MIB);
    free_host_bytes().is_none_or(|free_bytes| free_bytes > 2 * bytes).then_some(bytes)
}

/// In thousands of millions a second, over the fastest of a few runs. Each returns the amount that it did.
fn best_rate(duration: Duration, mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    run()?;
    let (began, mut runs, mut best) = (Instant::now(), 0, 0.0f64);
    while runs < 2 || began.elapsed() < duration {
        let start = Instant::now();
        let amount = run()?;
        (runs, best) = (runs + 1, best.max(amount / start.elapsed().as_secs_f64() / 1e9));
    }
    Ok(best)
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
