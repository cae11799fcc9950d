//! Times the candidates for one case on the device.

use std::time::Instant;

use anyhow::{Result, bail};
use burn::prelude::Tensor;

use crate::kernels::check::Case;
use crate::kernels::{Activation, Attending, Kernels, MatrixSource};
use crate::layers::upload;
use crate::{Arithmetic, DEFAULT_KERNEL, KernelTime, Precision};

/// The candidates take turns, and each keeps its best round. So a clock that changes favours none.
const ROUNDS: usize = 5;
/// Long enough that the wait at its end adds little.
const ROUND_S: f64 = 0.002;
const MOST_LAUNCHES: usize = 64;
/// A step reads each layer's weights from memory, not from the cache. So launches take turns on this many bytes.
const UNCACHED_BYTES: usize = 128 << 20;
const MOST_COPIES: usize = 32;

/// Queues one call, on the copy of the operands whose turn it is.
type Launch<'a> = Box<dyn Fn(usize) + 'a>;

/// The default kernel comes first.
pub fn time_each<B: Kernels>(
    case: &Case,
    candidates: &[&'static str],
    precision: Precision,
    device: &B::Device,
) -> Result<Vec<KernelTime>> {
    let launch = prepare::<B>(case, precision, device)?;
    let mut turns = 0..;
    let mut seconds_per_launch = |candidate: Option<&'static str>, launches: usize| -> Result<f64> {
        case.choose::<B>(candidate, precision, device);
        B::sync(device)?;
        let began = Instant::now();
        turns.by_ref().take(launches).for_each(&launch);
        B::sync(device)?;
        Ok(began.elapsed().as_secs_f64() / launches as f64)
    };
    // The first call allocates the output.
    seconds_per_launch(None, 1)?;
    let launches = ((ROUND_S / seconds_per_launch(None, 1)?) as usize).clamp(1, MOST_LAUNCHES);
    let kernels: Vec<Option<&str>> = [None].into_iter().chain(candidates.iter().copied().map(Some)).collect();
    let mut best_s = vec![f64::INFINITY; kernels.len()];
    for _ in 0..ROUNDS {
        for (&kernel, best_s) in kernels.iter().zip(&mut best_s) {
            *best_s = best_s.min(seconds_per_launch(kernel, launches)?);
        }
    }
    let time = |(kernel, best_s): (Option<&str>, f64)| KernelTime {
        candidate: kernel.unwrap_or(DEFAULT_KERNEL).to_owned(),
        time_us: 1e6 * best_s,
    };
    Ok(kernels.into_iter().zip(best_s).map(time).collect())
}

fn prepare<'a, B: Kernels>(case: &'a Case, precision: Precision, device: &B::Device) -> Result<Launch<'a>> {
    let copies =
        |values: usize| UNCACHED_BYTES.div_ceil(values * precision.bytes() as usize).min(MOST_COPIES);
    let filled = |rows: usize, width: usize| -> Tensor<B, 2> {
        let mut held = B::blank([rows, width], precision, device);
        B::store(&mut held, 0, upload(vec![0.5; rows * width], width, device));
        held
    };
    match *case {
        Case::Product { rows, inputs, outputs } => {
            let source = MatrixSource { outputs, inputs, read_rows: &|_, values| values.fill(0.01) };
            let matrices = (0..copies(inputs * outputs))
                .map(|_| B::hold(&source, precision, Arithmetic::F32, device))
                .collect::<Result<Vec<_>>>()?;
            let input = filled(rows, inputs);
            Ok(Box::new(move |turn| {
                B::project(
                    input.clone(),
                    &matrices[turn % matrices.len()],
                    None,
                    Activation::Identity,
                    Precision::F32,
                );
            }))
        }
        Case::Attention { heads, ref mask, .. } => {
            let (query, key_width) =
                (filled(mask.queries(), heads.query * heads.size), heads.key_value * heads.size);
            let caches: Vec<_> = (0..copies(2 * mask.keys() * key_width))
                .map(|_| [filled(mask.keys(), key_width), filled(mask.keys(), key_width)])
                .collect();
            Ok(Box::new(move |turn| {
                let [keys, values] = caches[turn % caches.len()].clone();
                B::attend([query.clone(), keys, values], Attending::new(heads, mask, Arithmetic::F32));
            }))
        }
        _ => bail!("the {} kernel has no candidates", case.kernel()),
    }
}
