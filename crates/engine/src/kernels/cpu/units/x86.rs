//! The bf16 and int8 units of x86-64. An int8 word holds unsigned inputs, or signed weights.

#[allow(clippy::wildcard_imports, reason = "the intrinsics have prefixes of their own")]
use std::arch::x86_64::*;

use bytemuck::cast;

use super::Unit;
use super::detect::unit;
use super::loops::Instructions;
use crate::Arithmetic;

pub fn present() -> impl Iterator<Item = Unit> {
    // Without VNNI, a pair of products is summed in 16 bits, which 2 x 255 x 64 just fits.
    let units = [
        unit!("AVX-512 BF16", Avx512Bf16, largest_weight: 127.0, is_x86_feature_detected("avx512f", "avx512bw", "avx512bf16")),
        unit!("AVX-512 VNNI", Avx512Vnni, largest_weight: 127.0, is_x86_feature_detected("avx512f", "avx512bw", "avx512vnni")),
        unit!("AVX-VNNI", AvxVnni, largest_weight: 127.0, is_x86_feature_detected("avx2", "avxvnni")),
        unit!("AVX-512", Avx512Pairs, largest_weight: 64.0, is_x86_feature_detected("avx512f", "avx512bw")),
        unit!("AVX2", Avx2Pairs, largest_weight: 64.0, is_x86_feature_detected("avx2")),
    ];
    units.into_iter().flatten()
}

// SAFETY, for every instruction below: these types are private, and only `unit!` makes one, inside a function
// that is compiled for the instruction's feature. No instruction touches memory.

#[derive(Clone, Copy)]
struct Avx512Bf16;

impl Instructions for Avx512Bf16 {
    type Vector = __m512;
    const ARITHMETIC: Arithmetic = Arithmetic::Bf16;

    #[inline(always)]
    fn splat(self, word: u32) -> __m512 {
        cast([word; 16])
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m512, input: __m512, weights: __m512) -> __m512 {
        unsafe { _mm512_dpbf16_ps(sums, cast(input), cast(weights)) }
    }
}

#[derive(Clone, Copy)]
struct Avx512Vnni;

impl Instructions for Avx512Vnni {
    type Vector = __m512i;
    const ARITHMETIC: Arithmetic = Arithmetic::Int8;

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        cast([word; 16])
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m512i, input: __m512i, weights: __m512i) -> __m512i {
        unsafe { _mm512_dpbusd_epi32(sums, input, weights) }
    }
}

#[derive(Clone, Copy)]
struct AvxVnni;

impl Instructions for AvxVnni {
    type Vector = __m256i;
    const ARITHMETIC: Arithmetic = Arithmetic::Int8;

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        cast([word; 8])
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m256i, input: __m256i, weights: __m256i) -> __m256i {
        unsafe { _mm256_dpbusd_avx_epi32(sums, input, weights) }
    }
}

#[derive(Clone, Copy)]
struct Avx512Pairs;

impl Instructions for Avx512Pairs {
    type Vector = __m512i;
    const ARITHMETIC: Arithmetic = Arithmetic::Int8;

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        cast([word; 16])
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m512i, input: __m512i, weights: __m512i) -> __m512i {
        let pairs = self.bare_multiply(input, weights);
        unsafe { _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1))) }
    }

    /// Another runtime may keep its sums in 16 bits, and need no second multiplication.
    #[inline(always)]
    fn bare_multiply(self, last: __m512i, factor: __m512i) -> __m512i {
        unsafe { _mm512_maddubs_epi16(last, factor) }
    }
}

#[derive(Clone, Copy)]
struct Avx2Pairs;

impl Instructions for Avx2Pairs {
    type Vector = __m256i;
    const ARITHMETIC: Arithmetic = Arithmetic::Int8;
    const IS_SHORT_OF_REGISTERS: bool = true;

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        cast([word; 8])
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m256i, input: __m256i, weights: __m256i) -> __m256i {
        let pairs = self.bare_multiply(input, weights);
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))) }
    }

    #[inline(always)]
    fn bare_multiply(self, last: __m256i, factor: __m256i) -> __m256i {
        unsafe { _mm256_maddubs_epi16(last, factor) }
    }
}
