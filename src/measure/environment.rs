//! The machine and the build behind a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, RefreshKind, System};
use vlaprof_engine::WeightsKind;

use super::jetson::Board;
use crate::measure::Jetson;
use crate::policy::PolicyInfo;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Environment {
    pub tool_version: String,
    pub tool_commit: Option<String>,
    pub build_profile: String,
    pub os: String,
    pub cpu: String,
    pub cpu_features: Vec<String>,
    pub cpu_cores: usize,
    pub cpu_governor: Option<String>,
    pub threads: Option<usize>,
    pub gpu: Option<String>,
    pub gpu_driver: Option<String>,
    pub backend: String,
    pub precision: Option<String>,
    pub model_id: String,
    pub model_revision: Option<String>,
    pub seeded_weights: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jetson: Option<Jetson>,
}

pub fn host_name() -> Option<String> {
    System::host_name()
}

pub fn environment(policy: &PolicyInfo) -> Environment {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let governor = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
    Environment {
        tool_version: env!("CARGO_PKG_VERSION").into(),
        tool_commit: option_env!("VLAPROF_COMMIT").map(str::to_owned),
        build_profile: if cfg!(debug_assertions) { "debug" } else { "release" }.into(),
        os: format!(
            "{} {}",
            System::long_os_version().unwrap_or_else(|| std::env::consts::OS.into()),
            std::env::consts::ARCH
        ),
        cpu: system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()).into(),
        cpu_features: vector_features(),
        cpu_cores: system.cpus().len(),
        cpu_governor: governor.ok().map(|name| name.trim().to_owned()),
        threads: policy.threads,
        gpu: policy.gpu.clone(),
        gpu_driver: policy.gpu_driver.clone(),
        backend: policy.backend.clone(),
        precision: policy.precision.clone(),
        model_id: policy.model.clone(),
        model_revision: policy.revision.clone(),
        seeded_weights: policy.weights == Some(WeightsKind::Seeded),
        jetson: Board::find().map(|board| board.describe()),
    }
}

fn vector_features() -> Vec<String> {
    macro_rules! detected {
        ($test:ident: $($feature:tt),*) => { &[$(($feature, std::arch::$test!($feature))),*] };
    }
    let features: &[(&str, bool)] = std::cfg_select! {
        target_arch = "x86_64" => {
            detected!(is_x86_feature_detected:
                "avx", "avx2", "fma", "f16c", "avx512f", "avx512vnni", "avx512bf16", "avxvnni")
        }
        target_arch = "aarch64" => {
            detected!(is_aarch64_feature_detected: "neon", "fp16", "dotprod", "i8mm", "bf16", "sve")
        }
        _ => { &[] }
    };
    features.iter().filter(|(_, present)| *present).map(|(name, _)| (*name).to_owned()).collect()
}
