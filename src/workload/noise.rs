//! Fresh sensor noise for each step, so that no cache can answer an input it has seen.

use rand::Rng;
use vlaprof_engine::Frame;

/// Scattered values rather than all of them: enough to change any hash, at a cost of microseconds.
const NOISY_VALUES: usize = 128;

/// Remembers the noise it added, so that a frame is the same again for the next step.
#[derive(Default)]
pub struct SensorNoise {
    flips: Vec<u32>,
}

impl SensorNoise {
    pub fn add(&mut self, frames: &mut [Frame], rng: &mut impl Rng) {
        self.flips.resize(frames.len() * NOISY_VALUES, 0);
        rng.fill(&mut self.flips[..]);
        self.flip(frames);
    }

    pub fn remove(&self, frames: &mut [Frame]) {
        self.flip(frames);
    }

    /// Changes a value by up to 15 levels; doing it twice undoes it.
    fn flip(&self, frames: &mut [Frame]) {
        for (frame, flips) in frames.iter_mut().zip(self.flips.chunks(NOISY_VALUES)) {
            for &flip in flips {
                let place = ((u64::from(flip) * frame.rgb.len() as u64) >> 32) as usize;
                frame.rgb[place] ^= (flip & 15) as u8;
            }
        }
    }
}
