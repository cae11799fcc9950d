//! The table of the ways in which `lerobot-rollout` can run a policy.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::lerobot::InferenceType;

use crate::analysis::Summary;
use crate::lerobot::{LeRobotPolicy, UnderLeRobot};
use crate::report::page::{Column, Table, Topic};
use crate::text::number::plain;

fn policy(summary: &Summary) -> Option<&LeRobotPolicy> {
    summary.policy.as_ref()?.lerobot.as_ref()
}

/// Then advice in vlaprof's own modes would name clients that LeRobot does not have.
pub fn replaces_other_advice(summary: &Summary) -> bool {
    policy(summary).is_some_and(|policy| policy.runs_in_lerobot && !policy.supported.is_empty())
}

/// The flags of the row that is the verdict if it passes, or else those of another row that does.
pub fn how_to_pass(summary: &Summary) -> Option<String> {
    let mut rows = summary.judged_row().into_iter().chain(&summary.under_lerobot);
    let row = rows.find(|row| row.verdict == Verdict::Pass)?;
    let condition = row.note.as_ref().map(|note| format!(", if you {note}")).unwrap_or_default();
    Some(format!(
        "It passes with {} inference{condition}. Run lerobot-rollout with: {}",
        row.inference_type, row.flags
    ))
}

pub fn table(summary: &Summary) -> Table {
    let rows = &summary.under_lerobot;
    let columns: &[Column<UnderLeRobot>] = &[
        ("--inference-type", &|row| Some(row.inference_type.to_string())),
        ("verdict", &|row| Some(row.verdict.to_string())),
        ("budget, ms", &|row| row.budget_ms.map(plain)),
        ("flags for lerobot-rollout", &|row| Some(row.flags.clone()).filter(|flags| !flags.is_empty())),
    ];
    let mut sentences = Vec::new();
    for alike in rows.chunk_by(|a, b| a.note == b.note) {
        let names: Vec<&str> = alike.iter().map(|row| row.inference_type.as_ref()).collect();
        sentences.extend(alike[0].note.as_ref().map(|note| format!("For {}: {note}.", names.join(", "))));
    }
    let is_local =
        policy(summary).is_some_and(|policy| policy.runs_in_lerobot && policy.server_fps.is_none());
    if is_local
        && rows.iter().any(|row| row.inference_type == InferenceType::Remote && row.budget_ms.is_some())
    {
        sentences.push(
            "For remote, run lerobot-policy-server on this hardware, and add the flags that name it. Its network time is not included here."
                .into(),
        );
    }
    if rows.iter().any(|row| row.inference_type != InferenceType::Sync && row.budget_ms.is_some()) {
        sentences.push(
            "If the robot cannot hold its position, as LeKiwi cannot, LeRobot refuses remote, and ends an rtc run the first time that the queue is empty."
                .into(),
        );
    }
    Table {
        key: sentences.join(" "),
        is_never_wrapped: true,
        ..Table::of("With LeRobot, by inference type", rows, columns).on(Topic::Robot)
    }
}
