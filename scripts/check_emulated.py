"""Runs the CUDA kernels on the CPU, with no card: `python scripts/check_emulated.py [VLAPROF]`.

It builds the mock driver, installs NVRTC with pip, and builds vlaprof with the cuda feature unless a binary is given.
It needs Linux with glibc 2.34, g++ 12 and Python 3.11. The exit status is 0 only if every part passed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomllib
from check_card import FIXTURES, ROOT, Phase, golden_set, golden_sets

ORDERS = ["forward", "backward"]
PRECISIONS = {"bf16", "f16", "f32"}


class Fault(NamedTuple):
    kernel_name: str
    edit: str
    """A sed command, which gets the kernel's whole source as one line."""
    check: str
    candidate: str | None


def without_barrier(number: int) -> str:
    return rf"s/__syncthreads\(\);//{number}"


FAULTS = {
    "a missing barrier": [
        Fault("matmul_entry", without_barrier(1), "product", None),
        Fault("matmul_entry", "", "product", "double-buffered 128 x 128 x 32"),
        Fault("chunk_attention_kernel", without_barrier(4), "attention", "on tensor cores"),
        Fault("norm_kernel", without_barrier(1), "residual and norm", None),
    ],
    "a broken index": [
        Fault("matmul_entry", "s/wmma::mem_row_major/wmma::mem_col_major/", "product", None),
        Fault("merge_slices_kernel", r"s/threadIdx\.x/(threadIdx.x + 1)/", "attention", "keys split over blocks"),
        Fault("one_row_kernel", r"s/\+= uint32\(64\)/+= uint32(65)/", "one-row product", None),
    ],
}


@dataclass
class Emulator:
    binary: str
    scratch: Path

    def phase(self) -> Phase:
        return Phase(self.binary, "cuda", self.scratch, time.monotonic() + 24 * 3600)

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.binary, *map(str, arguments)], capture_output=True, text=True)


@contextmanager
def variables(**values: str) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def report(has_passed: bool, text: str) -> bool:
    print(f"{'ok    ' if has_passed else 'FAILED'} (emulated) {text}", flush=True)
    return has_passed


def build_vlaprof() -> str:
    build = ["cargo", "build", "--release", "--features", "cuda", "--message-format", "json-render-diagnostics"]
    lines = subprocess.run(build, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in lines)))


def set_up(folder: Path) -> None:
    """Every vlaprof that this script then starts runs on the emulator, with the NVRTC of vlaprof[cuda]."""
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["cuda"]
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "-q", "--disable-pip-version-check", *packages], check=True)
    subprocess.run([ROOT / "tests/mocks/cuda/build.sh", folder], check=True)
    settings = {"VIRTUAL_ENV": folder / "venv", "LD_PRELOAD": folder / "libcuda.so", "XDG_CACHE_HOME": folder / "cache"}
    os.environ.update({name: str(path) for name, path in settings.items()})
    print("To run it yourself, set", *(f"{name}={path}" for name, path in settings.items()), flush=True)


def kernels(emulator: Emulator, size_flags: tuple[str, ...] = ("--small",)) -> Iterator[bool]:
    """Every kernel and every candidate against the CPU's, in both orders."""
    for order in ORDERS:
        with variables(MOCK_CUDA_ORDER=order):
            found = emulator.phase().vlaprof("devices", "--check", "--device", "cuda", *size_flags)
        checks = found["devices"][0]["kernel_checks"]
        for check in checks:
            if not check["matches"]:
                print(check)
        candidates = {check["candidate"] for check in checks} - {None}
        worst = max(check["share_of_tolerance"] or 0 for check in checks)
        is_whole = {check["precision"] for check in checks} == PRECISIONS and candidates == offered_candidates()
        yield report(
            found["verdict"] == "pass" and is_whole and found["devices"][0]["is_emulated"],
            f"{len(checks)} kernel checks with {len(candidates)} candidates, threads run {order}; "
            f"the largest error is {worst:.0%} of the tolerance",
        )


def offered_candidates() -> set[str]:
    """As the source lists them, so that one which the emulator never gets to run is noticed."""
    folder = ROOT / "crates/engine/src/kernels/gpu"
    tilings = re.findall(r'double_buffered\("([^"]+)"', (folder / "tilings.rs").read_text())
    return {*tilings, *re.findall(r'const \w+: &str = "([^"]+)"', (folder / "attention/mod.rs").read_text())}


def real_sizes(emulator: Emulator) -> Iterator[bool]:
    return kernels(emulator, size_flags=())


def prefer(place: int) -> set[str]:
    """Rewrites the cached times so that each choice falls on its candidate at this place, or on its last one."""
    preferred = set()
    for path in Path(os.environ["XDG_CACHE_HOME"]).glob("vlaprof/kernel-choices/*/bf16/*.json"):
        times = json.loads(path.read_text())
        chosen = times[min(place, len(times) - 1)]
        for own in times:
            own["time_us"] = 1 if own is chosen else 2
        path.write_text(json.dumps(times))
        preferred.add(chosen["candidate"])
    return preferred


def checkpoints(emulator: Emulator) -> Iterator[bool]:
    """The small checkpoints against upstream's outputs: with the fastest kernels, then with each in turn."""
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"]) / "vlaprof/kernel-choices", ignore_errors=True)
    yield report(golden_sets(emulator.phase())["passed"], "six families match upstream in each precision")
    place, preferred = 0, prefer(0)
    while True:
        order = ORDERS[(place + 1) % 2]
        with variables(MOCK_CUDA_ORDER=order):
            results = [golden_set(emulator.phase(), FIXTURES / name, "bf16") for name in ["openvla", "pi0"]]
        text = f"OpenVLA and pi0 match upstream in bf16, threads run {order}, with: {'; '.join(sorted(preferred))}"
        yield report(all(result["passed"] for result in results), text)
        place += 1
        earlier, preferred = preferred, prefer(place)
        if preferred == earlier:
            break


def burns_kernels(emulator: Emulator) -> Iterator[bool]:
    yield report(golden_sets(emulator.phase(), "burn")["passed"], "six families match upstream on burn's kernels")


def memory(emulator: Emulator) -> Iterator[bool]:
    """A call's peak on the GPU does not depend on the longer calls around it."""

    def peaks_mb(lengths: str) -> list[float]:
        flags = f"--lengths {lengths} --samples 1 --repeats 1 --warmup 1 --action-tokens 2 --device cuda".split()
        out = emulator.scratch / f"memory-{lengths}"
        found = emulator.phase().vlaprof("run", "--model", FIXTURES / "smolvlm", *flags, "--out", out)
        return [row["peak_gpu_memory_mb_median"] for row in found["summary"]]

    together, apart = peaks_mb("8,200"), peaks_mb("8") + peaks_mb("200")
    is_own = all(abs(one - other) < 0.01 * (apart[1] - apart[0]) for one, other in zip(together, apart))
    yield report(is_own, f"two lengths peak at {together} MiB in one run, and at {apart} MiB in two")


def faults(emulator: Emulator) -> Iterator[bool]:
    """A kernel that is broken on purpose must give wrong values in its check."""
    for description, own_faults in FAULTS.items():
        with variables(MOCK_CUDA_EDIT="\n".join(f"/{fault.kernel_name}/{{{fault.edit}}}" for fault in own_faults)):
            found = emulator.phase().vlaprof("devices", "--check", "--device", "cuda", "--small")
        checks = [check for check in found["devices"][0]["kernel_checks"] if not check["failure"]]
        wrong = {(check["kernel"], check["candidate"]) for check in checks if not check["matches"]}
        for fault in own_faults:
            is_noticed = found["verdict"] == "fail" and (fault.check, fault.candidate) in wrong
            yield report(is_noticed, f"{description} fails the check of {fault.check}, {fault.candidate or 'default'}")


def labels(emulator: Emulator) -> Iterator[bool]:
    """A run that is within its budget is labelled, names its kernels, and still does not pass."""
    out = emulator.scratch / "run"
    flags = "--lengths 8 --samples 2 --repeats 1 --warmup 0 --target-hz 0.001 --max-miss-rate 90%"
    emulator.run("run", "--device", "cuda", "--model", FIXTURES / "pi0", *flags.split(), "--out", out)
    summary: dict[str, Any] = json.loads((out / "reports/summary.json").read_text())
    page = (out / "reports/report.md").read_text()
    is_named = all(choice["chosen"] in page for choice in summary["policy"]["kernel_choices"])
    is_withheld = summary["verdict"] == "inconclusive" and "emulated" in summary["summary"][0]["verdict_reason"]
    is_named &= not any(choice["failed_candidates"] for choice in summary["policy"]["kernel_choices"])
    yield report(is_named and is_withheld and "emulated" in page.splitlines()[0], "a run is labelled and cannot pass")


PARTS = {part.__name__: part for part in [kernels, checkpoints, burns_kernels, memory, faults, labels, real_sizes]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", metavar="VLAPROF", nargs="?", help="a build with the cuda feature")
    usual_parts = [name for name in PARTS if name != "real_sizes"]
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=usual_parts, help="all but real_sizes by default")
    options = parser.parse_args()
    if options.binary and shutil.which(options.binary) is None:
        parser.error(f"{options.binary} is not a program that can be run; give the path of the vlaprof binary")
    binary = options.binary or build_vlaprof()
    set_up(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vlaprof-emulator")
    with tempfile.TemporaryDirectory() as scratch:
        results = [result for name in options.parts for result in PARTS[name](Emulator(binary, Path(scratch)))]
    print(f"{sum(results)} of {len(results)} passed on the emulator")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
