//! A portable twin of each arithmetic's units: the same loops, on plain arrays of any vector's width.

use bytemuck::Pod;

use super::loops::{self, Instructions};
use super::{Blocks, Unit};
use crate::Arithmetic;

/// `VALUES` to a word says which arithmetic it is, and `Words` how wide a vector.
#[derive(Clone, Copy)]
struct Twin<const VALUES: usize, Words>(std::marker::PhantomData<Words>);

impl<const VALUES: usize, Words: Pod + AsRef<[u32]> + AsMut<[u32]>> Instructions for Twin<VALUES, Words> {
    type Vector = Words;
    const ARITHMETIC: Arithmetic = match VALUES {
        1 => Arithmetic::F32,
        2 => Arithmetic::Bf16,
        _ => Arithmetic::Int8,
    };

    fn splat(self, word: u32) -> Words {
        let mut words = Words::zeroed();
        words.as_mut().fill(word);
        words
    }

    #[inline(never)]
    fn multiply_add(self, mut sums: Words, input: Words, weights: Words) -> Words {
        for ((sum, &input), &weights) in sums.as_mut().iter_mut().zip(input.as_ref()).zip(weights.as_ref()) {
            *sum = add_dot_product(Self::ARITHMETIC, *sum, input, weights);
        }
        sums
    }
}

/// What one lane of one step does.
pub fn add_dot_product(arithmetic: Arithmetic, sum: u32, input: u32, weights: u32) -> u32 {
    let float = f32::from_bits;
    match arithmetic {
        Arithmetic::F32 => (float(sum) + float(input) * float(weights)).to_bits(),
        Arithmetic::Bf16 => {
            let high = float(input & 0xffff_0000) * float(weights & 0xffff_0000);
            (float(sum) + high + float(input << 16) * float(weights << 16)).to_bits()
        }
        Arithmetic::Int8 => {
            let pairs = input.to_le_bytes().into_iter().zip(weights.to_le_bytes());
            sum.wrapping_add_signed(
                pairs.map(|(input, weight)| i32::from(input) * i32::from(weight as i8)).sum(),
            )
        }
    }
}

const fn twin<const VALUES: usize, Words: Pod + AsRef<[u32]> + AsMut<[u32]>>() -> Unit {
    Unit {
        name: "portable",
        arithmetic: Twin::<VALUES, Words>::ARITHMETIC,
        is_twin: true,
        is_avx512: false,
        largest_weight: 127.0,
        weight_flip: 0,
        blocks: Blocks::FOR_VECTORS,
        multiply: |product| loops::multiply(Twin::<VALUES, Words>(Default::default()), product),
        one_row: |input, panels| {
            loops::one_row(Twin::<VALUES, Words>(Default::default()), input, panels, |line| *line)
        },
        spin: |rounds| loops::spin(Twin::<VALUES, Words>(Default::default()), rounds),
    }
}

pub fn of(arithmetic: Arithmetic) -> &'static Unit {
    match arithmetic {
        Arithmetic::F32 => &const { twin::<1, [u32; 4]>() },
        Arithmetic::Bf16 => &const { twin::<2, [u32; 16]>() },
        Arithmetic::Int8 => &const { twin::<4, [u32; 8]>() },
    }
}
