"""The checkpoints to make: one of each type, named after it, and the variations that people bring."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable

import torch

from . import backbones, training
from .robot import Robot
from .shrink import VOCABULARY, shrink


@dataclass(frozen=True)
class Recipe:
    type: str
    # The actions that one prediction gives.
    chunk: int
    robot: Robot = Robot()
    settings: dict[str, Any] = field(default_factory=dict)
    backbones: Callable[[], None] = lambda: None
    # The setting by which LeRobot's users choose the denoising steps.
    steps_setting: str | None = None
    has_decode: bool = False
    # Flags of lerobot-train, for a fine-tune of the fixture of this type.
    fine_tune: list[str] | None = None
    suits_engine: bool = False

    def make(self) -> None:
        shrink(self.type)
        self.backbones()
        if self.fine_tune is None:
            training.from_scratch(self.type, self.robot, self.settings)
        else:
            training.fine_tune(self.type, self.robot, self.fine_tune)
        # The engine looks for these in the checkpoint.
        for name in ("vlm", "tokenizer", "google"):
            if self.suits_engine and Path(name).is_dir() and not (training.CHECKPOINT / name).exists():
                shutil.copytree(name, training.CHECKPOINT / name)

    def changed(self, **settings: Any) -> Recipe:
        return replace(self, settings={**self.settings, **settings})


def denoising(policy_type: str, chunk: int, steps_setting: str, **rest: Any) -> Recipe:
    return Recipe(policy_type, chunk, steps_setting=steps_setting, has_decode=True, **rest)


SMALL = Robot({"front": (64, 96), "wrist": (64, 96)})
# LeRobot's TD-MPC runs only with a square camera whose key is observation.image.
SQUARE = Robot({"image": (84, 84)}, camera_prefix="observation.")
RESNET = {"pretrained_backbone_weights": None}
FLORENCE = {
    "vision_config": {"depths": [1] * 4, "embed_dim": [8, 16, 24, 32], "num_heads": [1] * 4, "num_groups": [1] * 4}
    | {"projection_dim": 32},
    "text_config": {"vocab_size": VOCABULARY, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
    | {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64},
}

ACT = Recipe(
    "act",
    10,
    SMALL,
    {**RESNET, "chunk_size": 10, "n_action_steps": 10, "dim_model": 32, "dim_feedforward": 64, "n_encoder_layers": 1},
)
DIFFUSION = denoising(
    "diffusion",
    8,
    "num_inference_steps",
    robot=SMALL,
    settings={**RESNET, "horizon": 16, "n_action_steps": 8, "down_dims": (16, 32), "num_train_timesteps": 12},
)
DIT = denoising(
    "multi_task_dit",
    24,
    "num_inference_steps",
    robot=SMALL,
    settings={"vision_encoder_name": "clip", "text_encoder_name": "clip", "image_crop_shape": (32, 32)}
    | {"hidden_dim": 32, "num_layers": 1, "num_heads": 2, "num_train_timesteps": 12, "num_integration_steps": 5},
    backbones=backbones.clip,
)
SMOLVLA = denoising(
    "smolvla",
    50,
    "num_steps",
    settings={"vlm_model_name": "vlm", "num_vlm_layers": 4},
    backbones=backbones.smolvlm,
    suits_engine=True,
)
PI0 = denoising("pi0", 50, "num_inference_steps", backbones=backbones.paligemma, suits_engine=True)
# The map is not in the policy's order, and pi0.5's leaves out the middle camera.
SMOLVLA_TUNED = replace(SMOLVLA, robot=Robot(renamed={"wrist": "camera2", "front": "camera1"}), fine_tune=[])
PI05_TUNED = replace(
    PI0,
    type="pi05",
    robot=Robot(renamed={"wrist": "right_wrist_0_rgb", "front": "base_0_rgb"}),
    backbones=backbones.tokenizer,
    fine_tune=[],
)
VGA = (480, 640)

RECIPES = {
    "act": ACT,
    "act-two-sizes": replace(ACT, robot=Robot({"front": (64, 96), "wrist": (48, 32)})),
    "act-ensembled": replace(ACT.changed(temporal_ensemble_coeff=0.01, n_action_steps=1), chunk=1),
    "diffusion": DIFFUSION,
    "smolvla": SMOLVLA,
    "smolvla-finetune": SMOLVLA_TUNED,
    "smolvla-empty-camera": replace(SMOLVLA_TUNED, fine_tune=["--policy.empty_cameras=1"]),
    "smolvla-one-renamed": replace(SMOLVLA_TUNED, robot=Robot({"camera1": VGA, "wrist": VGA}, {"wrist": "camera2"})),
    "smolvla-none-renamed": replace(SMOLVLA_TUNED, robot=Robot({"camera1": VGA, "camera2": VGA})),
    "smolvla-peft": replace(SMOLVLA_TUNED, fine_tune=["--peft.method_type=LORA", "--peft.r=4"], suits_engine=False),
    "pi0": PI0,
    "pi05": replace(PI0, type="pi05").changed(empty_cameras=1),
    "pi05-finetune": PI05_TUNED,
    "pi05-peft": replace(PI05_TUNED, fine_tune=["--peft.method_type=LORA", "--peft.r=4"], suits_engine=False),
    "vqbet": Recipe(
        "vqbet",
        5,
        Robot({"front": (96, 96)}),
        {**RESNET, "gpt_n_layer": 1, "gpt_input_dim": 32, "gpt_output_dim": 32, "gpt_hidden_dim": 32},
    ),
    "tdmpc": Recipe("tdmpc", 2, SQUARE, {"mlp_dim": 32, "n_gaussian_samples": 64, "n_pi_samples": 8, "n_elites": 8}),
    "pi0_fast": Recipe(
        "pi0_fast",
        5,
        settings={"action_tokenizer_name": "fast", "validate_action_token_prefix": False, "max_decoding_steps": 12}
        | {"chunk_size": 5, "n_action_steps": 5},
        backbones=backbones.fast,
        has_decode=True,
    ),
    "xvla": denoising(
        "xvla",
        32,
        "num_denoising_steps",
        robot=Robot({"front": (64, 64), "wrist": (64, 64)}),
        settings={"florence_config": FLORENCE, "tokenizer_name": "tokenizer", "action_mode": "auto"}
        | {"hidden_size": 32, "depth": 1, "num_heads": 2},
        backbones=backbones.tokenizer,
    ),
    "groot": denoising(
        "groot",
        40,
        "num_inference_timesteps",
        robot=SMALL,
        settings={"base_model_path": "./groot"},
        backbones=backbones.groot,
    ),
    "multi_task_dit": DIT,
    "multi_task_dit-rk4": replace(
        DIT.changed(objective="flow_matching", integration_method="rk4"), steps_setting="num_integration_steps"
    ),
    "gaussian_actor": Recipe("gaussian_actor", 1, SQUARE),
    "eo1": denoising(
        "eo1",
        16,
        "num_denoise_steps",
        robot=SMALL,
        settings={"vlm_base": "qwen", "chunk_size": 16, "n_action_steps": 16},
        backbones=backbones.qwen25,
    ),
    "evo1": denoising(
        "evo1",
        50,
        "num_inference_timesteps",
        settings={"vlm_model_name": "internvl", "image_resolution": (56, 56), "vlm_num_layers": 2, "num_layers": 1}
        | {"embed_dim": 32, "hidden_dim": 32, "state_hidden_dim": 32, "use_flash_attn": False},
        backbones=backbones.internvl,
    ),
    "vla_jepa": denoising(
        "vla_jepa",
        7,
        "num_inference_timesteps",
        robot=SMALL,
        settings={"qwen_model_name": "qwen", "enable_world_model": False}
        | {"action_hidden_size": 32, "action_num_layers": 2, "action_num_heads": 2, "action_attention_head_dim": 16},
        backbones=backbones.qwen3,
    ),
    # The adapter has no entry for these, so they also check how it treats a new type.
    "wall_x": Recipe("wall_x", 32, SMALL, {"pretrained_name_or_path": "wall"}, backbones.wall_x),
    "molmoact2": Recipe(
        "molmoact2",
        30,
        SMALL,
        {"checkpoint_path": "molmo", "action_mode": "continuous", "inference_action_mode": "continuous"}
        | {"max_sequence_length": 1024},
        backbones.molmo,
    ),
    "fineart_vla": Recipe("fineart_vla", 50, SMALL, {"enable_fast_action_loss": False}, backbones.paligemma),
    "lingbot_vla_v2": Recipe(
        "lingbot_vla_v2",
        50,
        # Its default layout of joints fills all 55 slots.
        Robot(state_size=55, action_size=55),
        settings={"tokenizer_path": "qwen", "expert_hidden_size": 32, "expert_intermediate_size": 64, "use_moe": False}
        | {"action_num_attention_heads": 2, "action_num_key_value_heads": 1, "action_head_dim": 16}
        | {"dtype": torch.float32},
        backbones=backbones.qwen3,
    ),
}
# Why a type has no recipe, where more is known than that nobody has written one.
OBSTACLES = {"lawam": "LeRobot's own loop fails on a CPU, as it relies on CUDA's autocast"}
