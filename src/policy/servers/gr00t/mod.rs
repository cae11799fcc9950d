//! Isaac GR00T's server: msgpack over ZeroMQ. Only `get_modality_config`, `get_action` and `warmup` are ever called.

mod dialect;
mod modalities;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rmpv::Value;
use tokio::runtime::Runtime;
use vlaprof_engine::Observation;
use zeromq::{ReqSocket, Socket, SocketRecv, SocketSend};

use self::dialect::{Dialect, action_rows};
use self::modalities::Modalities;
use super::arrays::{entry, joined_parts, map, pack, unpack};
use super::{Address, CONNECT_TIMEOUT, Protocol, Reply, server_error};
use crate::policy::StepFailure;
use crate::policy::faults::{MAX_REPLY_BYTES, lost, timed_out};
use crate::policy::keys::api_key;
use crate::policy::servers::gr00t::dialect::RequestLayout;
use crate::settings::{PolicySettings, Robot, RobotChoice};

pub struct Gr00t {
    address: Address,
    choice: Option<RobotChoice>,
    robot: Robot,
    /// `None` until the server has been asked.
    dialect: Option<Dialect>,
    token: Option<String>,
    may_send_warmup: bool,
    /// The next request is a `warmup`, which is answered like a `get_action`.
    is_warmup_due: bool,
    socket: Option<ReqSocket>,
    runtime: Runtime,
}

impl Gr00t {
    pub fn new(address: Address, settings: &PolicySettings) -> Result<Self> {
        let robot = super::robot_or_libero(settings);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            address,
            choice: settings.robot.clone(),
            robot,
            dialect: None,
            token: api_key(Some("GR00T_API_TOKEN")),
            may_send_warmup: settings.warm_up_server,
            is_warmup_due: false,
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
}

fn answer(reply: &[u8]) -> Result<Value> {
    ensure!(reply != b"ERROR", server_error("ERROR; its own log has the cause"));
    let reply = unpack(reply)?;
    match entry(&reply, "error") {
        Some(error) => Err(server_error(&error.as_str().map_or_else(|| error.to_string(), str::to_owned))),
        None => Ok(reply),
    }
}

fn asks_for_a_warmup(error: &str) -> bool {
    error.contains("warmup before serving")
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
        if self.dialect.is_none() {
            let reply = self
                .exchange(self.request("get_modality_config", None)?, 6 * CONNECT_TIMEOUT)
                .map_err(|failure| anyhow!(failure.message))?;
            // A server without this endpoint may still act; one that refuses the token will say so again.
            let modalities = Modalities(answer(&reply).unwrap_or(Value::Nil));
            modalities.complete(&mut self.robot, self.choice.as_ref());
            self.dialect = Some(modalities.dialect());
        }
        Ok(())
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<u8>> {
        let dialect = self.dialect.context("the server is not connected")?;
        let endpoint = if self.is_warmup_due { "warmup" } else { "get_action" };
        self.request(endpoint, Some(dialect.request_data(&self.robot, observation)?))
    }

    fn try_another_form(&mut self, error: &str) -> bool {
        if self.may_send_warmup && asks_for_a_warmup(error) {
            self.is_warmup_due = true;
            return true;
        }
        let wants_flat_keys = error.contains("key 'video.") && error.contains("must be in observation");
        match &mut self.dialect {
            Some(dialect) if wants_flat_keys && dialect.layout == RequestLayout::Grouped => {
                dialect.layout = RequestLayout::SimWrapper;
                true
            }
            _ => false,
        }
    }

    /// The server's errors about shapes name no key, and it never says which shapes it takes.
    fn advice(&self, error: &str) -> Option<String> {
        if error.contains("Unauthorized") {
            return Some("Put its token in VLAPROF_API_KEY".into());
        }
        if asks_for_a_warmup(error) {
            return Some(
                "The server uses a CUDA graph, which its first warmup request fixes to that request's input \
                sizes. Warm it up with your robot's client, or give --warm-up-server"
                    .into(),
            );
        }
        let [width, height] = self.robot.image_size?;
        let parts: Vec<String> =
            self.robot.state.iter().map(|part| format!("{} ({})", part.key, part.size)).collect();
        Some(format!(
            "It was sent frames of {width} x {height} and the state {}. If your robot's differ, give --robot so101 \
             for an SO-100 or SO-101, or a sweep file's [robot] table",
            parts.join(", ")
        ))
    }

    fn keeps_its_instruction(&self) -> bool {
        self.dialect.is_some_and(|dialect| dialect.is_n2)
    }

    fn variety(&self) -> Option<&'static str> {
        self.dialect.map(Dialect::name)
    }

    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, StepFailure> {
        self.is_warmup_due = false;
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

    /// The reply is `[action, info]`, or in N1.5 the action alone, and the action has an array for each part of the robot.
    fn decode(&self, reply: &[u8]) -> Result<Reply> {
        let reply = answer(reply)?;
        let action = reply.as_array().and_then(|pair| pair.first()).unwrap_or(&reply);
        // Only N2 gives its own time.
        let timing = reply.as_array().and_then(|pair| entry(pair.get(1)?, "_rpc_timing"));
        Ok(Reply {
            actions: joined_parts(action, action_rows)?,
            server_ms: timing.and_then(|timing| entry(timing, "server_processing_ms")?.as_f64()),
        })
    }
}
