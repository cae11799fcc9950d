"""Holds the settings that `lerobot:PATH` runs a policy with against those that lerobot-rollout ends up with."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, Callable, Iterator
from unittest import mock

import torch

from .comparing import expect
from .recipes import RECIPES
from .robot import INSTRUCTION, Robot
from .training import CHECKPOINT

# What the mock robot senses.
ROBOT = Robot({"camera1": (64, 64), "camera2": (64, 64)}, state_size=6, action_size=6)
PACKAGE = Path(__file__).resolve().parents[2] / "python"
RECIPE_SETTINGS: dict[str, dict[str, Any]] = {
    "act": {"n_action_steps": 4, "use_amp": True},
    "diffusion": {"compile_model": True},
    "smolvla": {"n_action_steps": 7, "compile_model": True},
    "pi0": {"n_action_steps": 10, "compile_model": True},
}


@contextlib.contextmanager
def noting_compilation() -> Iterator[list[str]]:
    """Nothing is really compiled, which would take minutes."""
    compiled: list[str] = []

    def note(function: Any, mode: str | None = None, **_: Any) -> Any:
        compiled.append(f"{getattr(function, '__name__', type(function).__name__)} in the mode {mode}")
        return function

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    with mock.patch.object(torch, "compile", note):
        yield compiled


def settings_during(policy: Any, predict: Callable[[], Any]) -> dict[str, Any]:
    """As the policy's layers meet them."""
    found: dict[str, Any] = {}

    def note(*_: Any) -> None:
        found["TF32"] = (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
        found["autocast"] = (torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda"))
        found["inference mode"] = torch.is_inference_mode_enabled()

    for layer in policy.modules():
        layer.register_forward_pre_hook(note)
    predict()
    return found


def rollout_context(*flags: str) -> Any:
    """What the real command has built when its loop would begin."""
    importlib.import_module(".stalling_robot", __package__)
    command: Any = importlib.import_module("lerobot.scripts.lerobot_rollout")
    arguments = ["lerobot-rollout", "--robot.type=stalling", f"--policy.path={CHECKPOINT}", "--task=wave", *flags]
    build, built = command.build_rollout_context, []

    def build_and_stop(config: Any, *_: Any, **__: Any) -> None:
        built.append(build(config, Event()))
        raise SystemExit

    with mock.patch.object(sys, "argv", arguments), mock.patch.object(command, "build_rollout_context", build_and_stop):
        with contextlib.suppress(SystemExit):
            command.rollout()
    return built[0].policy


def ours(wants_compile: bool) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The settings, and the flags that are advised for each inference type."""
    sys.path.insert(0, str(PACKAGE))
    asked = {"location": str(CHECKPOINT), "device": "cpu", "precision": None, "threads": 1, "seed": 7}
    asked["wants_rtc_guidance"] = False
    with noting_compilation() as compiled:
        adapter = importlib.import_module("vlaprof._lerobot").LeRobot({**asked, "compile": wants_compile})
        state = torch.tensor(ROBOT.state()).numpy()
        observation = {"images": ROBOT.frames(), "state": state, "instruction": INSTRUCTION}
        adapter._vlaprof_prepare(observation)
        found = settings_during(adapter.policy, lambda: adapter.infer(observation))
    stated = adapter.info["lerobot"]
    flags = {entry["inference_type"]: entry["flags"] for entry in stated["supported"] if not entry["refusal"]}
    return {**found, "compiled": compiled, "actions played": stated["played_actions"]}, flags


def theirs(flags: list[str]) -> dict[str, Any]:
    with noting_compilation() as compiled:
        context, observation = rollout_context(*flags), ROBOT.observation(ROBOT.frames(), ROBOT.state())
        context.inference.reset()
        found = settings_during(context.policy, lambda: context.inference.get_action(observation))
    return {**found, "compiled": compiled, "actions played": 1 + context.policy.count_queued_actions()}


def accepts_rtc() -> bool:
    try:
        with noting_compilation():
            rollout_context("--inference.type=rtc", "--device=cpu")
    except ValueError:
        return False
    return True


def compare_settings(name: str, vlaprof: str) -> str:
    if importlib.util.find_spec("lerobot.inference") is None:
        return "this LeRobot's inference types are not advised"
    replace(RECIPES[name], robot=ROBOT).changed(**RECIPE_SETTINGS[name]).make()
    for wants_compile in (False, True):
        own, flags = ours(wants_compile)
        expect(f"settings with {' '.join(flags['sync'])}", own, theirs(flags["sync"]))
    expect("RTC is offered", "rtc" in flags, accepts_rtc())
    return f"as lerobot-rollout, with {', '.join(flags)}"


ROLLOUT_CHECKS = {f"rollout-{name}": functools.partial(compare_settings, name) for name in RECIPE_SETTINGS}
