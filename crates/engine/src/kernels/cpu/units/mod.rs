//! The CPU's units that multiply, one for each arithmetic and instruction set.
//!
//! All of them multiply words of four bytes. A word holds one f32, two bf16 or four int8 values, and one step
//! adds the dot product of an input's word and a weight's word to each of a vector of sums.

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "aarch64")]
mod arm;
mod check;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod detect;
mod floats;
mod loops;
mod twins;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use self::floats::one_row_of_floats;
pub use self::loops::{Product, STREAMS, Upcoming};
use super::panels::PANEL;
use super::vectors::is_capped_at_avx2;
use crate::Arithmetic;

pub type Line = [u32; PANEL];
/// One row times a few panels: the whole cost of decoding, which memory bandwidth bounds.
pub type OneRow<T> = fn(&[u32], [&[[T; PANEL]]; STREAMS]) -> [[f32; PANEL]; STREAMS];

/// How a product is cut up to suit a unit's tiles and the caches.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// The lines of weights handled at once: these and the next stay within the second-level cache.
    pub lines: usize,
    pub most_panels: usize,
    /// The rows whose sums are finished at once: a multiple of every tile's height.
    pub band_rows: usize,
    /// A block of attention has a multiple of this many queries, within the range that follows.
    pub query_step: usize,
    pub query_range: (usize, usize),
}

impl Blocks {
    pub const FOR_VECTORS: Self = Self {
        lines: 4096,
        most_panels: 16,
        band_rows: 30,
        query_step: loops::ROW_STEP,
        query_range: (24, 60),
    };
}

#[derive(Clone, Copy)]
pub struct Unit {
    pub name: &'static str,
    pub arithmetic: Arithmetic,
    /// A portable stand-in for instructions that this CPU lacks. It is for checks and tests, never for timing.
    pub is_twin: bool,
    is_avx512: bool,
    /// The most that an int8 weight may be.
    pub largest_weight: f32,
    /// The bits to flip in each word of weights before it is stored.
    pub weight_flip: u32,
    pub blocks: Blocks,
    pub multiply: fn(Product),
    pub one_row: OneRow<u32>,
    /// Multiplies in registers alone for so many rounds, and returns the operations done.
    pub spin: fn(usize) -> f64,
}

/// Every unit that this CPU has, the fastest of each arithmetic first.
pub fn present() -> &'static [Unit] {
    static PRESENT: LazyLock<Vec<Unit>> = LazyLock::new(|| {
        let mut units = floats::present();
        #[cfg(target_arch = "x86_64")]
        units.extend(x86::present());
        #[cfg(target_arch = "x86_64")]
        units.splice(0..0, amx::present(&units));
        #[cfg(target_arch = "aarch64")]
        units.splice(0..0, arm::present());
        units
    });
    &PRESENT
}

impl Unit {
    /// The unit that the engine multiplies in, or the twin where this CPU has none.
    pub fn of(arithmetic: Arithmetic) -> &'static Self {
        let own =
            present().iter().filter(|unit| unit.is_allowed()).find(|unit| unit.arithmetic == arithmetic);
        own.unwrap_or(twins::of(arithmetic))
    }

    fn is_allowed(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.name == amx::NAME && super::vectors::is_capped_at_avx512() {
            return false;
        }
        !(self.is_avx512 && is_capped_at_avx2())
    }
}
