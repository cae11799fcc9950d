//! Each CPU kernel against the plain burn operation, on sizes that fit no tile.

use burn::backend::Flex;
use burn::prelude::{Int, Tensor, TensorData};
use rand::Rng;
use vlaprof_seeds::stream;

use super::*;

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
            let packed = Flex::hold(&source, precision, Arithmetic::F32, &device).unwrap();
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

/// Where the CPU lacks an arithmetic, these tests run its twin.
const NARROW_TOLERANCES: [(Arithmetic, f32); 2] = [(Arithmetic::Bf16, 8e-3), (Arithmetic::Int8, 5e-2)];

fn held(weights: &Tensor<Flex, 2>, precision: Precision, arithmetic: Arithmetic) -> Matrix<Flex> {
    let ([outputs, inputs], values) = (weights.dims(), weights.to_data().iter().collect::<Vec<f32>>());
    let read_rows =
        |first: usize, rows: &mut [f32]| rows.copy_from_slice(&values[first * inputs..][..rows.len()]);
    let source = MatrixSource { outputs, inputs, read_rows: &read_rows };
    Flex::hold(&source, precision, arithmetic, &weights.device()).unwrap()
}

fn multiplied(input: &Tensor<Flex, 2>, weights: &Tensor<Flex, 2>, arithmetic: Arithmetic) -> Tensor<Flex, 2> {
    let packed = held(weights, arithmetic.precision(), arithmetic);
    Flex::project(input.clone(), &packed, None, Activation::Identity, Precision::F32)
}

#[test]
fn products_match_in_every_arithmetic() {
    for (rows, inputs, outputs) in [(1, 1, 1), (1, 603, 277), (2, 7, 17), (13, 4201, 33), (131, 130, 419)] {
        let (input, bias) = (random(rows, inputs, "input"), random(1, outputs, "bias"));
        let weights = random(outputs, inputs, "weights");
        let expected = plain::project(input.clone(), weights.clone(), Some(&bias), Activation::Silu);
        for (arithmetic, tolerance) in NARROW_TOLERANCES {
            let packed = held(&weights, arithmetic.precision(), arithmetic);
            let found = Flex::project(input.clone(), &packed, Some(&bias), Activation::Silu, Precision::F32);
            assert_close(found, expected.clone(), tolerance);
        }
    }
}

/// With one scale for the row and no mixing, every other input would round to zero.
#[test]
fn one_large_input_leaves_the_others_their_say_in_int8() {
    let input = random(8, 256, "input").slice_fill([0..8, 5..6], 600.0);
    let weights = random(64, 256, "weights").slice_fill([0..64, 5..6], 0.0);
    let expected = plain::project(input.clone(), weights.clone(), None, Activation::Identity);
    let size = |values: Tensor<Flex, 2>| values.abs().mean().into_scalar();
    let error = multiplied(&input, &weights, Arithmetic::Int8) - expected.clone();
    assert!(size(error) < 0.7 * size(expected));
}

#[test]
fn a_weight_or_an_input_that_is_no_number_spoils_its_outputs() {
    let weights = random(2, 2, "weights").slice_fill([0..1, 1..2], f32::NAN);
    let input = random(2, 2, "input").slice_fill([1..2, 0..1], f32::NAN);
    let widened =
        [Precision::F16, Precision::Bf16, Precision::Int8].map(|precision| (precision, Arithmetic::F32));
    let own = Arithmetic::ALL.map(|arithmetic| (arithmetic.precision(), arithmetic));
    for (precision, arithmetic) in widened.into_iter().chain(own) {
        let packed = held(&weights, precision, arithmetic);
        for (activation, rows) in
            ACTIVATIONS.into_iter().flat_map(|activation| [(activation, 1), (activation, 2)])
        {
            let input = input.clone().narrow(0, 0, rows);
            let found = Flex::project(input, &packed, None, activation, precision).into_data();
            let spoilt: Vec<bool> = found.iter::<f32>().map(f32::is_nan).collect();
            assert_eq!(
                spoilt,
                [true, false, true, true][..2 * rows],
                "{precision:?} {arithmetic:?} {activation:?}"
            );
        }
    }
}

#[test]
fn the_best_token_is_the_first_of_the_largest_that_are_allowed() {
    let mut logits = vec![0.0f32; 100];
    (logits[3], logits[70], logits[98]) = (9.0, 5.0, 5.0);
    let best = |logits: &[f32], allowed: Range<usize>| {
        let logits =
            Tensor::<Flex, 2>::from_data(TensorData::new(logits.to_vec(), [1, 100]), &Default::default());
        Flex::best_token(logits, allowed).into_data().iter::<i64>().next()
    };
    assert_eq!([0..100, 4..100, 71..100].map(|allowed| best(&logits, allowed)), [3, 70, 98].map(Some));
    assert_eq!(best(&[f32::NAN; 100], 0..100), Some(-1));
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
        for gate in [None, Some(scale.clone())] {
            let values = random(rows, width, "branch");
            let sum = input.clone() + gate.clone().map_or(values.clone(), |gate| values.clone() * gate);
            let branch = || Branch { values: values.clone(), gate: gate.clone() };
            let terms = NormTerms { scale: scale.clone(), shift: None, takes_off_mean: true, epsilon: 1e-5 };
            let [added, normalised] =
                Flex::add_and_normalise(input.clone(), branch(), &terms, Precision::F32);
            assert_close(Flex::add(input.clone(), branch()), sum.clone(), 1e-6);
            assert_close(added, sum.clone(), 1e-6);
            assert_close(normalised, plain::normalise(sum, &terms), 2e-6);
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
            let expected = plain::attend([q.clone(), k.clone(), v.clone()], heads, &mask);
            for (arithmetic, tolerance) in [(Arithmetic::F32, 5e-6)].into_iter().chain(NARROW_TOLERANCES) {
                let found =
                    Flex::attend([q.clone(), k.clone(), v.clone()], Attending::new(heads, &mask, arithmetic));
                assert_close(found, expected.clone(), tolerance);
            }
        }
    }
}

#[test]
fn sequences_that_attend_together_do_not_see_one_another() {
    let (heads, mask) = (Heads { query: 2, key_value: 2, size: 6 }, Mask::bidirectional(5));
    let parts = ["q", "k", "v"].map(|name| random(15, 12, name));
    let alone = |sequence: usize| {
        let [q, k, v] = parts.clone().map(|part| part.narrow(0, 5 * sequence, 5));
        plain::attend([q, k, v], heads, &mask)
    };
    let [q, k, v] = parts.clone();
    assert_close(
        Flex::attend([q, k, v], Attending::new(heads, &mask, Arithmetic::F32)),
        Tensor::cat((0..3).map(alone).collect(), 0),
        5e-6,
    );
}

#[test]
fn a_kept_prefix_gives_the_same_attention_as_packing_anew() {
    let heads = Heads { query: 4, key_value: 2, size: 24 };
    for (prefix_keys, arithmetic) in [(37, Arithmetic::F32), (48, Arithmetic::F32), (37, Arithmetic::Int8)] {
        let (mask, mut packed) = (Mask::causal(prefix_keys..prefix_keys + 9), Vec::new());
        for step in ["first", "second", "third"] {
            let with_prefix =
                |name: &str| Tensor::cat(vec![random(prefix_keys, 48, name), random(9, 48, step)], 0);
            let inputs = [random(9, 96, step), with_prefix("keys"), with_prefix("values")];
            let anew = Flex::attend(inputs.clone(), Attending::new(heads, &mask, arithmetic));
            let prefix = Some((prefix_keys, &mut packed));
            assert_close(
                Flex::attend(inputs, Attending { heads, mask: &mask, arithmetic, prefix }),
                anew,
                0.0,
            );
        }
    }
}
