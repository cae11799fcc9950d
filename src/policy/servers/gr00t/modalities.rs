//! What a GR00T server says of its inputs, in its answer to `get_modality_config`.

use rmpv::Value;

use super::dialect::Dialect;
use crate::policy::servers::arrays::{entry, to_json};
use crate::policy::servers::gr00t::dialect::RequestLayout;
use crate::settings::{Robot, RobotChoice, RobotName, StatePart};

const MOST_HISTORY: usize = 64;

pub struct Modalities(pub Value);

/// The server names its state's parts but not their sizes. These are the sizes in GR00T's own embodiments.
fn usual_size(key: &str, is_so101: bool) -> usize {
    match key.trim_start_matches("state.") {
        "single_arm" if is_so101 => 5,
        "gripper" if is_so101 => 1,
        "x" | "y" | "z" | "roll" | "pitch" | "yaw" | "rx" | "ry" | "rz" | "rw" | "pad"
        | "gripper_position" => 1,
        "gripper" => 2,
        "waist" | "eef_position" | "eef_rotation" => 3,
        "left_hand" | "right_hand" | "left_leg" | "right_leg" => 6,
        "eef_9d" => 9,
        _ => 7,
    }
}

impl Modalities {
    fn list(&self, group: &str, name: &str) -> Vec<serde_json::Value> {
        let Some(config) = entry(&self.0, group) else { return Vec::new() };
        let config = entry(config, "as_json").unwrap_or(config);
        let config = match config.as_str() {
            Some(text) => serde_json::from_str(text).unwrap_or_default(),
            None => to_json(config),
        };
        config[name].as_array().cloned().unwrap_or_default()
    }

    fn keys(&self, group: &str) -> Vec<String> {
        self.list(group, "modality_keys").iter().filter_map(|key| key.as_str()).map(str::to_owned).collect()
    }

    pub fn dialect(&self) -> Dialect {
        let of_video = |key: &str| entry(entry(&self.0, "video")?, key);
        // N2 alone sends its config as a plain map.
        let is_n2 = of_video("modality_keys").is_some();
        let has_npy_arrays = is_n2 || of_video("__ModalityConfig_class__").is_some();
        let is_n1_5 = has_npy_arrays && of_video("as_json").is_some_and(Value::is_str);
        let history = |group: &str| self.list(group, "delta_indices").len().clamp(1, MOST_HISTORY);
        Dialect {
            layout: if is_n1_5 { RequestLayout::Bare } else { RequestLayout::Grouped },
            has_npy_arrays,
            is_n2,
            frames: history("video"),
            states: history("state"),
        }
    }

    /// Gives `robot` the server's keys, unless a table has given its own.
    pub fn complete(&self, robot: &mut Robot, choice: Option<&RobotChoice>) {
        robot.prompt_key = robot.prompt_key.take().or(self.keys("language").into_iter().next());
        if matches!(choice, Some(RobotChoice::Table(_))) {
            return;
        }
        let (cameras, state_keys) = (self.keys("video"), self.keys("state"));
        if !cameras.is_empty() {
            robot.cameras = cameras;
        }
        if !state_keys.is_empty() {
            let is_so101 = choice == Some(&RobotChoice::Named(RobotName::So101));
            let part = |key: String| StatePart { size: usual_size(&key, is_so101), key };
            robot.state = state_keys.into_iter().map(part).collect();
        }
    }
}
