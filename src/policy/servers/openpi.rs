//! openpi's server: msgpack over a WebSocket.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use rmpv::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::stream::MaybeTlsStream;
use tungstenite::{Error, HandshakeError, Message, WebSocket};
use vlaprof_engine::Observation;

use super::arrays::{
    Array, camera_arrays, entry, joined_parts, map, pack, rows_of_lists, to_json, unpack, unpack_rows,
};
use super::stated_inputs::fit_to_metadata;
use super::{Address, CONNECT_TIMEOUT, Protocol, Reply, server_error};
use crate::policy::StepFailure;
use crate::policy::faults::{MAX_REPLY_BYTES, lost, timed_out};
use crate::policy::keys::api_key;
use crate::settings::{PolicySettings, Robot, RobotChoice, RobotName};

/// vLLM-Omni closes a connection after 30 s without a request.
const LONGEST_IDLE: Duration = Duration::from_secs(25);

/// A stream with one deadline for all its reads and writes, which a trickle of bytes cannot put off.
struct Deadlined {
    stream: TcpStream,
    deadline: Rc<Cell<Instant>>,
}

impl Deadlined {
    fn time_left(&self) -> io::Result<Option<Duration>> {
        let left = self.deadline.get().saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(Some(left)) }
    }
}

impl Read for Deadlined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.stream.set_read_timeout(self.time_left()?)?;
            match self.stream.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Write for Deadlined {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub struct OpenPi {
    address: Address,
    robot: Robot,
    is_robot_given: bool,
    last_reply: Instant,
    deadline: Rc<Cell<Instant>>,
    socket: Option<WebSocket<MaybeTlsStream<Deadlined>>>,
}

impl OpenPi {
    pub fn new(address: Address, settings: &PolicySettings) -> Self {
        let robot = super::robot_or_libero(settings);
        Self {
            address,
            robot,
            is_robot_given: settings.robot.is_some(),
            last_reply: Instant::now(),
            deadline: Rc::new(Instant::now().into()),
            socket: None,
        }
    }

    fn send_and_receive(
        &mut self,
        request: Option<Vec<u8>>,
        timeout: Duration,
    ) -> Result<Vec<u8>, StepFailure> {
        let explain = |error: Error| match error {
            Error::Io(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => {
                timed_out(timeout)
            }
            Error::Capacity(_) => lost("the reply is oversized, beyond 16 MiB"),
            other => super::connection_lost(other),
        };
        let socket = self.socket.as_mut().ok_or_else(|| lost("the server is not connected"))?;
        self.deadline.set(Instant::now() + timeout);
        request.map(|request| socket.send(Message::binary(request))).transpose().map_err(explain)?;
        loop {
            match socket.read().map_err(explain)? {
                Message::Binary(reply) => {
                    self.last_reply = Instant::now();
                    return Ok(reply.into());
                }
                Message::Text(traceback) => {
                    // The server closes the connection after an error.
                    self.socket = None;
                    return Err(server_error(&traceback).into());
                }
                Message::Close(frame) => {
                    return Err(lost(format!(
                        "the server closed the connection ({})",
                        frame.map_or("no reason".into(), |frame| frame.to_string())
                    )));
                }
                Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => {}
            }
        }
    }
}

/// An array's keys are bytes, not text.
fn packed(array: Array) -> Value {
    let shape = array.shape.into_iter().map(Value::from).collect();
    map([
        (&b"__ndarray__"[..], true.into()),
        (b"data", array.bytes.into()),
        (b"dtype", array.dtype.into()),
        (b"shape", Value::Array(shape)),
    ])
}

fn is_array(value: &Value) -> bool {
    entry(value, "__ndarray__").is_some()
}

impl Protocol for OpenPi {
    fn robot(&self) -> &Robot {
        &self.robot
    }

    fn advice(&self, error: &str) -> Option<String> {
        let missing_key = error.split_once("KeyError: '")?.1.split_once('\'')?.0;
        let has_it = |name: &&RobotName| RobotChoice::Named(**name).robot().has_key(missing_key);
        let names: Vec<String> = RobotName::value_variants()
            .iter()
            .filter(has_it)
            .filter_map(|name| Some(format!("--robot {}", name.to_possible_value()?.get_name())))
            .collect();
        Some(match names.is_empty() {
            true => "No --robot sends that key; describe yours in a sweep file's [robot] table".into(),
            false => format!("That key is sent with {}", names.join(" or ")),
        })
    }

    fn needs_connecting(&self) -> bool {
        self.socket.is_none() || self.last_reply.elapsed() > LONGEST_IDLE
    }

    fn connect(&mut self) -> Result<()> {
        self.socket = None;
        vlaprof_engine::host::http::install_tls_provider();
        let mut request = (&self.address.url).into_client_request()?;
        if let Some(key) = api_key(Some("OPENPI_API_KEY")) {
            request.headers_mut().insert(
                "Authorization",
                format!("Api-Key {key}")
                    .parse()
                    .ok()
                    .context("the API key contains characters that are not allowed in an HTTP header")?,
            );
        }
        let stream = Deadlined { stream: self.address.open()?, deadline: self.deadline.clone() };
        self.deadline.set(Instant::now() + CONNECT_TIMEOUT);
        let config = WebSocketConfig::default()
            .max_message_size(Some(MAX_REPLY_BYTES))
            .max_frame_size(Some(MAX_REPLY_BYTES));
        self.socket = match tungstenite::client_tls_with_config(request, stream, Some(config), None) {
            Ok((socket, _)) => Some(socket),
            Err(HandshakeError::Failure(Error::Http(response)))
                if matches!(response.status().as_u16(), 401 | 403) =>
            {
                bail!(
                    "the server refused the connection ({}); put its key in VLAPROF_API_KEY",
                    response.status()
                )
            }
            Err(error) => bail!(
                "no WebSocket handshake with {} ({error}); is it an openpi server, and idle?",
                self.address.url
            ),
        };
        // The server speaks first, with its metadata.
        let metadata = self
            .send_and_receive(None, CONNECT_TIMEOUT)
            .map_err(|failure| anyhow!("the server sent no metadata: {}", failure.message))?;
        fit_to_metadata(&mut self.robot, self.is_robot_given, &to_json(&unpack(&metadata)?))
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<u8>> {
        let robot = &self.robot;
        let images = camera_arrays(robot, observation.images).map(|(key, array)| (key, packed(array)));
        let mut entries: Vec<(&str, Value)> = match &robot.camera_group {
            Some(group) => vec![(group, map(images))],
            None => images.collect(),
        };
        entries.extend(
            robot.split_state(observation.state).map(|(key, values)| (key, packed(Array::floats(values)))),
        );
        entries.push((robot.prompt_key.as_deref().unwrap_or("prompt"), observation.instruction.into()));
        pack(&map(entries))
    }

    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, StepFailure> {
        self.send_and_receive(Some(request), timeout)
    }

    fn decode(&self, reply: &[u8]) -> Result<Reply> {
        let reply = unpack(reply)?;
        if entry(&reply, "type").and_then(Value::as_str) == Some("error") {
            return Err(server_error(
                entry(&reply, "message").and_then(Value::as_str).unwrap_or("no message"),
            ));
        }
        // vLLM-Omni replies with the actions alone.
        let actions = entry(&reply, "actions").unwrap_or(&reply);
        let actions = if is_array(actions) {
            unpack_rows(actions, "dtype")?
        } else if actions.is_array() {
            rows_of_lists(&to_json(actions))?
        } else {
            let has_parts =
                actions.as_map().is_some_and(|parts| parts.iter().all(|(_, part)| is_array(part)));
            ensure!(has_parts, "the reply is malformed: it has no actions");
            joined_parts(actions, |part| unpack_rows(part, "dtype"))?
        };
        // policy_timing stops without waiting for the device, and can be far too low.
        Ok(Reply {
            actions,
            server_ms: entry(&reply, "server_timing").and_then(|timing| entry(timing, "infer_ms")?.as_f64()),
        })
    }
}
