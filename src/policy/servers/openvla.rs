//! The `deploy.py` of OpenVLA and of OpenVLA-OFT: JSON over HTTP, with arrays in base64.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use ureq::{Agent, Error};
use vlaprof_engine::Observation;

use super::arrays::{Array, camera_arrays, rows_of_lists};
use super::{Address, Protocol, Reply, server_error};
use crate::policy::StepFailure;
use crate::policy::faults::{MAX_REPLY_BYTES, timed_out};
use crate::policy::keys::api_key;
use crate::settings::{PolicySettings, Robot, RobotChoice, RobotName, StatePart};

pub struct OpenVla {
    address: Address,
    url: String,
    robot: Robot,
    /// A named robot suits either server, and nothing but an error tells them apart. This is the form not in use.
    other_form: Option<Robot>,
    unnorm_key: Option<String>,
    authorization: Option<String>,
    /// Keeps its connection open between calls.
    agent: Agent,
}

const BARE_ERROR: &str = "the server answered \"error\" with HTTP 200; its own log has the cause";
const OFT_FIRST_CAMERA: &str = "full_image";

/// OpenVLA's server takes one image and no state.
fn plain_robot(side: u32) -> Robot {
    Robot {
        cameras: vec!["image".into()],
        image_size: Some([side, side]),
        channels_first: false,
        camera_group: None,
        state: Vec::new(),
        prompt_key: None,
    }
}

/// OFT's server takes every key with "wrist" in it as a further camera.
fn oft_robot(name: RobotName) -> Robot {
    let wrists: &[&str] =
        if name == RobotName::Aloha { &["left_wrist_image", "right_wrist_image"] } else { &["wrist_image"] };
    Robot {
        cameras: [OFT_FIRST_CAMERA].iter().chain(wrists).map(|key| (*key).to_owned()).collect(),
        state: vec![StatePart { key: "state".into(), size: RobotChoice::Named(name).robot().state_size() }],
        ..plain_robot(224)
    }
}

impl OpenVla {
    pub fn new(address: Address, settings: &PolicySettings) -> Self {
        let (robot, other_form) = match &settings.robot {
            Some(RobotChoice::Table(robot)) => (robot.clone(), None),
            Some(RobotChoice::Named(name)) => (oft_robot(*name), Some(plain_robot(224))),
            // As its examples send.
            None => (plain_robot(256), None),
        };
        let url =
            if address.url.path() == "/" { format!("{}act", address.url) } else { address.url.to_string() };
        // A proxy's time is not the server's, and a redirect would take the key elsewhere.
        let config = vlaprof_engine::host::http::http_config()
            .proxy(None)
            .max_redirects(0)
            .no_delay(true)
            .max_idle_age(Duration::from_secs(3600));
        let authorization = api_key(None).map(|key| format!("Bearer {key}"));
        Self {
            address,
            url,
            robot,
            other_form,
            unnorm_key: settings.unnorm_key.clone(),
            authorization,
            agent: config.build().new_agent(),
        }
    }
}

impl Protocol for OpenVla {
    fn robot(&self) -> &Robot {
        &self.robot
    }

    fn note(&self) -> Option<&'static str> {
        Some(
            "vlaprof keeps its connection open. OpenVLA's example client connects for each call, which adds one round \
            trip of the network, and more with TLS.",
        )
    }

    fn try_another_form(&mut self, error: &str) -> bool {
        let Some(other) = self.other_form.as_mut().filter(|_| error == BARE_ERROR) else { return false };
        std::mem::swap(&mut self.robot, other);
        true
    }

    fn advice(&self, error: &str) -> Option<String> {
        let advice = "OpenVLA's server may need --unnorm-key. OpenVLA-OFT's needs the robot that it was trained on: \
             --robot libero for two cameras and 8 state values, aloha for three and 14, or a [robot] table";
        (error == BARE_ERROR).then(|| advice.into())
    }

    fn variety(&self) -> Option<&'static str> {
        self.robot.has_key(OFT_FIRST_CAMERA).then_some("with OFT's keys")
    }

    /// There is no health route, so this only finds out whether anything listens.
    fn connect(&mut self) -> Result<()> {
        self.address.open().map(drop)
    }

    fn encode(&self, observation: &Observation) -> Result<Vec<u8>> {
        let robot = &self.robot;
        let images = camera_arrays(robot, observation.images);
        let mut body = format!(
            "{{{}:{}",
            json!(robot.prompt_key.as_deref().unwrap_or("instruction")),
            json!(observation.instruction)
        );
        body.extend(self.unnorm_key.as_ref().map(|key| format!(",\"unnorm_key\":{}", json!(key))));
        // Base64 needs no escaping, and searching it for any would double the time.
        for (key, array) in images
            .chain(robot.split_state(observation.state).map(|(key, values)| (key, Array::floats(values))))
        {
            body += &format!(
                ",{}:{{\"dtype\":{},\"shape\":{},\"__numpy__\":\"",
                json!(key),
                json!(array.dtype),
                json!(array.shape)
            );
            STANDARD.encode_string(&array.bytes, &mut body);
            body += "\"}";
        }
        Ok((body + "}").into_bytes())
    }

    fn exchange(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, StepFailure> {
        let explain = |error: Error| match error {
            Error::Timeout(_) => timed_out(timeout),
            Error::BodyExceedsLimit(_) => anyhow!("the reply is oversized, beyond 16 MiB").into(),
            other => super::connection_lost(other),
        };
        let post = self
            .agent
            .post(&self.url)
            .config()
            .timeout_global(Some(timeout))
            .build()
            .content_type("application/json");
        let post = self.authorization.iter().fold(post, |post, value| post.header("Authorization", value));
        let mut response = post.send(&request[..]).map_err(explain)?;
        let body =
            response.body_mut().with_config().limit(MAX_REPLY_BYTES as u64).read_to_vec().map_err(explain)?;
        match response.status() {
            status if status.is_success() => Ok(body),
            status => Err(server_error(&format!("HTTP {status}: {}", String::from_utf8_lossy(&body))).into()),
        }
    }

    fn decode(&self, reply: &[u8]) -> Result<Reply> {
        let malformed = || {
            anyhow!(
                "the reply is malformed: it is not JSON, or contains NaN: {}",
                String::from_utf8_lossy(&reply[..reply.len().min(200)])
            )
        };
        let mut reply: Value = serde_json::from_slice(reply).map_err(|_| malformed())?;
        if let Some(text) = reply.as_str() {
            ensure!(text != "error", BARE_ERROR);
            // The double-encoded form.
            reply = serde_json::from_str(text).map_err(|_| server_error(text))?;
        }
        if let Some(error) = reply.get("error") {
            return Err(server_error(&error.to_string()));
        }
        let rows = |array: &Value| {
            let Some(data) = array["__numpy__"].as_str() else { return rows_of_lists(array) };
            let (bytes, shape) =
                (STANDARD.decode(data).ok(), serde_json::from_value(array["shape"].clone()).ok());
            let (bytes, shape) =
                bytes.zip(shape).context("the reply is malformed: its array has no valid data and shape")?;
            Array { dtype: array["dtype"].as_str().unwrap_or_default().into(), shape, bytes }.to_rows()
        };
        // OFT's server sends a list with an array for each time step.
        let actions = match reply.as_array().filter(|items| items.first().is_some_and(Value::is_object)) {
            Some(items) => items.iter().map(rows).collect::<Result<Vec<_>>>()?.concat(),
            None => rows(&reply)?,
        };
        Ok(Reply { actions, server_ms: None })
    }
}
