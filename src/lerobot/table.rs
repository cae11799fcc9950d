//! The verdict for each `--inference.type` of `lerobot-rollout`, with the flags that it applies to.

use super::{InferenceType, SupportedInference, UnderLeRobot};
use crate::analysis::Summary;
use crate::analysis::evidence::Observed;
use crate::findings::{Doubt, WarningCode};
use crate::judge::{ControlLoop, Mode, Verdict};
use crate::settings::VerdictSettings;
use crate::text::number::{counted, short};

/// LeRobot ends an episode after a longer call.
const REMOTE_TIMEOUT_MS: f64 = 5000.0;
const RTC_TIMEOUT_MS: f64 = 10_000.0;
/// It also ends one when an action rests on an older observation, unless a flag allows that.
const DEFAULT_MAX_OBSERVATION_AGE_S: f64 = 5.0;
/// And when the queue has been empty for longer than this.
const DEFAULT_STARVATION_GRACE_S: f64 = 1.0;

struct Judge<'a> {
    observed: &'a Observed<'a>,
    doubts: Vec<Vec<Doubt>>,
    settings: &'a VerdictSettings,
    given: ControlLoop,
    slowest_call_ms: f64,
}

pub fn verdicts(
    summary: &Summary,
    observed: &Observed,
    doubts: &[Vec<Doubt>],
    settings: &VerdictSettings,
) -> Vec<UnderLeRobot> {
    let (Some(policy), Some(returned)) = (&summary.policy, summary.returned_actions) else {
        return Vec::new();
    };
    let Some(lerobot) = policy.lerobot.as_ref().filter(|_| observed.timeline.can_be_rescheduled()) else {
        return Vec::new();
    };
    // These two are about the given mode and chunk, and each row has its own.
    let holds_in_any_mode =
        |doubt: &&Doubt| !matches!(doubt.code, WarningCode::ChunkMismatch | WarningCode::UntimedGuidance);
    let judge = Judge {
        observed,
        doubts: doubts.iter().map(|own| own.iter().filter(holds_in_any_mode).cloned().collect()).collect(),
        settings,
        given: summary.control_loop,
        slowest_call_ms: summary.variants.iter().filter_map(|row| row.e2e_ms_max).fold(0.0, f64::max),
    };
    let played = policy.played_actions(Mode::Lerobot, returned);
    let row = |supported: &SupportedInference| {
        let mut row = match supported.inference_type {
            InferenceType::Sync => judge.sync(played),
            InferenceType::Rtc => judge.rtc(returned),
            InferenceType::Remote => judge.remote(played, returned, lerobot.server_fps),
        };
        let start = format!("--fps={} --inference.type={}", settings.target_hz, row.inference_type.name());
        let all = [&start, &row.flags].into_iter().chain(&supported.flags).filter(|flags| !flags.is_empty());
        row.flags = all.cloned().collect::<Vec<_>>().join(" ");
        if supported.difference.is_some() {
            (row.verdict, row.note) = (Verdict::Inconclusive, supported.difference.clone());
        }
        row
    };
    lerobot.supported.iter().map(row).collect()
}

impl Judge<'_> {
    fn sync(&self, played: u32) -> UnderLeRobot {
        let control = ControlLoop { mode: Mode::Sync, chunk: Some(played), ..self.given };
        self.row(InferenceType::Sync, control)
    }

    /// RTC's guidance only adds work. So calls that were timed without it can show a fail, but not a pass.
    fn rtc(&self, returned: u32) -> UnderLeRobot {
        let (mut row, control) = self.queued(InferenceType::Rtc, returned);
        row.flags = format!(
            "--inference.queue_threshold={}{}",
            control.refill_at_actions(),
            self.patience_flags(&control)
        );
        if row.verdict == Verdict::Pass {
            row.verdict = Verdict::Inconclusive;
            row.note = Some(
                "the calls fit without RTC's guidance, which was not timed; check it with `vlaprof record`"
                    .into(),
            );
        }
        row
    }

    fn remote(&self, played: u32, returned: u32, server_fps: Option<f64>) -> UnderLeRobot {
        let (mut row, control) = self.queued(InferenceType::Remote, played);
        row.flags =
            format!("--inference.refill_seconds={}{}", control.refill_s, self.patience_flags(&control));
        if let Some(fps) = server_fps.filter(|fps| (fps / control.target_hz - 1.0).abs() > 1e-6) {
            // LeRobot would refuse these flags.
            row.verdict = row.verdict.max(Verdict::Inconclusive);
            row.note = Some(format!(
                "the server is set to {fps} Hz; restart it with --execution.action_fps={}",
                control.target_hz
            ));
        } else if row.verdict != Verdict::Pass
            && self.queued(InferenceType::Remote, returned).0.verdict == Verdict::Pass
        {
            row.note = Some(format!(
                "LeRobot plays {} of {returned}. It would pass with all of them, which the server's \
                 --execution.n_action_steps={returned} sets; the robot then reacts later",
                counted(played as usize, "action")
            ));
        }
        row
    }

    /// With the given refill, or else with one that asks early enough for any call within the budget.
    fn queued(&self, inference_type: InferenceType, chunk: u32) -> (UnderLeRobot, ControlLoop) {
        // LeRobot refuses a refill of zero.
        let refill_s = self.given.refill_s.max(0.01);
        let usual = ControlLoop { mode: Mode::Lerobot, chunk: Some(chunk), refill_s, ..self.given };
        let early_s = (f64::from(chunk.div_ceil(2)) * usual.period_ms() / 10.0).ceil() / 100.0;
        let early = ControlLoop { refill_s: early_s.max(refill_s), ..usual };
        let [usual, early] = [usual, early].map(|control| (self.row(inference_type, control), control));
        let (mut row, control) = if early.0.verdict < usual.0.verdict { early } else { usual };
        let timeout_ms =
            if inference_type == InferenceType::Rtc { RTC_TIMEOUT_MS } else { REMOTE_TIMEOUT_MS };
        if self.slowest_call_ms > timeout_ms {
            row.verdict = Verdict::Fail;
            row.note = Some(format!(
                "a call took {} ms, and LeRobot ends the episode after {timeout_ms} ms",
                short(self.slowest_call_ms)
            ));
        }
        (row, control)
    }

    fn row(&self, inference_type: InferenceType, control: ControlLoop) -> UnderLeRobot {
        let (verdict, budget_ms, note) = match control.checked() {
            Ok(control) => (
                self.observed.verdict_at(&control, &self.doubts, self.settings),
                Some(control.budget_ms()),
                None,
            ),
            Err(_) => {
                (Verdict::Fail, None, Some("the actions that LeRobot plays leave a call no time".into()))
            }
        };
        UnderLeRobot { inference_type, verdict, budget_ms, flags: String::new(), note }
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
