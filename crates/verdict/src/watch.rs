//! How long a run goes on if the user does not give `--samples`.

use serde::{Deserialize, Serialize};

/// How many calls a sweep makes after a pause, before it may pass.
pub const PACED_CALLS: usize = 12;

/// What a sweep decided while it ran, so that a resumed one goes on in the same way.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    /// How many samples it is to measure at least. A sample that is measured again counts again.
    pub planned_samples: usize,
    pub doublings: u32,
    /// The time that it had been watched before the first doubling.
    pub doubled_after_s: Option<f64>,
    /// The time between a robot's calls that its paced calls stand for.
    pub paced_interval_ms: Option<f64>,
}

/// A shorter run too often falls between two stalls, or within one fast period of the machine.
pub const WATCH_S: f64 = 60.0;
pub const MOST_ADDED_S: f64 = 300.0;
pub const MOST_DOUBLINGS: u32 = 2;

/// The longest stall for which a pass has its 95% confidence.
pub fn longest_covered_stall_s(watched_s: f64) -> f64 {
    watched_s / 120.0
}

/// How far a run has come. A sample that was measured again counts again.
#[derive(Clone, Copy)]
pub struct SoFar {
    pub samples: usize,
    pub watched_s: f64,
}

/// What to measure next. It ends at whichever comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MoreSamples {
    pub samples: usize,
    pub most_s: f64,
}

impl SoFar {
    fn sample_s(self) -> f64 {
        self.watched_s / self.samples as f64
    }

    /// `None` once the run has been watched for `least_s`.
    pub fn to_reach(self, least_s: f64) -> Option<MoreSamples> {
        /// With some samples to spare, one stretch is usually enough.
        const SPARE: f64 = 1.25;
        let most_s = least_s - self.watched_s;
        (most_s > 0.0)
            .then(|| MoreSamples { samples: (SPARE * most_s / self.sample_s()).ceil() as usize, most_s })
    }

    /// Starts a doubling or goes on with one, and notes that in `watch`. `None` ends the run.
    pub fn to_double(self, watch: &mut Watch, is_promising: bool) -> Option<MoreSamples> {
        let added_s = self.watched_s - watch.doubled_after_s.unwrap_or(self.watched_s);
        // A sample that has begun is finished, so the last one must begin early enough.
        let most_s = MOST_ADDED_S - added_s - self.sample_s();
        if most_s <= 0.0 {
            return None;
        }
        if self.samples >= watch.planned_samples {
            if watch.doublings == MOST_DOUBLINGS || !is_promising {
                return None;
            }
            watch.doublings += 1;
            watch.planned_samples = 2 * self.samples;
            watch.doubled_after_s.get_or_insert(self.watched_s);
        }
        Some(MoreSamples { samples: watch.planned_samples - self.samples, most_s })
    }
}

/// Whether an inconclusive run deserves more samples. Another look at every such run would raise the false-pass rate to
/// 9%.
pub fn is_promising(highest_miss_rate: f64, max_miss_rate: f64) -> bool {
    highest_miss_rate <= max_miss_rate / 2.0
}
