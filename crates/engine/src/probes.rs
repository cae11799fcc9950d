//! Small workloads that show a device's limits. The caller times them.

use anyhow::Result;

use super::device::{Device, OnDevice};
use super::kernels::{Activation, Kernels, MatrixSource};
use super::layers::upload;
use crate::{Arithmetic, Precision};

/// A product to be run again and again. Once the device has finished, it returns the operations or the bytes,
/// whichever bound it.
pub type Probe = Box<dyn FnMut() -> Result<f64>>;

struct Product {
    rows: usize,
    inputs: usize,
    outputs: usize,
    precision: Precision,
    arithmetic: Arithmetic,
}

/// A product large enough to be bound by arithmetic.
pub fn arithmetic(device: Device, precision: Precision) -> Result<Probe> {
    let side = if matches!(device, Device::Cuda(_)) { 8192 } else { 1536 };
    device.run(
        None,
        Product { rows: side / 2, inputs: side, outputs: side, precision, arithmetic: Arithmetic::F32 },
    )?
}

/// A product like those of a small vision tower, as the engine does it on the CPU.
pub fn cpu_product(precision: Precision, arithmetic: Arithmetic) -> Result<Probe> {
    Device::Cpu.run(None, Product { rows: 192, inputs: 768, outputs: 768, precision, arithmetic })?
}

/// One row times a matrix that no cache holds.
pub fn memory(device: Device, matrix_bytes: u64) -> Result<Probe> {
    const INPUTS: usize = 4096;
    device.run(
        None,
        Product {
            rows: 1,
            inputs: INPUTS,
            outputs: matrix_bytes as usize / size_of::<f32>() / INPUTS,
            precision: Precision::F32,
            arithmetic: Arithmetic::F32,
        },
    )?
}

impl OnDevice for Product {
    type Output = Result<Probe>;

    fn run<B: Kernels>(self, device: B::Device, _: Option<B::Device>) -> Result<Probe> {
        let Self { rows, inputs, outputs, precision, arithmetic } = self;
        let matrix = B::hold(
            &MatrixSource { outputs, inputs, read_rows: &|_, values| values.fill(0.01) },
            precision,
            arithmetic,
            &device,
        )?;
        let input = upload::<B>(vec![0.5; rows * inputs], inputs, &device);
        let weights = (inputs * outputs) as f64;
        let amount = weights * if rows == 1 { precision.bytes() as f64 } else { 2.0 * rows as f64 };
        Ok(Box::new(move || {
            B::project(input.clone(), &matrix, None, Activation::Identity, Precision::F32);
            B::sync(&device)?;
            Ok(amount)
        }))
    }
}

/// Hands a probe's or a check's memory back to the device, where it would count as the model's.
pub fn release(device: Device) -> Result<()> {
    struct Release;
    impl OnDevice for Release {
        type Output = Result<()>;

        fn run<B: Kernels>(self, device: B::Device, _: Option<B::Device>) -> Result<()> {
            B::sync(&device)?;
            // The next reading is to be of a step alone.
            B::read_memory(&device);
            B::memory_cleanup(&device);
            Ok(B::sync(&device)?)
        }
    }
    device.run(None, Release)?
}
