//! What each kind of result says.

mod advice;
mod brief;
mod comment;
mod comparison;
mod devices;
mod estimate;
mod findings;
mod inference_types;
mod layers;
mod limit;
mod listings;
mod paper;
mod roofline;
mod run;
mod server;
mod slopes;
mod soak;
mod stutters;
mod tuning;

use vlaprof_engine::{Arithmetic, KernelChoice, KernelSet, WeightsKind};
use vlaprof_verdict::watch::longest_covered_stall_s;
use vlaprof_verdict::{ControlLoop, Mode};

pub use self::comment::{comment_on_a_comparison, comment_on_a_run};
pub use self::comparison::{comparison_page, repeats_for_a_paper, repeats_page};
pub use self::devices::{DeviceStatus, devices_page, kernel_check_page};
pub use self::estimate::estimate_page;
pub(super) use self::estimate::estimate_title;
pub use self::limit::limit_page;
pub use self::listings::{action_page, models_page};
pub use self::paper::{comparison_for_a_paper, run_for_a_paper};
pub use self::run::run_page;
pub use self::soak::soak_page;
pub use self::tuning::tuning_page;
use crate::findings::WarningCode;
use crate::measure::{Environment, Jetson};
use crate::policy::PolicyInfo;
use crate::settings::LENGTH_AXIS;
use crate::steps::PREFILL_WITHOUT_VISION_MS;
use crate::text::number::{counted, plain};

/// `openvla-nano on cpu, f32, seeded random weights`.
pub(super) fn subject(policy: Option<&PolicyInfo>) -> String {
    let Some(policy) = policy else { return "Timings from a file".into() };
    let mut text = policy.model.clone();
    text.extend(policy.gpu.as_ref().or(policy.device.as_ref()).map(|device| format!(" on {device}")));
    text.extend(policy.precision.as_ref().map(|precision| format!(", {precision}")));
    text.extend(
        policy
            .arithmetic
            .filter(|&arithmetic| arithmetic != Arithmetic::F32)
            .map(|_| " weights and arithmetic"),
    );
    if policy.kernels == Some(KernelSet::Burn) {
        text += ", burn's kernels";
    }
    if policy.weights == Some(WeightsKind::Seeded) {
        text += ", seeded random weights";
    }
    text
}

/// `10 Hz`, or `30 Hz with LeRobot's sync inference`.
fn rate_words(control: &ControlLoop) -> String {
    let how = control.inference_type.map(|kind| format!(" with LeRobot's {kind} inference"));
    format!("{} Hz{}", control.target_hz, how.unwrap_or_default())
}

/// What the budget is for: `a call`, or `a call, async with a chunk of 50`.
fn budget_words(control: &ControlLoop) -> String {
    let chunk = control.chunk_actions();
    match control.mode {
        Mode::Auto | Mode::Step => "a call".into(),
        Mode::Sync => format!("a call, sync with a chunk of {chunk}"),
        Mode::Async => format!("a call, async with a chunk of {chunk}"),
        Mode::Rtc => format!("a call, rtc with a chunk of {chunk}"),
        Mode::Lerobot => format!("a call at most, by LeRobot's refill rule with a chunk of {chunk}"),
    }
}

/// `10 Hz (100 ms a call)`.
fn goal(control: &ControlLoop) -> String {
    match control.inference_type {
        Some(_) => rate_words(control),
        None => {
            format!("{} ({} ms {})", rate_words(control), plain(control.budget_ms()), budget_words(control))
        }
    }
}

/// ` --accept overruled queue_pops.`, or nothing.
fn overruled(accepted: &[WarningCode]) -> String {
    let names: Vec<String> = accepted.iter().map(|code| code.to_string()).collect();
    if names.is_empty() { String::new() } else { format!(" --accept overruled {}.", names.join(" and ")) }
}

/// The scope of a pass.
fn watched(watched_s: f64) -> String {
    let stall_ms = 1000.0 * longest_covered_stall_s(watched_s);
    format!(
        " The measurement lasted {} s, so it may have missed a rare stall of over {} ms.",
        plain(watched_s),
        plain(stall_ms)
    )
}

/// What the axis counts: `instruction tokens`, `denoise steps`.
pub(super) fn axis_words(axis: &str) -> String {
    match axis {
        LENGTH_AXIS => "instruction tokens".into(),
        "model_chunk" => "actions in a chunk".into(),
        other => other.replace('_', " "),
    }
}

/// The words for a metric, whose name may end in a statistic.
pub(super) fn metric_words(metric: &str) -> &'static str {
    if metric.starts_with(PREFILL_WITHOUT_VISION_MS) {
        "prefill without vision"
    } else if metric.starts_with("prefill") {
        "prefill"
    } else {
        "the end-to-end latency"
    }
}

/// `2 cameras, 8 state values, 10 denoising steps`.
fn work_of_a_step(policy: &PolicyInfo) -> Option<String> {
    let counts = [
        (policy.cameras, "camera"),
        (policy.state_size, "state value"),
        (policy.denoise_steps.unwrap_or(0), "denoising step"),
    ];
    let words: Vec<String> = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// `int8, with AVX-512 VNNI`.
fn arithmetic(policy: &PolicyInfo) -> Option<String> {
    Some(format!("{}, with {}", policy.arithmetic?, policy.cpu_instructions.as_ref()?))
}

/// `CPU 730 to 1498 of 1728 MHz; GPU 612 to 612 of 1020 MHz`.
fn clocks(jetson: &Jetson) -> Option<String> {
    let ranges = jetson.clocks().map(|(name, clock)| {
        format!("{name} {:.0} to {:.0} of {:.0} MHz", clock.min_mhz, clock.max_mhz, clock.board_max_mhz)
    });
    ranges.reduce(|first, second| format!("{first}; {second}"))
}

fn environment_facts(
    environment: Option<&Environment>,
    policy: Option<&PolicyInfo>,
) -> Vec<(String, String)> {
    let Some(environment) = environment else { return Vec::new() };
    let Environment { tool_version, build_profile, cpu, cpu_cores, .. } = environment;
    let commit =
        environment.tool_commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default();
    let features = match environment.cpu_features.join(" ") {
        features if features.is_empty() => features,
        features => format!("; {features}"),
    };
    let build = if build_profile.is_empty() { String::new() } else { format!(", {build_profile} build") };
    let facts = [
        ("Model", Some(environment.model_id.clone())),
        ("Revision", environment.model_revision.clone()),
        ("Weights", environment.seeded_weights.then(|| "seeded".into())),
        ("Largest call", policy.and_then(work_of_a_step)),
        ("Backend", Some(environment.backend.clone())),
        ("Precision", environment.precision.clone()),
        ("Arithmetic", policy.and_then(arithmetic)),
        ("CPU", Some(format!("{cpu}, {}{features}", counted(*cpu_cores, "core")))),
        ("Board", environment.jetson.as_ref().map(|jetson| jetson.board.clone())),
        ("Power mode", environment.jetson.as_ref().and_then(|jetson| jetson.power_mode.clone())),
        ("Clocks", environment.jetson.as_ref().and_then(clocks)),
        ("Governor", environment.cpu_governor.clone()),
        ("Threads", environment.threads.map(|threads| threads.to_string())),
        ("GPU", environment.gpu.clone()),
        ("GPU driver", environment.gpu_driver.clone()),
        ("GPU compiler", policy.and_then(|policy| policy.gpu_compiler.clone())),
        ("System", Some(environment.os.clone())),
        ("vlaprof", Some(format!("{tool_version}{build}{commit}"))),
    ];
    let choices = policy.iter().flat_map(|policy| &policy.kernel_choices).map(|choice| {
        let KernelChoice { device, kernel, sizes, chosen, .. } = choice;
        (format!("Kernel for {kernel} {sizes}"), format!("{chosen}, on {device}"))
    });
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(choices).collect()
}
