//! The built-in models, on burn. A call reads no clock: it only tells a sink where its stages end. Nothing here knows
//! of run folders or verdicts.

mod call;
mod cost;
mod design;
pub mod device;
mod families;
mod fit;
mod frontend;
mod heads;
pub mod host;
pub mod hub;
mod kernel_check;
mod kernel_choice;
mod kernels;
mod layers;
mod outline;
mod pipeline;
mod precision;
pub mod probes;
mod progress;
mod request;
mod shapes;
#[cfg(test)]
mod tests;
mod weights;

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow, ensure};
use burn::backend::Flex;

pub use self::call::{Counts, Frame, Mark, Observation, Prediction, Stage, StageSink};
pub use self::cost::StageWork;
pub use self::design::{Design, HeadDesign};
use self::device::{Device, Hardware, OnDevice};
pub use self::families::{DEFAULT_MODEL, presets};
pub use self::fit::{MemoryNeed, ModelSize, preset_sizes};
pub use self::frontend::Vocabulary;
pub use self::frontend::resize::resize_rgb;
use self::heads::TokenHead;
pub use self::kernel_check::check_every_kernel;
pub use self::kernel_choice::{DEFAULT_KERNEL, KernelChoice, KernelTime};
pub use self::kernels::ceiling;
pub use self::kernels::check::KernelCheck;
use self::kernels::{DeviceMemory, Kernels, with_kernels};
use self::layers::Vision;
use self::layers::work::Listener;
pub use self::layers::work::{OTHER_OPERATION, Operation};
pub use self::outline::{ModelOutline, full_size_preset, outline};
use self::pipeline::Pipeline;
pub use self::precision::{Arithmetic, Precision};
pub use self::progress::{Progress, ProgressUnit, Silent};
pub use self::request::{Decoding, KernelSet, ModelRequest, Purpose, WeightsKind};
pub use self::shapes::{Axis, PaddingChoice, Shapes};
use self::weights::{Census, Loader, Role, Source};

/// A loaded model, whatever its backend.
pub trait Model {
    fn design(&self) -> &Design;
    fn set(&mut self, axis: Axis, value: usize) -> Result<()>;
    /// Gives back the memory that it keeps from earlier calls, so that the next call takes only what it needs.
    fn release_memory(&mut self);
    fn set_noise(&mut self, noise: Vec<f32>);
    /// Each token is then predicted after these, and not after the model's own.
    fn follow_tokens(&mut self, tokens: Vec<u32>);
    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Prediction>;
    /// The listener hears of each operation once the device has finished it.
    fn step_with_listener(
        &mut self,
        observation: &Observation,
        stages: &mut dyn StageSink,
        listener: Listener,
    ) -> Result<Prediction>;
    /// The allocator's figures, on a device that has them.
    fn device_memory(&mut self) -> Option<DeviceMemory>;
}

/// What was found while a model loaded.
pub struct Loaded {
    pub revision: Option<String>,
    pub weights: WeightsKind,
    /// Those that take part in a call.
    pub parameters: u64,
    pub device: Device,
    pub hardware: Hardware,
    pub precision: Precision,
    pub kernels: KernelSet,
    /// On a CPU, the name of the instructions that multiply, and their format.
    pub cpu_unit: Option<(&'static str, Arithmetic)>,
    /// The GPU failed its kernel check, and the run was told to go on.
    pub has_wrong_kernels: bool,
    pub kernel_choices: Vec<KernelChoice>,
    pub notes: Vec<String>,
}

/// Checks the device, the checkpoint, the memory and the kernels, in that order, and only then allocates.
pub fn load(
    request: &ModelRequest,
    purpose: Purpose,
    progress: &dyn Progress,
) -> Result<(Box<dyn Model>, Loaded)> {
    let device: Device = request.device.parse()?;
    let decode_device: Option<Device> = request.decode_device.as_deref().map(str::parse).transpose()?;
    ensure!(
        device == Device::Cpu || request.arithmetic == Arithmetic::F32,
        "--arithmetic is for the CPU; on {device}, --precision also sets the arithmetic"
    );
    let hardware = device.probe()?;
    let precision = hardware.precision(request.precision)?;
    ensure!(
        request.arithmetic == Arithmetic::F32 || precision == request.arithmetic.precision(),
        "--arithmetic {0} multiplies {0} weights, not {1}; drop --precision",
        request.arithmetic,
        precision
    );
    if purpose != Purpose::Untimed {
        hardware.check_arithmetic(request.arithmetic)?;
    }
    let has_own_kernels = request.kernels == KernelSet::Own;
    ensure!(
        has_own_kernels || (request.arithmetic == Arithmetic::F32 && precision != Precision::Int8),
        "--kernels burn multiplies in its --precision, which is f32, f16 or bf16; drop --arithmetic and int8"
    );
    let cpu_unit = (device == Device::Cpu && has_own_kernels)
        .then(|| kernel_check::checked_cpu_unit(request.arithmetic))
        .transpose()?;
    let mut devices = vec![(device, hardware.clone())];
    if let Some(other) = decode_device.filter(|&other| other != device) {
        let other_hardware = other.probe()?;
        other_hardware.precision(Some(precision))?;
        devices.push((other, other_hardware));
    }
    let fits = |design: &Design| fit::check(design, request, precision, &hardware);
    let families::Found { design, source, revision } = families::find(request, purpose, &fits, progress)?;
    let census = take_census(&design)?;
    if let Source::Checkpoint(checkpoint) = &source {
        checkpoint.verify(&census).with_context(|| format!("cannot load {}", request.model))?;
    }
    fits(&design)?;
    let (mut has_wrong_kernels, mut kernel_choices) = (false, Vec::new());
    for (device, hardware) in &devices {
        has_wrong_kernels |= !kernel_check::are_kernels_right(*device, &design, precision, request.kernels)?;
        if has_own_kernels {
            kernel_choices
                .extend(kernel_choice::choose_kernels(*device, hardware, &design, precision, progress)?);
        }
    }

    let is_seeded = matches!(source, Source::Seeded(_));
    let is_gemma = design.language.sizes.norm == layers::NormKind::RmsPlusOne;
    let mut notes = [&design.notes[..], &hardware.notes[..]].concat();
    if is_seeded && is_gemma && precision == Precision::F16 && device != Device::Cpu {
        notes.push(
            "Gemma's published weights may overflow f16. Seeded random weights cannot show that.".into(),
        );
    }
    if !has_own_kernels && device != Device::Cpu {
        notes.push(
            "burn's kernels run without its fusion and autotuning, and do not tell a call's peak GPU memory."
                .into(),
        );
    }
    if kernel_choices.iter().any(|choice| !choice.failed_candidates.is_empty()) {
        notes.push(
            "Some candidate kernels failed their check on this GPU and were not used; see `vlaprof devices --check`."
                .into(),
        );
    }
    let loaded = Loaded {
        revision,
        weights: if is_seeded { WeightsKind::Seeded } else { WeightsKind::Checkpoint },
        parameters: census.parameters(&[Role::Matrix, Role::Vector]),
        device,
        hardware,
        precision,
        kernels: request.kernels,
        cpu_unit: cpu_unit.map(|unit| (unit.name, unit.arithmetic)),
        has_wrong_kernels,
        kernel_choices,
        notes,
    };
    let job = Build { design, source: &source, precision, request };
    let model =
        vlaprof_text::panics::catch(|| with_kernels(request.kernels, || device.run(decode_device, job)))
            .map_err(|panic| anyhow!(device::explain_panic(&panic)))???;
    Ok((model, loaded))
}

/// Lists the model's tensors without allocating them.
fn take_census(design: &Design) -> Result<Census> {
    let (census, device) = (RefCell::default(), Default::default());
    let loader = Loader::<Flex>::new(None, &census, Precision::F32, &device);
    Vision::load(&loader, &design.vision)?;
    heads::load(&loader, design, Decoding::Greedy)?;
    design.unused.iter().for_each(|(name, shape)| drop(loader.list(name, shape, Role::Unused)));
    Ok(census.take())
}

struct Build<'a> {
    design: Design,
    source: &'a Source,
    precision: Precision,
    request: &'a ModelRequest,
}

impl Build<'_> {
    fn pipeline<B: Kernels>(
        self,
        device: &B::Device,
        decode_device: Option<&B::Device>,
    ) -> Result<Pipeline<B>> {
        let Self { design, source, precision, request } = self;
        let census = RefCell::default();
        let loader_on = |device| {
            Loader::<B>::new(Some(source), &census, precision, device).multiplying_in(request.arithmetic)
        };
        ensure!(
            matches!(design.head, HeadDesign::Tokens { .. })
                || (request.decode == Decoding::Greedy && decode_device.is_none()),
            "--decode and --decode-device apply to models that decode tokens, and {} does not",
            design.family
        );
        let head = match decode_device {
            Some(other) => Box::new(
                TokenHead::load(&loader_on(device), &design, request.decode)?
                    .decoding_with(&loader_on(other), &design)?,
            ),
            None => heads::load(&loader_on(device), &design, request.decode)?,
        };
        let vision = Vision::load(&loader_on(device), &design.vision)?;
        let mut pipeline = Pipeline::new(design, vision, head, request, device);
        pipeline.prepare().map(|()| pipeline)
    }
}

impl OnDevice for Build<'_> {
    type Output = Result<Box<dyn Model>>;

    fn run<B: Kernels>(self, device: B::Device, second: Option<B::Device>) -> Self::Output {
        Ok(Box::new(self.pipeline::<B>(&device, second.as_ref())?))
    }
}
