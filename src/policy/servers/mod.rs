//! Policies behind a server. The verdict uses the client's time, from encoding to having the actions.

mod arrays;
mod gr00t;
mod openpi;
mod openvla;
mod stated_inputs;

use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::http::Uri;
use vlaprof_engine::{Observation, Progress, StageSink};

use super::counter::InstructionCounter;
use super::faults::{Timeouts, lost};
use super::{Policy, Readiness};
use crate::policy::{Location, Output, PolicyInfo, PolicyKind, PolicySpec, StepFailure, TokenCounter};
use crate::settings::{PolicySettings, Robot, RobotChoice, RobotName, VariantPlan, milliseconds};
use crate::steps::{Field, NEW_INSTRUCTION_MS, Readings};
use crate::text::escape::excerpt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Address {
    url: Uri,
    host: String,
    port: u16,
}

impl Address {
    pub fn parse(PolicySpec { kind, location }: PolicySpec) -> Result<Self> {
        // The address is printed and stored, so it is not echoed until it is known to hold no key.
        ensure!(
            !location.contains(['@', '?']),
            "a server's address cannot contain a password or a query; put the key in VLAPROF_API_KEY"
        );
        let (schemes, port): (&[&str], u16) = match kind {
            PolicyKind::Openpi => (&["ws", "wss"], 8000),
            PolicyKind::Openvla => (&["http", "https"], 8000),
            _ => (&["tcp"], 5555),
        };
        let usage = || {
            format!(
                "{location:?} is not an address of this server; write --model {kind}:{}://HOST:{port}",
                schemes[0]
            )
        };
        let url: Uri = location.parse().ok().with_context(usage)?;
        let (scheme, host) = url
            .scheme_str()
            .zip(url.host())
            .filter(|(scheme, host)| schemes.contains(scheme) && !host.is_empty())
            .with_context(usage)?;
        let has_port = url.authority().is_some_and(|authority| authority.as_str() != host);
        let implied_port = match scheme {
            "ws" | "http" => 80,
            "wss" | "https" => 443,
            _ => port,
        };
        let port = if has_port { url.port_u16().with_context(usage)? } else { implied_port };
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port, url })
    }

    /// A connection with Nagle's algorithm off.
    fn open(&self) -> Result<TcpStream> {
        let mut outcome = Err(std::io::ErrorKind::NotFound.into());
        for address in (self.host.as_str(), self.port)
            .to_socket_addrs()
            .with_context(|| format!("cannot find the host {}", self.host))?
        {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = outcome.map_err(|error| {
            anyhow!(
                "cannot connect to {}:{} ({error}); start the server, or check its address",
                self.host,
                self.port
            )
        })?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

struct Reply {
    actions: Vec<Vec<f64>>,
    /// The server's own time, where it gives one that includes waiting for its device.
    server_ms: Option<f64>,
}

/// One wire format.
trait Protocol {
    fn robot(&self) -> &Robot;
    /// Drops any connection, and makes a new one.
    fn connect(&mut self) -> Result<()>;
    fn encode(&self, observation: &Observation) -> Result<Vec<u8>>;
    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, StepFailure>;
    fn decode(&self, reply: &[u8]) -> Result<Reply>;

    /// Changes to another form of request, if this error to a first call asks for one.
    fn try_another_form(&mut self, _error: &str) -> bool {
        false
    }

    /// What to change, after this error from a server that has not answered any call.
    fn advice(&self, error: &str) -> Option<String>;

    /// The server's version or form, where its answers show one.
    fn variety(&self) -> Option<&'static str> {
        None
    }

    /// Whether the server encodes an instruction only when it differs from the last one.
    fn keeps_its_instruction(&self) -> bool {
        false
    }

    /// How vlaprof's calls differ from those of the server's own client.
    fn note(&self) -> Option<&'static str> {
        None
    }

    /// Whether the server has closed a connection that still works in other respects.
    fn needs_connecting(&self) -> bool {
        false
    }
}

fn robot_or_libero(settings: &PolicySettings) -> Robot {
    settings.robot.as_ref().unwrap_or(&RobotChoice::Named(RobotName::Libero)).robot()
}

fn connection_lost(cause: impl std::fmt::Display) -> StepFailure {
    lost(format!("the connection to the server was lost ({cause})"))
}

fn server_error(text: &str) -> anyhow::Error {
    // A traceback ends with its point.
    let text = text.trim();
    let last_line = text
        .lines()
        .last()
        .filter(|_| text.starts_with("Traceback"))
        .map(|line| format!("{line}\n"))
        .unwrap_or_default();
    let start: Vec<String> = text.lines().take(40).map(|line| excerpt(line, 500)).collect();
    anyhow!("the server reported an error: {last_line}{}", start.join("\n"))
}

pub struct ServerPolicy {
    protocol: Box<dyn Protocol>,
    info: PolicyInfo,
    counter: InstructionCounter,
    timeouts: Timeouts,
    /// How many steps in a row have found the server out of reach.
    times_lost: u32,
    /// It refused a connection, so the server that next accepts one is a new one.
    was_down: bool,
    has_answered: bool,
    most_sent_bytes: Option<usize>,
    last_instruction: String,
    /// The time or the failure of the untimed call before this step.
    introduction: Option<Result<f64, StepFailure>>,
}

impl ServerPolicy {
    pub fn connect(spec: PolicySpec, settings: &PolicySettings, progress: &dyn Progress) -> Result<Self> {
        let kind = spec.kind;
        let (address, counter) = (Address::parse(spec)?, InstructionCounter::new(settings, progress)?);
        let mut protocol: Box<dyn Protocol> = match kind {
            PolicyKind::Openpi => Box::new(openpi::OpenPi::new(address, settings)),
            PolicyKind::Openvla => Box::new(openvla::OpenVla::new(address, settings)),
            PolicyKind::Gr00t => Box::new(gr00t::Gr00t::new(address, settings)?),
            _ => bail!("{kind} is not a kind of server"),
        };
        protocol.connect()?;
        let robot = protocol.robot();
        let mut info = PolicyInfo {
            model: settings.model.clone(),
            family: kind.to_string(),
            backend: format!("{kind} server"),
            cameras: robot.cameras.len(),
            state_size: robot.state_size(),
            image_size: robot.image_size,
            notes: vec![
                counter.note(),
                "The times are measured at the client, and the machine described is the client's.".into(),
            ],
            location: Location::Server,
            keeps_its_instruction: protocol.keeps_its_instruction(),
            ..PolicyInfo::default()
        };
        info.notes.extend(protocol.note().map(String::from));
        Ok(Self {
            protocol,
            info,
            counter,
            timeouts: Timeouts::new(settings),
            times_lost: 0,
            was_down: false,
            has_answered: false,
            most_sent_bytes: None,
            last_instruction: String::new(),
            introduction: None,
        })
    }

    fn call(&mut self, observation: &Observation) -> Result<Output, StepFailure> {
        let (images, state) = (observation.images.len(), observation.state.len());
        let PolicyInfo { cameras, state_size, .. } = self.info;
        if images != cameras || (state_size > 0 && state != state_size) {
            return Err(anyhow!(
                "this robot has {cameras} images and {state_size} state values, not {images} and {state}; \
                 see --robot"
            )
            .into());
        }
        let began = Instant::now();
        let request = self.protocol.encode(observation)?;
        let (sent_bytes, encoded) = (request.len(), Instant::now());
        let reply = self.protocol.exchange(request, self.timeouts.next())?;
        let round_trip_ms = milliseconds(encoded.elapsed());
        let Reply { actions, server_ms } = self.protocol.decode(&reply)?;
        self.has_answered = true;
        observation.instruction.clone_into(&mut self.last_instruction);
        self.most_sent_bytes = self.most_sent_bytes.max(Some(sent_bytes));
        let mut readings = Readings::default();
        readings[Field::EncodeMs] = Some(milliseconds(encoded - began));
        readings[Field::RoundTripMs] = Some(round_trip_ms);
        readings[Field::ServerMs] = server_ms.filter(|ms| (0.0..=round_trip_ms).contains(ms));
        readings[Field::TransportMs] = readings[Field::ServerMs].map(|server_ms| round_trip_ms - server_ms);
        Ok(Output { actions, readings, ..Output::default() })
    }

    /// Only a server's errors tell which form of request it takes.
    fn first_call(&mut self, observation: &Observation) -> Result<Output, StepFailure> {
        let mut outcome = self.call(observation);
        if outcome.as_ref().is_err_and(|failure| self.protocol.try_another_form(&failure.message)) {
            self.timeouts.start_over();
            let began = Instant::now();
            outcome = self.call(observation).map(|mut output| {
                // The refused request is no part of the step.
                output.readings[Field::E2eMs] = Some(milliseconds(began.elapsed()));
                output
            });
        }
        outcome.map_err(|mut failure| {
            if !failure.lost
                && let Some(advice) = self.protocol.advice(&failure.message)
            {
                let first_line_end = failure.message.find('\n').unwrap_or(failure.message.len());
                failure.message.insert_str(first_line_end, &format!(". {advice}"));
            }
            failure
        })
    }
}

impl Policy for ServerPolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn counter(&self) -> &dyn TokenCounter {
        &self.counter
    }

    fn prepare(&mut self, _: &VariantPlan) -> Result<Readiness, StepFailure> {
        if self.times_lost == 0 && !self.protocol.needs_connecting() {
            return Ok(Readiness::Ready);
        }
        // At once the first time, then ever more patiently, in case the server is restarting.
        std::thread::sleep(
            Duration::from_millis(250) * ((1 << self.times_lost.saturating_sub(1).min(4)) - 1),
        );
        if let Err(error) = self.protocol.connect() {
            self.times_lost += 1;
            self.was_down = true;
            return Err(lost(format!("{error:#}")));
        }
        if !self.was_down {
            return Ok(Readiness::Ready);
        }
        (self.was_down, self.times_lost) = (false, 0);
        self.timeouts.start_over();
        Ok(Readiness::Restarted)
    }

    fn introduce(&mut self, observation: &Observation) {
        if self.has_answered && self.times_lost == 0 && observation.instruction != self.last_instruction {
            let began = Instant::now();
            self.introduction = Some(self.call(observation).map(|_| milliseconds(began.elapsed())));
        }
    }

    fn step(&mut self, observation: &Observation, _: &mut dyn StageSink) -> Result<Output, StepFailure> {
        let outcome = self.introduction.take().transpose().and_then(|new_instruction_ms| {
            let mut output =
                if self.has_answered { self.call(observation) } else { self.first_call(observation) }?;
            output
                .readings
                .named_stages_ms
                .extend(new_instruction_ms.map(|ms| (NEW_INSTRUCTION_MS.into(), ms)));
            Ok(output)
        });
        self.times_lost =
            if outcome.as_ref().is_err_and(|failure| failure.lost) { self.times_lost + 1 } else { 0 };
        outcome
    }

    fn describe_calls(&self, info: &mut PolicyInfo) {
        if !self.has_answered {
            return;
        }
        let robot = self.protocol.robot();
        (info.cameras, info.state_size) = (robot.cameras.len(), robot.state_size());
        info.sent_bytes_per_call = info.sent_bytes_per_call.max(self.most_sent_bytes);
        if let Some(variety) = self.protocol.variety() {
            info.backend = format!("{}, {variety}", self.info.backend);
        }
    }
}
