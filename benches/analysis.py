"""The analysis beside SciPy, and on millions of rows: `python benches/analysis.py VLAPROF` (needs numpy, scipy)."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import VLAPROF
from scipy import stats

METRICS = ["e2e_ms", "prefill_ms", "peak_gpu_memory_mb"]
OTHER_STAGES = ["tokenize_ms", "image_preprocess_ms", "host_to_device_ms", "decode_ms", "postprocess_ms"]
rng = np.random.default_rng(7)


def write_sweep(path: Path, samples: int) -> dict[str, Any]:
    """Eight lengths with three repeats; each column is [sample, variant, repeat]."""
    sample, variant, repeat = np.indices((samples, 8, 3))
    columns: dict[str, Any] = {"sample_id": sample, "L_input": 16 * variant + 30, "repeat": repeat}
    columns |= {name: rng.lognormal(1, 0.05, sample.shape) for name in OTHER_STAGES}
    columns["prefill_ms"] = rng.normal(126 + variant, 1)
    columns["e2e_ms"] = sum(columns[name] for name in [*OTHER_STAGES, "prefill_ms"])
    columns["peak_gpu_memory_mb"] = rng.normal(14_700 + 16 * variant, 1)
    table = np.stack([values.ravel() for values in columns.values()], 1)
    np.savetxt(path, table, "%.9g", ",", header=",".join(columns), comments="")
    return columns


def time_scipy(columns: dict[str, Any]) -> float:
    """The intervals of each median, p95, delta and slope, vectorised."""
    options = {"n_resamples": 5000, "method": "percentile", "rng": rng}
    began = time.perf_counter()
    for name in METRICS:
        medians, tails = np.quantile(columns[name], [0.5, 0.95], axis=2)
        for values in [*medians.T, *tails.T, *(medians[:, 1:] - medians[:, :1]).T]:
            stats.bootstrap((values,), np.median, **options)
        centred = columns["L_input"][0, :, 0] - columns["L_input"].mean()
        stats.bootstrap((medians @ centred / (centred @ centred),), np.mean, **options)
    return time.perf_counter() - began


def time_vlaprof(*arguments: object) -> tuple[float, float]:
    """Seconds and peak MiB of the whole process. A fresh parent keeps this one's memory out of the peak."""
    launcher = (
        "import os, subprocess, sys, time; began = time.perf_counter();"
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "_, status, usage = os.wait4(child.pid, 0); assert os.waitstatus_to_exitcode(status) in (0, 1, 3);"
        "print(time.perf_counter() - began, usage.ru_maxrss / 1024)"
    )
    seconds, peak_mb = subprocess.check_output([sys.executable, "-c", launcher, VLAPROF, *map(str, arguments)]).split()
    return float(seconds), float(peak_mb)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "steps.csv"
        columns = write_sweep(table, 128)
        theirs, ours = np.median([(time_scipy(columns), time_vlaprof("check", table)[0]) for _ in range(5)], axis=0)
        print(f"3,072 rows: SciPy {theirs:.3f} s, vlaprof check {ours:.3f} s, {theirs / ours:.0f} times (goal: 15)")
        for samples in (10_417, 41_667, 83_334):
            write_sweep(table, samples)
            os.sync()
            for command in ("check", "report"):
                seconds, peak_mb = time_vlaprof(command, table)
                print(f"{24 * samples:,} rows, {command}: {seconds:.2f} s, {peak_mb:.0f} MiB")
        other = Path(folder) / "other.csv"
        for samples, goal in ((41_667, "6 s"), (416_667, "8 GB")):
            write_sweep(table, samples)
            write_sweep(other, samples)
            os.sync()
            seconds, peak_mb = time_vlaprof("compare", table, other, "--out", Path(folder) / "out")
            print(f"two tables of {24 * samples:,} rows, compare: {seconds:.2f} s, {peak_mb:.0f} MiB (goal: {goal})")


if __name__ == "__main__":
    main()
