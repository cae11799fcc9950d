"""Imports the package from the sources that the binary hands over."""

from __future__ import annotations

import importlib
import importlib.machinery
import json  # noqa: F401  (for the line that the binary adds)
import sys
from typing import Any


class EmbeddedPackage:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"vlaprof.{name}".replace(".__init__", ""): source for name, source in sources.items()}

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        loader: Any = self
        is_ours = name in self.sources
        return importlib.machinery.ModuleSpec(name, loader, is_package=name == "vlaprof") if is_ours else None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def start(sources: dict[str, str], module: str, config: dict[str, Any]) -> None:
    sys.meta_path.insert(0, EmbeddedPackage(sources))
    importlib.import_module(f"vlaprof.{module}").main(config)
