"""Checks `lerobot:PATH` and the engine against LeRobot's own loop, on tiny checkpoints that LeRobot makes.

It needs LeRobot 0.6.1 or 0.7.1 in this interpreter, with its dataset extra, accelerate, diffusers, dm-tree, num2words,
peft, qwen-vl-utils, scipy, timm, torchdiffeq and transformers. It needs no network. Two checks need a C++ compiler.
"""

from __future__ import annotations

import argparse
import functools
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from typing import Callable

import torch
from lerobot_checks.comparing import FLOW_FRAMES, Mismatch, compare
from lerobot_checks.labels import LABEL_CHECKS
from lerobot_checks.own_loop import OwnLoop
from lerobot_checks.recipes import OBSTACLES, RECIPES
from lerobot_checks.robot import FIXTURES
from lerobot_checks.training import CHECKPOINT

FIXTURE_NAMES = ["smolvla-finetune", "pi05-finetune"]


def write_fixture(name: str) -> str:
    recipe, folder = RECIPES[name], FIXTURES / name
    recipe.make()
    case = OwnLoop(CHECKPOINT, recipe.robot).flow_case(FLOW_FRAMES)
    case["images"] = [os.path.relpath(image, folder) for image in case["images"]]
    (CHECKPOINT / "expected.json").write_text(json.dumps({"cases": [case]}) + "\n")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CHECKPOINT, folder, copy_function=shutil.copyfile)
    return "written"


def outcome(job: Callable[[], str], folder: str) -> tuple[str, str]:
    os.chdir(folder)
    with open("log", "w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        return "ok", job()
    except Mismatch as mismatch:
        return "MISMATCH", str(mismatch)
    except (Exception, SystemExit):
        return "ERROR", traceback.format_exc(limit=-4)


def run_apart(job: Callable[[], str]) -> tuple[str, str]:
    """In a process and a folder of its own, since a job patches LeRobot and prints much."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(outcome, job, folder).result()


def check(vlaprof: str, name: str) -> str:
    return LABEL_CHECKS[name](vlaprof) if name in LABEL_CHECKS else compare(vlaprof, RECIPES[name])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vlaprof", nargs="?", help="the binary")
    parser.add_argument("names", nargs="*", help="the checks to run [default: all]")
    parser.add_argument("--write-fixtures", action="store_true", help=f"remake {' and '.join(FIXTURE_NAMES)} instead")
    arguments = parser.parse_args()
    vlaprof = shutil.which(arguments.vlaprof or "")
    if vlaprof is None and not arguments.write_fixtures:
        parser.error("give the path of the vlaprof binary")

    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    torch.set_num_threads(1)
    import lerobot
    from lerobot.policies.factory import PreTrainedConfig

    shipped = sorted(PreTrainedConfig.get_known_choices())
    made = [name for name, recipe in RECIPES.items() if recipe.type in shipped]
    names = [*made, *LABEL_CHECKS, *(name for name in shipped if name not in made)]
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no check {', '.join(unknown)}; choose from {', '.join(names)}")

    print(f"LeRobot {lerobot.__version__}", flush=True)
    has_failed = False
    for name in FIXTURE_NAMES if arguments.write_fixtures else arguments.names or names:
        if arguments.write_fixtures:
            status, detail = run_apart(functools.partial(write_fixture, name))
        elif name in RECIPES or name in LABEL_CHECKS:
            status, detail = run_apart(functools.partial(check, os.path.abspath(str(vlaprof)), name))
        else:
            status, detail = "unchecked", OBSTACLES.get(name, "no tiny recipe")
        has_failed |= status not in ("ok", "unchecked")
        print(f"{name:24}{status:11}{detail}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
