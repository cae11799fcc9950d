//! How weights lie in memory: in panels of lines, each weight in one of four types.

use half::{bf16, f16};

/// The outputs in one panel. A panel holds a line of this many weights for each input, one after another.
pub const PANEL: usize = 16;

/// How a weight is stored. All arithmetic is in f32.
pub trait Stored: bytemuck::Pod + Send + Sync {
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

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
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

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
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

/// A line of f32 weights that does not straddle two cache lines.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; PANEL]);

impl Line {
    pub const ZERO: Self = Self([0.0; PANEL]);
}

#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub lines: &'a [[T; PANEL]],
    pub inputs: usize,
}

impl<'a, T: Stored> Panels<'a, T> {
    #[inline(always)]
    pub fn panel(&self, index: usize) -> &'a [[T; PANEL]] {
        &self.lines[index * self.inputs..][..self.inputs]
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
