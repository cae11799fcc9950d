//! One step of any model, in its six stages.

use anyhow::{Result, ensure};
use rand::Rng;
use vlaprof_seeds::stream;

use super::Model;
use super::design::{Design, HeadDesign};
use super::frontend::Preprocessor;
use super::heads::{Head, Inputs};
use super::kernels::{Kernels, with_kernels};
use super::layers::{KvCache, Vision, upload, upload_ids, work};
use crate::{
    Axis, Counts, DeviceMemory, KernelSet, Mark, ModelRequest, Observation, Prediction, Stage, StageSink,
};

pub struct Pipeline<B: Kernels> {
    design: Design,
    preprocessor: Preprocessor,
    vision: Vision<B>,
    head: Box<dyn Head<B>>,
    /// The flow's starting noise; it is drawn by seed unless it is given.
    noise: Vec<f32>,
    seed: u64,
    kernels: KernelSet,
    device: B::Device,
    /// Waits until the device has finished. Every stage ends with it; tests swap it.
    pub finish_work: fn(&B::Device) -> Result<()>,
}

impl<B: Kernels> Pipeline<B> {
    pub fn new(
        design: Design,
        vision: Vision<B>,
        head: Box<dyn Head<B>>,
        request: &ModelRequest,
        device: &B::Device,
    ) -> Self {
        let tower = design.vision.towers[0].1;
        let preprocessor = Preprocessor::new(design.images.clone(), tower.image_side, tower.patch_side);
        let finish_work = |device: &B::Device| Ok(B::sync(device)?);
        Self {
            design,
            preprocessor,
            vision,
            head,
            noise: Vec::new(),
            seed: request.seed,
            kernels: request.kernels,
            device: device.clone(),
            finish_work,
        }
    }

    /// Call it once the design is final, and whenever it changes.
    pub fn prepare(&mut self) -> Result<()> {
        with_kernels(self.kernels, || self.head.prepare(&self.design, &self.device));
        Ok(B::sync(&self.device)?)
    }

    fn end(&self, stage: Stage, stages: &mut dyn StageSink) -> Result<()> {
        (self.finish_work)(&self.device)?;
        stages.end(stage);
        Ok(())
    }

    fn check(&self, observation: &Observation) -> Result<()> {
        let (family, cameras, state_size) =
            (self.design.family, self.design.knobs.cameras, self.design.state.size());
        let images = observation.images.len();
        ensure!(
            (1..=cameras).contains(&images),
            "{images} images were given, and this {family} model takes up to {cameras}; see --cameras"
        );
        ensure!(
            state_size == 0 || observation.state.len() == state_size,
            "the state has {} values, and this {family} model takes {state_size}",
            observation.state.len()
        );
        Ok(())
    }
}

/// For each tower, the patches of all cameras in a row.
fn in_one_batch(cameras: Vec<Vec<Vec<f32>>>) -> Vec<Vec<f32>> {
    let mut cameras = cameras.into_iter();
    let mut batch = cameras.next().unwrap_or_default();
    for towers in cameras {
        batch.iter_mut().zip(towers).for_each(|(all, patches)| all.extend(patches));
    }
    batch
}

impl<B: Kernels> Model for Pipeline<B> {
    fn design(&self) -> &Design {
        &self.design
    }

    fn set(&mut self, axis: Axis, value: usize) -> Result<()> {
        self.design.set(axis, value)?;
        self.prepare()
    }

    fn release_memory(&mut self) {
        self.head.caches().into_iter().for_each(KvCache::release);
        B::release_buffers();
    }

    fn set_noise(&mut self, noise: Vec<f32>) {
        self.noise = noise;
    }

    fn follow_tokens(&mut self, tokens: Vec<u32>) {
        self.head.follow_tokens(tokens);
    }

    fn step_with_listener(
        &mut self,
        observation: &Observation,
        stages: &mut dyn StageSink,
        listener: work::Listener,
    ) -> Result<Prediction> {
        let (finish_work, device) = (self.finish_work, self.device.clone());
        work::set_listener(Some(Box::new(move |operation| {
            // A device's error is met again where the stage ends.
            let _ = finish_work(&device);
            listener(operation);
        })));
        let output = self.step(observation, stages);
        work::set_listener(None);
        output
    }

    fn device_memory(&mut self) -> Option<DeviceMemory> {
        let memory = B::read_memory(&self.device)?;
        let caches = self.head.caches().into_iter().filter(|cache| cache.device == self.device);
        let spare_bytes: u64 = caches.map(|cache| cache.spare_bytes()).sum();
        let peak_bytes = memory.peak_bytes.filter(|_| self.kernels == KernelSet::Own);
        Some(DeviceMemory { peak_bytes: peak_bytes.map(|bytes| bytes.saturating_sub(spare_bytes)), ..memory })
    }

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Prediction> {
        with_kernels(self.kernels, || self.run_stages(observation, stages))
    }
}

impl<B: Kernels> Pipeline<B> {
    fn run_stages(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Prediction> {
        self.check(observation)?;
        let (design, device, mut output) = (&self.design, &self.device, Prediction::default());
        let flow = if let HeadDesign::Flow(flow) = &design.head { Some(flow) } else { None };
        let mut state = design.state.normalise(observation.state);
        let prompt = design.prompter.encode(observation.instruction, &state, observation.images.len())?;
        let (positions, language) = (prompt.ids.len() + design.positions_beyond_text(), &design.language);
        ensure!(
            positions <= language.max_positions,
            "this call needs {positions} positions, and the model's context has {}",
            language.max_positions
        );
        ensure!(
            prompt.ids.iter().all(|&id| (id as usize) < language.vocabulary),
            "the tokenizer has more tokens than the model; they do not belong together"
        );
        output.input_ids = design.prompter.published_ids(&prompt, design.vision.tokens_per_image())?;
        self.end(Stage::Tokenize, stages)?;

        let masked = design.masked_images(observation.images.len());
        let frames = observation.images.iter().map(Some).chain(std::iter::repeat_n(None, masked));
        let cameras = frames.map(|frame| self.preprocessor.patches(frame)).collect::<Result<Vec<_>>>()?;
        // On a CPU, one camera at a time keeps the activations in the cache.
        let batches = if B::IS_ASYNCHRONOUS { vec![in_one_batch(cameras)] } else { cameras };
        self.end(Stage::ImagePreprocess, stages)?;

        let upload_towers = |towers: Vec<Vec<f32>>| {
            towers
                .into_iter()
                .map(|patches| upload(patches, self.preprocessor.patch_values(), device))
                .collect()
        };
        let batches: Vec<_> = batches.into_iter().map(upload_towers).collect();
        let ids = upload_ids(&prompt.ids, device);
        let state_size = flow.map_or(state.len(), |flow| flow.padded_state_size);
        state.resize(state_size, 0.0);
        let state = (state_size > 0).then(|| upload(state, state_size, device));
        let noise = flow.map(|flow| {
            let count = design.knobs.chunk * flow.padded_action_size;
            let drawn = || {
                stream(self.seed, &["flow noise"])
                    .sample_iter(rand_distr::StandardNormal)
                    .take(count)
                    .collect()
            };
            upload(
                if self.noise.is_empty() { drawn() } else { self.noise.clone() },
                flow.padded_action_size,
                device,
            )
        });
        self.end(Stage::HostToDevice, stages)?;

        work::take();
        let images = B::in_quick_succession(|| {
            batches.into_iter().flat_map(|patches| self.vision.forward(patches)).collect()
        });
        (self.finish_work)(device)?;
        stages.mark(Mark::VisionEnd);
        let inputs = Inputs { prompt: &prompt, ids, images, state, noise };
        let sequence_tokens = B::in_quick_succession(|| self.head.prefill(inputs, design))?;
        let prefill_work = work::take();
        self.end(Stage::Prefill, stages)?;

        let actions = B::in_quick_succession(|| self.head.decode(design, &mut output, stages))?;
        self.end(Stage::Decode, stages)?;

        if let Some(actions) = actions {
            let width = actions.dims()[1];
            let values: Vec<f64> = B::download(actions)?.iter().collect();
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "the actions are not finite; check the weights, or try a higher --precision"
            );
            output.actions =
                values.chunks(width).map(|row| design.actions.restore(row.iter().copied())).collect();
        }
        design.readout.interpret(&mut output, &design.actions, &design.prompter.vocabulary)?;
        output.counts = Counts {
            prompt_tokens: prompt.ids.len(),
            sequence_tokens,
            is_truncated: prompt.truncated,
            prefill_work,
            decode_work: work::take(),
            ..output.counts
        };
        self.end(Stage::Postprocess, stages)?;
        Ok(output)
    }
}
