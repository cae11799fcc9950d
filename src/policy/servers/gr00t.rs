//! Isaac GR00T's server: msgpack over ZeroMQ. Only `get_modality_config` and `get_action` are ever called.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rmpv::Value;
use tokio::runtime::Runtime;
use zeromq::{ReqSocket, Socket, SocketRecv, SocketSend};

use super::arrays::{Array, entry, map, pack, unpack, unpack_rows};
use super::{Address, CONNECT_TIMEOUT, Protocol, Reply, server_error};
use crate::policy::faults::{MAX_REPLY_BYTES, lost, timed_out};
use crate::policy::keys::api_key;
use crate::schema::{Observation, PolicySettings, Robot, RobotChoice, StatePart, StepFailure};

const DEFAULT_LANGUAGE_KEY: &str = "annotation.human.action.task_description";

pub struct Gr00t {
    address: Address,
    choice: Option<RobotChoice>,
    robot: Robot,
    /// How many past frames, and past states, the policy takes; `None` until the server has been asked.
    history: Option<[usize; 2]>,
    token: Option<String>,
    socket: Option<ReqSocket>,
    runtime: Runtime,
}

/// The server names its state's parts but not their sizes. These are the sizes in GR00T's own embodiments.
fn usual_size(key: &str) -> usize {
    match key.trim_start_matches("state.") {
        "x" | "y" | "z" | "roll" | "pitch" | "yaw" | "rx" | "ry" | "rz" | "rw" | "pad"
        | "gripper_position" => 1,
        "gripper" => 2,
        "waist" | "eef_position" | "eef_rotation" => 3,
        "left_hand" | "right_hand" | "left_leg" | "right_leg" => 6,
        "eef_9d" => 9,
        _ => 7,
    }
}

impl Gr00t {
    pub fn new(address: Address, settings: &PolicySettings) -> Result<Self> {
        let robot = super::robot_or_libero(settings);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            address,
            choice: settings.robot.clone(),
            robot,
            history: None,
            token: api_key(Some("GR00T_API_TOKEN")),
            socket: None,
            runtime,
        })
    }

    fn request(&self, endpoint: &str, data: Option<Value>) -> Result<Vec<u8>> {
        let entries = [
            ("endpoint", Some(endpoint.into())),
            ("data", data),
            ("api_token", self.token.as_deref().map(Value::from)),
        ];
        pack(&map(entries.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }

    /// Takes the keys from the server, unless a table gives them.
    fn learn_modalities(&mut self, modalities: &Value) {
        let list = |group: &str, name: &str| {
            entry(entry(modalities, group).map(|config| entry(config, "as_json").unwrap_or(config))?, name)?
                .as_array()
        };
        let keys = |group: &str| {
            Some(
                list(group, "modality_keys")?
                    .iter()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            )
            .filter(|keys| !keys.is_empty())
        };
        self.history = Some(
            ["video", "state"]
                .map(|group| list(group, "delta_indices").map_or(1, |indices| indices.len().clamp(1, 64))),
        );
        self.robot.prompt_key = self.robot.prompt_key.take().or_else(|| keys("language")?.into_iter().next());
        if !matches!(self.choice, Some(RobotChoice::Table(_))) {
            self.robot.cameras = keys("video").unwrap_or(self.robot.cameras.clone());
            let parts = keys("state")
                .map(|keys| keys.into_iter().map(|key| StatePart { size: usual_size(&key), key }).collect());
            self.robot.state = parts.unwrap_or(self.robot.state.clone());
        }
    }
}

fn answer(reply: &[u8]) -> Result<Value> {
    ensure!(reply != b"ERROR", server_error("ERROR; its own log has the cause"));
    let reply = unpack(reply)?;
    match entry(&reply, "error") {
        Some(error) => Err(server_error(&error.as_str().map_or_else(|| error.to_string(), str::to_owned))),
        None => Ok(reply),
    }
}

/// In msgpack-numpy's form, as a batch of one with the same values at each of `history` times.
fn packed(array: Array, history: usize) -> Value {
    let shape = [1, history as u64].into_iter().chain(array.shape).map(Value::from).collect();
    let data = if history == 1 { array.bytes } else { array.bytes.repeat(history) };
    let kind = Value::Binary(Vec::new());
    map([
        (&b"nd"[..], true.into()),
        (b"type", array.dtype.into()),
        (b"kind", kind),
        (b"shape", Value::Array(shape)),
        (b"data", data.into()),
    ])
}

impl Protocol for Gr00t {
    fn robot(&self) -> &Robot {
        &self.robot
    }

    /// A REQ socket that has timed out is of no further use, so each connection has a new one.
    fn connect(&mut self) -> Result<()> {
        let inside_runtime = self.runtime.enter();
        self.socket = None;
        // ZeroMQ would retry a refused connection in silence.
        let endpoint = format!("tcp://{}", self.address.open()?.peer_addr()?);
        let mut socket = ReqSocket::new();
        let connected =
            self.runtime.block_on(tokio::time::timeout(CONNECT_TIMEOUT, socket.connect(&endpoint)));
        connected.ok().and_then(Result::ok).with_context(|| {
            format!("no ZeroMQ handshake with {}; is it a GR00T server?", self.address.url)
        })?;
        self.socket = Some(socket);
        drop(inside_runtime);
        if self.history.is_none() {
            let reply = self
                .exchange(self.request("get_modality_config", None)?, 6 * CONNECT_TIMEOUT)
                .map_err(|failure| anyhow!(failure.message))?;
            // A server without this endpoint may still act; one that refuses the token will say so again.
            self.learn_modalities(&answer(&reply).unwrap_or(Value::Nil));
        }
        Ok(())
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<u8>> {
        let (robot, [frames, states]) = (&self.robot, self.history.unwrap_or([1, 1]));
        let video = robot
            .cameras
            .iter()
            .zip(observation.images)
            .map(|(key, frame)| (key.as_str(), packed(Array::image(frame, false), frames)));
        let state = robot
            .split_state(observation.state)
            .map(|(key, values)| (key, packed(Array::floats(values), states)));
        let language = [(
            robot.prompt_key.as_deref().unwrap_or(DEFAULT_LANGUAGE_KEY),
            Value::Array(vec![Value::Array(vec![observation.instruction.into()])]),
        )];
        let groups = map([("video", map(video)), ("state", map(state)), ("language", map(language))]);
        self.request("get_action", Some(map([("observation", groups), ("options", Value::Nil)])))
    }

    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, StepFailure> {
        let socket = self.socket.as_mut().ok_or_else(|| lost("the server is not connected"))?;
        let call = async {
            socket.send(request.into()).await?;
            socket.recv().await
        };
        let reply = self
            .runtime
            .block_on(async { tokio::time::timeout(timeout, call).await })
            .map_err(|_| timed_out(timeout))?;
        let reply = reply.map_err(super::connection_lost)?;
        let frame = reply
            .get(0)
            .filter(|frame| frame.len() <= MAX_REPLY_BYTES)
            .context("the reply is empty, or oversized beyond 16 MiB")?;
        Ok(frame.to_vec())
    }

    /// The reply is `[action, info]`, and the action has an array for each part of the robot.
    fn decode(&self, reply: &[u8]) -> Result<Reply> {
        let reply = answer(reply)?;
        let action = reply.as_array().and_then(|pair| pair.first()).unwrap_or(&reply);
        let parts = action
            .as_map()
            .filter(|parts| !parts.is_empty())
            .context("the reply is malformed: it has no actions")?;
        let mut actions: Vec<Vec<f64>> = Vec::new();
        for (_, part) in parts {
            let rows = unpack_rows(part, "type")?;
            ensure!(
                actions.is_empty() || actions.len() == rows.len(),
                "the reply is malformed: the parts of its action differ in length"
            );
            actions.resize(rows.len(), Vec::new());
            actions.iter_mut().zip(rows).for_each(|(action, row)| action.extend(row));
        }
        Ok(Reply { actions, server_ms: None })
    }
}
