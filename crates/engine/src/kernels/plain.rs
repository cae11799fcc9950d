//! The kernels as plain burn operations, which the CPU's are tested against.

use burn::prelude::{Backend, Bool, Tensor, TensorData};
use burn::tensor::activation;

use super::{Activation, Heads, Mask, NormTerms};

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
    let sums = input.matmul(weights.transpose());
    match bias {
        Some(bias) => activate(sums + bias.clone(), kind),
        None => activate(sums, kind),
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

pub fn attend<B: Backend>(
    query: Tensor<B, 2>,
    key: Tensor<B, 2>,
    value: Tensor<B, 2>,
    heads: Heads,
    mask: &Mask,
) -> Tensor<B, 2> {
    let ([queries, width], [keys, _]) = (query.dims(), key.dims());
    let flags = |visible: usize| (0..keys).map(move |key| key >= visible || mask.padding.contains(&key));
    let hidden = TensorData::new(mask.visible().flat_map(flags).collect(), [1, queries, keys]);
    let hidden =
        Tensor::<B, 3, Bool>::from_data(hidden, &query.device()).expand([heads.query, queries, keys]);
    let by_head = |rows: Tensor<B, 2>, tokens: usize, count: usize| {
        rows.reshape([tokens, count, heads.size]).swap_dims(0, 1)
    };
    // The query heads of a group are stacked as rows, so keys and values are never repeated.
    let grouped = [heads.key_value, heads.query / heads.key_value * queries];
    let query = by_head(query / (heads.size as f32).sqrt(), queries, heads.query)
        .reshape([grouped[0], grouped[1], heads.size]);
    let scores = query.matmul(by_head(key, keys, heads.key_value).swap_dims(1, 2));
    let scores = scores.reshape([heads.query, queries, keys]).mask_fill(hidden, -1e30);
    let weights = activation::softmax(scores, 2).reshape([grouped[0], grouped[1], keys]);
    let mixed = weights.matmul(by_head(value, keys, heads.key_value));
    mixed.reshape([heads.query, queries, heads.size]).swap_dims(0, 1).reshape([queries, width])
}

pub fn store<B: Backend>(cache: &mut Tensor<B, 2>, at: usize, rows: Tensor<B, 2>) {
    let [count, width] = rows.dims();
    cache.inplace(|cache| cache.slice_assign([at..at + count, 0..width], rows));
}
