//! The kernels as burn's operations, for `--kernels burn`. Products run in the weights' precision, and all else in f32.

use std::ops::Range;

use anyhow::Result;
use burn::prelude::{Backend, Bool, Int, Tensor, TensorData};
use burn::tensor::{DType, activation};
use rayon::prelude::*;

use super::{Activation, Branch, Heads, Mask, MatrixSource, NormTerms};
use crate::Precision;

pub fn hold<B: Backend>(
    source: &MatrixSource,
    precision: Precision,
    device: &B::Device,
) -> Result<Tensor<B, 2>> {
    const ROWS_AT_ONCE: usize = 64;
    let &MatrixSource { outputs, inputs, read_rows } = source;
    let mut values = vec![0.0; outputs * inputs];
    let blocks = values.par_chunks_mut(ROWS_AT_ONCE * inputs).enumerate();
    blocks.for_each(|(block, rows)| read_rows(block * ROWS_AT_ONCE, rows));
    let data = TensorData::new(values, [outputs, inputs]);
    let weights = Tensor::from_data(data, (device, precision.float_type()));
    // The host's copy is freed only once it has been sent.
    B::sync(device)?;
    Ok(weights)
}

pub fn activate<B: Backend>(input: Tensor<B, 2>, kind: Activation) -> Tensor<B, 2> {
    match kind {
        Activation::Identity => input,
        Activation::Gelu => activation::gelu(input),
        Activation::GeluTanh => {
            let inner = (input.clone() * input.clone() * 0.044_715 + 1.0) * input.clone();
            input * activation::sigmoid(inner * (8.0 / std::f32::consts::PI).sqrt())
        }
        Activation::Silu => activation::silu(input),
        Activation::Relu => activation::relu(input),
    }
}

pub fn project<B: Backend>(
    input: Tensor<B, 2>,
    weights: Tensor<B, 2>,
    bias: Option<&Tensor<B, 2>>,
    kind: Activation,
) -> Tensor<B, 2> {
    let sums = input.cast(weights.dtype()).matmul(weights.transpose()).cast(DType::F32);
    match bias {
        Some(bias) => activate(sums + bias.clone(), kind),
        None => activate(sums, kind),
    }
}

pub fn look_up<B: Backend>(weights: Tensor<B, 2>, rows: Tensor<B, 1, Int>) -> Tensor<B, 2> {
    weights.select(0, rows.clamp_min(0)).cast(DType::F32)
}

pub fn add<B: Backend>(hidden: Tensor<B, 2>, branch: Branch<B>) -> Tensor<B, 2> {
    match branch.gate {
        Some(gate) => branch.values * gate + hidden,
        None => branch.values + hidden,
    }
}

pub fn normalise<B: Backend>(input: Tensor<B, 2>, terms: &NormTerms<B>) -> Tensor<B, 2> {
    let centred = if terms.takes_off_mean { input.clone() - input.mean_dim(1) } else { input };
    let deviation = ((centred.clone() * centred.clone()).mean_dim(1) + terms.epsilon).sqrt();
    let scaled = centred / deviation * terms.scale.clone();
    match &terms.shift {
        Some(shift) => scaled + shift.clone(),
        None => scaled,
    }
}

pub fn gate<B: Backend>(input: Tensor<B, 2>, kind: Activation) -> Tensor<B, 2> {
    let half = input.dims()[1] / 2;
    activate(input.clone().narrow(1, 0, half), kind) * input.narrow(1, half, half)
}

pub fn rotate<B: Backend>(input: Tensor<B, 2>, angles: &Tensor<B, 2>) -> Tensor<B, 2> {
    let ([tokens, width], [_, head_size]) = (input.dims(), angles.dims());
    let halves =
        |whole: Tensor<B, 3>| [0, head_size / 2].map(|start| whole.clone().narrow(2, start, head_size / 2));
    let [first, second] = halves(input.reshape([tokens, width / head_size, head_size]));
    let [cos, sin] = halves(angles.clone().reshape([tokens, 1, head_size]));
    let turned = vec![first.clone() * cos.clone() - second.clone() * sin.clone(), second * cos + first * sin];
    Tensor::cat(turned, 2).reshape([tokens, width])
}

pub fn attend<B: Backend>(inputs: [Tensor<B, 2>; 3], heads: Heads, mask: &Mask) -> Tensor<B, 2> {
    let ([query, key, value], queries, keys) = (inputs, mask.queries(), mask.keys());
    let sequence = |index: usize| {
        let [key, value] = [&key, &value].map(|rows| view(rows, 0, index * keys..(index + 1) * keys));
        attend_in_one_sequence(
            view(&query, 0, index * queries..(index + 1) * queries),
            key,
            value,
            heads,
            mask,
        )
    };
    Tensor::cat((0..query.dims()[0] / queries).map(sequence).collect(), 0)
}

fn attend_in_one_sequence<B: Backend>(
    query: Tensor<B, 2>,
    key: Tensor<B, 2>,
    value: Tensor<B, 2>,
    heads: Heads,
    mask: &Mask,
) -> Tensor<B, 2> {
    let ([queries, width], [keys, _]) = (query.dims(), key.dims());
    let by_head = |rows: Tensor<B, 2>, tokens: usize, count: usize| {
        rows.reshape([tokens, count, heads.size]).swap_dims(0, 1)
    };
    // The query heads of a group are stacked as rows, so keys and values are never repeated.
    let grouped = [heads.key_value, heads.query / heads.key_value * queries];
    let query = by_head(query / (heads.size as f32).sqrt(), queries, heads.query)
        .reshape([grouped[0], grouped[1], heads.size]);
    let scores = query.matmul(by_head(key, keys, heads.key_value).swap_dims(1, 2));
    let mut scores = scores.reshape([heads.query, queries, keys]);
    if !mask.padding.is_empty() || mask.visible().any(|visible| visible < keys) {
        let flags = |visible: usize| (0..keys).map(move |key| key >= visible || mask.padding.contains(&key));
        let hidden = TensorData::new(mask.visible().flat_map(flags).collect(), [1, queries, keys]);
        let hidden = Tensor::<B, 3, Bool>::from_data(hidden, &scores.device());
        scores = scores.mask_fill(hidden.expand([heads.query, queries, keys]), -1e30);
    }
    let weights = activation::softmax(scores, 2).reshape([grouped[0], grouped[1], keys]);
    let mixed = weights.matmul(by_head(value, keys, heads.key_value));
    mixed.reshape([heads.query, queries, heads.size]).swap_dims(0, 1).reshape([queries, width])
}

pub fn store<B: Backend>(cache: &mut Tensor<B, 2>, at: usize, rows: Tensor<B, 2>) {
    let [count, width] = rows.dims();
    cache.inplace(|cache| cache.slice_assign([at..at + count, 0..width], rows));
}

/// It holds ones, since zeroed pages would be mapped only on first use, inside a measured step.
pub fn blank<B: Backend>(shape: [usize; 2], device: &B::Device) -> Tensor<B, 2> {
    Tensor::ones(shape, device)
}

pub fn best_token<B: Backend>(logits: Tensor<B, 2>, allowed: Range<usize>) -> Tensor<B, 1, Int> {
    let is_spoilt = logits.clone().narrow(1, 0, 1).is_nan();
    let best = view(&logits, 1, allowed.clone()).argmax(1) + allowed.start as u32;
    best.mask_fill(is_spoilt, -1).reshape([1])
}

pub fn view<B: Backend>(input: &Tensor<B, 2>, axis: usize, range: Range<usize>) -> Tensor<B, 2> {
    input.clone().narrow(axis, range.start, range.len())
}

pub fn shuffle_pixels<B: Backend>(patches: Tensor<B, 2>, side: usize, factor: usize) -> Tensor<B, 2> {
    let [count, width] = patches.dims();
    patches
        .reshape([count / (side * factor), factor, side / factor, factor * width])
        .swap_dims(1, 2)
        .reshape([count / (factor * factor), factor * factor * width])
}
