//! What lets plain loops use the CPU's vector units: a choice of instruction set at run time, and `exp`
//! without a call.

use std::f32::consts::{LN_2, LOG2_E};
use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

pub const CACHE_LINE_BYTES: usize = 64;

/// Set to `avx2`, it keeps the engine off AVX-512, and set to `avx512` off AMX. So one CPU can time each.
pub const VECTORS_VARIABLE: &str = "VLAPROF_CPU_VECTORS";

pub fn is_capped_at_avx2() -> bool {
    static IS_CAPPED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(VECTORS_VARIABLE).is_some_and(|value| value == "avx2"));
    *IS_CAPPED
}

#[cfg(target_arch = "x86_64")]
pub fn is_capped_at_avx512() -> bool {
    static IS_CAPPED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(VECTORS_VARIABLE).is_some_and(|value| value == "avx512"));
    *IS_CAPPED
}

#[inline]
pub fn best_vectors() -> Arch {
    static BEST: LazyLock<Arch> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = pulp::x86::V3::try_new().filter(|_| is_capped_at_avx2()) {
            return Arch::V3(avx2);
        }
        Arch::new()
    });
    *BEST
}

/// Arithmetic for the instruction set that a kernel is being compiled for.
#[derive(Clone, Copy)]
pub struct Maths {
    has_multiply_add: bool,
}

impl Maths {
    /// `a x b + c`. Without the instruction, `f32::mul_add` would be a slow call.
    #[inline(always)]
    pub fn multiply_add(self, a: f32, b: f32, c: f32) -> f32 {
        if self.has_multiply_add { a.mul_add(b, c) } else { a * b + c }
    }

    /// The coefficients go from the highest power down.
    #[inline(always)]
    pub fn polynomial<const TERMS: usize>(self, x: f32, coefficients: [f32; TERMS]) -> f32 {
        let mut value = coefficients[0];
        for &coefficient in &coefficients[1..] {
            value = self.multiply_add(value, x, coefficient);
        }
        value
    }

    /// Within 3e-7 of `2^x`, relatively, for x up to 127.
    #[inline(always)]
    pub fn exp2(self, x: f32) -> f32 {
        // Adding 1.5 x 2^23 leaves the nearest whole number in the low bits; 127 is the exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // The floor keeps results, and their products with weights, clear of slow subnormal numbers.
        const FLOOR: f32 = -86.0;
        // A Chebyshev fit to 2^x between -1/2 and 1/2.
        const SERIES: [f32; 6] =
            [0.001_339_086_3, 0.009_676_032, 0.055_503_57, 0.240_221_07, LN_2, 1.000_000_1];
        let x = if x < FLOOR { FLOOR } else { x };
        let rounded = x + ROUNDER;
        self.polynomial(x - (rounded - ROUNDER), SERIES) * f32::from_bits(rounded.to_bits() << 23)
    }

    /// `1 / (1 + e^-x)`.
    #[inline(always)]
    pub fn sigmoid(self, x: f32) -> f32 {
        let power = -LOG2_E * x;
        1.0 / (1.0 + self.exp2(if power > 86.0 { 86.0 } else { power }))
    }
}

/// Runs `kernel` as compiled for the best instruction set of this CPU. It must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<Output>(kernel: impl FnMut(Maths) -> Output) -> Output {
    // pulp takes a closure directly too, but through a shim compiled for the baseline instruction set.
    struct Kernel<F>(F);
    impl<Output, F: FnMut(Maths) -> Output> WithSimd for Kernel<F> {
        type Output = Output;

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) -> Output {
            (self.0)(Maths { has_multiply_add: S::F32_LANES > 1 })
        }
    }
    best_vectors().dispatch(Kernel(kernel))
}

/// [`vectorised`], with the attribute that it needs.
macro_rules! with_best_vectors {
    (|$maths:pat_param| $body:block) => {
        $crate::kernels::cpu::vectors::vectorised(
            #[inline(always)]
            |$maths| $body,
        )
    };
}
pub(super) use with_best_vectors;

/// Keeps the compiler from vectorising a loop over lines across its turns, with slow gathers and scatters, when each
/// line is a vector already.
#[inline(always)]
pub fn end_of_line() {
    std::hint::black_box(());
}

/// Asks for the cache line that lies `bytes` after `origin`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(origin: *const T, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and cannot fault at any address. Every x86-64 CPU has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(origin.cast::<i8>().wrapping_add(bytes));
    }
}

/// Asks for a cache line that is not to crowd the first-level cache yet.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch_for_later(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `prefetch`.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

/// Asks for as much memory as `values` takes, starting `bytes` after them.
#[inline(always)]
pub fn prefetch_all<T>(values: &[T], bytes: usize) {
    for offset in (0..size_of_val(values)).step_by(CACHE_LINE_BYTES) {
        prefetch(values.as_ptr(), bytes + offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp2_is_as_exact_as_it_says() {
        for maths in [false, true].map(|has_multiply_add| Maths { has_multiply_add }) {
            for x in (-86_000..127_000).map(|thousandths| thousandths as f32 / 1000.0) {
                assert!((f64::from(maths.exp2(x)) / f64::from(x).exp2() - 1.0).abs() < 3e-7, "{x}");
            }
            assert!(maths.exp2(f32::NAN).is_nan() && maths.sigmoid(f32::NAN).is_nan());
        }
    }
}
