//! The verdict for each inference type of `lerobot-rollout`, with the flags that it applies to. A row is the verdict
//! that `--inference-type` would give.

use anyhow::Result;
use vlaprof_verdict::lerobot::{DEFAULT_QUEUE_THRESHOLD, DEFAULT_REFILL_S, InferenceType};
use vlaprof_verdict::{ControlLoop, Verdict};

use super::{LeRobotPolicy, UnderLeRobot, obstacles};
use crate::analysis::{Summary, VariantSummary, verdicts_as_set};
use crate::settings::VerdictSettings;
use crate::steps::{Field, Timings};
use crate::text::number::{counted, short};

/// LeRobot ends an episode when an action rests on an older observation, unless a flag allows that.
const DEFAULT_MAX_OBSERVATION_AGE_S: f64 = 5.0;
/// And when the queue has been empty for longer than this.
const DEFAULT_STARVATION_GRACE_S: f64 = 1.0;

/// `settings` as they are, or else with a request for the next chunk that comes early enough for a better verdict.
pub fn with_best_refill(timings: &Timings, settings: VerdictSettings) -> Result<VerdictSettings> {
    let given = settings.control;
    let is_free = match given.inference_type {
        None | Some(InferenceType::Sync) => false,
        Some(InferenceType::Remote) => given.refill_s.is_none(),
        Some(_) => given.queue_threshold.is_none() && given.horizon.is_none(),
    };
    // Calls that kept a schedule were made for one refill.
    if !is_free || timings.steps.has(Field::ScheduledMs) {
        return Ok(settings);
    }
    let as_given = verdicts_as_set(timings, &settings)?;
    if as_given.verdict == Verdict::Pass {
        return Ok(settings);
    }
    let usual = as_given.control_loop;
    let slowest_ticks = ((slowest_call_ms(&as_given) + usual.overhead_ms) / usual.period_ms()).ceil() as u32;
    let ticks =
        slowest_ticks.saturating_add(usual.slack_ticks + 1).min(usual.budget_ticks() + usual.slack_ticks + 1);
    let mut early = settings.clone();
    if given.inference_type == Some(InferenceType::Remote) {
        // It is rounded up to a hundredth, so that it can be typed.
        let refill_s = (f64::from(ticks) * usual.period_ms() / 10.0).ceil() / 100.0;
        early.control.refill_s = Some(refill_s.max(DEFAULT_REFILL_S));
    } else {
        early.control.queue_threshold = Some(ticks.max(DEFAULT_QUEUE_THRESHOLD));
    }
    Ok(if verdicts_as_set(timings, &early)?.verdict < as_given.verdict { early } else { settings })
}

/// `given` are the user's settings, and `returned` the actions of a call.
pub fn rows(timings: &Timings, given: &VerdictSettings, returned: Option<u32>) -> Vec<UnderLeRobot> {
    let (Some(lerobot), Some(returned)) = (timings.lerobot(), returned) else { return Vec::new() };
    let judged_type = lerobot.judged_type(&given.control);
    let mut given = given.clone();
    if judged_type == Some(InferenceType::Rtc) {
        // That chunk is the whole prediction, which no other type plays.
        given.control.chunk = None;
    }
    let table = Table { timings, lerobot, given, returned };
    let is_listed = |own: &InferenceType| lerobot.support_of(*own).is_some() || judged_type == Some(*own);
    InferenceType::ALL.into_iter().filter(is_listed).map(|inference_type| table.row(inference_type)).collect()
}

struct Table<'a> {
    timings: &'a Timings,
    lerobot: &'a LeRobotPolicy,
    given: VerdictSettings,
    returned: u32,
}

impl Table<'_> {
    fn judge(&self, inference_type: InferenceType, given: &VerdictSettings) -> Result<Summary> {
        let settings =
            given.with_inference_type(Some(inference_type), Some(self.lerobot), Some(self.returned));
        verdicts_as_set(self.timings, &with_best_refill(self.timings, settings)?)
    }

    fn row(&self, inference_type: InferenceType) -> UnderLeRobot {
        let impossible = |reason: String| UnderLeRobot {
            inference_type,
            verdict: Verdict::Fail,
            budget_ms: None,
            call_interval_ms: None,
            flags: String::new(),
            note: Some(reason),
        };
        let summary = match self.judge(inference_type, &self.given) {
            Ok(summary) => summary,
            Err(error) => return impossible(error.to_string()),
        };
        let control = summary.control_loop;
        if let Some(reason) = obstacles::refusal(self.lerobot, &control) {
            return impossible(reason);
        }
        UnderLeRobot {
            inference_type,
            verdict: summary.verdict,
            budget_ms: Some(summary.budget_ms),
            call_interval_ms: Some(control.call_interval_ms()),
            flags: self.flags(inference_type, &summary).join(" "),
            note: self.note(inference_type, &summary),
        }
    }

    fn flags(&self, inference_type: InferenceType, summary: &Summary) -> Vec<String> {
        let control = &summary.control_loop;
        let mut flags = vec![format!("--fps={}", control.target_hz)];
        flags.push(match inference_type {
            InferenceType::RtcUnguided => "--inference.type=rtc --inference.rtc.enabled=false".into(),
            other => format!("--inference.type={other}"),
        });
        if inference_type == InferenceType::Remote && control.refill_s() != DEFAULT_REFILL_S {
            // LeRobot refuses a refill of zero, and never asks later than one tick before the end.
            flags.push(format!("--inference.refill_seconds={}", control.refill_s().max(1e-6)));
        }
        if let Some(actions) = control.queue_threshold
            && actions != DEFAULT_QUEUE_THRESHOLD
            && inference_type.runs_in_a_thread()
        {
            flags.push(format!("--inference.queue_threshold={actions}"));
        }
        if inference_type != InferenceType::Remote && self.changes_the_chunk(control) {
            flags.push(format!("--policy.n_action_steps={}", control.chunk_actions()));
        }
        if inference_type != InferenceType::Sync {
            flags.extend(patience_flags(summary));
        }
        flags.extend(self.lerobot.support_of(inference_type).iter().flat_map(|own| own.flags.clone()));
        flags
    }

    fn changes_the_chunk(&self, control: &ControlLoop) -> bool {
        self.lerobot
            .played_in(control)
            .is_some_and(|played| played.min(self.returned) != control.chunk_actions())
    }

    /// Why it does not pass, or what a pass needs beside its flags.
    fn note(&self, inference_type: InferenceType, summary: &Summary) -> Option<String> {
        let (played, returned) = (summary.control_loop.chunk_actions(), self.returned);
        if summary.verdict == Verdict::Pass {
            return (inference_type == InferenceType::Remote
                && self.changes_the_chunk(&summary.control_loop))
            .then(|| format!("start the server with --execution.n_action_steps={played}"));
        }
        if summary.has_too_old_actions() {
            return Some(summary.reason());
        }
        if summary.verdict == Verdict::Fail && inference_type == InferenceType::Sync {
            return summary.deciding_variant().and_then(|row| pauses(row, &summary.control_loop));
        }
        let mut with_all = self.given.clone();
        with_all.control.chunk = Some(returned);
        with_all.accept.push(crate::findings::WarningCode::ChunkMismatch);
        if played < returned
            && self.judge(inference_type, &with_all).is_ok_and(|all| all.verdict == Verdict::Pass)
        {
            let flag =
                if inference_type == InferenceType::Remote { "the server's --execution" } else { "--policy" };
            return Some(format!(
                "LeRobot plays {} of {returned}. It would pass with all of them, which {flag}.n_action_steps={returned} \
                 sets; the robot then reacts later",
                counted(played as usize, "action")
            ));
        }
        Some(summary.reason())
    }
}

fn slowest_call_ms(summary: &Summary) -> f64 {
    summary.variants.iter().filter_map(|row| row.e2e_ms_max).fold(0.0, f64::max)
}

fn pauses(row: &VariantSummary, control: &ControlLoop) -> Option<String> {
    let (usual_ms, actions) = (row.pause_ms?, control.chunk_actions());
    let every_s = (f64::from(actions - 1) * control.period_ms() + usual_ms.max(control.period_ms())) / 1000.0;
    Some(format!(
        "the robot would pause every {} s, after {}, usually for {} ms and for up to {} ms",
        short(every_s),
        counted(actions as usize, "action"),
        short(usual_ms),
        short(row.e2e_ms_max? + control.overhead_ms)
    ))
}

/// Those that keep LeRobot from ending an episode over what the replay showed.
fn patience_flags(summary: &Summary) -> Vec<String> {
    /// A real loop's ticks are a little longer than its period.
    const AGE_MARGIN: f64 = 1.05;
    let (control, mut flags) = (&summary.control_loop, Vec::new());
    let replays = || summary.variants.iter().filter_map(|row| row.queue.as_ref());
    let oldest_ms = replays().filter_map(|replay| replay.action_age_ms_max).fold(0.0, f64::max);
    let age_s = AGE_MARGIN * (oldest_ms + control.period_ms()) / 1000.0;
    if age_s > DEFAULT_MAX_OBSERVATION_AGE_S {
        flags.push(format!("--inference.max_observation_age_s={}", age_s.ceil()));
    }
    // When the queue runs dry, the robot waits for the rest of the late call and then for a new one.
    let standstill_s = 2.0 * (slowest_call_ms(summary) + control.overhead_ms + control.period_ms()) / 1000.0;
    if standstill_s > DEFAULT_STARVATION_GRACE_S && replays().any(|replay| replay.idle_ticks > 0) {
        flags.push(format!("--inference.action_starvation_grace_s={}", standstill_s.ceil()));
    }
    flags
}
