//! What the flags mean for a policy that is not the engine's own.

use anyhow::{Result, ensure};
use vlaprof_engine::Axis;

use super::PolicyInfo;
use crate::settings::{Layered, PolicySettings, Robot, RobotChoice};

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

/// A flag that would change nothing must not end up as the label of a run.
pub fn refuse_unused_flags(settings: &PolicySettings, kind: &str, usable: &[&str]) -> Result<()> {
    let engine_keys = [
        "weights",
        "device",
        "precision",
        "arithmetic",
        "threads",
        "compile",
        "unnorm_key",
        "padding",
        "decode",
        "decode_device",
        "python",
        "robot",
        "deployment",
    ];
    let (given, defaults) = (settings.to_overrides(), PolicySettings::defaults().to_overrides());
    let changed = engine_keys.into_iter().filter(|key| given[*key] != defaults[*key]).map(str::to_owned);
    for key in changed
        .chain(Axis::ALL.into_iter().filter(|&axis| settings.shapes.knob(axis).is_some()).map(Axis::key))
    {
        ensure!(
            usable.contains(&key.as_str()),
            "--{} has no effect on a policy of the kind {kind}; drop it",
            key.replace('_', "-")
        );
    }
    Ok(())
}
