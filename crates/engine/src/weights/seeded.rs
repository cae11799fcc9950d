//! Weights from a seed. A dense network takes the same time with any values that are not subnormal.

use rand::Rng;
use vlaprof_seeds::stream;

/// A uniform distribution.
#[derive(Clone, Copy)]
pub struct Spread {
    center: f32,
    radius: f32,
}

impl Spread {
    pub const NEAR_ZERO: Self = Self { center: 0.0, radius: 0.05 };
    pub const NEAR_ONE: Self = Self { center: 1.0, radius: 0.05 };

    /// Weights that keep the variance of `inputs` inputs, so that no depth of layers overflows or fades.
    pub fn keeping_variance(inputs: usize) -> Self {
        Self { center: 0.0, radius: (3.0 / inputs as f32).sqrt() }
    }
}

/// A value depends only on the seed, its tensor and its place, not on how the tensor is cut up among threads.
pub fn fill(seed: u64, name: &str, first_value: usize, spread: Spread, values: &mut [f32]) {
    let mut rng = stream(seed, &["weights", name]);
    // The stream is addressed in 32-bit words, each of which gives two values.
    rng.set_word_pos(first_value as u128 / 2);
    let mut draws = vec![0i16; values.len() + first_value % 2];
    rng.fill(&mut draws[..]);
    let step = spread.radius / 32_768.0;
    values
        .iter_mut()
        .zip(&draws[first_value % 2..])
        .for_each(|(value, &draw)| *value = spread.center + step * f32::from(draw));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_equals_its_place_in_the_whole() {
        let (mut whole, mut part) = ([0.0; 300], [0.0; 100]);
        fill(7, "w", 0, Spread::NEAR_ZERO, &mut whole);
        fill(7, "w", 133, Spread::NEAR_ZERO, &mut part);
        assert_eq!(part, whole[133..233]);
    }
}
