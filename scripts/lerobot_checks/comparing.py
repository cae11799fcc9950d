"""Holds vlaprof against LeRobot's own loop, on the checkpoint in the current folder."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from . import probe
from .own_loop import SEED, OwnLoop
from .recipes import Recipe
from .robot import FIXTURES, INSTRUCTION
from .training import CHECKPOINT

ADAPTER = f"lerobot:{CHECKPOINT}"
FLOW_FRAMES = [FIXTURES / f"smolvla/frame{index}.png" for index in range(2)]


class Mismatch(Exception):
    pass


def expect(what: str, found: Any, expected: Any) -> None:
    if found != expected:
        raise Mismatch(f"{what}: {found}, not {expected}")


def expect_close(what: str, found: Any, expected: Any, tolerance: float) -> None:
    expect(f"shape of {what}", np.shape(found), np.shape(expected))
    error = np.abs(np.subtract(found, expected)).max() / np.ptp(expected)
    if not error <= tolerance:
        raise Mismatch(f"{what} differ by {error:.2g} of their range")


def act(vlaprof: str, model: str, *flags: str, **environment: str) -> Any:
    command = [vlaprof, "act", "--json", "--threads=1", f"--seed={SEED}", f"--instruction={INSTRUCTION}"]
    done = subprocess.run(
        [*command, f"--model={model}", *flags], capture_output=True, text=True, env={**os.environ, **environment}
    )
    if done.returncode:
        error = done.stderr[max(done.stderr.rfind("error: "), 0) :]
        raise Mismatch(f"{model} failed: {' '.join(error.split())}")
    return json.loads(done.stdout)


def probed_python(policy_type: str) -> str:
    """The flag for an interpreter in which the policy is as small as here, and watched."""
    wrapper, scripts = Path("python").resolve(), Path(__file__).resolve().parent.parent
    command = shlex.join(["env", f"PYTHONPATH={scripts}", sys.executable, "-m", probe.__name__, policy_type])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    return f"--python={wrapper}"


def input_flags(images: list[Path], state: list[float]) -> list[str]:
    return [*(f"--image={image}" for image in images), f"--state={','.join(map(str, state))}"]


def shapes(handed: dict[str, Any]) -> dict[str, Any]:
    return {key: tensor["shape"] for key, tensor in handed.items()}


def compare_adapter(vlaprof: str, recipe: Recipe) -> None:
    """Once with the robot's own observation and 3 denoising steps, and once with the frames left to vlaprof."""
    robot, python = recipe.robot, probed_python(recipe.type)
    frames, state = robot.frames(), robot.state()
    probe.watch(recipe.type)
    loop = OwnLoop(CHECKPOINT, robot, **({recipe.steps_setting: 3} if recipe.steps_setting else {}))
    actions, handed = loop.actions(frames, state, recipe.chunk), probe.take_handed()

    flags = [python, *input_flags(robot.save_frames(), state), *(["--denoise-steps=3"] if recipe.steps_setting else [])]
    step = act(vlaprof, ADAPTER, *flags, VLAPROF_TRUST_REMOTE_CODE="1")
    ours = probe.take_handed()
    expect("inputs", shapes(ours), shapes(handed))
    expect("inputs that differ", [key for key in handed if ours[key] != handed[key]], [])
    expect_close("actions", step["actions"], actions, 1e-5)
    expect("denoising steps", step["policy"].get("denoise_steps"), 3 if recipe.steps_setting else None)

    # Some policies write the state into the prompt, whose length then depends on it.
    step = act(vlaprof, ADAPTER, python, *input_flags([], state), VLAPROF_TRUST_REMOTE_CODE="1")
    expect("default inputs", shapes(probe.take_handed()), shapes(handed))
    expect("cameras and state", [step["policy"][key] for key in ("cameras", "state_size")], [len(frames), len(state)])
    stages = [stage for stage in ("prefill", "decode", "predict") if step.get(f"{stage}_ms")]
    expect("stages", stages, ["prefill", "decode"] if recipe.has_decode else ["predict"])


def compare_engine(vlaprof: str, recipe: Recipe) -> None:
    case = OwnLoop(CHECKPOINT, recipe.robot).flow_case(FLOW_FRAMES)
    Path("noise.json").write_text(json.dumps(case["noise"]))
    step = act(vlaprof, str(CHECKPOINT), "--noise=noise.json", *input_flags(FLOW_FRAMES, case["state"]))
    expect("the engine's ids", step["input_ids"], case["input_ids"])
    expect_close("the engine's actions", step["actions"], case["actions"], 1e-3)
    policy = act(vlaprof, str(CHECKPOINT))["policy"]
    expected = [len(case["cameras"]), len(case["state"])]
    expect("the engine's cameras and state", [policy["cameras"], policy["state_size"]], expected)


def compare(vlaprof: str, recipe: Recipe) -> str:
    recipe.make()
    compare_adapter(vlaprof, recipe)
    if not recipe.suits_engine:
        return "lerobot:PATH"
    compare_engine(vlaprof, recipe)
    return "lerobot:PATH and the engine"
