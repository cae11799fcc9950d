//! Control loops whose health is known.

use rand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// It freezes now and then, between two calls.
    Stalling,
    /// Every interval is too long.
    Slow,
    /// Nearly half of its intervals are 1.45 periods.
    Dragging,
    /// Many calls fail, and quickly.
    Failing,
    /// A fifth of the calls take longer than the period.
    Overrunning,
}

pub const FAULTS: [Health; 5] =
    [Health::Stalling, Health::Slow, Health::Dragging, Health::Failing, Health::Overrunning];

impl Health {
    pub fn shows_only_in_the_clock(self) -> bool {
        matches!(self, Self::Stalling | Self::Slow | Self::Dragging)
    }
}

pub struct Call {
    pub start_s: f64,
    pub latency_s: f64,
    pub has_failed: bool,
}

pub struct Loop {
    pub health: Health,
    pub rate_hz: f64,
    pub calls: Vec<Call>,
}

impl Loop {
    pub fn new(health: Health, random: &mut impl Rng) -> Self {
        let rate_hz = [10.0, 20.0, 30.0, 50.0][random.random_range(0..4)];
        let usual_share = random.random_range(0.15..0.7);
        let slowness =
            if random.random() { random.random_range(1.08..1.3) } else { random.random_range(1.3..3.0) };
        let failure_rate = random.random_range(0.15..0.45);
        let count = random.random_range(300..400);
        let (mut calls, mut due_periods) = (Vec::new(), 0.0);
        for index in 0..count {
            let mut own_periods: f64 = usual_share * random.random_range(0.85..1.15);
            if health == Health::Overrunning && random.random_bool(0.2) {
                own_periods = random.random_range(1.1..3.0);
            }
            calls.push(Call {
                start_s: (due_periods + random.random_range(0.0..0.02)) / rate_hz,
                latency_s: own_periods / rate_hz,
                has_failed: health == Health::Failing && random.random_bool(failure_rate),
            });
            due_periods += match health {
                Health::Stalling if index % 90 == 45 => random.random_range(1.5..3.0) * rate_hz,
                Health::Slow => slowness,
                Health::Dragging if random.random_bool(0.45) => 1.45,
                _ => (own_periods + 0.02).max(1.0),
            };
        }
        Self { health, rate_hz, calls }
    }
}
