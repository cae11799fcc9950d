"""Set-ups that take turns as the scenarios of one sweep, so that the machine's drift favours none."""

from __future__ import annotations

import csv
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import vlaprof


@dataclass
class Measured:
    steps: list[dict[str, str]]
    summary: dict[str, Any]

    def times_ms(self, stage: str) -> list[float]:
        return [float(step[f"{stage}_ms"]) for step in self.steps]

    def median_ms(self, stage: str) -> float:
        return statistics.median(self.times_ms(stage))

    def speed_over(self, other: Measured, stage: str) -> str:
        """The median and the quartiles over samples, each of which both measured in the same round."""
        ratios = [theirs / ours for ours, theirs in zip(self.times_ms(stage), other.times_ms(stage))]
        low, median, high = statistics.quantiles(ratios, n=4)
        return f"{median:.2f}x ({low:.2f} to {high:.2f})"

    def roofline(self, stage: str) -> dict[str, Any]:
        return next(limit for limit in self.summary["summary"][0]["roofline"] if limit["stage"] == stage)


def take_turns(scratch: Path, common: dict[str, Any], scenarios: dict[str, dict[str, Any]]) -> dict[str, Measured]:
    def as_toml(keys: dict[str, Any]) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    folder = Path(tempfile.mkdtemp(dir=scratch))
    tables = [f"[scenario.{name}]\n{as_toml(keys)}" for name, keys in scenarios.items()]
    (folder / "sweep.toml").write_text(as_toml(common) + "".join(tables))
    skipped = vlaprof("run", folder / "sweep.toml", "--take-turns", "--out", folder / "runs")["skipped"]
    if skipped:
        sys.exit(f"some set-ups did not run: {skipped}")

    def read(name: str) -> Measured:
        with open(folder / "runs" / name / "samples.csv") as file:
            steps = [step for step in csv.DictReader(file) if step["phase"] == "measure"]
        return Measured(steps, json.loads((folder / "runs" / name / "reports/summary.json").read_text()))

    return {name: read(name) for name in scenarios}
