"""Finds the `vlaprof` command, and gives it keyword arguments as flags."""

from __future__ import annotations

import os
import shutil
from typing import Iterable

# Each takes several values as one argument, with commas. Any other flag is repeated.
LIST_FLAGS = {"lengths"}


def find_command() -> str:
    """Prefers the command that came with this package, since a notebook's PATH often lacks its own environment."""
    from importlib import metadata

    for distribution in metadata.distributions(name="vlaprof"):
        for file in distribution.files or []:
            if file.name in ("vlaprof", "vlaprof.exe") and os.path.isfile(str(file.locate())):
                return str(file.locate())
    command = shutil.which("vlaprof")
    if command is None:
        raise FileNotFoundError("the vlaprof command was not found; install the wheel, or put it on the PATH")
    return command


def as_arguments(flags: dict[str, object]) -> list[str]:
    arguments = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        items: list[object] = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if name in LIST_FLAGS and value is not None:
            items = [",".join(map(str, items))]
        for item in items:
            if item is not None and item is not False:
                arguments.append(flag if item is True else f"{flag}={item}")
    return arguments
