//! The ways in which `lerobot-rollout` can run a policy, and the limits that it sets for each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// LeRobot's default for `--inference.refill_seconds`.
pub const DEFAULT_REFILL_S: f64 = 0.5;
/// LeRobot's default for `--inference.queue_threshold`.
pub const DEFAULT_QUEUE_THRESHOLD: u32 = 30;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::AsRefStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum InferenceType {
    /// The loop waits while the policy predicts a chunk
    Sync,
    /// Real-time chunking: a background thread predicts a chunk that is guided to continue the last one
    Rtc,
    /// A background thread predicts plain chunks, which are played one after the other
    RtcUnguided,
    /// A policy server predicts the chunks
    Remote,
}

impl InferenceType {
    pub const ALL: [Self; 4] = [Self::Sync, Self::Rtc, Self::RtcUnguided, Self::Remote];

    pub fn runs_in_a_thread(self) -> bool {
        matches!(self, Self::Rtc | Self::RtcUnguided)
    }

    /// LeRobot ends the episode after a longer call.
    pub fn timeout_ms(self) -> f64 {
        match self {
            Self::Sync => f64::INFINITY,
            Self::Rtc | Self::RtcUnguided => 10_000.0,
            Self::Remote => 5000.0,
        }
    }

    /// The background thread looks at the queue only this often, so a call may start this late.
    pub fn polling_ms(self) -> f64 {
        if self.runs_in_a_thread() { 10.0 } else { 0.0 }
    }
}
