//! What the harness times: an observation goes in, actions come out, and stages are marked on the way.

mod builtin;
pub mod counter;
mod faults;
mod flags;
mod info;
mod keys;
mod layer_clock;
mod layers;
mod output;
mod python;
mod servers;

use anyhow::{Result, bail, ensure};
use vlaprof_engine::{Axis, Observation, Progress, StageSink};

pub use self::builtin::Builtin;
pub use self::counter::InstructionCounter;
pub use self::counter::TokenCounter;
pub use self::flags::{refuse_unused_flags, with_inputs};
pub use self::info::{Location, PolicyInfo, SourceModules};
pub use self::layers::{LayerPass, LayerTime, pool_layer_time};
pub use self::output::{Output, StepFailure};
pub use self::python::file_revision;
use crate::settings::{PolicyRequest, PolicySettings, VariantPlan};
use crate::steps::Readings;
use crate::text::secrets::has_credentials;
use crate::text::suggestion;
pub use vlaprof_engine::Purpose;

/// A server too, but its client is LeRobot's own, and so runs in Python.
const LEROBOT_SERVER: &str = "lerobot-server";
const PYTHON_KINDS: [&str; 4] = ["python", "transformers", "lerobot", LEROBOT_SERVER];
const SERVER_KINDS: [&str; 3] = ["openpi", "openvla", "gr00t"];

/// How a policy comes out of [`Policy::prepare`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// It was lost and has started again, so it is as cold as when it was loaded.
    Restarted,
}

pub trait Policy {
    fn info(&self) -> &PolicyInfo;

    fn counter(&self) -> &dyn TokenCounter;

    /// Gets ready for a step of this variant, reconnecting if need be. It is not timed.
    fn prepare(&mut self, _variant: &VariantPlan) -> Result<Readiness, StepFailure> {
        Ok(Readiness::Ready)
    }

    fn step(&mut self, observation: &Observation, stages: &mut dyn StageSink) -> Result<Output, StepFailure>;

    /// Adds readings that would take too long to get inside the step.
    fn after_step(&mut self, _readings: &mut Readings) {}

    /// One step by module and operation, which is slower than a measured one.
    fn time_layers(&mut self, _observation: &Observation) -> Result<Vec<LayerTime>> {
        bail!("this kind of policy cannot be split by layer")
    }

    /// The user's own Python modules that it has imported so far.
    fn source_modules(&mut self) -> Option<&SourceModules> {
        None
    }

    /// Adds what only its calls so far could show.
    fn describe_calls(&self, _info: &mut PolicyInfo) {}
}

/// `KIND:LOCATION` in its parts; `None` for the built-in engine's names and paths.
fn external(model: &str) -> Option<(&str, &str)> {
    let is_kind = |kind: &str| {
        kind.len() > 1
            && kind.chars().all(|c| c.is_alphanumeric() || c == '-')
            && !std::path::Path::new(model).exists()
    };
    model.split_once(':').filter(|(kind, _)| is_kind(kind))
}

pub fn is_builtin(model: &str) -> bool {
    external(model).is_none()
}

pub fn python_file(model: &str) -> Option<&std::path::Path> {
    external(model).filter(|(kind, _)| *kind == "python").map(|(_, path)| path.as_ref())
}

pub fn is_server(model: &str) -> bool {
    serves_several_clients(model) || external(model).is_some_and(|(kind, _)| kind == LEROBOT_SERVER)
}

pub fn serves_several_clients(model: &str) -> bool {
    external(model).is_some_and(|(kind, _)| SERVER_KINDS.contains(&kind))
}

/// What can be checked before `--model` is printed, stored or loaded.
pub fn check(settings: &PolicySettings) -> Result<()> {
    check_kind(settings)?;
    let names = [
        ("model", Some(&settings.model)),
        ("tokenizer", settings.tokenizer.as_ref()),
        ("deployment", settings.deployment.as_ref()),
    ];
    for (flag, name) in names {
        ensure!(
            !name.is_some_and(|name| has_credentials(name)),
            "--{flag} is stored with the run, so it cannot contain a password, a token or a query; put the key in an \
             environment variable, such as HF_TOKEN"
        );
    }
    Ok(())
}

fn check_kind(settings: &PolicySettings) -> Result<()> {
    let Some((kind, location)) = external(&settings.model) else {
        let path = std::path::Path::new(&settings.model);
        ensure!(
            !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
                || path.is_dir(),
            "an ONNX model runs through a short policy file: copy examples/onnx_policy.py from vlaprof's \
             repository, and give --model python:onnx_policy.py"
        );
        let usable = [
            "weights",
            "device",
            "precision",
            "arithmetic",
            "threads",
            "unnorm_key",
            "padding",
            "decode",
            "decode_device",
            "python",
        ];
        let axes = Axis::ALL.map(Axis::key);
        return refuse_unused_flags(
            settings,
            "built-in",
            &usable.into_iter().chain(axes.iter().map(String::as_str)).collect::<Vec<_>>(),
        );
    };
    ensure!(!location.is_empty(), "--model {kind}: needs a location after the colon");
    match kind {
        "python" => refuse_unused_flags(
            settings,
            kind,
            &["python", "threads", "robot", "cameras", "denoise_steps", "model_chunk", "action_tokens"],
        ),
        "transformers" => refuse_unused_flags(
            settings,
            kind,
            &["python", "threads", "device", "precision", "compile", "cameras", "action_tokens"],
        ),
        "lerobot" => refuse_unused_flags(
            settings,
            kind,
            &["python", "threads", "device", "precision", "compile", "cameras", "denoise_steps"],
        ),
        LEROBOT_SERVER => {
            let port = location.strip_prefix("tcp/").and_then(|address| address.rsplit_once(':'));
            ensure!(
                port.is_some_and(|(_, port)| port.parse::<u16>().is_ok()) && !location.contains(['@', '?']),
                "that is not an address of LeRobot's server; write --model {kind}:tcp/HOST:7447"
            );
            ensure!(
                settings.deployment.is_some(),
                "LeRobot's server needs --deployment NAME, with the name that lerobot-policy-server was given"
            );
            refuse_unused_flags(settings, kind, &["python", "deployment"])
        }
        // The address is not echoed, since it may hold a key.
        "http" | "https" => bail!(
            "for a JSON-over-HTTP server, copy examples/http_policy.py from vlaprof's repository, and give \
             --model python:http_policy.py. For OpenVLA's server, write --model openvla:{kind}://HOST:PORT; \
             for a model on the hub, --model owner/name"
        ),
        _ if SERVER_KINDS.contains(&kind) => {
            servers::Address::parse(kind, location)?;
            refuse_unused_flags(
                settings,
                kind,
                if kind == "openvla" { &["robot", "python", "unnorm_key"] } else { &["robot", "python"] },
            )
        }
        _ => {
            let kinds = [&PYTHON_KINDS[..], &SERVER_KINDS].concat();
            bail!(
                "{kind:?} is not a kind of policy; write --model KIND:LOCATION with one of {}.{}",
                kinds.join(", "),
                suggestion(kind, kinds.clone())
            )
        }
    }
}

pub fn load(request: &PolicyRequest, purpose: Purpose, progress: &dyn Progress) -> Result<Box<dyn Policy>> {
    let settings = &request.settings;
    check(settings)?;
    Ok(match external(&settings.model) {
        None => Box::new(Builtin::load(request, purpose, progress)?),
        Some((kind, location)) if PYTHON_KINDS.contains(&kind) => {
            Box::new(python::PythonPolicy::start(kind, location, request, progress)?)
        }
        Some((kind, location)) => {
            Box::new(servers::ServerPolicy::connect(kind, location, settings, progress)?)
        }
    })
}
