//! How `lerobot-rollout` can run a policy, and the verdict for each way.

pub mod obstacles;
pub mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_verdict::lerobot::InferenceType;
use vlaprof_verdict::{ControlLoop, Mode, Verdict};

/// What is known of a LeRobot checkpoint, or of LeRobot's server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LeRobotPolicy {
    /// `n_action_steps`. Only RTC plays more of a prediction.
    pub played_actions: Option<u32>,
    /// LeRobot's own code was timed, and not vlaprof's engine.
    pub runs_in_lerobot: bool,
    /// The calls were timed with the guidance of real-time chunking.
    pub has_rtc_guidance: bool,
    /// A server refuses a robot with another `--fps`.
    pub server_fps: Option<f64>,
    /// Nothing is known of a type that is not listed.
    pub supported: Vec<SupportedInference>,
}

impl LeRobotPolicy {
    /// Every family of LeRobot's that the engine knows supports all types.
    pub fn on_the_engine(played_actions: u32) -> Self {
        let difference =
            "these times are of vlaprof's engine, and not of LeRobot; measure with --model lerobot:PATH";
        let supported = InferenceType::ALL.map(|inference_type| SupportedInference {
            inference_type,
            flags: Vec::new(),
            difference: Some(difference.into()),
            refusal: None,
        });
        Self { played_actions: Some(played_actions), supported: supported.into(), ..Self::default() }
    }

    /// The row of the table that is the verdict. `None` for the engine, for LeRobot 0.6, and in a mode of vlaprof's own.
    pub fn judged_type(&self, control: &ControlLoop) -> Option<InferenceType> {
        let default = self.supported.first().filter(|_| self.runs_in_lerobot)?.inference_type;
        control.asked_inference_type().or((control.mode == Mode::Auto).then_some(default))
    }

    /// `n_action_steps`, if the robot plays no more than that in this loop.
    pub fn played_in(&self, control: &ControlLoop) -> Option<u32> {
        self.played_actions
            .filter(|_| control.asked_inference_type().is_some_and(|own| own != InferenceType::Rtc))
    }

    pub fn support_of(&self, inference_type: InferenceType) -> Option<&SupportedInference> {
        self.supported.iter().find(|supported| supported.inference_type == inference_type)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SupportedInference {
    pub inference_type: InferenceType,
    /// Those that make `lerobot-rollout` run what was timed, quoted for a shell.
    pub flags: Vec<String>,
    /// A clause that says why it would run something else.
    pub difference: Option<String>,
    /// A clause that says why LeRobot refuses this type for the policy.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnderLeRobot {
    pub inference_type: InferenceType,
    pub verdict: Verdict,
    /// Null where LeRobot cannot run the policy in this way.
    pub budget_ms: Option<f64>,
    /// The time from one call to the next.
    pub call_interval_ms: Option<f64>,
    /// For `lerobot-rollout`.
    pub flags: String,
    pub note: Option<String>,
}
