"""Each timed stage in two builds that take turns: `python benches/two_builds.py NEW_VLAPROF OLD_VLAPROF [ROUNDS]`.

It shows whether a change to the build's settings has slowed a model. The weights are seeded. It uses one thread, since
two scatter by more than the changes that it looks for.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT, VLAPROF

STAGES = ["tokenize_ms", "image_preprocess_ms", "host_to_device_ms", "prefill_ms", "decode_ms", "postprocess_ms"]
# The small models show the code between the kernels best, and the large one shows the kernels.
MODELS = {
    "openvla-nano": ["--samples", "12"],
    "small pi0": ["--model", str(ROOT / "tests/fixtures/pi0"), "--samples", "6"],
    "smolvla": ["--model", "smolvla", "--weights", "seeded", "--cameras", "1", "--samples", "1"],
}


def median_times_ms(binary: str, flags: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        workload = ["--lengths", "16", "--repeats", "1", "--warmup", "1", "--threads", "1"]
        subprocess.run([binary, "run", *flags, *workload, "--out", str(folder)], check=True, capture_output=True)
        with open(folder / "samples.csv") as file:
            steps = [step for step in csv.DictReader(file) if step["phase"] == "measure"]
    return {stage: statistics.median(float(step[stage]) for step in steps) for stage in STAGES}


def main() -> None:
    new, old = VLAPROF, sys.argv[2]
    most_rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 48
    print("| model | stage | old, ms | new over old [95% confidence interval] |\n|---|---|--:|--:|")
    for model, flags in MODELS.items():
        # Loading the large model takes most of the time.
        rounds = max(1, most_rounds // 8) if model == "smolvla" else most_rounds
        pairs = []
        for turn in range(rounds):
            # Each goes first in half of the rounds, so that drift favours neither.
            order = [old, new] if turn % 2 else [new, old]
            times_ms = {binary: median_times_ms(binary, flags) for binary in order}
            pairs.append((times_ms[old], times_ms[new]))
        for stage in STAGES:
            ratios = sorted(after[stage] / before[stage] for before, after in pairs)
            # The sign test's interval for a median lies about the root of n ranks to each side.
            rank = max(0, round(rounds / 2 - rounds**0.5) - 1)
            old_ms = statistics.median(before[stage] for before, _ in pairs)
            ratio = f"{statistics.median(ratios):.3f} [{ratios[rank]:.3f}, {ratios[-1 - rank]:.3f}]"
            print(f"| {model} | {stage.removesuffix('_ms')} | {old_ms:.3g} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
