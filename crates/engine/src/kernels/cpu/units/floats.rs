//! The f32 units that are safe Rust: `pulp` has the instructions of AVX2 and AVX-512.

use pulp::{Simd, WithSimd};

use super::super::panels::{PANEL, Stored, widen};
use super::super::vectors::best_vectors;
use super::loops::{self, Instructions, STREAMS};
use super::{Blocks, Product, Unit};
use crate::Arithmetic;

#[derive(Clone, Copy)]
pub struct Floats<S>(pub S);

impl<S: Simd> Instructions for Floats<S> {
    type Vector = S::f32s;
    const ARITHMETIC: Arithmetic = Arithmetic::F32;

    #[inline(always)]
    fn splat(self, word: u32) -> S::f32s {
        self.0.splat_f32s(f32::from_bits(word))
    }

    #[inline(always)]
    fn multiply_add(self, sums: S::f32s, input: S::f32s, weights: S::f32s) -> S::f32s {
        self.0.mul_add_e_f32s(input, weights, sums)
    }
}

impl WithSimd for Product<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        loops::multiply(Floats(simd), self);
    }
}

/// [`loops::one_row`] in f32, on weights that are widened as they are read.
pub fn one_row_of_floats<T: Stored>(
    input: &[u32],
    panels: [&[[T; PANEL]]; STREAMS],
) -> [[f32; PANEL]; STREAMS] {
    struct OneRow<'a, T>(&'a [u32], [&'a [[T; PANEL]]; STREAMS]);
    impl<T: Stored> WithSimd for OneRow<'_, T> {
        type Output = [[f32; PANEL]; STREAMS];

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            loops::one_row(
                Floats(simd),
                self.0,
                self.1,
                #[inline(always)]
                |line| widen(line),
            )
        }
    }
    best_vectors().dispatch(OneRow(input, panels))
}

struct Spin(usize);

impl WithSimd for Spin {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        loops::spin(Floats(simd), self.0)
    }
}

/// The unit of the instruction set that `$found` gives, if this CPU has it.
macro_rules! unit {
    ($name:literal, is_avx512: $is_avx512:literal, $found:expr) => {
        $found.map(|_| Unit {
            name: $name,
            arithmetic: Arithmetic::F32,
            is_twin: false,
            is_avx512: $is_avx512,
            largest_weight: 127.0,
            weight_flip: 0,
            blocks: Blocks::FOR_VECTORS,
            multiply: |product| Simd::vectorize($found.expect("it was there before"), product),
            one_row: |input, panels| one_row_of_floats::<f32>(input, panels.map(bytemuck::cast_slice)),
            spin: |rounds| Simd::vectorize($found.expect("it was there before"), Spin(rounds)),
        })
    };
}

pub fn present() -> Vec<Unit> {
    let units = [
        #[cfg(target_arch = "x86_64")]
        unit!("AVX-512", is_avx512: true, pulp::x86::V4::try_new()),
        #[cfg(target_arch = "x86_64")]
        unit!("AVX2", is_avx512: false, pulp::x86::V3::try_new()),
        unit!("scalar", is_avx512: false, Some(pulp::Scalar)),
    ];
    units.into_iter().flatten().collect()
}
