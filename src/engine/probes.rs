//! Small workloads that show a device's limits. The caller times them.

use anyhow::Result;

use super::device::{Device, OnDevice};
use super::kernels::{Activation, Kernels, MatrixSource};
use super::layers::upload;
use crate::schema::Precision;

/// A product to be run again and again, with its cost.
pub struct Probe {
    /// Operations or bytes, whichever bounds it.
    pub amount: f64,
    /// Returns once the device has finished.
    pub run: Box<dyn FnMut() -> Result<()>>,
}

struct Product {
    rows: usize,
    inputs: usize,
    outputs: usize,
    precision: Precision,
}

/// A product large enough to be bound by arithmetic.
pub fn arithmetic(device: Device, precision: Precision) -> Result<Probe> {
    let side = if matches!(device, Device::Cuda(_)) { 8192 } else { 1536 };
    device.run(None, Product { rows: side / 2, inputs: side, outputs: side, precision })?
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
        },
    )?
}

impl OnDevice for Product {
    type Output = Result<Probe>;

    fn run<B: Kernels>(self, device: B::Device, _: Option<B::Device>) -> Result<Probe> {
        let Self { rows, inputs, outputs, precision } = self;
        let matrix = B::hold(
            &MatrixSource { outputs, inputs, read_rows: &|_, values| values.fill(0.01) },
            precision,
            &device,
        )?;
        let input = upload::<B>(vec![0.5; rows * inputs], inputs, &device);
        let run = move || {
            B::project(input.clone(), &matrix, None, Activation::Identity, Precision::F32);
            Ok(B::sync(&device)?)
        };
        let weights = (inputs * outputs) as f64;
        let amount = weights * if rows == 1 { precision.bytes() as f64 } else { 2.0 * rows as f64 };
        Ok(Probe { amount, run: Box::new(run) })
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
