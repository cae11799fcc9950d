"""The reference: a checkpoint in the synchronous engine of lerobot-rollout."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image

from .robot import INSTRUCTION, Robot

SEED = 7


class OwnLoop:
    def __init__(self, checkpoint: Path, robot: Robot, **settings: Any) -> None:
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import make_pre_post_processors
        from lerobot.rollout.context import _load_pretrained_policy

        package = "lerobot.inference" if importlib.util.find_spec("lerobot.inference") else "lerobot.rollout.inference"
        self.robot, self.config = robot, PreTrainedConfig.from_pretrained(checkpoint)
        vars(self.config).update(settings, pretrained_path=str(checkpoint), trust_remote_code=True)
        self.policy = _load_pretrained_policy(self.config).eval()
        overrides = {
            "device_processor": {"device": "cpu"},
            "rename_observations_processor": {"rename_map": robot.rename_map},
        }
        before, after = make_pre_post_processors(self.config, str(checkpoint), preprocessor_overrides=overrides)
        features = robot.features
        self.engine = importlib.import_module(package).SyncInferenceEngine(
            self.policy, before, after, features, features["action"]["names"], INSTRUCTION, "cpu", ""
        )

    def actions(self, frames: list[Any], state: list[float], ticks: int) -> list[list[float]]:
        """What the robot is sent in the first ticks of an episode, if its observation stays the same."""
        self.engine.reset()
        torch.manual_seed(SEED)
        return [self.engine.get_action(self.robot.observation(frames, state)).tolist() for _ in range(ticks)]

    def flow_case(self, images: list[Path]) -> dict[str, Any]:
        """A case of an expected.json: a flow model's whole chunk, from noise that is written down."""
        # SmolVLA keeps some weights in bf16, and the engine is compared in f32.
        self.policy.float()
        frames, state = [np.array(Image.open(image).convert("RGB")) for image in images], self.robot.state()
        noise = np.random.default_rng(2).normal(size=(self.config.chunk_size, self.config.max_action_dim)).round(3)
        drawn = mock.patch.object(self.policy.model, "sample_noise", return_value=torch.tensor(noise).float()[None])
        with drawn, mock.patch.object(self.policy, "select_action", wraps=self.policy.select_action) as selected:
            actions = self.actions(frames, state, self.config.chunk_size)
        batch = selected.call_args.args[0]
        ids, is_text = (batch[f"observation.language.{part}"][0] for part in ("tokens", "attention_mask"))
        return {
            "images": [str(image) for image in images],
            "cameras": [key for key in self.config.image_features if key in batch],
            "instruction": INSTRUCTION,
            "state": state,
            "noise": noise.tolist(),
            "input_ids": ids[is_text.bool()].tolist(),
            "actions": np.round(actions, 6).tolist(),
        }
