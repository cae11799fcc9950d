//! A device's kernels against the CPU's, on the same seeded inputs.

mod cases;
mod sizes;

use anyhow::{Result, anyhow, ensure};
use burn::backend::Flex;
use burn::prelude::TensorData;
use burn::tensor::DType;
use serde::Serialize;

pub use self::cases::Case;
pub use self::sizes::{quick_cases, real_cases, small_cases};
use super::{Kernels, is_burn, with_kernels};
use crate::{KernelSet, Precision};

/// One kernel at one size, against the CPU's.
#[derive(Serialize)]
pub struct KernelCheck {
    pub kernel: &'static str,
    /// Null for the default kernel.
    pub candidate: Option<&'static str>,
    pub sizes: String,
    pub precision: Precision,
    pub matches: bool,
    /// The largest error, where 1 is the most allowed.
    pub share_of_tolerance: Option<f64>,
    /// Why it could not run.
    pub failure: Option<String>,
}

/// The inputs are exact in their precision, so only the rounding of the output is left, and the order of the
/// sums. In f32 this is below the error of TF32.
fn tolerance(output: DType) -> f64 {
    match output {
        DType::BF16 => 1.2e-2,
        DType::F16 => 1.5e-3,
        DType::F32 => 1e-4,
        _ => 0.0,
    }
}

/// Checks one of the case's candidates, or with `None` the default kernel, which stays chosen afterwards.
pub fn run<B: Kernels>(
    case: &Case,
    candidate: Option<&'static str>,
    precision: Precision,
    device: &B::Device,
) -> KernelCheck {
    let compare = || {
        // A kernel that cannot be compiled or launched is reported by the next wait.
        let found = vlaprof_text::panics::catch(|| case.run::<B>(precision, device))
            .map_err(|panic| anyhow!(panic))??;
        let expected = with_kernels(KernelSet::Own, || case.run::<Flex>(precision, &Default::default()))?;
        let sums = match precision {
            _ if !is_burn() => Precision::F32,
            // On CUDA, burn rounds f32 to TF32, which is as exact as f16.
            Precision::F32 => Precision::F16,
            narrow => narrow,
        };
        worst_share_of_tolerance(&found, &expected, sums)
    };
    case.choose::<B>(candidate, precision, device);
    let outcome = compare();
    case.choose::<B>(None, precision, device);
    KernelCheck {
        kernel: case.kernel(),
        candidate,
        sizes: case.sizes(),
        precision,
        matches: outcome.as_ref().is_ok_and(|&share| share <= 1.0),
        share_of_tolerance: outcome.as_ref().ok().copied(),
        failure: outcome
            .err()
            .map(|error| vlaprof_text::escape::excerpt(&format!("{error:#}"), 300).to_string()),
    }
}

/// Each error is taken against the largest value of its tensor. One that is no number counts as infinite.
/// Even a result in f32 may have been rounded to `sums` on its way.
fn worst_share_of_tolerance(found: &[TensorData], expected: &[TensorData], sums: Precision) -> Result<f64> {
    let mut worst = 0.0f64;
    for (found, expected) in found.iter().zip(expected) {
        ensure!(
            found.shape == expected.shape,
            "it gave the shape {:?}, not {:?}",
            found.shape,
            expected.shape
        );
        let allowed = tolerance(if found.dtype == DType::F32 { sums.float_type() } else { found.dtype })
            * expected.iter::<f64>().map(f64::abs).fold(0.0, f64::max);
        for (found, expected) in found.iter::<f64>().zip(expected.iter::<f64>()) {
            let share = if found == expected { 0.0 } else { (found - expected).abs() / allowed };
            worst = worst.max(if share.is_nan() { f64::INFINITY } else { share });
        }
    }
    Ok(worst)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Heads;

    #[test]
    fn a_value_that_is_off_or_no_number_is_beyond_the_tolerance() {
        let share = |found: TensorData, expected: TensorData| {
            worst_share_of_tolerance(&[found], &[expected], Precision::F32).unwrap()
        };
        let expected = || TensorData::from([10.0f32, -1.0]);
        assert!(share([10.0f32, -1.0005].into(), expected()) < 1.0);
        assert!(share([10.0f32, -1.002].into(), expected()) > 1.0);
        assert!(share(TensorData::from([10.0f32, -1.05]).convert_dtype(DType::BF16), expected()) < 1.0);
        assert!(share([f32::NAN, -1.0].into(), expected()) > 1.0);
        assert!(share([31_999].into(), [32_000].into()) > 1.0);
    }

    /// A device that computes nothing gives zeros.
    #[test]
    fn no_case_is_met_by_zeros() {
        for case in quick_cases(&[Heads { query: 4, key_value: 2, size: 16 }]) {
            let expected = case.run::<Flex>(Precision::Bf16, &Default::default()).unwrap();
            for tensor in expected {
                let zeros = TensorData::zeros::<f32, _>(tensor.shape.clone()).convert_dtype(DType::BF16);
                assert!(
                    worst_share_of_tolerance(&[zeros], &[tensor], Precision::F32).unwrap() > 50.0,
                    "{}",
                    case.kernel()
                );
            }
        }
    }
}
