//! Each CPU kernel against the plain burn operation, on sizes that fit no tile.

use burn::backend::Flex;
use burn::prelude::{Int, Tensor, TensorData};
use rand::Rng;

use super::*;
use crate::seeds::stream;

const ACTIVATIONS: [Activation; 5] =
    [Activation::Identity, Activation::Gelu, Activation::GeluTanh, Activation::Silu, Activation::Relu];

fn values(count: usize, name: &str) -> Vec<f32> {
    let mut rng = stream(count as u64, &[name]);
    (0..count).map(|_| rng.random_range(-2.0..2.0)).collect()
}

/// A view into a wider tensor, as the layers pass them.
fn random(rows: usize, width: usize, name: &str) -> Tensor<Flex, 2> {
    let wider = TensorData::new(values(rows * (width + 3), name), [rows, width + 3]);
    Tensor::<Flex, 2>::from_data(wider, &Default::default()).narrow(1, 2, width)
}

#[track_caller]
fn assert_close(fast: Tensor<Flex, 2>, plain: Tensor<Flex, 2>, tolerance: f32) {
    assert_eq!(fast.dims(), plain.dims());
    let largest = plain.clone().abs().max().into_scalar().max(1.0);
    for (fast, plain) in fast.into_data().iter::<f32>().zip(plain.into_data().iter::<f32>()) {
        assert!((fast - plain).abs() <= tolerance * largest, "{fast} against {plain}");
    }
}

#[test]
fn products_and_look_ups_match_in_every_precision() {
    let device = Default::default();
    for (rows, inputs, outputs) in
        [(1, 1, 1), (1, 603, 277), (2, 7, 17), (13, 1601, 33), (205, 530, 419), (1301, 9, 600)]
    {
        let weights = values(outputs * inputs, "weights");
        let read_rows =
            |first: usize, rows: &mut [f32]| rows.copy_from_slice(&weights[first * inputs..][..rows.len()]);
        let source = MatrixSource { outputs, inputs, read_rows: &read_rows };
        let dense =
            Tensor::<Flex, 2>::from_data(TensorData::new(weights.clone(), [outputs, inputs]), &device);
        let (input, bias) = (random(rows, inputs, "input"), random(1, outputs, "bias"));
        let ids = Tensor::<Flex, 1, Int>::from_data([outputs as i32 - 1, 0], &device);
        for (precision, tolerance) in
            [(Precision::F32, 2e-6), (Precision::F16, 1e-3), (Precision::Bf16, 8e-3), (Precision::Int8, 1e-2)]
        {
            let packed = Flex::hold(&source, precision, &device).unwrap();
            assert_close(
                Flex::look_up(&packed, ids.clone()),
                dense.clone().select(0, ids.clone()),
                tolerance,
            );
            for (activation, bias) in ACTIVATIONS.into_iter().zip([None, Some(&bias)].into_iter().cycle()) {
                let expected = plain::project(input.clone(), dense.clone(), bias, activation);
                assert_close(
                    Flex::project(input.clone(), &packed, bias, activation, precision),
                    expected,
                    tolerance,
                );
            }
        }
    }
}

#[test]
fn a_weight_that_is_no_number_spoils_its_output_in_every_precision() {
    let read_rows = |_: usize, rows: &mut [f32]| rows.copy_from_slice(&[1.0, f32::NAN, 1.0, 1.0]);
    let source = MatrixSource { outputs: 2, inputs: 2, read_rows: &read_rows };
    for precision in [Precision::F32, Precision::F16, Precision::Bf16, Precision::Int8] {
        let packed = Flex::hold(&source, precision, &Default::default()).unwrap();
        for activation in ACTIVATIONS {
            let found =
                Flex::project(random(1, 2, "input"), &packed, None, activation, precision).into_data();
            assert!(found.iter::<f32>().map(f32::is_nan).eq([true, false]), "{precision:?} {activation:?}");
        }
    }
}

#[test]
fn row_kernels_match() {
    for (rows, width) in [(1, 6), (3, 54), (400, 138)] {
        let (input, scale, shift) =
            (random(rows, width, "input") + 1.0, random(1, width, "scale"), random(1, width, "shift"));
        for (shift, takes_off_mean) in [(None, false), (Some(shift.clone()), false), (Some(shift), true)] {
            let terms = NormTerms { scale: scale.clone(), shift, takes_off_mean, epsilon: 1e-5 };
            assert_close(
                Flex::normalise(input.clone(), &terms, Precision::F32),
                plain::normalise(input.clone(), &terms),
                2e-6,
            );
        }
        for (activation, gain) in
            ACTIVATIONS.into_iter().flat_map(|activation| [(activation, 1.0), (activation, 100.0)])
        {
            assert_close(
                Flex::gate(input.clone() * gain, activation, Precision::F32),
                plain::gate(input.clone() * gain, activation),
                2e-6,
            );
        }
        let angles = random(rows, width / 3, "angles");
        assert_close(
            Flex::rotate(input.clone(), &angles, Precision::F32),
            plain::rotate(input.clone(), &angles),
            1e-6,
        );

        let (mut fast, mut expected) = (
            Tensor::zeros([rows + 5, width], &input.device()),
            Tensor::zeros([rows + 5, width], &input.device()),
        );
        Flex::store(&mut fast, 3, input.clone());
        plain::store(&mut expected, 3, input);
        assert_close(fast, expected, 0.0);
    }
}

#[test]
fn attention_matches_under_every_kind_of_mask() {
    for (queries, keys, query, key_value, size) in [
        (1, 1, 1, 1, 2),
        (3, 41, 6, 2, 10),
        (2, 9, 2, 1, 139),
        (7, 20, 1, 1, 266),
        (51, 300, 8, 1, 72),
        (131, 131, 3, 3, 17),
    ] {
        let heads = Heads { query, key_value, size };
        let (q, k, v) = (
            random(queries, query * size, "q"),
            random(keys, key_value * size, "k"),
            random(keys, key_value * size, "v"),
        );
        for mask in [
            Mask::causal(0..queries).with_block(0..queries, keys),
            Mask::causal(keys - queries..keys),
            Mask::causal(keys - queries..keys).with_padding(keys.div_ceil(3)..keys.div_ceil(2)),
        ] {
            let expected = plain::attend(q.clone(), k.clone(), v.clone(), heads, &mask);
            assert_close(Flex::attend(q.clone(), k.clone(), v.clone(), heads, &mask), expected, 5e-6);
        }
    }
}

#[test]
fn sequences_that_attend_together_do_not_see_one_another() {
    let (heads, mask) = (Heads { query: 2, key_value: 2, size: 6 }, Mask::bidirectional(5));
    let parts = ["q", "k", "v"].map(|name| random(15, 12, name));
    let alone = |sequence: usize| {
        let [q, k, v] = parts.clone().map(|part| part.narrow(0, 5 * sequence, 5));
        plain::attend(q, k, v, heads, &mask)
    };
    let [q, k, v] = parts.clone();
    assert_close(Flex::attend(q, k, v, heads, &mask), Tensor::cat((0..3).map(alone).collect(), 0), 5e-6);
}
