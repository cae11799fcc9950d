"""A LeRobot plugin: a robot with no hardware, whose cameras stall now and then, or are slow."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from lerobot.cameras.opencv import OpenCVCamera, OpenCVCameraConfig
from lerobot.robots import Robot, RobotConfig

JOINTS = [f"joint{index}.pos" for index in range(6)]


class MockCamera(OpenCVCamera):
    """LeRobot's own camera and its thread, without a device."""

    is_connected = True

    def __init__(self, side: int, frames_per_sec: float) -> None:
        super().__init__(OpenCVCameraConfig(0, fps=30, width=side, height=side))
        self.frame, self.period_s = np.zeros((side, side, 3), np.uint8), 1 / frames_per_sec

    def _read_from_hardware(self) -> Any:
        time.sleep(self.period_s)
        return self.frame


@RobotConfig.register_subclass("stalling")
@dataclass
class StallingRobotConfig(RobotConfig):
    stall_every: int = 10
    stall_s: float = 0.0
    frame_side: int = 64
    second_camera_fps: float = 30


class StallingRobot(Robot):
    config_class, name = StallingRobotConfig, "stalling"
    action_features = dict.fromkeys(JOINTS, float)
    is_connected, is_calibrated, supports_position_hold = False, True, True

    def __init__(self, config: StallingRobotConfig) -> None:
        super().__init__(config)
        self.config, self.reads = config, 0
        rates = {"camera1": 30, "camera2": config.second_camera_fps}
        self.cameras = {name: MockCamera(config.frame_side, rate) for name, rate in rates.items()}

    @property
    def observation_features(self) -> dict[str, Any]:
        return {**self.action_features, **{name: camera.frame.shape for name, camera in self.cameras.items()}}

    def connect(self, calibrate: bool = True) -> None:
        for camera in self.cameras.values():
            camera._start_read_thread()
            camera.async_read(timeout_ms=2000)
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def calibrate(self) -> None:
        """There is nothing to set."""

    def configure(self) -> None:
        """There is nothing to set."""

    def get_observation(self) -> dict[str, Any]:
        self.reads += 1
        time.sleep(self.config.stall_s if self.reads % self.config.stall_every == 0 else 0.002)
        frames = {name: camera.read_latest() for name, camera in self.cameras.items()}
        return {**dict.fromkeys(JOINTS, 0.0), **frames}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        return action
