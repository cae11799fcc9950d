"""Finds the modules that a policy imports from its user's own files, as opposed to installed packages."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.machinery
import os
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

INSTALLED = {"site-packages", "dist-packages", ".cache"}


class OwnModules:
    def __init__(self) -> None:
        self.seen = set(sys.modules)
        self.count = len(sys.modules)
        self.started_s = time.time()
        self.standard_library = Path(sysconfig.get_path("stdlib")).resolve()
        # The folder of the policy's file, if it has one.
        self.folder: Path | None = None
        self.unreported: dict[str, dict[str, str]] = {}
        # A module that is loaded by its path may never enter sys.modules.
        self.loaded_files: list[tuple[str, Path]] = []
        loader: Any = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def note_and_get_code(own: Any, name: str) -> Any:
            if name not in sys.modules:
                self.loaded_files.append((name, Path(os.path.abspath(own.path))))
            return get_code(own, name)

        loader.get_code = note_and_get_code

    def look(self) -> None:
        """Takes the checksum of each module that is new, soon after it was imported."""
        while self.loaded_files:
            name, path = self.loaded_files.pop()
            self.note(f"{name} ({path.name})", path)
        if len(sys.modules) == self.count:
            return
        self.count = len(sys.modules)
        for name in sys.modules.keys() - self.seen:
            self.seen.add(name)
            own, package = file_of(name), file_of(name.partition(".")[0])
            if own is not None and (package is None or not self.is_installed(package)):
                self.note(name, own)

    def note(self, name: str, path: Path) -> None:
        is_beside = self.folder is not None and self.folder in path.parents
        with contextlib.suppress(OSError):
            # Libraries write modules into temporary folders while they run.
            if not self.is_installed(path) and (is_beside or path.stat().st_mtime < self.started_s):
                checksum = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
                shown = os.path.relpath(path, self.folder) if is_beside else str(path)
                self.unreported[name] = {"path": shown, "revision": checksum}

    def take_new(self) -> dict[str, dict[str, str]]:
        self.look()
        new, self.unreported = self.unreported, {}
        return new

    def is_installed(self, path: Path) -> bool:
        is_beside = self.folder is not None and self.folder in path.parents
        parts = path.parts[len(self.folder.parts) :] if is_beside and self.folder else path.parts
        return not INSTALLED.isdisjoint(parts) or self.standard_library in path.resolve().parents


def file_of(name: str) -> Path | None:
    """It reads the module's dictionary, because a lazy module would import something to answer an attribute."""
    with contextlib.suppress(Exception):
        return Path(os.path.abspath(object.__getattribute__(sys.modules[name], "__dict__")["__file__"]))
    return None
