"""Finds the modules that a policy imports from its user's own files, as opposed to installed packages."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import sysconfig
import time
from pathlib import Path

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

    def look(self) -> None:
        """Takes the checksum of each module that is new, soon after it was imported."""
        if len(sys.modules) == self.count:
            return
        self.count = len(sys.modules)
        for name in sys.modules.keys() - self.seen:
            self.seen.add(name)
            with contextlib.suppress(OSError):
                if path := self.own_file(name):
                    checksum = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
                    is_beside = self.folder is not None and self.folder in path.parents
                    shown = os.path.relpath(path, self.folder) if is_beside else str(path)
                    self.unreported[name] = {"path": shown, "revision": checksum}

    def take_new(self) -> dict[str, dict[str, str]]:
        self.look()
        new, self.unreported = self.unreported, {}
        return new

    def own_file(self, name: str) -> Path | None:
        path, package = file_of(name), file_of(name.partition(".")[0])
        if path is None or self.is_installed(path) or (package is not None and self.is_installed(package)):
            return None
        # Libraries write modules into temporary folders while they run.
        is_beside = self.folder is not None and self.folder in path.parents
        return path if is_beside or path.stat().st_mtime < self.started_s else None

    def is_installed(self, path: Path) -> bool:
        is_beside = self.folder is not None and self.folder in path.parents
        parts = path.parts[len(self.folder.parts) :] if is_beside and self.folder else path.parts
        return not INSTALLED.isdisjoint(parts) or self.standard_library in path.resolve().parents


def file_of(name: str) -> Path | None:
    """It reads the module's dictionary, because a lazy module would import something to answer an attribute."""
    with contextlib.suppress(Exception):
        return Path(os.path.abspath(object.__getattribute__(sys.modules[name], "__dict__")["__file__"]))
    return None
