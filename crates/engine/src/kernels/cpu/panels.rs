//! How weights lie in memory: in panels of lines, each weight in one of four types.

use std::ops::Range;

use bytemuck::Pod;
use half::{bf16, f16};

use super::vectors::CACHE_LINE_BYTES;

/// The outputs in one panel. A panel holds a line of this many weights for each word of input, one after another.
pub const PANEL: usize = 16;

/// How a weight is stored for f32 arithmetic. The narrower arithmetics store their own words.
pub trait Stored: Pod + Send + Sync {
    /// Whether a row is divided by its own scale before it is stored.
    const IS_SCALED: bool = false;

    fn narrow(value: f32) -> Self;
    /// Written in plain integer operations, which the compiler turns into vector ones.
    fn widen(self) -> f32;
}

impl Stored for f32 {
    #[inline]
    fn narrow(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Bf16(u16);

impl Stored for Bf16 {
    #[inline]
    fn narrow(value: f32) -> Self {
        Self(bf16::from_f32(value).to_bits())
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Half(i16);

impl Stored for Half {
    #[inline]
    fn narrow(value: f32) -> Self {
        Self(f16::from_f32(value.clamp(-65504.0, 65504.0)).to_bits() as i16)
    }

    /// Moves the fields into place, then corrects the exponent's bias by 2^112. Exact for every finite value.
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits((i32::from(self.0) << 13) as u32 & 0x8fff_e000) * f32::from_bits(0x7780_0000)
    }
}

impl Stored for i8 {
    const IS_SCALED: bool = true;

    #[inline]
    fn narrow(value: f32) -> Self {
        (value + 0.5f32.copysign(value)) as i8
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from(self)
    }
}

/// A line as the words of f32 arithmetic.
#[inline(always)]
pub fn widen<T: Stored>(line: &[T; PANEL]) -> [u32; PANEL] {
    let mut wide = [0; PANEL];
    for (wide, stored) in wide.iter_mut().zip(line) {
        *wide = stored.widen().to_bits();
    }
    wide
}

/// Room for panels, no line of which straddles two cache lines.
pub struct Lines {
    /// With a cache line to spare. Zeroed words take no memory until a thread writes them.
    words: Vec<u32>,
}

impl Lines {
    pub fn zeroed<T>(count: usize) -> Self {
        Self { words: vec![0; (count * size_of::<[T; PANEL]>() + CACHE_LINE_BYTES) / size_of::<u32>()] }
    }

    fn aligned_words(&self) -> Range<usize> {
        let first = self.words.as_ptr().align_offset(CACHE_LINE_BYTES);
        first..first + self.words.len() - CACHE_LINE_BYTES / size_of::<u32>()
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [[T; PANEL]] {
        let words = self.aligned_words();
        bytemuck::cast_slice_mut(&mut self.words[words])
    }

    pub fn panels<T: Pod>(&self, depth: usize) -> Panels<'_, T> {
        Panels { lines: bytemuck::cast_slice(&self.words[self.aligned_words()]), depth }
    }
}

#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub lines: &'a [[T; PANEL]],
    /// The lines from one panel to the next.
    pub depth: usize,
}

impl<'a, T> Panels<'a, T> {
    /// The lines of this panel, and all that follow.
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &'a [[T; PANEL]] {
        &self.lines[index * self.depth..]
    }

    pub fn starting_at(self, panel: usize, line: usize) -> Self {
        Self { lines: &self.panel(panel)[line..], ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_half_widens_exactly() {
        for half in (0..=u16::MAX).map(f16::from_bits).filter(|half| half.is_finite()) {
            assert_eq!(Half(half.to_bits() as i16).widen().to_bits(), half.to_f32().to_bits());
        }
    }
}
