//! What `--model` names: the kind of policy, and where it is.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use strum::VariantNames;

use super::servers::Address;
use crate::settings::{Layered, PolicySettings};
use crate::text::secrets::{has_credentials, scrub};
use crate::text::suggestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum PolicyKind {
    BuiltIn,
    /// A policy of a program that uses this library.
    Rust,
    /// A function in the Python process that started this one, through `vlaprof.measure`.
    Function,
    Python,
    Transformers,
    Lerobot,
    /// A server too, but its client is LeRobot's own, and so runs in Python.
    LerobotServer,
    Openpi,
    Openvla,
    Gr00t,
}

impl PolicyKind {
    /// A user cannot name the first three kinds.
    const PREFIXES: &[&str] = Self::VARIANTS.split_at(3).1;

    pub fn runs_in_python(self) -> bool {
        matches!(self, Self::Function | Self::Python | Self::Transformers | Self::Lerobot)
    }

    pub fn serves_several_clients(self) -> bool {
        matches!(self, Self::Openpi | Self::Openvla | Self::Gr00t)
    }

    pub fn is_server(self) -> bool {
        self.serves_several_clients() || self == Self::LerobotServer
    }

    /// A flag that would change nothing must not end up as the label of a run.
    pub fn refuse_unused_flags(self, settings: &PolicySettings) -> Result<()> {
        use PolicyKind::{
            BuiltIn, Function, Gr00t, Lerobot, LerobotServer, Openpi, Openvla, Python, Rust, Transformers,
        };
        for key in settings.changed_keys().keys() {
            let used_by: &[Self] = match key.as_str() {
                "weights" | "arithmetic" | "kernels" | "padding" | "decode" | "decode_device" => &[BuiltIn],
                "device" | "precision" => &[BuiltIn, Transformers, Lerobot],
                "threads" => &[BuiltIn, Python, Transformers, Lerobot],
                "cameras" => &[BuiltIn, Rust, Function, Python, Transformers, Lerobot],
                "denoise_steps" => &[BuiltIn, Function, Python, Lerobot],
                "model_chunk" => &[BuiltIn, Function, Python],
                "action_tokens" => &[BuiltIn, Function, Python, Transformers],
                "unnorm_key" => &[BuiltIn, Openvla],
                "compile" => &[Transformers, Lerobot],
                "robot" => &[Rust, Function, Python, Openpi, Openvla, Gr00t],
                "param" => &[Python],
                "warm_up_server" => &[Gr00t],
                "deployment" => &[LerobotServer],
                "python" if matches!(self, Rust | Function) => &[],
                _ => continue,
            };
            ensure!(
                used_by.contains(&self),
                "--{} has no effect on a policy of the kind {self}; drop it",
                key.replace('_', "-")
            );
        }
        Ok(())
    }
}

/// `KIND:LOCATION`, or a name or a path for the built-in engine.
#[derive(Clone, Copy, Debug)]
pub struct PolicySpec<'a> {
    pub kind: PolicyKind,
    pub location: &'a str,
}

impl<'a> PolicySpec<'a> {
    /// Every command reads `--model` here.
    pub fn parse(model: &'a str) -> Result<Self> {
        let is_prefix = |word: &str| word.len() > 1 && word.chars().all(|c| c.is_alphanumeric() || c == '-');
        let path = Path::new(model);
        let Some((prefix, location)) =
            model.split_once(':').filter(|(word, _)| is_prefix(word) && !path.exists())
        else {
            ensure!(
                !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
                    || path.is_dir(),
                "an ONNX model runs through a short policy file: copy examples/onnx_policy.py from vlaprof's \
                 repository, and give --model python:onnx_policy.py"
            );
            return Ok(Self { kind: PolicyKind::BuiltIn, location: model });
        };
        ensure!(!location.is_empty(), "--model {prefix}: needs a location after the colon");
        // The address is not echoed, since it may hold a key.
        ensure!(
            !["http", "https"].contains(&prefix),
            "for a JSON-over-HTTP server, copy examples/http_policy.py from vlaprof's repository, and give \
             --model python:http_policy.py. For OpenVLA's server, write --model openvla:{prefix}://HOST:PORT; \
             for a model on the hub, --model owner/name"
        );
        if !PolicyKind::PREFIXES.contains(&prefix) && prefix.parse() != Ok(PolicyKind::Function) {
            bail!(
                "{prefix:?} is not a kind of policy; write --model KIND:LOCATION with one of {}.{}",
                PolicyKind::PREFIXES.join(", "),
                suggestion(prefix, PolicyKind::PREFIXES.iter().copied())
            );
        }
        let spec = Self { kind: prefix.parse()?, location };
        spec.check_location().map(|()| spec)
    }

    /// Also checks the other settings of the policy, as far as that is possible before it is printed, stored or loaded.
    pub fn of(settings: &'a PolicySettings) -> Result<Self> {
        let spec = Self::parse(&settings.model)?;
        ensure!(
            spec.kind != PolicyKind::LerobotServer || settings.deployment.is_some(),
            "LeRobot's server needs --deployment NAME, with the name that lerobot-policy-server was given"
        );
        spec.kind.refuse_unused_flags(settings)?;
        for parameter in &settings.param {
            ensure!(parameter.contains('='), "--param needs a value; write it like --param layers=12");
            ensure!(
                scrub(parameter) == *parameter,
                "--param is stored with the run, so it cannot contain a key; put that in an environment variable"
            );
        }
        let names = [
            ("model", Some(&settings.model)),
            ("tokenizer", settings.tokenizer.as_ref()),
            ("deployment", settings.deployment.as_ref()),
        ];
        for (flag, name) in names {
            ensure!(
                !name.is_some_and(|name| has_credentials(name)),
                "--{flag} is stored with the run, so it cannot contain a password, a token or a query; put the key in \
                 an environment variable, such as HF_TOKEN"
            );
        }
        Ok(spec)
    }

    fn check_location(self) -> Result<()> {
        let Self { kind, location } = self;
        match kind {
            PolicyKind::Lerobot => ensure!(
                location.contains(['/', '\\']) || Path::new(location).exists(),
                "lerobot: takes a checkpoint's folder, or a hub id such as lerobot/smolvla_base, and there is no folder \
                 {location}. For a preset of the built-in engine, leave out lerobot:"
            ),
            PolicyKind::LerobotServer => {
                let port = location.strip_prefix("tcp/").and_then(|address| address.rsplit_once(':'));
                ensure!(
                    port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
                        && !location.contains(['@', '?']),
                    "that is not an address of LeRobot's server; write --model {kind}:tcp/HOST:7447"
                );
            }
            _ if kind.serves_several_clients() => drop(Address::parse(self)?),
            _ => {}
        }
        Ok(())
    }
}

pub fn python_file(model: &str) -> Option<&Path> {
    PolicySpec::parse(model)
        .ok()
        .filter(|spec| spec.kind == PolicyKind::Python)
        .map(|spec| Path::new(spec.location))
}
