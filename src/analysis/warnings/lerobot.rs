//! Where a mode or a chunk is not what LeRobot would run.

use super::{Found, Run};
use crate::findings::{Doubt, WarningCode};
use crate::judge::Mode;

pub fn find(run: &Run, found: &mut Found) {
    let Some(lerobot) = run.summary.policy.as_ref().and_then(|policy| policy.lerobot.as_ref()) else {
        return;
    };
    let control = &run.summary.control_loop;
    if control.mode == Mode::Rtc && lerobot.runs_in_lerobot {
        let reason =
            "the calls were timed without the guidance that LeRobot's RTC adds to each denoising step";
        let doubt = Doubt::new(WarningCode::UntimedGuidance, reason);
        found.withhold(doubt.warning(doubt.code.advice()), doubt);
    }
    if let (Mode::Sync | Mode::Lerobot, Some(played)) = (control.mode, lerobot.played_actions)
        && control.chunk_actions() > played
    {
        let reason =
            format!("--chunk is {}, but LeRobot plays {played} (n_action_steps)", control.chunk_actions());
        let doubt = Doubt::new(WarningCode::ChunkMismatch, reason);
        let advice =
            "Drop --chunk. If you have set n_action_steps to that number, give --accept chunk_mismatch.";
        found.withhold(doubt.warning(advice), doubt);
    }
}
