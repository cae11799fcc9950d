//! AMX's own instructions. Rust has no stable intrinsics for them. The compiler never uses a tile register, so each
//! keeps its value from one `asm!` to the next.

use std::arch::asm;

use super::{LINE_BYTES, Line, Product, SIDE, Tile, TileRegisters, Unit, ZEROS};
use crate::Arithmetic;
use crate::kernels::cpu::panels::PANEL;

/// The standard library has no stable test for AMX.
pub fn is_in_the_cpu() -> bool {
    // AMX-BF16, AMX-TILE and AMX-INT8, in EDX of leaf 7.
    const FEATURE_BITS: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    is_x86_feature_detected!("avx512f")
        && std::arch::x86_64::__cpuid_count(7, 0).edx & FEATURE_BITS == FEATURE_BITS
}

/// Linux lets a process use the tiles only after it has asked for room to save them.
#[cfg(target_os = "linux")]
fn is_permitted() -> bool {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: this system call takes no memory, and only grants that permission.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn is_permitted() -> bool {
    false
}

/// An AMX unit for each of the AVX-512 units of bf16 and of VNNI among `vectors`.
pub fn present(vectors: &[Unit]) -> Vec<Unit> {
    if !is_in_the_cpu() || !is_permitted() {
        return Vec::new();
    }
    // SAFETY: the CPU has AVX-512 and AMX, and the process may use it.
    let with_tiles = |unit: &Unit| match unit.name {
        "AVX-512 BF16" => Some(super::unit(
            *unit,
            |product| unsafe { multiply::<false>(product) },
            |rounds| unsafe { spin::<false>(rounds) },
        )),
        "AVX-512 VNNI" => Some(super::unit(
            *unit,
            |product| unsafe { multiply::<true>(product) },
            |rounds| unsafe { spin::<true>(rounds) },
        )),
        _ => None,
    };
    vectors.iter().filter_map(with_tiles).collect()
}

/// Having one shows that this thread's tiles can be used, and have their shape.
struct Registers<const IS_INT8: bool>;

impl<const IS_INT8: bool> Registers<IS_INT8> {
    /// # Safety
    ///
    /// The CPU must have AMX, and the process the permission to use it.
    unsafe fn of_this_thread() -> Self {
        thread_local! {
            static IS_SHAPED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
        }
        if !IS_SHAPED.replace(true) {
            // The layout is Intel's: the palette, then each tile's bytes in a row from 16, and its rows from 48.
            let mut shapes = [0u8; 64];
            shapes[0] = 1;
            for tile in 0..8 {
                (shapes[16 + 2 * tile], shapes[48 + tile]) = (LINE_BYTES as u8, SIDE as u8);
            }
            // SAFETY: the caller vouches for the instruction, which reads these 64 bytes.
            unsafe { asm!("ldtilecfg [{}]", in(reg) shapes.as_ptr(), options(nostack, readonly)) };
        }
        Self
    }
}

impl<const IS_INT8: bool> TileRegisters for Registers<IS_INT8> {
    const ARITHMETIC: Arithmetic = if IS_INT8 { Arithmetic::Int8 } else { Arithmetic::Bf16 };

    #[inline(always)]
    fn zero_sums(&mut self) {
        // SAFETY: the tiles can be used, and this touches no memory.
        unsafe {
            asm!("tilezero tmm0", "tilezero tmm1", "tilezero tmm2", "tilezero tmm3", options(nostack, nomem))
        };
    }

    #[inline(always)]
    fn add_products(&mut self, input: &[Tile; 2], weights: [&[Line; SIDE]; 2]) {
        macro_rules! step {
            ($dot:literal) => {
                asm!(
                    "tileloadd tmm4, [{input} + {stride}]",
                    "tileloaddt1 tmm6, [{left} + {stride}]",
                    concat!($dot, " tmm0, tmm4, tmm6"),
                    "tileloaddt1 tmm7, [{right} + {stride}]",
                    concat!($dot, " tmm1, tmm4, tmm7"),
                    "tileloadd tmm5, [{input} + {stride} + 1024]",
                    concat!($dot, " tmm2, tmm5, tmm6"),
                    concat!($dot, " tmm3, tmm5, tmm7"),
                    input = in(reg) input, left = in(reg) weights[0], right = in(reg) weights[1],
                    stride = in(reg) LINE_BYTES, options(nostack, readonly),
                )
            };
        }
        // SAFETY: the tiles can be used, and each load reads the 16 whole lines of one reference.
        unsafe { if IS_INT8 { step!("tdpbusd") } else { step!("tdpbf16ps") } }
    }

    #[inline(always)]
    fn store_sums(&self, sums: &mut [[Tile; 2]; 2]) {
        // SAFETY: the tiles can be used, and the four stores fill exactly `sums`.
        unsafe {
            asm!(
                "tilestored [{to} + {stride}], tmm0",
                "tilestored [{to} + {stride} + 1024], tmm1",
                "tilestored [{to} + {stride} + 2048], tmm2",
                "tilestored [{to} + {stride} + 3072], tmm3",
                to = in(reg) sums.as_mut_ptr(), stride = in(reg) LINE_BYTES, options(nostack),
            );
        }
    }
}

/// # Safety
///
/// As for [`Registers::of_this_thread`].
#[target_feature(enable = "avx512f")]
unsafe fn multiply<const IS_INT8: bool>(product: Product) {
    // SAFETY: the caller vouches for it.
    super::multiply(unsafe { Registers::<IS_INT8>::of_this_thread() }, product);
}

/// Multiplies tiles of zeros with no load between, and returns the operations done.
///
/// # Safety
///
/// As for [`Registers::of_this_thread`].
unsafe fn spin<const IS_INT8: bool>(vector_rounds: usize) -> f64 {
    // One product of tiles takes 16 cycles, so fewer rounds take as long as those of a vector unit.
    let rounds = vector_rounds.div_ceil(SIDE);
    // SAFETY: the caller vouches for it.
    let mut registers = unsafe { Registers::<IS_INT8>::of_this_thread() };
    registers.zero_sums();
    registers.add_products(&[ZEROS; 2], [&ZEROS.0; 2]);
    macro_rules! round {
        ($dot:literal) => {
            asm!(
                concat!($dot, " tmm0, tmm4, tmm6"),
                concat!($dot, " tmm1, tmm4, tmm7"),
                concat!($dot, " tmm2, tmm5, tmm6"),
                concat!($dot, " tmm3, tmm5, tmm7"),
                options(nostack, nomem),
            )
        };
    }
    for _ in 0..rounds {
        // SAFETY: the tiles can be used, and this touches no memory.
        unsafe { if IS_INT8 { round!("tdpbusd") } else { round!("tdpbf16ps") } }
    }
    let multiply_adds = 4 * SIDE * PANEL * SIDE * Registers::<IS_INT8>::ARITHMETIC.values_per_word();
    2.0 * (rounds * multiply_adds) as f64
}
