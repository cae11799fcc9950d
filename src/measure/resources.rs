//! The machine's memory, clocks and temperatures, read between steps. What it does not offer is left out.

use std::path::PathBuf;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use serde::{Deserialize, Serialize};
use vlaprof_engine::device::cuda_uuid;
use vlaprof_engine::host::memory::free_host_bytes;
use vlaprof_verdict::stats::mean;

use super::jetson::Board;
use crate::text::MIB;

/// One line of `resources.csv`, read between steps.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ResourceReading {
    pub time_ms: f64,
    pub host_available_mb: Option<f64>,
    pub cpu_frequency_mhz: Option<f64>,
    pub cpu_temperature_c: Option<f64>,
    pub gpu_memory_mb: Option<f64>,
    pub gpu_clock_mhz: Option<f64>,
    pub gpu_temperature_c: Option<f64>,
    /// On the whole machine, since the soak began.
    pub oom_kills: Option<f64>,
}

pub struct ResourceProbe {
    frequency_files: Vec<PathBuf>,
    temperature_files: Vec<PathBuf>,
    gpu: Option<Gpu>,
    /// On a Jetson, NVML lacks the GPU's clock and temperature.
    jetson: Option<Board>,
    earlier_oom_kills: Option<f64>,
}

pub fn host_available_mb() -> Option<f64> {
    free_host_bytes().map(|bytes| bytes as f64 / MIB as f64)
}

fn numbers(files: &[PathBuf]) -> Vec<f64> {
    files.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).collect()
}

/// The numbers that follow `label` in a file of `/proc`.
fn labelled(file: &str, label: &str) -> Vec<f64> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines()
        .filter_map(|line| line.strip_prefix(label)?.trim_start_matches([' ', '\t', ':']).parse().ok())
        .collect()
}

pub struct Gpu {
    nvml: Nvml,
    /// Its index or UUID.
    name: String,
}

impl Gpu {
    /// Only without CUDA's driver does the order of `CUDA_VISIBLE_DEVICES` or of NVML count.
    pub fn find(cuda_index: usize) -> Option<Self> {
        let name = match (cuda_uuid(cuda_index), std::env::var("CUDA_VISIBLE_DEVICES")) {
            (Some(uuid), _) => uuid,
            (None, Ok(visible)) => visible.split(',').nth(cuda_index)?.trim().to_owned(),
            (None, Err(_)) => cuda_index.to_string(),
        };
        Some(Self { nvml: Nvml::init().ok()?, name })
    }

    pub fn device(&self) -> Option<nvml_wrapper::Device<'_>> {
        match self.name.parse() {
            Ok(index) => self.nvml.device_by_index(index).ok(),
            Err(_) => self.nvml.device_by_uuid(self.name.as_str()).ok(),
        }
    }
}

impl ResourceProbe {
    pub fn new(cuda_index: usize) -> Self {
        let folders = |parent: &str| {
            std::fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let is_cpu = |folder: &PathBuf, label: &str| {
            let name = std::fs::read_to_string(folder.join(label)).unwrap_or_default().to_lowercase();
            ["cpu", "coretemp", "k10temp", "x86_pkg", "soc"].iter().any(|part| name.contains(part))
        };
        let zones =
            folders("/sys/class/thermal").filter(|zone| is_cpu(zone, "type")).map(|zone| zone.join("temp"));
        let chips = folders("/sys/class/hwmon")
            .filter(|chip| is_cpu(chip, "name"))
            .map(|chip| chip.join("temp1_input"));
        Self {
            frequency_files: folders("/sys/devices/system/cpu/cpufreq")
                .map(|policy| policy.join("scaling_cur_freq"))
                .collect(),
            temperature_files: zones.chain(chips).collect(),
            gpu: Gpu::find(cuda_index),
            jetson: Board::find(),
            earlier_oom_kills: labelled("/proc/vmstat", "oom_kill").pop(),
        }
    }

    pub fn read(&self, time_ms: f64) -> ResourceReading {
        let gpu = self.gpu.as_ref().and_then(Gpu::device);
        let gpu = gpu.as_ref();
        ResourceReading {
            time_ms,
            host_available_mb: host_available_mb(),
            cpu_frequency_mhz: mean(&numbers(&self.frequency_files))
                .map(|khz| khz / 1000.0)
                .or_else(|| mean(&labelled("/proc/cpuinfo", "cpu MHz"))),
            cpu_temperature_c: numbers(&self.temperature_files)
                .into_iter()
                .reduce(f64::max)
                .map(|thousandths| thousandths / 1000.0),
            gpu_memory_mb: gpu
                .and_then(|gpu| gpu.memory_info().ok())
                .map(|memory| memory.used as f64 / MIB as f64),
            gpu_clock_mhz: gpu
                .and_then(|gpu| gpu.clock_info(Clock::SM).ok())
                .map(f64::from)
                .or_else(|| Some(self.jetson.as_ref()?.gpu_clock()?.current_mhz)),
            gpu_temperature_c: gpu
                .and_then(|gpu| gpu.temperature(TemperatureSensor::Gpu).ok())
                .map(f64::from)
                .or_else(|| self.jetson.as_ref()?.gpu_temperature_c()),
            oom_kills: labelled("/proc/vmstat", "oom_kill")
                .pop()
                .zip(self.earlier_oom_kills)
                .map(|(now, earlier)| now - earlier),
        }
    }
}
