//! What can run here, as `models` and `devices` list it.

use serde::Serialize;
use vlaprof_engine::{Arithmetic, KernelCheck, Precision};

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
