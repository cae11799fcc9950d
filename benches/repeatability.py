"""How often `compare` calls two real runs of the same thing different: `python benches/repeatability.py VLAPROF`."""

import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

from common import vlaprof

SCENARIOS, SINGLE_RUNS = 10, 16
SWEEP = "lengths = 16\nsamples = 32\nrepeats = 2\nwarmup = 2\n"


def report(label: str, runs: list[Path], out: Path) -> None:
    pairs = itertools.combinations(runs, 2)
    found: list[Any] = [
        vlaprof("compare", a, b, "--bootstrap", 2000, "--out", out)["runs"][1]["against"] for a, b in pairs
    ]
    different = sum(against["outcome"] != "no_difference_shown" for against in found)
    gaps = sorted(max(speedup, 1 / speedup) - 1 for speedup in (against["speedup"]["value"] for against in found))
    print(f"{label}: {different} of {len(found)} pairs called different", end="; ")
    print(f"they were a median of {statistics.median(gaps):.1%} apart, and at most {gaps[-1]:.1%}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "one.toml").write_text(SWEEP)
        (folder / "many.toml").write_text(SWEEP + "".join(f"[scenario.s{index}]\n" for index in range(SCENARIOS)))
        for index in range(SINGLE_RUNS):
            vlaprof("run", folder / "one.toml", "--out", folder / f"single{index}")
        vlaprof("run", folder / "many.toml", "--out", folder / "study")
        report("single runs", [folder / f"single{index}" for index in range(SINGLE_RUNS)], folder / "out")
        report("runs in rounds", [folder / f"study/s{index}" for index in range(SCENARIOS)], folder / "out")


if __name__ == "__main__":
    main()
