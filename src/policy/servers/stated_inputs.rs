//! The inputs that SGLang lists in its openpi handshake. It ignores any other key, and masks a camera that is absent.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::settings::{Robot, RobotChoice};

const UNUSABLE: &str = "the inputs that the server lists in its metadata are not usable";

#[derive(Deserialize)]
struct StatedInputs {
    image_keys: Vec<String>,
    /// Height and width.
    image_size: Option<[u32; 2]>,
    state_dim: Option<usize>,
}

/// Makes `robot` what the server lists. One that the user gave is checked instead.
pub fn fit_to_metadata(robot: &mut Robot, is_robot_given: bool, metadata: &Value) -> Result<()> {
    if metadata["input"]["image_keys"].is_null() {
        return Ok(());
    }
    let stated = StatedInputs::deserialize(&metadata["input"]).context(UNUSABLE)?;
    if is_robot_given {
        for camera in &robot.cameras {
            let key = camera.strip_prefix("observation.images.").unwrap_or(camera);
            ensure!(
                stated.image_keys.iter().any(|own| own == key),
                "the server would ignore the camera {camera}, since it reads only {}; drop --robot, or give those \
                 keys in a sweep file's [robot] table",
                stated.image_keys.join(", ")
            );
        }
        return Ok(());
    }
    let state: Vec<Value> =
        stated.state_dim.iter().map(|size| json!({"key": "state", "size": size})).collect();
    let image_size = stated.image_size.map(|[height, width]| [width, height]);
    // Read as a [robot] table is, so that the same limits hold.
    let table = json!({"cameras": stated.image_keys, "image_size": image_size, "state": state});
    *robot = RobotChoice::deserialize(table).context(UNUSABLE)?.robot();
    Ok(())
}
