//! The verdict on one `--inference.type` of `lerobot-rollout`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_text::number::short;

use crate::Verdict;

/// LeRobot ends an episode after a longer call.
const REMOTE_TIMEOUT_MS: f64 = 5000.0;
const RTC_TIMEOUT_MS: f64 = 10_000.0;

/// The values of `--inference.type`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::AsRefStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum InferenceType {
    Sync,
    Rtc,
    Remote,
}

impl InferenceType {
    pub const ALL: [Self; 3] = [Self::Sync, Self::Rtc, Self::Remote];
}

/// What is known of the calls under one inference type.
pub struct Rollout<'a> {
    pub inference_type: InferenceType,
    pub target_hz: f64,
    /// The verdict on their deadlines. `None` if the chunk leaves a call no time.
    pub on_deadlines: Option<Verdict>,
    pub slowest_call_ms: f64,
    /// A server refuses a robot with another rate.
    pub server_fps: Option<f64>,
    /// A clause that says why LeRobot would run something else than what was timed.
    pub difference: Option<&'a str>,
}

/// The verdict, with its reason if that is not the deadlines.
pub fn judge(rollout: &Rollout) -> (Verdict, Option<String>) {
    let &Rollout { inference_type, target_hz, slowest_call_ms, .. } = rollout;
    if let Some(difference) = rollout.difference {
        return (Verdict::Inconclusive, Some(difference.into()));
    }
    let timeout_ms = match inference_type {
        InferenceType::Sync => f64::INFINITY,
        InferenceType::Rtc => RTC_TIMEOUT_MS,
        InferenceType::Remote => REMOTE_TIMEOUT_MS,
    };
    let (verdict, reason) = match rollout.on_deadlines {
        _ if slowest_call_ms > timeout_ms => {
            let call_ms = short(slowest_call_ms);
            (
                Verdict::Fail,
                Some(format!("a call took {call_ms} ms, and LeRobot ends the episode after {timeout_ms} ms")),
            )
        }
        None => (Verdict::Fail, Some("the actions that LeRobot plays leave a call no time".into())),
        // RTC's guidance only adds work. So calls that were timed without it can show a fail, but not a pass.
        Some(Verdict::Pass) if inference_type == InferenceType::Rtc => {
            let reason =
                "the calls fit without RTC's guidance, which was not timed; check it with `vlaprof record`";
            (Verdict::Inconclusive, Some(reason.into()))
        }
        Some(verdict) => (verdict, None),
    };
    match rollout.server_fps {
        Some(fps) if inference_type == InferenceType::Remote && (fps / target_hz - 1.0).abs() > 1e-6 => {
            let reason =
                format!("the server is set to {fps} Hz; restart it with --execution.action_fps={target_hz}");
            (verdict.max(Verdict::Inconclusive), Some(reason))
        }
        _ => (verdict, reason),
    }
}
