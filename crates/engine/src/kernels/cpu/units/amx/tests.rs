//! All of the unit but its instructions, on any CPU.

use rand::Rng;
use vlaprof_seeds::stream;

use super::super::twins;
use super::*;
use crate::kernels::cpu::attention::Attention;
use crate::kernels::cpu::packed::PackedMatrix;
use crate::kernels::{Activation, Heads, MatrixSource};

/// Does what Intel's manual says that the instructions do.
struct Portable<const IS_INT8: bool>([[Tile; 2]; 2]);

impl<const IS_INT8: bool> TileRegisters for Portable<IS_INT8> {
    const ARITHMETIC: Arithmetic = if IS_INT8 { Arithmetic::Int8 } else { Arithmetic::Bf16 };

    fn zero_sums(&mut self) {
        self.0 = [[ZEROS; 2]; 2];
    }

    fn add_products(&mut self, input: &[Tile; 2], weights: [&[Line; SIDE]; 2]) {
        for (sums, input) in self.0.iter_mut().zip(input) {
            for (sums, weights) in sums.iter_mut().zip(weights) {
                for (sums, input) in sums.0.iter_mut().zip(&input.0) {
                    for (&word, line) in input.iter().zip(weights) {
                        for (sum, &weight) in sums.iter_mut().zip(line) {
                            *sum = twins::add_dot_product(Self::ARITHMETIC, *sum, word, weight);
                        }
                    }
                }
            }
        }
    }

    fn store_sums(&self, sums: &mut [[Tile; 2]; 2]) {
        *sums = self.0;
    }
}

/// The registers start with stale sums, as real ones do.
fn stand_in<const IS_INT8: bool>() -> &'static Unit {
    let twin = twins::of(Portable::<IS_INT8>::ARITHMETIC);
    let on_tiles =
        |product: Product| multiply(Portable::<IS_INT8>([[Tile([[!0; PANEL]; SIDE]); 2]; 2]), product);
    Box::leak(Box::new(unit(*twin, on_tiles, twin.spin)))
}

fn stand_ins() -> [&'static Unit; 2] {
    [stand_in::<false>(), stand_in::<true>()]
}

fn random(count: usize, name: &str) -> Vec<f32> {
    let mut rng = stream(0, &[name]);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn rows(values: &[f32], width: usize) -> Rows<'_> {
    Rows { values, count: values.len() / width, width, stride: width }
}

fn assert_near(found: &[f32], expected: &[f32]) {
    assert!(found.len() == expected.len() && expected.iter().any(|value| value.abs() > 0.01));
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3));
}

#[test]
fn the_stand_in_matches_its_twin() {
    assert!(stand_ins().iter().all(|unit| unit.matches_its_twin()));
}

/// The first is cut at a depth that is no whole tile, and the second has more panels than a block.
#[test]
fn a_product_in_amxs_blocks_equals_the_twins() {
    for (count, inputs, outputs) in [(35, 4150, 40), (70, 70, 1100)] {
        let (input, weights) = (random(count * inputs, "input"), random(inputs * outputs, "weights"));
        let read_rows =
            |first: usize, rows: &mut [f32]| rows.copy_from_slice(&weights[first * inputs..][..rows.len()]);
        let product = |unit: &'static Unit| {
            let source = MatrixSource { outputs, inputs, read_rows: &read_rows };
            let matrix = PackedMatrix::new(&source, unit.arithmetic.precision(), unit);
            let output = matrix.project(rows(&input, inputs), None, Activation::Identity, None);
            (0..count).flat_map(|row| output.rows().row(row).to_vec()).collect::<Vec<f32>>()
        };
        for unit in stand_ins() {
            assert_near(&product(unit), &product(twins::of(unit.arithmetic)));
        }
    }
}

#[test]
fn attention_in_amxs_blocks_equals_the_twins() {
    let (tokens, heads) = (100, Heads { query: 2, key_value: 2, size: 72 });
    let width = heads.query * heads.size;
    let values = ["queries", "keys", "values"].map(|name| random(tokens * width, name));
    let [query, key, value] = values.each_ref().map(|values| rows(values, width));
    let attend = |unit: &'static Unit| {
        let (mut output, visible) = (vec![0.0; tokens * width], vec![tokens; tokens]);
        Attention { unit, query, key, value, heads, visible: &visible, padding: 0..0 }.run(
            &mut output,
            width,
            None,
        );
        output
    };
    for unit in stand_ins() {
        assert_near(&attend(unit), &attend(twins::of(unit.arithmetic)));
    }
}
