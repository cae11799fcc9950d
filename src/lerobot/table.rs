//! The verdict for each `--inference.type` of `lerobot-rollout`, with the flags that it applies to.

use vlaprof_verdict::lerobot::{Rollout, judge};
use vlaprof_verdict::{ControlLoop, Doubt, Mode, Verdict};

use super::{SupportedInference, UnderLeRobot};
use crate::analysis::Summary;
use crate::analysis::evidence::Observed;
use crate::findings::{Finding, WarningCode, standing};
use crate::lerobot::InferenceType;
use crate::settings::VerdictSettings;
use crate::text::number::counted;

/// LeRobot ends an episode when an action rests on an older observation, unless a flag allows that.
const DEFAULT_MAX_OBSERVATION_AGE_S: f64 = 5.0;
/// And when the queue has been empty for longer than this.
const DEFAULT_STARVATION_GRACE_S: f64 = 1.0;

struct Replay<'a> {
    observed: &'a Observed<'a>,
    doubts: Vec<Vec<Doubt>>,
    settings: &'a VerdictSettings,
    given: ControlLoop,
    slowest_call_ms: f64,
    server_fps: Option<f64>,
    returned: u32,
    played: u32,
}

/// `doubts` has a list for each variant.
pub fn verdicts(
    summary: &Summary,
    observed: &Observed,
    doubts: &[Vec<Finding>],
    settings: &VerdictSettings,
) -> Vec<UnderLeRobot> {
    let (Some(policy), Some(returned)) = (&summary.policy, summary.returned_actions) else {
        return Vec::new();
    };
    let Some(lerobot) = policy.lerobot.as_ref().filter(|_| observed.timeline.can_be_rescheduled()) else {
        return Vec::new();
    };
    // These two are about the given mode and chunk, and each row has its own.
    let set_aside =
        [&settings.accept[..], &[WarningCode::ChunkMismatch, WarningCode::UntimedGuidance]].concat();
    let replay = Replay {
        observed,
        doubts: doubts.iter().map(|own| standing(own, &set_aside)).collect(),
        settings,
        given: summary.control_loop,
        slowest_call_ms: summary.variants.iter().filter_map(|row| row.e2e_ms_max).fold(0.0, f64::max),
        server_fps: lerobot.server_fps,
        returned,
        played: policy.played_actions(Mode::Lerobot, returned),
    };
    lerobot.supported.iter().map(|supported| replay.row(supported)).collect()
}

impl Replay<'_> {
    fn row(&self, supported: &SupportedInference) -> UnderLeRobot {
        let Self { played, returned, .. } = *self;
        let inference_type = supported.inference_type;
        let mut flags = vec![format!("--fps={} --inference.type={}", self.given.target_hz, inference_type)];
        let control = match inference_type {
            InferenceType::Sync => ControlLoop { mode: Mode::Sync, chunk: Some(played), ..self.given },
            InferenceType::Rtc => {
                let control = self.queued(returned);
                flags.push(format!(
                    "--inference.queue_threshold={}{}",
                    control.refill_at_actions(),
                    self.patience_flags(&control)
                ));
                control
            }
            InferenceType::Remote => {
                let control = self.queued(played);
                flags.push(format!(
                    "--inference.refill_seconds={}{}",
                    control.refill_s,
                    self.patience_flags(&control)
                ));
                control
            }
        };
        flags.extend_from_slice(&supported.flags);
        let (verdict, mut note) = self.judge(supported, control);
        if inference_type == InferenceType::Remote
            && verdict != Verdict::Pass
            && self.judge(supported, self.queued(returned)).0 == Verdict::Pass
        {
            note = Some(format!(
                "LeRobot plays {} of {returned}. It would pass with all of them, which the server's \
                 --execution.n_action_steps={returned} sets; the robot then reacts later",
                counted(played as usize, "action")
            ));
        }
        let budget_ms = control.checked().ok().map(|control| control.budget_ms());
        UnderLeRobot { inference_type, verdict, budget_ms, flags: flags.join(" "), note }
    }

    fn judge(&self, supported: &SupportedInference, control: ControlLoop) -> (Verdict, Option<String>) {
        judge(&Rollout {
            inference_type: supported.inference_type,
            target_hz: control.target_hz,
            on_deadlines: self.on_deadlines(control),
            slowest_call_ms: self.slowest_call_ms,
            server_fps: self.server_fps,
            difference: supported.difference.as_deref(),
        })
    }

    fn on_deadlines(&self, control: ControlLoop) -> Option<Verdict> {
        Some(self.observed.verdict_at(&control.checked().ok()?, &self.doubts, self.settings))
    }

    /// With the given refill, or else with one that asks early enough for any call within the budget.
    fn queued(&self, chunk: u32) -> ControlLoop {
        // LeRobot refuses a refill of zero.
        let refill_s = self.given.refill_s.max(0.01);
        let usual = ControlLoop { mode: Mode::Lerobot, chunk: Some(chunk), refill_s, ..self.given };
        let early_s = (f64::from(chunk.div_ceil(2)) * usual.period_ms() / 10.0).ceil() / 100.0;
        let early = ControlLoop { refill_s: early_s.max(refill_s), ..usual };
        if self.on_deadlines(early) < self.on_deadlines(usual) { early } else { usual }
    }

    /// Those that keep LeRobot from ending an episode over what the verdict allows. Each has a space before it.
    fn patience_flags(&self, control: &ControlLoop) -> String {
        let mut flags = String::new();
        // The last action of a chunk rests on an observation that is as old as the chunk is long, and one call more.
        let age_s = f64::from(control.chunk_actions() + control.budget_ticks()) / control.target_hz;
        if age_s > DEFAULT_MAX_OBSERVATION_AGE_S {
            flags += &format!(" --inference.max_observation_age_s={}", age_s.ceil());
        }
        // When the queue runs dry, the robot waits for the rest of the late call and then for a new one.
        let standstill_s = 2.0 * self.slowest_call_ms / 1000.0;
        if standstill_s > DEFAULT_STARVATION_GRACE_S {
            flags += &format!(" --inference.action_starvation_grace_s={}", standstill_s.ceil());
        }
        flags
    }
}
