//! The shape of the observation that an external policy expects.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::image_size::MAX_IMAGE_SIDE;
const MAX_STATE_SIZE: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Robot {
    /// The keys of the images.
    pub cameras: Vec<String>,
    /// Width and height; without it, frames keep their own.
    pub image_size: Option<[u32; 2]>,
    #[serde(default)]
    pub channels_first: bool,
    /// The key of a map that holds the images, if they are not at the top.
    pub camera_group: Option<String>,
    #[serde(default)]
    pub state: Vec<StatePart>,
    pub prompt_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatePart {
    pub key: String,
    pub size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RobotName {
    Libero,
    Droid,
    Aloha,
    So101,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum RobotChoice {
    Named(RobotName),
    Table(Robot),
}

/// By hand, since an untagged enum would not say which key of a table is wrong.
impl<'de> Deserialize<'de> for RobotChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let robot: Robot = match Value::deserialize(deserializer)? {
            name @ Value::String(_) => {
                return RobotName::deserialize(name).map(Self::Named).map_err(Error::custom);
            }
            table => Robot::deserialize(table).map_err(Error::custom)?,
        };
        let is_usable = (1..=vlaprof_engine::Axis::Cameras.most()).contains(&robot.cameras.len())
            && robot.image_size.iter().flatten().all(|side| (1..=MAX_IMAGE_SIDE).contains(side))
            && robot.state.iter().all(|part| (1..=MAX_STATE_SIZE).contains(&part.size));
        let limits = || {
            Error::custom(format!(
                "a robot has 1 to 32 cameras, up to {MAX_IMAGE_SIDE} pixels a side, \
                 and state parts of 1 to {MAX_STATE_SIZE} values"
            ))
        };
        is_usable.then_some(Self::Table(robot)).ok_or_else(limits)
    }
}

impl RobotChoice {
    /// The named robots are as openpi's examples send them, and the SO-101 as LeRobot records it.
    pub fn robot(&self) -> Robot {
        let (cameras, state): (&[&str], &[(&str, usize)]) = match self {
            Self::Table(robot) => return robot.clone(),
            Self::Named(RobotName::Libero) => {
                (&["observation/image", "observation/wrist_image"], &[("observation/state", 8)])
            }
            Self::Named(RobotName::Droid) => (
                &["observation/exterior_image_1_left", "observation/wrist_image_left"],
                &[("observation/joint_position", 7), ("observation/gripper_position", 1)],
            ),
            Self::Named(RobotName::Aloha) => {
                (&["cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist"], &[("state", 14)])
            }
            Self::Named(RobotName::So101) => {
                (&["observation.images.front", "observation.images.wrist"], &[("observation.state", 6)])
            }
        };
        let is_aloha = *self == Self::Named(RobotName::Aloha);
        Robot {
            cameras: cameras.iter().map(|key| (*key).to_owned()).collect(),
            image_size: Some(if *self == Self::Named(RobotName::So101) { [640, 480] } else { [224, 224] }),
            channels_first: is_aloha,
            camera_group: is_aloha.then(|| "images".into()),
            state: state.iter().map(|&(key, size)| StatePart { key: key.into(), size }).collect(),
            prompt_key: None,
        }
    }
}

impl Robot {
    pub fn has_key(&self, key: &str) -> bool {
        let state_keys = self.state.iter().map(|part| &part.key);
        self.cameras.iter().chain(&self.camera_group).chain(state_keys).any(|own| own == key)
    }

    pub fn state_size(&self) -> usize {
        self.state.iter().map(|part| part.size).sum()
    }

    /// Each part's key, with its share of `state`.
    pub fn split_state<'a>(&'a self, mut state: &'a [f32]) -> impl Iterator<Item = (&'a str, &'a [f32])> {
        self.state
            .iter()
            .map(move |part| (part.key.as_str(), state.split_off(..part.size).unwrap_or_default()))
    }
}
