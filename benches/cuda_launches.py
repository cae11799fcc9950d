"""What a step asks of CUDA, counted without a card: `python benches/cuda_launches.py VLAPROF`.

VLAPROF is a build with the cuda feature. It runs against tests/mocks/recording_driver.c, which computes nothing, and
the real NVRTC, which compiles every kernel. It needs a C compiler, and CUDA_PATH set to a toolkit or to the folder
nvidia/cu13 that these make:

    pip install --target cuda nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt

It exits with 1 if a goal is missed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from common import ROOT, VLAPROF

MOST_LAUNCHES = {"openvla-7b": 3500, "pi0": 2500, "smolvla": 2500}
# A step's own inputs: patches for each tower, ids, state, noise, each pass's angles, and each denoising step's time.
INPUT_UPLOADS = {"openvla-7b": 2 + 1 + 7, "pi0": 1 + 3 + 2 + 10, "smolvla": 1 + 3 + 3 + 10}
MOST_FIRST_CALL_S, MOST_CACHED_FIRST_CALL_S = 30, 5
ARCHITECTURES = [87, 89, 90]
MEASURED_STEPS = 4


class Call(NamedTuple):
    kind: str
    at_s: float


def stand_in(folder: Path) -> dict[str, str]:
    """The environment in which vlaprof finds the recording driver, and an empty compile cache."""
    toolkit = Path(os.environ["CUDA_PATH"]).resolve()
    nvrtc = next(toolkit.glob("lib*/libnvrtc.so.*"))
    source = ROOT / "tests/mocks/recording_driver.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", source, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    (folder / "libnvrtc.so").symlink_to(nvrtc)
    return {
        **os.environ,
        "CUDA_PATH": str(toolkit),
        "LD_LIBRARY_PATH": f"{folder}:{nvrtc.parent}",
        "CUDA_CACHE_DISABLE": "1",
        "CUDA_RECORD": str(folder / "record"),
        "XDG_CACHE_HOME": str(folder / "cache"),
    }


def run(arguments: str, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run([VLAPROF, *arguments.split()], env=environment, capture_output=True, text=True)


def between_reads(record: str) -> list[list[Call]]:
    """The calls in pieces that each end with a read of results. Every step is one piece."""
    pieces: list[list[Call]] = [[]]
    has_read = False
    for line in Path(record).read_text().splitlines():
        kind, _, at_s = line.split()
        if has_read and kind in "LU":
            pieces.append([])
            has_read = False
        pieces[-1].append(Call(kind, float(at_s)))
        has_read |= kind == "D"
    return pieces


def measure(model: str, environment: dict[str, str]) -> tuple[list[Counter[str]], float]:
    """The calls of each measured step, and the seconds of the kernel check and the first step together."""
    flags = f"--weights seeded --device cuda --lengths 16 --samples {MEASURED_STEPS} --repeats 1 --warmup 1 --json"
    ran = run(f"run --model {model} {flags}", {**environment, "VLAPROF_IGNORE_WRONG_KERNELS": "1"})
    if ran.returncode != 0:
        sys.exit(ran.stderr)
    pieces = between_reads(environment["CUDA_RECORD"])
    check, steps = pieces[: -MEASURED_STEPS - 1], pieces[-MEASURED_STEPS:]
    check_s = check[-1][-1].at_s - check[0][0].at_s
    first_step_s = json.loads(ran.stdout)["cold_start_ms"] / 1000
    return [Counter(call.kind for call in step) for step in steps], check_s + first_step_s


def count_calls(environment: dict[str, str]) -> list[bool]:
    print("| model | launches | uploads | waits | allocations, compilations | first call | the next time |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    goals = []
    for model, most_launches in MOST_LAUNCHES.items():
        own_cache = {**environment, "XDG_CACHE_HOME": f"{environment['XDG_CACHE_HOME']}/{model}"}
        (steps, first_s), (_, cached_s) = measure(model, own_cache), measure(model, own_cache)
        launches, uploads, waits = (max(step[kind] for step in steps) for kind in "LUS")
        late = sum(step["A"] + step["M"] for step in steps)
        print(f"| `{model}` | {launches:,} | {uploads} | {waits} | {late} | {first_s:.1f} s | {cached_s:.1f} s |")
        goals += [0 < launches <= most_launches, uploads <= INPUT_UPLOADS[model], late == 0]
        goals += [first_s < MOST_FIRST_CALL_S, cached_s < MOST_CACHED_FIRST_CALL_S]
    return goals


def compile_everything(environment: dict[str, str]) -> list[bool]:
    """All three share a cache, so each must get a folder of its own in it."""
    goals = []
    for architecture in ARCHITECTURES:
        as_card = {**environment, "CUDA_RECORD_ARCHITECTURE": str(architecture)}
        checks = json.loads(run("devices --check --device cuda --json", as_card).stdout)["devices"][0]["kernel_checks"]
        failures = [check for check in checks if check["failure"]]
        kernels = sum(call.kind == "M" for piece in between_reads(environment["CUDA_RECORD"]) for call in piece)
        folders = list(Path(environment["XDG_CACHE_HOME"]).glob(f"vlaprof/kernels/sm_{architecture}-*"))
        print(f"sm_{architecture}: {kernels} kernels compiled; {len(failures)} of {len(checks)} checks could not run")
        goals += [kernels > 0 and not failures, len(folders) == 1]
    return goals


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = stand_in(Path(folder))
        is_refused = "disagrees with the CPU" in run("run --device cuda", environment).stderr
        print(f"A run on a driver that computes nothing is refused: {is_refused}")
        goals = [is_refused, *count_calls(environment), *compile_everything(environment)]
    print(f"{sum(goals)} of {len(goals)} goals are met")
    sys.exit(not all(goals))


if __name__ == "__main__":
    main()
