"""A recording's run folder. After it is made, only a thread of its own touches the disk."""

from __future__ import annotations

import collections
import json
import os
import platform
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from ._jetson import describe_jetson
from ._source import source_state

FORMAT_VERSION = 1
WRITE_INTERVAL_S = 0.1
# A disk that hangs must neither fill the memory nor keep the robot's program from ending.
MOST_WAITING_LINES = 500_000
CLOSING_PATIENCE_S = 5
COPY_BYTES = 1 << 16
# A folder with one of these is the folder of another job, or has a file that a recording would replace.
TAKEN_NAMES = ["run.json", "clients.json", "scenarios.json", "tuning.json", "limit-settings.json", "limit.json"]
TAKEN_NAMES += ["samples.csv", "samples.partial", "run.partial"]


class Header(NamedTuple):
    """Among the lines: those after it have so many more cells."""

    line: str
    new_columns: int


class CommandLine(NamedTuple):
    """Among the lines: one for commands.csv."""

    line: str


def describe_machine(backend: str) -> dict[str, Any]:
    from importlib import metadata

    versions = [found.version for found in metadata.distributions(name="vlaprof")]
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpus = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "tool_version": versions[0] if versions else "recorder",
        "os": f"{platform.system()} {platform.release()}",
        "cpu": cpus[0] if cpus else platform.machine(),
        "cpu_cores": os.cpu_count() or 1,
        "backend": backend,
        "jetson": describe_jetson(),
    }


def new_manifest(name: str, target_hz: float, backend: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "status": "running",
        "created_utc": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "host": platform.node(),
        **source_state(sys.argv[0]),
        "settings": {"target_hz": target_hz},
        "policy": {"model": name, "family": "loop", "backend": backend},
        "workload_sha256": "",
        "notes": [],
        "environment": {**describe_machine(backend), "model_id": name},
        "resident_memory": {},
        "rounds": [],
        "recording": {"silent_at_end_ms": 0, "has_cpu_wait": True, "has_ages": True},
    }


class RunFolder:
    def __init__(self, path: Path, on_fault: Callable[[BaseException], None]) -> None:
        self.path, self.on_fault = path, on_fault
        self.manifest: dict[str, Any] = {}
        self.notes: dict[str, Any] = {}
        self.written_notes: dict[str, Any] = {}
        self.waiting: collections.deque[str | Header | CommandLine] = collections.deque()
        self.closing_status = "running"
        self.is_closing = threading.Event()
        self.writer = threading.Thread(target=self.keep_writing, name="vlaprof", daemon=True)

    def is_taken(self) -> bool:
        return any(os.path.lexists(self.path / name) for name in TAKEN_NAMES)

    def open(self, manifest: dict[str, Any], header: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # Of two programs that start at once, only one gets this file.
        with open(self.path / "samples.csv", "xb") as samples:
            samples.write(header.encode())
        self.manifest = manifest
        self.write_manifest()
        self.writer.start()

    def append(self, line: str | Header | CommandLine) -> None:
        if len(self.waiting) >= MOST_WAITING_LINES:
            raise OSError("the disk does not keep up")
        self.waiting.append(line)

    def note(self, key: str, value: object) -> None:
        """Any thread may set a key under `recording` in the manifest."""
        self.notes[key] = value

    def close(self, status: str) -> None:
        self.closing_status = status
        self.is_closing.set()
        if self.writer.is_alive():
            self.writer.join(CLOSING_PATIENCE_S)
        if self.writer.is_alive():
            raise OSError("the disk does not answer")

    def keep_writing(self) -> None:
        try:
            while not self.is_closing.wait(WRITE_INTERVAL_S):
                self.write_waiting_lines()
                if self.notes != self.written_notes:
                    self.write_manifest()
            self.write_waiting_lines()
            self.manifest["status"] = self.closing_status
            self.write_manifest()
        except Exception as error:
            # The manifest goes on saying "running", which withholds a pass.
            self.on_fault(error)

    def write_waiting_lines(self) -> None:
        lines: list[str] = []
        commands: list[str] = []
        for _ in range(len(self.waiting)):
            line = self.waiting.popleft()
            if isinstance(line, Header):
                self.write_lines("samples.csv", lines)
                self.widen(line)
                lines = []
            elif isinstance(line, CommandLine):
                commands.append(line.line)
            else:
                lines.append(line)
        self.write_lines("samples.csv", lines)
        self.write_commands(commands)

    def write_lines(self, file_name: str, lines: list[str]) -> None:
        if lines:
            with open(os.open(self.path / file_name, os.O_WRONLY | os.O_APPEND), "wb") as file:
                file.write("".join(lines).encode())

    def write_commands(self, lines: list[str]) -> None:
        if lines and "has_commands" not in self.notes:
            try:
                (self.path / "commands.csv").touch(exist_ok=False)
                self.note("has_commands", True)
            except FileExistsError:
                self.note("has_commands", False)
                self.note("commands_fault", "the folder already had a commands.csv, which is never overwritten")
        if self.notes.get("has_commands"):
            self.write_lines("commands.csv", lines)

    def widen(self, header: Header) -> None:
        """Writes the file anew beside the old one, so that a reader or a kill meets one or the other whole."""
        partial = self.path / "samples.partial"
        with open(self.path / "samples.csv", "rb") as old, open(partial, "wb") as new:
            old.readline()
            new.write(header.line.encode())
            while block := old.read(COPY_BYTES):
                new.write(block.replace(b"\n", b"," * header.new_columns + b"\n"))
        partial.replace(self.path / "samples.csv")

    def write_manifest(self) -> None:
        self.written_notes = self.notes.copy()
        self.manifest["recording"].update(self.written_notes)
        partial = self.path / "run.partial"
        partial.write_text(json.dumps(self.manifest, indent=2) + "\n")
        partial.replace(self.path / "run.json")
