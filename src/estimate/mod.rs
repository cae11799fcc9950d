//! Estimates from a model's shapes, devices' rated peaks and published measurements. Nothing here measures.

mod device;
mod names;
mod next_commands;
mod of_run;
mod options;
mod placement;
mod ranges;
mod result;
mod subject;
mod tables;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};

use self::device::Estimator;
use self::next_commands::NextCommands;
pub use self::of_run::place_run;
pub use self::options::{EstimateOptions, NumberFormat};
pub use self::placement::Placement;
use self::ranges::Fit;
pub use self::result::{
    ByRuntime, DeviceEstimate, ExpectedLatency, LatencyEstimate, Outlook, RuntimeClass, StageAtPeak,
    Validation,
};
use self::subject::Subject;
pub use self::tables::PublishedLatency;
use self::tables::{RatedDevice, Tables};
use crate::lerobot::LeRobotPolicy;
use crate::policy::{PolicyKind, PolicySpec};
use crate::settings::Settings;

pub fn estimate(settings: &Settings, options: &EstimateOptions) -> Result<LatencyEstimate> {
    settings.validate()?;
    let PolicySpec { kind, location: model } = PolicySpec::parse(&settings.policy.model)?;
    ensure!(
        matches!(kind, PolicyKind::BuiltIn | PolicyKind::Lerobot),
        "an estimate needs a model's shapes, which a {kind}: policy does not state; give a preset or a checkpoint's folder"
    );
    // The engine would take a folder that is named like a preset for that preset.
    let folder = format!("./{model}");
    let model = if kind == PolicyKind::Lerobot && !model.contains(['/', '\\']) { &folder } else { model };
    let (tables, fit) = (Tables::read()?, Fit::read()?);
    let subject =
        Subject::find(model, &settings.policy.shapes, options.instruction_tokens as usize, &tables)?;
    let outline = subject.outline.as_ref();
    let lerobot = outline.and_then(|outline| outline.played_actions).map(LeRobotPolicy::on_the_engine);
    let returned_actions = outline.map(|outline| outline.returned_actions);
    let control_loop = settings.verdict.for_policy(lerobot.as_ref(), returned_actions)?.control_loop()?;
    if let Some((asked, outline)) = control_loop.chunk.zip(outline) {
        let returned = outline.returned_actions;
        ensure!(
            asked <= returned,
            "--chunk is {asked}, and this model returns {returned}; lower it, or give --model-chunk"
        );
    }

    let (format, budget_ms) = (options.precision, control_loop.budget_ms());
    let estimator = Estimator { tables: &tables, fit: &fit, subject: &subject, format, budget_ms };
    let rated = chosen(&tables, options)?;
    let backend = if rated.iter().all(|device| device.backend() == rated[0].backend()) {
        rated[0].backend()
    } else {
        "cuda"
    };
    let commands = NextCommands { subject: &subject, model, backend, options, settings };
    let mut devices: Vec<DeviceEstimate> = rated.iter().map(|device| estimator.on(device)).collect();
    if options.on.is_empty() {
        devices.retain(|device| {
            device.floor_ms.is_some() || !device.published.is_empty() || options.peak_tflops.is_some()
        });
    }
    let place = |measured_ms: f64| {
        let [device] = &devices[..] else {
            let names: Vec<&str> = devices.iter().take(4).map(|device| device.name.as_str()).collect();
            bail!(
                "--measured-ms needs the device that you measured on; name it with --on, such as one of these: {}",
                names.join(", ")
            )
        };
        placement::place(device, format, measured_ms, &commands.to_find_the_cause()).with_context(|| {
            format!(
                "nothing is known of this model on the {}, so --measured-ms cannot be compared with anything",
                device.name
            )
        })
    };
    Ok(LatencyEstimate {
        is_estimate: true,
        model: settings.policy.model.clone(),
        precision: format,
        cameras: outline.map(|outline| outline.cameras),
        prompt_tokens: outline.map(|outline| outline.prompt_tokens),
        denoise_steps: outline.and_then(|outline| outline.denoise_steps),
        needed_memory_gb: outline.map(|outline| device::needed_gib(outline, format)),
        budget_ms,
        control_loop,
        measured: options.measured_ms.map(place).transpose()?,
        devices,
        validation: fit.validation,
        notes: notes(&commands, &rated, &tables),
        measure_command: commands.to_measure(),
    })
}

fn chosen(tables: &Tables, options: &EstimateOptions) -> Result<Vec<RatedDevice>> {
    let mut devices: Vec<RatedDevice> = Vec::new();
    for name in &options.on {
        for device in names::typed(&tables.devices, name)? {
            if devices.iter().all(|chosen| chosen.name != device.name) {
                devices.push(device.clone());
            }
        }
    }
    if let Some(tflops) = options.peak_tflops {
        devices.push(RatedDevice::described(tflops, options.memory_gbps, options.memory_gb));
    }
    Ok(if devices.is_empty() { tables.devices.clone() } else { devices })
}

fn notes(commands: &NextCommands, chosen: &[RatedDevice], tables: &Tables) -> Vec<String> {
    let NextCommands { subject, options, .. } = commands;
    let Some(outline) = &subject.outline else {
        return vec![
            "The built-in engine does not know this model, so it has no floor and no range. These are other people's \
             measurements, each with its own set-up."
                .into(),
        ];
    };
    let mut notes = outline.notes.clone();
    if options.peak_tflops.is_some() {
        notes.push("The ranges were fitted on NVIDIA GPUs. On other hardware, trust only the floor.".into());
    }
    let is_chosen = |name: &str| chosen.iter().any(|device| device.name == name);
    for faster in tables.devices.iter().filter(|device| !is_chosen(&device.name)) {
        if let Some(plain) = faster.name.strip_suffix(" Super").filter(|plain| is_chosen(plain)) {
            notes.push(format!("With JetPack 6.2, a {plain} can run as the faster {}.", faster.name));
        }
    }
    if commands.measures_the_engine() {
        let format = if options.precision.bytes() < 2.0 { ", in its usual precision" } else { "" };
        notes.push(format!(
            "The command to measure times vlaprof's own engine{format}. For your own runtime, give it --model lerobot:PATH or python:FILE."
        ));
    }
    notes
}
