//! The engine's models as policies.

use anyhow::{Result, anyhow, bail, ensure};
use vlaprof_engine::device::Device;
use vlaprof_engine::host::memory::return_freed_memory;
use vlaprof_engine::{
    Counts, Decoding, Design, HeadDesign, KernelSet, Loaded, Model, Observation, Operation, Precision,
    Prediction, Progress, StageSink,
};

use super::layer_clock::LayerClock;
use super::{LayerTime, Output, Policy, PolicyInfo, Purpose, Readiness, StepFailure, TokenCounter};
use crate::lerobot::LeRobotPolicy;
use crate::settings::{PolicyRequest, VariantPlan};
use crate::steps::{Field, Readings, Status};

pub struct Builtin {
    model: Box<dyn Model>,
    info: PolicyInfo,
    /// As loaded, with the largest value of any sweep.
    design: Design,
}

impl Builtin {
    pub fn load(request: &PolicyRequest, purpose: Purpose, progress: &dyn Progress) -> Result<Self> {
        let (model, loaded) = vlaprof_engine::load(&request.for_the_engine(), purpose, progress)?;
        let design = model.design().clone();
        Ok(Self { info: describe(&request.settings.model, &design, loaded), design, model })
    }

    /// Starts the flow from these rows instead of from seeded noise.
    pub fn set_noise(&mut self, rows: &[Vec<f32>]) -> Result<()> {
        let HeadDesign::Flow(flow) = &self.design.head else {
            bail!("--noise is for flow models, and {} is not one", self.design.family)
        };
        let (chunk, width) = (self.design.knobs.chunk, flow.padded_action_size);
        ensure!(
            rows.len() == chunk && rows.iter().all(|row| row.len() == width),
            "--noise must have {chunk} rows of {width} numbers"
        );
        self.model.set_noise(rows.concat());
        Ok(())
    }

    /// Predicts each token after these, so that one slip changes no later token.
    pub fn follow_tokens(&mut self, tokens: &[u32], decoding: Decoding) -> Result<()> {
        let Design { head, knobs, language, family, .. } = &self.design;
        ensure!(
            matches!(head, HeadDesign::Tokens { .. }),
            "--follow is for models that decode tokens, and {family} does not"
        );
        ensure!(decoding == Decoding::Greedy, "--follow decodes one token at a time; drop --decode");
        ensure!(
            tokens.len() == knobs.action_tokens
                && tokens.iter().all(|&id| (id as usize) < language.vocabulary),
            "--follow must have {} token ids, each below {}; see --action-tokens",
            knobs.action_tokens,
            language.vocabulary
        );
        self.model.follow_tokens(tokens.to_vec());
        Ok(())
    }
}

fn describe(model: &str, design: &Design, loaded: Loaded) -> PolicyInfo {
    let may_use_tf32 = loaded.kernels == KernelSet::Burn
        && loaded.precision == Precision::F32
        && matches!(loaded.device, Device::Cuda(_));
    let on_tf32 =
        may_use_tf32.then(|| "burn rounds f32 to TF32 in its products, if the card has that format.".into());
    PolicyInfo {
        model: model.into(),
        family: design.family.into(),
        revision: loaded.revision,
        weights: Some(loaded.weights),
        parameters: Some(loaded.parameters),
        backend: match loaded.kernels {
            KernelSet::Own => format!("vlaprof's kernels on {}", loaded.device.backend()),
            KernelSet::Burn => format!("burn's kernels on {}", loaded.device.backend()),
        },
        kernels: Some(loaded.kernels),
        device: Some(loaded.device.to_string()),
        precision: Some(loaded.precision.to_string()),
        arithmetic: loaded.cpu_unit.map(|(_, arithmetic)| arithmetic),
        cpu_instructions: loaded.cpu_unit.map(|(name, _)| name.into()),
        gpu: loaded.hardware.gpu,
        gpu_driver: loaded.hardware.driver,
        cuda_index: if let Device::Cuda(index) = loaded.device { Some(index) } else { None },
        gpu_compiler: loaded.hardware.compiler,
        cameras: design.knobs.cameras,
        state_size: design.state.size(),
        denoise_steps: matches!(design.head, HeadDesign::Flow(_)).then_some(design.knobs.denoise_steps),
        threads: Some(rayon::current_num_threads()),
        has_wrong_kernels: loaded.has_wrong_kernels,
        kernel_choices: loaded.kernel_choices,
        is_emulated: loaded.hardware.is_emulated,
        may_be_oft: design.may_be_oft,
        lerobot: design.played_actions.map(|played| LeRobotPolicy::on_the_engine(played as u32)),
        prompt_limit_note: design.prompt_limit_note.clone(),
        notes: loaded.notes.into_iter().chain(on_tf32).collect(),
        ..PolicyInfo::default()
    }
}

fn readings_of(counts: Counts) -> Readings {
    let mut readings = Readings::default();
    readings[Field::LInput] = Some(counts.prompt_tokens as f64);
    readings[Field::MultimodalSeqLen] = Some(counts.sequence_tokens as f64);
    readings[Field::Truncated] = Some(counts.is_truncated.into());
    readings[Field::DecodeTokens] = counts.decode_tokens.map(|tokens| tokens as f64);
    readings[Field::DecodePasses] = Some(counts.decode_passes as f64);
    readings[Field::DraftAcceptance] = counts.draft_acceptance;
    readings[Field::PrefillGflop] = Some(counts.prefill_work.operations as f64 / 1e9);
    readings[Field::PrefillGb] = Some(counts.prefill_work.bytes as f64 / 1e9);
    readings[Field::DecodeGflop] = Some(counts.decode_work.operations as f64 / 1e9);
    readings[Field::DecodeGb] = Some(counts.decode_work.bytes as f64 / 1e9);
    if let Some(bytes) = counts.kv_cache_bytes {
        readings.set_mb(Field::KvCacheMb, bytes);
    }
    readings
}

impl Policy for Builtin {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn counter(&self) -> &dyn TokenCounter {
        self
    }

    fn prepare(&mut self, variant: &VariantPlan) -> Result<Readiness, StepFailure> {
        if let Some(axis) = variant.axis {
            self.model.set(axis, variant.axis_value as usize)?;
        }
        Ok(Readiness::Ready)
    }

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Output, StepFailure> {
        let lost = |panic: String| StepFailure {
            status: Status::Error,
            message: vlaprof_engine::device::explain_panic(&panic),
            lost: true,
        };
        let prediction = crate::panics::catch(|| self.model.step(observation, stages)).map_err(lost)??;
        let Prediction { input_ids, tokens, text, actions, counts } = prediction;
        Ok(Output { input_ids, tokens, text, actions, readings: readings_of(counts), compile_ms: 0.0 })
    }

    fn time_layers(&mut self, observation: &Observation) -> Result<Vec<LayerTime>> {
        let clock = LayerClock::start();
        let (mut stages, operations) = (clock.clone(), clock.clone());
        let listener = Box::new(move |operation: Operation| operations.end_operation(operation));
        crate::panics::catch(|| self.model.step_with_listener(observation, &mut stages, listener))
            .map_err(|panic| anyhow!(vlaprof_engine::device::explain_panic(&panic)))??;
        Ok(clock.rows())
    }

    fn release_memory(&mut self) -> bool {
        self.model.release_memory();
        return_freed_memory()
    }

    fn after_step(&mut self, readings: &mut Readings) {
        if let Ok(Some(memory)) = crate::panics::catch(|| self.model.device_memory()) {
            if let Some(bytes) = memory.peak_bytes {
                readings.set_mb(Field::PeakGpuMemoryMb, bytes);
            }
            readings.set_mb(Field::CudaMemoryReservedMb, memory.reserved_bytes);
        }
    }
}

impl TokenCounter for Builtin {
    fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
        self.design.prompter.instruction_tokens(instruction)
    }

    fn cuts(&self, instruction: &str, state: &[f32], cameras: usize) -> Result<bool> {
        Ok(self.design.prompter.encode(instruction, &self.design.state.normalise(state), cameras)?.truncated)
    }

    fn input_tokens(&self, instruction: &str, state: &[f32], cameras: usize) -> Result<Option<usize>> {
        let design = &self.design;
        let tokens = design.prompter.encode(instruction, &design.state.normalise(state), cameras)?.ids.len();
        let room = design.language.max_positions.saturating_sub(design.positions_beyond_text());
        let template_tokens = || anyhow::Ok(tokens.saturating_sub(self.instruction_tokens(instruction)?));
        ensure!(
            tokens <= room,
            "its prompt has {tokens} tokens, and the model's context has room for {room}; \
             keep --lengths up to {}",
            room.saturating_sub(template_tokens()? + 1)
        );
        Ok(Some(tokens))
    }
}
