//! The devices, and the one place where a backend is chosen. None ever stands in for another.

mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use burn::backend::Flex;
use vlaprof_text::escape::excerpt;

pub use self::cuda::cuda_uuid;
use super::kernels::{CpuUnit, Kernels};
use crate::host::memory::free_host_bytes;
use crate::{Arithmetic, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Cuda(usize),
    Wgpu(usize),
}

/// A device that works.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    pub gpu: Option<String>,
    pub driver: Option<String>,
    pub compiler: Option<String>,
    /// A mock driver runs the kernels on the CPU.
    pub is_emulated: bool,
    pub free_bytes: Option<u64>,
    /// The first is the default.
    pub precisions: Vec<Precision>,
    /// Those that the CPU has instructions for; a GPU has none.
    pub arithmetics: Vec<Arithmetic>,
    /// On a Jetson, that depends on the power mode.
    pub multiprocessors: Option<u32>,
    pub peaks: Option<RatedPeaks>,
    pub notes: Vec<String>,
}

/// What a card is built for, which no kernel beats.
#[derive(Clone, Copy, Debug)]
pub struct RatedPeaks {
    pub f32_gflop_per_sec: f64,
    /// In f16 or bf16.
    pub half_gflop_per_sec: f64,
    pub memory_gb_per_sec: f64,
    pub cache_gb: f64,
}

impl Hardware {
    pub fn precision(&self, asked: Option<Precision>) -> Result<Precision> {
        let precision = asked.unwrap_or(self.precisions[0]);
        if !self.precisions.contains(&precision) {
            let names: Vec<&str> = self.precisions.iter().map(|precision| precision.as_ref()).collect();
            bail!("this device has no {}; on it, --precision takes {}", precision, names.join(", "));
        }
        Ok(precision)
    }

    pub fn check_arithmetic(&self, arithmetic: Arithmetic) -> Result<()> {
        let names: Vec<&str> = self.arithmetics.iter().map(|arithmetic| arithmetic.as_ref()).collect();
        ensure!(
            arithmetic == Arithmetic::F32 || self.arithmetics.contains(&arithmetic),
            "vlaprof has no {name} instructions for this CPU, and emulating them would give misleading \
             times; here --arithmetic takes {}. --precision {name} changes only how the weights are stored",
            names.join(", "),
            name = arithmetic
        );
        Ok(())
    }
}

/// Work that is generic over the backend.
pub(super) trait OnDevice {
    type Output;

    fn run<B: Kernels>(self, device: B::Device, second: Option<B::Device>) -> Self::Output;
}

impl FromStr for Device {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let (kind, index) = text.split_once(':').unwrap_or((&text, "0"));
        match (kind, index.parse::<u8>().map(usize::from)) {
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("wgpu", Ok(index)) => Ok(Self::Wgpu(index)),
            _ => bail!("{text:?} is not a device; --device takes cpu, cuda, cuda:N, wgpu or wgpu:N"),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Wgpu(index) => write!(formatter, "wgpu:{index}"),
        }
    }
}

impl Device {
    pub fn backend(self) -> &'static str {
        match self {
            Self::Cpu => "burn-flex",
            Self::Cuda(_) => "burn-cuda",
            Self::Wgpu(_) => "burn-wgpu",
        }
    }

    /// Finds out whether the device works, or says in one line why not.
    pub fn probe(self) -> Result<Hardware> {
        match self {
            Self::Cpu => Ok(Hardware {
                free_bytes: free_host_bytes(),
                precisions: vec![Precision::F32, Precision::F16, Precision::Bf16, Precision::Int8],
                arithmetics: Arithmetic::ALL
                    .into_iter()
                    .filter(|&arithmetic| !CpuUnit::of(arithmetic).is_twin)
                    .collect(),
                ..Hardware::default()
            }),
            Self::Cuda(index) if cfg!(feature = "cuda") => cuda::probe(index),
            #[cfg(feature = "wgpu")]
            Self::Wgpu(index) => gpu::probe_wgpu(index),
            _ => {
                let feature = self.backend().trim_start_matches("burn-");
                bail!(
                    "this vlaprof was built without {feature}; build it with `--features {feature}`, \
                     or use --device cpu"
                )
            }
        }
    }

    /// Runs `job` on this device's backend. A `second` device must be of the same kind.
    pub(super) fn run<Job: OnDevice>(self, second: Option<Device>, job: Job) -> Result<Job::Output> {
        if second.is_some_and(|second| second.backend() != self.backend()) {
            bail!(
                "--decode-device must be of the same kind as --device, such as cuda:0 with cuda:1, \
                 or cpu with cpu"
            );
        }
        match self {
            Self::Cpu => Ok(job.run::<Flex>(Default::default(), second.map(|_| Default::default()))),
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => {
                Ok(job.run::<burn::backend::Cuda>(gpu::cuda_device(self), second.map(gpu::cuda_device)))
            }
            #[cfg(feature = "wgpu")]
            Self::Wgpu(_) => {
                Ok(job.run::<burn::backend::Wgpu>(gpu::wgpu_device(self), second.map(gpu::wgpu_device)))
            }
            #[allow(unreachable_patterns, reason = "only with every backend built in")]
            _ => bail!("this vlaprof was built without {}", self.backend()),
        }
    }
}

/// A backend reports a failed allocation or compilation by panicking.
pub fn explain_panic(panic: &str) -> String {
    let is_memory =
        ["memory", "alloc", "too big", "toobig"].iter().any(|word| panic.to_lowercase().contains(word));
    let advice = if is_memory {
        "the device is out of memory, or does not allow such a large buffer; use a lower --precision or a smaller model"
    } else {
        "the device failed"
    };
    format!("{advice} ({})", excerpt(panic, 300))
}
