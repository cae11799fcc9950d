//! Latencies whose median and miss rate are known exactly.

use rand::Rng;
use rand_distr::StandardNormal;
use statrs::distribution::{ContinuousCDF, Normal};

/// The budget lies six deviations above the median, so nearly no call misses.
pub const NEVER: f64 = 1e-9;
pub const MS_PER_TOKEN: f64 = 0.02;
/// A stall adds this, and the budget lies halfway. A stalled call thus misses one deadline.
const STALL_MS: f64 = 60.0;

/// Each is a rising function of a standard normal score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    Independent,
    /// Log-normal, with a sigma of 1.
    HeavyTailed,
    /// The misses are all the calls of a few inputs.
    SlowInputs,
    /// Each call keeps this share of the last one's score.
    Drift(f64),
    /// The same, but log-normal with a sigma of 0.5.
    SkewedDrift(f64),
    /// The machine's speed drifts like that, by 10%, which multiplies the latency.
    SpeedDrift(f64),
    /// The misses come in stalls of this many calls on average, with no sign between them.
    Stalls(f64),
    /// The misses come from single calls, each of which lasts this many periods on average.
    LongCalls(f64),
}

impl Noise {
    /// 20 ms at 128 tokens and a score of 0.
    pub fn latency_ms(self, tokens: f64, score: f64) -> f64 {
        let usual_ms = 20.0 + MS_PER_TOKEN * (tokens - 128.0);
        match self {
            Self::HeavyTailed => usual_ms + score.exp_m1(),
            Self::SkewedDrift(_) => usual_ms + (0.5 * score).exp_m1(),
            Self::SpeedDrift(_) => usual_ms * (0.1 * score).exp(),
            _ => usual_ms + score,
        }
    }

    /// The budget that 128 tokens miss at `miss_rate`.
    pub fn budget_ms(self, miss_rate: f64) -> f64 {
        match self {
            Self::Stalls(_) | Self::LongCalls(_) => self.latency_ms(128.0, 0.0) + STALL_MS / 2.0,
            _ => self.latency_ms(128.0, Normal::standard().inverse_cdf(1.0 - miss_rate)),
        }
    }
}

/// Gives one call's latency after another.
pub struct Machine<R> {
    noise: Noise,
    miss_rate: f64,
    pub rng: R,
    score: f64,
    is_stalled: bool,
    score_of_sample: Vec<f64>,
}

impl<R: Rng> Machine<R> {
    pub fn new(noise: Noise, miss_rate: f64, mut rng: R) -> Self {
        let (score, is_stalled) = (rng.sample(StandardNormal), rng.random_bool(miss_rate));
        Self { noise, miss_rate, rng, score, is_stalled, score_of_sample: Vec::new() }
    }

    pub fn call_ms(&mut self, sample: usize, tokens: f64) -> f64 {
        while self.score_of_sample.len() <= sample {
            self.score_of_sample.push(self.rng.sample(StandardNormal));
        }
        let fresh: f64 = self.rng.sample(StandardNormal);
        let mixed = |shared: f64, weight: f64| weight.sqrt() * shared + (1.0 - weight).sqrt() * fresh;
        self.score = match self.noise {
            Noise::SlowInputs => mixed(self.score_of_sample[sample], 0.9999),
            Noise::Drift(keep) | Noise::SkewedDrift(keep) | Noise::SpeedDrift(keep) => {
                mixed(self.score, keep * keep)
            }
            _ => fresh,
        };
        self.noise.latency_ms(tokens, self.score) + self.stall_ms()
    }

    fn stall_ms(&mut self) -> f64 {
        let odds = self.miss_rate / (1.0 - self.miss_rate);
        match self.noise {
            Noise::Stalls(calls) => {
                self.is_stalled =
                    self.rng.random_bool(if self.is_stalled { 1.0 - 1.0 / calls } else { odds / calls });
                if self.is_stalled { STALL_MS } else { 0.0 }
            }
            Noise::LongCalls(mean_periods) if self.rng.random_bool(odds / (odds + mean_periods)) => {
                let mut periods = 1.0;
                while self.rng.random_bool(1.0 - 1.0 / mean_periods) {
                    periods += 1.0;
                }
                periods * self.noise.budget_ms(self.miss_rate)
            }
            _ => 0.0,
        }
    }
}
