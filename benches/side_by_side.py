"""What staying loaded together costs two torch policies: `python benches/side_by_side.py VLAPROF [REPEATS]`."""

import statistics
import sys
import tempfile
from pathlib import Path

from common import ROOT, vlaprof

NAMES = ["healthy-tokens", "healthy-flow"]
FLAGS = ["--lengths", "16", "--samples", "40", "--target-hz", "1000", "--python", sys.executable, "--no-diagnosis"]

models = {name: f"python:{ROOT}/benches/planted/{name}.py" for name in NAMES}
ratios: dict[str, list[float]] = {name: [] for name in NAMES}
for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 10):
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study.toml")
        study.write_text("".join(f"[scenario.{name}]\nmodel = '{model}'\n" for name, model in models.items()))
        for run in vlaprof("run", study, "--out", Path(folder, "together"), *FLAGS)["runs"]:
            alone = vlaprof("run", "--model", models[run["name"]], "--out", Path(folder, run["name"]), *FLAGS)
            ratios[run["name"]].append(run["medians"]["e2e_ms"]["value"] / alone["summary"][0]["e2e_ms_median"])
for name, own in ratios.items():
    low, median, high = statistics.quantiles(own, n=4)
    print(f"{name}: together, its median is {median:.2f} times that alone. The quartiles are {low:.2f} and {high:.2f}.")
