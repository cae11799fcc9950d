"""How often `compare` calls two real runs of the same thing different: `python benches/repeatability.py VLAPROF`."""

import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

from common import vlaprof

SCENARIOS = 16
SWEEP = "lengths = 16\nrepeats = 2\nwarmup = 2\n"
# How many single runs of each number of samples.
SINGLE_RUNS = {64: 30, 256: 16}


def report(label: str, runs: list[Path], out: Path) -> None:
    flags = ["--bootstrap", 500, "--fail-if-slower", "5%", "--out", out]
    found: list[Any] = [vlaprof("compare", a, b, *flags) for a, b in itertools.combinations(runs, 2)]
    pairs = [comparison["runs"][1]["against"] for comparison in found]
    different = sum(pair["outcome"] != "no_difference_shown" for pair in pairs)
    failed = sum(comparison["gate"]["verdict"] == "fail" for comparison in found)
    gaps = [max(pair["speedup"]["value"], 1 / pair["speedup"]["value"]) - 1 for pair in pairs]
    cells = [
        f"{len(runs)} {label}",
        f"{different} of {len(pairs)} ({different / len(pairs):.1%})",
        f"{failed / len(pairs):.1%}",
        f"{statistics.median(gaps):.0%}, {max(gaps):.0%}",
        f"{statistics.median(pair['noise_margin'] for pair in pairs):.0%}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    print("| runs of the same thing | pairs called different | fail a 5% gate | apart: median, most | margin, median |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "one.toml").write_text(SWEEP)
        scenarios = "".join(f"[scenario.s{index}]\n" for index in range(SCENARIOS))
        (folder / "many.toml").write_text(f"{SWEEP}samples = 64\n{scenarios}")
        for samples, count in SINGLE_RUNS.items():
            runs = [folder / f"single-{samples}-{index}" for index in range(count)]
            for run in runs:
                vlaprof("run", folder / "one.toml", "--samples", samples, "--out", run)
            report(f"single, {samples} samples", runs, folder / "out")
        vlaprof("run", folder / "many.toml", "--take-turns", "--out", folder / "study")
        report("in four rounds, 64 samples", [folder / f"study/s{index}" for index in range(SCENARIOS)], folder / "out")


if __name__ == "__main__":
    main()
