//! What Python policies and servers have in common: lengths, time-outs and secrets.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::engine::{Repository, Vocabulary};
use crate::schema::*;

/// No chunk of actions comes near this.
pub const MAX_REPLY_BYTES: usize = 16 << 20;
const KEY_VARIABLES: [&str; 3] = ["VLAPROF_API_KEY", "OPENPI_API_KEY", "GR00T_API_TOKEN"];

/// The key from `VLAPROF_API_KEY`, or else from the protocol's own variable: one meant for another
/// protocol's server is never sent.
pub fn api_key(own_variable: Option<&str>) -> Option<String> {
    let value =
        |name: &str| std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    value(KEY_VARIABLES[0]).or_else(|| value(own_variable?))
}

/// A server may echo the key in an error, and a policy may print it.
pub fn without_keys(text: &str) -> String {
    let keys = KEY_VARIABLES.iter().chain(&["HF_TOKEN"]).filter_map(|name| std::env::var(name).ok());
    keys.filter(|key| !key.trim().is_empty())
        .fold(text.to_owned(), |text, key| text.replace(key.trim(), "[key]"))
}

/// The policy is out of reach.
pub fn lost(message: impl Into<String>) -> StepFailure {
    StepFailure { status: Status::Error, message: message.into(), lost: true }
}

pub fn timed_out(limit: Duration) -> StepFailure {
    let message = format!(
        "timed out: no reply within {}; raise --timeout, or --first-timeout for a first call",
        Span(limit)
    );
    StepFailure { status: Status::Timeout, message, lost: true }
}

/// A first call may load weights and compile, for minutes.
pub struct Timeouts {
    first: Duration,
    later: Duration,
    is_first: bool,
}

impl Timeouts {
    pub fn new(settings: &Settings) -> Self {
        let later = settings.timeout.0;
        Self { first: settings.first_timeout.map_or(10 * later, |span| span.0), later, is_first: true }
    }

    pub fn next(&mut self) -> Duration {
        if std::mem::take(&mut self.is_first) { self.first } else { self.later }
    }

    pub fn start_over(&mut self) {
        self.is_first = true;
    }
}

/// Counts the tokens of a policy whose prompt template is unknown.
pub struct InstructionCounter {
    vocabulary: Option<Vocabulary>,
    max_prompt_tokens: Option<usize>,
}

impl InstructionCounter {
    pub fn new(settings: &Settings, progress: &dyn Progress) -> Result<Self> {
        let read = |name: &String| match std::path::Path::new(name) {
            file if file.is_file() => Vocabulary::read(file),
            _ => Vocabulary::read(&Repository::open(name, progress)?.file("tokenizer.json")?),
        };
        let vocabulary =
            settings.tokenizer.as_ref().map(read).transpose().context("cannot use --tokenizer")?;
        Ok(Self { vocabulary, max_prompt_tokens: settings.max_prompt_tokens })
    }

    pub fn has_tokenizer(&self) -> bool {
        self.vocabulary.is_some()
    }

    pub fn note(&self) -> String {
        match self.vocabulary {
            Some(_) => {
                "The policy's prompt template is unknown, so L_input counts the instruction alone.".into()
            }
            None => {
                "Lengths are approximate: a word or a mark counts as one token. --tokenizer makes them exact."
                    .into()
            }
        }
    }
}

impl TokenCounter for InstructionCounter {
    fn instruction_tokens(&self, instruction: &str) -> Result<usize> {
        self.vocabulary.as_ref().map_or_else(
            || WordCounter.instruction_tokens(instruction),
            |vocabulary| Ok(vocabulary.encode(instruction)?.len()),
        )
    }

    fn input_tokens(&self, instruction: &str, _: &[f32], _: usize) -> Result<Option<usize>> {
        self.instruction_tokens(instruction).map(Some)
    }

    fn truncates_beyond(&self) -> Option<usize> {
        self.max_prompt_tokens
    }
}

/// Completes what a policy says of itself with the observation that the settings ask for.
pub fn with_inputs(stated: PolicyInfo, settings: &Settings) -> Result<PolicyInfo> {
    // Where neither a robot nor a dataset gives the state: a pose and a gripper, as in LIBERO.
    const DEFAULT_STATE_SIZE: usize = 8;
    let (robot, has_own_inputs) = (settings.robot.as_ref().map(RobotChoice::robot), stated.cameras > 0);
    let own_cameras = robot.as_ref().map_or(stated.cameras.max(1), |robot| robot.cameras.len());
    let cameras = settings.knob(Axis::Cameras).unwrap_or(own_cameras);
    ensure!(
        !has_own_inputs || cameras <= own_cameras,
        "--cameras is {cameras}, and this policy has {own_cameras}"
    );
    Ok(PolicyInfo {
        model: settings.model.clone(),
        threads: stated.threads.or(settings.threads),
        cameras,
        state_size: robot
            .as_ref()
            .map_or(if has_own_inputs { stated.state_size } else { DEFAULT_STATE_SIZE }, Robot::state_size),
        image_size: robot.as_ref().and_then(|robot| robot.image_size),
        takes_any_inputs: robot.is_none() && !has_own_inputs && settings.knob(Axis::Cameras).is_none(),
        ..stated
    })
}

/// A flag that would change nothing must not end up as the label of a run.
pub fn refuse_unused_flags(settings: &Settings, kind: &str, usable: &[&str]) -> Result<()> {
    let engine_keys = [
        "weights",
        "device",
        "precision",
        "threads",
        "compile",
        "unnorm_key",
        "padding",
        "decode",
        "decode_device",
        "python",
        "robot",
    ];
    let (given, defaults) = (settings.to_overrides(), Settings::default().to_overrides());
    let changed = engine_keys.into_iter().filter(|key| given[*key] != defaults[*key]).map(str::to_owned);
    for key in
        changed.chain(Axis::ALL.into_iter().filter(|&axis| settings.knob(axis).is_some()).map(Axis::key))
    {
        ensure!(
            usable.contains(&key.as_str()),
            "--{} has no effect on a policy of the kind {kind}; drop it",
            key.replace('_', "-")
        );
    }
    Ok(())
}
