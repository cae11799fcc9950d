"""A run's results, as the `vlaprof` command gives them."""

from __future__ import annotations

import csv
import html
import json
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable

from ._program import as_arguments, find_command

TEXT_COLUMNS = {"phase", "status", "error", "sample_id", "variant_id", "truncated"}
REPORT_HEIGHT_PIXELS = 900


@dataclass(frozen=True)
class Run:
    """What `vlaprof.measure` and `vlaprof.load` return. As the last line of a notebook's cell, it shows the report."""

    # The folder or the log that was read. A list of latencies has none.
    folder: Path | None
    # "pass", "fail" or "inconclusive".
    verdict: str
    # The contents of summary.json, of soak.json for a soak, or of comparison.json.
    summary: dict[str, Any] = field(repr=False)
    report_html: str = field(repr=False)

    @property
    def steps_path(self) -> Path:
        """The CSV file with one row for each call or tick, for `pandas.read_csv` or `polars.read_csv`."""
        if self.folder is None or not self.folder.is_dir() or "runs" in self.summary:
            raise ValueError("only a single run's folder has a table of steps; load that folder")
        shared_server = self.summary.get("shared_server")
        folder = self.folder / f"client-{shared_server['worst_client']}" if shared_server else self.folder
        return folder / "samples.csv"

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The current rows of `steps_path`, including the warm-up. A value that was not measured is None."""
        with open(self.steps_path, encoding="utf-8-sig", newline="") as file:
            # A last line without its end is still being written.
            rows = csv.DictReader(line for line in file if line.endswith("\n"))
            return [{name: parse_cell(name, cell) for name, cell in row.items()} for row in rows]

    def __str__(self) -> str:
        return "\n".join(describe_comparison(self.summary) if "runs" in self.summary else describe_run(self.summary))

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's stay apart.
        style = f"width: 100%; height: {REPORT_HEIGHT_PIXELS}px; border: 0"
        return f'<iframe title="vlaprof report" style="{style}" srcdoc="{html.escape(self.report_html)}"></iframe>'


def parse_cell(name: str, cell: str) -> str | int | float | None:
    if cell == "" or name in TEXT_COLUMNS:
        return cell or None
    return int(cell) if cell.isdigit() else float(cell)


def figures_of(row: dict[str, Any]) -> str:
    median, low, high = (row.get(f"e2e_ms_median{end}") for end in ["", "_ci95_low", "_ci95_high"])
    if median is None:
        return "No call worked."
    interval = "" if low is None else f" (95% confidence interval: {low:.4g} to {high:.4g})"
    p95 = row.get("e2e_ms_pooled_p95")
    return f"The median is {median:.4g} ms{interval}" + ("." if p95 is None else f", and the p95 is {p95:.4g} ms.")


def describe_run(summary: dict[str, Any]) -> list[str]:
    rows = summary["summary"]
    slowest = max(rows, key=lambda row: row.get("e2e_ms_median") or 0)
    deciding = next((row for row in reversed(rows) if row["verdict"] == summary["verdict"]), slowest)
    goal = f"{summary['target_control_hz']:g} Hz ({summary['budget_ms']:.4g} ms a call)"
    lines = [f"{summary['verdict'].upper()} at {goal}: {summary.get('verdict_reason') or deciding['verdict_reason']}."]
    lines.append(figures_of(slowest) + (f" That is the slowest variant, {slowest['variant_id']}." * (len(rows) > 1)))
    if (summary.get("environment") or {}).get("seeded_weights"):
        lines.append("The weights are seeded random ones.")
    for cause in summary.get("causes", [])[:1]:
        place = f" at {cause['location']}" if cause["location"] else ""
        lines.append(f"Main cause [{cause['code']}]{place}: {cause['message']} {cause['advice']}")
    return lines


def describe_comparison(comparison: dict[str, Any]) -> list[str]:
    lines = [f"{run['name']}: {run['verdict'].upper()}" for run in comparison["runs"]]
    gate = comparison.get("gate")
    return [f"The gate: {gate['verdict'].upper()}", *lines] if gate else lines


def verdict_of(summary: dict[str, Any]) -> str:
    """A comparison has that of its gate. Without a gate, it has the worst of its runs'."""
    if "runs" not in summary:
        return summary["verdict"]
    if summary.get("gate"):
        return summary["gate"]["verdict"]
    verdicts = [run["verdict"] for run in summary["runs"]] + ["inconclusive"] * bool(summary.get("skipped"))
    return max(verdicts, key=["pass", "inconclusive", "fail"].index)


def read_run(source: Path | None, summary: dict[str, Any], report_folder: Path) -> Run:
    return Run(
        source, verdict_of(summary), summary, (report_folder / "reports/report.html").read_text(encoding="utf-8")
    )


def judge(path: Path, flags: dict[str, object], source: Path | None) -> Run:
    with tempfile.TemporaryDirectory() as out:
        command = [find_command(), "report", str(path), "--json", "--out", out, *as_arguments(flags)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        if result.returncode != 0:
            raise ValueError(result.stderr.strip())
        return read_run(source, json.loads(result.stdout), Path(out))


def load(folder: str | os.PathLike[str] | Iterable[float], **flags: object) -> Run:
    """Computes the verdict of a run folder, a log, a comparison's folder, or a list of latencies with their `unit`.

    A run may still be going, and nothing is changed. Keyword arguments are the flags of `vlaprof report`, as in
    `load("runs/loop", max_miss_rate=0.01)` or `load(latencies, unit="ms", target_hz=30)`.
    """
    if not isinstance(folder, (str, os.PathLike)):
        if flags.get("unit") is None:
            raise ValueError('a list of latencies needs its unit, as in load(latencies, unit="ms")')
        latencies = [float(value) for value in folder]
        if not latencies or not all(0 <= latency < math.inf for latency in latencies):
            raise ValueError("give at least one latency, and none that is negative, infinite or NaN")
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "latencies.csv")
            log.write_text("latency\n" + "".join(f"{latency!r}\n" for latency in latencies))
            return judge(log, flags, None)
    path = Path(folder).absolute()
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}; give a run folder, a comparison's folder or a log")
    # `vlaprof compare` leaves only its results in its folder, and no calls.
    compared = path / "reports/comparison.json"
    if compared.is_file() and not (path / "scenarios.json").is_file():
        if flags:
            raise ValueError(f"{path} has only the results of a comparison; give the flags to `vlaprof compare`")
        return read_run(path, json.loads(compared.read_bytes()), path)
    return judge(path, flags, path)
