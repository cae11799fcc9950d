//! The units of 64-bit Arm. Each step is one line of assembly, which multiplies by the first word of a register.
//!
//! An input then needs only a load. The compiler would copy it to every lane, which takes a turn of a multiply
//! unit. Rust also has no stable intrinsics for the bf16 and int8 instructions.

use std::arch::aarch64::uint32x4_t;
use std::arch::asm;

use bytemuck::cast;

use super::Unit;
use super::detect::unit;
use super::loops::Instructions;
use crate::Arithmetic;

pub fn present() -> impl Iterator<Item = Unit> {
    let units = [
        unit!("NEON", Floats, largest_weight: 127.0, is_aarch64_feature_detected("neon")),
        unit!("NEON BF16", Bf16, largest_weight: 127.0, is_aarch64_feature_detected("bf16")),
        unit!("NEON dot product", DotProduct, largest_weight: 127.0, is_aarch64_feature_detected("dotprod")),
    ];
    units.into_iter().flatten()
}

/// The private type `$name`, whose step is the instruction `$step` of the CPU feature `$feature`.
macro_rules! instructions {
    ($name:ident, $arithmetic:ident, $feature:literal, $step:literal) => {
        #[derive(Clone, Copy)]
        struct $name;

        impl $name {
            #[inline]
            #[target_feature(enable = $feature)]
            fn step(mut sums: uint32x4_t, input: f32, weights: uint32x4_t) -> uint32x4_t {
                // SAFETY: this function is compiled for the instruction, which touches only these registers.
                unsafe {
                    asm!(
                        $step,
                        sums = inout(vreg) sums, weights = in(vreg) weights, input = in(vreg) input,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                sums
            }
        }

        impl Instructions for $name {
            type Vector = uint32x4_t;
            const ARITHMETIC: Arithmetic = Arithmetic::$arithmetic;
            /// A Cortex-A76 or A78 cannot multiply unsigned bytes by signed ones.
            const HAS_UNSIGNED_WEIGHTS: bool = matches!(Self::ARITHMETIC, Arithmetic::Int8);

            #[inline(always)]
            fn splat(self, word: u32) -> uint32x4_t {
                cast([word; 4])
            }

            #[inline(always)]
            fn multiply_add(self, sums: uint32x4_t, input: uint32x4_t, weights: uint32x4_t) -> uint32x4_t {
                // As an f32, the word is loaded straight into a vector register.
                let [word, ..]: [f32; 4] = cast(input);
                // SAFETY: only `unit!` makes this type, inside a function that is compiled for the feature.
                unsafe { Self::step(sums, word, weights) }
            }

            #[inline(always)]
            fn bare_multiply(self, last: uint32x4_t, factor: uint32x4_t) -> uint32x4_t {
                self.multiply_add(last, factor, factor)
            }
        }
    };
}

instructions!(Floats, F32, "neon", "fmla {sums:v}.4s, {weights:v}.4s, {input:v}.s[0]");
instructions!(Bf16, Bf16, "bf16", "bfdot {sums:v}.4s, {weights:v}.8h, {input:v}.2h[0]");
instructions!(DotProduct, Int8, "dotprod", "udot {sums:v}.4s, {weights:v}.16b, {input:v}.4b[0]");
