//! What the flags mean for a policy that is not the engine's own.

use anyhow::{Result, ensure};
use vlaprof_engine::Axis;

use super::PolicyInfo;
use crate::settings::{PolicySettings, Robot, RobotChoice};

/// Completes what a policy says of itself with the observation that the settings ask for.
pub fn with_inputs(stated: PolicyInfo, settings: &PolicySettings) -> Result<PolicyInfo> {
    // Where neither a robot nor a dataset gives the state: a pose and a gripper, as in LIBERO.
    const DEFAULT_STATE_SIZE: usize = 8;
    let robot = settings.robot.as_ref().map(RobotChoice::robot);
    let has_own_inputs = stated.cameras > 0 || stated.state_size > 0;
    let usual_cameras = if has_own_inputs { stated.cameras } else { 1 };
    let own_cameras = robot.as_ref().map_or(usual_cameras, |robot| robot.cameras.len());
    let cameras = settings.shapes.knob(Axis::Cameras).unwrap_or(own_cameras);
    ensure!(
        !has_own_inputs || cameras <= own_cameras,
        "--cameras is {cameras}, and this policy has {own_cameras}"
    );
    Ok(PolicyInfo {
        model: settings.model.clone(),
        threads: stated.threads.or(settings.threads),
        cameras,
        state_size: robot
            .as_ref()
            .map_or(if has_own_inputs { stated.state_size } else { DEFAULT_STATE_SIZE }, Robot::state_size),
        image_size: stated.image_size.or(robot.as_ref().and_then(|robot| robot.image_size)),
        takes_any_inputs: robot.is_none() && !has_own_inputs && settings.shapes.knob(Axis::Cameras).is_none(),
        ..stated
    })
}
