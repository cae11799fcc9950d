"""The lines of a recording's samples.csv."""

from __future__ import annotations

import re
from typing import Hashable, NamedTuple

from ._secrets import scrub

FIXED = ["phase", "status", "error", "episode", "start_ms", "e2e_ms", "gc_ms", "gc_between_ticks_ms"]
FIXED += ["cpu_wait_ms", "cpu_wait_between_ticks_ms"]
MOST_STAGES = 64
OVERFLOW = "further stages"
# These columns mean something else in a run folder.
RESERVED = {"start", "e2e", "gc", "cpu_wait", "scheduled", "unaccounted", "first_token", "max_token_gap"}
APART_SUFFIXES = ("_background", "_between_ticks", "frame_age", "frame_interval", "action_age")


class Apart(NamedTuple):
    """A time that is no part of a tick's own."""

    name: Hashable
    suffix: str


FRAME_AGE, ACTION_AGE = Apart(None, "frame_age"), Apart(None, "action_age")


def as_cell(text: str) -> str:
    """One quoted line, which no spreadsheet runs as a formula."""
    printable = "".join(char if char.isprintable() else " " for char in text).strip()
    marked = re.sub(r"(^|;)(\s*[=+\-@])", r"\1'\2", printable)
    return '"' + marked.replace('"', '""') + '"'


def interruption_cells(in_tick_ns: int, before_tick_ns: int) -> str:
    """Most ticks have none, and a number takes long to format."""
    if in_tick_ns == 0 and before_tick_ns == 0:
        return ",0,0"
    return ",%.4f,%.4f" % (in_tick_ns / 1e6, before_tick_ns / 1e6)


def stem_of(key: Hashable) -> str:
    if isinstance(key, Apart) and key in (FRAME_AGE, ACTION_AGE):
        return key.suffix
    name = scrub(str(key.name if isinstance(key, Apart) else key), is_a_name=True)[:80].strip() or "unnamed"
    if name in RESERVED or name.endswith(APART_SUFFIXES):
        name += " stage"
    return name + key.suffix if isinstance(key, Apart) else name


class Columns:
    """A column for each stage, in the order of first sight."""

    def __init__(self) -> None:
        self.cells_by_key: dict[Hashable, str] = {}

    def header(self) -> str:
        return ",".join([*FIXED, *self.cells_by_key.values()]) + "\n"

    def add(self, stages_ns: dict[Hashable, int]) -> bool:
        """Gives each of these a column, or once there are too many, pools them. Returns whether there was room."""
        had_room = True
        for key in [key for key in stages_ns if key not in self.cells_by_key]:
            if len(self.cells_by_key) >= MOST_STAGES and key not in (FRAME_AGE, ACTION_AGE):
                pooled: Hashable = Apart(OVERFLOW, key.suffix) if isinstance(key, Apart) else OVERFLOW
                pool = max if isinstance(key, Apart) else sum
                stages_ns[pooled] = pool([stages_ns.pop(key), stages_ns.get(pooled, 0)])
                key, had_room = pooled, False
            if key not in self.cells_by_key:
                stem = stem_of(key)
                while as_cell(f"{stem}_ms") in self.cells_by_key.values():
                    stem = "_" + stem
                self.cells_by_key[key] = as_cell(f"{stem}_ms")
        return had_room

    def stage_cells(self, stages_ns: dict[Hashable, int]) -> str:
        return "".join([",%.4f" % (stages_ns[key] / 1e6) if key in stages_ns else "," for key in self.cells_by_key])
