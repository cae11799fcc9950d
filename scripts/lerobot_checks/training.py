"""Has LeRobot make a checkpoint. It works in the current folder, so that every saved path is relative."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from .robot import FIXTURES, IMAGES, Robot

CHECKPOINT = Path("checkpoint")


def from_scratch(policy_type: str, robot: Robot, settings: dict[str, Any]) -> None:
    """Untrained, but with every weight moved: a layer that starts at zero would hide its inputs."""
    import torch
    from lerobot.policies.factory import get_policy_class, make_policy, make_policy_config, make_pre_post_processors
    from lerobot.utils.feature_utils import dataset_to_policy_features

    torch.manual_seed(0)
    recording = robot.record(Path("dataset"))
    config = make_policy_config(policy_type, device="cpu", push_to_hub=False, **settings)
    # The only code that a checkpoint here brings is in backbones.py.
    config.trust_remote_code = True
    if policy_type == "gaussian_actor":
        # It learns online, and 0.6.1's factory cannot make it from a dataset.
        config.input_features = dataset_to_policy_features(recording.features)
        config.output_features = {"action": config.input_features.pop("action")}
        policy = get_policy_class(policy_type)(config)
    else:
        policy = make_policy(config, ds_meta=recording)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.02)
    for part in (policy, *make_pre_post_processors(config, dataset_stats=recording.stats)):
        part.save_pretrained(CHECKPOINT)


def copy_base(policy_type: str) -> None:
    """The fixture as a base with three cameras, as the published bases have."""
    shutil.copytree(FIXTURES / policy_type, "base")
    if policy_type == "smolvla":
        config = json.loads(Path("base/config.json").read_text())
        config["input_features"][IMAGES + "camera3"] = config["input_features"][IMAGES + "camera2"]
        Path("base/config.json").write_text(json.dumps(config))


def fine_tune(policy_type: str, robot: Robot, flags: list[str]) -> None:
    """One step of lerobot-train."""
    from lerobot.scripts import lerobot_train

    copy_base(policy_type)
    robot.record(Path("dataset"))
    command = [
        "lerobot-train",
        "--policy.path=base",
        "--policy.push_to_hub=false",
        "--policy.optimizer_lr=0.02",
        "--policy.scheduler_decay_lr=0.02",
        "--dataset.repo_id=tiny/episode",
        "--dataset.root=dataset",
        f"--rename_map={json.dumps(robot.rename_map)}",
        "--output_dir=training",
        "--steps=1",
        "--batch_size=1",
        "--num_workers=0",
        *flags,
    ]
    if "trackio" in lerobot_train.TrainPipelineConfig.__dataclass_fields__:
        command.append("--trackio.enable=false")
    with mock.patch.object(sys, "argv", command):
        lerobot_train.main()
    shutil.copytree("training/checkpoints/last/pretrained_model", CHECKPOINT)
