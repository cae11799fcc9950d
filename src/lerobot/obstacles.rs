//! What keeps LeRobot from running a policy as it was timed and judged.

use vlaprof_verdict::lerobot::InferenceType;
use vlaprof_verdict::{ControlLoop, Mode};

use super::LeRobotPolicy;
use crate::findings::Finding;
use crate::text::number::{counted, short};

/// Why LeRobot cannot run the policy in this loop at all, as a clause.
pub fn refusal(lerobot: &LeRobotPolicy, control: &ControlLoop) -> Option<String> {
    let inference_type = control.inference_type?;
    let has_no_queue = inference_type != InferenceType::Sync && control.mode == Mode::Sync;
    let too_short = has_no_queue.then(|| {
        format!(
            "LeRobot plays {} of each call, which leaves the next call no time",
            counted(control.chunk_actions() as usize, "action")
        )
    });
    lerobot.support_of(inference_type)?.refusal.clone().or(too_short)
}

/// Those that hold for every variant.
pub fn find(lerobot: &LeRobotPolicy, control: &ControlLoop) -> Vec<Finding> {
    if let Some(reason) = refusal(lerobot, control) {
        return vec![Finding::LeRobotStops { reason }];
    }
    let mut findings = Vec::new();
    let (chunk, target_hz) = (control.chunk_actions(), control.target_hz);
    if let Some(played) = lerobot.played_in(control).filter(|&played| played < chunk) {
        findings.push(Finding::FewerPlayedActions { chunk, played });
    }
    let is_rtc = control.asked_inference_type() == Some(InferenceType::Rtc);
    if is_rtc && lerobot.runs_in_lerobot && !lerobot.has_rtc_guidance {
        findings.push(Finding::UntimedGuidance);
    }
    let Some(inference_type) = control.inference_type else { return findings };
    let difference = match lerobot.support_of(inference_type) {
        Some(supported) => supported.difference.clone(),
        None => Some(format!(
            "this run does not show how LeRobot runs the policy with {inference_type} inference"
        )),
    };
    if let Some(difference) = difference {
        return vec![Finding::OtherSetUp { difference }];
    }
    if !is_rtc && lerobot.has_rtc_guidance {
        findings.push(Finding::TimedWithGuidance { inference_type });
    }
    if let Some(server_hz) = lerobot.server_fps.filter(|server_hz| (server_hz / target_hz - 1.0).abs() > 1e-6)
    {
        findings.push(Finding::OtherServerRate { server_hz, target_hz });
    }
    findings
}

pub fn timeout(control: &ControlLoop, slowest_call_ms: f64) -> Option<Finding> {
    let timeout_ms = control.inference_type?.timeout_ms();
    (slowest_call_ms > timeout_ms).then(|| Finding::LeRobotStops {
        reason: format!(
            "a call took {} ms, and LeRobot ends the episode after {timeout_ms} ms",
            short(slowest_call_ms)
        ),
    })
}
