//! Whether a unit gives its twin's sums, in every shape of tile.

use rand::Rng;
use vlaprof_seeds::stream;

use super::super::panels::{PANEL, Panels};
use super::super::rows::Rows;
use super::{Line, Product, Unit, Upcoming, twins};
use crate::Arithmetic;

/// These two pass the edges of AMX's tiles, which are the largest.
const DEPTH: usize = 37;
const MOST_ROWS: usize = 41;
const MOST_PANELS: usize = 9;

/// Words of whole numbers, so that every order of adding gives the same sums.
struct Operands {
    input: Vec<u32>,
    lines: Vec<Line>,
}

impl Operands {
    fn for_unit(unit: &Unit) -> Self {
        let mut rng = stream(0, &["unit check"]);
        let mut word = |lowest: i32, highest: i32| {
            // Half of the values are extremes, where a sum in 16 bits would overflow.
            let mut value = || match rng.random_range(0..4) {
                0 => lowest,
                1 => highest,
                _ => rng.random_range(lowest..=highest),
            };
            match unit.arithmetic {
                Arithmetic::F32 => (value() as f32).to_bits(),
                Arithmetic::Bf16 => (value() as f32).to_bits() | (value() as f32).to_bits() >> 16,
                Arithmetic::Int8 => u32::from_le_bytes([(); 4].map(|()| value() as u8)),
            }
        };
        let largest = unit.largest_weight as i32;
        Self {
            input: (0..MOST_ROWS * DEPTH).map(|_| word(0, 255)).collect(),
            lines: (0..MOST_PANELS * DEPTH).map(|_| [(); PANEL].map(|()| word(-largest, largest))).collect(),
        }
    }

    /// The weights as this unit stores them.
    fn stored_for(&self, unit: &Unit) -> Self {
        let lines = self.lines.iter().map(|line| line.map(|word| word ^ unit.weight_flip)).collect();
        Self { input: self.input.clone(), lines }
    }

    fn weights(&self) -> Panels<'_, u32> {
        Panels { lines: &self.lines, depth: DEPTH }
    }

    /// `rows x panels`, added to ones.
    fn multiply(&self, unit: &Unit, rows: usize, panels: usize) -> Vec<f32> {
        let mut sums = vec![1.0; rows * panels * PANEL];
        (unit.multiply)(Product {
            input: Rows { values: &self.input, count: rows, width: DEPTH, stride: DEPTH },
            weights: self.weights(),
            sums: &mut sums.chunks_mut(panels * PANEL).collect::<Vec<_>>(),
            adds: true,
            upcoming: Upcoming { panel_bytes: 100, ..Upcoming::nothing_after(self.weights()) },
        });
        sums
    }

    fn one_row(&self, unit: &Unit) -> Vec<f32> {
        (unit.one_row)(&self.input[..DEPTH], std::array::from_fn(|panel| self.weights().panel(panel)))
            .concat()
    }
}

fn shapes() -> impl Iterator<Item = (usize, usize)> {
    [4, 9, 13, MOST_ROWS].into_iter().flat_map(|rows| [1, 2, MOST_PANELS].map(|panels| (rows, panels)))
}

impl Unit {
    pub fn matches_its_twin(&self) -> bool {
        let (operands, twin) = (Operands::for_unit(self), twins::of(self.arithmetic));
        let own = operands.stored_for(self);
        let matches =
            |(rows, panels)| own.multiply(self, rows, panels) == operands.multiply(twin, rows, panels);
        shapes().all(matches) && own.one_row(self) == operands.one_row(twin)
    }
}

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::super::present;
    use super::*;

    fn values(arithmetic: Arithmetic, word: u32, is_signed: bool) -> Vec<f32> {
        match arithmetic {
            Arithmetic::F32 => vec![f32::from_bits(word)],
            Arithmetic::Bf16 => {
                bytemuck::cast::<u32, [u16; 2]>(word).map(|bits| bf16::from_bits(bits).to_f32()).into()
            }
            Arithmetic::Int8 if is_signed => bytemuck::cast::<u32, [i8; 4]>(word).map(f32::from).into(),
            Arithmetic::Int8 => word.to_le_bytes().map(f32::from).into(),
        }
    }

    /// The three twins have the vectors of NEON, AVX-512 and AVX2, so every shape of tile runs on any CPU.
    #[test]
    fn every_twin_gives_the_exact_sums() {
        for arithmetic in Arithmetic::ALL {
            let (twin, operands) = (twins::of(arithmetic), Operands::for_unit(twins::of(arithmetic)));
            let exact = |row: usize, output: usize| {
                let input =
                    (0..DEPTH).flat_map(|step| values(arithmetic, operands.input[row * DEPTH + step], false));
                let lines = operands.weights().panel(output / PANEL);
                let weights = lines.iter().flat_map(|line| values(arithmetic, line[output % PANEL], true));
                input.zip(weights).map(|(input, weight)| input * weight).sum::<f32>()
            };
            for (rows, panels) in shapes() {
                let expected =
                    (0..rows).flat_map(|row| (0..panels * PANEL).map(move |output| 1.0 + exact(row, output)));
                assert!(operands.multiply(twin, rows, panels).into_iter().eq(expected), "{arithmetic:?}");
            }
            assert!(operands.one_row(twin).into_iter().eq((0..4 * PANEL).map(|output| exact(0, output))));
        }
    }

    #[test]
    fn every_unit_of_this_cpu_matches_its_twin() {
        for unit in present() {
            assert!(unit.matches_its_twin(), "{} in {:?}", unit.name, unit.arithmetic);
        }
    }

    #[test]
    fn a_unit_with_the_wrong_instructions_is_caught() {
        let (right, wrong) = (*twins::of(Arithmetic::Int8), twins::of(Arithmetic::Bf16));
        assert!(!Unit { multiply: wrong.multiply, ..right }.matches_its_twin());
        assert!(!Unit { one_row: wrong.one_row, ..right }.matches_its_twin());
    }
}
