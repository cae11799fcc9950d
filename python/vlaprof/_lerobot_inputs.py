"""What the robot of a LeRobot checkpoint senses. A fine-tune's config describes its base's robot, not its own."""

from __future__ import annotations

from typing import Any

from ._lerobot_types import PolicyType

STATE = "observation.state"


def trained_cameras(config: Any, rename_map: dict[str, str], statistics: dict[str, Any]) -> list[str]:
    """In the policy's order. The statistics name the cameras of the training data that needed no renaming."""
    cameras = [key for key in config.image_features if not key.rpartition(".")[2].startswith("empty_camera")]
    trained = set(rename_map.values()) | (set(statistics) - set(rename_map))
    return [key for key in cameras if key in trained] or cameras


def trained_state_size(rename_map: dict[str, str], statistics: dict[str, Any]) -> int | None:
    import numpy

    # LeRobot 0.6 saves the statistics under the dataset's names, and 0.7 under the policy's.
    for key in [STATE, *(source for source, target in rename_map.items() if target == STATE)]:
        for name, values in statistics.get(key, {}).items():
            if name != "count" and numpy.shape(values):
                return numpy.shape(values)[-1]
    return None


class Inputs:
    def __init__(self, config: Any, kind: PolicyType, preprocessor: Any, rename_map: dict[str, str]) -> None:
        statistics: dict[str, Any] = {}
        for step in preprocessor.steps:
            statistics.update(getattr(step, "stats", None) or {})
        self.name, self.needs_every_camera = config.type, kind.needs_every_camera
        self.cameras = trained_cameras(config, rename_map, statistics)
        # Width and height for each camera, or none where the policy resizes.
        self.sizes = [] if kind.resizes else [self.frame_size(key, config.input_features[key]) for key in self.cameras]
        state = config.input_features.get(STATE)
        # EVO1 pads the state, and its statistics with it.
        is_padded = config.type == "evo1"
        self.normalised_size = trained_state_size(rename_map, statistics) if state and not is_padded else None
        self.state_size = self.normalised_size or (state.shape[0] if state else 0)
        # Such as a simulator's own state, which no flag gives.
        self.other_shapes = {
            key: feature.shape
            for key, feature in config.input_features.items()
            if key != STATE and feature.type.name in ("STATE", "ENV")
        }

    @staticmethod
    def frame_size(key: str, feature: Any) -> tuple[int, int]:
        if len(feature.shape) != 3 or feature.shape[0] != 3:
            raise ValueError(f"{key} has the shape {feature.shape}, and vlaprof makes only RGB frames; use python:FILE")
        return feature.shape[2], feature.shape[1]

    def describe(self) -> dict[str, Any]:
        shared_size = self.sizes[0] if len(set(self.sizes)) == 1 else None
        return {"cameras": len(self.cameras), "state_size": self.state_size, "image_size": shared_size}

    def check_camera_count(self, count: int) -> None:
        if count > len(self.cameras) or (count < len(self.cameras) and self.needs_every_camera):
            limit = "exactly" if self.needs_every_camera else "at most"
            raise ValueError(
                f"this {self.name} policy takes {limit} {len(self.cameras)} cameras ({', '.join(self.cameras)}), "
                f"not {count}; change or drop --cameras, --image, --robot or --dataset"
            )

    def fit(self, observation: dict[str, Any]) -> None:
        """Makes the frames what the robot's cameras would deliver, or says why the observation cannot serve."""
        import numpy
        from PIL import Image

        frames, state = observation["images"], observation["state"]
        self.check_camera_count(len(frames))
        if self.normalised_size not in (None, len(state)):
            raise ValueError(
                f"this policy was trained on {self.state_size} state values, not {len(state)}; "
                "change or drop --state, --robot or --dataset"
            )
        for index, (frame, (width, height)) in enumerate(zip(frames, self.sizes)):
            if frame.shape[:2] != (height, width):
                frames[index] = numpy.array(Image.fromarray(frame).resize((width, height)))
