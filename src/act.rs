//! Makes one call, to see what a policy does.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use vlaprof_engine::{Observation, Progress};

use crate::measure::time_step;
use crate::policy::{self, Builtin, Output, Policy, PolicyInfo, PolicyKind, Purpose};
use crate::settings::Settings;
use crate::steps::Field;
use crate::sweep::set_threads;
use crate::workload::{Inputs, read_frame, resized};

/// One step outside a sweep, with its times among the output's readings.
#[derive(Clone, Debug)]
pub struct Action {
    pub policy: PolicyInfo,
    pub instruction: String,
    pub output: Output,
}

/// Inputs that are not given come from the workload. The state defaults to zeros.
#[derive(Clone, Debug, Default)]
pub struct ActRequest {
    pub images: Vec<PathBuf>,
    pub instruction: Option<String>,
    pub state: Option<Vec<f32>>,
    pub noise: Option<PathBuf>,
    pub follow: Option<Vec<u32>>,
}

pub fn act(settings: &Settings, request: &ActRequest, progress: &dyn Progress) -> Result<Action> {
    let kind = settings.check()?;
    set_threads(settings);
    let given_frames = request.images.iter().map(|path| read_frame(path)).collect::<Result<Vec<_>>>()?;
    let noise = request
        .noise
        .as_deref()
        .map(crate::text::read_json::<Vec<Vec<f32>>>)
        .transpose()
        .context("--noise takes a JSON array of rows of numbers")?;
    ensure!(request.state.iter().flatten().all(|value| value.is_finite()), "--state must be finite numbers");
    let inputs = Inputs::load(&settings.workload, settings.verdict.seed)?;
    let mut policy: Box<dyn Policy> = if noise.is_some() || request.follow.is_some() {
        let flag = if noise.is_some() { "--noise" } else { "--follow" };
        ensure!(kind == PolicyKind::BuiltIn, "{flag} works only with the built-in engine");
        let purpose = if request.follow.is_some() { Purpose::Untimed } else { Purpose::Acting };
        let mut policy = Builtin::load(&settings.policy_request(), purpose, progress)?;
        if let Some(rows) = &noise {
            policy.set_noise(rows)?;
        }
        if let Some(tokens) = &request.follow {
            policy.follow_tokens(tokens, settings.policy.decode)?;
        }
        Box::new(policy)
    } else {
        policy::load(&settings.policy_request(), Purpose::Acting, progress)?
    };

    let info = policy.info().clone();
    let frames = match given_frames.is_empty() {
        true => inputs.scenes(1, &info)?.remove(0).frames,
        false => {
            given_frames.into_iter().map(|frame| resized(frame, info.image_size)).collect::<Result<_>>()?
        }
    };
    let state = request.state.clone().unwrap_or_else(|| vec![0.0; info.state_size]);
    let instruction = request.instruction.as_deref().unwrap_or(inputs.task(0));
    let (mut readings, outcome) =
        time_step(&mut *policy, &Observation { instruction, images: &frames, state: &state });
    let output = outcome.map_err(|failure| anyhow!(failure.message))?;
    if request.follow.is_some() {
        Field::ALL.iter().filter(|field| field.is_duration()).for_each(|&field| readings[field] = None);
    }
    let mut info = PolicyInfo { cameras: frames.len(), ..info };
    policy.describe_calls(&mut info);
    Ok(Action { policy: info, instruction: instruction.to_owned(), output: Output { readings, ..output } })
}
