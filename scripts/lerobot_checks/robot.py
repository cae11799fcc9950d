"""The robot that a checkpoint is trained for: what it senses, and a dataset recorded on it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures"
INSTRUCTION = "pick up the red block"
IMAGES = "observation.images."


@dataclass(frozen=True)
class Robot:
    # Height and width by name, in the policy's order.
    cameras: dict[str, tuple[int, int]] = field(default_factory=lambda: {"front": (480, 640), "wrist": (480, 640)})
    # The policy's name for a camera, where it is another.
    renamed: dict[str, str] = field(default_factory=dict)
    camera_prefix: str = IMAGES
    state_size: int = 8
    action_size: int = 7

    @property
    def rename_map(self) -> dict[str, str]:
        return {IMAGES + source: IMAGES + target for source, target in self.renamed.items()}

    @property
    def features(self) -> dict[str, Any]:
        from lerobot.utils.feature_utils import hw_to_dataset_features

        def joints(count: int) -> dict[str, Any]:
            return {f"joint{index}.pos": float for index in range(count)}

        sensors = {**joints(self.state_size), **{name: (*size, 3) for name, size in self.cameras.items()}}
        sensed = hw_to_dataset_features(sensors, "observation", use_video=False)
        return {
            **{key.replace(IMAGES, self.camera_prefix): feature for key, feature in sensed.items()},
            **hw_to_dataset_features(joints(self.action_size), "action", use_video=False),
        }

    def frames(self) -> list[Any]:
        return [
            np.array(Image.open(FIXTURES / f"smolvla/frame{index}.png").convert("RGB").resize((width, height)))
            for index, (height, width) in enumerate(self.cameras.values())
        ]

    def save_frames(self) -> list[Path]:
        paths = [Path(f"{name}.png") for name in self.cameras]
        for frame, path in zip(self.frames(), paths):
            Image.fromarray(frame).save(path)
        return paths

    def state(self) -> list[float]:
        return np.random.default_rng(1).normal(size=self.state_size).round(3).tolist()

    def observation(self, frames: list[Any], state: list[float]) -> dict[str, Any]:
        images = {self.camera_prefix + name: frame for name, frame in zip(self.cameras, frames)}
        return {"observation.state": np.array(state, np.float32), **images}

    def record(self, folder: Path) -> Any:
        """One short episode, for its features and its statistics."""
        from lerobot.datasets import LeRobotDataset

        dataset = LeRobotDataset.create("tiny/episode", 30, features=self.features, root=folder, use_videos=False)
        random, frames = np.random.default_rng(0), self.frames()
        for _ in range(8):
            observation = self.observation(frames, random.normal(0.3, 2, self.state_size).tolist())
            action = random.normal(-0.5, 3, self.action_size).astype(np.float32)
            dataset.add_frame({**observation, "action": action, "task": INSTRUCTION})
        dataset.save_episode()
        dataset.finalize()
        return dataset.meta
