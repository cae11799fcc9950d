//! How `lerobot-rollout` can run a policy, and the verdict for each way.

pub mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::Verdict;
use vlaprof_verdict::lerobot::InferenceType;

/// What is known of a LeRobot checkpoint, or of LeRobot's server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LeRobotPolicy {
    /// `n_action_steps`. Only RTC plays more of a prediction.
    pub played_actions: Option<u32>,
    /// LeRobot's own code was timed, and not vlaprof's engine.
    pub runs_in_lerobot: bool,
    /// A server refuses a robot with another `--fps`.
    pub server_fps: Option<f64>,
    pub supported: Vec<SupportedInference>,
}

impl LeRobotPolicy {
    /// Every family of LeRobot's that the engine knows supports all three types.
    pub fn on_the_engine(played_actions: u32) -> Self {
        let difference =
            "these times are of vlaprof's engine, and not of LeRobot; measure with --model lerobot:PATH";
        let supported = InferenceType::ALL.map(|inference_type| SupportedInference {
            inference_type,
            flags: Vec::new(),
            difference: Some(difference.into()),
        });
        Self { played_actions: Some(played_actions), supported: supported.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SupportedInference {
    pub inference_type: InferenceType,
    /// Those that make `lerobot-rollout` run what was timed, quoted for a shell.
    pub flags: Vec<String>,
    /// A clause that says why it would run something else.
    pub difference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnderLeRobot {
    pub inference_type: InferenceType,
    pub verdict: Verdict,
    /// Null where the chunk is too short to leave a call any time.
    pub budget_ms: Option<f64>,
    /// For `lerobot-rollout`.
    pub flags: String,
    pub note: Option<String>,
}
