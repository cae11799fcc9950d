"""Builds vlaprof for 64-bit Arm, and runs it under qemu: `python scripts/check_arm.py`.

On Debian or Ubuntu it needs rustup, and the packages gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, qemu-user and
llvm-19. The exit status is 0 only if every part passed. qemu says nothing about speed.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from check_card import ACTION_TOLERANCE, FIXTURES, GOLDEN_SETS, ROOT, Phase, act, action_error

TARGET = "aarch64-unknown-linux-gnu"
# As in the wheel. One set of features also lets every part share one build.
RELEASE = ["--release", "--features", "cuda"]
# The cores of a Raspberry Pi 4, of a Pi 5 (an Orin's has the same instructions), and one with every extension.
ARITHMETICS = {"cortex-a72": ["f32"], "cortex-a76": ["f32", "int8"], "max": ["f32", "bf16", "int8"]}
# As a share of the range of upstream's actions, which are f32.
NARROW_TOLERANCE = 0.05


def report(has_passed: bool, text: str) -> bool:
    print(f"{'ok    ' if has_passed else 'FAILED'} {text}", flush=True)
    return has_passed


@cache
def cargo(*arguments: str) -> dict[str, str]:
    """The programs that it built, each by its kind, such as bin, lib or test. A warning stops the script."""
    command = ["cargo", *arguments, "--locked", "--target", TARGET, "--message-format", "json"]
    ran = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE)
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    messages = [line["message"]["rendered"] for line in lines if line["reason"] == "compiler-message"]
    if messages or ran.returncode:
        sys.exit("".join(messages) + f"`cargo {' '.join(arguments)}` has errors or warnings on Arm")
    return {line["target"]["kind"][0]: line["executable"] for line in lines if line.get("executable")}


def under_qemu(program: str, cpu: str) -> list[str]:
    return ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", program]


def on_core(cpu: str, scratch: Path, binary: str | None = None) -> Phase:
    """Runs vlaprof's commands on this core."""
    launcher = scratch / f"vlaprof-on-{cpu}"
    command = under_qemu(binary or cargo("build", *RELEASE)["bin"], cpu)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    return Phase(str(launcher), "cpu", scratch, time.monotonic() + 24 * 3600)


def first_case(model: Path) -> Any:
    return json.loads((model / "expected.json").read_text())["cases"][0]


def debug_build(scratch: Path) -> Iterator[bool]:
    programs = cargo("test", "--no-run")
    found = on_core("cortex-a72", scratch, programs["bin"]).vlaprof("devices")
    yield report(found["devices"][0]["available"], "the debug build and its tests compile, and the binary starts")


def unit_tests(scratch: Path) -> Iterator[bool]:
    # Only the engine has code of its own for each processor.
    tests = cargo("test", "--no-run", "--lib", "--package", "vlaprof-engine", *RELEASE)["lib"]
    for cpu in ARITHMETICS:
        ran = subprocess.run([*under_qemu(tests, cpu), "--quiet"], cwd=ROOT)
        yield report(ran.returncode == 0, f"the unit tests on {cpu}")


def golden_cases(scratch: Path) -> Iterator[bool]:
    # OFT's fixture holds only what it adds to OpenVLA's.
    for name in ["openvla", "openvla-oft"]:
        shutil.copytree(FIXTURES / name, scratch / "openvla-oft", dirs_exist_ok=True)
    for cpu in ARITHMETICS:
        for name in GOLDEN_SETS:
            model = (scratch if name == "openvla-oft" else FIXTURES) / name
            case = first_case(model)
            output = act(on_core(cpu, scratch), model, "f32", case)
            if "tokens" in case:
                yield report(output["tokens"] == case["tokens"], f"{name} on {cpu} gives upstream's tokens")
            else:
                error = action_error(output, case)
                yield report(error <= ACTION_TOLERANCE["f32"], f"{name} on {cpu} is within {error:.3%} of upstream")


def arithmetics(scratch: Path) -> Iterator[bool]:
    model = FIXTURES / "pi0"
    case = first_case(model)
    for cpu, expected in ARITHMETICS.items():
        phase = on_core(cpu, scratch)
        offered = phase.vlaprof("devices", "--device", "cpu")["devices"][0]["arithmetics"]
        yield report(offered == expected, f"{cpu} offers {', '.join(offered)}")
        for name in expected[1:]:
            output = act(phase, model, name, case, f"--arithmetic={name}")
            error, unit = action_error(output, case), output["policy"]["cpu_instructions"]
            is_right = error <= NARROW_TOLERANCE and unit.startswith("NEON")
            yield report(is_right, f"pi0 in {name} with {unit} on {cpu} is within {error:.1%} of upstream")


def sweeps(scratch: Path) -> Iterator[bool]:
    for cpu, offered in ARITHMETICS.items():
        phase, out = on_core(cpu, scratch), scratch / f"sweep-{cpu}"
        flags = f"--lengths 8,16 --samples 1 --repeats 1 --warmup 0 --action-tokens 2 --arithmetic {offered[-1]}"
        phase.vlaprof("run", "--model", FIXTURES / "smolvlm", *flags.split(), "--out", out)
        manifest = json.loads((out / "run.json").read_text())
        ceiling = manifest["device_limits"]["cpu_ceiling"]["unit"]
        # No emulated step takes under a tenth of a millisecond.
        verdict = phase.vlaprof("check", out, "--max-latency-ms", "0.1")["verdict"]
        is_right = manifest["status"] == "complete" and verdict == "fail" and (out / "plots/stages.png").exists()
        yield report(is_right, f"a sweep and its check on {cpu}, with the ceiling of {ceiling}")


def loops(scratch: Path) -> Iterator[bool]:
    ran = subprocess.run([sys.executable, ROOT / "scripts/check_arm_loops.py", cargo("build", *RELEASE)["bin"]])
    yield report(ran.returncode == 0, "the inner loops have no spills, and keep the multiply units busy")


def wheel(scratch: Path) -> Iterator[bool]:
    subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], check=True)
    subprocess.run([scratch / "venv/bin/pip", "install", "-q", "maturin"], check=True)
    build = ["build", *RELEASE, "--target", TARGET, "--out", str(scratch / "dist")]
    subprocess.run([scratch / "venv/bin/maturin", *build], cwd=ROOT, check=True)
    (path,) = (scratch / "dist").glob("*aarch64.whl")
    with zipfile.ZipFile(path) as archive:
        binary = archive.extract(next(name for name in archive.namelist() if name.endswith("scripts/vlaprof")), scratch)
    os.chmod(binary, 0o755)
    phase, case = on_core("cortex-a76", scratch, binary), first_case(FIXTURES / "pi0")
    error = action_error(act(phase, FIXTURES / "pi0", "f32", case), case)
    has_cuda = "no NVIDIA driver" in phase.vlaprof("devices", "--device", "cuda")["devices"][0]["reason"]
    yield report(error <= ACTION_TOLERANCE["f32"] and has_cuda, f"{path.name} has CUDA, and runs pi0")


PARTS = {part.__name__: part for part in [loops, arithmetics, golden_cases, sweeps, unit_tests, wheel, debug_build]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for program in ["aarch64-linux-gnu-gcc", "qemu-aarch64", "rustup"]:
        if shutil.which(program) is None:
            parser.error(f"{program} is not installed; --help lists the packages that this script needs")
    subprocess.run(["rustup", "target", "add", TARGET], check=True)
    os.environ.setdefault("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
    os.environ.setdefault("LLVM_MCA", shutil.which("llvm-mca-19") or "llvm-mca")
    with tempfile.TemporaryDirectory() as scratch:
        results = [result for name in options.parts for result in PARTS[name](Path(scratch))]
    print(f"{sum(results)} of {len(results)} passed under qemu")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
