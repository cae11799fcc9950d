//! Policies in a Python worker. The worker reads the clock, so the pipe is not counted.

mod worker;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use vlaprof_engine::host::python::default_interpreter;
use vlaprof_engine::host::slurm::allocated_cores;
use vlaprof_engine::{Axis, Frame, Observation, Progress, Silent, StageSink};

use self::worker::{Launch, Worker};
use super::counter::InstructionCounter;
use super::faults::Timeouts;
use super::flags::with_inputs;
use super::{
    LayerTime, Location, Output, Policy, PolicyInfo, Readiness, SourceModules, StepFailure, TokenCounter,
    pool_layer_time,
};
use crate::policy::faults::lost;
use crate::policy::{Diagnosis, PolicyKind, PolicySpec, note_on_compiled_stages};
use crate::settings::{PolicyRequest, PolicySettings, VariantPlan};
use crate::steps::{Field, Readings};
use crate::text::secrets::scrub;

pub struct PythonPolicy {
    launch: Launch,
    /// `None` once it has died or hung, until the next step is prepared.
    worker: RefCell<Option<Worker>>,
    info: PolicyInfo,
    counter: InstructionCounter,
    /// An adapter has its model's tokenizer.
    counts_in_worker: bool,
    timeouts: Timeouts,
    /// The swept and the given settings of the model, passed on in the observation.
    knobs: Map<String, Value>,
    most_sent_bytes: Option<usize>,
    compiled_stages: Vec<String>,
}

#[derive(Deserialize)]
struct StepReply {
    actions: Vec<Vec<f64>>,
    tokens: Vec<u32>,
    input_ids: Vec<u32>,
    text: Option<String>,
    readings: Map<String, Value>,
    /// Each without the stages inside it.
    stages_ms: Vec<(String, f64)>,
    sent_bytes: Option<usize>,
    compile_ms: f64,
    compiled_stages: Vec<String>,
    /// The size of torch's pool, whatever was asked for.
    threads: Option<usize>,
    cuda_index: Option<usize>,
}

pub fn file_revision(path: &Path) -> Result<String> {
    let source = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{:.12x}", Sha256::digest(source)))
}

impl PythonPolicy {
    pub fn start(
        PolicySpec { kind, location }: PolicySpec,
        request: &PolicyRequest,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let settings = &request.settings;
        let (is_file, is_server) = (kind == PolicyKind::Python, kind.is_server());
        let has_own_tokenizer = matches!(kind, PolicyKind::Transformers | PolicyKind::Lerobot);
        ensure!(
            !is_file || Path::new(location).is_file(),
            "there is no policy file {location}; check the path after python:"
        );
        let counter = InstructionCounter::new(settings, progress)?;
        let PolicySettings { device, precision, threads, compile, shapes, .. } = settings;
        let threads = threads.or(allocated_cores().filter(|_| std::env::var_os("OMP_NUM_THREADS").is_none()));
        let config = json!({
            "kind": kind.to_string(),
            "location": location,
            "device": device,
            "precision": precision,
            "threads": threads,
            "compile": compile,
            "wants_rtc_guidance": request.wants_rtc_guidance,
            "cameras": shapes.cameras,
            "denoise_steps": shapes.denoise_steps,
            "deployment": settings.deployment,
            "parameters": settings.param,
            "seed": request.seed,
        });
        let interpreter = settings.python.as_ref().map_or_else(default_interpreter, PathBuf::from);
        let launch = Launch { interpreter, config, threads, is_the_caller: kind == PolicyKind::Function };
        // The file may be edited while the policy loads.
        let revision = is_file.then(|| file_revision(location.as_ref())).transpose()?;
        let (worker, greeting) = Worker::start(&launch, None, progress)
            .map_err(|failure| anyhow!(failure.message))
            .with_context(|| format!("cannot load {}", settings.model))?;

        let mut info = with_inputs(serde_json::from_value(greeting["info"].clone())?, settings)?;
        info.location = if is_server { Location::Server } else { Location::Child(worker.pid) };
        info.revision = revision.or(info.revision);
        info.notes.extend((!has_own_tokenizer).then(|| counter.note()));
        if kind == PolicyKind::Transformers {
            // Like the built-in SmolVLM it takes no state, so that the two get the very same samples.
            (info.state_size, info.takes_any_inputs) = (0, false);
        }
        if info.family.is_empty() {
            info.family = kind.to_string();
        }
        let knobs = Axis::ALL
            .into_iter()
            .filter(|&axis| axis != Axis::Cameras)
            .filter_map(|axis| Some((axis.key(), settings.shapes.knob(axis)?.into())));
        Ok(Self {
            launch,
            worker: Some(worker).into(),
            info,
            counts_in_worker: has_own_tokenizer && !counter.has_tokenizer(),
            counter,
            timeouts: Timeouts::new(settings),
            knobs: knobs.collect(),
            most_sent_bytes: None,
            compiled_stages: Vec::new(),
        })
    }

    fn request(&self, observation: &Observation) -> Value {
        let shapes: Vec<[u32; 3]> =
            observation.images.iter().map(|frame| [frame.height, frame.width, 3]).collect();
        json!({"instruction": observation.instruction, "state": observation.state, "images": shapes, "knobs": self.knobs})
    }

    /// A worker that is lost is ended at once, so that it cannot answer a later request.
    fn ask(&self, request: &Value, images: &[Frame], timeout: Duration) -> Result<Value, StepFailure> {
        let mut worker = self.worker.borrow_mut();
        let reply = worker
            .as_mut()
            .context("the Python worker is not running")?
            .ask(request, images, timeout, &Silent);
        worker.take_if(|_| reply.as_ref().is_err_and(|failure| failure.lost));
        reply
    }
}

impl Policy for PythonPolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn counter(&self) -> &dyn TokenCounter {
        if self.counts_in_worker { self } else { &self.counter }
    }

    fn prepare(&mut self, variant: &VariantPlan) -> Result<Readiness, StepFailure> {
        self.knobs.extend(
            variant
                .axis
                .filter(|&axis| axis != Axis::Cameras)
                .map(|axis| (axis.key(), variant.axis_value.into())),
        );
        if self.worker.get_mut().is_none() {
            if self.launch.is_the_caller {
                return Err(lost(
                    "the function was lost, and cannot be started again; raise timeout if it hung",
                ));
            }
            const TIME_TO_RELOAD: Duration = Duration::from_secs(1800);
            let (worker, _) = Worker::start(&self.launch, Some(TIME_TO_RELOAD), &Silent)
                .map_err(|failure| StepFailure { lost: true, ..failure })?;
            if let Location::Child(pid) = &mut self.info.location {
                *pid = worker.pid;
            }
            self.worker = Some(worker).into();
            self.timeouts.start_over();
            return Ok(Readiness::Restarted);
        }
        Ok(Readiness::Ready)
    }

    fn time_layers(&mut self, observation: &Observation) -> Result<Vec<LayerTime>> {
        let mut request = self.request(observation);
        request["layers"] = true.into();
        // Starting the profiler and reading its events takes far longer than the step.
        self.timeouts.start_over();
        let timeout = self.timeouts.next();
        let mut reply =
            self.ask(&request, observation.images, timeout).map_err(|failure| anyhow!(failure.message))?;
        let times: Vec<LayerTime> = serde_json::from_value(reply["layers"].take())?;
        let mut rows = Vec::new();
        times.into_iter().for_each(|time| pool_layer_time(&mut rows, time));
        Ok(rows)
    }

    fn diagnose(
        &mut self,
        observation: &Observation,
        usual_ms: f64,
        most_time: Duration,
        progress: &dyn Progress,
    ) -> Result<Diagnosis> {
        let mut request = self.request(observation);
        request["diagnosis"] = json!({"usual_ms": usual_ms, "most_s": most_time.as_secs_f64()});
        self.timeouts.start_over();
        let timeout = self.timeouts.next() + most_time + Duration::from_secs_f64(30.0 * usual_ms / 1000.0);
        // It is many calls in one request, so Ctrl-C must not have to wait for the reply.
        let mut worker = self.worker.take().context("the Python worker is not running")?;
        let reply = worker.ask(&request, observation.images, timeout, progress);
        let reply = reply.map_err(|failure| anyhow!(failure.message))?;
        self.worker = Some(worker).into();
        Ok(serde_json::from_value(reply)?)
    }

    fn step(&mut self, observation: &Observation, _: &mut dyn StageSink) -> Result<Output, StepFailure> {
        let request = self.request(observation);
        let timeout = self.timeouts.next();
        let reply: StepReply = serde_json::from_value(self.ask(&request, observation.images, timeout)?)
            .context("the worker's reply is malformed")?;
        self.most_sent_bytes = self.most_sent_bytes.max(reply.sent_bytes);
        self.compiled_stages = reply.compiled_stages;
        self.info.threads = reply.threads.or(self.info.threads);
        self.info.cuda_index = reply.cuda_index;
        let mut readings = Readings::default();
        Field::ALL
            .iter()
            .for_each(|&field| readings[field] = reply.readings.get(field.name()).and_then(Value::as_f64));
        for (name, ms) in &reply.stages_ms {
            readings.add_to_stage(name, *ms)?;
        }
        Ok(Output {
            input_ids: reply.input_ids,
            tokens: reply.tokens,
            text: reply.text,
            actions: reply.actions,
            readings,
            compile_ms: reply.compile_ms,
        })
    }

    fn release_memory(&mut self) -> bool {
        let reply = self.ask(&json!({"release_memory": true}), &[], Duration::from_secs(60));
        reply.is_ok_and(|reply| reply["is_released"] == true)
    }

    fn source_modules(&mut self) -> Option<&SourceModules> {
        self.worker.get_mut().as_ref().map(|worker| &worker.modules)
    }

    fn describe_calls(&self, info: &mut PolicyInfo) {
        info.sent_bytes_per_call = info.sent_bytes_per_call.max(self.most_sent_bytes);
        info.threads = self.info.threads.or(info.threads);
        let note = note_on_compiled_stages(&self.compiled_stages).map(|note| scrub(&note).into_owned());
        info.notes.extend(note.filter(|note| !info.notes.contains(note)));
    }
}

impl TokenCounter for PythonPolicy {
    fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
        let reply = self
            .ask(&json!({"count": instruction}), &[], Duration::from_secs(60))
            .map_err(|failure| anyhow!(failure.message))?;
        Ok(reply["count"].as_u64().context("the worker's token count is malformed")? as usize)
    }

    fn cuts(&self, instruction: &str, state: &[f32], _: usize) -> Result<bool> {
        let reply = self
            .ask(&json!({"cuts": instruction, "state": state}), &[], Duration::from_secs(60))
            .map_err(|failure| anyhow!(failure.message))?;
        Ok(reply["cuts"] == true
            || self.truncates_beyond().is_some_and(|limit| reply["count"].as_u64() > Some(limit as u64)))
    }

    fn truncates_beyond(&self) -> Option<usize> {
        self.counter.truncates_beyond()
    }
}
