//! Commands for a reader to paste: the one that repeats a run, and the tuning that is worth trying after a fail.

use vlaprof_engine::KernelSet;
use vlaprof_verdict::Verdict;

use super::Summary;
use crate::policy::{PolicyKind, PolicySpec};
use crate::run::Manifest;
use crate::settings::{Layered, Settings, VerdictSettings, flags_of};
use crate::text::secrets::scrub_command;

/// `None` if the policy was a recorded loop, or a function in the user's own program.
pub fn repetition(manifest: &Manifest, judged: &VerdictSettings) -> Option<String> {
    let is_loadable = !matches!(manifest.policy.family.as_str(), "loop" | "rust");
    let command = match manifest.soak {
        _ if !is_loadable || manifest.recording.is_some() => return None,
        Some(soak) if soak.shares_its_server => return None,
        Some(soak) => format!("soak --duration {}s", (soak.duration_ms / 1000.0).round().max(1.0)),
        None => "run".into(),
    };
    let settings = Settings { verdict: judged.clone(), ..manifest.settings.clone() };
    Some(format!("vlaprof {command} {}", flags_of(&settings.changed_keys())).trim_end().to_owned())
}

/// `None` if this policy has no setting that would make it faster.
pub fn tuning(summary: &Summary, manifest: &Manifest, judged: &VerdictSettings) -> Option<String> {
    let Manifest { settings, policy, .. } = manifest;
    let is_a_sweep =
        manifest.recording.is_none() && manifest.soak.is_none() && summary.modelled_link.is_none();
    if summary.verdict != Verdict::Fail
        || summary.is_refused_by_lerobot()
        || !is_a_sweep
        || settings.workload.sweep.is_some()
    {
        return None;
    }
    let kind = PolicySpec::parse(&settings.policy.model).ok()?.kind;
    let is_f32 = policy.precision.as_deref() == Some("f32");
    let mut tries = Vec::new();
    match kind {
        PolicyKind::BuiltIn if policy.kernels == Some(KernelSet::Burn) => {
            tries.push(("kernels", "burn,own".into()))
        }
        // On a CPU, narrower weights alone do not speed up prefill.
        PolicyKind::BuiltIn if is_f32 && policy.cpu_instructions.is_some() => {
            let has_bf16 = manifest.environment.cpu_features.iter().any(|name| name == "avx512bf16");
            tries.push(("arithmetic", if has_bf16 { "f32,bf16,int8" } else { "f32,int8" }.into()))
        }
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
    let mut kept = Settings { verdict: judged.clone(), ..settings.clone() }.changed_keys();
    kept.retain(|key, _| {
        let sets_it = |tried: &str| tried == key || (tried == "arithmetic" && key == "precision");
        !["samples", "reference"].contains(&key.as_str()) && !tries.iter().any(|(tried, _)| sets_it(tried))
    });
    let tries = tries.iter().map(|(key, values)| format!("--try {}={values}", key.replace('_', "-")));
    let tries = tries.reduce(|first, second| format!("{first} {second}"))?;
    Some(scrub_command(&format!("vlaprof tune {tries} {}", flags_of(&kept))))
}
