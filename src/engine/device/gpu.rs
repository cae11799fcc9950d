//! The GPU backends: plain burn operations, which burn fuses and autotunes.

use anyhow::Result;
use burn::prelude::{Int, Tensor};
use cubecl::Runtime;

use super::Device;
use crate::engine::kernels::dense::Dense;
use crate::engine::kernels::{Activation, Kernels, MatrixSource};
use crate::schema::Precision;

macro_rules! plain_kernels {
    ($backend:ty, $runtime:ty) => {
        impl Kernels for $backend {
            type Matrix = Dense<Self>;

            fn hold(
                source: &MatrixSource,
                precision: Precision,
                device: &Self::Device,
            ) -> Result<Self::Matrix> {
                Dense::new(source, precision, device)
            }

            fn project(
                input: Tensor<Self, 2>,
                matrix: &Self::Matrix,
                bias: Option<&Tensor<Self, 1>>,
                activation: Activation,
            ) -> Tensor<Self, 2> {
                matrix.project(input, bias, activation)
            }

            fn look_up(matrix: &Self::Matrix, rows: Tensor<Self, 1, Int>) -> Tensor<Self, 2> {
                matrix.look_up(rows)
            }

            fn allocated_bytes(device: &Self::Device) -> Option<(u64, u64)> {
                let usage = <$runtime>::client(device).memory_usage().ok()?;
                Some((usage.bytes_in_use, usage.bytes_reserved))
            }
        }
    };
}

#[cfg(feature = "cuda")]
plain_kernels!(burn::backend::Cuda, cubecl::cuda::CudaRuntime);
#[cfg(feature = "wgpu")]
plain_kernels!(burn::backend::Wgpu, cubecl::wgpu::WgpuRuntime);

fn index_of(device: Device) -> usize {
    match device {
        Device::Cpu => 0,
        Device::Cuda(index) | Device::Wgpu(index) => index,
    }
}

#[cfg(feature = "cuda")]
pub fn cuda_device(device: Device) -> cubecl::cuda::CudaDevice {
    cubecl::cuda::CudaDevice::new(index_of(device))
}

/// `wgpu:0` is the best adapter of any kind; higher numbers count discrete GPUs.
#[cfg(feature = "wgpu")]
pub fn wgpu_device(device: Device) -> cubecl::wgpu::WgpuDevice {
    match index_of(device) {
        0 => cubecl::wgpu::WgpuDevice::DefaultDevice,
        index => cubecl::wgpu::WgpuDevice::DiscreteGpu(index),
    }
}

#[cfg(feature = "wgpu")]
pub fn probe_wgpu(index: usize) -> Result<super::Hardware> {
    use std::collections::BTreeMap;
    use std::sync::{Mutex, PoisonError};

    use cubecl::wgpu::{AutoGraphicsApi, init_setup};

    // A device can be set up only once in a process.
    static PROBED: Mutex<BTreeMap<usize, Option<super::Hardware>>> = Mutex::new(BTreeMap::new());
    let set_up = || {
        let setup = crate::panics::catch(|| {
            init_setup::<AutoGraphicsApi>(&wgpu_device(Device::Wgpu(index)), Default::default())
        });
        let adapter = setup.ok()?.adapter.get_info();
        let is_software = format!("{:?}", adapter.device_type) == "Cpu";
        let note = format!(
            "{} is a software renderer on the CPU: these times say nothing of a real GPU.",
            adapter.name
        );
        Some(super::Hardware {
            gpu: Some(adapter.name),
            driver: Some(format!("{} {} ({})", adapter.driver, adapter.driver_info, adapter.backend)),
            free_bytes: super::free_host_bytes().filter(|_| is_software),
            notes: Vec::from_iter(is_software.then_some(note)),
        })
    };
    let hardware =
        PROBED.lock().unwrap_or_else(PoisonError::into_inner).entry(index).or_insert_with(set_up).clone();
    hardware.ok_or_else(|| {
        anyhow::anyhow!(
            "wgpu cannot run: it found no adapter {index}; install a Vulkan, Metal or DirectX 12 driver, \
             or use --device cpu"
        )
    })
}
