//! Asks NVML between calls whether the GPU is slowing itself down.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use serde::{Deserialize, Serialize};

use super::resources::Gpu;

const TIME_BETWEEN_READINGS: Duration = Duration::from_secs(1);
/// An idle card and clocks that the user has set are reasons too, but no faults.
const REASONS: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "its power limit"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "its power supply"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "heat"),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
    (ThrottleReasons::HW_SLOWDOWN, "its hardware protection"),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Throttling {
    pub readings: usize,
    pub throttled: usize,
    /// The sum of the clocks in the throttled readings.
    pub summed_mhz: f64,
    pub top_mhz: f64,
    pub reasons: BTreeSet<String>,
}

#[derive(Default)]
pub struct ThrottleWatch {
    gpu: Option<Gpu>,
    read_at: Option<Instant>,
}

impl ThrottleWatch {
    /// Call it right after a call, while the card is still under load.
    pub fn read(&mut self, cuda_index: usize, so_far: &mut Throttling) -> Option<()> {
        match self.read_at {
            None => self.gpu = Gpu::find(cuda_index),
            Some(moment) if moment.elapsed() < TIME_BETWEEN_READINGS => return None,
            Some(_) => {}
        }
        self.read_at = Some(Instant::now());
        let device = self.gpu.as_ref()?.device()?;
        let (flags, clock_mhz) =
            (device.current_throttle_reasons().ok()?, device.clock_info(Clock::SM).ok()?);
        so_far.top_mhz = device.max_clock_info(Clock::SM).ok()?.into();
        so_far.readings += 1;
        let reasons: Vec<&str> =
            REASONS.iter().filter(|(flag, _)| flags.contains(*flag)).map(|(_, words)| *words).collect();
        if !reasons.is_empty() {
            so_far.throttled += 1;
            so_far.summed_mhz += f64::from(clock_mhz);
            so_far.reasons.extend(reasons.into_iter().map(str::to_owned));
        }
        Some(())
    }
}
