//! Finding the GPUs in cubecl.

use super::Device;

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
pub fn probe_wgpu(index: usize) -> anyhow::Result<super::Hardware> {
    use std::collections::BTreeMap;
    use std::sync::{Mutex, PoisonError};

    use burn::prelude::Backend;
    use burn::tensor::DType;
    use cubecl::wgpu::{AutoGraphicsApi, init_setup};

    use crate::Precision;

    // A device can be set up only once in a process.
    static PROBED: Mutex<BTreeMap<usize, Option<super::Hardware>>> = Mutex::new(BTreeMap::new());
    let set_up = || {
        let setup = vlaprof_text::panics::catch(|| {
            init_setup::<AutoGraphicsApi>(&wgpu_device(Device::Wgpu(index)), Default::default())
        });
        let adapter = setup.ok()?.adapter.get_info();
        let is_software = format!("{:?}", adapter.device_type) == "Cpu";
        let note = format!(
            "{} is a software renderer on the CPU: these times do not predict a real GPU's.",
            adapter.name
        );
        // Many adapters have no f16, and WGSL has no bf16.
        let has_f16 = <burn::backend::Wgpu>::supports_dtype(&wgpu_device(Device::Wgpu(index)), DType::F16);
        Some(super::Hardware {
            precisions: [Precision::F32].into_iter().chain(has_f16.then_some(Precision::F16)).collect(),
            arithmetics: Vec::new(),
            multiprocessors: None,
            peaks: None,
            gpu: Some(adapter.name),
            driver: Some(format!("{} {} ({})", adapter.driver, adapter.driver_info, adapter.backend)),
            compiler: None,
            is_emulated: false,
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
