"""The settings with which lerobot-rollout runs a policy. scripts/check_lerobot.py holds them against the real one."""

from __future__ import annotations

import importlib.util
from typing import Any

from ._adapters import allow_recompiling
from ._lerobot_types import PolicyType

INFERENCE_TYPES = ["sync", "rtc", "rtc-unguided", "remote"]


def has_inference_types() -> bool:
    """They came with LeRobot 0.7, as did TF32 in lerobot-rollout."""
    return importlib.util.find_spec("lerobot.inference") is not None


def apply_before_loading(torch: Any, config: Any, wants_compile: bool) -> bool:
    """Returns the checkpoint's own compile_model, which only LeRobot's server obeys."""
    if has_inference_types():
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    saved = bool(getattr(config, "compile_model", False))
    if hasattr(config, "compile_model"):
        config.compile_model = wants_compile
    return saved


def compile_policy(torch: Any, policy: Any) -> None:
    """lerobot-rollout does this for every type, on top of what compile_model has compiled."""
    policy.predict_action_chunk = torch.compile(policy.predict_action_chunk, backend="inductor", mode="default")
    allow_recompiling(torch)


def refusal(policy: Any, inference_type: str) -> str | None:
    """Why LeRobot does not run this policy in that way."""
    from lerobot.inference.rtc import supports_rtc_inference

    if inference_type == "sync":
        return None
    refuses = f"LeRobot runs this {policy.config.type} policy only with sync inference"
    try:
        if not policy.chunk_inference_spec().current_observation_only:
            return f"{refuses}, because it needs earlier observations"
    except (ValueError, NotImplementedError) as error:
        return f'{refuses} ("{str(error).rstrip(".")}")'
    if inference_type == "rtc" and not supports_rtc_inference(policy):
        return f"LeRobot's {policy.config.type} has no guidance for real-time chunking"
    return None


class Rollout:
    """Which flags make lerobot-rollout run what is timed, and where none can."""

    def __init__(self, policy: Any, kind: PolicyType, settings: dict[str, Any], saves_compile: bool) -> None:
        self.policy, self.config, self.kind = policy, policy.config, kind
        self.settings, self.saves_compile = settings, saves_compile
        self.denoise_key = (kind.denoise_steps or "").partition("config.")[2]
        types = INFERENCE_TYPES if has_inference_types() else []
        self.refusals = {name: refusal(policy, name) for name in types}
        self.is_guided = settings["wants_rtc_guidance"] and "rtc" in types and self.refusals["rtc"] is None

    def describe(self) -> dict[str, Any]:
        supported = [
            {"inference_type": name, "flags": self.flags(name), "difference": self.difference(name), "refusal": reason}
            for name, reason in self.refusals.items()
        ]
        return {
            "played_actions": getattr(self.config, "n_action_steps", None),
            "runs_in_lerobot": True,
            "has_rtc_guidance": self.is_guided,
            "supported": supported,
        }

    def flags(self, inference_type: str) -> list[str]:
        if inference_type == "remote":
            return []
        flags = [f"--device={self.config.device}"]
        if self.settings["compile"]:
            flags.append("--use_torch_compile=true")
        if self.settings.get("denoise_steps") and self.denoise_key:
            flags.append(f"--policy.{self.denoise_key}={self.settings['denoise_steps']}")
        return flags

    def difference(self, inference_type: str) -> str | None:
        settings, is_remote = self.settings, inference_type == "remote"
        autocasts = inference_type == "sync" and self.config.use_amp and self.config.device.startswith("cuda")
        if autocasts and settings["precision"] != "f16":
            return "LeRobot autocasts this checkpoint (use_amp); measure with --precision f16"
        if not autocasts and settings["precision"] is not None:
            return "LeRobot would keep the checkpoint's own precision; measure without --precision"
        if settings.get("denoise_steps") and (is_remote or not self.denoise_key):
            return "LeRobot would take the checkpoint's denoising steps; save them in its config.json, and measure that"
        if is_remote and (settings["compile"] or self.saves_compile):
            return "the server compiles as the checkpoint's compile_model says; measure it with --model lerobot-server:"
        return None
