"""Finds the cameras of LeRobot's robot, whose threads note when they took their latest frame."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from ._recorder import Recorder
from ._wrapping import wrap


class CameraWatcher:
    def __init__(self) -> None:
        self.robots: list[Any] = []
        self.cameras: dict[str, Any] | None = None

    def attach(self) -> None:
        wrap(importlib.import_module("lerobot.robots.robot").Robot, "__init__", self.on_new_robot)

    def on_new_robot(self, original: Callable[..., None], robot: Any, *arguments: Any, **keywords: Any) -> None:
        original(robot, *arguments, **keywords)
        self.robots.append(robot)

    def find_cameras(self) -> dict[str, Any]:
        """Each arm of a two-armed robot is a robot too, and the two may give their cameras the same names."""
        found: dict[str, Any] = {}
        for place, robot in enumerate(self.robots):
            for name, camera in getattr(robot, "cameras", {}).items():
                if all(camera is not known for known in found.values()):
                    found[f"{name} {place}" if name in found else name] = camera
        return found

    def record_frames(self, recorder: Recorder) -> None:
        """Call it as soon as the robot has been observed."""
        if self.cameras is None:
            self.cameras = self.find_cameras()
            has_times = [hasattr(camera, "latest_timestamp") for camera in self.cameras.values()]
            if not (has_times and all(has_times)):
                recorder._run_folder.note("hides_frame_ages", True)
        for name, camera in self.cameras.items():
            captured_s = getattr(camera, "latest_timestamp", None)
            if captured_s is not None:
                recorder.frame(name, captured_s)
