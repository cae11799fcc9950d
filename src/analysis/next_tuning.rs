//! The `vlaprof tune` command that is worth running after a fail.

use vlaprof_verdict::Verdict;

use super::Summary;
use crate::policy::{PolicyKind, PolicySpec};
use crate::run::Manifest;
use crate::settings::{Layered, flags_of};

/// `None` if this policy has no setting that would make it faster.
pub fn command(summary: &Summary, manifest: &Manifest) -> Option<String> {
    let Manifest { settings, policy, .. } = manifest;
    let is_a_sweep =
        manifest.recording.is_none() && manifest.soak.is_none() && summary.modelled_link.is_none();
    if summary.verdict != Verdict::Fail || !is_a_sweep || settings.workload.sweep.is_some() {
        return None;
    }
    let kind = PolicySpec::parse(&settings.policy.model).ok()?.kind;
    let is_f32 = policy.precision.as_deref() == Some("f32");
    let mut tries = Vec::new();
    match kind {
        PolicyKind::BuiltIn if is_f32 => tries.push(("precision", "f32,bf16,int8".to_owned())),
        PolicyKind::Transformers | PolicyKind::Lerobot
            if is_f32 && summary.control_loop.inference_type.is_none() =>
        {
            tries.push(("precision", "f32,bf16".to_owned()))
        }
        PolicyKind::BuiltIn | PolicyKind::Transformers | PolicyKind::Lerobot | PolicyKind::Python => {}
        _ => return None,
    }
    if let Some(steps) = policy.denoise_steps.filter(|&steps| steps > 1) {
        tries.push(("denoise_steps", format!("{steps},{}", steps / 2)));
    }
    if policy.cameras > 1 {
        tries.push(("cameras", format!("{},{}", policy.cameras, policy.cameras - 1)));
    }
    let mut kept = settings.changed_keys();
    kept.retain(|key, _| {
        !["samples", "reference"].contains(&key.as_str()) && tries.iter().all(|(tried, _)| tried != key)
    });
    let tries = tries.iter().map(|(key, values)| format!("--try {}={values}", key.replace('_', "-")));
    let tries = tries.reduce(|first, second| format!("{first} {second}"))?;
    Some(format!("vlaprof tune {}", format!("{tries} {}", flags_of(&kept)).trim_end()))
}
